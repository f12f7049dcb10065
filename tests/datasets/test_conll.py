import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sksoftmargin.datasets import load_ocr_letters, read_conll, read_conllu, write_conll

CLEAN = "Zoë NNP B-PER\n#1 CD O\n\n\xa0 SYM O\n10\xa0000 CD O\n"
EXPECTED = [["Zoë", "#1"], ["\xa0", "10\xa0000"]], [["B-PER", "O"], ["O", "O"]]
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(" ", "\t"),
    "aligned": CLEAN.replace(" ", " \t ").replace("\n", " \n  "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crlf twice": CLEAN.replace("\n", "\r\r\n"),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "joined files": "\ufeff" + CLEAN.replace("\n\n", "\n\n\ufeff-DOCSTART-\n"),
    "utf-16-le": f"\ufeff{CLEAN}".encode("utf-16-le"),
    "utf-16-be": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "no final newline": CLEAN[:-1],
    "blank lines": "\n\n" + CLEAN.replace("\n\n", "\n\n\n\n") + "\n\n",
    "tab between sentences": CLEAN.replace("\n\n", "\n\t\n"),
    "wide space between sentences": CLEAN.replace("\n\n", "\n\u3000\n"),
    "docstart": "-DOCSTART- -X- O O\n\n" + CLEAN,
    "docstart alone": CLEAN.replace("\n\n", "\n-DOCSTART- -X- O\n"),
}

CHARACTERS = st.characters(codec="utf-8", exclude_characters=" \t\r\n\0\ufeff")
WORDS = st.text(CHARACTERS | st.sampled_from("#\xa0\u2028\x85\x1c\"'"), min_size=1, max_size=4)
ROWS = st.tuples(WORDS, WORDS, st.sampled_from(["O", "B-é", "#"]))
SENTENCES = st.lists(st.lists(ROWS, min_size=1, max_size=3), min_size=1, max_size=4)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(saved, form):
    assert read_conll(saved(FORMS[form])) == EXPECTED


@settings(max_examples=100)
@given(
    SENTENCES,
    st.sampled_from([" ", "\t", " \t "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", " ", "\t", "-DOCSTART-"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_any_text_in_any_form(saved, sentences, space, newline, gap, encoding, pack):
    text = f"{newline}{gap}{newline}".join(newline.join(map(space.join, s)) for s in sentences)
    X, y = read_conll(saved(pack(text.encode(encoding))), columns=(0, 1))
    assert [[row[:2] for row in rows] for rows in sentences] == X
    assert y == [[row[2] for row in rows] for rows in sentences]


@settings(max_examples=150)
@given(
    st.sampled_from([read_conll, read_conllu]),
    st.lists(
        st.sampled_from([b"a", b" ", b"\n", b"\xff\xfe", b"\x1f\x8b"]) | st.binary(max_size=3)
    ),
)
def test_any_bytes_are_read_or_refused_with_a_line(saved, read, pieces):
    path = saved(b"".join(pieces))
    try:
        X, y = read(path)
    except ValueError as error:
        assert str(error).startswith((f"{path}, line ", f"{path} has no rows"))
    else:
        assert list(map(len, X)) == list(map(len, y))


def test_choice_of_columns(saved):
    path = saved("a b c\n")
    assert read_conll(path, columns=1, label=0) == ([["b"]], [["a"]])
    assert read_conll(path, columns=[-2]) == ([[("b",)]], [["c"]])
    assert read_conll(path, columns=range(3), label=None) == ([[("a", "b", "c")]], None)
    assert read_conll(saved("a\n\xa0\n\nb"), label=None) == ([["a", "\xa0"], ["b"]], None)


def test_a_comment_as_wide_as_a_row_gets_a_warning(saved, recwarn):
    read_conll(saved("# O\na O\n"))
    read_conll(saved("#\tO\na\tO\n"))
    assert not recwarn
    with pytest.warns(UserWarning, match="line 1: read as a token.*comment='#'") as caught:
        read_conll(saved("# remark\na O\n"))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("read", [read_conll, read_conllu, load_ocr_letters])
@pytest.mark.parametrize("content", ["", "\ufeff\n \n"])
def test_a_file_without_rows_is_refused(saved, read, content):
    with pytest.raises(ValueError, match="has no rows"):
        read(saved(content))


def test_options(saved):
    assert read_conll(saved("# a remark\na O\n"), comment="#") == ([["a"]], [["O"]])
    assert read_conll(saved("# remark\n#a O\n"), comment="# ") == ([["#a"]], [["O"]])
    assert read_conll(saved("New York\tLOC\t\n"), delimiter="\t") == ([["New York"]], [["LOC"]])
    assert read_conll(saved(CLEAN.encode("cp1252")), encoding="cp1252") == EXPECTED
    assert read_conll(saved("a O\n\ufeff O\n"))[0] == [["a", "\ufeff"]]


@pytest.mark.parametrize("start", ["", "-DOCSTART-\n\n-DOCSTART-\n"])
def test_documents(saved, start):
    path = saved(f"{start}a O\n\nb O\n\n-DOCSTART- O\n\nc O\n-DOCSTART-\nd O\n-DOCSTART-\n")
    assert read_conll(path, return_documents=True)[2].tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a N O\n\nb O\n", {}, "line 3: .* has 2 column.*line 1.* has 3.*from the left"),
        ("a O x\n\nb O\nc O x\n", {"label": 1}, "line 4: .* has 3 column.*line 3"),
        ("a O x\n\nb\n", {"label": 1}, "line 3: .*no column 1"),
        ("a O\n\n# a remark\n\nb O\n", {"label": 1}, "line 3: .*comment='#'"),
        ("word;tag\na;O\n", {}, "line 1: .*CSV"),
        ("a, O\nb, O\n", {}, "line 1: .*CSV"),
        ("a,N,O\n", {"label": 2}, "line 1: .*CSV"),
        ("Sentence #,Word,Tag\n,of,O\n", {}, "line 2: .*CSV"),
        (
            "a O\r\n".encode("utf-16") + "b O\r\n".encode("utf-16-le") * 5000 + b"\0\xdc",
            {},
            "line 5002",
        ),
        (b"a O\r\xff O\r", {}, "line 2: .*not utf-8"),
        ("a O\n# a remark\n", {}, "line 2: .*comment='#'"),
        ("# a remark\na O\n", {}, "line 2: .*'remark'.*comment='#'"),
        ("a\tO\nNew York\tLOC\n", {}, "line 2: .*delimiter="),
        ("a\tO\n\tO\n", {"delimiter": "\t"}, "line 2: column 0 is empty"),
        ("a,O\nb,O\n", {}, "line 1: .*label=None"),
        ("a N\n", {"columns": (0, 1)}, "line 1: .*label would be part of the token"),
        ("a O\n", {"label": 2}, "line 1: .*no column 2"),
        (b"a O\n" * 5000 + b"\xe9 O\n", {}, "line 5001: .*not utf-8.*encoding="),
        (CLEAN.encode("utf-16-le"), {}, "line 1: .*utf-16-le"),
        (CLEAN.encode("utf-16")[:-1], {}, "line 5: .*not utf-16"),
        (CLEAN, {"encoding": "utf-16"}, "line 1: .*not utf-16"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, r"line \d: .*cut short"),
        ("a O\n" + "a" * 1_000_001, {}, "line 2: .*1,000,000 characters"),
    ],
    ids=lambda value: repr(value)[:25],
)
def test_errors_name_file_line_and_remedy(saved, content, options, message):
    with pytest.raises(ValueError, match=f"sample.txt, {message}"):
        read_conll(saved(content), **options)


@pytest.mark.parametrize(
    "bad",
    [{"columns": "form"}, {"columns": []}, {"label": 1.0}, {"comment": ""}, {"delimiter": ","}],
)
def test_bad_arguments_are_named(saved, bad):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(bad))}"):
        read_conll(saved(CLEAN), **bad)


@pytest.mark.filterwarnings("error")
def test_the_quotes_of_a_spreadsheet_are_removed(saved):
    content = '"Oslo"\t"B-LOC"\n""\t""\n""""\t"O"\n'
    assert read_conll(saved(content)) == ([["Oslo"], ['"']], [["B-LOC"], ["O"]])
    assert read_conll(saved('" " O\n"a" " O\n'))[0] == [['"', '"a"']]


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("conll2003/eng.testa", (3250, 51362, 216)),
        ("conll2000/test.txt", (2012, 47377, 1)),
        ("wnut17/wnut17train.conll", (3394, 62730, 1)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_sizes_of_public_corpora(data_dir, name, sizes):
    X, _, documents = read_conll(data_dir / name, return_documents=True)
    assert (len(X), sum(map(len, X)), len(set(documents))) == sizes


@pytest.mark.parametrize(
    "content",
    [
        "# id 1\tdomain=en\nrain _ _ O\n",
        "# id 1\tdomain=en\nrain\t_\t_\tO\n",
        "# sent_id = 1\nrain NN B-NP O\n",
    ],
)
def test_comments_above_sentences_are_no_tokens(saved, content):
    with pytest.raises(ValueError, match=r"line 1: .* is a comment.*comment='#'"):
        read_conll(saved(content))
    assert read_conll(saved(content), comment="#") == ([["rain"]], [["O"]])


@pytest.mark.parametrize(("content", "label"), [("a,1 O\nb,2 O\n", -1), ("a,O\nb,O\n", None)])
def test_a_csv_that_can_be_read_gets_a_warning(saved, content, label):
    with pytest.warns(UserWarning, match="looks like a CSV"):
        read_conll(saved(content), label=label)


def test_sentences_of_different_widths(saved):
    content = "#begin document (d); part 0\nd 0 0 It PRP * -\nd 0 1 is VBZ * -\n\nd 0 0 Hi UH -\n"
    X, y = read_conll(saved(content + "\n#end document\n"), columns=3, label=4, comment="#")
    assert (X, y) == ([["It", "is"], ["Hi"]], [["PRP", "VBZ"], ["UH"]])


def test_open_files_are_used_and_left_open(saved):
    with saved(CLEAN).open(encoding="utf-8") as text, saved(CLEAN).open("rb") as binary:
        for file in text, binary, io.StringIO(FORMS["crlf"]), io.BytesIO(FORMS["gzip of utf-16"]):
            assert read_conll(file) == EXPECTED
            assert not file.closed
    for file in io.StringIO(), io.BytesIO():
        write_conll(file, *EXPECTED)
        file.seek(0)
        assert read_conll(file) == EXPECTED
    with saved("a O\nb\n").open() as file, pytest.raises(ValueError, match=r"sample\.txt, line 2"):
        read_conll(file)
    with pytest.raises(TypeError, match="a path or an open file"):
        read_conll(["a O"])


@pytest.mark.parametrize("read", [read_conll, read_conllu])
@pytest.mark.parametrize(
    "content",
    [
        '{"words": ["a"], "tags": ["O"]}\n' * 2,
        '{"text":"a b","label":[]}',
        '[\n  {\n    "id": 1\n  }\n]',
        '["a b", {"entities": []}]',
        '[["a", "O"], ["b", "O"]]',
        '[{"text": "' + "a" * 1_000_000,
    ],
    ids=lambda value: value[:20],
)
def test_json_is_sent_to_its_reader(saved, read, content):
    with pytest.raises(ValueError, match=r"line 1: .*read_spans"):
        read(saved(content))


def test_brackets_and_quotes_are_tokens(saved):
    assert read_conll(saved('[ O\n{ O\n"a" O\n: O\n'))[0] == [["[", "{", '"a"', ":"]]


@pytest.mark.filterwarnings("error")
def test_label_studios_labels_may_hold_spaces(saved):
    row = "Ada -X- _ B-First name\n"
    assert read_conll(saved(row)) == ([["Ada"]], [["B-First name"]])
    content = f"-DOCSTART- -X- O\nHi -X- _ O\n{row}\nIn -X- _ O\n1815 -X- _ B-Year of birth\n"
    assert read_conll(saved(content))[1] == [["O", "B-First name"], ["O", "B-Year of birth"]]
    assert read_conll(saved("Ada -X- _ B-PER B-LOC\n"))[1] == [["B-LOC"]]


def test_label_studios_unannotated_tasks_are_named(saved):
    content = "Ada -X- _ B-PER\n\n" * 20 + "Bo -X- _ O\n\n" * 30
    with pytest.warns(UserWarning, match=r"30 sentences in a row.*del X\[20:50\]"):
        read_conll(saved(content))


def test_label_studios_scattered_unannotated_tasks_are_named(saved):
    content = "".join(f"{name} -X- _ B-PER\n\n{name} -X- _ O\n\n" for name in ("Ada", "Bo", "Eva"))
    with pytest.warns(UserWarning, match="3 sentences without entities hold names.*'Ada'"):
        read_conll(saved(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("O play\nB-Song Yesterday\n", "the tokens are tags.*columns="),
        ("1 In O\n2 Oslo B-LOC\n\n1 Yes O\n", "count up from 1.*columns="),
        ("token tag\nIn O\nOslo B-LOC\n", "'tag', looks like a header"),
    ],
)
def test_other_layouts_of_columns_are_named(saved, content, message):
    with pytest.warns(UserWarning, match=message):
        read_conll(saved(content))
