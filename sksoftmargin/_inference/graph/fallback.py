"""Two structures of the same factors, the second for the examples that the first declines."""

import math
from typing import Any, NamedTuple, Self

from sksoftmargin._compile.jit import implements
from sksoftmargin._inference import base
from sksoftmargin._utils.typing import Floats, Ints


class Fallback(NamedTuple):
    """For prediction, in which no example's result may depend on the others."""

    pair_floor: Floats
    first: Any
    second: Any

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset(self.first.abilities & self.second.abilities)

    @property
    def work_per_node(self) -> float:
        return float(self.second.work_per_node)

    def fork(self) -> Self:
        return self._replace(first=self.first.fork(), second=self.second.fork())


@implements(base.set_pair_weights, Fallback)
def _set_pair_weights(both: Fallback, pair_weights: Floats, beta: float) -> None:
    base.set_pair_weights(both.first, pair_weights, beta)
    base.set_pair_weights(both.second, pair_weights, beta)


@implements(base.soft_max, Fallback)
def _soft_max(
    both: Fallback, n: int, scores: Floats, beta: float, nodes: Floats, pairs: Floats
) -> float:
    value = base.soft_max(both.first, n, scores, beta, nodes, pairs)
    return base.soft_max(both.second, n, scores, beta, nodes, pairs) if math.isnan(value) else value


@implements(base.hard_max, Fallback)
def _hard_max(both: Fallback, n: int, scores: Floats, labels: Ints) -> float:
    value = base.hard_max(both.first, n, scores, labels)
    return base.hard_max(both.second, n, scores, labels) if math.isnan(value) else value
