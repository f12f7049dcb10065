import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score

from sksoftmargin.metrics import (
    sequence_accuracy_score,
    token_accuracy_score,
    token_confusion_matrix,
)

TOKENS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=1, max_size=3)


@given(st.lists(st.tuples(TOKENS, st.floats(0.1, 5)), min_size=1, max_size=5))
def test_accuracies_equal_scikit_learns(weighted):
    sequences, weights = zip(*weighted)
    true, predicted = zip(*(zip(*tokens) for tokens in sequences))
    per_token = np.repeat(weights, list(map(len, true)))
    flat = accuracy_score(np.concatenate(true), np.concatenate(predicted), sample_weight=per_token)
    whole = accuracy_score(list(map(str, true)), list(map(str, predicted)), sample_weight=weights)
    assert token_accuracy_score(true, predicted, sample_weight=weights) == pytest.approx(flat)
    assert sequence_accuracy_score(true, predicted, sample_weight=weights) == pytest.approx(whole)


def test_partial_labels():
    true = [[None, {"a", "b"}, "a"], [frozenset("bc"), "b"], [None], []]
    predicted = [["c", "b", "a"], ["a", "a"], ["a"], []]
    assert token_accuracy_score(true, predicted) == 2 / 4
    assert sequence_accuracy_score(true, predicted) == 1 / 2
    assert token_confusion_matrix(true, predicted).tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("wrap", [np.array, pd.Series, tuple, lambda y: map(iter, y)])
def test_containers(wrap):
    assert token_accuracy_score(wrap([["a", "b"], ["b", "b"]]), wrap([["a", "b"]] * 2)) == 0.75


def test_confusion_matrix_options():
    pair = [["a", "b"], ["a"]], [["a", "a"], ["b"]]
    weighted = token_confusion_matrix(*pair, labels=["b", "a"], sample_weight=[1, 3])
    assert weighted.tolist() == [[0, 1], [3, 1]]
    assert token_confusion_matrix(*pair, normalize="true").tolist() == [[0.5, 0.5], [1, 0]]


@pytest.mark.parametrize("metric", [token_accuracy_score, token_confusion_matrix])
@pytest.mark.parametrize(
    ("y_true", "y_pred", "weights", "message"),
    [
        ([], [], None, "no sequences"),
        ([[None], []], [["a"], []], None, "no known label"),
        ([["a"], ["a"]], [["a"]], None, "y_true has 2 sequences, but y_pred has 1"),
        (["a", "b"], ["a", "b"], None, r"pass \[y_true\]"),
        ([["1"]], [[1]], None, "mix strings and numbers"),
        ([[1, np.nan]], [[1, 1]], None, "y_true, sequence 0, token 1: nan"),
        ([[pd.NA]], [[1]], None, "token 0: <NA>"),
        ([[set()]], [[1]], None, r"token 0: set\(\)"),
        ([[[1]]], [[1]], None, r"token 0: \[1\]"),
        ([[1]], [[None]], None, "y_pred, sequence 0, token 0"),
        ([[1]], [np.ones((1, 2))], None, "Sequence 0 is a matrix"),
        ([[1, 2]], [[1, 2]], [1, 1], "one weight per sequence"),
        ([[1, 2], [1]], [[1, 2], [1]], [[1, 1], [1]], "one weight per sequence"),
        ([[1]], [[1]], [-1], "not negative"),
        ([[1]], [[1]], [0], "zero for every"),
    ],
)
def test_errors(metric, y_true, y_pred, weights, message):
    with pytest.raises(ValueError, match=message):
        metric(y_true, y_pred, sample_weight=weights)
