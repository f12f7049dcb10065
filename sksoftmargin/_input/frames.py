"""The one way in for data frames and columns, of pandas, polars or Arrow.

Iterating over a frame gives names in pandas and columns elsewhere, and an Arrow column gives
wrapped scalars. So nothing else in the package iterates over either, or asks for ``.columns``.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Array

_NEVER_TABULAR = (list, tuple, np.ndarray, str, dict)  # quicker to rule out than to ask narwhals
_LABEL_DTYPES = (nw.String, nw.Categorical, nw.Enum)


class OrderedLabels(list[Any]):
    """The entries of an ordered categorical column, which keep its ``order``."""

    def __init__(self, entries: Iterable[Any], order: list[Any]) -> None:
        super().__init__(entries)
        self.order = order


def standard_form(data: Any) -> Any:
    """Convert what narwhals and scikit-learn do not take, and refuse a lazy frame."""
    if (pd := dependencies.get_pandas()) and isinstance(data, pd.Categorical):
        return pd.Series(data)
    if pa := dependencies.get_pyarrow():
        if isinstance(data, pa.RecordBatch):
            return pa.Table.from_batches([data])
        if isinstance(data, pa.Array):
            return pa.chunked_array([data])
    if dependencies.is_polars_lazyframe(data) or dependencies.is_dask_dataframe(data):
        raise TypeError("Expected data in memory, got a lazy frame. Collect or compute it first.")
    return data


def is_frame(data: Any) -> bool:
    """Tell whether ``data`` is a data frame or an Arrow table."""
    return not isinstance(data, _NEVER_TABULAR) and dependencies.is_into_dataframe(
        standard_form(data)
    )


def is_pandas(data: Any) -> bool:
    return dependencies.is_pandas_dataframe(data)


def is_column(data: Any) -> bool:
    """Tell whether ``data`` is a series or an Arrow array."""
    return not isinstance(data, _NEVER_TABULAR) and dependencies.is_into_series(standard_form(data))


def as_frame(frame: Any) -> "nw.DataFrame[Any]":
    """Wrap a frame for narwhals."""
    wrapped: nw.DataFrame[Any] = nw.from_native(standard_form(frame), eager_only=True)
    return wrapped


def as_column(column: Any) -> "nw.Series[Any]":
    """Wrap a column for narwhals."""
    wrapped: nw.Series[Any] = nw.from_native(standard_form(column), series_only=True)
    return wrapped


def column_names(data: Any) -> list[str] | None:
    """Return the names of a frame's columns. As in scikit-learn, only strings count as names."""
    if not is_frame(data):
        return None
    # pandas allows a name twice, which narwhals refuses.
    names = list(data.columns if is_pandas(data) else as_frame(data).columns)
    return names if names and all(isinstance(name, str) for name in names) else None


def to_list(values: Iterable[Any]) -> list[Any]:
    """Return the entries of a column, or of any other iterable, as Python objects.

    A missing entry becomes None. NaN in a column of floats stays NaN.
    """
    if is_frame(values):
        raise ValueError(f"Expected one column, got a table of shape {as_frame(values).shape}.")
    if not is_column(values):
        return list(as_yielded(values))
    column = as_column(values)
    entries = column.to_list()
    if column.implementation.is_pandas_like() and column.to_native().dtype not in ("f4", "f8"):
        for row in np.flatnonzero(column.is_null().to_numpy()):
            entries[row] = None
    if order := ordered_categories(values):
        return OrderedLabels(entries, order)
    if isinstance(dtype := column.dtype, nw.List) and isinstance(dtype.inner, nw.Enum):
        return [each and OrderedLabels(each, list(dtype.inner.categories)) for each in entries]
    return entries


def to_array(data: Any) -> Array:
    """Return a frame, a column or anything else as an array, with NaN for missing numbers."""
    if is_column(data):
        column = as_column(data)
        return column.to_numpy() if column.dtype.is_numeric() else _as_labels(to_list(data))
    if is_pandas(data):  # narwhals would visit each column
        array = np.asarray(data)
        return np.where(data.isna(), np.nan, array) if array.dtype == object else array
    return as_frame(data).to_numpy() if is_frame(data) else np.asarray(data)


def _as_labels(entries: list[Any]) -> Array:
    if set(map(type, entries)) in ({bool}, {int}, {float}):
        return np.array(entries)
    return np.fromiter(entries, object, len(entries))


def to_columns(frame: Any, names: Sequence[str] | None = None) -> list[list[Any]]:
    """Return the columns of a frame as lists: those with the given names, or else all."""
    if names is None and is_pandas(frame):
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    table = as_frame(frame)
    return [to_list(table.get_column(name).to_native()) for name in names or table.columns]


def concat_frames(frames: Sequence[Any]) -> Any:
    """Stack frames of one library, matching their columns by name, into a new frame."""
    tables = list(map(as_frame, frames))
    names = tables[0].columns
    for index, table in enumerate(tables):
        if table.implementation != tables[0].implementation or set(table.columns) != set(names):
            raise ValueError(
                f"Frame {index} of X is from {table.implementation} with the columns "
                f"{table.columns}, but frame 0 is from {tables[0].implementation} with {names}."
            )
    if tables[0].implementation.is_pandas():
        return dependencies.get_pandas().concat(frames, ignore_index=True)
    # An empty frame has no types to go by, and whole numbers in one may be floats in another.
    tables = [table for table in tables if len(table)] or tables[:1]
    schemas = [table.schema for table in tables]
    columns = [
        nw.col(name).cast(nw.Float64)
        if len({str(schema[name]) for schema in schemas}) > 1
        and all(schema[name].is_numeric() for schema in schemas)
        else nw.col(name)
        for name in names
    ]
    return nw.concat([table.select(columns) for table in tables]).to_native()


def ordered_categories(y: Any) -> list[Any] | None:
    """Return the categories of an ordered categorical column, from least to greatest."""
    if not is_column(y):
        return None
    column = as_column(y)
    if column.dtype == nw.Enum:
        return list(column.dtype.categories)  # type: ignore[attr-defined]
    # A polars Categorical has no order of its own, whatever narwhals says of it.
    if column.implementation.is_polars() or not nw.is_ordered_categorical(column):
        return None
    return column.cat.get_categories().to_list()


def to_mapping(data: Any, name: str) -> dict[Any, Any]:
    """Return ``{label: value}`` from a pandas Series, or from a frame of those two columns."""
    if is_column(data) and (index := nw.maybe_get_index(as_column(data))) is not None:
        return dict(zip(index, to_list(data)))
    if is_frame(data) and len(columns := to_columns(data)) == 2:
        return dict(zip(*columns))
    raise ValueError(f"{name} needs labels: give a dict, or a table of labels and their values.")


def to_nested_mapping(frame: Any, labels: Iterable[Any], name: str) -> dict[Any, dict[Any, Any]]:
    """Return ``{row label: {column label: entry}}`` from a frame with a column for each label.

    The rows are labelled by a pandas index, or by a column of labels, or else they are in the
    order of the columns. The column name "1" stands for the label 1, since polars and Arrow have
    only strings for names.
    """
    table = as_frame(frame)
    columns = dict(zip(table.columns, to_columns(frame)))
    label_of_name = {str(label): label for label in labels}
    index = nw.maybe_get_index(table)
    if index is not None and not (column_names(frame) and list(index) == list(range(len(index)))):
        rows = list(index)
    elif (key := _label_column(table, columns)) is not None:
        rows = columns.pop(key)
    elif len(columns) == len(table):
        rows = list(columns)
    else:
        raise ValueError(
            f"{name} is a table of shape {table.shape} whose rows have no labels. Make it square, "
            "or add a column with the label of each row."
        )
    keys = [label_of_name.get(key, key) for key in columns]
    return {
        label_of_name.get(row, row): dict(zip(keys, entries))
        for row, entries in zip(rows, zip(*columns.values()))
    }


def _label_column(table: "nw.DataFrame[Any]", columns: dict[str, list[Any]]) -> str | None:
    for key, dtype in table.schema.items():
        names_the_others = sorted(map(str, columns[key])) == sorted(columns.keys() - {key})
        if dtype in _LABEL_DTYPES or names_the_others:
            return key
    return None
