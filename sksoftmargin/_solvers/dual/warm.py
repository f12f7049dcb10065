"""Carrying the dual variables over to a problem with another beta, C or cost.

They are distributions over labellings, so they stay feasible; only their values change.
"""

import copy
from typing import NamedTuple

import numpy as np

from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.dual.ascent import as_marginals, is_sharp
from sksoftmargin._solvers.dual.blocks import Blocks
from sksoftmargin._solvers.dual.labellings import LabellingBlocks, gold_blocks
from sksoftmargin._solvers.dual.marginals import MarginalBlocks
from sksoftmargin._utils.typing import Floats


class SolvedBlocks(NamedTuple):
    blocks: Blocks
    beta: float
    C: float
    cost: Floats


def carry_over(solved: SolvedBlocks, problem: Problem) -> Blocks | None:
    """Return new blocks for ``problem``, which has the same examples and labels."""
    is_far_sharper = is_sharp(problem) and problem.beta > 3 * solved.beta
    if is_far_sharper and isinstance(solved.blocks, MarginalBlocks):
        return None  # Marginals would take longer to harden than labellings take from gold.
    blocks, cost = copy.deepcopy(solved.blocks.with_room()), problem.examples.cost
    expected_cost = _expected_cost(problem, blocks, solved.cost)
    entropy_term = np.maximum(blocks.value - expected_cost, 0.0)
    if not np.array_equal(cost, solved.cost):
        expected_cost = _expected_cost(problem, blocks, cost)
    blocks.value[:] = expected_cost
    if isinstance(blocks, MarginalBlocks):
        blocks.value[:] += entropy_term * (solved.beta / problem.beta)
    # The weights are C times the distance from gold. Moving towards gold keeps them as C grows.
    if problem.penalty.C > solved.C:
        _mix_with_gold(problem, blocks, solved.C / problem.penalty.C)
    return blocks


def _expected_cost(problem: Problem, blocks: Blocks, cost: Floats) -> Floats:
    examples = problem.examples
    owner = np.repeat(np.arange(len(examples.weight)), np.diff(examples.offsets))
    if isinstance(blocks, LabellingBlocks):
        by_node = np.zeros(len(owner))
        for slot in range(blocks.n_kept.max()):
            mass = blocks.mass[:, slot] * (slot < blocks.n_kept)
            by_node += mass[owner] * cost[examples.observed, blocks.labels[slot]]
    else:
        by_node = np.einsum(
            "tk,tk->t", as_marginals(problem, blocks).nodes, cost[examples.observed]
        )
    return np.bincount(owner, by_node, len(examples.weight)).astype(np.float64)


def _mix_with_gold(problem: Problem, blocks: Blocks, share: float) -> None:
    """Keep ``share`` of each distribution, and put the rest on the gold labelling."""
    if isinstance(blocks, MarginalBlocks):
        gold = as_marginals(problem, gold_blocks(problem, 1))
        for own, other in (blocks.nodes, gold.nodes), (blocks.pairs, gold.pairs):
            own *= share
            other *= 1 - share
            own += other
    elif isinstance(blocks, LabellingBlocks):
        if blocks.n_kept.max() == len(blocks.labels):
            return
        slots = np.repeat(blocks.n_kept, np.diff(problem.examples.offsets))
        blocks.labels[slots, np.arange(len(slots))] = problem.examples.gold
        blocks.mass[:] *= share
        blocks.mass[np.arange(len(blocks.mass)), blocks.n_kept] = 1 - share
        blocks.n_kept[:] += 1
    blocks.value[:] *= share
