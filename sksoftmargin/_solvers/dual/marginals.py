"""Dual variables kept as marginals: the form for moderate beta."""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements
from sksoftmargin._compile.simd import prefetch
from sksoftmargin._compile.tables import combine, copy, inner, new_table, prefetch_range, row_norm
from sksoftmargin._inference.base import Structure, soft_max
from sksoftmargin._inference.linear import set_direction
from sksoftmargin._objective.examples import Examples, Workspace, load_pair_weights, score_example
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.dual.blocks import (
    Ascent,
    block_marginals,
    improve_block,
    move_weights,
    prefetch_block,
)
from sksoftmargin._utils.typing import Floats


class MarginalBlocks(NamedTuple):
    value: Floats  # (n_examples,)
    gap: Floats  # (n_examples,)
    nodes: Floats  # (n_nodes, K)
    pairs: Floats  # (n_examples, R, K)

    def with_room(self) -> Self:
        return self


def marginal_blocks_size(problem: Problem) -> int:
    """Return the bytes that the blocks take."""
    examples = problem.examples
    n_rows = len(examples.gold) + len(examples.weight) * len(problem.structure.pair_floor)
    return 8 * n_rows * problem.shape[1]


def empty_marginal_blocks(problem: Problem) -> MarginalBlocks:
    n_examples = len(problem.examples.weight)
    return MarginalBlocks(
        value=np.zeros(n_examples),
        gap=np.zeros(n_examples),
        nodes=new_table(len(problem.examples.gold), problem.shape[1]),
        pairs=new_table(n_examples, *problem.structure.pair_floor.shape),
    )


@implements(prefetch_block, MarginalBlocks)
def _prefetch(blocks: MarginalBlocks, n: int, start: int, stop: int) -> None:
    prefetch(blocks.value, n)
    prefetch_range(blocks.nodes, start * blocks.nodes.shape[1], stop * blocks.nodes.shape[1])
    prefetch_range(blocks.pairs[n], 0, blocks.pairs[n].size)


@implements(block_marginals, MarginalBlocks)
def _marginals(
    blocks: MarginalBlocks, structure: Structure, n: int, start: int, nodes: Floats, pairs: Floats
) -> None:
    copy(nodes, blocks.nodes[start:])
    copy(pairs, blocks.pairs[n])


# Move the marginals u towards the posterior q, which has the exact value v_q = A[s + D] - E_q[s]:
#   gap = v_q - v + E_q[s] - E_u[s]       step = min(1, (gap + m / 2) / (m + curvature))
#   v += step (v_q - v) + step (1 - step) m / 2
# Entropy is strongly concave, by m = max_t |q[t] - u[t]|_1^2 / beta, so v stays a lower bound.
@implements(improve_block, MarginalBlocks)
def _improve(
    blocks: MarginalBlocks,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    ascent: Ascent,
) -> None:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    nodes, pairs = work.nodes[: stop - start], work.pairs
    own_nodes, own_pairs = blocks.nodes[start:stop], blocks.pairs[n]
    load_pair_weights(structure, work, ascent.weights, ascent.beta)
    score_example(examples, work, n, ascent.weights)
    value = soft_max(structure, n, work.edited[: stop - start], ascent.beta, nodes, pairs)
    value -= inner(nodes, work.scores) + inner(pairs, work.pair_weights)

    combine(nodes, 1.0, nodes, -1.0, own_nodes)
    combine(pairs, 1.0, pairs, -1.0, own_pairs)
    gap = value - blocks.value[n] + inner(nodes, work.scores) + inner(pairs, work.pair_weights)
    blocks.gap[n] = gap = max(gap, 0.0)
    if gap * examples.weight[n] < ascent.least_gap:
        return
    distance = 0.0
    for t in range(len(nodes)):
        distance = max(distance, row_norm(nodes, t))
    concavity = distance**2 / ascent.beta
    curvature = set_direction(ascent.direction, examples.tokens, start, nodes, pairs)
    curvature *= examples.weight[n] * ascent.weights.scale
    gain = gap + concavity / 2
    step = 1.0 if gain >= concavity + curvature else gain / (concavity + curvature)

    move_weights(ascent, -step * examples.weight[n])
    combine(own_nodes, 1.0, own_nodes, step, nodes)
    combine(own_pairs, 1.0, own_pairs, step, pairs)
    blocks.value[n] += step * (value - blocks.value[n]) + step * (1 - step) * concavity / 2
