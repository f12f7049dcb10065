"""From feature dicts to rows of the weights.

`FeatureLists` has the rules, but spelling out each name takes longer than CRFsuite takes to tag.
So the usual items are looked up by key and then by value, and only other sequences are spelt out.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from sksoftmargin._core.columns import column_names
from sksoftmargin._core.items import MAX_FEATURE_VALUE, MAX_NESTING, FeatureLists
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin.runtime._inputs import WeightRows, bias_rows, look_up, sequences

_MAX_CACHED_KEYS = 100_000
# For each key of a dict: the row of each string value, the row of a number, and the same for the
# keys of a dict under it. The entry _PLACE has the prefix of the names, and the depth.
_Keys = dict[Any, Any]
_PLACE = ...


class DictReader:
    def __init__(self, names: list[str], sizes: dict[str, int], columns: Ints) -> None:
        self.rows, self.sorted_names = dict(zip(names, count())), sorted(names)
        self.sizes = sizes  # of the vectors
        self.columns = columns  # the components with weights, of all vectors one after another
        # Filled as keys turn up. Threads may share it, since they can only store the same.
        self.keys: _Keys = {_PLACE: ("", 1)}
        self.n_cached_keys = 0

    def read(self, X: Any) -> Iterator[WeightRows]:
        for index, sequence in enumerate(sequences(X)):
            if type(sequence) is not list:
                if column_names(sequence):
                    raise ValueError(f"X[{index}] is a table; expected a list of feature dicts.")
                sequence = list(sequence)
            try:
                features = self._look_up(sequence)
            except KeyError:
                features = None
            yield features or self._spell_out(sequence, index)

    def _look_up(self, sequence: list[Any]) -> WeightRows:
        rows: list[int] = []
        values: list[float] = []
        starts = []
        for token, bias in zip(sequence, bias_rows(len(sequence))):
            if type(token) is not dict:
                raise KeyError
            starts.append(len(rows))
            rows.append(bias)
            self._add_rows(token, self.keys, rows, values)
        if values:
            values += [1.0] * (len(rows) - len(values))
        scales = np.fromiter(values, np.float64, len(values)) if values else None
        return WeightRows(np.fromiter(rows, np.intp, len(rows)), scales, starts, None)

    def _add_rows(
        self, items: dict[Any, Any], keys: _Keys, rows: list[int], values: list[float]
    ) -> None:
        """Add the known features of a dict. Raise KeyError for any item that is not usual.

        ``values`` is filled only up to the last one that is not 1.
        """
        for key, value in items.items():
            try:
                row_of_string, row, inner = keys[key]
            except KeyError:
                row_of_string, row, inner = self._learn_key(keys, key)
            if (kind := type(value)) is str:
                if value in row_of_string:
                    rows.append(row_of_string[value])
            elif kind is dict:
                self._add_rows(value, inner, rows, values)
            elif kind is bool or (
                (kind is int or kind is float) and -MAX_FEATURE_VALUE <= value <= MAX_FEATURE_VALUE
            ):
                if value and row is not None:
                    if value != 1:
                        values += [1.0] * (len(rows) - len(values))
                        values.append(value)
                    rows.append(row)
            elif value is not None:
                raise KeyError(key)

    def _learn_key(self, keys: _Keys, key: Any) -> tuple[dict[str, int], int | None, _Keys]:
        prefix, depth = keys[_PLACE]
        if type(key) is not str or depth > MAX_NESTING:
            raise KeyError(key)
        name = prefix + key
        # The names that start with "name:" lie together, since ";" comes next after ":".
        first, stop = (bisect_left(self.sorted_names, name + end) for end in ":;")
        rows = {each[len(name) + 1 :]: self.rows[each] for each in self.sorted_names[first:stop]}
        entry = rows, self.rows.get(name), {_PLACE: (f"{name}:", depth + 1)}
        if self.n_cached_keys < _MAX_CACHED_KEYS:
            keys[key] = entry
            self.n_cached_keys += 1
        return entry

    def _spell_out(self, sequence: list[Any], index: int) -> WeightRows:
        place = f"sequence {index}, token {{}}".format
        found, starts = FeatureLists(), []
        for row, token in enumerate(sequence):
            starts.append(len(found.names))
            found.names.append("")  # for the bias
            found.add_token(token, row, place)
        found.check_vectors(dict(self.sizes), place)
        dense = self._dense(found.vectors, len(starts)) if self.sizes else None
        values = found.all_values() if found.values else None
        return WeightRows(look_up(self.rows, found.names, starts), values, starts, dense)

    def _dense(self, vectors: list[tuple[int, str, Array]], n_tokens: int) -> Floats:
        dense = np.zeros((n_tokens, len(self.columns)))
        firsts = dict(zip(self.sizes, offsets_of(list(self.sizes.values())).tolist()))
        for row, name, vector in vectors:
            if name in firsts:
                start, stop = self.columns.searchsorted([firsts[name], firsts[name] + len(vector)])
                dense[row, start:stop] += vector[self.columns[start:stop] - firsts[name]]
        return dense
