"""One table with a row for each token, and a column that says which sequence it belongs to."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas

from sksoftmargin._core.offsets import object_array, offsets_of, split_rows
from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._input.frames import as_frame, is_frame, to_columns, to_list
from sksoftmargin._input.matrices import as_matrix, check_finite
from sksoftmargin._input.sequences import Sequences
from sksoftmargin._input.text_columns import (
    category_name,
    check_categories,
    check_numbers,
    check_same_spelling,
    numbers_can_name,
)


def list_labels(column: Any) -> list[Any]:
    """Return a column of labels as a list, with None for every kind of missing value."""
    labels = column.tolist() if isinstance(column, np.ndarray) else to_list(column)
    floats, missing = (float, np.floating), getattr(get_pandas(), "NA", None)
    return [
        None if label is missing or (isinstance(label, floats) and label != label) else label
        for label in labels
    ]


def label_column(y: Any) -> Any:
    """Return the column of a table that has only one, and anything else as it is."""
    if is_frame(y):
        y = as_frame(y)
    elif not (isinstance(y, np.ndarray) and y.ndim == 2):
        return y
    if y.shape[1] != 1:
        raise ValueError(f"y must be one column of labels, but has shape {y.shape}.")
    return y[:, 0] if isinstance(y, np.ndarray) else y.get_column(y.columns[0]).to_native()


def read_labels(y: Any) -> list[Any]:
    """Return the label of each row, with None for a missing or blank one."""
    labels = list_labels(label_column(y))
    return [None if isinstance(label, str) and not label.strip() else label for label in labels]


class Groups(NamedTuple):
    """The rows of each sequence."""

    order: Ints  # the rows, one sequence after another
    offsets: Ints

    def split(self, by_row: Array) -> Array:
        return split_rows(by_row[self.order].tolist(), self.offsets)

    def of_rows(self) -> Ints:
        """Return the number of each row's sequence."""
        lengths = np.diff(self.offsets)
        return self.unsort(np.arange(len(lengths)).repeat(lengths))

    def unsort(self, by_token: Array) -> Array:
        by_row = np.empty_like(by_token)
        by_row[self.order] = by_token
        return by_row


class Schema(NamedTuple):
    """What later tables must agree on, in types that can be saved."""

    columns: list[Any]
    keys: list[Any]  # the columns that name the group
    kinds: list[str]  # of each column: "number", "category" or "other"
    library: str  # of the frame, or "" for an array
    # The columns that we make categories of, each with whether numbers can name those.
    categorical: Sequence[tuple[Any, bool]] = ()

    @property
    def features(self) -> dict[Any, str]:
        return {name: kind for name, kind in zip(self.columns, self.kinds) if name not in self.keys}


class LongTable(NamedTuple):
    """A checked table."""

    data: Any  # a narwhals frame, or an array
    schema: Schema

    @classmethod
    def read(cls, X: Any, group: Any) -> Self:
        data = _read(X)
        if isinstance(data, np.ndarray):
            columns, kinds, library = list(range(data.shape[1])), ["number"] * data.shape[1], ""
        else:
            columns, kinds = list(data.columns), list(map(_kind, data.schema.values()))
            library = data.implementation.value
        keys = list(group) if isinstance(group, list) else [group]
        if not keys or any(key not in columns for key in keys):
            raise ValueError(f"group={group!r} is not among the columns of X, {columns!r:.200}.")
        if set(keys) == set(columns):
            raise ValueError(f"X has no features: no column but group={group!r}.")
        return cls(data, Schema(columns, keys, kinds, library))

    @classmethod
    def read_like(cls, X: Any, **fields: Any) -> Self:
        """Read a table with an earlier schema: a frame by name, and an array by position."""
        data, schema = _read(X), Schema(**fields)
        if schema.library and not isinstance(data, np.ndarray):
            if missing := [name for name in schema.columns if name not in data.columns]:
                raise ValueError(f"X lacks columns that were seen in fit: {missing!r:.200}.")
            for name, was_numeric in schema.categorical:
                check_same_spelling(cls(data, schema)._list(name), name, was_numeric)
            return cls(data, schema)
        array = data if isinstance(data, np.ndarray) else data.to_numpy()
        if array.shape[1] != len(schema.columns):
            raise ValueError(
                f"X has {array.shape[1]} features, but TableTagger is expecting "
                f"{len(schema.columns)} features as input."
            )
        if not schema.library:
            return cls(array, schema)
        # Some of scikit-learn's tools turn any frame but pandas' into an array.
        columns = {
            name: values.astype(np.float64) if kind == "number" else list_labels(values)
            for name, kind, values in zip(schema.columns, schema.kinds, array.T)
        }
        return cls(nw.from_dict(columns, backend=schema.library), schema)  # type: ignore[arg-type]

    def with_categories(self, names: Iterable[Any]) -> Self:
        """Check the text of columns in which it is to become categories, and note its spelling."""
        categorical, kinds = [], self.schema.features
        for name in [name for name in names if kinds[name] != "number"]:
            cells = self._list(name)
            if self.data.schema[name] not in (nw.Categorical, nw.Enum):
                check_categories(cells, name)
            if kinds[name] == "category":
                categorical.append((name, numbers_can_name(cells)))
        return self._replace(schema=self.schema._replace(categorical=categorical))

    def _list(self, name: Any) -> list[Any]:
        if isinstance(self.data, np.ndarray):
            return list_labels(self.data[:, name])
        return list_labels(to_columns(self.data.to_native(), [name])[0])

    def groups(self) -> Groups:
        """Return the groups in the order of their first rows."""
        columns = list(map(self._list, self.schema.keys))
        for name, values in zip(self.schema.keys, columns):
            if None in values:
                raise ValueError(f"Row {values.index(None)} of X has no group in column {name!r}.")
        numbers: dict[Any, int] = {}
        codes = [numbers.setdefault(key, len(numbers)) for key in zip(*columns)]
        return Groups(np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes)))

    def _select(self, names: list[Any]) -> Any:
        if isinstance(self.data, np.ndarray):
            return self.data[:, names]
        return self.data[:, [self.data.columns.index(name) for name in names]]

    def frames(self, groups: Groups) -> list[Any]:
        """Return each group's features, in the user's own kind of table."""
        rows = self._select(list(self.schema.features))[groups.order, :]
        if isinstance(rows, np.ndarray):
            return list(split_rows(rows, groups.offsets))
        return [rows[start:stop].to_native() for start, stop in pairwise(groups.offsets.tolist())]

    def features(self, groups: Groups) -> Any:
        """Return the features as a tagger takes them: stacked if all are numbers, else as dicts."""
        kinds = self.schema.features
        for name in [name for name, kind in kinds.items() if kind == "other"]:
            if self.data.schema[name].is_temporal():
                raise ValueError(f"Column {name!r} of X holds times. Drop it, or make it a number.")
        numeric = {name: self._numbers(name) for name, kind in kinds.items() if kind == "number"}
        if len(numeric) == len(kinds):
            matrix = np.column_stack(list(numeric.values()))[groups.order]
            names = list(map(str, kinds)) if self.schema.library else None
            return Sequences(matrix, np.diff(groups.offsets), feature_names=names)
        columns = [
            numeric[name].tolist() if name in numeric else self._values(name, kind)
            for name, kind in kinds.items()
        ]
        keys = list(map(str, kinds))
        return list(groups.split(object_array(dict(zip(keys, row)) for row in zip(*columns))))

    def _numbers(self, name: Any) -> Array:
        column = self._select([name])
        native = column if isinstance(column, np.ndarray) else column.to_native()
        try:
            matrix = as_matrix(native, f"Column {name!r} of X")
        except ValueError:
            check_numbers(self._list(name), name)
            raise
        check_finite(matrix, lambda row: f"row {row}, column {name!r}")
        return np.asarray(matrix[:, 0])

    def _values(self, name: Any, kind: str) -> list[Any]:
        values = self._list(name)
        return list(map(category_name, values)) if kind == "category" else values


def _read(X: Any) -> Any:
    if not (is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)):
        raise TypeError(
            f"X must be one table, with a row for each token, but is {X!r:.60}. For a list of "
            "sequences, use the tagger itself."
        )
    data = X if isinstance(X, np.ndarray) else as_frame(X)
    if not len(data):
        raise ValueError("X has no rows.")
    return data


def _kind(dtype: Any) -> str:
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "number"
    return "category" if dtype in (nw.String, nw.Categorical, nw.Enum) else "other"
