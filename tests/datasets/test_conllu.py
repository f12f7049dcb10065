import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksoftmargin.datasets import read_conllu


def row(index, form, upos="X"):
    return f"{index}\t{form}\tlemma\t{upos}\txpos\t_\t0\troot\t_\t_\n"


TEXT = (
    "# newdoc id = 1\n# text = del\n"
    + (row("1-2", "del") + row(1, "de", "ADP") + row(2, "el", "DET") + row("2.1", "gap"))
    + ("\n# newdocument, a remark\n" + row(1, "10 000", "NUM") + row(2, "#", "SYM"))
    + ("\n# newdoc\n" + row(1, "_"))
)


@pytest.mark.parametrize(
    "content", [TEXT, TEXT.replace("\n", " \r\n"), gzip.compress(TEXT[:-1].encode("utf-16"))]
)
def test_words_labels_and_documents(saved, content):
    X, y, documents = read_conllu(saved(content), return_documents=True)
    assert X == [["de", "el"], ["10 000", "#"], ["_"]]
    assert y == [["ADP", "DET"], ["NUM", "SYM"], ["X"]]
    assert documents.tolist() == [0, 0, 1]


def test_columns_by_name(saved):
    path = saved(row(1, "a"))
    assert read_conllu(path, "XPOS", columns=["lemma", "upos"]) == ([[("lemma", "X")]], [["xpos"]])
    assert read_conllu(path, None) == ([["a"]], None)
    with pytest.raises(ValueError, match=r"no column 'pos'.*upos"):
        read_conllu(path, "pos")
    with pytest.raises(ValueError, match="'upos', cannot be one of the token's columns"):
        read_conllu(path, columns=["form", "upos"])


FORMS = st.text(st.characters(codec="utf-8", exclude_characters="\t\r\n\0"), min_size=1)


@given(
    st.lists(
        st.lists(FORMS.filter(lambda s: s == s.strip(" ")), min_size=1, max_size=3), min_size=1
    )
)
def test_any_form_survives(saved, sentences):
    blocks = ("".join(row(k, form) for k, form in enumerate(forms, 1)) for forms in sentences)
    assert read_conllu(saved("\n# remark\n".join(blocks)))[0] == sentences


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (row(1, "a") + row(2, "b").replace("\t", " "), "line 2: .*1 column.*tabs"),
        (row(1, "a") + row(1, "b"), "line 2: the ID is '1'; expected 2"),
        (row("1.0", "a"), "line 1: the ID is '1.0'; expected 1"),
        (row(1, "a", upos=""), "line 1: column 3 is empty"),
    ],
)
def test_errors_name_the_line(saved, content, message):
    with pytest.raises(ValueError, match=f"sample.txt, {message}"):
        read_conllu(saved(content))


def test_a_treebank(data_dir):
    path = data_dir / "ud" / "cs_cltt-ud-train.conllu"
    X, y, documents = read_conllu(path, "xpos", return_documents=True)
    text = path.read_text(encoding="utf-8")
    words = [line.split("\t") for line in text.split("\n") if line.split("\t")[0].isdigit()]
    assert [pair for s in zip(X, y) for pair in zip(*s)] == [(w[1], w[4]) for w in words]
    assert (len(X), len(set(documents))) == (text.count("# sent_id"), text.count("# newdoc"))


def test_the_header_of_conllu_plus_is_obeyed(saved):
    swapped = "# global.columns = ID FORM UPOS LEMMA XPOS FEATS HEAD DEPREL DEPS MISC\n"
    short = "# global.columns = FORM ID PARSEME:MWE UPOS\n# a\n#a\t1\t*\tX\nb\t2\t1:VID\tY\n"
    joined = saved(f"{swapped}{row(1, 'a')}\n{short}")
    assert read_conllu(joined) == ([["a"], ["#a", "b"]], [["lemma"], ["X", "Y"]])
    assert read_conllu(saved(short), "parseme:mwe")[1] == [["*", "1:VID"]]
    assert read_conllu(saved("# global.columns = FORM NE\na\tO\n"), "NE") == ([["a"]], [["O"]])
    with pytest.raises(ValueError, match=r"no column 'lemma'. Choose from form, id, parseme:mwe"):
        read_conllu(saved(short), "lemma")
