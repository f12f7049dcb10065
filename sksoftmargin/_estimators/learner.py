"""Training, the same for every structure."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from sksoftmargin._data.indexing import safe_indexing
from sksoftmargin._data.labels import Observations, observe
from sksoftmargin._data.weights import check_weights
from sksoftmargin._estimators.model import Inputs
from sksoftmargin._estimators.objective import StructuredObjective, require_shape
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.dual.warm import SolvedBlocks, carry_over
from sksoftmargin._solvers.monitor import EarlyStopping, Monitor
from sksoftmargin._solvers.online import OnlineState, mean_weights, run_pass, start_online
from sksoftmargin._solvers.solve import Start, random_weights, solve
from sksoftmargin._utils.typing import Array, Floats, Ints


class StructuredLearner(StructuredObjective):
    """Adds fitting, at once or batch by batch."""

    _solved: tuple[str, SolvedBlocks]  # the dual variables of the last fit, with their key
    _online: dict[str, Any]  # the fields of an OnlineState

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Set an attribute for each of the ``locals()`` of ``__init__``."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : examples
            The training examples, in a form that the class describes.
        y : labels
            Their labels.
        sample_weight : array-like of shape (n_examples,), default=None
            How many times each example counts.
        X_val : examples, default=None
            Held-out examples for early stopping.
        y_val : labels, default=None
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings, rng = check_settings(self), self._rng()
        with self._restored_on_failure():
            is_warm = self.warm_start and self.__sklearn_is_fitted__()
            previous = self._shallow_copy() if is_warm else None
            inputs = self._read_X(X, reset=True, grow=is_warm)
            observations, y = self._read_y(y, inputs, None)
            weight = check_weights(sample_weight, len(inputs.offsets) - 1, self._nouns.example)
            if (X_val is None) != (y_val is None):
                raise ValueError("X_val and y_val must be given together.")
            if X_val is None and self.early_stopping:
                held_out = self._held_out(weight, inputs.offsets, observations, rng)
                X_val, y_val = safe_indexing(inputs.source, held_out), safe_indexing(y, held_out)
                weight[held_out] = 0.0
            problem = self._training_problem(settings, inputs, observations, weight, reset=True)
            validation = None if X_val is None else self._validation(problem, X_val, y_val)

            key = self._warm_key(problem, inputs) if self.warm_start else ""
            outcomes = []
            for start in self._starts(problem, inputs, previous, key, rng):
                stopping = validation and EarlyStopping(validation, self.n_iter_no_change)
                monitor = Monitor(settings.tol, settings.max_iter, bool(self.verbose), stopping)
                with contextlib.closing(monitor):
                    outcomes.append((monitor, solve(problem, settings.solver, monitor, rng, start)))
                outcomes = [min(outcomes, key=lambda outcome: outcome[0].objective)]
            monitor, leftovers = outcomes[0]

            self._store_result(problem, monitor)
            if leftovers.online is not None and validation is None:
                self._online = vars(leftovers.online)
            if leftovers.blocks is not None and self.warm_start:
                cost = problem.examples.cost
                self._solved = key, SolvedBlocks(leftovers.blocks, problem.beta, settings.C, cost)
            _warn_unless_converged(problem, monitor)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Take one online pass over a batch, going on from the present model if there is one.

        Every example counts as new: the penalty weighs ``1 / C`` against the sum of the losses of
        all examples so far, as in ``fit``. Feature dicts may bring new features.

        Parameters
        ----------
        X : examples
            A batch of examples, in a form that the class describes.
        y : labels
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            All labels, for the first call. By default they are those of the first batch.
        sample_weight : array-like of shape (n_examples,), default=None
            How many times each example counts.

        Returns
        -------
        self
            The updated estimator. ``objective_`` is the loss met on this batch plus the penalty.
        """
        settings = check_settings(self, streams=True)
        with self._restored_on_failure():
            previous = self._shallow_copy() if self.__sklearn_is_fitted__() else None
            inputs = self._read_X(X, reset=previous is None, grow=True)
            observations, _ = self._read_y(y, inputs, self._stream_classes(classes))
            weight = check_weights(sample_weight, len(inputs.offsets) - 1, self._nouns.example)
            problem = self._training_problem(settings, inputs, observations, weight, not previous)
            state = self._online_state(problem, inputs, previous)
            loss, _ = run_pass(problem, state, problem.active, ticks=False)
            weights = mean_weights(problem, state)
            monitor = Monitor(settings.tol, 1)
            penalty = problem.penalty(weights) if problem.loss.is_penalized else 0.0
            monitor.offer(weights, float(loss) + penalty)
            monitor.end_pass(weights, (monitor.objective, np.inf))
            self._store_result(problem, monitor)
            self._online = vars(state)
        return self

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _held_out(
        self, weight: Floats, offsets: Ints, observations: Observations, rng: np.random.Generator
    ) -> Ints:
        """Draw the examples for validation, stratified by their first label."""
        candidates = rng.permutation(np.flatnonzero((weight > 0) & (np.diff(offsets) > 0)))
        if len(candidates) < 2:
            raise ValueError(f"early_stopping needs more than one {self._nouns.example}.")
        count = min(max(round(self.validation_fraction * len(candidates)), 1), len(candidates) - 1)
        by_label = candidates[np.argsort(observations.codes[offsets[candidates]], kind="stable")]
        return np.sort(by_label[(2 * np.arange(count) + 1) * len(candidates) // (2 * count)])

    def _validation(self, problem: Problem, X_val: Any, y_val: Any) -> Callable[[Floats], float]:
        """Return a function that scores weights on the held-out data."""
        inputs = self._read_X(X_val)
        y_val = list(y_val) if isinstance(y_val, Iterator) else y_val
        scorer, candidate = check_scoring(self, self.scoring), self._shallow_copy()

        def score(weights: Floats) -> float:
            candidate._set_weights(weights, problem.examples.tokens)
            return float(scorer(candidate, inputs.source, y_val))

        return score

    def _warm_key(self, problem: Problem, inputs: Inputs) -> str:
        """Hash all that the dual variables depend on."""
        parameters = self.get_params(deep=False)
        own = [parameters.get(name) for name in ("fit_intercept", "constraints", "inference")]
        examples = problem.examples
        labels = self.classes_, examples.offsets, examples.gold, problem.active
        return str(joblib.hash((own, labels, inputs.layout)))

    def _earlier_weights(self, problem: Problem, inputs: Inputs, previous: Self) -> Floats | None:
        """Return an earlier model's weights in this problem's table, if they fit it."""
        if not np.array_equal(previous.classes_, self.classes_):
            return None
        weights = _with_new_features(previous._get_weights(self._bias()), inputs)
        return problem.penalty.project(weights) if weights.shape == problem.shape else None

    def _starts(
        self,
        problem: Problem,
        inputs: Inputs,
        previous: Self | None,
        key: str,
        rng: np.random.Generator,
    ) -> Iterator[Start]:
        weights = None if previous is None else self._earlier_weights(problem, inputs, previous)
        if weights is not None:
            solved = getattr(previous, "_solved", None)
            blocks = None
            if problem.is_convex and solved is not None and solved[0] == key:
                blocks = carry_over(solved[1], problem)
            yield Start(weights, blocks, is_warm=True)
        else:
            # From equal weights, the hidden states of a label would never come apart.
            yield Start(random_weights(problem, rng) if self._n_hidden > 1 else None)
        for _ in range(self.n_init - 1 if problem.is_hidden else 0):
            yield Start(random_weights(problem, rng))

    def _stream_classes(self, classes: Any) -> Array | None:
        known = self.classes_ if self.__sklearn_is_fitted__() else None
        if classes is None:
            return known
        given = observe(list(classes), "position {}".format, name="classes").classes
        if known is not None and not np.array_equal(given, known):
            raise ValueError(f"classes={given!r} differs from the earlier classes, {known!r}.")
        return given

    def _online_state(self, problem: Problem, inputs: Inputs, previous: Self | None) -> OnlineState:
        if previous is None:
            weights = np.zeros(problem.shape)
            if self._n_hidden > 1:
                weights = random_weights(problem, self._rng())
            return start_online(problem, weights, clock=1.0)
        if hasattr(previous, "_online") and previous._loss_name == self._loss_name:
            state = OnlineState(**previous._online)
            table, lag = (_with_new_features(each, inputs) for each in (state.table, state.lag))
            return dataclasses.replace(state, table=table, lag=lag)
        # A model from a batch solver enters the mean with the weight of its training data.
        weights = _with_new_features(previous._get_weights(self._bias()), inputs)
        require_shape(weights, problem)
        return start_online(problem, weights, 1.0, previous._n_examples_seen)

    def _store_result(self, problem: Problem, monitor: Monitor) -> None:
        weights, objective = monitor.weights, monitor.objective
        if monitor.early_stopping is not None and monitor.early_stopping.weights is not None:
            weights = monitor.early_stopping.weights
            objective = problem.objective(weights)
        self._forget("dual_gap_", "_solved", "_online")
        self._set_weights(weights, problem.examples.tokens)
        self.objective_, self.n_iter_, self.history_ = objective, monitor.n_iter, monitor.history()
        if monitor.is_convex:
            self.dual_gap_ = monitor.gap_of(objective)


def _with_new_features(table: Floats, inputs: Inputs) -> Floats:
    """Return a copy of a table like the weights, with rows of zeros for added features."""
    if inputs.moved is None:
        return np.array(table, order="C")
    rows = np.zeros((inputs.tokens.n_features, table.shape[1]))
    rows[inputs.moved] = table[: len(inputs.moved)]
    return np.vstack([rows, table[len(inputs.moved) :]])


def _warn_unless_converged(problem: Problem, monitor: Monitor) -> None:
    if monitor.has_converged or monitor.has_stopped_early or problem.loss.is_online_rule:
        return
    state = f"the objective, {monitor.objective:.6g}, still falling"
    if problem.is_convex:
        state = f"a duality gap of {monitor.gap:.3g}, where tol asks for {monitor.target:.3g}"
    remedy = "Raise max_iter or tol, lower C, or scale the features."
    if monitor.n_iter < monitor.max_iter:
        remedy = "It can get no further; raise tol, scale the features, or use solver='auto'."
    message = f"The solver stopped after {monitor.n_iter} iterations with {state}. {remedy}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
