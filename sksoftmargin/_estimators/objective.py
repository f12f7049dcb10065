"""From an estimator's parameters and data to the objective that the solvers minimise."""

from typing import Any

import numpy as np

from sksoftmargin._data.labels import MAX_LABELS, Observations, check_class_count
from sksoftmargin._estimators.cost_matrix import cost_matrix
from sksoftmargin._estimators.model import Inputs, StructuredModel
from sksoftmargin._estimators.settings import Settings, check_settings
from sksoftmargin._objective.examples import Examples
from sksoftmargin._objective.losses import LOSSES
from sksoftmargin._objective.penalty import Penalty
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.solve import require_room_for_weights
from sksoftmargin._utils.parameters import check_option, count_threads
from sksoftmargin._utils.typing import Array, Floats


class StructuredObjective(StructuredModel):
    """Adds a loss to a model. Each estimator's signature lists the parameters used here."""

    _hides_instances = False
    _counts: Floats  # how often each label has occurred in training, by weight
    _n_examples_seen: int

    def _bias(self) -> float:
        return float(self.fit_intercept)

    def _weigh(self, weight: Floats, inputs: Inputs, observations: Observations) -> Floats:
        """Return the examples' weights with whatever the estimator multiplies them by."""
        return weight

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
        lengths = np.diff(inputs.offsets)
        # A bag's label occurs once, however many instances share it.
        shares = weight / lengths if self._hides_instances else weight
        counts = observations.counts(np.repeat(shares, lengths))
        self._counts = counts if reset else self._counts + counts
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
            raise ValueError(f"Every {self._nouns.example} is empty or has a weight of zero.")
        require_room_for_weights(problem)
        self._n_examples_seen = len(problem.active) + (0 if reset else self._n_examples_seen)
        return problem

    def _fitted_problem(self, X: Any, y: Any, loss: str | None) -> tuple[Problem, Floats]:
        self._require_fitted()
        probe = self._shallow_copy()
        probe.loss = self.loss if loss is None else check_option(loss, "loss", LOSSES)
        probe.solver, probe.decoder, probe.l1_ratio = "auto", "map", 0.0
        inputs = self._read_X(X)
        observations, _ = self._read_y(y, inputs, self.classes_)
        self._check_observations(inputs.offsets, observations, "y")
        cost = cost_matrix(self.cost, self.classes_, self._counts)
        weight = np.ones(len(inputs.offsets) - 1)
        problem = self._make_problem(check_settings(probe), inputs, observations, weight, cost)
        weights = self._get_weights(self._bias())
        require_shape(weights, problem)
        return problem, weights


def require_shape(weights: Floats, problem: Problem) -> None:
    """The fitted arrays can be assigned to, and the kernels index them without looking."""
    if len(problem.active) and weights.shape != problem.shape:
        raise ValueError("The shapes of the fitted arrays do not fit the features and labels.")
