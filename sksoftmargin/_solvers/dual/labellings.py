"""Dual variables kept as an active set of labellings with their masses: the form for large beta.

Marginals can only move towards a labelling, which zigzags once the optimum lies on a face. With
the labellings at hand, mass can also be taken from a bad one.
"""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, kernel, routine
from sksoftmargin._compile.simd import prefetch
from sksoftmargin._compile.tables import prefetch_range
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import (
    NO_LABEL,
    Parts,
    add_labelling,
    clear_parts,
    pair_score,
    set_shared_pairs,
)
from sksoftmargin._inference.linear import read_pair_weights, score_nodes
from sksoftmargin._inference.scorer import add_sparse_scores, fit_buffer, score_pairs, set_gradient
from sksoftmargin._objective.examples import Examples, Workspace
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.target import Target, augmented_argmax, labelling_cost
from sksoftmargin._solvers.dual.blocks import (
    Updates,
    block_marginals,
    improve_block,
    move_weights,
    prefetch_block,
)

_MAX_SLOTS = 512
# Stepping a little past the best point saves a fifth of the passes on dense data.
_OVERSHOOT = 1.3


class LabellingBlocks(NamedTuple):
    value: Floats  # (n_examples,)
    gap: Floats  # (n_examples,)
    n_kept: Ints  # (n_examples,)
    slots: Floats  # (n_examples, 3, n_slots): each labelling's mass, its cost D, and s + D
    labels: Ints  # (n_slots, n_nodes)

    @classmethod
    def at_gold(cls, problem: Problem, n_slots: int = 8) -> Self:
        """Put all mass on the gold labellings, where the weights and the dual are zero."""
        n_examples, gold = len(problem.lengths), problem.examples.target.gold
        slots, labels = np.zeros((n_examples, 3, n_slots)), np.zeros((n_slots, len(gold)), np.int32)
        slots[:, 0, 0], labels[0] = 1.0, gold
        n_kept = np.ones(n_examples, np.int64)
        return cls(np.zeros(n_examples), np.zeros(n_examples), n_kept, slots, labels)

    @property
    def has_entropy(self) -> bool:
        return False

    def with_room(self) -> Self:
        n_slots = len(self.labels)
        if self.n_kept.max() < n_slots or n_slots >= _MAX_SLOTS:
            return self
        labels = np.zeros((2 * n_slots, self.labels.shape[1]), np.int32)
        labels[:n_slots] = self.labels
        return self._replace(
            slots=np.pad(self.slots, [(0, 0), (0, 0), (0, n_slots)]), labels=labels
        )

    def undecided(self) -> Ints:
        return np.flatnonzero(self.n_kept > 1)

    def revalue(self, problem: Problem, old_target: Target, old_beta: float) -> None:
        problem.run(_update_costs, self)

    def mix_with_gold(self, problem: Problem, share: float) -> None:
        if self.n_kept.max() == len(self.labels):
            return
        slot = np.repeat(self.n_kept, problem.lengths)
        self.labels[slot, np.arange(len(slot))] = problem.examples.target.gold
        self.slots[:, 0] *= share
        self.slots[np.arange(len(self.slots)), :2, self.n_kept] = 1 - share, 0.0
        self.n_kept[:] += 1
        self.value[:] *= share


@kernel
def _update_costs(
    examples: Examples, work: Workspace, indices: Ints, blocks: LabellingBlocks
) -> None:
    for n in indices:
        start, stop = examples.scorer.offsets[n], examples.scorer.offsets[n + 1]
        mass, cost = blocks.slots[n, 0], blocks.slots[n, 1]
        blocks.value[n] = 0.0
        for slot in range(blocks.n_kept[n]):
            cost[slot] = labelling_cost(examples.target, n, blocks.labels[slot, start:stop])
            blocks.value[n] += mass[slot] * cost[slot]


@implements(prefetch_block, LabellingBlocks)
def _prefetch(blocks: LabellingBlocks, examples: Examples, n: int) -> None:
    offsets = examples.scorer.offsets
    prefetch(blocks.slots[n], 0)
    for slot in range(blocks.n_kept[n]):
        prefetch_range(blocks.labels[slot], offsets[n], offsets[n + 1])


@implements(block_marginals, LabellingBlocks)
def _marginals(blocks: LabellingBlocks, examples: Examples, n: int, marginals: Parts) -> None:
    start, stop = examples.scorer.offsets[n], examples.scorer.offsets[n + 1]
    clear_parts(marginals)
    for slot in range(blocks.n_kept[n]):
        labels = blocks.labels[slot, start:stop]
        add_labelling(examples.structure, n, labels, blocks.slots[n, 0, slot], marginals)


# Decode, and add the best labelling to the active set. A cheap visit only moves mass within it.
@implements(improve_block, LabellingBlocks)
def _improve(
    blocks: LabellingBlocks, examples: Examples, work: Workspace, n: int, updates: Updates
) -> None:
    structure, scorer, target, _ = examples
    start, stop = scorer.offsets[n], scorer.offsets[n + 1]
    read_pair_weights(updates.weights, scorer.pairs.floor, work.pair_weights)
    scores = score_pairs(scorer.pairs, n, work.pair_weights, fit_buffer(scorer, n, work.scores))
    add_sparse_scores(scorer.pairs, n, updates.weights, scores.pairs)
    if updates.infers:
        labels = work.labels[: stop - start]
        set_shared_pairs(structure, work.pair_weights, np.inf)
        score_nodes(scorer.features, start, updates.weights, scores.nodes)
        augmented_argmax(target, structure, n, scores, work.edited, labels)
        _add_to_active_set(blocks, target, n, start, labels)
    gap = 0.0
    if blocks.n_kept[n] > 1:
        _score_active_set(blocks, examples, n, scores, updates)
        gap = _shift_mass(blocks, examples, work, n, updates)
    if updates.infers:
        blocks.gap[n] = gap


# Give the labelling a slot, if it is new and one is free.
@routine
def _add_to_active_set(
    blocks: LabellingBlocks, target: Target, n: int, start: int, labels: Ints
) -> None:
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
        blocks.slots[n, 0, n_kept], blocks.n_kept[n] = 0.0, n_kept + 1
        blocks.slots[n, 1, n_kept] = labelling_cost(target, n, labels)


# augmented_score[slot] = s + D, leaving out the nodes on which all the labellings agree
@routine
def _score_active_set(
    blocks: LabellingBlocks, examples: Examples, n: int, scores: Parts, updates: Updates
) -> None:
    start, stop = examples.scorer.offsets[n], examples.scorer.offsets[n + 1]
    n_kept, cost, augmented_score = blocks.n_kept[n], blocks.slots[n, 1], blocks.slots[n, 2]
    for slot in range(n_kept):
        labels = blocks.labels[slot, start:stop]
        augmented_score[slot] = cost[slot] + pair_score(examples.structure, n, labels, scores.pairs)
    for node in range(start, stop):
        slot = 1
        while slot < n_kept and blocks.labels[slot, node] == blocks.labels[0, node]:
            slot += 1
        if slot == n_kept:
            continue
        row = scores.nodes[node - start : node - start + 1]
        if not updates.infers:
            score_nodes(examples.scorer.features, node, updates.weights, row)
        for slot in range(n_kept):
            if blocks.labels[slot, node] != NO_LABEL:
                augmented_score[slot] += row[0, blocks.labels[slot, node]]


# Move min(mass[worst], (score[best] - score[worst]) / curvature) from the worst labelling to the
# best, by the augmented score. Returns the gap before the move, score[best] - E_u[score].
@routine
def _shift_mass(
    blocks: LabellingBlocks, examples: Examples, work: Workspace, n: int, updates: Updates
) -> float:
    structure, scorer, _, weight = examples
    start, stop = scorer.offsets[n], scorer.offsets[n + 1]
    mass, cost, score = blocks.slots[n, 0], blocks.slots[n, 1], blocks.slots[n, 2]
    best, worst, gap = 0, 0, 0.0
    for slot in range(1, blocks.n_kept[n]):
        best = slot if score[slot] > score[best] else best
        worst = slot if score[slot] < score[worst] and mass[slot] > 0.0 else worst
    for slot in range(blocks.n_kept[n]):
        gap += mass[slot] * (score[best] - score[slot])
    gain = score[best] - score[worst]
    if gain > 0.0:
        change = fit_buffer(scorer, n, work.marginals)
        clear_parts(change)
        add_labelling(structure, n, blocks.labels[best, start:stop], 1.0, change)
        add_labelling(structure, n, blocks.labels[worst, start:stop], -1.0, change)
        curvature = set_gradient(scorer, n, change, updates.direction)
        curvature *= weight[n] * updates.weights.scale / _OVERSHOOT
        step = mass[worst] if gain >= mass[worst] * curvature else gain / curvature
        move_weights(updates, -step * weight[n])
        mass[best], mass[worst] = mass[best] + step, mass[worst] - step
        blocks.value[n] += step * (cost[best] - cost[worst])
    for slot in range(blocks.n_kept[n] - 1, -1, -1):
        if mass[slot] == 0.0:
            blocks.n_kept[n] = last = blocks.n_kept[n] - 1
            mass[slot], cost[slot] = mass[last], cost[last]
            for node in range(start, stop):
                blocks.labels[slot, node] = blocks.labels[last, node]
    return gap
