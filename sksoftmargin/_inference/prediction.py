"""Inference on many examples at once, for prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.threads import run_shares, split_by_work, useful_threads
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import (
    CompiledStructure,
    Parts,
    argmax,
    has_fixed_scores,
    log_partition,
    set_shared_pairs,
)
from sksoftmargin._inference.linear import Weights, score_nodes
from sksoftmargin._inference.scorer import PairScorer, score_pairs
from sksoftmargin._input.node_features import NodeFeatures


def _for_each(
    task: Callable[[int, Ints], object],
    offsets: Ints,
    work_per_node: float,
    n_threads: int,
    among: Any = True,
) -> None:
    lengths = offsets[1:] - offsets[:-1]
    indices = (lengths if among is True else lengths * among).nonzero()[0].copy()
    n_threads = useful_threads(n_threads, float(offsets[-1]) * work_per_node)
    if len(indices) == 1:
        task(0, indices)
    elif len(indices):
        work = lengths * float(work_per_node)
        run_shares(task, split_by_work(indices, work, n_threads), work)


def node_scores(features: NodeFeatures, offsets: Ints, coef: Floats, n_threads: int) -> Floats:
    """Return X @ coef.T, without any intercept."""
    scores, weights = np.empty((offsets[-1], len(coef))), Weights(frozen(coef.T))
    n_values = (len(features.indices) + features.dense.size) // max(len(scores), 1)
    _for_each(
        lambda thread, piece: _score(features, offsets, piece, weights, scores),
        offsets,
        n_values * max(len(coef), 16),
        n_threads,
    )
    return scores


class ScoredExamples(NamedTuple):
    """Examples with the scores of their nodes, and what it takes to score their pairs."""

    structure: CompiledStructure
    pair_scorer: PairScorer
    offsets: Ints
    scores: Floats  # (n_nodes, K)
    pair_weights: Floats
    n_threads: int = 1
    fallbacks: tuple[
        CompiledStructure, ...
    ] = ()  # each for the examples that those before it decline
    noun: str = "example"

    def run(self, kernel: Any, *arguments: Any, among: Any = True) -> None:
        """Call a kernel with the first five fields, two buffers for pairs, and some examples."""
        shape = 2, np.maximum.reduce(self.pair_scorer.n_rows, None, initial=0), self.scores.shape[1]

        def task(thread: int, piece: Ints) -> None:
            own = [each.fork() if thread else each for each in self[:2]]
            kernel(*own, *self[2:5], np.empty(shape), piece, *arguments)

        _for_each(task, self.offsets, self.structure.work_per_node, self.n_threads, among)

    def _values(self, kernel: Any, *arguments: Any) -> Floats:
        """Run a kernel that gives each example a value, which is NaN if it is declined."""
        values = np.zeros(len(self.offsets) - 1)
        self.run(kernel, *arguments, values)
        for structure in self.fallbacks:
            declined = np.isnan(values)
            self._replace(structure=structure).run(kernel, *arguments, values, among=declined)
        return values

    def with_scores(self, scores: Floats) -> Self:
        """Return these scores for the nodes and none for their pairs, under the constraints."""
        structures: list[Any] = [self.structure, *self.fallbacks]
        first, *rest = (s.without_fixed_scores() if has_fixed_scores(s) else s for s in structures)
        zeros = np.zeros(self.pair_weights.shape)
        return self._replace(structure=first, scores=scores, pair_weights=zeros, fallbacks=(*rest,))

    def best(self) -> Ints:
        """Return the best labellings, stacked."""
        labels = np.empty(len(self.scores), np.int32)
        self.require_labellings(self._values(_decode, labels))
        return labels

    def marginals(self, beta: float) -> Floats:
        """Return the marginals of all nodes under exp(beta s)."""
        nodes = np.empty(self.scores.shape)
        self.require_labellings(self._values(_sum, beta, nodes))
        return nodes

    def log_partitions(self, beta: float) -> Floats:
        """Return A_beta of each example, which is -inf where nothing is allowed."""
        return self._values(_sum, beta, self.scores[:0])

    def require_labellings(self, values: Floats) -> None:
        if not values.min(initial=0.0) > -np.inf:
            raise ValueError(
                f"The constraints allow no labelling of {self.noun} {values.argmin()}."
            )


@kernel
def _score(
    features: NodeFeatures, offsets: Ints, indices: Ints, weights: Weights, scores: Floats
) -> None:
    for n in indices:
        score_nodes(features, offsets[n], weights, scores[offsets[n] : offsets[n + 1]])


@kernel
def _decode(
    structure: CompiledStructure,
    scorer: PairScorer,
    offsets: Ints,
    scores: Floats,
    pair_weights: Floats,
    buffers: Floats,
    indices: Ints,
    labels: Ints,
    values: Floats,
) -> None:
    set_shared_pairs(structure, pair_weights, np.inf)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        parts = score_pairs(scorer, n, pair_weights, Parts(scores[start:stop], buffers[0]))
        values[n] = argmax(structure, n, parts, labels[start:stop])


@kernel
def _sum(
    structure: CompiledStructure,
    scorer: PairScorer,
    offsets: Ints,
    scores: Floats,
    pair_weights: Floats,
    buffers: Floats,
    indices: Ints,
    beta: float,
    nodes: Floats,
    values: Floats,
) -> None:
    set_shared_pairs(structure, pair_weights, beta)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        parts = score_pairs(scorer, n, pair_weights, Parts(scores[start:stop], buffers[0]))
        marginals = Parts(nodes[start:stop], buffers[1, : len(parts.pairs)])
        values[n] = log_partition(structure, n, parts, beta, marginals)
