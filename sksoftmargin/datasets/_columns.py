"""What the column formats share: rows of fields, cut into sentences and documents."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain, islice
from typing import Any

import numpy as np

from sksoftmargin.datasets._files import Source, empty_error, line_error, read_lines


class Boundary(Enum):
    SENTENCE = auto()
    DOCUMENT = auto()


ASCII_SPACE = " \t\f\v"
# Not str.split, which would also cut at a no-break space.
_FIELD = re.compile(r"[^ \t]+")
_STRING = r'"(?:[^"\\]|\\.)*"'
_JSON = re.compile(rf'[\[\s]*(?:\{{\s*{_STRING}\s*:|\[\s*{_STRING}\s*,\s*["\[{{])')


def read_column_lines(path: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Return the numbered lines of a file, unless it starts as JSON does."""
    lines = read_lines(path, encoding)
    head = list(islice(lines, 10))
    if _JSON.match("".join(line for _, line in head)):
        problem = (
            "this is JSON, not columns. Use read_spans for texts with character offsets, or the "
            "json module for lists of tokens and their tags."
        )
        raise line_error(path, 1, problem)
    return chain(head, lines)


def check_delimiter(delimiter: str | None) -> None:
    if delimiter not in (None, "\t"):
        raise ValueError(
            f"delimiter must be None, for tabs or spaces, or '\\t', but is {delimiter!r}."
        )


def list_columns(columns: Any) -> tuple[list[Any], bool]:
    """Return the token's columns as a list, and whether a token is a tuple of them."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [columns], False
    if not (listed := list(columns)):
        raise ValueError("columns must name at least one column.")
    return listed, True


def split_fields(line: str, delimiter: str | None) -> list[str]:
    """Cut a line at runs of tabs and spaces, or at each ``delimiter``."""
    if delimiter is None:
        return _FIELD.findall(line)
    return [field.strip(" ") or field for field in line.rstrip(" \t").split(delimiter)]


def pick(path: Source, number: int, fields: list[str], chosen: list[int]) -> list[str]:
    """Return the chosen fields of a line, none of which may be empty."""
    values = [fields[column] for column in chosen]
    if "" in values:
        problem = f"column {chosen[values.index('')]} is empty. Fill it, with '_' if need be."
        raise line_error(path, number, problem)
    return values


def gather(
    path: Source,
    rows: Iterable[list[str] | Boundary],
    as_tuples: bool,
    has_label: bool,
    return_documents: bool,
) -> tuple[Any, ...]:
    """Return ``(X, y)`` or ``(X, y, documents)`` from rows of a token's columns and its label."""
    X: list[list[Any]] = []
    y: list[list[str]] = []
    starts_document: list[bool] = []
    boundary: Boundary | None = Boundary.DOCUMENT
    for row in rows:
        if isinstance(row, Boundary):
            boundary = boundary if boundary is Boundary.DOCUMENT else row
            continue
        if boundary:
            X.append([])
            y.append([])
            starts_document.append(boundary is Boundary.DOCUMENT)
            boundary = None
        if has_label:
            y[-1].append(row.pop())
        X[-1].append(tuple(row) if as_tuples else row[0])
    if not X:
        raise empty_error(path)
    result = (X, y if has_label else None)
    return (*result, np.cumsum(starts_document, dtype=np.int64) - 1) if return_documents else result
