"""The linear layer: from features to the scores of nodes, and back to the weights."""

from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.instructions import HAS_MASKS
from sksoftmargin._compile.jit import routine, subroutine
from sksoftmargin._compile.simd import (
    BAND,
    LANES,
    flat,
    flat_like,
    load_band,
    maximum,
    prefetch,
    read_only,
    splat_band,
    store,
)
from sksoftmargin._compile.tables import (
    add_product,
    combine,
    fill,
    inner,
    new_table,
    prefetch_range,
    row_norm,
    scale,
    shrink,
)
from sksoftmargin._data.node_features import NodeFeatures
from sksoftmargin._utils.typing import Floats, Ints


class Weights(NamedTuple):
    """The weights ``scale * shrink(table, threshold)``, formed only where they are read."""

    table: Floats
    threshold: float = 0.0
    scale: float = 1.0


@routine
def first_pair_row(X: NodeFeatures) -> int:
    return X.n_sparse + int(X.dense.shape[1]) + 1


# Unsigned, or each use as an index would be checked for counting from the end.
@routine
def _entries(X: NodeFeatures, node: int) -> range:
    return range(np.uint64(X.indptr[node]), np.uint64(X.indptr[node + 1]))


@routine
def prefetch_features(X: NodeFeatures, start: int, stop: int) -> None:
    prefetch_range(X.indices, X.indptr[start], X.indptr[stop])
    if len(X.values):
        prefetch_range(X.values, X.indptr[start], X.indptr[stop])
    prefetch_range(X.dense, start * X.dense.shape[1], stop * X.dense.shape[1])


# scores (T, K) = X[start : start + T] @ w
@routine
def score_nodes(X: NodeFeatures, start: int, weights: Weights, scores: Floats) -> None:
    _score_nodes(X, start, read_only(weights.table), weights.threshold, scores)
    if weights.scale != 1.0:
        scale(scores, weights.scale)


@subroutine
@routine
def _score_nodes(
    X: NodeFeatures, start: int, table: Floats, threshold: float, scores: Floats
) -> None:
    for t in range(len(scores)):
        entries = _entries(X, start + t)
        for k in range(0, scores.shape[1], BAND):
            sums = splat_band(0.0)
            if X.bias:
                sums = X.bias * shrink(load_band(table, first_pair_row(X) - 1, k), threshold)
            for p in entries:
                row = shrink(load_band(table, X.indices[p], k), threshold)
                if len(X.factors):
                    row = X.factors[X.indices[p]] * row
                sums += X.values[p] * row if len(X.values) else row
            store(scores, t, k, sums)
    if X.dense.shape[1]:
        dense = X.dense[start : start + len(scores)]
        add_product(scores, dense, table[X.n_sparse :], threshold)


# pair_weights (R, K) = the last rows of w, no lower than floor
@routine
def read_pair_weights(weights: Weights, floor: Floats, pair_weights: Floats) -> None:
    rows = flat(weights.table[len(weights.table) - len(floor) :])
    for k in range(0, floor.size, BAND):
        values = weights.scale * shrink(load_band(rows, 0, k), weights.threshold)
        store(flat_like(pair_weights, floor), 0, k, maximum(values, load_band(flat(floor), 0, k)))


# tail (n_dense + 1 + R, K) += [dense features and the constant].T @ nodes, and pairs
@subroutine
@routine
def _add_to_tail(X: NodeFeatures, start: int, nodes: Floats, pairs: Floats, tail: Floats) -> None:
    n_dense = X.dense.shape[1]
    # A pairwise step changes few nodes, and mostly neighbours.
    first, last = 0, len(nodes)
    while first < last and row_norm(nodes, first) == 0.0:
        first += 1
    while first < last and row_norm(nodes, last - 1) == 0.0:
        last -= 1
    add_product(tail, X.dense[start + first : start + last].T, nodes[first:], 0.0)
    for k in range(0, nodes.shape[1], BAND):
        sums = load_band(tail, n_dense, k)
        for t in range(first, last):
            sums += X.bias * load_band(nodes, t, k)
        store(tail, n_dense, k, sums)
    combine(tail[n_dense + 1 :], 1.0, tail[n_dense + 1 :], 1.0, pairs)


# table += [X[start : start + T].T @ nodes; pairs]
@subroutine
@routine
def add_features(X: NodeFeatures, start: int, nodes: Floats, pairs: Floats, table: Floats) -> None:
    for t in range(len(nodes)):
        for k in range(0, nodes.shape[1], BAND):
            node = load_band(nodes, t, k)
            for p in _entries(X, start + t):
                feature, value = X.indices[p], X.values[p] if len(X.values) else 1.0
                store(table, feature, k, load_band(table, feature, k) + value * node)
    _add_to_tail(X, start, nodes, pairs, table[X.n_sparse :])


class Direction(NamedTuple):
    """One example's change to the weights, holding only the sparse rows that it touches."""

    n_rows: Ints  # (1,)
    features: Ints  # the feature of each row of sparse
    row_of: Ints  # (n_sparse,): the inverse, where features confirms it
    sparse: Floats  # padded where rows are masked, or neighbours would stall each other
    tail: Floats  # the rows after the sparse ones


def make_direction(
    X: NodeFeatures, offsets: Ints, shape: tuple[int, int], n_extra: int = 0
) -> Direction:
    most = min(X.n_sparse, int(np.diff(X.indptr[offsets]).max()) + n_extra) + 1
    return Direction(
        n_rows=np.zeros(1, np.int64),
        features=np.zeros(most, np.int32),
        row_of=np.zeros(X.n_sparse, np.int32),
        sparse=new_table(most, -(-shape[1] // LANES) * LANES if HAS_MASKS else shape[1]),
        tail=new_table(shape[0] - X.n_sparse, shape[1]),
    )


# direction = [X[start : start + T].T @ nodes; pairs]; returns its squared norm, with any factors
@subroutine
@routine
def set_direction(
    direction: Direction, X: NodeFeatures, start: int, nodes: Floats, pairs: Floats
) -> float:
    features, sparse, n_rows = direction.features, direction.sparse, 0
    fill(sparse[: direction.n_rows[0]], 0.0)
    for t in range(len(nodes) if X.n_sparse else 0):
        if row_norm(nodes, t) == 0.0:
            continue
        # Each look-up below waits for the one before it, so all are fetched first.
        for p in _entries(X, start + t):
            prefetch(direction.row_of, X.indices[p])
        for p in _entries(X, start + t):
            feature = np.uint32(X.indices[p])
            row = direction.row_of[feature]
            # No branch: whether a feature is new to the example cannot be predicted.
            is_new = (row >= n_rows) | (features[np.uint32(row)] != feature)
            row = n_rows if is_new else row
            n_rows += is_new
            direction.row_of[feature], features[np.uint32(row)] = row, feature
        for k in range(0, nodes.shape[1], BAND):
            node = load_band(nodes, t, k)
            for p in _entries(X, start + t):
                row = direction.row_of[np.uint32(X.indices[p])]
                change = X.values[p] * node if len(X.values) else node
                store(sparse, row, k, load_band(sparse, row, k) + change)
    direction.n_rows[0] = n_rows
    fill(direction.tail, 0.0)
    _add_to_tail(X, start, nodes, pairs, direction.tail)
    norm = inner(direction.tail, direction.tail)
    if not len(X.factors):
        return norm + inner(sparse[:n_rows], sparse)
    for row in range(n_rows):
        norm += X.factors[features[row]] * inner(sparse[row : row + 1], sparse[row:])
    return norm


# table += amount * direction
@routine
def add_direction(direction: Direction, amount: float, table: Floats) -> None:
    for row in range(direction.n_rows[0]):
        feature = direction.features[row]
        for k in range(0, table.shape[1], BAND):
            change = amount * load_band(direction.sparse, row, k)
            store(table, feature, k, load_band(table, feature, k) + change)
    tail = table[len(table) - len(direction.tail) :]
    combine(tail, 1.0, tail, amount, direction.tail)
