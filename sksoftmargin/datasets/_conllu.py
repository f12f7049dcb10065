"""Read CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sksoftmargin.datasets._columns import (
    Boundary,
    gather,
    list_columns,
    pick,
    read_column_lines,
    split_fields,
)
from sksoftmargin.datasets._files import Source, line_error, name_of

_STANDARD_COLUMNS = "id form lemma upos xpos feats head deprel deps misc".split()  # noqa: SIM905
_HEADER = re.compile(r"#\s*global\.columns\s*=\s*(\S.*)")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][1-9][0-9]*")


def read_conllu(
    path: Source,
    label: str | None = "upos",
    *,
    columns: str | Sequence[str] = "form",
    encoding: str = "utf-8",
    return_documents: bool = False,
) -> tuple[Any, ...]:
    r"""Read the words of a CoNLL-U treebank.

    Comments, multiword ranges (``1-2``) and empty nodes (``1.1``) are skipped. Lines split at
    tabs alone, so a form may hold spaces. An underscore is returned as it stands. A comment
    ``# global.columns = ...`` (CoNLL-U Plus) names the file's columns, in any number and order.

    Parameters
    ----------
    path : str, path-like or open file
        The file, plain or gzipped.
    label : str or None, default="upos"
        The column of the labels: "id", "form", "lemma", "upos", "xpos", "feats", "head",
        "deprel", "deps" or "misc"; or one that the file names. None reads no labels.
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
    listed, as_tuples = list_columns(columns)
    names = [str(name).lower() for name in listed]
    if label is not None:
        if str(label).lower() in names:
            raise ValueError(f"The label, {label!r}, cannot be one of the token's columns too.")
        names.append(str(label).lower())
    rows = _read_rows(path, encoding, names)
    return gather(path, rows, as_tuples, label is not None, return_documents)


def _find_columns(path: Source, names: list[str], header: list[str]) -> list[int]:
    for name in names:
        if name not in header:
            raise ValueError(
                f"{name_of(path)} has no column {name!r}. Choose from {', '.join(header)}."
            )
    return list(map(header.index, names))


def _read_rows(path: Source, encoding: str, names: list[str]) -> Iterator[list[str] | Boundary]:
    header, n_words = _STANDARD_COLUMNS, 0
    chosen: list[int] = []
    for number, line in read_column_lines(path, encoding):
        content = line.lstrip()
        fields = split_fields(content, "\t")
        if not content or _NEW_DOCUMENT.match(content):
            n_words = 0
            yield Boundary.DOCUMENT if content else Boundary.SENTENCE
        elif declared := _HEADER.match(content):
            header, chosen = declared[1].lower().split(), []
        # Where the first column is not the ID, it may hold a word that starts with "#".
        elif content[0] != "#" or (header[0] != "id" and len(fields) == len(header) > 1):
            if len(fields) != len(header):
                raise line_error(
                    path,
                    number,
                    f"{line!r:.80} has {len(fields)} column(s); expected {len(header)}, separated "
                    "by tabs. Mend the row, name the columns in a first line such as "
                    "'# global.columns = ID FORM UPOS', or use read_conll for other layouts.",
                )
            chosen = chosen or _find_columns(path, names, header)
            word_id = fields[header.index("id")] if "id" in header else str(n_words + 1)
            if word_id == str(n_words + 1):
                n_words += 1
                yield pick(path, number, fields, chosen)
            elif not _RANGE_OR_EMPTY_NODE.fullmatch(word_id):
                raise line_error(
                    path,
                    number,
                    f"the ID is {word_id!r:.40}; expected {n_words + 1}. Number each sentence's "
                    "words from 1, and put a blank line between sentences only.",
                )
