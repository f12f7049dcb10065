"""Read the OCR letters of Kassel and Taskar."""

import re
from typing import Any

import numpy as np

from sksoftmargin.datasets._files import Source, empty_error, line_error, read_lines

_N_PIXELS = 128
_END_OF_WORD = "-1"
_ROW = re.compile(
    r"(?P<id>\d+)\s+(?P<letter>\S+)\s+(?P<next>-1|\d+)\s+\d+\s+\d+\s+(?P<fold>\d{1,9})"
    rf"(?P<pixels>(?:\s+[01]){{{_N_PIXELS}}})"
)


def load_ocr_letters(path: Source, *, return_folds: bool = False) -> tuple[Any, ...]:
    """Read the handwritten words of the OCR data set from your copy of ``letter.data``.

    The 6,877 words were collected by Rob Kassel and prepared by Ben Taskar. A row of the file
    holds an id, a letter, the next letter's id (-1 ends a word), the word's id, the position in
    the word, a fold and 16 x 8 pixels.

    Parameters
    ----------
    path : str, path-like or open file
        The file, plain or gzipped.
    return_folds : bool, default=False
        Whether to return ``folds`` too.

    Returns
    -------
    X : list of ndarray of shape (n_letters, 128)
        The pixels, 0.0 or 1.0, of each word.
    y : list of list of str
        The letters of each word.
    folds : ndarray of shape (n_words,)
        The standard fold, 0 to 9, of each word, for
        :class:`~sklearn.model_selection.PredefinedSplit`. Only with ``return_folds=True``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sksoftmargin.datasets import load_ocr_letters
    >>> pixels = " 0 1" * 64
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "letter.data")
    ...     _ = path.write_text(f"1 o 2 1 1 0{pixels}\\n2 n -1 1 2 0{pixels}\\n")
    ...     X, y = load_ocr_letters(path)
    >>> X[0].shape, y
    ((2, 128), [['o', 'n']])
    """
    X, y, folds = [], [], []
    word: list[re.Match[str]] = []
    for number, line in read_lines(path, "utf-8"):
        if not line.strip():
            continue
        row = _ROW.fullmatch(line.strip())
        if row is None:
            raise line_error(
                path,
                number,
                f"{line!r:.40} is not a row of letter.data: id, letter, next id, word, position, "
                f"fold and {_N_PIXELS} pixels of 0 or 1, separated by tabs or spaces.",
            )
        if word and word[-1]["next"] != row["id"]:
            problem = f"the id is {row['id']}; expected {word[-1]['next']}. Restore the order."
            raise line_error(path, number, problem)
        word.append(row)
        if row["next"] == _END_OF_WORD:
            pixels = "".join("".join(letter["pixels"].split()) for letter in word).encode()
            X.append((np.frombuffer(pixels, "S1") == b"1").reshape(-1, _N_PIXELS).astype(float))
            y.append([letter["letter"] for letter in word])
            folds.append(int(row["fold"]))
            word = []
    if word:
        raise line_error(path, number, "the file ends inside a word. Get the whole file.")
    if not X:
        raise empty_error(path)
    return (X, y, np.array(folds, dtype=np.int64)) if return_folds else (X, y)
