from datetime import datetime

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn_crfsuite import CRF

from sksoftmargin.datasets import make_digit_dates


def test_labels_are_dates_and_the_seed_decides():
    X, y = make_digit_dates(50, random_state=0)
    assert {len(digits) for digits in y} == {6, 8}
    for images, digits in zip(X, y):
        assert images.shape == (len(digits), 64)
        assert 0 <= images.min() < images.max() <= 1
        text = "".join(map(str, digits))
        assert datetime.strptime(text if len(text) == 8 else f"01{text}", "%d%m%Y").year >= 2020
    np.testing.assert_array_equal(np.vstack(X), np.vstack(make_digit_dates(50, random_state=0)[0]))
    assert y != make_digit_dates(50, random_state=1)[1]


def test_subsets_hold_real_digits_and_share_none():
    digit_of = {(image / 16).tobytes(): d for image, d in zip(*load_digits(return_X_y=True))}
    seen = []
    for subset in ("train", "test"):
        X, y = make_digit_dates(subset=subset, noise=0, random_state=0)
        seen.append([image.tobytes() for image in np.vstack(X)])
        assert [digit_of[image] for image in seen[-1]] == np.concatenate(y).tolist()
    assert set(seen[0]).isdisjoint(seen[1])


def test_a_chain_beats_a_classifier_of_single_images():
    def as_dicts(X):
        return [[{str(k): value for k, value in enumerate(image)} for image in x] for x in X]

    X, y = make_digit_dates(random_state=0)
    X_test, y_test = make_digit_dates(subset="test", random_state=1)
    truth = np.concatenate(y_test)
    single = LogisticRegression(max_iter=500).fit(np.vstack(X), np.concatenate(y))
    chain = CRF(c2=0.5, all_possible_transitions=True)
    chain.fit(as_dicts(X), [list(map(str, digits)) for digits in y])
    accuracy = np.mean(np.concatenate(chain.predict(as_dicts(X_test))).astype(int) == truth)
    assert accuracy > single.score(np.vstack(X_test), truth) + 0.02


@pytest.mark.parametrize(
    "bad", [{"n_sequences": 0}, {"noise": -1}, {"noise": np.nan}, {"subset": "dev"}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make_digit_dates(**bad)
