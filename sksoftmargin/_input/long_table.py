"""One table with a row for each token, and a column that says which sequence it belongs to."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Number
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import StandardScaler

from sksoftmargin._core.tables import Groups, Schema, Table, TableReader, cells
from sksoftmargin._core.text_columns import check_categories, numbers_can_name
from sksoftmargin._core.typing import Floats
from sksoftmargin._input.frames import as_frame, is_frame, to_list
from sksoftmargin._input.sequences import Sequences
from sksoftmargin._input.weights import check_weights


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
    column = label_column(y)
    labels = cells(column if isinstance(column, np.ndarray) else to_list(column))
    return [None if isinstance(label, str) and not label.strip() else label for label in labels]


def weights_of_groups(sample_weight: ArrayLike | None, groups: Groups) -> Floats | None:
    """Return the weight of each sequence, from those of its rows."""
    if sample_weight is None:
        return None
    by_row = check_weights(sample_weight, len(groups.order), "row")
    weights = by_row[groups.order[groups.offsets[:-1]]]
    for row in np.flatnonzero(by_row != groups.unsort(weights.repeat(np.diff(groups.offsets)))):
        raise ValueError(
            f"sample_weight must be the same for all rows of a group, but row {row} differs from "
            "the first row of its group. To weigh rows, use sample_cost."
        )
    return weights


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
        keys = list(group) if isinstance(group, list) else [] if group is None else [group]
        if group == [] or any(key not in columns for key in keys):
            raise ValueError(f"group={group!r} is not among the columns of X, {columns!r:.200}.")
        if set(keys) == set(columns):
            raise ValueError(f"X has no features: no column but group={group!r}.")
        return cls(data, Schema(columns, keys, kinds, library))

    @classmethod
    def read_like(cls, X: Any, schema: Schema) -> Self:
        """Read a table with an earlier schema: a frame by name, and an array by position."""
        data, reader = _read(X), TableReader(schema)
        if schema.library and not isinstance(data, np.ndarray):
            reader.table(cls(data, schema)._columns(data.columns))  # for its checks
            return cls(data, schema)
        table = reader.table(array := data if isinstance(data, np.ndarray) else data.to_numpy())
        # Some of scikit-learn's tools turn any frame but pandas' into an array.
        return cls.of_columns(table, schema) if schema.library else cls(array, schema)

    @classmethod
    def of_columns(cls, table: Table, schema: Schema) -> Self:
        """Make a table of the kind that ``fit`` saw. It need not have the columns of the group."""
        reader = TableReader(schema)
        if not schema.library:
            some = next(iter(table.values()))
            return cls(np.column_stack([table.get(name, some) for name in schema.columns]), schema)
        columns: dict[Any, Any] = {
            name: cells(table[name]) for name in schema.columns if name in table
        }
        for name, numbers in zip(reader.numeric, reader.numbers(table).T):
            if not all(isinstance(cell, int) for cell in columns[name]):  # They may be categories.
                columns[name] = numbers
        return cls(nw.from_dict(columns, backend=schema.library), schema)  # type: ignore[arg-type]

    def _column(self, name: Any) -> Any:
        if isinstance(self.data, np.ndarray):
            return self.data[:, name]
        return self.data.get_column(name).to_native()

    def _columns(self, names: Iterable[Any] | None = None) -> Table:
        return {name: self._column(name) for name in names or self.schema.columns}

    def _with(self, **fields: Any) -> Self:
        return self._replace(schema=self.schema._replace(**fields))

    # What is learnt in fit

    def without_times(self) -> Self:
        for name in [name for name, kind in self.schema.features.items() if kind == "other"]:
            if self.data.schema[name].is_temporal():
                raise ValueError(f"Column {name!r} of X holds times. Drop it, or make it a number.")
        return self

    def with_plain_kinds(self) -> Self:
        """Find the numbers and the text in columns of objects, as True and False with gaps are."""
        kinds = dict(zip(self.schema.columns, self.schema.kinds))
        for name in [name for name, kind in self.schema.features.items() if kind == "other"]:
            values = [cell for cell in cells(self._column(name)) if cell is not None]
            if all(isinstance(cell, Number | np.bool_) for cell in values):
                kinds[name] = "number"
            elif all(isinstance(cell, Number | str) for cell in values):
                kinds[name] = "category"
        return self._with(kinds=list(kinds.values()))

    def with_categories(self, names: Iterable[Any]) -> Self:
        """Check the text of columns in which it is to become categories, and note its spelling."""
        categorical, kinds = [], self.schema.features
        for name in [name for name in names if kinds[name] != "number"]:
            values = cells(self._column(name))
            if self.data.schema[name] not in (nw.Categorical, nw.Enum):
                check_categories(values, name)
            if kinds[name] == "category":
                categorical.append((name, numbers_can_name(values)))
        return self._with(categorical=categorical)

    def with_levels(self) -> Self:
        """List the categories, so that each can have a column of a matrix."""
        reader, levels = TableReader(self.schema), []
        for name in reader.others:
            if self.schema.features[name] == "other":
                raise ValueError(f"Column {name!r} of X holds neither numbers nor categories.")
            levels.append(sorted(set(reader.values(self._columns([name]), name)) - {None}))
        return self._with(levels=levels)

    def with_scaling(self, weight: Floats | None) -> Self:
        """Learn the mean and the deviation of each numeric column, and which have gaps."""
        reader = TableReader(self.schema)
        if not reader.numeric:
            return self
        numbers = reader.numbers(self._columns())
        reader.check_finite(numbers, may_be_missing=True)
        is_missing = np.isnan(numbers if weight is None else numbers[weight > 0])
        numbers[:, is_missing.all(axis=0)] = 0.0
        with np.errstate(invalid="ignore"):  # Weights can round a constant's variance below zero.
            scaler = StandardScaler().fit(numbers, sample_weight=weight)
        gaps = np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)).tolist()
        return self._with(scaling=np.array([scaler.mean_, scaler.scale_]), gaps=gaps)

    # The sequences

    def groups(self) -> Groups:
        """Return the groups in the order of their first rows."""
        return TableReader(self.schema).groups(self._columns(self.schema.keys))

    def frame(self) -> Any:
        """Return the columns of features, as a narwhals frame or an array."""
        if isinstance(self.data, np.ndarray):
            return self.data[:, list(self.schema.features)]
        return self.data[:, list(map(self.data.columns.index, self.schema.features))]

    def frames(self, groups: Groups) -> list[Any]:
        """Return each group's features, in the user's own kind of table."""
        rows = self.frame()[groups.order, :]
        parts = [rows[start:stop] for start, stop in pairwise(groups.offsets.tolist())]
        return parts if isinstance(rows, np.ndarray) else [part.to_native() for part in parts]

    def features(self, groups: Groups) -> Any:
        """Return the features as a tagger takes them: stacked, or as dicts."""
        reader = TableReader(self.schema)
        rows = reader.features(self._columns())
        if not reader.gives_matrix:
            return reader.sequences(rows, groups)
        names = reader.feature_names if self.schema.library else None
        return Sequences(rows[groups.order], np.diff(groups.offsets), feature_names=names)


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
