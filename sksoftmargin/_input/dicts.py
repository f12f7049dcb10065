"""Feature dicts and lists of feature names, as matrices."""

import copy
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sksoftmargin._core.items import TEXT, is_list
from sksoftmargin._core.nouns import SEQUENCES, Nouns
from sksoftmargin._core.offsets import object_array, offsets_of
from sksoftmargin._core.saving import public
from sksoftmargin._core.strings import Utf8Strings, pack_strings, unpack_strings
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.item_reader import ItemReader
from sksoftmargin._input.node_features import NodeFeatures, pack_rows
from sksoftmargin._input.sequences import Sequences, iterate_sequences
from sksoftmargin._input.string_order import argsort_strings, invert
from sksoftmargin._input.string_table import StringTable


def holds_named_features(sequences: list[Any]) -> bool:
    """Tell from the first token with a feature whether tokens are dicts or lists of names."""
    named = False
    for sequence in sequences:
        if not isinstance(sequence, list | np.ndarray):
            return False
        for token in sequence:
            if isinstance(token, Mapping | Set):
                return True
            if not is_list(token):
                return False
            if len(token):
                return isinstance(token[0], TEXT)
            named = isinstance(sequence, list)
    return named


def _writable(X: Sequences) -> Sequences:
    X.matrix.data = np.ascontiguousarray(X.matrix.data)
    return X


@public()
class Vocabulary:
    """The column of each named feature. Its methods return new vocabularies and change none.

    A tagger that is fitted on feature dicts makes its own.

    Attributes
    ----------
    names : ndarray of shape (n_features,)
        The sparse features, sorted, and then the components of vectors, sorted by key. So the order
        tells nothing of the training data.
    n_sparse : int
        The number of sparse features.

    Examples
    --------
    >>> from sksoftmargin import Vocabulary
    >>> vocabulary, X, _ = Vocabulary().extend([[{"word": "Oslo", "vector": [0.5, 2.0]}]])
    >>> vocabulary.names.tolist()
    ['word:Oslo', 'vector:0', 'vector:1']
    >>> vocabulary.encode([[{"word": "Lima", "vector": [1.0, 3.0]}]])[0].toarray()
    array([[0., 1., 3.]])
    """

    def __init__(self) -> None:
        self._define([], [], {})

    def _define(self, sparse: Any, dense: list[str], sizes: dict[str, int]) -> "Vocabulary":
        self.names = np.append(np.asarray(sparse, object), object_array(dense))
        self.names.flags.writeable = False
        self.n_sparse = len(sparse)
        self._vector_sizes = sizes
        return self

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Vocabulary: {self.n_sparse} sparse, {len(self) - self.n_sparse} dense features>"

    def encode(self, sequences: Iterable[Any]) -> Sequences:
        """Turn sequences of tokens into numbers, ignoring unknown features.

        Parameters
        ----------
        sequences : iterable of lists
            Each token is a feature dict or a list of feature names.

        Returns
        -------
        Sequences
            The sparse features in ``matrix``, and the vectors in ``dense``.
        """
        reader = ItemReader(iterate_sequences(sequences), self._find, self._vector_sizes)
        return _writable(self._assemble(reader))

    def extend(self, sequences: Iterable[Any]) -> tuple["Vocabulary", Sequences, Ints]:
        """Add the features of some sequences, and encode them.

        Parameters
        ----------
        sequences : iterable of lists
            Each token is a feature dict or a list of feature names.

        Returns
        -------
        vocabulary : Vocabulary
            The old features and the new.
        X : Sequences
            The sequences in the columns of ``vocabulary``.
        columns : ndarray of shape (n_old_features,)
            The new column of each old feature.
        """
        vocabulary, X, columns = extend_vocabulary(self, iterate_sequences(sequences))
        return vocabulary, _writable(X), columns

    def select(self, mask: ArrayLike) -> "Vocabulary":
        """Keep some of the features.

        Parameters
        ----------
        mask : array-like of shape (n_features,)
            True for each feature to keep.

        Returns
        -------
        Vocabulary
            Those features, in the same order.
        """
        keep = np.asarray(mask)
        if keep.dtype != bool or keep.shape != self.names.shape:
            raise ValueError(f"mask must hold one bool for each of the {len(self)} features.")
        names, n_sparse = self.names[keep].tolist(), int(keep[: self.n_sparse].sum())
        keys = dict.fromkeys(name.rpartition(":")[0] for name in names[n_sparse:])
        sizes = {key: self._vector_sizes[key] for key in keys}
        return Vocabulary()._define(names[:n_sparse], names[n_sparse:], sizes)

    @cached_property
    def _table(self) -> tuple[StringTable, Ints]:
        """The sparse names, and the column of each of the table's numbers, with -1 after them."""
        table = StringTable(Utf8Strings.of(self.names[: self.n_sparse]))
        return table, invert(np.arange(self.n_sparse), self.n_sparse)

    def _find(self, names: Utf8Strings) -> Ints:
        table, columns = self._table
        return columns.take(table.find(names))

    @cached_property
    def _vector_layout(self) -> dict[str, tuple[slice, Ints]]:
        """For each vector, its columns of the dense block and the components that fill them."""
        components: dict[str, list[int]] = {key: [] for key in self._vector_sizes}
        for name in self.names[self.n_sparse :]:
            key, _, component = name.rpartition(":")
            components[key].append(int(component))
        bounds = offsets_of(list(map(len, components.values())))
        return {
            key: (slice(bounds[i], bounds[i + 1]), np.array(kept))
            for i, (key, kept) in enumerate(components.items())
        }

    def _assemble(self, reader: ItemReader) -> Sequences:
        values, columns, indptr = reader.csr
        indptr = indptr.astype(np.int32 if len(columns) < 2**31 else np.int64)
        matrix = sp.csr_array((values, columns, indptr), shape=(sum(reader.lengths), self.n_sparse))
        dense = self._dense_block(reader) if self._vector_sizes else None
        return Sequences(matrix, reader.lengths, dense=dense, feature_names=self.names)

    def _dense_block(self, reader: ItemReader) -> Floats:
        dense = np.zeros((sum(reader.lengths), len(self) - self.n_sparse))
        for row, key, vector in reader.vectors:
            if key in self._vector_layout:
                columns, components = self._vector_layout[key]
                dense[row, columns] += vector[components]
        return dense

    def __getstate__(self) -> dict[str, Any]:
        return {
            "names": pack_strings(self.names),
            "n_sparse": self.n_sparse,
            "vector_keys": pack_strings(self._vector_sizes),
            "vector_sizes": np.array(list(self._vector_sizes.values()), np.int64),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        names, n_sparse = unpack_strings(state["names"]), state["n_sparse"]
        sizes = dict(zip(unpack_strings(state["vector_keys"]), state["vector_sizes"].tolist()))
        self._define(names[:n_sparse], names[n_sparse:], sizes)


def extend_vocabulary(
    old: Vocabulary, sequences: Iterable[Any], nouns: Nouns = SEQUENCES
) -> tuple[Vocabulary, Sequences, Ints]:
    """`Vocabulary.extend` for checked sequences. Values that are all 1 may be read-only."""
    (table, old_columns), n_old = old._table, old.n_sparse
    table = copy.deepcopy(table)
    reader = ItemReader(sequences, table.add, old._vector_sizes, nouns)

    order = argsort_strings(table.strings(n_old))
    added = object_array(unpack_strings(table.packed(n_old)))[order]
    sparse = np.append(old.names[:n_old], added)
    columns = np.append(old_columns[:-1], n_old + invert(order, len(order))[:-1])
    # The names of a model saved by release 0.1 are not sorted, and stay where they are.
    if n_old and (sparse[: n_old - 1] < sparse[1:n_old]).all():
        order = np.argsort(sparse, kind="stable")  # which merges two sorted runs in linear time
        sparse, columns = sparse[order], invert(order, len(order))[columns]
    values, numbers, indptr = reader.csr
    reader.csr = values, columns[numbers], indptr

    sizes = dict(sorted(reader.vector_sizes.items()))
    new = Vocabulary()._define(sparse, _name_components(sizes), sizes)
    new._table = table, np.append(columns, np.int32(-1))
    moved = np.empty(len(old), np.int64)
    moved[old_columns[:-1]], moved[n_old:] = columns[:n_old], _dense_columns(new, old)
    return new, new._assemble(reader), moved


def encode_packed(
    vocabulary: Vocabulary, sequences: list[Any], nouns: Nouns = SEQUENCES
) -> tuple[NodeFeatures, Ints]:
    """Encode for the kernels at once: scipy's checks take as long as tagging a sentence."""
    reader = ItemReader(sequences, vocabulary._find, vocabulary._vector_sizes, nouns)
    tokens = pack_rows(reader.csr, vocabulary.n_sparse, vocabulary._dense_block(reader))
    return tokens, offsets_of(reader.lengths)


def merge_vocabularies(first: Vocabulary, second: Vocabulary) -> Vocabulary:
    """Return the features of both, as `Vocabulary.extend` would."""
    sizes = dict(sorted((first._vector_sizes | second._vector_sizes).items()))
    for key, size in first._vector_sizes.items():
        if size != sizes[key]:
            raise ValueError(
                f"The vector {key!r} has {sizes[key]} components, but had {size} before."
            )
    sparse = dict.fromkeys([*first.names[: first.n_sparse], *second.names[: second.n_sparse]])
    return Vocabulary()._define(sorted(sparse), _name_components(sizes), sizes)


def locate_features(whole: Vocabulary, part: Vocabulary) -> Ints:
    """Return the column of each feature of a vocabulary in one that includes it."""
    sparse = whole._find(Utf8Strings.of(part.names[: part.n_sparse]))
    return np.append(sparse, _dense_columns(whole, part))


def describe_vocabulary(
    vocabulary: Vocabulary, mask: Array
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ``input`` and the arrays of a portable file with the marked features."""
    vocabulary = vocabulary.select(mask)
    sizes, layout = vocabulary._vector_sizes, vocabulary._vector_layout
    firsts = offsets_of(list(sizes.values()))
    columns = [first + layout[key][1] for first, key in zip(firsts, sizes)]
    return {"kind": "dicts", "vectors": list(sizes.items())}, {
        "names": vocabulary.names[: vocabulary.n_sparse].tolist(),
        "columns": np.concatenate([firsts[:0], *columns]),
    }


def _name_components(sizes: dict[str, int]) -> list[str]:
    return [f"{key}:{i}" for key, size in sizes.items() for i in range(size)]


def _dense_columns(whole: Vocabulary, part: Vocabulary) -> Ints:
    position = {name: k for k, name in enumerate(whole.names[whole.n_sparse :], whole.n_sparse)}
    return np.array([position[name] for name in part.names[part.n_sparse :]], np.int32)
