"""The container for sequences of feature vectors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sksoftmargin._core.nouns import SEQUENCES, Nouns
from sksoftmargin._core.offsets import offsets_of, rows_of
from sksoftmargin._core.saving import public
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Array, Ints, Matrix
from sksoftmargin._input.frames import (
    OrderedLabels,
    column_names,
    is_column,
    is_frame,
    to_array,
    to_list,
)
from sksoftmargin._input.matrices import as_matrix


class LazyNames(ABC):
    """Feature names that take long to spell out, and are seldom read."""

    shape: tuple[int]
    state: dict[str, Any]  # plain arrays from which they can be rebuilt

    @property
    @abstractmethod
    def array(self) -> Array:
        """The names."""


@public()
class Sequences:
    """The tokens of many sequences in one matrix, indexed by sequence.

    scikit-learn splits it as it would a list of matrices, and nothing is restacked in ``fit``.

    Parameters
    ----------
    matrix : {array-like, sparse matrix} of shape (n_tokens, n_columns)
        One row per token, the sequences one after another.
    lengths : array-like of shape (n_sequences,)
        The number of tokens of each sequence.
    dense : array-like of shape (n_tokens, n_dense), default=None
        Further columns, such as embeddings, that stay dense beside a sparse ``matrix``.
        They count as the last features.
    feature_names : array-like of shape (n_columns + n_dense,), default=None
        A name for each feature. By default the columns of ``matrix``, if it is a DataFrame and
        there is no ``dense``.

    Examples
    --------
    >>> import numpy as np
    >>> from sksoftmargin import Sequences
    >>> X = Sequences(np.eye(5), lengths=[2, 3])
    >>> X[1].shape
    (3, 5)
    >>> X[[1, 0]].lengths.tolist()
    [3, 2]
    """

    def __init__(
        self,
        matrix: Matrix,
        lengths: ArrayLike,
        *,
        dense: ArrayLike | None = None,
        feature_names: "ArrayLike | LazyNames | None" = None,
    ) -> None:
        self.matrix = as_matrix(matrix, "matrix")
        self.lengths = _check_lengths(lengths, self.matrix.shape[0])
        self.offsets = offsets_of(self.lengths)
        self.dense = None if dense is None else as_matrix(to_array(dense), "dense")
        if self.dense is not None and len(self.dense) != self.matrix.shape[0]:
            raise ValueError(
                f"dense has {len(self.dense)} rows, but matrix has {self.matrix.shape[0]}."
            )
        if feature_names is None and dense is None:
            feature_names = column_names(matrix)
        self._names: Array | LazyNames | None = None
        self.feature_names = feature_names

    @property
    def feature_names(self) -> Array | None:
        """The name of each feature, or None."""
        return self._names.array if isinstance(self._names, LazyNames) else self._names

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        if names is not None and not isinstance(names, LazyNames):
            names = np.asarray(to_array(names) if is_column(names) else names, object)
        if names is not None and names.shape != self.shape[1:]:
            raise ValueError(
                f"There are {math.prod(names.shape)} feature_names for {self.shape[1]} features."
            )
        self._names = names

    @property
    def shape(self) -> tuple[int, int]:
        """The number of sequences and the number of features."""
        n_dense = 0 if self.dense is None else self.dense.shape[1]
        return len(self.lengths), self.matrix.shape[1] + n_dense

    def stacked(self) -> Matrix:
        """Return all features in one matrix of shape (n_tokens, n_features)."""
        if self.dense is None:
            return self.matrix
        if sp.issparse(self.matrix):
            return sp.hstack([self.matrix, sp.csr_array(self.dense)], format="csr")
        return np.hstack([self.matrix, self.dense])

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Matrix]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Return one sequence's (T, n_features) matrix, or a selection as ``Sequences``."""
        if isinstance(key, tuple):
            if len(key) != 2 or not (key[1] is Ellipsis or key[1] == slice(None)):
                raise IndexError("Sequences are indexed by sequence alone.")
            key = key[0]
        starts, lengths = np.atleast_1d(self.offsets[:-1][key], self.lengths[key])
        rows = rows_of(starts, lengths)
        selection = Sequences(
            self.matrix[rows],
            lengths,
            dense=None if self.dense is None else self.dense[rows],
            feature_names=self._names,
        )
        return selection.stacked() if isinstance(key, int | np.integer) else selection

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self), feature_names=self.feature_names)
        del state["_names"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._names = vars(self).pop("feature_names")

    def __repr__(self) -> str:
        return (
            f"<Sequences: {len(self)} sequences, {self.offsets[-1]} tokens, "
            f"{self.shape[1]} features>"
        )


def names_as_given(X: Sequences) -> Array | LazyNames | None:
    """Return the names of the features without spelling them out."""
    return X._names


def check_n_features(count: int, model: Any) -> None:
    if count != model.n_features_in_:
        raise ValueError(
            f"X has {count} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input."
        )


def check_same_names(names: Any, expected: Any, place: str, other: str) -> None:
    """Refuse columns that have other names than expected, or another order."""
    for column, (name, known) in enumerate(zip(names, expected)):
        if name != known:
            raise ValueError(
                f"{place} has the feature {name!r} in column {column}, but {other} had {known!r}. "
                "Features must have the same names, in the same order."
            )


def _check_lengths(lengths: ArrayLike, n_tokens: int) -> Ints:
    given = to_array(lengths)
    if given.ndim != 1 or (given.size and (given.dtype.kind not in "iu" or given.min() < 0)):
        raise ValueError("lengths must be a flat list of integers, none of them negative.")
    if given.sum(dtype=np.float64) != n_tokens:
        raise ValueError(f"lengths add up to {given.sum()}, but the matrix has {n_tokens} rows.")
    return given.astype(np.int64)


def list_sequences(X: Any, name: str = "X", nouns: Nouns = SEQUENCES) -> list[Any]:
    """Return the sequences of any iterable as a list, reading each generator once.

    Each is a list, a matrix or a frame, and stays as it was when it was yielded.
    """
    return list(iterate_sequences(X, name, nouns))


def iterate_sequences(X: Any, name: str = "X", nouns: Nouns = SEQUENCES) -> Iterator[Any]:
    """Yield what `list_sequences` returns, holding one sequence of a generator at a time."""
    example, part = nouns
    if sp.issparse(X) or is_frame(X):
        raise ValueError(
            f"{name} is one table; expected a list with one element per {example}. "
            f"For one {example} pass [{name}], and for stacked ones Sequences({name}, lengths)."
        )
    if is_column(X):
        X = to_list(X)
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise TypeError(f"{name} must be a list of {example}s, but is of type {type(X).__name__}.")
    for index, sequence in enumerate(as_yielded(X)):
        if type(sequence) in (list, OrderedLabels) or sp.issparse(sequence) or is_frame(sequence):
            yield sequence
        elif is_column(sequence):
            yield to_list(sequence)
        elif type(sequence).__name__ == "ItemSequence":  # python-crfsuite's, which is not iterable
            yield sequence.items()
        elif isinstance(sequence, str | bytes | Mapping) or not isinstance(sequence, Iterable):
            advice = f"For a single {example}, pass [{name}]."
            if sequence is None:
                advice = f"Leave out any {example} that is missing, or that nobody has annotated."
            elif isinstance(sequence, str) and " " in sequence.strip():
                advice = f"Split text into {part}s first. {advice}"
            elif isinstance(sequence, str) and len(sequence) > 1:
                advice = (
                    f"If each letter is a {part}, pass [list(each) for each in {name}]"
                    f"{', to make_pipeline(TokenFeatures(), tagger)' * (name == 'X')}. If each "
                    f"string is a {part} of a single {example}, pass [{name}]."
                )
            raise ValueError(
                f"{name} must be a list of {example}s, [[{part}, ...], ...], but {name}[{index}] "
                f"is {sequence!r:.60}. {advice}"
            )
        else:
            yield list(as_yielded(sequence)) if getattr(sequence, "ndim", 1) == 1 else sequence


def as_sequences(X: Any, nouns: Nouns = SEQUENCES) -> Sequences:
    """Stack a 3-D array or a list of (T, n_features) matrices; check ``Sequences`` anew."""
    if isinstance(X, Sequences):
        return Sequences(X.matrix, X.lengths, dense=X.dense, feature_names=X._names)
    if isinstance(X, np.ndarray) and X.ndim == 3:
        n_sequences, length, n_features = X.shape
        return Sequences(X.reshape(n_sequences * length, n_features), [length] * n_sequences)
    example, part = nouns
    lengths: list[int] = []
    blocks: list[Matrix] = []
    names = None
    for index, sequence in enumerate(list_sequences(X, "X", nouns)):
        place = f"{example.capitalize()} {index} of X"
        if (isinstance(sequence, list) or is_frame(sequence)) and not len(sequence):
            lengths.append(0)
            continue
        if isinstance(sequence, list):
            if np.isscalar(sequence[0]):
                raise ValueError(
                    f"{place} starts with {sequence[0]!r:.60}; expected one {part}'s features. "
                    f"X nests as [{example}][{part}][feature]. For a single {example} pass "
                    "[X]; to turn words into features use TokenFeatures."
                )
            if sp.issparse(sequence[0]):
                sequence = sp.vstack(sequence)
        blocks.append(as_matrix(sequence, place))
        lengths.append(blocks[-1].shape[0])
        if blocks[-1].shape[1] != blocks[0].shape[1]:
            raise ValueError(
                f"{place} has {blocks[-1].shape[1]} features, but those before it have "
                f"{blocks[0].shape[1]}."
            )
        if own := column_names(sequence):
            names = names or own
            check_same_names(own, names, place, "those before it")
    if any(map(sp.issparse, blocks)):
        matrix = sp.vstack(list(map(sp.csr_array, blocks)), format="csr")
    else:
        matrix = np.concatenate(blocks) if blocks else np.empty((0, 0))
    return Sequences(matrix, lengths, feature_names=names)
