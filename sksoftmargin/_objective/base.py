"""The objective seam: F and its derivatives, as the solvers see them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._objective.centring import Centring
from sksoftmargin._objective.losses import Loss
from sksoftmargin._objective.penalty import Penalty, dot


class Evaluation(NamedTuple):
    """Weighted sums over the examples, without the penalty."""

    loss: float
    expected_cost: float
    gradient: Floats

    def entropy_term(self, weights: Floats) -> float:
        """Return sum_n weight[n] H(u_n) / beta, for the posteriors u at these weights."""
        return self.loss - dot(weights, self.gradient) - self.expected_cost


class Statistics(NamedTuple):
    """What the solvers need to know of the data, to choose among themselves and to scale steps."""

    shape: tuple[int, int]  # of the table of weights
    abilities: frozenset[str]  # as in Structure
    largest_cost: float
    n_examples: int
    n_nodes: int
    node_weight: float  # the sum over all nodes
    column_squares: Floats  # the weighted sum of squares of each node feature, the constant last
    is_sparse: bool
    work: float  # roughly the multiplications of a pass
    evenness: float = 0.0  # the median weight of an example over the mean, if it is known

    @property
    def n_weights(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def pass_work(self) -> float:
        """The work of a pass with all that goes with it, in Python and on tables of weights."""
        return self.work + 30 * self.n_weights + 1e6

    @property
    def mean_square(self) -> float:
        """The mean of |x|^2 over the nodes."""
        return float(self.column_squares.sum() / self.node_weight)


class Hessian(NamedTuple):
    multiply: Callable[[Floats], Floats]
    precondition: Callable[[Floats], Floats]  # applies an approximate inverse


class Objective(ABC):
    """F(w) = sum_n weight[n] loss(w, n) + penalty(w)."""

    loss: Loss
    beta: float
    penalty: Penalty
    is_hidden: bool  # Some observation allows more than one labelling.
    n_threads: int = 1
    centring: Centring = Centring()  # between the solvers' weights and the model's

    @property
    @abstractmethod
    def statistics(self) -> Statistics: ...

    @abstractmethod
    def total_loss(self, weights: Floats, beta: float) -> float: ...

    @abstractmethod
    def evaluate(self, weights: Floats, beta: float) -> Evaluation: ...

    def feature_gram(self) -> Floats:
        """Return sum_t weight[t] x_t x_t' over the nodes, or a rough stand-in for it."""
        return np.diag(self.statistics.column_squares)

    def hessian(self, weights: Floats, beta: float, ridge: Floats, free: Array) -> Hessian:
        """Return the Hessian plus each row's ridge, over the free weights. Needs "covariance"."""
        raise NotImplementedError

    def __call__(self, weights: Floats, beta: float | None = None) -> float:
        penalty = self.penalty(weights) if self.loss.is_penalized else 0.0
        return self.total_loss(weights, self.beta if beta is None else beta) + penalty

    @property
    def shape(self) -> tuple[int, int]:
        return self.statistics.shape

    @property
    def table_bytes(self) -> int:
        return 8 * self.shape[0] * self.shape[1]

    @property
    def largest_cost(self) -> float:
        return self.statistics.largest_cost

    @property
    def has_gold(self) -> bool:
        return self.loss.clamps and not self.is_hidden

    @property
    def is_convex(self) -> bool:
        return self.has_gold and not self.loss.is_online_rule

    @property
    def initial_beta(self) -> float:
        """A beta at which the cost does not yet put kinks in the loss."""
        cost = self.largest_cost
        return min(self.beta, 1 / cost) if cost else self.beta

    @property
    def sharpness(self) -> float:
        return self.beta / self.initial_beta

    @property
    def n_stages(self) -> float:
        """About how many times the work at ``initial_beta`` a fit takes."""
        return 1 + math.log(min(self.sharpness, 1e4)) / 2

    def constant_for(self, node_weight: float) -> float:
        """Return the value of the constant feature, whose square divides the intercepts' ridge.

        It keeps that ridge far below the curvature of so many nodes' losses, however small C is.
        """
        if self.loss.is_online_rule:
            return 1.0
        return math.sqrt(max(1.0, 10 / (self.penalty.C * self.initial_beta * node_weight)))
