"""Training, the same for every structure."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, check_random_state

from sksoftmargin._data.cost_matrix import cost_matrix
from sksoftmargin._data.labels import MAX_LABELS, Observations, check_class_count, observe
from sksoftmargin._data.weights import check_weights
from sksoftmargin._estimators.model import Inputs, StructuredModel
from sksoftmargin._examples import Examples
from sksoftmargin._losses import LOSSES
from sksoftmargin._penalty import Penalty
from sksoftmargin._problem import Problem
from sksoftmargin._settings import Settings, check_option, check_settings, count_threads
from sksoftmargin._solvers.monitor import EarlyStopping, Monitor
from sksoftmargin._solvers.online import OnlineState, mean_weights, run_pass, start_online
from sksoftmargin._solvers.solve import Start, random_weights, require_room_for_weights, solve
from sksoftmargin._solvers.warm import SolvedBlocks, carry_over
from sksoftmargin._typing import Array, Floats

_FIT_ONLY = "dual_gap_", "_solved", "_online"


class StructuredLearner(StructuredModel):
    """Adds fitting to a model. Each estimator's signature lists the parameters used here."""

    _hides_instances = False

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Set an attribute for each of the ``locals()`` of ``__init__``."""
        vars(self).update((name, value) for name, value in arguments.items() if name != "self")

    def _bias(self) -> float:
        return float(self.fit_intercept)

    def _weigh(self, weight: Floats, inputs: Inputs, observations: Observations) -> Floats:
        """Return the examples' weights with whatever the estimator multiplies them by."""
        return weight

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
        with _restored_on_failure(self):
            is_warm = self.warm_start and self.__sklearn_is_fitted__()
            previous = _shallow_copy(self) if is_warm else None
            inputs = self._read_X(X, reset=True, grow=is_warm)
            observations, y = self._read_y(y, inputs, None)
            weight = check_weights(sample_weight, len(inputs.offsets) - 1, self._example_name)
            if (X_val is None) != (y_val is None):
                raise ValueError("X_val and y_val must be given together.")
            if X_val is None and self.early_stopping:
                held_out = self._held_out(weight, rng)
                X_val, y_val = _safe_indexing(inputs.source, held_out), _safe_indexing(y, held_out)
                weight[held_out] = 0.0
            problem = self._training_problem(settings, inputs, observations, weight, reset=True)
            validation = None if X_val is None else self._validation(problem, X_val, y_val)

            key = self._warm_key(problem, inputs) if self.warm_start else None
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
        with _restored_on_failure(self):
            previous = _shallow_copy(self) if self.__sklearn_is_fitted__() else None
            inputs = self._read_X(X, reset=previous is None, grow=True)
            observations, _ = self._read_y(y, inputs, self._stream_classes(classes))
            weight = check_weights(sample_weight, len(inputs.offsets) - 1, self._example_name)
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

    def example_losses(self, X: Any, y: Any, loss: str | None = None) -> Floats:
        """Compute a loss on each example, at the fitted weights and the present beta and cost.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : labels
            Their labels.
        loss : str, default=None
            Any of the seven losses; by default the estimator's own.

        Returns
        -------
        ndarray of shape (n_examples,)
            The losses, without weights or penalty.
        """
        problem, weights = self._fitted_problem(X, y, loss)
        return problem.losses(weights)

    def _posterior(self, X: Any, y: Any) -> tuple[Floats, Array]:
        """Return the nodes' marginals under exp(beta (s + D)), by label, and the offsets."""
        problem, weights = self._fitted_problem(X, y, None)
        nodes = problem.posterior(weights, problem.beta, problem.examples.cost).nodes
        return self._by_label(nodes).sum(axis=-1), problem.examples.offsets

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _make_problem(
        self,
        settings: Settings,
        inputs: Inputs,
        observations: Observations,
        weight: Floats,
        cost: Floats,
    ) -> Problem:
        loss = settings.loss
        examples = Examples(
            tokens=inputs.tokens._replace(bias=self._bias()),
            offsets=inputs.offsets,
            weight=weight,
            gold=observations.codes,
            observed=observations.codes,
            cost=observations.costs(cost * loss.uses_cost, self._n_hidden),
            clamp=observations.clamp(self._n_hidden),
        )
        if not loss.clamps:
            examples.clamp[:] = 0.0
        structure = self._structure(inputs)
        penalty = Penalty(settings.C, settings.l1_ratio, structure.pair_floor)
        is_hidden = observations.is_partial or self._n_hidden > 1 or self._hides_instances
        n_threads = count_threads(self.n_jobs)
        return Problem(structure, examples, loss, settings.beta, penalty, is_hidden, n_threads)

    def _training_problem(
        self,
        settings: Settings,
        inputs: Inputs,
        observations: Observations,
        weight: Floats,
        reset: bool,
    ) -> Problem:
        check_class_count(observations.classes)
        if len(observations.classes) * self.n_hidden_states > MAX_LABELS:
            raise ValueError(f"Labels times n_hidden_states may be at most {MAX_LABELS:,}.")
        if not reset and self.n_hidden_states != self._n_hidden:
            raise ValueError("n_hidden_states cannot change between calls to partial_fit.")
        self.classes_, self._n_hidden = observations.classes, int(self.n_hidden_states)
        self._beta, self._loss_name = settings.beta, settings.loss.name
        counts = observations.counts(np.repeat(weight, np.diff(inputs.offsets)))
        self._counts: Floats = counts if reset else self._counts + counts
        self.cost_ = cost_matrix(self.cost, self.classes_, self._counts)
        needs_cost = settings.loss.uses_cost and (
            settings.beta == np.inf or not settings.loss.clamps
        )
        if needs_cost and not self.cost_.any():
            raise ValueError(
                f"loss={self.loss!r} with beta={self.beta} learns nothing from a cost of zero; "
                "give a cost, or use loss='log_likelihood' with a finite beta."
            )
        self._prepare_structure(inputs, observations, reset)
        self._check_observations(inputs.offsets, observations, "y")
        weight = self._weigh(weight, inputs, observations)
        problem = self._make_problem(settings, inputs, observations, weight, self.cost_)
        if not len(problem.active):
            raise ValueError(f"Every {self._example_name} is empty or has a weight of zero.")
        require_room_for_weights(problem)
        return problem

    def _fitted_problem(self, X: Any, y: Any, loss: str | None) -> tuple[Problem, Floats]:
        self._require_fitted()
        probe = _shallow_copy(self)
        probe.loss = self.loss if loss is None else check_option(loss, "loss", LOSSES)
        probe.solver, probe.decoder, probe.l1_ratio = "auto", "map", 0.0
        inputs = self._read_X(X)
        observations, _ = self._read_y(y, inputs, self.classes_)
        self._check_observations(inputs.offsets, observations, "y")
        cost = cost_matrix(self.cost, self.classes_, self._counts)
        weight = np.ones(len(inputs.offsets) - 1)
        problem = self._make_problem(check_settings(probe), inputs, observations, weight, cost)
        return problem, self._get_weights(self._bias())

    def _held_out(self, weight: Floats, rng: np.random.Generator) -> Array:
        candidates = rng.permutation(np.flatnonzero(weight))
        if len(candidates) < 2:
            raise ValueError(f"early_stopping needs more than one {self._example_name}.")
        count = np.clip(round(self.validation_fraction * len(candidates)), 1, len(candidates) - 1)
        return np.sort(candidates[:count])

    def _validation(self, problem: Problem, X_val: Any, y_val: Any) -> Callable[[Floats], float]:
        """Return a function that scores weights on the held-out data."""
        inputs = self._read_X(X_val)
        y_val = list(y_val) if isinstance(y_val, Iterator) else y_val
        scorer, candidate = check_scoring(self, self.scoring), _shallow_copy(self)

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
        key: str | None,
        rng: np.random.Generator,
    ) -> Iterator[Start]:
        weights = None if previous is None else self._earlier_weights(problem, inputs, previous)
        if weights is not None:
            earlier_key, solved = getattr(previous, "_solved", (None, None))
            is_reusable = problem.is_convex and earlier_key == key
            yield Start(weights, carry_over(solved, problem) if is_reusable else None, is_warm=True)
        else:
            # From equal weights, the hidden states of a label would never come apart.
            yield Start(random_weights(problem, rng) if self._n_hidden > 1 else None)
        for _ in range(self.n_init - 1 if problem.is_hidden else 0):
            yield Start(random_weights(problem, rng))

    def _stream_classes(self, classes: ArrayLike | None) -> Array | None:
        known = self.classes_ if self.__sklearn_is_fitted__() else None
        if classes is None:
            return known
        given = observe(list(classes), "position {}".format, name="classes").classes  # type: ignore[arg-type]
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
        nodes_per_example = inputs.offsets[-1] / len(problem.active)
        return start_online(problem, weights, 1.0, int(previous._counts.sum() / nodes_per_example))

    def _store_result(self, problem: Problem, monitor: Monitor) -> None:
        weights, objective = monitor.weights, monitor.objective
        if monitor.early_stopping is not None and monitor.early_stopping.weights is not None:
            weights = monitor.early_stopping.weights
            objective = problem.objective(weights)
        for name in _FIT_ONLY:
            vars(self).pop(name, None)
        self._set_weights(weights, problem.examples.tokens)
        self.objective_, self.n_iter_, self.history_ = objective, monitor.n_iter, monitor.history()
        if monitor.is_convex:
            self.dual_gap_ = monitor.gap_of(objective)


Estimator = TypeVar("Estimator")


def _shallow_copy(estimator: Estimator) -> Estimator:
    """Unlike copy.copy, keep what is not saved."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin


@contextlib.contextmanager
def _restored_on_failure(estimator: Any) -> Iterator[None]:
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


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
