import numpy as np
import pytest
import seqeval.metrics as seqeval
from hypothesis import assume, given
from hypothesis import strategies as st

from sksoftmargin import Entity
from sksoftmargin.datasets import read_conll
from sksoftmargin.metrics import (
    span_classification_report,
    span_f1_score,
    span_fbeta_score,
    span_precision_score,
    span_recall_score,
)

TAGS = st.sampled_from(["O", "O", *(f"{role}-{kind}" for role in "BIES" for kind in ("a", "b-c"))])
TOKENS = st.tuples(TAGS, TAGS) | TAGS.map(lambda tag: (tag, tag))
PAIRS = st.lists(st.lists(TOKENS, max_size=6), min_size=1, max_size=5).map(
    lambda sequences: [[[token[k] for token in tokens] for tokens in sequences] for k in (0, 1)]
)
PEERS = {
    span_precision_score: seqeval.precision_score,
    span_recall_score: seqeval.recall_score,
    span_f1_score: seqeval.f1_score,
}
Y_TRUE = [["B-a", "I-a", "O", "B-b"], ["B-a", "B-a"]]
Y_PRED = [["B-a", "I-a", "O", "B-c"], ["O", "O"]]


def has_span(y):
    return any(tag != "O" for tags in y for tag in tags)


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
@given(pair=PAIRS)
def test_scores_equal_seqevals(pair, average):
    assume(has_span(pair[0]))
    for ours, theirs in PEERS.items():
        expected = theirs(*pair, average=average, zero_division=0)
        assert ours(*pair, average=average) == pytest.approx(expected)


@given(PAIRS)
def test_report_equals_seqevals(pair):
    assume(has_span(pair[0]))
    expected = seqeval.classification_report(*pair, output_dict=True, zero_division=0)
    report = span_classification_report(*pair, output_dict=True)
    assert report == {name: pytest.approx(row) for name, row in expected.items()}


@given(PAIRS, st.lists(st.integers(0, 3), min_size=5, max_size=5))
def test_a_weight_is_a_number_of_copies(pair, weights):
    weights = weights[: len(pair[0])]
    assume(any(weights))
    copied = [[tags for tags, n in zip(y, weights) for _ in range(n)] for y in pair]
    report = span_classification_report(*pair, sample_weight=weights, digits=6)
    assert report == span_classification_report(*copied, digits=6)


def test_a_corpus_equals_seqeval(data_dir):
    y = read_conll(data_dir / "conll2003" / "eng.testa")[1]
    shifted = [tags[1:] + tags[:1] if index % 3 == 0 else tags for index, tags in enumerate(y)]
    assert span_f1_score(y, shifted) == pytest.approx(seqeval.f1_score(y, shifted))


@pytest.mark.parametrize(
    ("beta", "expected"), [(0, 1 / 2), (0.5, 5 / 12), (2, 5 / 18), (1e200, 1 / 4), (np.inf, 1 / 4)]
)
def test_fbeta(beta, expected):
    assert span_fbeta_score(Y_TRUE, Y_PRED, beta=beta) == pytest.approx(expected)


def test_chosen_types():
    assert span_f1_score(Y_TRUE, Y_PRED, types=["a"]) == 0.5
    assert span_f1_score(Y_TRUE, Y_PRED, types=["a", "absent"], average="macro") == 0.25


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_no_spans_score_zero(average):
    assert span_f1_score([["O"], []], [["O"], []], average=average) == 0


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([["O", "NN"]], [["O", "O"]], {}, "y_true, sequence 0, token 1: .*'NN' is not a span tag"),
        ([["O"]], [["SYM"]], {}, "y_pred, sequence 0, token 0"),
        ([["O", None]], [["O", "O"]], {}, "token 1: .*partial.*token_accuracy_score"),
        ([[{"O", "B-a"}]], [["O"]], {}, "token 0: .*partial"),
        ([["O"]], [["O", "O"]], {}, "Sequence 0 has 1 labels in y_true, but 2"),
        (Y_TRUE, Y_PRED, {"average": None}, "average must be"),
        (Y_TRUE, Y_PRED, {"types": "a"}, "types must be a list"),
        (Y_TRUE, Y_PRED, {"beta": np.nan}, "beta must be"),
    ],
)
def test_errors(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        span_fbeta_score(y_true, y_pred, **{"beta": 1} | options)


def test_runs_of_plain_labels_are_spans():
    true, predicted = [["no", "st", "st", "O", "st"], []], [["no", "no", "st", "O", "st"], []]
    assert span_f1_score(true, predicted, scheme="runs") == pytest.approx(1 / 3)
    assert span_recall_score(true, predicted, scheme="RUNS", types=["st"]) == 0.5
    true, predicted = np.array([[0, 0, 1, 2]]), [[0, 0, 1, 1]]
    assert span_precision_score(true, predicted, scheme="runs", types=[0]) == 1
    report = span_classification_report(true, predicted, scheme="runs")
    assert [line.split()[0] for line in report.splitlines()[1:4]] == ["0", "1", "2"]
    with pytest.raises(ValueError, match="scheme='runs'"):
        span_f1_score(true, predicted)
    with pytest.raises(ValueError, match="scheme must be None, 'runs' or a tag scheme"):
        span_f1_score(true, predicted, scheme="run")


@pytest.mark.parametrize("scheme", [None, "BMES", "bio"])
def test_bmes_is_read_like_any_scheme(scheme):
    true, predicted = [["B-ORG", "M-ORG", "E-ORG"]], [["B-ORG", "I-ORG", "I-ORG"]]
    assert span_f1_score(true, predicted, scheme=scheme) == 1


def test_spans_given_by_their_offsets():
    true = [[], [(0, 4, "a"), [2, 9, "b"], (0, 4, "a")]]
    predicted = [[Entity("a", 0, 4, 0.5)], [Entity("a", 0, 4, 0.9), Entity("b", 2, 8, 0.9)]]
    assert span_precision_score(true, predicted) == pytest.approx(1 / 3)
    assert span_recall_score(true, predicted) == 0.5
    assert span_f1_score([[], []], predicted) == span_f1_score(true, [[], []]) == 0
    with pytest.raises(ValueError, match="y_true has 2 texts, but y_pred has 1"):
        span_f1_score(true, predicted[:1])
    with pytest.raises(ValueError, match=r"y_pred\[1\] holds 'O'"):
        span_f1_score(true, [[], ["O"]])
