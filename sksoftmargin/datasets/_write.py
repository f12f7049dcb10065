"""Write CoNLL column files."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._input.sequences import list_sequences
from sksoftmargin.datasets._columns import ASCII_SPACE, check_delimiter, split_fields
from sksoftmargin.datasets._conll import DOCUMENT_START, starts_document
from sksoftmargin.datasets._files import MAX_LINE_LENGTH, Source, strip_mark, write_text


def write_conll(
    path: Source,
    X: Iterable[Any],
    *labels: Iterable[Any],
    documents: ArrayLike | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
) -> None:
    r"""Write tokens and their labels, one token a line.

    The file appears whole or not at all. Whatever :func:`read_conll`, given the same
    ``delimiter``, would not read back is refused: an empty sequence, say, or a token that holds
    a line break. Numbers are written as text.

    Parameters
    ----------
    path : str, path-like or open file
        The file to write or replace. It is gzipped if its name ends in ``.gz``.
    X : iterable of sequences of str or of tuple
        The tokens. A tuple fills several columns.
    *labels : iterable of sequences
        One further column each. The CoNLL evaluation script expects ``y_true, y_pred``.
    documents : array-like of shape (n_sequences,), default=None
        The document of each sequence. A ``-DOCSTART-`` line is written where it changes.
    delimiter : {None, "\t"}, default=None
        None separates columns by a space. With ``"\t"``, a token may hold spaces.
    encoding : str, default="utf-8"
        The encoding of the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sksoftmargin.datasets import write_conll
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "predictions.txt")
    ...     write_conll(path, [["Oslo", "sleeps"]], [["B-LOC", "O"]], [["B-PER", "O"]])
    ...     path.read_text()
    'Oslo B-LOC B-PER\nsleeps O O\n\n'
    """
    check_delimiter(delimiter)
    sentences = list_sequences(X)
    if not sentences:
        raise ValueError("X has no sequences to write.")
    columns = [list_sequences(y, f"labels[{k}]") for k, y in enumerate(labels)]
    for k, y in enumerate(columns):
        if len(y) != len(sentences):
            raise ValueError(f"X has {len(sentences)} sequences, but labels[{k}] has {len(y)}.")
    groups = None if documents is None else np.asarray(documents)
    if groups is not None and groups.shape != (len(sentences),):
        raise ValueError(
            f"documents must have one entry for each of the {len(sentences)} sequences, but has "
            f"shape {groups.shape}."
        )
    write_text(path, _format(zip(sentences, *columns), groups, delimiter, encoding), encoding)


def _format(
    sentences: Iterable[tuple[Any, ...]], documents: Any, delimiter: str | None, encoding: str
) -> Iterator[str]:
    width = 0
    for index, (tokens, *labels) in enumerate(sentences):
        if any(len(tags) != len(tokens) for tags in labels):
            counts = " and ".join(str(len(tags)) for tags in labels)
            raise ValueError(f"Sequence {index} has {len(tokens)} tokens, but {counts} labels.")
        if len(tokens) == 0:
            raise ValueError(f"Sequence {index} is empty, which a file cannot show. Leave it out.")
        lines = []
        for position, (token, *tags) in enumerate(zip(tokens, *labels)):
            values = (
                [*token, *tags] if isinstance(token, tuple | list | np.ndarray) else [token, *tags]
            )
            width = width or len(values)
            try:
                lines.append(_format_row(values, width, delimiter, encoding))
            except ValueError as error:
                raise ValueError(
                    f"Cannot write sequence {index}, token {position}, {values!r:.80}: {error}"
                ) from None
        if documents is not None and (index == 0 or documents[index] != documents[index - 1]):
            yield (delimiter or " ").join([DOCUMENT_START] + ["O"] * (width - 1)) + "\n\n"
        yield "\n".join(lines) + "\n\n"


def _format_row(values: list[Any], width: int, delimiter: str | None, encoding: str) -> str:
    if len(values) != width:
        raise ValueError(f"the rows before it have {width} columns.")
    if not all(isinstance(value, str | Real | np.bool_) for value in values):
        raise ValueError("a column takes a string or a number.")
    fields = list(map(str, values))
    line = (delimiter or " ").join(fields)
    if len(line) > MAX_LINE_LENGTH:
        raise ValueError(f"a line may have at most {MAX_LINE_LENGTH:,} characters.")
    if starts_document(line):
        raise ValueError("it would read back as the start of a document. Use documents=.")
    if (
        "" in fields
        or not line.strip(ASCII_SPACE if width == 1 else None)
        or any(character in line for character in "\r\n\0")
        or split_fields(strip_mark(line), delimiter) != fields
    ):
        raise ValueError(
            "it would not read back. A column cannot be empty, hold a tab, a line break or NUL, "
            "or start with a byte-order mark; spaces inside it need delimiter='\\t'."
        )
    line.encode(encoding)  # its UnicodeEncodeError is a ValueError
    return line
