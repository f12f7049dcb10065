"""Questions that only a chain can answer: max-marginals, edges and spans."""

from collections.abc import Iterator
from functools import singledispatch
from typing import cast

import numpy as np
from scipy.special import softmax

from sksoftmargin._chain.recursions import log_forward
from sksoftmargin._chain.states import Chain, set_own_pairs
from sksoftmargin._chain.transition_scorer import TransitionScorer
from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import copy
from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.schemes import SpanRules
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import Parts, set_shared_pairs
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import PairScorer, score_pairs


def edge_scores(scored: ScoredExamples) -> Floats:
    """Return the (K + 2, K) weights that all steps share, with -inf for what is forbidden."""
    mask = cast(Chain, scored.structure).transition_mask
    return scored.pair_weights[-len(mask) :] + mask


def step_scores(scored: ScoredExamples, rows: Ints) -> Floats:
    """Return the scores of the steps into these tokens: (len(rows), K, K), or 1 table for all."""
    shared = edge_scores(scored)[np.newaxis, :-2]
    if not isinstance(scored.pair_scorer, TransitionScorer):
        return shared
    coef = scored.pair_weights[: -len(scored.pair_scorer.floor)]
    return shared + scored.pair_scorer.feature_scores(rows, coef)


def _messages(scored: ScoredExamples, beta: float) -> tuple[Floats, Floats, Floats]:
    """Return the soft maxima over all that precedes and all that follows each node, and A_beta.

    Both tables include the node's own score, and each row is shifted by an arbitrary constant.
    """
    forward, values = np.empty(scored.scores.shape), np.zeros(len(scored.offsets) - 1)
    scored.run(_forward, beta, forward, values)
    scored.require_labellings(values)

    def mirrored(table: Floats) -> Floats:
        transposed = table[:-2].reshape(-1, K, K).transpose(0, 2, 1).reshape(-1, K)
        return np.ascontiguousarray(np.vstack([transposed, table[-1], table[-2]]))

    # The backward table is the forward table of each sequence read from its end.
    offsets, n_nodes, K = scored.offsets, len(forward), scored.scores.shape[1]
    opposite = np.repeat(offsets[:-1] + offsets[1:] - 1, np.diff(offsets)) - np.arange(n_nodes)
    chain = cast(Chain, scored.structure)
    table_of = np.roll(chain.table_of, -1)[opposite] if len(chain.offsets) else chain.table_of
    chain = chain._replace(transition_mask=mirrored(chain.transition_mask), table_of=table_of)
    backward = np.empty(forward.shape)
    scored._replace(
        structure=chain, scores=scored.scores[opposite], pair_weights=mirrored(scored.pair_weights)
    ).run(_forward, beta, backward, values.copy())
    return forward, backward[opposite], values


@singledispatch
def max_marginals(scored: ScoredExamples) -> Floats:
    """Return the best score of a labelling through each state of each node: (n_nodes, K)."""
    forward, backward, values = _messages(scored, np.inf)
    through = forward + backward - np.nan_to_num(scored.scores, neginf=0.0)
    through -= through.max(axis=1, keepdims=True)
    return np.asarray(through + np.repeat(values, np.diff(scored.offsets))[:, np.newaxis])


@singledispatch
def pairwise_marginals(scored: ScoredExamples, beta: float) -> Iterator[Floats]:
    """Yield each sequence's (T - 1, K, K) marginals of neighbouring states."""
    n_nodes, n_states = scored.scores.shape
    require_memory(16 * n_nodes * n_states**2, "The pairwise marginals", "ask for fewer sequences")
    forward, backward, _ = _messages(scored, beta)
    for start, stop in zip(scored.offsets, scored.offsets[1:]):
        transitions = step_scores(scored, np.arange(start + 1, stop))
        before, after = forward[start:stop][:-1], backward[start:stop][1:]
        edges = before[:, :, np.newaxis] + transitions + after[:, np.newaxis, :]
        yield softmax(beta * edges, axis=(1, 2)) if len(edges) else edges


class ScoredChains(ScoredExamples):
    def entities(self, beta: float, rules: SpanRules) -> EntityProbabilities:
        """Return what gives the probability of any entity, and finds the probable ones."""
        forward, backward, _ = _messages(self, beta)
        tables = beta * self.scores, beta * forward, beta * backward
        return EntityProbabilities(
            rules, self.offsets, *tables, lambda rows: beta * step_scores(self, rows)
        )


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
    set_shared_pairs(chain, pair_weights, np.inf)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        parts = score_pairs(scorer, n, pair_weights, Parts(scores[start:stop], buffers[0]))
        set_own_pairs(chain, parts.pairs, np.inf)
        values[n] = log_forward(chain, n, parts, beta)
        copy(forward[start:stop], chain.scratch[0])
