"""Tokens as columns of distinct values, so that nothing is computed twice for one word."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from itertools import chain, count, filterfalse, pairwise
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.items import MAX_FEATURE_VALUE, NUMBER, Place, as_text, is_list, list_names
from sksoftmargin._core.offsets import describe_token, offsets_of
from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._core.words.spelling import Values


class Column(NamedTuple):
    """Token ``t`` has the value ``values[rows[t]]``."""

    values: list[Any]
    rows: Ints

    @classmethod
    def of(cls, values: list[Any]) -> "Column":
        index: dict[Any, int] = defaultdict(count().__next__)
        try:
            rows = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
        except TypeError:  # lists and sets have no hash
            return cls(values, np.arange(len(values), dtype=np.int32))
        return cls(list(index), rows)


class TokenTable:
    """The ``words`` of X, and its further ``columns`` with one entry per token."""

    def __init__(self, sequences: list[list[Any]]) -> None:
        self.lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        self.offsets = offsets_of(self.lengths)
        words = list(chain.from_iterable(sequences))
        self.columns: list[list[Any]] = []
        if words and is_list(words[0]) and len(words[0]):
            width = len(words[0])
            if not set(map(type, words)) <= {tuple, list} or set(map(len, words)) != {width}:
                fits = [is_list(token) and len(token) == width for token in words]
                self._require(fits, words, f"a tuple of {width} columns, like the first token")
            words, *self.columns = (list(map(itemgetter(i), words)) for i in range(width))
        self.words = Column.of(words)
        if not set(map(type, self.words.values)) <= {str}:
            self._require([isinstance(word, str) for word in words], words, "a word (str)")
            self.words = Column.of(list(map(as_text, words)))

    def sequences(self) -> list[list[str]]:
        """Return the words of each sequence."""
        words = list(map(self.words.values.__getitem__, self.words.rows.tolist()))
        return [words[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def require_columns(self, count: int) -> None:
        """Refuse tokens with another number of columns than those in training had."""
        if not self.words.values:
            self.columns = [[] for _ in range(count)]
        if len(self.columns) != count:
            raise ValueError(
                f"The tokens of X have {len(self.columns)} columns after the word, but those in "
                f"training had {count}."
            )

    def _require(self, fits: list[bool], tokens: list[Any], expected: str) -> None:
        if not all(fits):
            row = fits.index(False)
            raise ValueError(
                f"X has {tokens[row]!r:.60} at {self.place(row)}; expected {expected}."
            )

    def place(self, row: int) -> str:
        """Name the place of a token."""
        return describe_token(self.offsets, row)

    def place_in(self, column: Column) -> Place:
        """Return a function that names the place of the first token with a given value."""
        return lambda value: self.place(int(np.argmax(column.rows == value)))


def holds_numbers(values: list[Any]) -> bool:
    """Tell whether a column holds floats or vectors, and not categories."""
    for value in filterfalse(_is_missing, values):
        if is_list(value):
            if len(value):
                return isinstance(value[0], NUMBER)
        elif isinstance(value, NUMBER):
            if not isinstance(value, Integral | np.bool_):
                return True
        else:
            return False
    return False


def _is_missing(value: Any) -> bool:
    """pandas writes NaN for a missing category."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_categories(values: list[Any], name: str, place: Place) -> Values:
    """Return the categories in each value."""
    groups: list[Any] = []
    for index, value in enumerate(values):
        if isinstance(value, str):
            groups.append((value,))
        elif _is_missing(value) or value is False or value is np.False_:
            groups.append(())
        elif isinstance(value, Integral | np.bool_):
            groups.append((str(value),))
        elif (is_list(value) or isinstance(value, Set)) and all(isinstance(s, str) for s in value):
            groups.append(list_names(value))
        else:
            raise TypeError(
                f"{name!r} is {value!r:.60} at {place(index)}; expected a category: a string, "
                "an integer, a bool, None or a list of strings. Real numbers go in embeddings, or "
                "in a column of their own."
            )
    return Values(chain.from_iterable(groups), np.fromiter(map(len, groups), np.int64, len(groups)))


def as_vectors(values: list[Any], size: int | None, name: str, place: Place) -> Array:
    """Stack numbers or vectors, with zeros for None; the first sets ``size`` if that is None."""
    present = [index for index, value in enumerate(values) if value is not None]
    vectors = [_as_array(values[index]) for index in present]
    if size is None:
        if not vectors:
            raise ValueError(f"{name} has no vector for any word of X.")
        size = len(vectors[0])
    for index, vector in zip(present, vectors):
        if vector.shape != (size,) or vector.dtype.kind not in "biuf":
            raise ValueError(
                f"{name} is {values[index]!r:.60} at {place(index)}; expected a vector of {size} "
                "numbers."
            )
    single = all(vector.dtype == np.float32 for vector in vectors)
    stacked = np.zeros((len(values), size), np.float32 if single else np.float64)
    if vectors:
        stacked[present] = vectors
    in_range = np.abs(stacked).max(axis=1, initial=0).astype(np.float64) <= MAX_FEATURE_VALUE
    if not in_range.all():
        raise ValueError(
            f"{name} holds NaN, infinity or a number larger than {MAX_FEATURE_VALUE:g} at "
            f"{place(int(np.argmin(in_range)))}."
        )
    return stacked


def _as_array(value: Any) -> Array:
    try:
        return np.atleast_1d(value)
    except ValueError:  # It is ragged; the caller names the place.
        return np.empty(len(value), object)


def look_up_vectors(embeddings: Any, words: Iterable[str]) -> list[Any]:
    """Return each word's vector, or else that of the word in lower case, or else None."""
    if callable(embeddings) and not isinstance(embeddings, Mapping):
        return list(map(embeddings, words))
    keys = (word if word in embeddings else word.lower() for word in words)
    # Not .get(), which gensim's KeyedVectors lacks.
    return [embeddings[key] if key in embeddings else None for key in keys]  # noqa: SIM401
