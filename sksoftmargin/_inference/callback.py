"""A structure whose inference is a Python function.

Each of its parts is a node with one column, whose label is 0 if the output has the part and
NO_LABEL if not.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.callback import PythonFunction, call_python
from sksoftmargin._compile.jit import implements, routine
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# (n, scores, beta) -> A_beta of example n and its marginals; at beta=inf, a best output's parts
Inference = Callable[[int, Floats, float], tuple[float, Array]]


class _Exchange(PythonFunction):
    """Infers on the scores in a buffer, and leaves the marginals in their place."""

    def __init__(self, infer: Inference, lengths: Ints, abilities: frozenset[str]) -> None:
        self.infer, self.lengths, self.abilities = infer, lengths, abilities
        self.buffer = np.empty(lengths.max(initial=0))

    def __call__(self, n: int, beta: float) -> float:
        scores = self.buffer[: self.lengths[n]]
        value, scores[:] = self.infer(n, scores, beta)
        return float(value)


class Callback(NamedTuple):
    exchange: _Exchange
    buffer: Floats  # (T,): the exchange's

    @classmethod
    def of(cls, infer: Inference, lengths: Ints, abilities: frozenset[str]) -> Self:
        exchange = _Exchange(infer, lengths, abilities)
        return cls(exchange, exchange.buffer)

    @property
    def abilities(self) -> frozenset[str]:
        return self.exchange.abilities

    @property
    def work_per_node(self) -> float:
        return 2000.0  # A guess: a hundred parts in a tenth of a millisecond.

    def fork(self) -> Self:
        return self.of(self.exchange.infer, self.exchange.lengths, self.abilities)


@routine
def _infer(callback: Callback, n: int, scores: Floats, beta: float) -> float:
    for t in range(len(scores)):
        callback.buffer[t] = scores[t, 0]
    return call_python(callback.exchange, n, beta)


@implements(base.log_partition, Callback)
def _log_partition(
    callback: Callback, n: int, scores: Parts, beta: float, marginals: Parts
) -> float:
    value = _infer(callback, n, scores.nodes, beta)
    for t in range(len(marginals.nodes)):
        marginals.nodes[t, 0] = callback.buffer[t]
    return value


@implements(base.argmax, Callback)
def _argmax(callback: Callback, n: int, scores: Parts, labels: Ints) -> float:
    value = _infer(callback, n, scores.nodes, np.inf)
    for t in range(len(scores.nodes)):
        labels[t] = 0 if callback.buffer[t] else base.NO_LABEL
    return value


# Outputs may differ in their number of parts, so no shift keeps their differences.
@implements(base.center_scores, Callback)
def _center_scores(callback: Callback, labels: Ints, scores: Floats) -> float:
    total = 0.0
    for t in range(len(scores)):
        if labels[t] != base.NO_LABEL:
            total += scores[t, 0]
    return total
