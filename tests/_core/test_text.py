import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sksoftmargin import Entity
from sksoftmargin._core.schemes import find_spans, mark_spans
from sksoftmargin._core.text import align_spans, check_spans, check_texts, in_characters, tokenize
from sksoftmargin._core.tokenizer import make_tokenizer, split_text

AWKWARD = " \n\r\xa0a1_-.中のก\u0e31\u0301\u200d\u200c\ufe0f\u20e3👩🏽🇳🇴\ud800"
TEXTS = st.text(st.characters() | st.sampled_from(AWKWARD), max_size=30)
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize(
    "tokens",
    [
        "Levi|'|s| |501|-|jeans|,|\xa0|snake_case|!|!",
        "cafe\u0301| |Vie\u0323\u0302t| |Donau\xaddampfer",
        "हिन्दी| |தமிழ்| |مُحَمَّد| |می\u200cخواهم| |서울에서| |ශ්\u200dරී",
        "我|在|北|京|用|iPhone15|。|東|京|タ|ワ|ー|へ|ｶﾞ|々",
        "ที่|นี่|น้ำ|๒๕๖๗",
        f"hi|👩🏽\u200d🚒|👨\u200d👩\u200d👧|❤\ufe0f\u200d🔥|🇳🇴|🇸🇪|{SCOTLAND}|👍|👍|ok",
        "top|1\ufe0f\u20e3|2\ufe0f\u20e3|#\ufe0f\u20e3",
    ],
)
def test_default_tokens(tokens):
    (words,) = tokenize([tokens.replace("|", "")], None)[2]
    assert words == [token for token in tokens.split("|") if not token.isspace()]


@settings(max_examples=300)
@given(TEXTS)
def test_tokens_hold_all_but_white_space_and_keep_their_marks(text):
    offsets = split_text(text)
    assert "".join(text[start:stop] for start, stop in offsets) == "".join(text.split())
    for start, _ in offsets:
        if unicodedata.category(text[start]).startswith("M"):
            assert start == 0 or text[start - 1].isspace()


@settings(max_examples=200)
@given(TEXTS, st.sampled_from([None, r"\S+", "(?s)."]), st.data())
def test_spans_survive_tokens_and_tags(text, tokenizer, data):
    offsets = make_tokenizer(tokenizer)(text)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(offsets)))))
    kinds = st.sampled_from([None, "a", "a", "O", "B-x", "名 前", ""])
    spans = [
        (kind, offsets[first][0], offsets[after - 1][1])
        for first, after in zip(cuts, cuts[1:])  # noqa: RUF007
        if (kind := data.draw(kinds)) is not None
    ]
    aligned, problems = align_spans(data.draw(st.permutations(spans)), offsets, len(text))
    assert not problems
    for scheme in ["iob1", "iob2", "bioes", "bilou", "bmes"]:
        found = [
            Entity(*span, 1.0) for span in find_spans(mark_spans(aligned, len(offsets), scheme))
        ]
        assert [entity[:3] for entity in in_characters(found, offsets)] == spans


@settings(max_examples=200)
@given(TEXTS, st.sets(st.tuples(st.sampled_from("ab"), st.integers(-1, 20), st.integers(-1, 20))))
def test_any_span_comes_back_or_is_reported(text, spans):
    offsets = split_text(text)
    aligned, problems = align_spans(spans, offsets, len(text))
    assert find_spans(mark_spans(aligned, len(offsets), "iob2")) == aligned
    back = {entity[:3] for entity in in_characters([Entity(*s, 1.0) for s in aligned], offsets)}
    assert spans - back <= {span for span, _ in problems} <= spans


def test_a_span_that_is_longer_in_tokens_loses_to_one_longer_in_characters():
    text = "a b c extraordinary"
    aligned, _ = align_spans([("x", 0, 8), ("y", 6, 19)], split_text(text), len(text))
    assert aligned == [("y", 3, 4)]


def test_each_problem_and_its_remedy():
    text = "New York's Nikes  rock"
    spans = [("a", 0, 8), ("b", 4, 8), ("c", 11, 15), ("d", 16, 17), ("e", 17, 22), ("f", 20, 23)]
    aligned, problems = align_spans(spans, split_text(text), len(text))
    assert aligned == [("a", 0, 2), ("c", 4, 5), ("e", 5, 6)]
    assert [(span[0], problem) for span, problem in problems] == [
        ("b", "overlaps another"),
        ("c", "cuts a token"),
        ("d", "holds no token"),
        ("e", "starts or ends between tokens"),
        ("f", "is outside the text"),
    ]


@pytest.mark.parametrize(
    "tokenizer",
    [r"(\w)\w*", r"\w*", re.compile(r"\w+"), lambda text: np.array([[0, 2], [2, 2], [3, 4]])],
)
def test_forms_of_tokenizer(tokenizer):
    assert make_tokenizer(tokenizer)("ab-c") == [(0, 2), (3, 4)]


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        (str.split, r"\(start, stop\) pairs of integers, but gave 'ab'"),
        (lambda text: [(0, 2), (1, 3)], r"\(1, 3\) after a token that stops at 2"),
        (lambda text: [(0, 9)], "of 4 characters"),
        ("(", "not a valid regular expression"),
        (3, "must be None"),
    ],
)
def test_bad_tokenizers(tokenizer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_tokenizer(tokenizer)("ab c")


@pytest.mark.parametrize(
    ("texts", "message"),
    [("text", r"pass \[text\]"), (["a", None], "text 1"), ([["a"]], "text 0"), (None, "NoneType")],
)
def test_bad_texts(texts, message):
    with pytest.raises(TypeError, match=message):
        check_texts(texts)


@pytest.mark.parametrize("span", [("a", 0, 1), (0, 1), (0.5, 1, "a"), (0, None, "a"), "B-a", 3])
def test_bad_spans(span):
    with pytest.raises(ValueError, match=r"spans\[1\] holds .*\(start, stop, type\)"):
        check_spans([[], [span]], "spans")
