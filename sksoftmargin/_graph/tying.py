"""From the weights of templates to the entries of their tables.

A pattern has the shape of a template's table, (n_features, K, ..., K), and holds the number of the
weight that each entry is, or -1 for an entry that stays zero. -2 - k stands for minus weight k.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sksoftmargin._core.typing import Floats, Ints, Matrix

TYINGS = "full", "symmetric", "antisymmetric", "potts"
MAX_TABLE_ENTRIES = 2**25
# A table over two binary labels is submodular if its product with this is not negative.
_ATTRACTION = np.array([1.0, -1.0, -1.0, 1.0])


def check_tying(tying: Any, arity: int, n_features: int) -> str | Ints | None:
    if tying is None:
        return None
    if isinstance(tying, str):
        if tying not in TYINGS:
            raise ValueError(f"tying must be one of {TYINGS}, an array or None, not {tying!r}.")
        if tying in ("potts", "antisymmetric") and arity == 1:
            raise ValueError(f"tying={tying!r} compares labels, so factors need several nodes.")
        return tying
    pattern = np.asarray(tying)
    check_table_shape(pattern.shape, "tying", arity, n_features, "features")
    is_numbered = pattern.dtype.kind in "iu" and pattern.min(initial=0) >= -1
    if not is_numbered or pattern.max() != len(np.unique(pattern[pattern >= 0])) - 1:
        raise ValueError(
            "tying must number the weights 0, 1, 2, ... without a gap, and have -1 elsewhere."
        )
    return pattern.astype(np.int64)


def check_table_shape(shape: tuple[int, ...], name: str, arity: int, count: int, of: str) -> None:
    is_square = len(shape) >= arity and len(set(shape[-arity:])) == 1 and shape[-1] > 0
    if not is_square or shape[:-arity] not in ((), (count,)):
        raise ValueError(
            f"{name} must have the shape (n_classes,) * {arity}, perhaps after an axis for the "
            f"{count} {of}, not {shape}."
        )


def make_pattern(tying: str | Ints, arity: int, n_features: int, K: int, name: str) -> Ints:
    if n_features * K**arity > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"The table of template {name!r} would have {n_features} x {K}^{arity} entries; the "
            f"limit is {MAX_TABLE_ENTRIES:,}. Use factors of fewer nodes."
        )
    pattern = _named_pattern(tying, arity, K) if isinstance(tying, str) else tying
    if pattern.shape[-1] != K:
        raise ValueError(
            f"The tying of template {name!r} is for {pattern.shape[-1]} labels, but the model has "
            f"{K} (classes times hidden states)."
        )
    if pattern.ndim > arity:
        return pattern
    shifts = count_weights(pattern) * np.arange(n_features)
    return np.asarray(pattern + np.multiply.outer(shifts, np.sign(pattern + 1)))


def _named_pattern(tying: str, arity: int, K: int) -> Ints:
    shape = (K,) * arity
    if tying == "full":
        return np.arange(K**arity).reshape(shape)
    indices = np.indices(shape, np.int16)
    labels = np.sort(indices, axis=0)
    if tying == "potts":
        return np.where(labels[0] == labels[-1], -1, 0)
    in_order = np.ravel_multi_index(tuple(labels), shape)
    if tying == "symmetric":
        return np.unique(in_order, return_inverse=True)[1].reshape(shape)
    sign = np.prod([np.sign(b - a) for a, b in itertools.combinations(indices, 2)], axis=0)
    numbers = np.searchsorted(np.unique(in_order[sign != 0]), in_order)
    return np.asarray(sign * (numbers + 1) - 1)


def spread_weights(weights: Floats, pattern: Ints) -> Floats:
    """Return the table that a template's weights fill."""
    return np.asarray(np.concatenate([weights, np.negative(weights)[::-1], [0.0]])[pattern])


def count_weights(pattern: Ints) -> int:
    return int(pattern.max()) + 1


def tying_matrix(patterns: Iterable[Ints]) -> Matrix:
    """Return the (n_entries, n_weights) matrix of all templates, one after another."""
    numbers, signs, n_weights = [np.empty(0, np.int64)], [np.empty(0)], 0
    for pattern in patterns:
        numbers.append(np.abs(pattern.ravel() + 1) - 1 + n_weights)
        signs.append(np.sign(pattern.ravel() + 1))
        n_weights += count_weights(pattern)
    weight, sign = np.concatenate(numbers), np.concatenate(signs)
    entries = np.flatnonzero(sign)
    return sp.csr_array((sign[entries], (entries, weight[entries])), shape=(len(sign), n_weights))


def submodular_axes(pattern: Ints) -> tuple[Matrix, int] | None:
    """Find orthonormal axes in which a binary table is submodular if the first few are >= 0.

    Return them as sparse columns, and how many are bounded; or None if the tying admits no such
    axes. The l2 penalty does not see the change of axes, and the solvers need only clip at zero.
    """
    n_weights = count_weights(pattern)
    if pattern.ndim != 3 or not n_weights:
        return sp.eye_array(n_weights, format="csr"), 0
    attraction = sp.kron(sp.eye_array(len(pattern)), _ATTRACTION[np.newaxis])
    normals = sp.csr_array(attraction @ tying_matrix([pattern]))
    normals.eliminate_zeros()
    # Weights that no feature joins are apart, so each group of joined ones gets its own few axes.
    group = connected_components(abs(normals).T @ abs(normals))[1]
    weights_of, features_of = defaultdict(list), defaultdict(list)
    for weight, key in enumerate(group.tolist()):
        weights_of[key].append(weight)
    for feature in np.flatnonzero(np.diff(normals.indptr)).tolist():
        features_of[group[normals.indices[normals.indptr[feature]]]].append(feature)
    axes = []
    for key, weights in weights_of.items():
        entries = pattern.reshape(-1, 4)[features_of[key]]
        block = _ATTRACTION @ (entries[..., np.newaxis] == weights)
        found = _complete_axes(block.tobytes(), len(weights))
        if found is None:
            return None
        axes += [(rank, weights, axis) for rank, axis in found]
    axes.sort(key=lambda each: _order_of_axis(*each))
    starts = np.cumsum([0] + [len(weights) for _, weights, _ in axes])
    rows, values = (np.concatenate([each[field] for each in axes]) for field in (1, 2))
    matrix = sp.csc_array((values, rows, starts), shape=(n_weights, n_weights))
    return matrix, sum(rank < 0 for rank, _, _ in axes)


@functools.lru_cache(maxsize=64)
def _complete_axes(block: bytes, size: int) -> list[tuple[int, Floats]] | None:
    """Return the distinct normals (-1) and axes that complete them, each with its source weight."""
    normals = np.frombuffer(block).reshape(-1, size)
    normals = np.unique(normals / np.linalg.norm(normals, axis=1, keepdims=True), axis=0)
    if not np.allclose(normals @ normals.T, np.eye(len(normals))):
        return None
    axes = [(-1, normal) for normal in normals]
    for source, axis in enumerate(np.eye(size)):
        rest = axis - sum(other[source] * other for _, other in axes)
        if np.linalg.norm(rest) > 1e-6:
            axes.append((source, rest / np.linalg.norm(rest)))
    return axes


def _order_of_axis(source: int, weights: list[int], axis: Floats) -> tuple[float, ...]:
    """Saved streams hold coordinates along the axes, so their order is part of the format."""
    if source >= 0:
        return 2, weights[source]
    first = int(np.flatnonzero(axis)[0])
    return (0, weights[first], *axis[first:]) if axis[first] < 0 else (1, -weights[first], *axis)
