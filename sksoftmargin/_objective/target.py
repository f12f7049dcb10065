"""The target seam: what was observed of each example, and inference with its cost.

A target is a NamedTuple of arrays with the fields and methods of ``NodeCosts``. One whose cost is
not a sum over nodes says so in ``is_additive``, and implements the compiled methods for itself, as
``entity_costs.py`` does. Its ``kept_share`` tells a warm start how much of it another cost holds.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sksoftmargin._compile.jit import method, routine
from sksoftmargin._compile.tables import add_rows, inner_rows
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import (
    NO_LABEL,
    CompiledStructure,
    Parts,
    argmax,
    log_partition,
    mark_labelling,
)

Target: TypeAlias = Any


class NodeCosts(NamedTuple):
    """The usual target, whose cost and clamp are added to the scores of the nodes."""

    offsets: Ints  # (n_examples + 1,)
    gold: Ints  # (n_nodes,): the true labelling, where it is known in full
    observed: Ints  # (n_nodes,): what was seen at a node, as a row of the next two
    cost: Floats  # (n_observations, K): the cost of each label
    clamp: Floats  # (n_observations, K): -inf for the labels that the observation rules out

    @property
    def is_additive(self) -> bool:
        """Whether ``add_cost`` gives the whole cost, as covariances need."""
        return True

    @property
    def largest_cost(self) -> float:
        """The most that one mistake can cost."""
        return float(self.cost.max())

    def cost_bounds(self, nodes: Floats) -> tuple[Floats, Floats]:
        """Return the least and most that E[D] can be on each example, given all node marginals."""
        by_node = np.einsum("tk,tk->t", nodes, self.cost[self.observed])
        owner = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        mean = np.bincount(owner, by_node, len(self.offsets) - 1).astype(np.float64)
        return mean, mean

    def fork(self) -> Self:
        """Return the same target with scratch space of its own, for another thread."""
        return self


def without_cost(target: Target) -> NodeCosts:
    cost = np.zeros(target.clamp.shape)
    return NodeCosts(target.offsets, target.gold, target.observed, cost, target.clamp)


# out = scores + D
@routine
def add_cost(target: Target, n: int, scores: Floats, out: Floats) -> None:
    add_rows(out, scores, target.cost, target.observed[target.offsets[n] :])


# out = scores + clamp
@routine
def add_clamp(target: Target, n: int, scores: Floats, out: Floats) -> None:
    add_rows(out, scores, target.clamp, target.observed[target.offsets[n] :])


@method
def augmented_partition(
    target: Target,
    structure: CompiledStructure,
    n: int,
    scores: Parts,
    beta: float,
    scratch: Floats,
    marginals: Parts,
) -> float:
    """Return A_beta[s + D] of example n, and write the marginals unless they have no nodes."""
    nodes = scratch[: len(scores.nodes)]
    add_cost(target, n, scores.nodes, nodes)
    return log_partition(structure, n, Parts(nodes, scores.pairs), beta, marginals)


@method
def augmented_argmax(
    target: Target,
    structure: CompiledStructure,
    n: int,
    scores: Parts,
    scratch: Floats,
    labels: Ints,
) -> float:
    """Return max[s + D] of example n, and write a labelling that has it."""
    nodes = scratch[: len(scores.nodes)]
    add_cost(target, n, scores.nodes, nodes)
    return argmax(structure, n, Parts(nodes, scores.pairs), labels)


@method
def expected_cost(target: Target, n: int, nodes: Floats) -> float:
    """Return E[D] under the marginals that ``augmented_partition`` has just written."""
    return inner_rows(nodes, target.cost, target.observed[target.offsets[n] :])


@method
def labelling_cost(target: Target, n: int, labels: Ints) -> float:
    cost, observed = 0.0, target.observed[target.offsets[n] :]
    for t in range(len(labels)):
        if labels[t] != NO_LABEL:
            cost += target.cost[observed[t], labels[t]]
    return cost


# A_beta[s + D] for any beta up to inf, and E[D] if the marginals are wanted
@routine
def maximize_augmented(
    target: Target,
    structure: CompiledStructure,
    n: int,
    scores: Parts,
    beta: float,
    scratch: Floats,
    labels: Ints,
    marginals: Parts,
) -> tuple[float, float]:
    if beta < np.inf:
        value = augmented_partition(target, structure, n, scores, beta, scratch, marginals)
        return value, expected_cost(target, n, marginals.nodes)
    value = augmented_argmax(target, structure, n, scores, scratch, labels)
    mark_labelling(structure, n, labels, marginals)
    return value, labelling_cost(target, n, labels)
