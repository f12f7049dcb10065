"""From a table with the columns of ``fit`` to its groups and to the features of its rows."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.columns import column_names, to_python
from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.offsets import object_array, offsets_of, split_rows
from sksoftmargin._core.stream import Stage, as_rows
from sksoftmargin._core.text_columns import category_name, check_numbers, check_same_spelling
from sksoftmargin._core.typing import Array, Floats, Ints

Table = Mapping[Any, Any]  # columns of one length, by name


class _OneRow(Mapping[Any, Any]):
    """A dict of single values, seen as a table. Making its columns would slow a stream down."""

    def __init__(self, row: Mapping[Any, Any]) -> None:
        self.row = row

    def __getitem__(self, name: Any) -> list[Any]:
        return [self.row[name]]

    def __contains__(self, name: Any) -> bool:
        return name in self.row

    def __iter__(self) -> Iterator[Any]:
        return iter(self.row)

    def __len__(self) -> int:
        return len(self.row)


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
    """What later tables must agree on, and what was learnt of them, in types that can be saved."""

    columns: list[Any]
    keys: list[Any]  # the columns that name the group
    kinds: list[str]  # of each column: "number", "category" or "other"
    library: str  # of the frame, or "" for an array
    # The columns that we make categories of, each with whether numbers can name those.
    categorical: Sequence[tuple[Any, bool]] = ()
    scaling: Floats | None = None  # (2, n_numeric): the centres and the scales
    gaps: Sequence[int] = ()  # the numeric columns that have a feature for being missing
    # If the features must be one matrix: the categories of each column that is not numeric.
    levels: list[list[str]] | None = None

    @property
    def features(self) -> dict[Any, str]:
        return {name: kind for name, kind in zip(self.columns, self.kinds) if name not in self.keys}


def cells(column: Any) -> list[Any]:
    """Return a column as a list, with None for every kind of missing value."""
    values = column.tolist() if isinstance(column, np.ndarray) else to_python(column)
    floats, missing = (float, np.floating), getattr(sys.modules.get("pandas"), "NA", None)
    return [
        None if value is missing or (isinstance(value, floats) and value != value) else value
        for value in values
    ]


class TableReader:
    """Reads tables by a schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self._kinds = schema, schema.features
        self._all = dict.fromkeys(schema.columns)
        self.numeric = [name for name, kind in self._kinds.items() if kind == "number"]
        self.others = [name for name, kind in self._kinds.items() if kind != "number"]
        self.gives_matrix = schema.levels is not None or not self.others
        self._gaps = np.array(schema.gaps, np.intp)
        self._codes = [dict(zip(levels, count())) for levels in schema.levels or ()]
        self.feature_names = [
            *map(str, self.numeric),
            *(f"{self.numeric[column]}:missing" for column in schema.gaps),
            *(f"{name}:{each}" for name, own in zip(self.others, self._codes) for each in own),
        ]

    def table(self, X: Any, *, needs_keys: bool = True) -> Table:
        """Read a frame or a dict of columns by name, and an array by position.

        A dict of single values is one row, and a list of such dicts is several.
        """
        if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
            X = {name: [row.get(name) for row in X] for name in {name for row in X for name in row}}
        wanted = self._all if needs_keys else self._kinds
        if isinstance(X, dict | Mapping):
            table = X
        elif self.schema.library and (present := column_names(X)):
            table = {name: X[name] for name in present if name in self._all}
        else:
            table = self._by_position(X, list(wanted))
        if not table.keys() >= wanted.keys():
            missing = [name for name in wanted if name not in table]
            raise ValueError(f"X lacks columns that were seen in fit: {missing!r:.200}.")
        if isinstance(first := table[next(iter(wanted))], str) or not hasattr(first, "__len__"):
            table = _OneRow(table)
        else:
            table = {name: table[name] for name in self._all if name in table}
            _check_lengths(table, len(first))
        for name, was_numeric in self.schema.categorical:
            check_same_spelling(cells(table[name]), name, was_numeric)
        return table

    def _by_position(self, X: Any, wanted: list[Any]) -> Table:
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if array.ndim != 2:
            raise TypeError(
                f"X must be one table: a frame, a dict of columns or a 2-D array, not {X!r:.60}."
            )
        names = wanted if array.shape[1] == len(wanted) else self.schema.columns
        if array.shape[1] != len(names):
            raise ValueError(
                f"X has {array.shape[1]} features, but TableTagger is expecting {len(names)} "
                "features as input."
            )
        return dict(zip(names, array.T))

    def groups(self, table: Table) -> Groups:
        """Return the groups in the order of their first rows."""
        if not self.schema.keys:
            return Groups(np.arange(n_rows := _length(table)), offsets_of([n_rows]))
        numbers: dict[Any, int] = {}
        codes = [numbers.setdefault(key, len(numbers)) for key in self._keys(table)]
        return Groups(np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes)))

    def _keys(self, table: Table) -> list[tuple[Any, ...]]:
        columns = {name: cells(table[name]) for name in self.schema.keys if name in table}
        for name, values in columns.items():
            if None in values:
                raise ValueError(f"Row {values.index(None)} of X has no group in column {name!r}.")
        return list(zip(*columns.values()))

    def stream_stage(self, convert: Stage) -> Stage:
        """Return the first stage of a new stream. Its rows may name their group, but only one."""
        group: set[tuple[Any, ...]] = set()

        def read(rows: Any) -> Any:
            table = self.table(rows if type(rows) is dict else _as_table(rows), needs_keys=False)
            if len(keys := group.union(self._keys(table))) > 1:
                raise ValueError(
                    f"A stream is one sequence, but has got rows of the groups {keys!r:.100}. "
                    "Open a stream for each."
                )
            converted = convert(table) if _length(table) else []
            group.update(keys)
            return converted

        return read

    def numbers(self, table: Table) -> Floats:
        """Return the numeric columns as they are, with NaN for what is missing."""
        if not self.numeric:
            return np.empty((_length(table), 0))
        row = table.row if type(table) is _OneRow else None
        try:
            block = np.array(list(map((row or table).__getitem__, self.numeric)))
            block = block if row is None else block[:, np.newaxis]
        except (TypeError, ValueError):
            block = np.empty(0)
        if block.ndim != 2 or block.dtype.kind not in "biuf":
            block = np.array([_as_numbers(table[name], name) for name in self.numeric])
        return block.T.astype(np.float64, order="C")

    def check_finite(self, numbers: Floats, may_be_missing: bool) -> None:
        is_wrong = ~(np.abs(numbers) <= MAX_FEATURE_VALUE) & ~(may_be_missing & np.isnan(numbers))
        for row, column in np.argwhere(is_wrong)[:1].tolist():
            remedy = "TableTagger(scale=True) takes missing numbers"
            if not np.isnan(value := numbers[row, column]):
                remedy = f"Numbers may be no larger than {MAX_FEATURE_VALUE:g}"
            raise ValueError(
                f"X holds {value} at row {row}, column {self.numeric[column]!r}. {remedy}."
            )

    def features(self, table: Table) -> Any:
        """Return a matrix with ``feature_names``, or else a list with a dict for each row."""
        numbers, scaling = self.numbers(table), self.schema.scaling
        is_missing = np.isnan(numbers)
        if has_gaps := not np.abs(numbers).max(initial=0.0) <= MAX_FEATURE_VALUE:
            self.check_finite(numbers, may_be_missing=scaling is not None)
        if scaling is not None:
            numbers = (numbers - scaling[0]) / scaling[1]
        if has_gaps:
            numbers[is_missing] = 0.0
        if len(self._gaps):
            numbers = np.concatenate([numbers, is_missing[:, self._gaps]], axis=1)
        if not self.others:
            return numbers
        columns = [self.values(table, name) for name in self.others]
        if self.gives_matrix:
            return np.concatenate([numbers, *map(_one_hot, columns, self._codes)], axis=1)
        keys = [*self.feature_names, *map(str, self.others)]
        return [dict(zip(keys, row)) for row in zip(*numbers.T.tolist(), *columns)]

    def values(self, table: Table, name: Any) -> list[Any]:
        """Return the cells of a column that is not numeric."""
        values = cells(table[name])
        return list(map(category_name, values)) if self._kinds[name] == "category" else values

    def sequences(self, rows: Any, groups: Groups) -> list[Any]:
        """Split a matrix, or a list with an entry for each row, into the groups."""
        if isinstance(rows, list):
            return list(groups.split(object_array(rows)))
        return list(split_rows(rows[groups.order], groups.offsets))


def _as_table(rows: Any) -> Any:
    """Take one row also as pandas gives it: as a named tuple or a Series."""
    if hasattr(rows, "_asdict"):
        return rows._asdict()
    return rows.to_dict() if hasattr(rows, "iloc") and rows.ndim == 1 else as_rows(rows)


def _length(table: Table) -> int:
    return 1 if type(table) is _OneRow else len(next(iter(table.values())))


def _check_lengths(table: Table, n_rows: int) -> None:
    for name, column in table.items():
        if isinstance(column, str) or not hasattr(column, "__len__") or len(column) != n_rows:
            raise ValueError(f"Column {name!r} of X does not have {n_rows} rows, as the first has.")


def _as_numbers(column: Any, name: Any) -> Floats:
    array = np.asarray(column, object if isinstance(column, list | tuple) else None)
    if array.dtype.kind in "OUT":
        check_numbers(values := cells(column), name)
        array = object_array(values)
    try:
        if array.ndim == 1 and array.dtype.kind in "biufO":
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"Column {name!r} of X must hold numbers, but has {array[:3]!r:.100}.")


def _one_hot(values: list[Any], codes: dict[str, int]) -> Array:
    """A missing category, and a new one, have no column."""
    found = np.array([codes.get(value, -1) for value in values])
    return np.asarray(found[:, np.newaxis] == np.arange(len(codes)))
