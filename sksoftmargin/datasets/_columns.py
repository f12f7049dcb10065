"""What the column formats share: rows of fields, cut into sentences and documents."""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np

from sksoftmargin.datasets._files import FilePath, empty_error, line_error


class Boundary(Enum):
    SENTENCE = auto()
    DOCUMENT = auto()


Row: TypeAlias = tuple[int, list[str]]  # the number of a line, and its fields

ASCII_SPACE = " \t\f\v"
# Not str.split, which would also cut at a no-break space.
_FIELD = re.compile(r"[^ \t]+")


def check_delimiter(delimiter: str | None) -> None:
    if delimiter not in (None, "\t"):
        raise ValueError(
            f"delimiter must be None, for tabs or spaces, or '\\t', but is {delimiter!r}."
        )


def resolve_columns(columns: Any, index_of: Callable[[Any], int]) -> int | list[int]:
    """Return the index of one column, or those of several."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return index_of(columns)
    indices = list(map(index_of, columns))
    if not indices:
        raise ValueError("columns must name at least one column.")
    return indices


def split_fields(line: str, delimiter: str | None) -> list[str]:
    """Cut a line at runs of tabs and spaces, or at each ``delimiter``."""
    if delimiter is None:
        return _FIELD.findall(line)
    return [field.strip(" ") or field for field in line.rstrip(" \t").split(delimiter)]


def gather(
    path: FilePath,
    rows: Iterable[Row | Boundary],
    columns: int | list[int],
    label: int | None,
    return_documents: bool,
) -> tuple[Any, ...]:
    """Return ``(X, y)`` or ``(X, y, documents)`` from rows that all have the same width."""
    chosen = [columns] if isinstance(columns, int) else list(columns)
    n_token_columns = len(chosen)
    chosen += [] if label is None else [label]
    X: list[list[Any]] = []
    y: list[list[str]] = []
    starts_document: list[bool] = []
    boundary: Boundary | None = Boundary.DOCUMENT
    for row in rows:
        if isinstance(row, Boundary):
            boundary = boundary if boundary is Boundary.DOCUMENT else row
            continue
        number, fields = row
        if not X:
            _check_width(path, row, chosen, label)
        values = [fields[column] for column in chosen]
        if "" in values:
            problem = f"column {chosen[values.index('')]} is empty. Fill it, with '_' if need be."
            raise line_error(path, number, problem)
        if boundary:
            X.append([])
            y.append([])
            starts_document.append(boundary is Boundary.DOCUMENT)
            boundary = None
        X[-1].append(values[0] if isinstance(columns, int) else tuple(values[:n_token_columns]))
        y[-1].append(values[-1])
    if not X:
        raise empty_error(path)
    result = (X, None if label is None else y)
    return (*result, np.cumsum(starts_document, dtype=np.int64) - 1) if return_documents else result


def _check_width(path: FilePath, row: Row, chosen: list[int], label: int | None) -> None:
    number, fields = row
    width = len(fields)
    found = f"{fields!r:.80} has {width} column(s)"
    for column in chosen:
        if not -width <= column < width:
            problem = f"{found}, so there is no column {column}. They count from 0."
            raise line_error(path, number, problem)
    if label is not None and label % width in [column % width for column in chosen[:-1]]:
        raise line_error(
            path,
            number,
            f"{found}, so the label would be part of the token. Separate columns by tabs or "
            "spaces, and choose them with columns= and label=; label=None reads unlabelled text, "
            "and comment='#' skips comments.",
        )
