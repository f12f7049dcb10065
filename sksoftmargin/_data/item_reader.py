"""Reading the items of feature dicts quickly.

A Python loop over the items would take longer than training on them. So a C-level ``map`` looks up
each item's *code* as ``codes[key][value]``, and only new and unusual items reach Python.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from itertools import chain, islice
from operator import getitem
from typing import Any

import numpy as np

from sksoftmargin._data.items import NUMBER, TEXT, as_text, flatten, in_range, is_list, list_names
from sksoftmargin._data.sequences import describe_token, offsets_of
from sksoftmargin._utils.typing import Array, Floats, Ints

# An item's code is its column if its value is 1, or else one of these.
_ABSENT = -1
_UNUSUAL = -2  # `flatten` must read it
_NUMBER = -3  # less the column; the value is read from the item

_NO_KEY = object()  # the key of a name that comes in a list
_UNHASHABLE = object()  # stands in for a list, a dict or an array
_MAPPING = (dict, Mapping)  # the first is much quicker to test
_BATCH_SIZE = 256  # tokens; so few that their items stay in the processor's cache


class Codes(dict[Any, "_CodesOfKey"]):
    """The code of each item, given a function from a feature's name to its column or None.

    It keeps only known features with the value 0 or 1, so the vocabulary bounds its size. Threads
    may share it, since they can only store the same codes.
    """

    def __init__(self, column_of: Callable[[str], int | None]) -> None:
        self.column_of = column_of

    def __missing__(self, key: Any) -> "_CodesOfKey":
        codes = _CodesOfKey()
        codes.owner, codes.key = self, key
        return codes


class _CodesOfKey(dict[Any, int]):
    __slots__ = ("key", "owner")
    key: Any
    owner: Codes

    def __missing__(self, value: Any) -> int:
        key, number = self.key, 1
        if type(value) is str and type(key) is str:
            name = f"{key}:{value}"
        elif isinstance(key, TEXT) and isinstance(value, NUMBER) and in_range(value):
            name, number = as_text(key), value  # type: ignore[assignment]
        elif isinstance(value, TEXT) and (key is _NO_KEY or isinstance(key, TEXT)):
            name = as_text(value) if key is _NO_KEY else f"{as_text(key)}:{as_text(value)}"
        else:
            return _ABSENT if value is None and isinstance(key, TEXT) else _UNUSUAL
        column = self.owner.column_of(name)
        if column is None:
            return _ABSENT
        self.owner.setdefault(key, self)
        if number != 1 and number != 0:
            return _NUMBER - column
        code = self[value] = column if number else _ABSENT
        return code


class Reader:
    """One reading of sequences into ``csr``, the sparse features, and a list of ``vectors``."""

    def __init__(self, sequences: list[Any], codes: Codes, sizes: dict[str, int]) -> None:
        self.codes = codes
        self.known_sizes = sizes
        self.new_sizes: dict[str, int] = {}
        self.vectors: list[tuple[int, str, Array]] = []
        self.lengths = [
            len(sequence) if isinstance(sequence, list) else np.shape(sequence)[0]
            for sequence in sequences
        ]
        tokens = chain.from_iterable(sequences)
        batches = [
            self._read(list(islice(tokens, _BATCH_SIZE)), first_row)
            for first_row in range(0, sum(self.lengths) or 1, _BATCH_SIZE)
        ]
        numbers, columns, counts = map(np.concatenate, zip(*batches))
        index_type = np.int32 if len(numbers) < 2**31 else np.int64
        indptr: Ints = offsets_of(counts).astype(index_type)
        self.csr = numbers, columns, indptr

    def _read(self, tokens: list[Any], first_row: int) -> tuple[Floats, Ints, Ints]:
        """Return the values and columns of the tokens' features, and how many each token has."""
        keys, values = self._list_items(tokens, first_row)
        counts = np.fromiter(map(len, tokens), np.int64, len(tokens))
        columns = self._look_up(keys, values)
        numbers: Floats = np.ones(len(columns))
        lowest = columns.min(initial=0)
        if lowest >= 0:
            return numbers, columns, counts

        rows: Ints = np.arange(len(tokens)).repeat(counts)
        found = []
        if lowest < _ABSENT:
            for i in np.flatnonzero(columns == _UNUSUAL).tolist():
                features = self._read_unusual(keys[i], values[i], first_row + int(rows[i]))
                found += [(rows[i], column, number) for column, number in features]
            valued = np.flatnonzero(columns <= _NUMBER)
            numbers[valued] = list(map(values.__getitem__, valued.tolist()))
            columns[valued] = _NUMBER - columns[valued]
        present = columns >= 0
        parts: list[Array] = [rows[present], columns[present], numbers[present]]
        if found:
            parts = [
                np.append(old, np.array(new, old.dtype)) for old, new in zip(parts, zip(*found))
            ]
            order = np.argsort(parts[0], kind="stable")
            parts = [part[order] for part in parts]
        rows, columns, numbers = parts
        return numbers, columns, np.bincount(rows, minlength=len(tokens))

    def _list_items(self, tokens: list[Any], first_row: int) -> tuple[list[Any], list[Any]]:
        keys: list[Any] = []
        values: list[Any] = []
        for row, token in enumerate(tokens, first_row):
            if isinstance(token, _MAPPING):
                keys += token
                values += token.values()
            elif is_list(token) or isinstance(token, Set):
                keys += [_NO_KEY] * len(token)
                values.extend(list_names(token))
            else:
                raise ValueError(
                    f"X has {token!r:.60} at {self._place(row)}, where a feature dict or a list of "
                    "feature names is due. To turn words into features use TokenFeatures."
                )
        return keys, values

    def _look_up(self, keys: list[Any], values: list[Any]) -> Ints:
        def codes_of(values: list[Any]) -> Ints:
            tables = map(self.codes.__getitem__, keys)
            return np.fromiter(map(getitem, tables, values), np.int32, len(keys))

        with suppress(TypeError):
            return codes_of(values)
        plain = (*TEXT, float, int, type(None))
        return codes_of([value if isinstance(value, plain) else _UNHASHABLE for value in values])

    def _read_unusual(self, key: Any, value: Any, row: int) -> Iterator[tuple[int, float]]:
        """Yield the columns and values of any item, and set its vectors aside."""
        if key is _NO_KEY:
            raise TypeError(
                f"X has {value!r:.60} at {self._place(row)}, where a feature name is due. "
                "Numbers go in a dict, {name: number}, or in a matrix for a model fitted on one."
            )
        try:
            for name, feature in flatten(as_text(key), value):
                if not isinstance(feature, float):
                    self._add_vector(row, name, feature)
                elif (column := self.codes.column_of(name)) is not None and feature:
                    yield column, feature
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In X at {self._place(row)}, key {key!r:.60}: {error}.") from None

    def _add_vector(self, row: int, name: str, vector: Array) -> None:
        size = self.known_sizes.get(name) or self.new_sizes.setdefault(name, len(vector))
        if len(vector) != size:
            raise ValueError(f"the vector has {len(vector)} numbers, but earlier ones had {size}")
        self.vectors.append((row, name, vector))

    def _place(self, row: int) -> str:
        return describe_token(offsets_of(self.lengths), row)
