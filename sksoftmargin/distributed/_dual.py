"""The dual variables of all shards, for the same ascent that runs in one process."""

from typing import Any

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._inference.linear import Weights
from sksoftmargin._solvers.dual.state import is_sharp
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin.distributed import _shard
from sksoftmargin.distributed._objective import ShardedObjective

# On the ridge that one process would want; measured on text.
_SOFT_COUPLING, _HARD_COUPLING = 9.0, 110.0


class ShardedDualState:
    """What `DualState` is to one process. A pass is one round.

    All shards make their passes at once, and their changes d are added. Each steps as though a row
    of the weights had only the shard's own stiffness k, and the true one is the sum of those. That
    is safe, because (sum d)^2 / sum k <= sum d^2 / k. With k = 1 everywhere it would be CoCoA+.
    """

    def __init__(self, objective: ShardedObjective, rng: np.random.Generator) -> None:
        self._objective, self._rng = objective, rng
        self.n_shards, self.has_entropy = objective.n_shards, not is_sharp(objective)
        self.coupling = _SOFT_COUPLING if self.has_entropy else _HARD_COUPLING
        self.stiffness = np.maximum(objective.stiffness, 1.0)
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

    def sweep(self, weights: Weights) -> None:
        (table, threshold, scale), n = weights, self.n_shards
        offers, self._offers = self._offers, []
        # Each shard multiplies the part beyond the threshold by its own stiffness again.
        within = self._objective.penalty.clip(table, threshold)
        tables = [(table - within) / self.stiffness + within / n, *(each for _, each in offers)]
        seed = int(self._rng.integers(2**63))
        numbers, descent = self._objective.exchange(
            _shard.sweep, tables, threshold / n, scale, self.has_entropy, seed, states=self._states
        )
        self._value, self._gap, *losses = numbers.tolist()
        table += descent - self._descent
        self._descent = descent
        for (monitor, offered), loss in zip(offers, losses):
            monitor.offer(offered, loss + self._objective.penalty(offered))
