import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sksoftmargin import Entity
from sksoftmargin._core.schemes import find_spans
from sksoftmargin.metrics import (
    paired_bootstrap_test,
    span_errors,
    span_f1_score,
    span_precision_score,
    span_recall_score,
)

TEXT = "Ada met Bo in New York City on Monday at Acme"
TRUE = [(0, 3, "PER"), (8, 10, "PER"), (14, 27, "LOC"), (41, 45, "ORG")]
FOUND = [(0, 3, "PER"), (14, 17, "ORG"), (18, 22, "LOC"), (31, 37, "PER"), (41, 45, "LOC")]


def test_each_kind_in_its_context():
    predicted = [Entity(kind, start, stop, 0.5) for start, stop, kind in FOUND]
    frame = pd.DataFrame(span_errors([[], TRUE], [[], predicted], pd.Series(["", TEXT])))
    assert frame.columns.tolist() == ["example", "kind", "true", "predicted", "context"]
    assert frame.iloc[:, :4].to_numpy().tolist() == [
        [1, "missed", TRUE[1], None],
        [1, "spurious", None, FOUND[1]],
        [1, "boundary", TRUE[2], FOUND[2]],
        [1, "spurious", None, FOUND[3]],
        [1, "type", TRUE[3], FOUND[4]],
    ]
    assert frame["context"][2] == "Ada met Bo in [New York City] on Monday at Acme"


@pytest.mark.parametrize(
    "words", [["a", "b"], [("a", 1), ("b", 2)], pd.DataFrame({"word": ["a", "b"], "pos": [1, 2]})]
)
def test_words_in_any_form(words):
    [error] = span_errors([["x", "O"]], [["y", "O"]], [words], scheme="runs")
    assert (error["kind"], error["true"], error["context"]) == ("type", (0, 1, "x"), "[a] b")


@pytest.mark.parametrize(
    ("X", "message"), [([], "X has 0"), (["Ada"], "X.0. has 3 characters"), ([[{}] * 50], "words")]
)
def test_the_wrong_texts_are_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        span_errors([TRUE], [FOUND], X)


TAGS = st.sampled_from(["O", "B-a", "I-a", "B-b", "I-b"])


@settings(max_examples=60)
@given(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=12))
def test_every_wrong_span_is_in_one_record(pairs):
    y_true, y_pred = zip(*pairs)
    true, found = ({(a, b, kind) for kind, a, b in find_spans(y)} for y in (y_true, y_pred))
    errors = span_errors([y_true], [y_pred])
    assert sorted(e["true"] for e in errors if e["true"]) == sorted(true - found)
    assert sorted(e["predicted"] for e in errors if e["predicted"]) == sorted(found - true)
    for a in errors:
        for b in errors:
            if a["true"] and b["predicted"]:
                shared = set(range(*a["true"][:2])) & set(range(*b["predicted"][:2]))
                assert shared or a is not b
                assert not shared or (a["kind"], b["kind"]) != ("missed", "spurious")


def test_predictions_in_unknown_stretches_do_not_count():
    true = [[(0, 3, "PER"), (8, 35, None), (14, 27, "LOC"), (42, 42, None)]]
    found = [[*FOUND[:1], (8, 10, "PER"), *FOUND[2:]]]  # right, unknown, wrong, unknown, wrong
    assert span_precision_score(true, found) == pytest.approx(1 / 3)
    assert span_recall_score([{"entities": true[0]}], found) == 1 / 2
    assert [error["kind"] for error in span_errors(true, found)] == ["boundary", "spurious"]
    assert paired_bootstrap_test(true * 2, found * 2, found * 2).score_a == pytest.approx(0.4)
    with pytest.raises(ValueError, match=r"y_pred\[0\] has an unknown stretch"):
        span_f1_score(found, true)


def test_tags_do_not_count_in_the_characters_of_a_text():
    with pytest.raises(ValueError, match=r"X\[0\] is a text, but y_true has tags"):
        span_errors([["O", "O"]], [["B-LOC", "O"]], ["Oslo sleeps"])
