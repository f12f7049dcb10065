import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import KFold

from sksoftmargin._input.splits import hold_out, make_splits

FORMS = {
    "classes": list,
    "array": np.array,
    "column": lambda kinds: pd.Series(kinds, index=range(len(kinds), 0, -1)),
    "ragged": lambda kinds: [[kind] * (1 + n % 7) for n, kind in enumerate(kinds)],
    "one length": lambda kinds: np.array([["O", kind, "O"] for kind in kinds]),
    "unknown": lambda kinds: [[None, np.nan, kind] for kind in kinds],
    "sets": lambda kinds: [[{"a", "b"}, {kind}] for kind in kinds],
    "spans": lambda kinds: [[(n, n + 2, kind)] * (kind != "a") for n, kind in enumerate(kinds)],
    "mostly": lambda kinds: [[*"abcde", kind, kind] for kind in kinds],
}
ORDERS = {"sorted": np.repeat(list("abcde"), 10), "periodic": np.tile(list("abcde"), 10)}


def _tests(*arguments, **options):
    return [test for _, test in make_splits(*arguments, **options)]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_every_part_has_its_share_of_every_class(form, order):
    kinds = ORDERS[order]
    y = FORMS[form](kinds.tolist())
    for train, test in [*make_splits(None, None, y), hold_out(y, 0.2)]:
        assert sorted(kinds[test]) == sorted("abcde" * 2)
        assert sorted([*train, *test]) == list(range(50))


@pytest.mark.parametrize("convert", [np.array, sp.csr_array, pd.DataFrame])
def test_multilabel_targets(convert):
    Y = np.eye(4, 3, dtype=int).repeat(10, axis=0)
    for test in _tests(5, None, convert(Y), multilabel=True):
        assert Y[test].sum(axis=0).tolist() == [2, 2, 2]
        assert len(test) == 8


def test_groups_stay_whole_and_are_stratified():
    groups = np.tile(np.arange(20), 6)
    y = (groups // 5).astype(float)
    y[::7] = np.nan
    for train, test in [*make_splits(None, None, y, groups), hold_out(y, 0.2, groups)]:
        assert not set(groups[train]) & set(groups[test])
        assert set(groups[test] // 5) == {0, 1, 2, 3}


def test_neighbours_stay_together():
    source = np.arange(100).repeat(4)
    y = [["O", f"tag{each % 2}"] for each in source]
    for train, test in make_splits(None, None, y):
        assert not set(source[train]) & set(source[test])
    train, test = hold_out(y, 0.2)
    assert np.isin(source[test], source[train]).mean() < 0.25
    assert set(test // 100) == {0, 1, 2, 3}


@pytest.mark.parametrize("seed", range(20))
def test_rare_labels_are_left_to_train_on(seed):
    rng = np.random.default_rng(seed)
    y = sorted(rng.geometric(0.3, rng.integers(1, 5)).tolist() for _ in range(rng.integers(8, 60)))
    labels, counts = np.unique([label for each in y for label in set(each)], return_counts=True)
    splits = make_splits(None, None, y)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(y)))
    for train, test in splits:
        assert abs(len(test) - len(y) / 5) < 4
        assert set(labels[counts > 1]) <= {label for n in train for label in y[n]}
    assert set(labels) == {label for n in hold_out(y, 0.2)[0] for label in y[n]}


def test_few_examples():
    y = [["a"], ["b"], ["c"]]
    assert [test.tolist() for test in _tests(None, None, y)] == [[0], [1], [2]]
    assert list(map(len, hold_out(y, 0.01))) == [2, 1]
    with pytest.raises(ValueError, match="4 folds need 4 examples, but there are 3"):
        make_splits(4, None, y)
    with pytest.raises(ValueError, match="2 folds need 2 groups, but there are 1"):
        make_splits(None, None, y, [7, 7, 7])
    with pytest.raises(ValueError, match="needs 2 examples"):
        hold_out(y[:1], 0.5)


def test_every_fold_has_something_to_score():
    y = [["a", "b"]] * 3 + [[None, None]] * 20
    assert [np.sum(test < 3) for test in _tests(None, None, y)] == [1, 1, 1]


def test_a_splitter_is_obeyed():
    assert [test.tolist() for test in _tests(KFold(2), [0] * 4, list("aabb"))] == [[0, 1], [2, 3]]
