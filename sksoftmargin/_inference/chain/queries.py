"""Questions that only a chain can answer: max-marginals, edges and spans."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy.special import softmax

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import copy
from sksoftmargin._data.entities import EntityProbabilities
from sksoftmargin._data.schemes import SpanRules
from sksoftmargin._inference.base import set_shared_pairs
from sksoftmargin._inference.chain.structure import Chain, log_forward
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import PairScorer
from sksoftmargin._utils.memory import require_memory
from sksoftmargin._utils.typing import Floats, Ints


def edge_scores(scored: ScoredExamples) -> Floats:
    """Return the pair weights, with -inf for what is forbidden."""
    return scored.pair_weights + cast(Chain, scored.structure).barrier


def _messages(scored: ScoredExamples, beta: float) -> tuple[Floats, Floats, Floats]:
    """Return the soft maxima over all that precedes and all that follows each node, and A_beta.

    Both tables include the node's own score, and each row is shifted by an arbitrary constant.
    """
    forward, values = np.empty(scored.scores.shape), np.zeros(len(scored.offsets) - 1)
    scored.run(_forward, beta, forward, values)
    scored.require_labellings(values)

    def mirrored(table: Floats) -> Floats:
        return np.ascontiguousarray(np.vstack([table[:-2].T, table[-1], table[-2]]))

    chain = cast(Chain, scored.structure)
    backward = np.empty(forward.shape)
    scored._replace(
        structure=chain._replace(barrier=mirrored(chain.barrier)),
        offsets=scored.offsets[-1] - scored.offsets[::-1],
        scores=scored.scores[::-1].copy(),
        pair_weights=mirrored(scored.pair_weights),
    ).run(_forward, beta, backward, values.copy())
    return forward, backward[::-1], values


def max_marginals(scored: ScoredExamples) -> Floats:
    """Return the best score of a labelling through each state of each node: (n_nodes, K)."""
    forward, backward, values = _messages(scored, np.inf)
    through = forward + backward - np.nan_to_num(scored.scores, neginf=0.0)
    through -= through.max(axis=1, keepdims=True)
    return np.asarray(through + np.repeat(values, np.diff(scored.offsets))[:, np.newaxis])


def pairwise_marginals(scored: ScoredExamples, beta: float) -> Iterator[Floats]:
    """Yield each sequence's (T - 1, K, K) marginals of neighbouring states."""
    n_nodes, n_states = scored.scores.shape
    require_memory(16 * n_nodes * n_states**2, "The pairwise marginals", "ask for fewer sequences")
    forward, backward, _ = _messages(scored, beta)
    transitions = edge_scores(scored)[:-2]
    for start, stop in zip(scored.offsets, scored.offsets[1:]):
        before, after = forward[start:stop][:-1], backward[start:stop][1:]
        edges = before[:, :, np.newaxis] + transitions + after[:, np.newaxis, :]
        yield softmax(beta * edges, axis=(1, 2)) if len(edges) else edges


def entity_probabilities(
    scored: ScoredExamples, beta: float, rules: SpanRules
) -> EntityProbabilities:
    """Return what gives the probability of any entity, and finds the probable ones."""
    forward, backward, _ = _messages(scored, beta)
    transitions = beta * edge_scores(scored)[:-2]
    tables = beta * scored.scores, beta * forward, beta * backward
    return EntityProbabilities(rules, scored.offsets, *tables, lambda rows: transitions)


@kernel
def _forward(
    chain: Chain,
    scorer: PairScorer,
    offsets: Ints,
    scores: Floats,
    pair_weights: Floats,
    buffers: Floats,
    indices: Ints,
    beta: float,
    forward: Floats,
    values: Floats,
) -> None:
    set_shared_pairs(chain, pair_weights, beta)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        values[n] = log_forward(chain, scores[start:stop], beta)
        copy(forward[start:stop], chain.scratch[0])
