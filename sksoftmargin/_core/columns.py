"""Frames and columns of pandas, polars or Arrow, read without narwhals."""

from typing import Any


def to_python(column: Any) -> Any:
    """Unwrap a column. A missing entry becomes None, but NaN in a column of floats stays NaN."""
    if hasattr(column, "isna") and column.dtype not in ("f4", "f8"):
        return [None if is_missing else each for each, is_missing in zip(column, column.isna())]
    for method in "to_pylist", "to_list":
        if hasattr(column, method):
            return getattr(column, method)()
    return column


def column_names(table: Any) -> list[Any]:
    """Return the names of a frame's columns, and none for anything else."""
    return list(getattr(table, "column_names", getattr(table, "columns", ())))
