"""The structure seam: inference on the scores of parts.

A structure knows which labellings an example has, and nothing of features, weights, costs or
losses. A labelling is a set of parts, and scores the sum of their scores. The parts come in two
tables with one column for each label: the nodes, and the "pairs", which stands for every part that
is not a node. The layout of the pairs is the structure's own. A score of -inf forbids a part.

A structure is a NamedTuple of arrays, scratch space included, that implements the methods below.
It may hold *fixed scores* of its own, which every method adds to the pair scores that it is given.
It then has a true ``has_fixed_scores``, and ``without_fixed_scores()`` keeps only those of -inf.
"""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sksoftmargin._compile.jit import method, routine, subroutine
from sksoftmargin._compile.simd import LANES, flat, load, store
from sksoftmargin._compile.tables import combine, fill, inner, scale
from sksoftmargin._core.typing import Floats, Ints

ALL_ABILITIES = frozenset({"log_partition", "argmax", "covariance"})
NO_LABEL = -1  # of a node that takes no part in a labelling


class Parts(NamedTuple):
    """A number for each part of one example: its score, its marginal, or the like."""

    nodes: Floats  # (T, K)
    pairs: Floats  # (R, K)


class CompiledStructure(Protocol):
    @property
    def abilities(self) -> frozenset[str]:
        """Which of "log_partition", "argmax" and "covariance" the solvers may rely on."""

    @property
    def work_per_node(self) -> float:
        """Roughly the multiplications that inference takes for each node."""

    def fork(self) -> Self:
        """Return the same structure with scratch space of its own, for another thread."""


@method
def set_shared_pairs(structure: CompiledStructure, pair_scores: Floats, beta: float) -> None:
    """Prepare for the calls that follow, if all examples have the same pair scores."""


@subroutine
@method
def log_partition(
    structure: CompiledStructure, n: int, scores: Parts, beta: float, marginals: Parts
) -> float:
    """Return A_beta of example n, and write the marginals unless they have no nodes."""
    return np.nan


@subroutine
@method
def argmax(structure: CompiledStructure, n: int, scores: Parts, labels: Ints) -> float:
    """Return the highest score of example n, and write a labelling that has it."""
    raise NotImplementedError


@subroutine
@method
def covariance(
    structure: CompiledStructure, n: int, scores: Parts, beta: float, values: Parts, out: Parts
) -> float:
    """Return E[f], for f the sum of the parts' values, and write f's covariance with each part."""
    raise NotImplementedError


@method
def add_pairs(
    structure: CompiledStructure, n: int, labels: Ints, amount: float, pairs: Floats
) -> None:
    """Add ``amount`` to each pair of a labelling."""


@method
def pair_score(structure: CompiledStructure, n: int, labels: Ints, pair_scores: Floats) -> float:
    """Return the sum of the scores of a labelling's pairs."""
    return 0.0


@method
def fixed_score(structure: CompiledStructure, n: int, parts: Parts) -> float:
    """Return the inner product of the parts with the fixed scores, leaving out those of -inf."""
    return 0.0


def with_early_exit(structure: Any) -> Any:
    """Return the structure for a solver that takes many small steps on each example.

    One whose inference iterates, and goes on from its last call, may then stop early.
    """
    return structure.with_early_exit() if hasattr(structure, "with_early_exit") else structure


def has_fixed_scores(structure: CompiledStructure) -> bool:
    return bool(getattr(structure, "has_fixed_scores", False))


@method
def center_scores(structure: CompiledStructure, labels: Ints, scores: Floats) -> float:
    """Shift the node scores without changing any difference, and return a labelling's sum of them.

    Making that sum 0 keeps a tiny loss from being cancelled. It takes labellings that all have the
    same number of nodes.
    """
    total, count = 0.0, 0
    for t in range(len(scores)):
        if labels[t] != NO_LABEL:
            total, count = total + scores[t, labels[t]], count + 1
    for k in range(0, scores.size, LANES):
        store(flat(scores), 0, k, load(flat(scores), 0, k) - total / count)
    return 0.0


# parts += amount * the labelling's indicators
@routine
def add_labelling(
    structure: CompiledStructure, n: int, labels: Ints, amount: float, parts: Parts
) -> None:
    for t in range(len(parts.nodes)):
        if labels[t] != NO_LABEL:
            parts.nodes[t, labels[t]] += amount
    add_pairs(structure, n, labels, amount, parts.pairs)


# parts = the labelling's indicators, unless it has no nodes
@routine
def mark_labelling(structure: CompiledStructure, n: int, labels: Ints, parts: Parts) -> None:
    if len(parts.nodes):
        clear_parts(parts)
        add_labelling(structure, n, labels, 1.0, parts)


# A_beta = (1/beta) log sum_y exp(beta score(y)) and its gradient, for any beta up to inf
@routine
def maximize(
    structure: CompiledStructure, n: int, scores: Parts, beta: float, labels: Ints, marginals: Parts
) -> float:
    if beta < np.inf:
        return log_partition(structure, n, scores, beta, marginals)
    value = argmax(structure, n, scores, labels)
    mark_labelling(structure, n, labels, marginals)
    return value


@routine
def clear_parts(parts: Parts) -> None:
    fill(parts.nodes, 0.0)
    fill(parts.pairs, 0.0)


# parts *= factor
@routine
def scale_parts(parts: Parts, factor: float) -> None:
    scale(parts.nodes, factor)
    scale(parts.pairs, factor)


# parts += amount * other
@routine
def add_parts(parts: Parts, amount: float, other: Parts) -> None:
    combine(parts.nodes, 1.0, parts.nodes, amount, other.nodes)
    combine(parts.pairs, 1.0, parts.pairs, amount, other.pairs)


@routine
def inner_parts(left: Parts, right: Parts) -> float:
    return inner(left.nodes, right.nodes) + inner(left.pairs, right.pairs)
