"""Inference on many examples at once, for prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.threads import run_shares, split_by_work, useful_threads
from sksoftmargin._data.node_features import NodeFeatures
from sksoftmargin._data.nouns import nouns
from sksoftmargin._inference.base import Structure, hard_max, set_pair_weights, soft_max
from sksoftmargin._inference.linear import Weights, score_nodes
from sksoftmargin._utils.arrays import frozen
from sksoftmargin._utils.typing import Floats, Ints


def _for_each(
    task: Callable[[int, Ints], object], offsets: Ints, work_per_node: float, n_threads: int
) -> None:
    lengths = offsets[1:] - offsets[:-1]
    indices = lengths.nonzero()[0].copy()
    n_threads = useful_threads(n_threads, float(offsets[-1]) * work_per_node)
    if len(indices) == 1:
        task(0, indices)
    elif len(indices):
        work = lengths * float(work_per_node)
        run_shares(task, split_by_work(indices, work, n_threads), work)


def node_scores(tokens: NodeFeatures, offsets: Ints, coef: Floats, n_threads: int) -> Floats:
    """Return X @ coef.T, without any intercept."""
    scores, weights = np.empty((offsets[-1], len(coef))), Weights(frozen(coef.T))
    n_values = (len(tokens.indices) + tokens.dense.size) // max(len(scores), 1)
    _for_each(
        lambda thread, piece: _score(tokens, offsets, piece, weights, scores),
        offsets,
        n_values * max(len(coef), 16),
        n_threads,
    )
    return scores


class ScoredExamples(NamedTuple):
    """Examples with the scores of all their parts."""

    structure: Structure
    offsets: Ints
    scores: Floats  # (n_nodes, K)
    pair_weights: Floats  # (R, K)
    n_threads: int = 1

    def run(self, kernel: Any, *arguments: Any) -> None:
        """Call a kernel with the four tables above, a spare pair table and some examples."""

        def task(thread: int, piece: Ints) -> None:
            examples = self._replace(structure=self.structure.fork()) if thread else self
            kernel(*examples[:4], np.empty(self.pair_weights.shape), piece, *arguments)

        _for_each(task, self.offsets, self.structure.work_per_node, self.n_threads)

    def best(self) -> tuple[Ints, Floats]:
        """Return the best labellings, stacked, and the score of each."""
        labels, values = np.empty(len(self.scores), np.int32), np.zeros(len(self.offsets) - 1)
        self.run(_decode, labels, values)
        self.require_labellings(values)
        return labels, values

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        """Return the marginals of all nodes under exp(beta s), and A_beta of each example."""
        nodes, values = np.empty(self.scores.shape), np.zeros(len(self.offsets) - 1)
        self.run(_sum, beta, nodes, values)
        self.require_labellings(values)
        return nodes, values

    def soft_maxima(self, beta: float) -> Floats:
        """Return A_beta of each example, which is -inf where nothing is allowed."""
        values = np.zeros(len(self.offsets) - 1)
        self.run(_sum, beta, self.scores[:0], values)
        return values

    def require_labellings(self, values: Floats) -> None:
        if not values.min(initial=0.0) > -np.inf:
            raise ValueError(
                f"The constraints allow no labelling of {nouns().example} {values.argmin()}."
            )


@kernel
def _score(
    tokens: NodeFeatures, offsets: Ints, indices: Ints, weights: Weights, scores: Floats
) -> None:
    for n in indices:
        score_nodes(tokens, offsets[n], weights, scores[offsets[n] : offsets[n + 1]])


@kernel
def _decode(
    structure: Structure,
    offsets: Ints,
    scores: Floats,
    pair_weights: Floats,
    pairs: Floats,
    indices: Ints,
    labels: Ints,
    values: Floats,
) -> None:
    set_pair_weights(structure, pair_weights, np.inf)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        values[n] = hard_max(structure, n, scores[start:stop], labels[start:stop])


@kernel
def _sum(
    structure: Structure,
    offsets: Ints,
    scores: Floats,
    pair_weights: Floats,
    pairs: Floats,
    indices: Ints,
    beta: float,
    nodes: Floats,
    values: Floats,
) -> None:
    set_pair_weights(structure, pair_weights, beta)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        values[n] = soft_max(structure, n, scores[start:stop], beta, nodes[start:stop], pairs)
