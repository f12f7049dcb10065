"""Fitting any estimator, at once or batch by batch."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from sksoftmargin._core.parameters import check_option, count_threads
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.settings import Settings, check_settings
from sksoftmargin._inference.scorer import Scorer
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.labels import Observations, observe
from sksoftmargin._input.node_features import NodeFeatures
from sksoftmargin._input.sample_costs import check_node_costs
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.examples import Examples
from sksoftmargin._objective.losses import LOSSES
from sksoftmargin._objective.penalty import Penalty
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.target import Target, without_cost
from sksoftmargin._solvers.dual.state import SolvedBlocks
from sksoftmargin._solvers.memory import require_room_for_weights
from sksoftmargin._solvers.monitor import EarlyStopping, Monitor
from sksoftmargin._solvers.online import (
    OnlineState,
    mean_weights,
    resume_stream,
    run_pass,
    start_online,
)
from sksoftmargin._solvers.solve import Start, random_weights, solve
from sksoftmargin._solvers.table import check_solver

if TYPE_CHECKING:
    from sksoftmargin._estimators.base import BaseStructuredEstimator

Model: TypeAlias = "BaseStructuredEstimator"


def fit(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any,
    X_val: Any,
    y_val: Any,
    sample_cost: Any = None,
) -> None:
    settings, rng = check_settings(model), make_rng(model)
    is_warm = model.warm_start and model.__sklearn_is_fitted__()
    old_key = model._weights_key() if is_warm else None
    if is_warm:
        model._unprune()  # while it knows its old number of features
    inputs, observations, y, weight = model._read_training_data(
        X, y, sample_weight, None, reset=True, grow=is_warm
    )
    observations = _with_sample_cost(model, inputs, observations, sample_cost)
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    if X_val is None and model.early_stopping:
        held_out = _hold_out(model, weight, inputs.offsets, observations, rng)
        X_val, y_val = safe_indexing(inputs.source, held_out), safe_indexing(y, held_out)
        weight[held_out] = 0.0
    problem = training_problem(model, settings, inputs, observations, weight, reset=True).centred()
    require_room_for_weights(problem, settings.solver)
    validation = None if X_val is None else _validation(model, problem, X_val, y_val)

    data_key = _data_key(model, problem, inputs) if model.warm_start else ""
    is_warm = is_warm and old_key == model._weights_key()
    outcomes = []
    for start in _starts(model, problem, inputs, is_warm, data_key, rng):
        stopping = validation and EarlyStopping(validation, model.n_iter_no_change)
        monitor = Monitor(settings.tol, settings.max_iter, bool(model.verbose), stopping)
        with contextlib.closing(monitor):
            outcomes.append((monitor, solve(problem, settings.solver, monitor, rng, start)))
        outcomes = [min(outcomes, key=lambda outcome: outcome[0].objective)]
    monitor, state = outcomes[0]

    store_result(model, problem, problem.examples.scorer.features, monitor)
    if state.online is not None and validation is None:
        model._online = vars(state.online)
    if model.warm_start:
        target = problem.examples.target
        solved = state.blocks and SolvedBlocks(state.blocks, problem.beta, settings.C, target)
        model._solved = data_key, solved, state.curvature
    warn_unless_converged(problem, monitor)


def partial_fit(
    model: Model, X: Any, y: Any, classes: Any, sample_weight: Any, sample_cost: Any = None
) -> None:
    settings, is_first = check_settings(model, streams=True), not model.__sklearn_is_fitted__()
    if not is_first and model._loss_name != settings.loss.name:
        model._forget("_online")
    n_seen, classes = getattr(model, "_n_examples_seen", 0), model._stream_classes(classes)
    inputs, observations, _, weight = model._read_training_data(
        X, y, sample_weight, classes, reset=is_first, grow=True
    )
    observations = _with_sample_cost(model, inputs, observations, sample_cost)
    problem = training_problem(model, settings, inputs, observations, weight, reset=is_first)
    require_room_for_weights(problem, settings.solver)
    table = np.zeros(problem.shape) if is_first else _present_weights(model, problem, inputs)
    state = _stream_state(model, inputs, problem.examples.scorer.features.n_features)
    problem, state = resume_stream(problem, table, state, 0 if is_first else n_seen)
    if is_first and model._n_hidden > 1:
        state = start_online(problem, random_weights(problem, make_rng(model)), clock=1.0)
    loss, _ = run_pass(problem, state, problem.active, ticks=False)
    weights, monitor = mean_weights(problem, state), Monitor(settings.tol, 1)
    penalty = problem.penalty(weights) if problem.loss.is_penalized else 0.0
    monitor.offer(weights, float(loss) + penalty)
    monitor.end_pass(weights, (monitor.objective, np.inf))
    store_result(model, problem, problem.examples.scorer.features, monitor)
    model._online = vars(state)


def make_rng(model: Model) -> np.random.Generator:
    return np.random.default_rng(check_random_state(model.random_state).randint(2**31 - 1))


def _with_sample_cost(
    model: Model, inputs: Inputs, observations: Observations, sample_cost: Any
) -> Observations:
    if sample_cost is None:
        return observations
    costs = model._read_sample_cost(sample_cost, inputs.offsets, observations)
    check_node_costs(costs, observations, inputs.offsets, model._nouns)
    return observations._replace(node_costs=costs)


def training_problem(
    model: Model,
    settings: Settings,
    inputs: Inputs,
    observations: Observations,
    weight: Floats,
    reset: bool,
) -> Problem:
    """Have the model learn what it must from the data, and return its objective."""
    target, weight = learn_target(model, settings, inputs, observations, weight, reset)
    problem = make_problem(model, settings, inputs, observations, target, weight)
    if not len(problem.active):
        raise ValueError(f"Every {model._nouns.example} is empty or has a weight of zero.")
    model._n_examples_seen = len(problem.active) + (0 if reset else model._n_examples_seen)
    return problem


def learn_target(
    model: Model,
    settings: Settings,
    inputs: Inputs,
    observations: Observations,
    weight: Floats,
    reset: bool,
) -> tuple[Target, Floats]:
    """Have the model learn its labels and structure; return the target and the final weights."""
    loss = settings.loss
    model._beta, model._loss_name = settings.beta, loss.name
    weight = model._learn_labels(inputs, observations, weight, reset)
    target = model._target(inputs, observations, model.cost_)
    largest_cost = target.largest_cost * loss.uses_cost
    if loss.uses_cost and (settings.beta == np.inf or not loss.clamps) and not largest_cost:
        raise ValueError(
            f"loss={loss.name!r} with beta={model.beta} learns nothing from a cost of zero; "
            "give a cost, or use loss='log_likelihood' with a finite beta."
        )
    model._learn_structure(inputs, largest_cost, reset)
    if model.decoder == "min_cost":
        model._warn_if_too_sharp(largest_cost)
    return target, weight


def make_problem(
    model: Model,
    settings: Settings,
    inputs: Inputs,
    observations: Observations,
    target: Target,
    weight: Floats,
) -> Problem:
    model._check_observations(inputs.offsets, observations, "y")
    target = target if settings.loss.uses_cost else without_cost(target)
    structure, beta = model._training_structure(inputs, settings, target)
    scorer = Scorer.of(model._node_features(inputs), model._pair_scorer(inputs), inputs.offsets)
    problem = Problem(
        Examples(structure, scorer, target, weight),
        settings.loss,
        beta,
        Penalty(settings.C, settings.l1_ratio, scorer.pairs.floor, scorer.features.intercept_rows),
        model._is_hidden(observations),
        count_threads(model.n_jobs),
    )
    check_solver(settings.solver, settings.loss, problem.abilities)
    return problem


def fitted_problem(
    model: Model, X: Any, y: Any, loss: str | None, sample_cost: Any = None
) -> tuple[Problem, Floats]:
    """Return the unweighted objective of a fitted model on any data, and its weights."""
    model._require_fitted()
    probe = model._shallow_copy()
    probe.loss = model.loss if loss is None else check_option(loss, "loss", LOSSES)
    probe.solver, probe.decoder, probe.l1_ratio = "auto", "map", 0.0
    inputs = model._read_X(X)
    observations, _ = model._read_y(y, inputs, model._labels)
    observations = _with_sample_cost(model, inputs, observations, sample_cost)
    cost = model._present_cost()
    target, weight = model._target(inputs, observations, cost), np.ones(len(inputs.offsets) - 1)
    problem = make_problem(model, check_settings(probe), inputs, observations, target, weight)
    return problem, _present_weights(model, problem, inputs)


def _present_weights(model: Model, problem: Problem, inputs: Inputs) -> Floats:
    weights = model._get_weights(problem.examples.scorer.features.bias)
    weights = model._with_new_features(weights, inputs)
    if len(problem.active) and weights.shape != problem.shape:
        raise ValueError("The shapes of the fitted arrays do not fit the features and labels.")
    if not weights.max(initial=0.0) < np.inf:
        raise ValueError("The fitted arrays hold NaN or infinity.")
    return problem.centring.from_model(weights)


def _hold_out(
    model: Model,
    weight: Floats,
    offsets: Ints,
    observations: Observations,
    rng: np.random.Generator,
) -> Ints:
    """Draw the examples for validation, stratified by their first label."""
    candidates = rng.permutation(np.flatnonzero((weight > 0) & (np.diff(offsets) > 0)))
    if len(candidates) < 2:
        raise ValueError(f"early_stopping needs more than one {model._nouns.example}.")
    count = min(max(round(model.validation_fraction * len(candidates)), 1), len(candidates) - 1)
    by_label = candidates[np.argsort(observations.codes[offsets[candidates]], kind="stable")]
    return np.sort(by_label[(2 * np.arange(count) + 1) * len(candidates) // (2 * count)])


def _validation(
    model: Model, problem: Problem, X_val: Any, y_val: Any
) -> Callable[[Floats], float]:
    """Return a function that scores weights on the held-out data."""
    inputs = model._read_X(X_val)
    y_val = list(y_val) if isinstance(y_val, Iterator) else y_val
    scorer, candidate = check_scoring(model, model.scoring), model._shallow_copy()

    def score(weights: Floats) -> float:
        candidate._set_weights(problem.centring.to_model(weights), problem.examples.scorer.features)
        return float(scorer(candidate, inputs.source, y_val))

    return score


def _data_key(model: Model, problem: Problem, inputs: Inputs) -> str:
    """Hash all that the dual variables depend on."""
    own = [vars(model).get(name) for name in ("fit_intercept", "constraints", "inference_")]
    _, scorer, target, _ = problem.examples
    parts = scorer.offsets, scorer.pair_offsets, target.gold, problem.active
    return str(joblib.hash((own, model._weights_key(), parts, inputs.layout)))


def _starts(
    model: Model,
    problem: Problem,
    inputs: Inputs,
    is_warm: bool,
    key: str,
    rng: np.random.Generator,
) -> Iterator[Start]:
    weights = None
    if is_warm:
        with contextlib.suppress(ValueError):  # They are for other features.
            weights = problem.penalty.project(_present_weights(model, problem, inputs))
    if weights is not None:
        old_key, solved, curvature = getattr(model, "_solved", (None, None, None))
        is_same = problem.is_convex and old_key == key
        blocks = solved.carry_over(problem) if is_same and solved else None
        still_fits = is_same and curvature and len(curvature.prior) == weights.size
        yield Start(weights, blocks, True, curvature if still_fits else None)
    else:
        # From equal weights, the hidden states of a label would never come apart.
        yield Start(random_weights(problem, rng) if model._n_hidden > 1 else None)
    for _ in range(model.n_init - 1 if problem.is_hidden else 0):
        # Only their pairs can tell apart the labels of hidden nodes that have no features.
        yield Start(random_weights(problem, rng, of_pairs=1.0))


def stream_classes(model: Model, classes: Any) -> Array | None:
    known = getattr(model, "classes_", None)
    if classes is None:
        return known
    given = observe(list(classes), "position {}".format, name="classes").classes
    if known is not None and not np.array_equal(given, known):
        raise ValueError(f"classes={given!r} differs from the earlier classes, {known!r}.")
    return given


def _stream_state(model: Model, inputs: Inputs, n_features: int) -> OnlineState | None:
    """Return a copy of the state that the last batch left, with rows for any new features."""
    if not hasattr(model, "_online"):
        return None
    state = OnlineState(**model._online)
    means = np.zeros(state.table.shape)
    means[: len(state.means), 0] = state.means
    table, lag, means = (
        model._with_new_features(t, inputs) for t in (state.table, state.lag, means)
    )
    return dataclasses.replace(state, table=table, lag=lag, means=means[:n_features, 0].copy())


def store_result(
    model: Model, problem: Objective, features: NodeFeatures, monitor: Monitor
) -> None:
    weights, objective = monitor.weights, monitor.objective
    if monitor.early_stopping is not None and monitor.early_stopping.weights is not None:
        weights = monitor.early_stopping.weights
        objective = problem(weights)
    slack = 0.0
    if problem.beta > model._beta:
        # The soft maximum that was asked for exceeds the maximum by log |Y| / beta at most.
        slack = problem.statistics.node_weight * math.log(problem.shape[1]) / model._beta
    model._forget("dual_gap_", "_solved", "_online")
    model._set_weights(problem.centring.to_model(weights), features)
    model.objective_, model.n_iter_ = objective + slack, monitor.n_iter
    model.history_ = monitor.history()
    if monitor.is_convex:
        model.dual_gap_ = monitor.gap_of(objective) + slack
    model._finish_fit()


def warn_unless_converged(problem: Objective, monitor: Monitor) -> None:
    if monitor.has_converged or monitor.has_stopped_early or problem.loss.is_online_rule:
        return
    state = f"the objective, {monitor.objective:.6g}, still falling"
    if problem.is_convex:
        state = f"a duality gap of {monitor.gap:.3g}, where tol asks for {monitor.target:.3g}"
    remedy = "Raise max_iter or tol, lower C, or scale the features."
    if monitor.n_iter < monitor.max_iter:
        remedy = "It can get no further; raise tol, scale the features, or use solver='auto'."
    message = f"The solver stopped after {monitor.n_iter} iterations with {state}. {remedy}"
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
