"""The scorer seam: from features and weights to the scores of parts, and back.

All weights are one table with a column for each label. Its rows are the sparse features, the dense
features, the intercepts, and then the pair weights. Nodes are scored by ``linear.py``. A *pair
scorer* says how the pair weights score an example's pairs.

Every step reads and changes all the pair weights. Weights of pairs that are many, and that an
example uses few of, go among the sparse rows instead. Their scorer implements the three methods for
those, and has ``n_sparse_rows``, which come first, and ``most_sparse_rows``, for one example.
"""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sksoftmargin._compile.jit import method, routine
from sksoftmargin._compile.tables import new_table
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import Parts
from sksoftmargin._inference.direction import Direction, make_direction, set_direction
from sksoftmargin._inference.linear import Weights, add_features, score_nodes
from sksoftmargin._input.node_features import NodeFeatures


class PairScorer(Protocol):
    @property
    def floor(self) -> Floats:
        """The least value of each pair weight, 0 or -inf, in the shape of the pair weights."""

    @property
    def n_rows(self) -> Any:
        """The rows of an example's pairs: one number for all, or an array with one for each."""

    def fork(self) -> Self:
        """Return the same scorer with scratch space of its own, for another thread."""


class SharedPairs(NamedTuple):
    """The pair weights are the pair scores of every example."""

    floor: Floats

    @classmethod
    def of_shape(cls, n_rows: int, n_states: int) -> Self:
        return cls(np.full((n_rows, n_states), -np.inf))

    @property
    def n_rows(self) -> int:
        return len(self.floor)

    def fork(self) -> Self:
        return self


@method
def score_pairs(scorer: PairScorer, n: int, pair_weights: Floats, buffer: Parts) -> Parts:
    """Return the buffer's nodes with the pair scores of example n, for which it has room."""
    return Parts(buffer.nodes, pair_weights)


@method
def pair_gradient(scorer: PairScorer, n: int, parts: Parts) -> Parts:
    """Apply the transpose of ``score_pairs``. The result lasts until the next call."""
    return parts


@method
def add_sparse_scores(scorer: PairScorer, n: int, weights: Weights, pairs: Floats) -> None:
    """Add to the pair scores of example n what the sparse rows of the weights give them."""


@method
def add_sparse_gradient(scorer: PairScorer, n: int, pairs: Floats, table: Floats) -> None:
    """Add the transpose of ``add_sparse_scores`` to a table like the weights."""


@method
def extend_direction(scorer: PairScorer, n: int, pairs: Floats, direction: Direction) -> float:
    """Append that transpose to the sparse rows of a direction, and return its squared norm."""
    return 0.0


class Scorer(NamedTuple):
    """Example n has the nodes ``offsets[n] : offsets[n + 1]``, and its pairs likewise."""

    features: NodeFeatures
    pairs: Any  # a PairScorer
    offsets: Ints
    pair_offsets: Ints

    @classmethod
    def of(cls, features: NodeFeatures, pairs: PairScorer, offsets: Ints) -> Self:
        pair_offsets = np.zeros(len(offsets), np.int64)
        pair_offsets[1:] = pairs.n_rows
        return cls(features, pairs, offsets, pair_offsets.cumsum())

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the table of weights."""
        n_pair_rows, n_states = self.pairs.floor.shape
        return self.features.n_features + self.features.n_intercepts + n_pair_rows, n_states

    @property
    def most_parts(self) -> tuple[int, int]:
        """The most rows of nodes, and of pairs, that any example has."""
        nodes, pairs = (np.diff(each).max(initial=0) for each in (self.offsets, self.pair_offsets))
        return int(nodes), int(pairs)

    def new_parts(self) -> Parts:
        """Return a buffer for the parts of any one example."""
        return Parts(*(new_table(n_rows, self.shape[1]) for n_rows in self.most_parts))

    def all_parts(self) -> Parts:
        """Return zeros for the parts of all examples, one after another."""
        sizes = self.offsets[-1], self.pair_offsets[-1]
        return Parts(*(new_table(int(n_rows), self.shape[1]) for n_rows in sizes))

    def new_direction(self) -> Direction:
        n_pair_rows = getattr(self.pairs, "most_sparse_rows", 0)
        return make_direction(self.features, self.offsets, self.shape, n_pair_rows)

    def fork(self) -> Self:
        return self._replace(pairs=self.pairs.fork())


@routine
def fit_buffer(scorer: Scorer, n: int, buffer: Parts) -> Parts:
    """Return the start of a buffer, in the shape of example n."""
    n_nodes = scorer.offsets[n + 1] - scorer.offsets[n]
    n_pair_rows = scorer.pair_offsets[n + 1] - scorer.pair_offsets[n]
    return Parts(buffer.nodes[:n_nodes], buffer.pairs[:n_pair_rows])


@routine
def parts_of(scorer: Scorer, n: int, stacked: Parts) -> Parts:
    """Return example n's share of the parts of all examples."""
    nodes = stacked.nodes[scorer.offsets[n] : scorer.offsets[n + 1]]
    return Parts(nodes, stacked.pairs[scorer.pair_offsets[n] : scorer.pair_offsets[n + 1]])


# scores = Phi_n w, where Phi_n has the features of each part of example n
@routine
def score_parts(
    scorer: Scorer, n: int, weights: Weights, pair_weights: Floats, buffer: Parts
) -> Parts:
    nodes = buffer.nodes[: scorer.offsets[n + 1] - scorer.offsets[n]]
    score_nodes(scorer.features, scorer.offsets[n], weights, nodes)
    scores = score_pairs(scorer.pairs, n, pair_weights, Parts(nodes, buffer.pairs))
    add_sparse_scores(scorer.pairs, n, weights, scores.pairs)
    return scores


# table += Phi_n' parts
@routine
def add_gradient(scorer: Scorer, n: int, parts: Parts, table: Floats) -> None:
    nodes, pairs = pair_gradient(scorer.pairs, n, parts)
    add_features(scorer.features, scorer.offsets[n], nodes, pairs, table)
    add_sparse_gradient(scorer.pairs, n, parts.pairs, table)


# direction = Phi_n' parts; returns its squared norm
@routine
def set_gradient(scorer: Scorer, n: int, parts: Parts, direction: Direction) -> float:
    nodes, pairs = pair_gradient(scorer.pairs, n, parts)
    norm = set_direction(direction, scorer.features, scorer.offsets[n], nodes, pairs)
    return norm + extend_direction(scorer.pairs, n, parts.pairs, direction)
