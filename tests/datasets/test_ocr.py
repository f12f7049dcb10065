import numpy as np
import pytest

from sksoftmargin.datasets import load_ocr_letters

PIXELS = np.random.default_rng(0).integers(2, size=(3, 128))
HEADS = ["1 o 2 1 1 4", "2 n -1 1 2 4", "3 a -1 2 1 7"]
ROWS = ["\t".join([*head.split(), *map(str, row), "\n"]) for head, row in zip(HEADS, PIXELS)]


def test_words_pixels_and_folds(saved):
    X, y, folds = load_ocr_letters(saved("".join(ROWS)), return_folds=True)
    np.testing.assert_array_equal(np.vstack(X), PIXELS)
    assert (list(map(len, X)), y, folds.tolist()) == ([2, 1], [["o", "n"], ["a"]], [4, 7])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS[0], "line 1: the file ends inside a word"),
        (ROWS[0] + ROWS[2], "line 2: the id is 3; expected 2"),
        (ROWS[0] + ROWS[1][:-4], "line 2: .*128 pixels"),
    ],
    ids=["cut", "row lost", "pixel lost"],
)
def test_damaged_files(saved, content, message):
    with pytest.raises(ValueError, match=message):
        load_ocr_letters(saved(content))


def test_the_public_file(data_dir):
    X, y = load_ocr_letters(data_dir / "ocr" / "letter.data.gz")
    assert (len(X), np.vstack(X).shape, "".join(y[0])) == (6877, (52152, 128), "ommanding")
