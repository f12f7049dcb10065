"""Dual variables kept as marginals: the form for moderate beta."""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements
from sksoftmargin._compile.simd import prefetch
from sksoftmargin._compile.tables import copy, prefetch_range, row_norm, subtract_with_inners
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import Parts, add_parts, fixed_score
from sksoftmargin._inference.scorer import fit_buffer, parts_of, score_parts, set_gradient
from sksoftmargin._objective.examples import Examples, Workspace, load_pair_weights
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.target import Target, augmented_partition
from sksoftmargin._solvers.dual.blocks import (
    Blocks,
    Updates,
    block_marginals,
    improve_block,
    move_weights,
    prefetch_block,
    write_marginals,
)
from sksoftmargin._solvers.dual.labellings import LabellingBlocks


class MarginalBlocks(NamedTuple):
    value: Floats  # (n_examples,)
    gap: Floats  # (n_examples,)
    marginals: Parts  # of all examples

    @classmethod
    def of(cls, problem: Problem, blocks: Blocks) -> Self:
        marginals = problem.examples.scorer.all_parts()
        problem.run(write_marginals, blocks, marginals)
        return cls(blocks.value.copy(), np.zeros(len(blocks.gap)), marginals)

    @staticmethod
    def n_bytes(problem: Problem) -> int:
        scorer = problem.examples.scorer
        return 8 * int(scorer.offsets[-1] + scorer.pair_offsets[-1]) * problem.shape[1]

    @property
    def has_entropy(self) -> bool:
        return True

    def with_room(self) -> Self:
        return self

    def undecided(self) -> Ints:
        return np.empty(0, np.int64)

    def revalue(self, problem: Problem, old_target: Target, old_beta: float) -> None:
        target, ratio = problem.examples.target, old_beta / problem.beta
        least, most = old_target.cost_bounds(self.marginals.nodes)
        entropy_term = np.maximum(self.value - most, 0.0)
        # This part of the value may be cost or entropy, so it keeps the smaller of their ratios.
        either = np.maximum(self.value - least, 0.0) - entropy_term
        kept = 0.0 if old_target.is_additive else min(old_target.kept_share(target), ratio)
        cost = target.cost_bounds(self.marginals.nodes)[0]
        self.value[:] = cost + ratio * entropy_term + kept * either

    def mix_with_gold(self, problem: Problem, share: float) -> None:
        gold = self.of(problem, LabellingBlocks.at_gold(problem, 1))
        for own, other in zip(self.marginals, gold.marginals):
            own *= share
            other *= 1 - share
            own += other
        self.value[:] *= share


@implements(prefetch_block, MarginalBlocks)
def _prefetch(blocks: MarginalBlocks, examples: Examples, n: int) -> None:
    prefetch(blocks.value, n)
    nodes, pairs = parts_of(examples.scorer, n, blocks.marginals)
    prefetch_range(nodes, 0, nodes.size)
    prefetch_range(pairs, 0, pairs.size)


@implements(block_marginals, MarginalBlocks)
def _marginals(blocks: MarginalBlocks, examples: Examples, n: int, marginals: Parts) -> None:
    own = parts_of(examples.scorer, n, blocks.marginals)
    copy(marginals.nodes, own.nodes)
    copy(marginals.pairs, own.pairs)


# Move the marginals u towards the posterior q, which has the exact value v_q = A[s + D] - E_q[s]:
#   gap = v_q - v + E_q[s] - E_u[s]       step = min(1, (gap + m / 2) / (m + curvature))
#   v += step (v_q - v) + step (1 - step) m / 2
# Entropy is strongly concave, by m = max_t |q[t] - u[t]|_1^2 / beta, so v stays a lower bound.
@implements(improve_block, MarginalBlocks)
def _improve(
    blocks: MarginalBlocks, examples: Examples, work: Workspace, n: int, updates: Updates
) -> None:
    structure, scorer, target, weight = examples
    own, change = parts_of(scorer, n, blocks.marginals), fit_buffer(scorer, n, work.marginals)
    load_pair_weights(examples, updates.weights, updates.beta, work.pair_weights)
    scores = score_parts(scorer, n, updates.weights, work.pair_weights, work.scores)
    value = augmented_partition(target, structure, n, scores, updates.beta, work.edited, change)
    value -= fixed_score(structure, n, change)
    node_score, node_rise = subtract_with_inners(change.nodes, own.nodes, scores.nodes)
    pair_score, pair_rise = subtract_with_inners(change.pairs, own.pairs, scores.pairs)
    value -= node_score + pair_score
    rise = node_rise + pair_rise + fixed_score(structure, n, change)
    blocks.gap[n] = gap = max(value - blocks.value[n] + rise, 0.0)
    if gap * weight[n] < updates.least_gap:
        return
    distance = 0.0
    for t in range(len(change.nodes)):
        distance = max(distance, row_norm(change.nodes, t))
    concavity = distance**2 / updates.beta
    curvature = set_gradient(scorer, n, change, updates.direction)
    curvature *= weight[n] * updates.weights.scale
    gain = gap + concavity / 2
    step = 1.0 if gain >= concavity + curvature else gain / (concavity + curvature)

    move_weights(updates, -step * weight[n])
    add_parts(own, step, change)
    blocks.value[n] += step * (value - blocks.value[n]) + step * (1 - step) * concavity / 2
