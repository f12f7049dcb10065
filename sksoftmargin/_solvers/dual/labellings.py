"""Dual variables kept as a few labellings with their masses: the form for large beta.

Marginals can only move towards a labelling, which zigzags once the optimum lies on a face. With
the labellings at hand, mass can also be taken from a bad one.
"""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, routine
from sksoftmargin._compile.simd import prefetch
from sksoftmargin._compile.tables import fill, inner_rows, prefetch_range
from sksoftmargin._inference.base import (
    NO_LABEL,
    Structure,
    add_labelling,
    hard_max,
    pair_score,
)
from sksoftmargin._inference.linear import read_pair_weights, score_nodes, set_direction
from sksoftmargin._objective.examples import Examples, Workspace, load_pair_weights, score_example
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.dual.blocks import (
    Ascent,
    block_marginals,
    improve_block,
    move_weights,
    prefetch_block,
)
from sksoftmargin._utils.typing import Floats, Ints

_MAX_SLOTS = 512
# Stepping a little past the best point saves a fifth of the passes on dense data.
_OVERSHOOT = 1.3


class LabellingBlocks(NamedTuple):
    value: Floats  # (n_examples,)
    gap: Floats  # (n_examples,)
    n_kept: Ints  # (n_examples,)
    mass: Floats  # (n_examples, n_slots)
    worth: Floats  # (n_examples, n_slots) scratch: each labelling's s + D, up to a constant
    labels: Ints  # (n_slots, n_nodes)

    def with_room(self) -> Self:
        n_slots = len(self.labels)
        if self.n_kept.max() < n_slots or n_slots >= _MAX_SLOTS:
            return self
        labels = np.zeros((2 * n_slots, self.labels.shape[1]), np.int32)
        labels[:n_slots] = self.labels
        mass = np.pad(self.mass, [(0, 0), (0, n_slots)])
        return self._replace(mass=mass, worth=np.zeros(mass.shape), labels=labels)


def gold_blocks(problem: Problem, n_slots: int = 8) -> LabellingBlocks:
    """Put all mass on the gold labellings, where the weights and the dual are zero."""
    n_examples = len(problem.examples.weight)
    blocks = LabellingBlocks(
        value=np.zeros(n_examples),
        gap=np.zeros(n_examples),
        n_kept=np.ones(n_examples, np.int64),
        mass=np.zeros((n_examples, n_slots)),
        worth=np.zeros((n_examples, n_slots)),
        labels=np.zeros((n_slots, len(problem.examples.gold)), np.int32),
    )
    blocks.mass[:, 0], blocks.labels[0] = 1.0, problem.examples.gold
    return blocks


@implements(prefetch_block, LabellingBlocks)
def _prefetch(blocks: LabellingBlocks, n: int, start: int, stop: int) -> None:
    prefetch(blocks.mass[n], 0)
    for slot in range(blocks.n_kept[n]):
        prefetch_range(blocks.labels[slot], start, stop)


@implements(block_marginals, LabellingBlocks)
def _marginals(
    blocks: LabellingBlocks, structure: Structure, n: int, start: int, nodes: Floats, pairs: Floats
) -> None:
    fill(nodes, 0.0)
    fill(pairs, 0.0)
    for slot in range(blocks.n_kept[n]):
        labels = blocks.labels[slot, start : start + len(nodes)]
        add_labelling(structure, n, labels, blocks.mass[n, slot], nodes, pairs)


# With ascent.beta = inf, decode first and keep the best labelling. Otherwise this is a cheap visit,
# which only moves mass among those kept.
@implements(improve_block, LabellingBlocks)
def _improve(
    blocks: LabellingBlocks,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    ascent: Ascent,
) -> None:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    decodes = ascent.beta == np.inf
    if decodes:
        load_pair_weights(structure, work, ascent.weights, ascent.beta)
        score_example(examples, work, n, ascent.weights)
        labels = work.labels[: stop - start]
        hard_max(structure, n, work.edited[: stop - start], labels)
        _keep(blocks, n, start, labels)
    else:
        read_pair_weights(ascent.weights, structure.pair_floor, work.pair_weights)
    gap = 0.0
    if blocks.n_kept[n] > 1:
        _appraise(blocks, structure, examples, work, n, ascent, not decodes)
        gap = _shift_mass(blocks, structure, examples, work, n, ascent)
    if decodes:
        blocks.gap[n] = gap


# Give the labelling a slot, if it is new and one is free.
@routine
def _keep(blocks: LabellingBlocks, n: int, start: int, labels: Ints) -> None:
    n_kept = blocks.n_kept[n]
    for slot in range(n_kept):
        t = 0
        while t < len(labels) and blocks.labels[slot, start + t] == labels[t]:
            t += 1
        if t == len(labels):
            return
    if n_kept < len(blocks.labels):
        for t in range(len(labels)):
            blocks.labels[n_kept, start + t] = labels[t]
        blocks.mass[n, n_kept], blocks.n_kept[n] = 0.0, n_kept + 1


# worth[slot] = s + D of each kept labelling, over the nodes on which they disagree
@routine
def _appraise(
    blocks: LabellingBlocks,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    ascent: Ascent,
    rescore: bool,
) -> None:
    start, stop, n_kept = examples.offsets[n], examples.offsets[n + 1], blocks.n_kept[n]
    for slot in range(n_kept):
        labels = blocks.labels[slot, start:stop]
        blocks.worth[n, slot] = pair_score(structure, n, labels, work.pair_weights, work.pairs)
    for node in range(start, stop):
        slot = 1
        while slot < n_kept and blocks.labels[slot, node] == blocks.labels[0, node]:
            slot += 1
        if slot == n_kept:
            continue
        scores = work.scores[node - start : node - start + 1]
        if rescore:
            score_nodes(examples.tokens, node, ascent.weights, scores)
        for slot in range(n_kept):
            k = blocks.labels[slot, node]
            if k != NO_LABEL:
                blocks.worth[n, slot] += scores[0, k] + examples.cost[examples.observed[node], k]


# Move min(mass[worst], (worth[best] - worth[worst]) / curvature) from the worst labelling to the
# best. Returns the gap before the move, worth[best] - E_u[worth].
@routine
def _shift_mass(
    blocks: LabellingBlocks,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    ascent: Ascent,
) -> float:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    mass, worth = blocks.mass[n], blocks.worth[n]
    best, worst, gap = 0, 0, 0.0
    for slot in range(1, blocks.n_kept[n]):
        best = slot if worth[slot] > worth[best] else best
        worst = slot if worth[slot] < worth[worst] and mass[slot] > 0.0 else worst
    for slot in range(blocks.n_kept[n]):
        gap += mass[slot] * (worth[best] - worth[slot])
    gain = worth[best] - worth[worst]
    if gain > 0.0:
        nodes, pairs = work.nodes[: stop - start], work.pairs
        fill(nodes, 0.0)
        fill(pairs, 0.0)
        add_labelling(structure, n, blocks.labels[best, start:stop], 1.0, nodes, pairs)
        add_labelling(structure, n, blocks.labels[worst, start:stop], -1.0, nodes, pairs)
        curvature = set_direction(ascent.direction, examples.tokens, start, nodes, pairs)
        curvature *= examples.weight[n] * ascent.weights.scale / _OVERSHOOT
        step = mass[worst] if gain >= mass[worst] * curvature else gain / curvature
        move_weights(ascent, -step * examples.weight[n])
        mass[best], mass[worst] = mass[best] + step, mass[worst] - step
        blocks.value[n] += step * inner_rows(nodes, examples.cost, examples.observed[start:])
    for slot in range(blocks.n_kept[n] - 1, -1, -1):
        if mass[slot] == 0.0:
            blocks.n_kept[n] = last = blocks.n_kept[n] - 1
            mass[slot] = mass[last]
            for node in range(start, stop):
                blocks.labels[slot, node] = blocks.labels[last, node]
    return gap
