import pytest

from sksoftmargin.datasets import read_spans

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OSLO, L = ("Oslo", "T1\tL 0 4\tOslo\n"), [(0, 4, "L")]


@pytest.fixture
def read(tmp_path):
    """A function that saves a pair of a text and its annotations under each name, and reads all."""

    def read(documents, **options):
        for name, pair in documents.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            for suffix, content in zip((".txt", ".ann"), pair):
                if content is not None:
                    (tmp_path / f"{name}{suffix}").write_bytes(content.encode())
        return read_spans(tmp_path, **options)

    return read


def covered(result):
    return [text[start:stop] for text, spans in zip(*result) for start, stop, _ in spans]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_only_text_bound_lines_give_spans(read, newline):
    lines = [
        "T2\tCity 13 21\tSan José\ta remark",
        "T1\tPerson 0 3\tZoë",
        "T3\tTravel 4 9",
        "",
        "E1\tTravel:T3 Agent:T1 Goal:T2",
        "R1\tLives_in Arg1:T1 Arg2:T2\t",
        "A1\tNegation E1",
        "M1\tSpeculation E1",
        "N1\tReference T2 Atlas:17\tSan José",
        "#1\tAnnotatorNotes T1\tT9 Person 0 3",
        "*\tEquiv T1 T2",
    ]
    text, spans = "Zoë flies to San José", [(0, 3, "Person"), (4, 9, "Travel"), (13, 21, "City")]
    assert read({"a": (text, "\ufeff" + newline.join(lines))}) == ([text], [spans])


def test_which_files_are_read(read):
    documents = {
        "b/a.1": OSLO,
        "a": ("Nothing", ""),
        "README": ("Never annotated", None),
        "._a": ("\0", "\0"),
        ".backup/a": OSLO,
    }
    assert read(documents) == (["Nothing", "Oslo"], [[], L])


def test_a_long_run_of_empty_files_is_named(read):
    documents = {f"{k:02}": OSLO if k < 15 else ("Lima", "") for k in range(40)}
    with pytest.warns(UserWarning, match=r"15\.ann: from here, 25 texts"):
        read(documents)


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("a\r\nb\r\nx x x", 8, 8),
        ("a\r\nb\r\nx x x", 4, 6),
        ("😀 x x x", 4, 4),
        ("😀 x x x", 5, 4),
        ("\ufeffx x x", 3, 2),
        ("\ufeffx x x", 2, 2),
    ],
)
def test_quotes_tell_what_the_offsets_count(read, text, start, expected):
    result = read({"a": (text, f"T1\tL {start} {start + 1}\tx\n")})
    assert result == ([text.removeprefix("\ufeff")], [[(expected, expected + 1, "L")]])


def test_a_span_that_misses_its_quote_is_mended_or_reported(read):
    assert read({"a": ("To Oslo", OSLO[1])})[1] == [[(3, 7, "L")]]
    with pytest.warns(UserWarning, match=r"a\.ann .*text that it quotes"):
        assert read({"a": ("Lima", OSLO[1])})[1] == [L]


@pytest.mark.parametrize(
    ("newline", "line"),
    [
        ("\n", "3 6;7 11\tNew York"),
        ("\n", "3 6;7 11\tNewYork"),
        ("\r\n", "3 6;7 11\tNew York"),
        ("\r\n", "3 7;8 12\tNew\r York"),
        ("\n\n  ", "3 6;10 14\tNew York"),
    ],
)
def test_a_span_across_lines_is_one_span(read, newline, line):
    result = read({"a": (f"In New{newline}York now", f"T1\tL {line}\n")})
    assert covered(result) == [f"New{newline}York"]


@pytest.mark.parametrize("line", ["0 4;15 19\tleft hand", "15 19;0 4\thand left"])
def test_a_span_in_pieces_is_reported(read, line):
    with pytest.warns(UserWarning, match=r"a\.ann \(1 such.*several pieces"):
        assert covered(read({"a": ("left and right hand", f"T1\tL {line}")})) == ["left", "hand"]


@pytest.mark.parametrize(
    ("pair", "options", "message"),
    [
        (("Oslo", None), {}, r"no \.ann files"),
        ((None, OSLO[1]), {}, r"a\.ann has no text: a\.txt"),
        (("Oslo", "\nT1\tL 0\tOslo"), {}, r"a\.ann, line 2: expected an annotation"),
        (("Oslo", "T1\tL 0 4;\tOslo"), {}, "line 1: expected an annotation"),
        (("Oslo", OSLO[1] + "Any words"), {}, "line 2: expected an annotation"),
        (("é", ""), {"encoding": "ascii"}, r"a\.txt, line 1: .*encoding="),
        (OSLO, {"text_key": "text"}, "are for JSON"),
    ],
)
def test_errors_name_the_place_and_the_cause(read, pair, options, message):
    with pytest.raises(ValueError, match=message):
        read({"a": pair}, **options)
