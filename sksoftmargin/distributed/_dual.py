"""The dual variables of all shards, for the same ascent that runs in one process."""

from typing import Any

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._solvers.dual.ascent import DualAscent
from sksoftmargin._solvers.dual.ridge import SWINGING_SHARE
from sksoftmargin._solvers.dual.state import is_sharp
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin.distributed import _shard
from sksoftmargin.distributed._objective import ShardedObjective

# Factors on the ridge that one process would use, at soft and at hard margins; measured on text.
_SOFT_COUPLING, _HARD_COUPLING = 9.0, 110.0
_TUNING_ROUNDS = 12


class ShardedAscent(DualAscent):
    """Shards make their passes at once, so the ridge is higher and the centre moves each round."""

    passes_per_centre = 1

    def __init__(self, objective: ShardedObjective, monitor: Monitor, rng: np.random.Generator):
        state = ShardedDualState(objective, rng)
        self._coupling = _SOFT_COUPLING if state.has_entropy else _HARD_COUPLING
        super().__init__(objective, state, monitor, objective.ridge_scale)

    def guess_ridge(self) -> float:
        return self._coupling * super().guess_ridge()

    def ridge_bounds(self) -> tuple[float, float]:
        least, most = super().ridge_bounds()
        return least, self._coupling * most

    def adapt(self, is_checked: bool, is_slow: bool) -> None:
        """Steady a centre that swings. For hard margins the first ridge is on the safe side."""
        is_due = is_checked and len(self.progress) >= self.next_tuning
        if is_due and self.state.stale_gap() > SWINGING_SHARE * self.monitor.gap:
            if self.state.has_entropy:
                self.calm()
            else:
                self.set_ridge(self.ridge / 2)
            self.next_tuning = len(self.progress) + _TUNING_ROUNDS


class ShardedDualState:
    """What `DualState` is to one process. A pass is one round.

    All shards make their passes at once, and their changes d are added. Each steps as though a row
    of the weights had only the shard's own ridge k, and the true one is the sum of those. That is
    safe, because (sum d)^2 / sum k <= sum d^2 / k. With k = 1 everywhere it would be CoCoA+ (Ma and
    others, 2015).
    """

    def __init__(self, objective: ShardedObjective, rng: np.random.Generator) -> None:
        self._objective, self._rng = objective, rng
        self.n_shards, self.has_entropy = objective.n_shards, not is_sharp(objective)
        self._states: list[Any] = [None] * self.n_shards
        self._value, self._gap, self._descent = 0.0, 0.0, np.zeros(objective.shape)
        self._offers: list[tuple[Monitor, Floats]] = []

    def add_entropy(self) -> None:
        self.has_entropy = True

    def value(self) -> float:
        return self._value

    def descent(self) -> Floats:
        return self._descent.copy()

    def stale_gap(self) -> float:
        return self._gap

    def offer(self, monitor: Monitor, weights: Floats) -> None:
        """Let the weights travel with the next pass, which saves them a round of their own."""
        self._offers.append((monitor, weights))

    def sweep(self, table: Floats, ridge: Any) -> None:
        ridge_scale, penalty = self._objective.ridge_scale, self._objective.penalty
        threshold, n = penalty.lasso, self.n_shards
        level = float(ridge[-1, 0] / ridge_scale[-1, 0])
        offers, self._offers = self._offers, []
        # Each shard multiplies the part beyond the threshold by its own scale again.
        within = penalty.clip(table, threshold)
        tables = [(table - within) / ridge_scale + within / n, *(each for _, each in offers)]
        seed = int(self._rng.integers(2**63))
        numbers, descent = self._objective.exchange(
            _shard.sweep, tables, threshold / n, level, self.has_entropy, seed, states=self._states
        )
        self._value, self._gap, *losses = numbers.tolist()
        table += descent - self._descent
        self._descent = descent
        for (monitor, offered), loss in zip(offers, losses):
            monitor.offer(offered, loss + penalty(offered))
