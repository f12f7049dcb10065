"""One example's change to the weights, kept apart so that a step's length can follow its norm."""

from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.instructions import HAS_MASKS
from sksoftmargin._compile.jit import routine, subroutine
from sksoftmargin._compile.simd import BAND, LANES, load, load_band, prefetch, splat, store, total
from sksoftmargin._compile.tables import combine, copy, fill, inner, new_table, row_norm
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.linear import (
    add_to_tail,
    changed_range,
    entries_of,
    first_pair_row,
    intercept_of,
)
from sksoftmargin._input.node_features import NodeFeatures


class SparseRows(NamedTuple):
    """Some rows of a table like the weights."""

    n_rows: Ints  # (1,): how many are in use
    indices: Ints  # of each in the weights
    values: Floats  # padded where rows are masked, or neighbours would stall each other


class Direction(NamedTuple):
    """The rows that an example touches. If only one node changes, they are an outer product."""

    row_of: Ints  # (n_sparse,): the inverse of some rows' indices, where those confirm it
    sparse: SparseRows
    tail: Floats  # the rows of the dense features and the constant, unless there is one node
    pairs: SparseRows
    node_features: SparseRows  # of the one node, as a column
    node: Floats  # (1, K): its change


def make_direction(
    X: NodeFeatures, offsets: Ints, shape: tuple[int, int], n_extra: int = 0
) -> Direction:
    def rows(most: int, width: int) -> SparseRows:
        return SparseRows(np.zeros(1, np.int64), np.zeros(most, np.int32), new_table(most, width))

    most = min(X.n_sparse, int(np.diff(X.indptr[offsets]).max()) + n_extra) + 1
    width = -(-shape[1] // LANES) * LANES if HAS_MASKS else shape[1]
    n_tail = first_pair_row(X) - X.n_sparse
    return Direction(
        row_of=np.zeros(X.n_sparse, np.int32),
        sparse=rows(most, width),
        tail=new_table(n_tail, shape[1]),
        pairs=rows(shape[0] - first_pair_row(X), width),
        node_features=rows(most + n_tail, 1),
        node=new_table(1, shape[1]),
    )


# Return the feature's place among the first n_rows rows, or give it the next; and their new number.
@routine
def find_row(rows: SparseRows, row_of: Ints, n_rows: int, feature: int) -> tuple[int, int]:
    row = row_of[np.uint32(feature)]
    # No branch: whether a feature is new to the example cannot be predicted.
    is_new = (row >= n_rows) | (rows.indices[np.uint32(row)] != feature)
    row = n_rows if is_new else row
    row_of[np.uint32(feature)], rows.indices[np.uint32(row)] = row, feature
    return row, n_rows + is_new


# direction = [X[start : start + T].T @ nodes; pairs]; returns its squared norm, with any factors
@subroutine
@routine
def set_direction(
    direction: Direction, X: NodeFeatures, start: int, nodes: Floats, pairs: Floats
) -> float:
    fill(direction.sparse.values[: direction.sparse.n_rows[0]], 0.0)
    direction.sparse.n_rows[0] = direction.node_features.n_rows[0] = 0
    norm = _set_pairs(direction.pairs, first_pair_row(X), pairs)
    first, last = changed_range(nodes)
    if last == first + 1:
        copy(direction.node, nodes[first:])
        squares = inner(nodes[first:last], nodes[first:])
        return norm + squares * _set_node(direction, X, start + first)
    fill(direction.tail, 0.0)
    add_to_tail(X, start + first, nodes[first:last], direction.tail)
    norm += inner(direction.tail, direction.tail)
    return norm + _set_sparse(direction, X, start + first, nodes[first:last])


# pairs without its rows of zeros, which are most between two labellings of hundreds of labels
@routine
def _set_pairs(rows: SparseRows, first_row: int, pairs: Floats) -> float:
    norm, n_rows = 0.0, 0
    for row in range(len(pairs)):
        squares = splat(0.0)
        for k in range(0, pairs.shape[1], LANES):
            values = load(pairs, row, k)
            store(rows.values, n_rows, k, values)
            squares += values * values
        rows.indices[n_rows] = first_row + row
        norm, n_rows = norm + total(squares), n_rows + (total(squares) > 0.0)
    rows.n_rows[0] = n_rows
    return norm


# node_features = X[node], with the constant
@routine
def _set_node(direction: Direction, X: NodeFeatures, node: int) -> float:
    rows, n_rows, norm = direction.node_features, 0, 0.0
    for p in entries_of(X, node):
        rows.values[np.uint32(n_rows), 0] = 0.0
        row, n_rows = find_row(rows, direction.row_of, n_rows, X.indices[p])
        rows.values[np.uint32(row), 0] += X.values[p] if len(X.values) else 1.0
    for row in range(n_rows):
        factor = X.factors[rows.indices[row]] if len(X.factors) else 1.0
        norm += factor * rows.values[row, 0] ** 2
    for column in range(X.dense.shape[1] + 1):
        value = X.dense[node, column] if column < X.dense.shape[1] else X.bias
        rows.indices[n_rows], rows.values[n_rows, 0] = X.n_sparse + column, value
        norm, n_rows = norm + value * value, n_rows + 1
    rows.indices[n_rows - 1] = X.n_sparse + intercept_of(X, node)
    rows.n_rows[0] = n_rows
    return norm


# sparse = the sparse block of X[start : start + T].T @ nodes
@routine
def _set_sparse(direction: Direction, X: NodeFeatures, start: int, nodes: Floats) -> float:
    (_, features, sparse), n_rows = direction.sparse, 0
    for t in range(len(nodes) if X.n_sparse else 0):
        if row_norm(nodes, t) == 0.0:
            continue
        # Each look-up below waits for the one before it, so all are fetched first.
        for p in entries_of(X, start + t):
            prefetch(direction.row_of, X.indices[p])
        for p in entries_of(X, start + t):
            _, n_rows = find_row(direction.sparse, direction.row_of, n_rows, X.indices[p])
        for k in range(0, nodes.shape[1], BAND):
            node = load_band(nodes, t, k)
            for p in entries_of(X, start + t):
                row = direction.row_of[np.uint32(X.indices[p])]
                change = X.values[p] * node if len(X.values) else node
                store(sparse, row, k, load_band(sparse, row, k) + change)
    direction.sparse.n_rows[0] = n_rows
    if not len(X.factors):
        return inner(sparse[:n_rows], sparse)
    norm = 0.0
    for row in range(n_rows):
        norm += X.factors[features[row]] * inner(sparse[row : row + 1], sparse[row:])
    return norm


# table += amount * direction
@routine
def add_direction(direction: Direction, amount: float, table: Floats) -> None:
    _add_rows(direction.sparse, amount, table)
    _add_rows(direction.pairs, amount, table)
    n_rows, indices, values = direction.node_features
    if not n_rows[0]:
        tail = table[len(direction.row_of) : len(direction.row_of) + len(direction.tail)]
        combine(tail, 1.0, tail, amount, direction.tail)
        return
    for k in range(0, table.shape[1], BAND):
        change = amount * load_band(direction.node, 0, k)
        for i in range(n_rows[0]):
            row = indices[i]
            store(table, row, k, load_band(table, row, k) + values[i, 0] * change)


@routine
def _add_rows(rows: SparseRows, amount: float, table: Floats) -> None:
    for i in range(rows.n_rows[0]):
        row = rows.indices[i]
        for k in range(0, table.shape[1], BAND):
            store(table, row, k, load_band(table, row, k) + amount * load_band(rows.values, i, k))
