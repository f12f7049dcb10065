"""Handwritten dates, put together from scikit-learn's digits."""

from datetime import date
from numbers import Integral, Real

import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import check_random_state, check_scalar

from sksoftmargin._core.typing import Floats

_IMAGES_OF_SUBSET = {"train": slice(None, 1200), "test": slice(1200, None)}
_FORMATS = ("%d%m%Y", "%m%Y")
_DAYS = (date(2020, 1, 1).toordinal(), date(2030, 1, 1).toordinal())
_DARKEST_PIXEL = 16


def make_digit_dates(
    n_sequences: int = 300,
    *,
    subset: str = "train",
    noise: float = 0.5,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[list[Floats], list[list[int]]]:
    """Generate smudged handwritten dates, to be read digit by digit.

    Each sequence is a day (``DDMMYYYY``) or a month (``MMYYYY``) of the 2020s, written with
    images from :func:`sklearn.datasets.load_digits`. Not every digit can follow every other in a
    date, so a chain reads them better than a classifier that sees one image at a time.

    Parameters
    ----------
    n_sequences : int, default=300
        The number of dates.
    subset : {"train", "test"}, default="train"
        Whether to draw from the first 1,200 images or from the other 597. Within a subset an
        image can recur, with fresh noise, which flatters cross-validation: take a final
        score from ``"test"``.
    noise : float, default=0.5
        The standard deviation of the Gaussian noise on each pixel. At 0 the images are so clear
        that context adds little.
    random_state : int, RandomState instance or None, default=None
        Decides the dates, the images and the noise.

    Returns
    -------
    X : list of ndarray of shape (n_digits, 64)
        For each date, its 6 or 8 images of 8 x 8 pixels between 0 and 1.
    y : list of list of int
        The digits of each date.

    Examples
    --------
    >>> from sksoftmargin.datasets import make_digit_dates
    >>> X, y = make_digit_dates(100, random_state=0)
    >>> X[0].shape, y[0]
    ((6, 64), [0, 6, 2, 0, 2, 7])
    """
    check_scalar(n_sequences, "n_sequences", Integral, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0)
    if not np.isfinite(noise):
        raise ValueError(f"noise must be finite, but is {noise}.")
    if subset not in _IMAGES_OF_SUBSET:
        raise ValueError(f"subset must be 'train' or 'test', but is {subset!r}.")
    rng = check_random_state(random_state)
    images, digits = (part[_IMAGES_OF_SUBSET[subset]] for part in load_digits(return_X_y=True))
    images_of = [images[digits == digit] / _DARKEST_PIXEL for digit in range(10)]

    X, y = [], []
    for _ in range(n_sequences):
        day = date.fromordinal(rng.randint(*_DAYS))
        written = [int(digit) for digit in day.strftime(rng.choice(_FORMATS))]
        clean = np.array([images_of[d][rng.randint(len(images_of[d]))] for d in written])
        X.append(np.clip(rng.normal(clean, noise), 0, 1))
        y.append(written)
    return X, y
