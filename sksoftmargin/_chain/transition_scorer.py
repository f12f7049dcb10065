"""The pair scorer of a chain with features on its transitions.

The step into token t scores ``transitions + sum_c x[t, c] coef[c]``. Rows ``c * K + i`` at the top
of the table of weights hold ``coef[c, i]``. They count as sparse features that no node has, so that
a step reads and changes only those of its own sequence.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from sksoftmargin._chain.states import StepTables
from sksoftmargin._compile.jit import implements, routine
from sksoftmargin._compile.simd import BAND, flat, load_band, store
from sksoftmargin._compile.tables import combine, copy, fill, inner, row_norm, shrink
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import Parts
from sksoftmargin._inference.direction import Direction, find_row
from sksoftmargin._inference.linear import Weights
from sksoftmargin._inference.scorer import (
    add_sparse_gradient,
    add_sparse_scores,
    extend_direction,
    pair_gradient,
    score_pairs,
)
from sksoftmargin._input.node_features import NodeFeatures


class StepFeatures(NamedTuple):
    """The chosen features of all tokens in CSR form, and the tables that equal rows share."""

    indptr: Ints
    indices: Ints  # positions among the chosen columns
    values: Floats
    tables: StepTables

    @classmethod
    def of(cls, features: NodeFeatures, offsets: Ints, columns: Ints) -> Self:
        """Take these columns, which must increase."""
        n_sparse = int(np.searchsorted(columns, features.n_sparse))
        entries = np.flatnonzero(np.isin(features.indices, columns[:n_sparse]))
        dense = features.dense[:, columns[n_sparse:] - features.n_sparse]
        dense_rows, dense_indices = dense.nonzero()
        rows = np.append(np.searchsorted(features.indptr, entries, "right") - 1, dense_rows)
        sparse_values = features.values[entries] if len(features.values) else np.ones(len(entries))
        values = np.append(sparse_values, dense[dense_rows, dense_indices])
        indices = np.append(
            columns.searchsorted(features.indices[entries]), n_sparse + dense_indices
        )
        order = np.argsort(rows, kind="stable")
        indices, values = indices[order], values[order].astype(np.float64)
        indptr = np.searchsorted(rows[order], np.arange(offsets[-1] + 1))

        packed, bounds = np.column_stack([indices, values]).tobytes(), (16 * indptr).tolist()
        seen: dict[bytes, int] = {}
        keys = [seen.setdefault(packed[a:b], len(seen)) for a, b in pairwise(bounds)]
        return cls(indptr, indices, values, StepTables.of(offsets, np.array(keys, np.int64)))


class TransitionScorer(NamedTuple):
    floor: Floats  # (K + 2, K), for the weights that all steps share
    n_rows: Ints  # (n_examples,)
    features: StepFeatures
    gradient: Floats  # scratch, like floor

    @classmethod
    def of(cls, features: StepFeatures, n_states: int) -> Self:
        floor = np.full((n_states + 2, n_states), -np.inf)
        return cls(floor, features.tables.n_rows(n_states), features, np.empty(floor.shape))

    @property
    def n_sparse_rows(self) -> int:
        return int(self.features.indices.max(initial=0) + 1) * int(self.floor.shape[1])

    @property
    def most_sparse_rows(self) -> int:
        indptr, _, _, tables = self.features
        so_far = np.append(0, np.diff(indptr)[tables.tokens].cumsum())
        most = np.diff(so_far[tables.offsets]).max(initial=0) * self.floor.shape[1]
        return min(int(most), self.n_sparse_rows)

    def fork(self) -> Self:
        return self._replace(gradient=np.empty(self.floor.shape))

    def feature_scores(self, rows: Ints, coef: Floats) -> Floats:
        """Return what the features add to the steps into these tokens: (len(rows), K, K)."""
        (indptr, indices, values, _), K = self.features, self.floor.shape[1]
        coef = coef.reshape(len(coef) // K, K * K)
        matrix = sp.csr_array((values, indices, indptr), (len(indptr) - 1, len(coef)))
        return np.asarray(matrix[rows] @ coef).reshape(-1, K, K)


@routine
def _tokens(scorer: TransitionScorer, n: int) -> tuple[Ints]:
    """Return a token for each table of example n."""
    tables = scorer.features.tables
    return (tables.tokens[tables.offsets[n] : tables.offsets[n + 1]],)


# In prediction there is no table of weights, and the features' rows precede the pair weights.
@implements(score_pairs, TransitionScorer)
def _score_shared(scorer: TransitionScorer, n: int, pair_weights: Floats, buffer: Parts) -> Parts:
    pairs, K = buffer.pairs[: scorer.n_rows[n]], pair_weights.shape[1]
    shared = pair_weights[len(pair_weights) - K - 2 :]
    for first in range(0, len(pairs) - 2, K):
        copy(pairs[first : first + K], shared)
    copy(pairs[len(pairs) - 2 :], shared[K:])
    if len(pair_weights) > len(shared):
        _add_scores(scorer, n, Weights(pair_weights, 0.0, 1.0), pairs)
    return Parts(buffer.nodes, pairs)


# table u += sum_c x[its token, c] coef[c]
@implements(add_sparse_scores, TransitionScorer)
def _add_scores(scorer: TransitionScorer, n: int, weights: Weights, pairs: Floats) -> None:
    (indptr, indices, values, _), K = scorer.features, pairs.shape[1]
    for table, token in enumerate(_tokens(scorer, n)[0]):
        out = flat(pairs[table * K :][:K])
        for p in range(indptr[token], indptr[token + 1]):
            coef, value = flat(weights.table[indices[p] * K :][:K]), values[p] * weights.scale
            for k in range(0, K * K, BAND):
                added = value * shrink(load_band(coef, 0, k), weights.threshold)
                store(out, 0, k, load_band(out, 0, k) + added)


@implements(pair_gradient, TransitionScorer)
def _shared_gradient(scorer: TransitionScorer, n: int, parts: Parts) -> Parts:
    (R, K), gradient = parts.pairs.shape, scorer.gradient
    fill(gradient, 0.0)
    for first in range(0, R - 2, K):
        combine(gradient[:K], 1.0, gradient, 1.0, parts.pairs[first:])
    copy(gradient[K:], parts.pairs[R - 2 :])
    return Parts(parts.nodes, gradient)


# coef[c] += sum_u x[the token of table u, c] table u
@implements(add_sparse_gradient, TransitionScorer)
def _add_gradient(scorer: TransitionScorer, n: int, pairs: Floats, weights: Floats) -> None:
    (indptr, indices, values, _), K = scorer.features, pairs.shape[1]
    for table, token in enumerate(_tokens(scorer, n)[0]):
        for p in range(indptr[token], indptr[token + 1]):
            coef = weights[indices[p] * K :][:K]
            combine(coef, 1.0, coef, values[p], pairs[table * K :])


# The same sum, in new rows of the direction. A step between two labellings has few that are not 0.
@implements(extend_direction, TransitionScorer)
def _extend(scorer: TransitionScorer, n: int, pairs: Floats, direction: Direction) -> float:
    (indptr, indices, values, _), K = scorer.features, pairs.shape[1]
    sparse, n_rows = direction.sparse.values, direction.sparse.n_rows[0]
    n_node_rows = n_rows
    for table, token in enumerate(_tokens(scorer, n)[0]):
        for i in range(K):
            if row_norm(pairs, table * K + i) == 0.0:
                continue
            for p in range(indptr[token], indptr[token + 1]):
                feature = indices[p] * K + i
                row, n_rows = find_row(direction.sparse, direction.row_of, n_rows, feature)
                for k in range(0, K, BAND):
                    added = values[p] * load_band(pairs, table * K + i, k)
                    store(sparse, row, k, load_band(sparse, row, k) + added)
    direction.sparse.n_rows[0] = n_rows
    return inner(sparse[n_node_rows:n_rows], sparse[n_node_rows:])
