"""What every structure provides.

A structure knows which labellings an example has, and nothing of features, costs or losses. A
labelling's score is the sum of its nodes' ``scores`` (T, K) and of the pair weights (R, K) times
its pair counts (R, K). "Pair" stands for every part that is not a node; how they are laid out in
their R rows is the structure's own affair. A score of -inf forbids a label.

A structure is a NamedTuple of arrays, scratch space included, that implements the methods below.
"""

from typing import Protocol, Self

import numpy as np

from sksoftmargin._compile.jit import method, routine
from sksoftmargin._compile.tables import fill, inner
from sksoftmargin._utils.typing import Floats, Ints

ALL_ABILITIES = frozenset({"soft_max", "hard_max", "covariance"})
NO_LABEL = -1  # of a node that takes no part in a labelling


class Structure(Protocol):
    @property
    def pair_floor(self) -> Floats:
        """The least value of each pair weight, 0 or -inf: (R, K)."""

    @property
    def abilities(self) -> frozenset[str]:
        """Which of "soft_max", "hard_max" and "covariance" the solvers may rely on."""

    @property
    def work_per_node(self) -> float:
        """Roughly the multiplications that inference takes for each node."""

    def fork(self) -> Self:
        """Return the same structure with scratch space of its own, for another thread."""


@method
def set_pair_weights(structure: Structure, pair_weights: Floats, beta: float) -> None:
    """Fix the pair weights and beta for the calls that follow."""
    raise NotImplementedError


@method
def soft_max(
    structure: Structure, n: int, scores: Floats, beta: float, nodes: Floats, pairs: Floats
) -> float:
    """Return A_beta of example n; unless ``nodes`` is empty, write marginals and pair counts."""
    raise NotImplementedError


@method
def hard_max(structure: Structure, n: int, scores: Floats, labels: Ints) -> float:
    """Return the highest score of example n, and write a labelling that has it."""
    raise NotImplementedError


@method
def add_pair_counts(
    structure: Structure, n: int, labels: Ints, amount: float, pairs: Floats
) -> None:
    """Add ``amount`` times a labelling's pair counts to ``pairs``."""
    raise NotImplementedError


@method
def pair_score(
    structure: Structure, n: int, labels: Ints, pair_weights: Floats, spare: Floats
) -> float:
    """Return the pairs' part of a labelling's score. A structure may know a quicker way."""
    fill(spare, 0.0)
    add_pair_counts(structure, n, labels, 1.0, spare)
    return inner(spare, pair_weights)


@method
def covariance(
    structure: Structure,
    n: int,
    scores: Floats,
    beta: float,
    node_values: Floats,
    pair_values: Floats,
    nodes: Floats,
    pairs: Floats,
) -> float:
    """Return E[f], for f a sum of values of parts, and write f's covariance with every part."""
    raise NotImplementedError


# nodes, pairs += amount * (the labelling's indicators, its pair counts)
@routine
def add_labelling(
    structure: Structure, n: int, labels: Ints, amount: float, nodes: Floats, pairs: Floats
) -> None:
    for t in range(len(nodes)):
        if labels[t] != NO_LABEL:
            nodes[t, labels[t]] += amount
    add_pair_counts(structure, n, labels, amount, pairs)


# A_beta = (1/beta) log sum_y exp(beta score(y)) and its gradient, for any beta up to inf
@routine
def maximize(
    structure: Structure,
    n: int,
    scores: Floats,
    beta: float,
    labels: Ints,
    nodes: Floats,
    pairs: Floats,
) -> float:
    if beta < np.inf:
        return soft_max(structure, n, scores, beta, nodes, pairs)
    value = hard_max(structure, n, scores, labels)
    if len(nodes):
        fill(nodes, 0.0)
        fill(pairs, 0.0)
        add_labelling(structure, n, labels, 1.0, nodes, pairs)
    return value
