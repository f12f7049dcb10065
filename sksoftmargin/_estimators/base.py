"""The one base of all estimators."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from sksoftmargin._core.model import Model
from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.cost_matrix import cost_matrix
from sksoftmargin._estimators.data import Columns, Data, Inputs
from sksoftmargin._estimators.decoding import warn_if_too_sharp
from sksoftmargin._estimators.fitted import FittedAttributes, set_attributes
from sksoftmargin._estimators.objective import Components, WeightBlocks, fitted_problem, read_data
from sksoftmargin._estimators.scoring import checked_inputs
from sksoftmargin._estimators.settings import Settings, check_settings
from sksoftmargin._estimators.training import Solution, train, train_online
from sksoftmargin._input.labels import MAX_LABELS, check_class_count, observe
from sksoftmargin._input.sample_costs import cost_sums, mean_costs
from sksoftmargin.costs import EntityErrors

Estimator = TypeVar("Estimator", bound="BaseStructuredEstimator")
Term = tuple[int | None, Any, str, float]  # a position, its state, a name and a score


class ScoreBreakdown(NamedTuple):
    """What makes up the score of one example's output."""

    prediction: Any
    states: dict[int, int]  # at each position that takes part, one of the model's state_names
    terms: list[Term]  # those that are not a node's own


class BaseStructuredEstimator(FittedAttributes, BaseEstimator, ABC):
    """Holds the parameters, and the last model that training has returned.

    What follows is the contract of a subclass. Training and the package's tools use these names,
    the parameters and the fitted attributes, and nothing else. No hook changes the estimator.

    - ``_read_X`` and ``_read_y`` check and encode the data.
    - ``_new_model`` learns all of the model but its weights.
    - ``_components`` gives the structure, the features and the target to train with.
    - ``_pack`` and ``_unpack`` move the weights between a model and the solvers' table.
    - ``_score`` prepares the inference for prediction, and ``_explain`` takes one score apart.
    - ``_read_cost`` and ``_known_classes`` need a new body only if y is not made of classes.
    - ``_record`` is the class of the model, and ``_public_fields`` are those of its fields that
      users see. ``_decoders`` are the values of ``decoder``, and ``_nouns`` the words for errors.

    A tagger has ``_observe`` too, which encodes labellings that come without their X.
    """

    _nouns = Nouns()
    _decoders: tuple[str, ...] = ("map", "min_cost")
    # What an estimator that lacks these parameters does.
    n_hidden_states = n_init = 1
    early_stopping, validation_fraction, n_iter_no_change = False, 0.1, 5
    scoring = class_weight = None

    classes_: Array
    coef_: Floats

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
        sample_cost: Any = None,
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
        sample_cost : array-like of shape (n_examples, n_classes) or list of arrays, default=None
            What it costs to predict each class for each example, in place of ``cost``. A tagger
            takes one (n_tokens, n_classes) for each example, and a structure one (n_parts,).
            Columns are in the order of ``classes_``, or a data frame's are named after them. The
            true label costs zero. For multi-label y it is the cost of getting each label wrong.
            ``cost_`` becomes the mean for each true label; see :ref:`sample_cost`.

        Returns
        -------
        self
            The fitted estimator.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        settings, start = check_settings(self), self._solution() if self.warm_start else None
        data = read_data(self, X, y, sample_weight, sample_cost, grow=start is not None)
        validation = None if X_val is None else (X_val, y_val)
        return adopt(self, train(self, settings, data, start, validation))

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        sample_cost: Any = None,
    ) -> Self:
        """Take one online pass over a batch, going on from the present model if there is one.

        Every example counts as new: the penalty weighs ``1 / C`` against the sum of the losses of
        all examples so far, as in ``fit``. Feature dicts may bring new features. The steps see the
        features less their means in the first batch, or in the first ten examples.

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
        sample_cost : array-like of shape (n_examples, n_classes) or list of arrays, default=None
            Each example's own costs, as in :meth:`fit`.

        Returns
        -------
        self
            The updated estimator. ``objective_`` is the loss met on this batch plus the penalty.
        """
        settings, start = check_settings(self, streams=True), self._solution()
        classes = self._known_classes(classes)
        data = read_data(
            self, X, y, sample_weight, sample_cost, classes=classes, reset=start is None, grow=True
        )
        return adopt(self, train_online(self, settings, data, start))

    def example_losses(
        self, X: Any, y: Any, loss: str | None = None, *, sample_cost: Any = None
    ) -> Floats:
        """Compute a loss on each example, at the fitted weights and the present beta and cost.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : labels
            Their labels.
        loss : str, default=None
            Any of the seven losses; by default the estimator's own.
        sample_cost : array-like of shape (n_examples, n_classes) or list of arrays, default=None
            Each example's own costs, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_examples,)
            The losses, without weights or penalty.
        """
        problem, weights = fitted_problem(self, X, y, loss, sample_cost)
        return problem.losses(weights, problem.beta)

    def prune(self, threshold: float = 0.0) -> Self:
        """Drop the features whose weights are all zero, as ``l1_ratio`` makes them, in place.

        The model takes the same input, and ``coef_`` loses those columns. A model of feature
        dicts forgets their names; any other lists in ``kept_features_`` the columns of X that
        remain.

        Parameters
        ----------
        threshold : float, default=0.0
            First set to zero the weights of features that are no larger than this in magnitude.
            With 0 the predictions stay the same.

        Returns
        -------
        self
            The smaller model.
        """
        model = self.model_.without_small_weights(check_number(threshold, "threshold"))
        n_features, _, vocabulary = self.columns_
        used = model.used_features(n_features)
        if vocabulary is None:
            self.model_ = model.pruned(used)
        else:
            self.model_ = model.selected(used)
            self.columns_ = Columns.of_vocabulary(vocabulary.select(used))
        set_attributes(self, {"_solver_state": None, "_online": None})
        return self

    # The hooks

    @abstractmethod
    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        """Encode X. ``reset`` ignores the features of the last fit; ``grow`` adds to them."""

    @abstractmethod
    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None, sample_cost: Any) -> Data:
        """Encode y and any costs of its own, by the classes if they are given."""

    def _new_model(self, settings: Settings, data: Data, previous: Any) -> Any:
        """Return the model, but for its weights. ``previous`` has seen earlier batches."""
        observations, n_hidden = data.observations, int(self.n_hidden_states)
        check_class_count(observations.classes)
        if isinstance(self.cost, EntityErrors) and "entities" not in self._decoders:
            raise ValueError(
                f"EntityErrors is a cost for ChainSoftmaxMarginTagger, not {type(self).__name__}. "
                "PrecisionRecall charges for false and missed labels one by one."
            )
        if len(observations.classes) * n_hidden > MAX_LABELS:
            raise ValueError(f"Labels times n_hidden_states may be at most {MAX_LABELS:,}.")
        if previous and previous.n_hidden != n_hidden:
            raise ValueError("n_hidden_states cannot change between calls to partial_fit.")
        model = Model(
            classes=observations.classes,
            cost=None,
            n_hidden=n_hidden,
            beta=settings.beta,
            loss_name=settings.loss.name,
            decoder=self.decoder,
            counts=data.counts() + (previous.counts if previous else 0.0),
            order=observations.order or (previous and previous.order),
        )
        if observations.node_costs is None:
            return replace(model, cost=self._read_cost(model))
        sums = cost_sums(observations.node_costs, observations, data.node_weights())
        sums += previous.counts[:, np.newaxis] * previous.cost if previous else 0.0
        return replace(model, cost=mean_costs(sums, model.counts))

    @abstractmethod
    def _components(self, settings: Settings, model: Any, data: Data) -> Components:
        """Return what the objective is made of."""

    def _pack(self, model: Any) -> WeightBlocks:
        """Return the model's weights, with a column of pair weights for each state."""
        coef, intercept = model.node_weights()
        return WeightBlocks(coef, intercept, np.empty((0, model.n_states)))

    def _unpack(self, model: Any, weights: WeightBlocks) -> Any:
        """Return the model with these weights; the inverse of ``_pack``."""
        return replace(model, coef=weights.coef, intercept=weights.intercept[0])

    @abstractmethod
    def _score(self, model: Any, inputs: Inputs) -> Any:
        """Return the ``ScoredExamples`` of a model whose shapes have been checked."""

    @abstractmethod
    def _explain(self, model: Any, inputs: Inputs, y: Any) -> ScoreBreakdown:
        """Take apart the score of the output y, for inputs with one example."""

    def _read_cost(self, model: Model) -> Any:
        """Return what the ``cost`` parameter now says, for the labels of a model."""
        return cost_matrix(self.cost, model.labels, model.counts, model.order)

    def _known_classes(self, classes: Any) -> Any:
        """Return for ``_read_y`` the fitted classes, or those given to ``partial_fit``."""
        known = getattr(self, "classes_", None)
        if classes is None:
            return known
        given = observe(list(classes), "position {}".format, name="classes").classes
        if known is not None and not np.array_equal(given, known):
            raise ValueError(f"classes={given!r} differs from the earlier classes, {known!r}.")
        return given

    # What the methods share

    def _solution(self) -> Solution | None:
        if not self.__sklearn_is_fitted__():
            return None
        solver_state, online_state = vars(self).get("_solver_state"), vars(self).get("_online")
        return Solution(self.model_, self.columns_, {}, solver_state, online_state)

    def _scored(self, X: Any) -> tuple[Any, Any]:
        model, inputs = checked_inputs(self, X)
        return model, self._score(model, inputs)

    def _posterior(self, X: Any, y: Any, sample_cost: Any) -> tuple[Floats, Ints]:
        """Return the nodes' marginals under exp(beta (s + D)), by label, and the offsets."""
        problem, weights = fitted_problem(self, X, y, None, sample_cost)
        nodes = self.model_.by_label(problem.posterior(weights, problem.beta))
        return nodes.sum(axis=-1), problem.examples.scorer.offsets


def adopt(estimator: Estimator, solution: Solution) -> Estimator:
    """Make a solution the estimator's fitted attributes. Warnings come first, as they may raise."""
    if solution.warning:
        warnings.warn(solution.warning, ConvergenceWarning, stacklevel=3)
    if solution.model.decoder == "min_cost":
        warn_if_too_sharp(solution.model)
    estimator.model_, estimator.columns_ = solution.model, solution.columns
    states = {"_solver_state": solution.solver_state, "_online": solution.online_state}
    set_attributes(estimator, {"dual_gap_": None} | solution.report | states)
    return estimator
