"""Read CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sksoftmargin.datasets._columns import Boundary, Row, gather, resolve_columns, split_fields
from sksoftmargin.datasets._files import FilePath, line_error, read_lines

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][1-9][0-9]*")


def read_conllu(
    path: FilePath,
    label: str | None = "upos",
    *,
    columns: str | Sequence[str] = "form",
    encoding: str = "utf-8",
    return_documents: bool = False,
) -> tuple[Any, ...]:
    r"""Read the words of a CoNLL-U treebank.

    Comments, multiword ranges (``1-2``) and empty nodes (``1.1``) are skipped. Lines split at
    tabs alone, so a form may hold spaces. An underscore is returned as it stands.

    Parameters
    ----------
    path : str or path-like
        The file, plain or gzipped.
    label : str or None, default="upos"
        The column of the labels: "id", "form", "lemma", "upos", "xpos", "feats", "head",
        "deprel", "deps" or "misc". None reads no labels.
    columns : str or sequence of str, default="form"
        The column of the tokens. With a sequence of columns, each token is a tuple.
    encoding : str, default="utf-8"
        The encoding of a file that has no byte-order mark.
    return_documents : bool, default=False
        Whether to return ``documents`` too.

    Returns
    -------
    X : list of list of str or of tuple of str
        The tokens of each sentence.
    y : list of list of str, or None
        The labels of each sentence; None if ``label`` is.
    documents : ndarray of shape (n_sentences,)
        The document of each sentence, counted from 0. A ``# newdoc`` comment starts a document.
        Only with ``return_documents=True``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sksoftmargin.datasets import read_conllu
    >>> text = "1 Dogs dog NOUN NNS _ 2 nsubj _ _\n2 bark bark VERB VBP _ 0 root _ _\n"
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "train.conllu")
    ...     _ = path.write_text(text.replace(" ", "\t"))
    ...     read_conllu(path, "xpos", columns=("form", "lemma"))
    ([[('Dogs', 'dog'), ('bark', 'bark')]], [['NNS', 'VBP']])
    """
    chosen = resolve_columns(columns, _index)
    label_index = None if label is None else _index(label)
    if label_index in ([chosen] if isinstance(chosen, int) else chosen):
        raise ValueError(f"The label, {label!r}, cannot be one of the token's columns too.")
    return gather(path, _read_rows(path, encoding), chosen, label_index, return_documents)


def _index(name: object) -> int:
    if not isinstance(name, str) or name.lower() not in _COLUMNS:
        raise ValueError(f"CoNLL-U has no column {name!r}. Choose from {', '.join(_COLUMNS)}.")
    return _COLUMNS.index(name.lower())


def _read_rows(path: FilePath, encoding: str) -> Iterator[Row | Boundary]:
    n_words = 0
    for number, line in read_lines(path, encoding):
        content = line.lstrip()
        if not content or _NEW_DOCUMENT.match(content):
            n_words = 0
            yield Boundary.DOCUMENT if content else Boundary.SENTENCE
        elif not content.startswith("#"):
            fields = split_fields(content, "\t")
            if len(fields) != len(_COLUMNS):
                raise line_error(
                    path,
                    number,
                    f"{line!r:.80} has {len(fields)} column(s), but CoNLL-U has 10, separated by "
                    "tabs. Mend the row, or use read_conll for other layouts.",
                )
            if fields[0] == str(n_words + 1):
                n_words += 1
                yield number, fields
            elif not _RANGE_OR_EMPTY_NODE.fullmatch(fields[0]):
                raise line_error(
                    path,
                    number,
                    f"the ID is {fields[0]!r:.40}, where {n_words + 1} is due. Number each "
                    "sentence's words from 1, and put a blank line between sentences only.",
                )
