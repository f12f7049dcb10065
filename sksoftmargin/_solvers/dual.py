"""Block dual ascent: one example at a time, most often those with the largest share of the gap."""

import math
from typing import Any, cast

import numpy as np

from sksoftmargin._examples import Examples, Workspace
from sksoftmargin._jit import kernel
from sksoftmargin._linear import Weights, add_features, make_direction, prefetch_features
from sksoftmargin._penalty import dot
from sksoftmargin._problem import Problem
from sksoftmargin._solvers.blocks import (
    Ascent,
    Blocks,
    block_marginals,
    improve_block,
    prefetch_block,
)
from sksoftmargin._solvers.labelling_blocks import LabellingBlocks, gold_blocks
from sksoftmargin._solvers.marginal_blocks import MarginalBlocks, empty_marginal_blocks
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._structures.base import Structure, add_labelling
from sksoftmargin._tables import prefetch_range, scale
from sksoftmargin._threads import run_shares
from sksoftmargin._typing import Floats, Ints

_SHARE_BY_GAP = 0.7
_CHEAP_PASSES = 3
# A penalty with a smaller share of ridge gets the rest from a proximal term.
_LEAST_RIDGE = 0.05


def is_nearly_hard(problem: Problem, tol: float) -> bool:
    """Whether the entropy, which kept labellings ignore, is likely to be within the tolerance."""
    is_sharp = problem.beta == np.inf or problem.beta * problem.largest_cost * tol >= 3
    return is_sharp and "hard_max" in problem.structure.abilities


def as_marginals(problem: Problem, blocks: Blocks) -> MarginalBlocks:
    if isinstance(blocks, MarginalBlocks):
        return blocks
    marginals = empty_marginal_blocks(problem)
    marginals.value[:] = blocks.value
    problem.run(_expand, blocks, marginals)
    return marginals


class DualAscent:
    """The state of the dual solver, which can be left and taken up again."""

    def __init__(
        self, problem: Problem, rng: np.random.Generator, tol: float, blocks: Blocks | None = None
    ) -> None:
        self.problem, self.rng = problem, rng
        is_hard = is_nearly_hard(problem, tol)
        if blocks is None or (is_hard and isinstance(blocks, MarginalBlocks)):
            blocks, self.table = None, np.zeros(problem.shape)
        else:
            self.table = problem.sum_tables(_add_descent, blocks)
        self.blocks = blocks or gold_blocks(problem, 8 if is_hard else 1)
        if not is_hard:
            self.blocks = as_marginals(problem, self.blocks)
        penalty = problem.penalty
        self._proximity = max(_LEAST_RIDGE / penalty.C - penalty.ridge, 0.0)
        self._pull: Floats | float = 0.0  # The proximal term's part of the table.
        self._weights = Weights(self.table, penalty.lasso, 1 / (penalty.ridge + self._proximity))
        self._average: Floats | None = None
        self._estimates: list[float] = []
        tokens, offsets = problem.examples.tokens, problem.examples.offsets
        # Every step on dense features rewrites all the weights, and threads would only queue.
        n_threads = len(problem.threads) if len(tokens.indices) > tokens.dense.size else 1
        self._directions = [
            make_direction(tokens, offsets, problem.shape) for _ in range(n_threads)
        ]

    def run(self, monitor: Monitor, patience: float = math.inf) -> None:
        """Ascend until the monitor is done, or ``patience`` more passes would not do."""
        monitor.solver = "dual"
        problem, next_check, optimism = self.problem, 0, 1.0
        while not monitor.is_done:
            self._sweep()
            weights = self._track_weights()
            gap = dot(problem.examples.weight, self.blocks.gap)
            bound = max(self._bound(), 0.0)
            target = monitor.tolerance(bound + gap, bound)
            self._estimates.append(gap)
            gives_up = self._passes_left(target) > patience
            # Stale gaps only decide when to look. A look costs most of a pass.
            n_passes = len(self._estimates)
            is_due = gap * optimism <= target and n_passes >= next_check
            is_overdue = n_passes >= 16 + 1.25 * next_check
            if is_due or is_overdue or gives_up or monitor.n_iter + 1 >= monitor.max_iter:
                self._certify(monitor, weights)
                optimism = min(1.0, monitor.gap / gap) if gap else 1.0
                next_check = n_passes + 1 + n_passes // 20
                if not monitor.has_converged and monitor.gap > 2 * gap and gap < target / 2:
                    self._soften()
                monitor.end_pass(weights)
            else:
                monitor.end_pass(weights, (bound + gap, gap))
            if gives_up:
                return

    def _sweep(self) -> None:
        self.blocks = self.blocks.with_room()
        if isinstance(self.blocks, MarginalBlocks):
            return self._visit(self._draw(), self.problem.beta)
        self._visit(self._draw(), np.inf)
        undecided = np.flatnonzero(cast(LabellingBlocks, self.blocks).n_kept > 1)
        for _ in range(_CHEAP_PASSES):
            self._visit(self.rng.permutation(undecided), 0.0)

    def _draw(self) -> Ints:
        """Return a pass's worth of examples, each about as often as its probability says."""
        active = self.problem.active
        gaps = (self.problem.examples.weight * self.blocks.gap)[active]
        if not self._estimates or not gaps.sum() > 0:
            return self.rng.permutation(active)
        expected = _SHARE_BY_GAP * len(active) * (gaps / gaps.sum()) + 1 - _SHARE_BY_GAP
        counts = np.floor(expected + self.rng.random(len(active))).astype(np.int64)
        return self.rng.permutation(np.repeat(active, counts))

    def _visit(self, order: Ints, beta: float) -> None:
        n_threads = len(self._directions)
        lock = np.zeros(int(n_threads > 1), np.int64)

        def ascend(thread: int, piece: Ints) -> None:
            ascent = Ascent(self._weights, beta, self._directions[thread], lock)
            _ascend(*self.problem.threads[thread], piece, self.blocks, ascent)

        # An example belongs to one thread for the pass.
        shares = [order[order % n_threads == thread] for thread in range(n_threads)]
        run_shares(ascend, shares, self.problem.work)

    def _track_weights(self) -> Floats:
        weights = self.problem.penalty.form(self._weights)
        if self._proximity:
            self.table -= self._pull
            self._pull = self._proximity * weights
            self.table += self._pull
        if isinstance(self.blocks, LabellingBlocks):
            # The hinge is steep around the iterates, and lower at their mean.
            share = min(1.0, 8 / (len(self._estimates) + 1))
            previous = weights if self._average is None else self._average
            self._average = previous + share * (weights - previous)
        return weights

    def _bound(self) -> float:
        value = float(np.sum(self.problem.examples.weight * self.blocks.value))
        descent = self.table - self._pull if self._proximity else self.table
        return self.problem.penalty.dual_value(value, descent)

    def _certify(self, monitor: Monitor, weights: Floats) -> None:
        """Compute F and G afresh, the latter from the blocks alone."""
        np.add(self.problem.sum_tables(_add_descent, self.blocks), self._pull, out=self.table)
        monitor.prove(self._bound())
        for candidate in (self._average, weights):
            if candidate is not None and not monitor.has_converged:
                monitor.offer(candidate, self.problem.objective(candidate))

    def _soften(self) -> None:
        """Go on with marginals, where kept labellings fall short of a finite beta."""
        if self.problem.beta < np.inf:
            self.blocks, self._average = as_marginals(self.problem, self.blocks), None

    def _passes_left(self, target: float) -> float:
        """Extrapolate the later half of the passes."""
        n_passes = len(self._estimates)
        if n_passes < 12 or self._estimates[-1] <= target:
            return 0.0
        before, now = (
            np.mean(self._estimates[n_passes // 2 - 3 :][:3]),
            np.mean(self._estimates[-3:]),
        )
        if now >= before or target <= 0:
            return 1e9
        return n_passes / 2 * math.log(now / target) / math.log(before / now)


@kernel
def _ascend(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    blocks: Any,
    ascent: Ascent,
) -> None:
    for i, n in enumerate(indices):
        # The order is random, so an example's data is fetched while those before it are worked on.
        after, after_that = (
            indices[min(i + 1, len(indices) - 1)],
            indices[min(i + 2, len(indices) - 1)],
        )
        prefetch_range(
            examples.tokens.indptr,
            examples.offsets[after_that],
            examples.offsets[after_that + 1] + 1,
        )
        start, stop = examples.offsets[after], examples.offsets[after + 1]
        prefetch_range(examples.observed, start, stop)
        prefetch_features(examples.tokens, start, stop)
        prefetch_block(blocks, after, start, stop)
        improve_block(blocks, structure, examples, work, n, ascent)


# table += weight[n] (phi(gold) - E_u[phi])
@kernel
def _add_descent(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    blocks: Any,
    table: Floats,
) -> None:
    for n in indices:
        start, stop, weight = examples.offsets[n], examples.offsets[n + 1], examples.weight[n]
        nodes, pairs = work.nodes[: stop - start], work.pairs
        block_marginals(blocks, structure, n, start, nodes, pairs)
        add_labelling(structure, n, examples.gold[start:stop], -1.0, nodes, pairs)
        scale(nodes, -weight)
        scale(pairs, -weight)
        add_features(examples.tokens, start, nodes, pairs, table)


@kernel
def _expand(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    blocks: Any,
    marginals: MarginalBlocks,
) -> None:
    for n in indices:
        start, stop = examples.offsets[n], examples.offsets[n + 1]
        block_marginals(
            blocks, structure, n, start, marginals.nodes[start:stop], marginals.pairs[n]
        )
