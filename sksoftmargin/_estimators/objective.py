"""From an estimator and its data to the objective, and between a model and its table of weights."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from sksoftmargin._compile.threads import count_threads
from sksoftmargin._core.model import Model
from sksoftmargin._core.parameters import check_option
from sksoftmargin._core.saving import shallow_copy
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.data import Data
from sksoftmargin._estimators.settings import Settings, check_settings
from sksoftmargin._inference.base import CompiledStructure
from sksoftmargin._inference.scorer import PairScorer, Scorer
from sksoftmargin._input.node_features import NodeFeatures
from sksoftmargin._input.sample_costs import check_node_costs
from sksoftmargin._input.weights import check_weights, class_factors
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.examples import Examples
from sksoftmargin._objective.losses import LOSSES
from sksoftmargin._objective.penalty import Penalty
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.target import NodeCosts, Target, without_cost
from sksoftmargin._solvers.table import check_solver, require_room_for_weights

if TYPE_CHECKING:
    from sksoftmargin._estimators.base import BaseStructuredEstimator

Estimator: TypeAlias = "BaseStructuredEstimator"


class Components(NamedTuple):
    """What an estimator contributes to its objective."""

    structure: CompiledStructure
    features: NodeFeatures
    pairs: PairScorer
    target: Target
    is_hidden: bool
    beta: float | None = None  # at which to train, if the structure cannot have the model's


class WeightBlocks(NamedTuple):
    """The parts of the solvers' table, which has a column for each of K states."""

    coef: Floats  # (K, n_features)
    intercept: Floats  # (n_intercepts, K)
    pairs: Floats  # (n_pair_rows, K)

    @classmethod
    def of_table(cls, table: Floats, model: Model, problem: Objective) -> Self:
        first_pair = len(table) - len(problem.penalty.pair_floor)
        coef, intercept, pairs = np.split(table, [first_pair - model.n_intercepts, first_pair])
        return cls(coef.T, intercept.copy(), pairs.copy())

    def table(self) -> Floats:
        return np.ascontiguousarray(np.vstack([self.coef.T, self.intercept, self.pairs]), float)


def read_data(
    estimator: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    sample_cost: Any = None,
    *,
    classes: Array | None = None,
    reset: bool = True,
    grow: bool = False,
) -> Data:
    """Check and encode X and y. By default nothing is taken from an earlier fit."""
    data = estimator._read_y(y, estimator._read_X(X, reset=reset, grow=grow), classes, sample_cost)
    offsets, observations, nouns = data.inputs.offsets, data.observations, estimator._nouns
    if sample_cost is not None and observations.node_costs is not None:
        check_node_costs(observations.node_costs, observations, offsets, nouns)
        data = data._replace(has_sample_cost=True)
    if sample_weight is None:
        return data
    return data._replace(weight=check_weights(sample_weight, len(data.weight), nouns.example))


def node_costs(model: Model, data: Data) -> NodeCosts:
    """Return the usual target: the model's cost, or each node's own."""
    observations, offsets, n_hidden = data.observations, data.inputs.offsets, model.n_hidden
    codes, clamp = observations.codes, observations.clamp(n_hidden)
    if observations.node_costs is None:
        return NodeCosts(offsets, codes, codes, observations.costs(model.cost, n_hidden), clamp)
    costs, own_rows = observations.node_costs, np.arange(len(codes), dtype=codes.dtype)
    return NodeCosts(offsets, codes, own_rows, costs.repeat(n_hidden, 1), clamp[codes])


def make_problem(estimator: Estimator, settings: Settings, model: Model, data: Data) -> Problem:
    """Return the objective of a model on some data."""
    own, loss = estimator._components(settings, model, data), settings.loss
    bias = float(estimator.fit_intercept)
    features = own.features._replace(bias=bias, n_intercepts=model.n_intercepts)
    scorer = Scorer.of(features, own.pairs, data.inputs.offsets)
    target = own.target if loss.uses_cost else without_cost(own.target)
    problem = Problem(
        Examples(own.structure, scorer, target, data.weight),
        loss,
        settings.beta if own.beta is None else own.beta,
        Penalty(settings.C, settings.l1_ratio, scorer.pairs.floor, features.intercept_rows),
        own.is_hidden,
        count_threads(estimator.n_jobs),
    )
    check_solver(settings.solver, loss, problem.abilities)
    return problem


def with_class_weights(estimator: Estimator, model: Model, data: Data) -> Data:
    if estimator.class_weight is None:
        return data
    factors = class_factors(estimator.class_weight, model.classes, model.counts)
    codes = data.observations.codes[data.inputs.offsets[:-1]]
    return data._replace(weight=data.weight * factors[codes])


def new_problem(
    estimator: Estimator, settings: Settings, data: Data, previous: Model | None = None
) -> tuple[Model, Problem]:
    """Return a model with no weights yet, and the objective that they are to minimise."""
    model, loss = estimator._new_model(settings, data, previous), settings.loss
    problem = make_problem(estimator, settings, model, with_class_weights(estimator, model, data))
    needs_cost = loss.uses_cost and (settings.beta == np.inf or not loss.clamps)
    if needs_cost and not problem.examples.target.largest_cost:
        raise ValueError(
            f"loss={loss.name!r} with beta={estimator.beta} learns nothing from a cost of zero; "
            "give a cost, or use loss='log_likelihood' with a finite beta."
        )
    if data.all_counts is None and not len(problem.active):
        raise ValueError(f"Every {estimator._nouns.example} is empty or has a weight of zero.")
    require_room_for_weights(problem, None)
    n_seen = len(problem.active) + (previous.n_examples_seen if previous else 0)
    return replace(model, n_examples_seen=n_seen), problem


def fitted_problem(
    estimator: Estimator, X: Any, y: Any, loss: str | None, sample_cost: Any = None
) -> tuple[Problem, Floats]:
    """Return the unweighted objective on any data, and the fitted weights."""
    model, probe = estimator.model_, shallow_copy(estimator)
    model.check_shapes()
    probe.loss = estimator.loss if loss is None else check_option(loss, "loss", LOSSES)
    probe.solver, probe.decoder, probe.l1_ratio = "auto", "map", 0.0
    classes = estimator._known_classes(None)
    data = read_data(estimator, X, y, None, sample_cost, classes=classes, reset=False)
    model = replace(model.unpruned(estimator.n_features_in_), cost=estimator._read_cost(model))
    problem = make_problem(estimator, check_settings(probe), model, data)
    return problem, to_table(estimator, model, problem)


def to_table(estimator: Estimator, model: Model, problem: Problem) -> Floats:
    """Return the weights of a model, which must not be pruned, as the solvers' table."""
    blocks = estimator._pack(model)
    table = blocks._replace(intercept=blocks.intercept * estimator.fit_intercept).table()
    is_kept, (n_rows, n_states) = problem.centring.is_kept, problem.shape
    shape = n_rows if is_kept is None else len(is_kept), n_states
    if len(problem.active) and table.shape != shape:
        raise ValueError(
            f"The fitted arrays make a table of shape {table.shape}; expected {shape}."
        )
    if not table.max(initial=0.0) < np.inf:
        raise ValueError("The fitted arrays hold NaN or infinity.")
    return problem.centring.from_model(table)


def from_table(estimator: Estimator, model: Model, problem: Objective, table: Floats) -> Any:
    """Return a model with the weights of the solvers' table."""
    blocks = WeightBlocks.of_table(problem.centring.to_model(table), model, problem)
    return estimator._unpack(model, blocks)
