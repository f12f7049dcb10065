import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sksoftmargin.datasets import read_conll, write_conll

TEXT = st.text("ab#é", min_size=1) | st.text("a \t\r\n\0\xa0\ufeff\u2028\x1a", max_size=3)


@settings(max_examples=300)
@given(st.lists(TEXT, min_size=1, max_size=2), st.sampled_from([None, "\t"]))
def test_what_is_written_reads_back(saved, fields, delimiter):
    path = saved("before")
    word, *labels = fields
    columns = [[[label]] for label in labels]
    try:
        write_conll(path, [[word]], *columns, delimiter=delimiter)
    except ValueError:
        assert path.read_text() == "before"
        assert not set("".join(fields)) <= set("ab#é") or "" in fields
    else:
        X, y = read_conll(path, label=-1 if labels else None, delimiter=delimiter)
        assert (X, y) == ([[word]], columns[0] if labels else None)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["out.txt", "out.txt.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_tuples_predictions_and_documents(tmp_path, name, encoding):
    X = [[("São Paulo", "N")], [("b", "V")], [("c", "N")]]
    options = {"delimiter": "\t", "encoding": encoding}
    path = tmp_path / name
    write_conll(
        path, X, iter([["x"]] * 3), np.array([[1], [2], [3]]), documents=[*"qqp"], **options
    )
    tokens, predicted, documents = read_conll(
        path, columns=(0, 1), return_documents=True, **options
    )
    assert (tokens, predicted, documents.tolist()) == (X, [["1"], ["2"], ["3"]], [0, 0, 1])
    content = gzip.decompress(path.read_bytes()) if name.endswith("gz") else path.read_bytes()
    assert content.decode(encoding).startswith("-DOCSTART-\tO\tO\tO\n\nSão Paulo\tN\tx\t1\n\n")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([["a"], ["b c"]], [["O"], ["O"]], "sequence 1, token 0.*delimiter="),
        ([["-DOCSTART-"]], [["O"]], "start of a document"),
        ([], [], "no sequences"),
        ([["a"], []], [["O"], []], "Sequence 1 is empty"),
        ([["a", "b"]], [["O"]], "Sequence 0 has 2 tokens, but 1 labels"),
        ([["a"]], [], r"X has 1 sequences, but labels\[0\] has 0"),
        ([["a", ("b", "c")]], [["O", "O"]], "token 1.*have 2 columns"),
        ([["a"]], [[None]], "a string or a number"),
        ([["a", "\ud800"]], [["O", "O"]], "token 1.*can't encode"),
    ],
)
def test_a_refused_write_leaves_nothing(tmp_path, X, y, message):
    with pytest.raises(ValueError, match=message):
        write_conll(tmp_path / "out.txt", X, y)
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_mode_and_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_conll(link, [["a"]], [["O"]])
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("a O\n\n", 0o600)
    with pytest.raises(ValueError, match="not a regular file"):
        write_conll(tmp_path, [["a"]])
