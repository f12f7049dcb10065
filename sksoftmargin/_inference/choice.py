"""The choice of one cell of the scores: a class, or an instance of a bag and its class."""

import math
from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements
from sksoftmargin._compile.tables import exp_row, inner, row_max, scale
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts


class Choice(NamedTuple):
    odds: Floats  # (T, K) scratch

    @property
    def abilities(self) -> frozenset[str]:
        return base.ALL_ABILITIES

    @property
    def work_per_node(self) -> float:
        return float(16 * max(self.odds.shape[1], 16))

    def fork(self) -> Self:
        return self._replace(odds=np.empty_like(self.odds))


def make_choice(n_states: int, max_length: int) -> Choice:
    return Choice(np.empty((max_length, n_states)))


# A = top + (1/beta) log sum_tk exp(beta (scores[t, k] - top))
@implements(base.log_partition, Choice)
def _log_partition(choice: Choice, n: int, parts: Parts, beta: float, marginals: Parts) -> float:
    scores, nodes = parts.nodes, marginals.nodes
    odds = nodes if len(nodes) else choice.odds
    top, mass = -np.inf, 0.0
    for t in range(len(scores)):
        top = max(top, row_max(scores, t))
    for t in range(len(scores)):
        mass += exp_row(odds, t, scores, t, top, beta)
    rest = mass - 1.0
    if rest < 1e-6:
        # On separable data the whole loss is in the digits that the 1 has pushed out.
        rest = 0.0
        for t in range(len(scores)):
            for k in range(scores.shape[1]):
                rest += odds[t, k] if odds[t, k] < 0.5 else 0.0
    scale(nodes, 1.0 / mass)
    return top + math.log1p(rest) / beta


@implements(base.argmax, Choice)
def _argmax(choice: Choice, n: int, parts: Parts, labels: Ints) -> float:
    scores = parts.nodes
    top, row, label = -np.inf, 0, 0
    for t in range(len(scores)):
        labels[t] = base.NO_LABEL
        for k in range(scores.shape[1]):
            if scores[t, k] > top:
                top, row, label = scores[t, k], t, k
    labels[row] = label
    return top


# nodes = p (f - E[f])
@implements(base.covariance, Choice)
def _covariance(
    choice: Choice, n: int, scores: Parts, beta: float, values: Parts, out: Parts
) -> float:
    _log_partition(choice, n, scores, beta, out)
    nodes, node_values = out.nodes, values.nodes
    mean = inner(nodes, node_values)
    # What rounding left of the mean is all there is to the likeliest cell's entry.
    remainder = 0.0
    for t in range(len(nodes)):
        for k in range(nodes.shape[1]):
            remainder += nodes[t, k] * (node_values[t, k] - mean)
    for t in range(len(nodes)):
        for k in range(nodes.shape[1]):
            centred = node_values[t, k] - mean
            nodes[t, k] = nodes[t, k] * centred - nodes[t, k] * remainder
    return mean
