"""Training: a function from data, settings and a start to a fitted model.

The estimator only says what kind of model is wanted. Nothing here changes it.
"""

import contextlib
import dataclasses
import math
import pickle
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.utils import check_random_state

from sksoftmargin._core.model import Model
from sksoftmargin._core.typing import Floats
from sksoftmargin._estimators.data import Columns, Data, Inputs
from sksoftmargin._estimators.early_stopping import hold_out_examples, validator
from sksoftmargin._estimators.objective import (
    Estimator,
    WeightBlocks,
    from_table,
    new_problem,
    to_table,
)
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.screening import screened
from sksoftmargin._solvers.dual.state import SolvedBlocks
from sksoftmargin._solvers.monitor import EarlyStopping, Monitor
from sksoftmargin._solvers.online import (
    OnlineState,
    mean_weights,
    resume_stream,
    run_pass,
    start_online,
)
from sksoftmargin._solvers.solve import Start, random_weights, solve
from sksoftmargin._solvers.table import require_room_for_weights


class Solution(NamedTuple):
    """A fitted model, how its fit went, and what another fit can go on from."""

    model: Model
    columns: Columns
    report: dict[str, Any]  # objective_, dual_gap_, n_iter_ and history_
    solver_state: Any = None  # for a warm start: a key to the data, dual variables and curvature
    online_state: dict[str, Any] | None = None  # for partial_fit
    is_optimal: bool = False  # It provably converged, so the result does not depend on the start.
    warning: str = ""  # why it did not converge


def train(
    estimator: Estimator,
    settings: Settings,
    data: Data,
    start: Solution | None = None,
    validation: tuple[Any, Any] | None = None,
) -> Solution:
    """Minimise the objective. ``validation`` is an X and a y for early stopping."""
    rng = make_rng(estimator)
    if validation is None and estimator.early_stopping:
        data, validation = hold_out_examples(estimator, data, rng)
    model, problem = new_problem(estimator, settings, data)
    problem = problem.centred()
    if settings.solver != "online":  # Its state must suit the batches that partial_fit may bring.
        problem = screened(problem)
    require_room_for_weights(problem, settings.solver)
    score = validation and validator(estimator, model, problem, data.inputs.columns, *validation)
    key = _data_key(estimator, model, problem, data.inputs) if settings.keeps_state else ""

    outcomes = []
    for each in _starts(estimator, model, problem, data.inputs, start, key, rng):
        stopping = score and EarlyStopping(score, estimator.n_iter_no_change)
        monitor = Monitor(settings.tol, settings.max_iter, bool(estimator.verbose), stopping)
        with contextlib.closing(monitor):
            outcomes.append((monitor, solve(problem, settings.solver, monitor, rng, each)))
        outcomes = [min(outcomes, key=lambda outcome: outcome[0].objective)]
    monitor, state = outcomes[0]

    solution = make_solution(estimator, model, data.inputs.columns, problem, monitor)
    if state.online is not None and validation is None:
        solution = solution._replace(online_state=vars(state.online))
    if settings.keeps_state:
        target = problem.examples.target
        blocks = state.blocks and SolvedBlocks(state.blocks, problem.beta, settings.C, target)
        solution = solution._replace(solver_state=(key, blocks, state.curvature))
    return solution


def train_online(
    estimator: Estimator, settings: Settings, data: Data, start: Solution | None
) -> Solution:
    """Take one online pass over a batch of new examples."""
    model, problem = new_problem(estimator, settings, data, start and start.model)
    require_room_for_weights(problem, settings.solver)
    if start is None:
        problem, state = resume_stream(problem, np.zeros(problem.shape), None, 0)
        if model.n_hidden > 1:
            state = start_online(problem, random_weights(problem, make_rng(estimator)), clock=1.0)
    else:
        earlier = _online_so_far(estimator, model, problem, data.inputs, start)
        problem, state = resume_stream(problem, *earlier, start.model.n_examples_seen)
    loss, _ = run_pass(problem, state, problem.active, ticks=False)
    weights, monitor = mean_weights(problem, state), Monitor(settings.tol, 1)
    penalty = problem.penalty(weights) if problem.loss.is_penalized else 0.0
    monitor.offer(weights, float(loss) + penalty)
    monitor.end_pass(weights, (monitor.objective, np.inf))
    solution = make_solution(estimator, model, data.inputs.columns, problem, monitor)
    return solution._replace(online_state=vars(state), warning="")


def make_rng(estimator: Estimator) -> np.random.Generator:
    return np.random.default_rng(check_random_state(estimator.random_state).randint(2**31 - 1))


def make_solution(
    estimator: Estimator, model: Model, columns: Columns, problem: Objective, monitor: Monitor
) -> Solution:
    """Give a model the weights that a monitor holds."""
    weights, objective = monitor.weights, monitor.objective
    if monitor.early_stopping is not None and monitor.early_stopping.weights is not None:
        weights = monitor.early_stopping.weights
        objective = problem(weights)
    slack = 0.0
    if problem.beta > model.beta:
        # The soft maximum that was asked for exceeds the maximum by log |Y| / beta at most.
        slack = problem.statistics.node_weight * math.log(problem.shape[1]) / model.beta
    report: dict[str, Any] = {"objective_": objective + slack, "n_iter_": monitor.n_iter}
    report["history_"] = monitor.history()
    if monitor.is_convex:
        report["dual_gap_"] = monitor.gap_of(objective) + slack
    is_proved = monitor.is_convex and model.is_exact and monitor.has_converged
    return Solution(
        from_table(estimator, model, problem, weights),
        columns,
        report,
        is_optimal=is_proved and monitor.early_stopping is None,
        warning=_describe_failure(problem, monitor),
    )


def _describe_failure(problem: Objective, monitor: Monitor) -> str:
    if monitor.has_converged or monitor.has_stopped_early or problem.loss.is_online_rule:
        return ""
    state = f"the objective, {monitor.objective:.6g}, still falling"
    if monitor.is_convex:
        state = f"a duality gap of {monitor.gap:.3g}, where tol asks for {monitor.target:.3g}"
    remedy = "Raise max_iter or tol, lower C, or scale the features."
    if monitor.n_iter < monitor.max_iter:
        remedy = "It can get no further; raise tol, scale the features, or use solver='auto'."
    return f"The solver stopped after {monitor.n_iter} iterations with {state}. {remedy}"


# Going on from an earlier fit


def _data_key(estimator: Estimator, model: Model, problem: Problem, inputs: Inputs) -> str:
    """Hash all that the dual variables depend on."""
    own = [getattr(model, name, None) for name in ("transition_mask", "inference")]
    _, scorer, target, _ = problem.examples
    parts = scorer.offsets, scorer.pair_offsets, target.gold, problem.active, inputs.layout
    try:
        return str(joblib.hash((own, estimator.fit_intercept, model.signature(), parts)))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return uuid.uuid4().hex  # A user's own examples need not pickle.


def _carried_over(old: Model, n_features: int, model: Model, inputs: Inputs) -> Model:
    """Return a new model with the weights of an old one, which had so many features."""
    old.check_shapes()
    if inputs.moved is None:
        return model.with_weights_of(old.unpruned(n_features))
    return model.with_weights_of(old.moved(inputs.moved, inputs.columns.n_features))


def _starts(
    estimator: Estimator,
    model: Model,
    problem: Problem,
    inputs: Inputs,
    start: Solution | None,
    key: str,
    rng: np.random.Generator,
) -> Iterator[Start]:
    weights = None
    if start is not None and start.model.signature() == model.signature():
        with contextlib.suppress(ValueError):  # They are for other features.
            old = _carried_over(start.model, start.columns.n_features, model, inputs)
            weights = problem.penalty.project(to_table(estimator, old, problem))
    if start is not None and weights is not None:
        old_key, solved, curvature = start.solver_state or (None, None, None)
        is_same = problem.is_convex and old_key == key
        blocks = solved.carry_over(problem) if is_same and solved else None
        still_fits = is_same and curvature and len(curvature.prior) == weights.size
        yield Start(weights, blocks, True, curvature if still_fits else None)
    else:
        # From equal weights, the hidden states of a label would never come apart.
        yield Start(random_weights(problem, rng) if model.n_hidden > 1 else None)
    for _ in range(estimator.n_init - 1 if problem.is_hidden else 0):
        # Random pair weights too, since hidden nodes may have no features to tell labels apart.
        yield Start(random_weights(problem, rng, of_pairs=1.0))


def _online_so_far(
    estimator: Estimator, model: Model, problem: Problem, inputs: Inputs, start: Solution
) -> tuple[Floats, OnlineState | None]:
    """Return the weights and a copy of ``partial_fit``'s state, with rows for new features."""

    def carry_over(old: Model) -> Model:
        return _carried_over(old, start.columns.n_features, model, inputs)

    def extend(table: Floats) -> Floats:
        if inputs.moved is None:
            return np.array(table, order="C")
        old = estimator._unpack(start.model, WeightBlocks.of_table(table, model, problem))
        return estimator._pack(carry_over(old)).table()

    weights = to_table(estimator, carry_over(start.model), problem)
    if start.online_state is None or start.model.loss_name != model.loss_name:
        return weights, None
    state = OnlineState(**start.online_state)
    means = np.zeros(state.table.shape)
    means[: len(state.means), 0] = state.means
    table, lag, means = map(extend, (state.table, state.lag, means))
    means = means[: problem.examples.scorer.features.n_features, 0].copy()
    return weights, dataclasses.replace(state, table=table, lag=lag, means=means)
