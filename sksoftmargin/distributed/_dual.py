"""The dual variables of all shards, for the same ascent that runs in one process."""

from typing import Any

import numpy as np

from sksoftmargin._inference.linear import Weights
from sksoftmargin._solvers.dual.state import is_sharp
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._utils.typing import Floats
from sksoftmargin.distributed import _shard
from sksoftmargin.distributed._objective import ShardedObjective

# For each shard; measured on text.
_SOFT_COUPLING, _HARD_COUPLING = 2.0, 6.0
# Fewer shards get the same ridge. With less, one pass is too rough for the centre to follow.
_FEW_SHARDS = 8


class ShardedDualState:
    """What `DualState` is to one process. A pass is one round.

    All shards make their passes at once, and their changes are added. That is safe if each acts as
    though its change counted for all of them, as in CoCoA+.
    """

    stiffness = 1.0

    def __init__(self, objective: ShardedObjective, rng: np.random.Generator) -> None:
        self._objective, self._rng = objective, rng
        self.n_shards, self.has_entropy = objective.n_shards, not is_sharp(objective)
        factor = _SOFT_COUPLING if self.has_entropy else _HARD_COUPLING
        self.coupling = factor * max(self.n_shards, _FEW_SHARDS)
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
        # These are the same weights, but a change to their table moves them n times as far.
        tables, form = [table / n, *(offered for _, offered in offers)], (threshold / n, scale * n)
        seed = int(self._rng.integers(2**63))
        numbers, descent = self._objective.exchange(
            _shard.sweep, tables, *form, self.has_entropy, seed, states=self._states
        )
        self._value, self._gap, *losses = numbers.tolist()
        table += descent - self._descent
        self._descent = descent
        for (monitor, offered), loss in zip(offers, losses):
            monitor.offer(offered, loss + self._objective.penalty(offered))
