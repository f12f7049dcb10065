"""The features of a sequence as rows of the weights, and the reading of matrices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sksoftmargin._core.columns import column_names, to_python
from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.stream import Stage
from sksoftmargin._core.typing import Array, Floats, Ints

# The weights end in five extra rows. Four hold the intercept of an inner, a first, a last and an
# only token, with the start and end scores that apply there. The fifth is zero, for unknown names.
_INNER, _FIRST, _LAST, _ONLY, _UNKNOWN = range(-5, 0)
N_EXTRA_ROWS = 5


def with_bias(weights: Array, intercept: Any = 0.0, start: Any = 0.0, end: Any = 0.0) -> Array:
    """Return the weights with those rows added."""
    extra = np.zeros((N_EXTRA_ROWS, weights.shape[1]), weights.dtype)
    extra[:_UNKNOWN] = intercept
    extra[[_FIRST, _ONLY]] += start
    extra[[_LAST, _ONLY]] += end
    return np.concatenate([weights, extra])


def bias_rows(n_tokens: int) -> list[int]:
    return [_FIRST, *[_INNER] * (n_tokens - 2), _LAST] if n_tokens > 1 else [_ONLY] * n_tokens


class WeightRows(NamedTuple):
    """Token t has the rows from ``starts[t]`` on, its bias first, and ``dense[t]``."""

    rows: Ints  # of the weights
    values: Floats | None  # None if all are 1
    starts: list[int]
    dense: Array | None  # (T, n_columns); these are the last features

    def without_ends(self) -> Self:
        """Return the same tokens as if others came before and after them."""
        self.rows[[self.starts[0], self.starts[-1]]] = _INNER
        return self

    def dot(self, weights: Array, row_of: Ints | None = None) -> Floats:
        """Return the (T, K) scores. If only some features have weights, ``row_of`` gives theirs."""
        terms = weights.take(self.rows if row_of is None else row_of[self.rows], axis=0)
        if self.values is not None:
            terms = terms * self.values[:, np.newaxis]
        scores: Floats = np.add.reduceat(terms, self.starts).astype(np.float64, copy=False)
        if self.dense is not None:
            last = slice(_INNER - self.dense.shape[1], _INNER)
            scores += self.dense @ weights[last if row_of is None else row_of[last]]
        return scores


class InputReader(Protocol):
    def read(self, X: Any) -> Iterable[WeightRows]:
        """Return the features of each sequence."""


def sequences(X: Any, letters: bool = False) -> Iterator[Any]:
    """Yield each sequence as a list, a frame or a matrix. With ``letters`` it may be a string."""
    if type(X) is not list:
        if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable) or column_names(X):
            raise TypeError(f"X must be a list of sequences, but is of type {type(X).__name__}.")
        X = as_yielded(to_python(X))
    for index, sequence in enumerate(X):
        if type(sequence) is list or column_names(sequence):
            yield sequence
        elif letters and isinstance(sequence, str):
            yield list(sequence)
        elif type(sequence).__name__ == "ItemSequence":  # python-crfsuite's
            yield sequence.items()
        elif isinstance(sequence, str | bytes | Mapping) or not isinstance(sequence, Iterable):
            raise ValueError(
                f"X must be a list of sequences, [[token, ...], ...], but X[{index}] is "
                f"{sequence!r:.60}. For a single sequence, pass [X]."
            )
        else:
            is_matrix = getattr(sequence, "ndim", 1) > 1
            yield sequence if is_matrix else list(as_yielded(to_python(sequence)))


def look_up(rows: Mapping[str, int], names: list[str], starts: list[int]) -> Ints:
    """Return the rows of a sequence's names. Each token's first name stands in for its bias."""
    found = np.fromiter(map(rows.get, names, repeat(_UNKNOWN)), np.intp, len(names))
    found[starts] = bias_rows(len(starts))
    return found


class MatrixReader(NamedTuple):
    n_features: int
    columns: Ints  # those that have weights
    names: list[str] | None  # of those columns

    def read(self, X: Any) -> Iterator[WeightRows]:
        return _read_matrices(self, X)

    def select(self, X: Any, place: str) -> Any:
        """Check an array, frame or sparse matrix, and return the columns that have weights."""
        is_plain = type(X) is np.ndarray and X.dtype == float and X.shape[1:] == (self.n_features,)
        if is_plain and np.abs(X).max(initial=0.0) <= MAX_FEATURE_VALUE:  # Streams need it quick.
            return X.take(self.columns, axis=1)
        X = list(as_yielded(X)) if isinstance(X, Iterator) else X
        is_sparse, names = hasattr(X, "tocsr"), column_names(X)
        try:
            matrix: Any = X.tocsr() if is_sparse else np.asarray(X)
            casting: Any = "unsafe" if matrix.dtype == object else "same_kind"
            matrix = matrix.astype(np.float64, casting=casting)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{place} is not a matrix of numbers: {error}") from None
        if matrix.shape[:1] == (0,):
            return np.empty((0, len(self.columns)))
        if matrix.shape[1:] != (self.n_features,):
            raise ValueError(
                f"{place} has shape {matrix.shape}; expected rows of {self.n_features} features."
            )
        if is_sparse:
            matrix.check_format()
        if not (np.abs(matrix.data if is_sparse else matrix) <= MAX_FEATURE_VALUE).all():
            raise ValueError(f"{place} holds NaN, infinity or a number above {MAX_FEATURE_VALUE}.")
        if names and self.names and all(isinstance(name, str) for name in names):
            for column, expected in zip(self.columns.tolist(), self.names):
                if names[column] != expected:
                    raise ValueError(
                        f"{place} has the feature {names[column]!r} in column {column}, but the "
                        f"training data had {expected!r}."
                    )
        return matrix[:, self.columns]


class StepReader(NamedTuple):
    """Reads matrices that pass through scalers and windows."""

    first: MatrixReader  # of X
    steps: Sequence[Stage]
    last: MatrixReader  # of what the steps make

    def read(self, X: Any) -> Iterator[WeightRows]:
        return _read_matrices(self, X)

    def select(self, X: Any, place: str) -> Any:
        rows = self.dense(X, place)
        for step in self.steps if len(rows) else ():
            rows = step(rows)
        return self.last.select(rows, place)

    def dense(self, X: Any, place: str) -> Any:
        rows = self.first.select(X, place)
        return rows.toarray() if hasattr(rows, "toarray") else rows


def _read_matrices(reader: MatrixReader | StepReader, X: Any) -> Iterator[WeightRows]:
    for index, sequence in enumerate(sequences(X)):
        dense = reader.select(sequence, f"Sequence {index} of X")
        n_tokens = dense.shape[0]
        yield WeightRows(np.array(bias_rows(n_tokens)), None, list(range(n_tokens)), dense)
