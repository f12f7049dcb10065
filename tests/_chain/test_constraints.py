from itertools import pairwise, product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sksoftmargin._chain.constraints import allowed_table, check_paths_exist
from sksoftmargin._input.labels import observe


def check(allowed, classes, sequences, constraints=None):
    observations = observe([label for labels in sequences for label in labels], str, classes)
    offsets = np.cumsum([0, *map(len, sequences)])
    check_paths_exist(allowed, observations, offsets, constraints, "y")


def test_partial_labels_are_refused_just_when_no_path_fits():
    rng, classes, n_refused = np.random.default_rng(0), np.arange(3), 0
    for _ in range(200):
        allowed = rng.random((5, 3)) < 0.6
        labels = [[0, 1, 2, None, {0, 2}][k] for k in rng.integers(5, size=rng.integers(1, 5))]
        options = [range(3) if k is None else k if isinstance(k, set) else [k] for k in labels]
        if any(
            allowed[-2, path[0]]
            and allowed[-1, path[-1]]
            and all(allowed[p] for p in pairwise(path))
            for path in product(*options)
        ):
            check(allowed, classes, [[], labels])
        else:
            n_refused += 1
            with pytest.raises(ValueError, match="fits y at sequence 1"):
                check(allowed, classes, [[], labels])
    assert 50 < n_refused < 150


def test_the_place_in_a_long_sequence_with_many_labels():
    classes = np.array(sorted(["O", *(f"{role}-{k}" for role in "BMES" for k in range(30))]))
    labels = ["B-29", None, "E-29", "O"] * 50_000
    allowed = allowed_table("BMES", classes)
    check(allowed, classes, [labels])
    with pytest.raises(ValueError, match=r"token 200000, which is \['B-3'\].*\(y, 'bmes'\)"):
        check(allowed, classes, [[*labels, "B-3"]], "BMES")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"b": [True, True], "a": [False, True]}, index=["b", "a"]),
        pl.DataFrame({"b": [True, True], "a": [False, True]}),
        pl.DataFrame({"from": ["a", "b"], "b": [1, 1], "a": [1, 0]}),
    ],
)
def test_frames_are_read_by_label(frame):
    assert allowed_table(frame, np.array(["a", "b"]))[:2].tolist() == [[True, True], [False, True]]


def test_a_missing_entry_of_a_frame_is_refused():
    with pytest.raises(ValueError, match="only True and False"):
        allowed_table(pd.DataFrame({"a": {"a": 1}, "b": {"b": 1}}), np.array(["a", "b"]))
