"""Read CoNLL column files."""

import re
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any

from sksoftmargin.datasets._columns import (
    ASCII_SPACE,
    Boundary,
    Row,
    check_delimiter,
    gather,
    resolve_columns,
    split_fields,
)
from sksoftmargin.datasets._files import FilePath, line_error, read_lines

DOCUMENT_START = "-DOCSTART-"
_QUOTED = re.compile(r'".+"')


def read_conll(
    path: FilePath,
    *,
    columns: int | Sequence[int] = 0,
    label: int | None = -1,
    delimiter: str | None = None,
    comment: str | None = None,
    encoding: str = "utf-8",
    return_documents: bool = False,
) -> tuple[Any, ...]:
    r"""Read a file with one token a line and a blank line between sentences.

    Parameters
    ----------
    path : str or path-like
        The file, plain or gzipped.
    columns : int or sequence of int, default=0
        The column of the tokens, counted from 0, or from the end if negative. With a sequence
        of columns, each token is a tuple.
    label : int or None, default=-1
        The column of the labels, or None for a file without any.
    delimiter : {None, "\t"}, default=None
        None splits at any run of tabs and spaces. With ``"\t"``, a token may hold spaces.
    comment : str, default=None
        Lines that start with this are skipped. By default none are, since ``#`` can be a token.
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
        The document of each sentence, counted from 0, for use as ``groups`` in cross-validation.
        A ``-DOCSTART-`` line starts a document. Only with ``return_documents=True``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sksoftmargin.datasets import read_conll
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "train.txt")
    ...     _ = path.write_text("Oslo NNP B-LOC\nsleeps VBZ O\n\nHush UH O\n")
    ...     X, y = read_conll(path)
    ...     X_with_pos, _ = read_conll(path, columns=(0, 1))
    >>> X, y
    ([['Oslo', 'sleeps'], ['Hush']], [['B-LOC', 'O'], ['O']])
    >>> X_with_pos[0]
    [('Oslo', 'NNP'), ('sleeps', 'VBZ')]
    """
    check_delimiter(delimiter)
    if comment is not None and not (isinstance(comment, str) and comment):
        raise ValueError(f"comment must be None or a string such as '#', but is {comment!r}.")
    chosen = resolve_columns(columns, partial(_index, name="columns"))
    label = None if label is None else _index(label, "label")
    # Without labels, a lone no-break space is a token; with them it can only be a blank line.
    blank = ASCII_SPACE if label is None else None
    rows = _read_rows(path, encoding, delimiter, comment, blank)
    return gather(path, rows, chosen, label, return_documents)


def _index(column: Any, name: str) -> int:
    if isinstance(column, bool) or not isinstance(column, Integral):
        raise TypeError(f"{name} takes column numbers, counted from 0, but got {column!r}.")
    return int(column)


def _read_rows(
    path: FilePath, encoding: str, delimiter: str | None, comment: str | None, blank: str | None
) -> Iterator[Row | Boundary]:
    first: Row | None = None
    likely_comment = 0
    has_tab: set[bool] = set()
    for number, line in read_lines(path, encoding):
        if not line.strip(blank):
            yield Boundary.SENTENCE
        elif starts_document(line):
            yield Boundary.DOCUMENT
        elif not (comment and line.lstrip(" \t").startswith(comment)):
            fields = split_fields(line, delimiter)
            if first is None and len(fields) > 1 and all(map(_QUOTED.fullmatch, fields)):
                warnings.warn(
                    f"{path}, line {number}: every field is in quotes, which are read as part of "
                    "it. If a spreadsheet added them, save the file without.",
                    stacklevel=4,
                )
            first = first or (number, fields)
            if len(fields) != len(first[1]):
                raise line_error(
                    path,
                    number,
                    f"{fields!r:.80} has {len(fields)} column(s), but line {first[0]}, "
                    f"{first[1]!r:.80}, has {len(first[1])}. Mend the row; or pass comment='#' "
                    "if one is a comment, or delimiter='\\t' if tokens hold spaces.",
                )
            if line.startswith("#") and "\t" not in line:
                likely_comment = likely_comment or number
            else:
                has_tab.add("\t" in line)
            yield number, fields
    # A comment with as many words as there are columns passes for a row, but for its spaces.
    if likely_comment and has_tab == {True}:
        warnings.warn(
            f"{path}, line {likely_comment}: read as a token, but it starts with '#' and lacks "
            "the other rows' tabs. If it is a comment, pass comment='#'.",
            stacklevel=4,
        )


def starts_document(line: str) -> bool:
    return DOCUMENT_START in line and split_fields(line, None)[0] == DOCUMENT_START
