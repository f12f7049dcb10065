"""The dual variables of the examples in this process, and passes over them."""

import copy
from typing import Any, NamedTuple, Protocol

import numpy as np

from sksoftmargin._compile.tables import new_table
from sksoftmargin._compile.threads import run_shares
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import has_fixed_scores, with_early_exit
from sksoftmargin._inference.linear import Weights
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.target import Target
from sksoftmargin._solvers.dual.blocks import (
    Blocks,
    Updates,
    add_descent,
    add_fixed_scores,
    improve_blocks,
)
from sksoftmargin._solvers.dual.labellings import LabellingBlocks
from sksoftmargin._solvers.dual.marginals import MarginalBlocks
from sksoftmargin._solvers.monitor import Monitor

# Drawing this share of the examples by their gaps saves up to a third of the passes.
_SHARE_BY_GAP = 0.7
_HARD_ROWS_SHARE = 0.4  # One step closes a row's gap, and those with none need watching.
_CHEAP_PASSES = 3  # without inference, after each with it; 1 takes half as many passes again
_NEGLIGIBLE = 0.05  # times the mean gap of an example
# From this beta * cost on, active sets are the quicker way to get near the optimum.
_SHARP = 50


def is_nearly_hard(problem: Objective, tol: float) -> bool:
    """Whether the entropy, which active sets ignore, is likely to be within the tolerance."""
    statistics = problem.statistics
    is_sharp = problem.beta == np.inf or problem.beta * statistics.largest_cost * tol >= 3
    return is_sharp and "argmax" in statistics.abilities


def is_sharp(problem: Objective, tol: float = 0.0) -> bool:
    """Whether active sets are the form to start with."""
    return is_nearly_hard(problem, max(tol, 3 / _SHARP))


class SolvedBlocks(NamedTuple):
    """The dual variables of a fit. They are distributions, so any beta, C or cost admits them."""

    blocks: Blocks
    beta: float
    C: float
    target: Target

    def carry_over(self, problem: Problem) -> Blocks | None:
        """Return new blocks for ``problem``, which has the same examples and labels."""
        if self.blocks.has_entropy and is_sharp(problem) and problem.beta > 3 * self.beta:
            return None  # Marginals would take longer to harden than active sets take from gold.
        blocks = copy.deepcopy(self.blocks.with_room())
        blocks.revalue(problem, self.target, self.beta)
        # The weights are C times the distance from gold. Moving towards gold keeps them as C grows.
        if problem.penalty.C > self.C:
            blocks.mix_with_gold(problem, self.C / problem.penalty.C)
        return blocks


class State(Protocol):
    """All that the dual ascent asks of the examples, here or on a cluster."""

    @property
    def has_entropy(self) -> bool: ...
    def add_entropy(self) -> None: ...
    def value(self) -> float: ...
    def descent(self) -> Floats: ...
    def stale_gap(self) -> float: ...
    def offer(self, monitor: Monitor, weights: Floats) -> None: ...
    def sweep(self, table: Floats, ridge: Any) -> None: ...


class DualState:
    """The `State` of examples that are all in this process."""

    def __init__(
        self, problem: Problem, rng: np.random.Generator, tol: float, blocks: Blocks | None = None
    ) -> None:
        self._problem, self._rng = problem, rng
        has_entropy = blocks is not None and blocks.has_entropy
        is_hard = is_nearly_hard(problem, tol) if has_entropy else is_sharp(problem, tol)
        blocks = None if is_hard and has_entropy else blocks
        self._is_at_gold, self._has_gaps = blocks is None, False
        self.blocks = blocks or LabellingBlocks.at_gold(problem, 8 if is_hard else 1)
        if not is_hard:
            self.add_entropy()
        self._threads = problem.threads
        self._are_rows = problem.statistics.n_nodes == len(problem.lengths)
        if self._are_rows and not problem.statistics.is_sparse:
            # A dense row's step is little more than its write under the lock.
            self._threads = self._threads[:1]
        self._directions = [problem.examples.scorer.new_direction() for _ in self._threads]

    @property
    def has_entropy(self) -> bool:
        return self.blocks.has_entropy

    def add_entropy(self) -> None:
        """Go on in a form that counts the entropy."""
        if not self.has_entropy:
            self.blocks = MarginalBlocks.of(self._problem, self.blocks)

    def value(self) -> float:
        """Return a lower bound on sum_n weight[n] (E_u[D] + H(u) / beta).

        Fixed scores count as a part of D, less those of the gold labelling.
        """
        values = self.blocks.value.copy()
        if has_fixed_scores(self._problem.examples.structure):
            self._problem.run(add_fixed_scores, self.blocks, values)
        return float(np.sum(self._problem.examples.weight * values))

    def descent(self) -> Floats:
        """Return sum_n weight[n] (phi(gold) - E_u[phi]), computed afresh."""
        if self._is_at_gold:
            return new_table(*self._problem.shape)
        return self._problem.sum_tables(add_descent, self.blocks)

    def stale_gap(self) -> float:
        """Return the sum of the examples' gaps, each as it was when last visited."""
        return dot(self._problem.examples.weight, self.blocks.gap)

    def offer(self, monitor: Monitor, weights: Floats) -> None:
        """Offer these weights with their F, at the latest by the end of the next pass."""
        monitor.offer(weights, self._problem(weights))

    def sweep(self, table: Floats, ridge: Any, threshold: float | None = None) -> None:
        """Make a pass with the weights ``shrink(table, threshold) / ridge``, and update the table.

        The threshold is by default the lasso's. Only sparse features may have ridges of their own.
        """
        last, lasso = float(np.ravel(ridge)[-1]), self._problem.penalty.lasso
        weights = Weights(table, lasso if threshold is None else threshold, 1 / last)
        factors = frozen(last / ridge[:, 0] if np.ndim(ridge) else [])
        self._threads = [(each.with_factors(factors), work) for each, work in self._threads]
        self.blocks = self.blocks.with_room()
        active = self._problem.active
        self._visit(weights, self._draw(active, self._problem.work[active]), infers=True)
        self._is_at_gold, self._has_gaps = False, True
        undecided = self.blocks.undecided()
        for _ in range(_CHEAP_PASSES if len(undecided) else 0):
            self._visit(weights, self._draw(undecided, np.ones(len(undecided))), infers=False)

    def _draw(self, active: Ints, work: Floats) -> Ints:
        """Draw a pass's worth of these examples, most often those with much gap for their work."""
        gaps = (self._problem.examples.weight * self.blocks.gap)[active]
        if not self._has_gaps or not gaps.sum() > 0:
            return self._rng.permutation(active)
        share = _HARD_ROWS_SHARE if self._are_rows and not self.has_entropy else _SHARE_BY_GAP
        expected = share * (gaps / gaps.sum()) / (work / work.sum()) + 1 - share
        counts = np.floor(expected + self._rng.random(len(active))).astype(np.int64)
        return self._rng.permutation(np.repeat(active, counts))

    def _visit(self, weights: Weights, order: Ints, infers: bool) -> None:
        problem, n_threads = self._problem, len(self._directions)
        least_gap = _NEGLIGIBLE * self.stale_gap() / max(len(problem.active), 1)
        lock = np.zeros(int(n_threads > 1), np.int64)

        def improve(thread: int, piece: Ints) -> None:
            (examples, work), direction = self._threads[thread], self._directions[thread]
            examples = examples._replace(structure=with_early_exit(examples.structure))
            updates = Updates(weights, problem.beta, infers, least_gap, direction, lock)
            improve_blocks(examples, work, piece, self.blocks, updates)

        # An example belongs to one thread for the pass. Neighbours share lines of the cache.
        owner = order // 8 % n_threads if len(order) > 1000 else order % n_threads
        run_shares(improve, [order[owner == thread] for thread in range(n_threads)], problem.work)
