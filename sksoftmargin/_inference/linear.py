"""The linear layer: from features to the scores of nodes, and back to the weights."""

from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.jit import routine, subroutine
from sksoftmargin._compile.simd import (
    BAND,
    flat,
    flat_like,
    load_band,
    maximum,
    read_only,
    splat_band,
    store,
)
from sksoftmargin._compile.tables import (
    add_product,
    combine,
    prefetch_range,
    row_norm,
    scale,
    shrink,
)
from sksoftmargin._core.typing import Floats
from sksoftmargin._input.node_features import NodeFeatures


class Weights(NamedTuple):
    """The weights ``scale * shrink(table, threshold)``, formed only where they are read.

    Intercepts do not shrink.
    """

    table: Floats
    threshold: float = 0.0
    scale: float = 1.0


@routine
def first_pair_row(X: NodeFeatures) -> int:
    return X.n_sparse + int(X.dense.shape[1]) + X.n_intercepts


# The row of a node's intercept, counted from the first dense feature.
@routine
def intercept_of(X: NodeFeatures, node: int) -> int:
    return int(X.dense.shape[1]) + (node % X.n_intercepts if X.n_intercepts > 1 else 0)


# Unsigned, or each use as an index would be checked for counting from the end.
@routine
def entries_of(X: NodeFeatures, node: int) -> range:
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
        entries = entries_of(X, start + t)
        for k in range(0, scores.shape[1], BAND):
            sums = splat_band(0.0)
            if X.bias:
                sums = X.bias * load_band(table, X.n_sparse + intercept_of(X, start + t), k)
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


# The range outside which all rows are zero. A pairwise step changes few nodes, mostly neighbours.
@routine
def changed_range(nodes: Floats) -> tuple[int, int]:
    first, last = 0, len(nodes)
    while first < last and row_norm(nodes, first) == 0.0:
        first += 1
    while first < last and row_norm(nodes, last - 1) == 0.0:
        last -= 1
    return first, last


# tail (n_dense + n_intercepts, K) += [dense features and the constants].T @ nodes
@subroutine
@routine
def add_to_tail(X: NodeFeatures, start: int, nodes: Floats, tail: Floats) -> None:
    first, last = changed_range(nodes)
    add_product(tail, X.dense[start + first : start + last].T, nodes[first:], 0.0)
    for turn in range(first, min(first + X.n_intercepts, last)):
        row = intercept_of(X, start + turn)
        for k in range(0, nodes.shape[1], BAND):
            sums, t = load_band(tail, row, k), turn
            while t < last:
                sums, t = sums + X.bias * load_band(nodes, t, k), t + X.n_intercepts
            store(tail, row, k, sums)


# table += [X[start : start + T].T @ nodes; pairs]
@subroutine
@routine
def add_features(X: NodeFeatures, start: int, nodes: Floats, pairs: Floats, table: Floats) -> None:
    for t in range(len(nodes)):
        for k in range(0, nodes.shape[1], BAND):
            node = load_band(nodes, t, k)
            for p in entries_of(X, start + t):
                feature, value = X.indices[p], X.values[p] if len(X.values) else 1.0
                store(table, feature, k, load_band(table, feature, k) + value * node)
    add_to_tail(X, start, nodes, table[X.n_sparse : first_pair_row(X)])
    combine(table[first_pair_row(X) :], 1.0, table[first_pair_row(X) :], 1.0, pairs)
