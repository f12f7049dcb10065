"""The estimator seam: the one base of all estimators."""

import contextlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.parameters import check_number, check_option, count_threads
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators import training
from sksoftmargin._estimators.cost_matrix import cost_matrix
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.saving import SavedEstimator
from sksoftmargin._estimators.settings import Settings, has_temperature
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.prediction import ScoredExamples, node_scores
from sksoftmargin._inference.scorer import PairScorer, SharedPairs
from sksoftmargin._input.labels import MAX_LABELS, Observations, check_class_count
from sksoftmargin._input.node_features import NodeFeatures
from sksoftmargin._input.sample_costs import cost_sums, mean_costs, stack_cost_tables
from sksoftmargin._input.weights import check_weights
from sksoftmargin._objective.target import NodeCosts, Target
from sksoftmargin.costs import EntityErrors

# Beyond this beta * cost, the scores tell the margin and next to nothing of the probabilities.
_MAX_PROBABLE_SHARPNESS = 20


Term = tuple[int | None, Any, str, float]  # a position, its state, a name and a score


class Outline(NamedTuple):
    """An output for one example, as far as the model must say how it is scored."""

    prediction: Any
    states: dict[int, int]  # at each position that takes part, a row of ``_state_weights``
    terms: list[Term]  # those that are not a node's own


def has_probabilities(model: Any) -> bool:
    """Whether a model, or the one that fitting would give, has a finite temperature."""
    is_finite = model._beta < np.inf if hasattr(model, "_beta") else has_temperature(model)
    if not is_finite:
        raise AttributeError(
            "There are no probabilities at beta=inf, nor for max-margin, the perceptron or MIRA. "
            "CalibratedTagger and scikit-learn's CalibratedClassifierCV supply them."
        )
    return True


class BaseStructuredEstimator(SavedEstimator, BaseEstimator, ABC):
    """Holds the parameters, and fits, scores and saves.

    A model supplies how X and y are read, its structure, scorer and target, and how the table of
    weights appears as fitted attributes. The defaults suit nodes that take labels, with no pairs.
    """

    _nouns = Nouns()
    _takes_entity_errors = False
    _decoders: tuple[str, ...] = ("map", "min_cost")
    # What a model that lacks these parameters does.
    n_hidden_states = n_init = 1
    early_stopping, validation_fraction, n_iter_no_change, scoring = False, 0.1, 5, None

    classes_: Array
    cost_: Floats
    coef_: Floats
    intercept_: Floats
    _beta: float
    _loss_name: str
    _n_hidden: int
    _counts: Floats  # how often each label has occurred in training, by weight
    _order: list[Any] | None = None  # of the labels, if y was an ordered categorical
    _n_examples_seen: int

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
        with self._restored_on_failure():
            training.fit(self, X, y, sample_weight, X_val, y_val, sample_cost)
        return self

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
        sample_cost : array-like of shape (n_examples, n_classes) or list of arrays, default=None
            Each example's own costs, as in :meth:`fit`.

        Returns
        -------
        self
            The updated estimator. ``objective_`` is the loss met on this batch plus the penalty.
        """
        with self._restored_on_failure():
            training.partial_fit(self, X, y, classes, sample_weight, sample_cost)
        return self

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
        problem, weights = training.fitted_problem(self, X, y, loss, sample_cost)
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
        self._require_fitted()
        used = self._zero_small_weights(check_number(threshold, "threshold"))
        self._keep_features(used)
        self.coef_ = np.asfortranarray(self.coef_[..., used])
        self._forget("_solved", "_online")
        return self

    # Reading X and y

    @abstractmethod
    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        """Check and pack X. ``reset`` forgets the features seen so far; ``grow`` admits more."""

    @abstractmethod
    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None) -> tuple[Observations, Any]:
        """Return what is observed at each node, and y in a form that can be indexed."""

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, *, reset: bool, grow: bool
    ) -> tuple[Inputs, Observations, Any, Floats]:
        inputs = self._read_X(X, reset=reset, grow=grow)
        observations, y = self._read_y(y, inputs, classes)
        weight = check_weights(sample_weight, len(inputs.offsets) - 1, self._nouns.example)
        return inputs, observations, y, weight

    def _stream_classes(self, classes: Any) -> Any:
        """Check the ``classes`` of ``partial_fit``, and return them for ``_read_training_data``."""
        return training.stream_classes(self, classes)

    def _read_sample_cost(
        self, sample_cost: Any, offsets: Ints, observations: Observations
    ) -> Floats:
        """Return a row of costs for each node."""
        return stack_cost_tables(sample_cost, offsets, observations.classes, self._nouns)

    def _check_observations(self, offsets: Ints, observations: Observations, name: str) -> None:
        """Refuse observations that no labelling of the structure fits."""

    def _learn_labels(
        self, inputs: Inputs, observations: Observations, weight: Floats, reset: bool
    ) -> Floats:
        """Note the labels and their cost. Return the examples' weights, with any class weights."""
        check_class_count(observations.classes)
        if isinstance(self.cost, EntityErrors) and not self._takes_entity_errors:
            raise ValueError(
                f"EntityErrors is a cost for ChainSoftmaxMarginTagger, not {type(self).__name__}. "
                "PrecisionRecall charges for false and missed labels one by one."
            )
        if len(observations.classes) * self.n_hidden_states > MAX_LABELS:
            raise ValueError(f"Labels times n_hidden_states may be at most {MAX_LABELS:,}.")
        if not reset and self.n_hidden_states != self._n_hidden:
            raise ValueError("n_hidden_states cannot change between calls to partial_fit.")
        self._labels, self._n_hidden = observations.classes, int(self.n_hidden_states)
        if reset or observations.order:
            self._order = observations.order
        label_weights = self._label_weights(weight, np.diff(inputs.offsets))
        counts_before = np.zeros(len(self._labels)) if reset else self._counts
        self._counts = counts_before + observations.counts(label_weights)
        if observations.node_costs is None:
            self.cost_ = self._present_cost()
        else:
            sums = cost_sums(observations.node_costs, observations, label_weights)
            sums += 0.0 if reset else counts_before[:, np.newaxis] * self.cost_
            self.cost_ = mean_costs(sums, self._counts)
        return weight

    def _present_cost(self) -> Any:
        """Return the ``cost`` parameter as ``_target`` takes it."""
        return cost_matrix(self.cost, self._labels, self._counts, self._order)

    def _label_weights(self, weight: Floats, lengths: Ints) -> Floats:
        """Return how much each node's label counts."""
        return np.repeat(weight, lengths)

    @property
    def _labels(self) -> Array:
        """The labels that a node can take."""
        return self.classes_

    @_labels.setter
    def _labels(self, labels: Array) -> None:
        self.classes_ = labels

    @property
    def _n_states(self) -> int:
        return len(self._labels) * self._n_hidden

    # The structure, the scorer and the target

    def _learn_structure(self, inputs: Inputs, largest_cost: float, reset: bool) -> None:
        """Learn from the training data whatever ``_structures`` needs."""

    @abstractmethod
    def _structures(self, inputs: Inputs) -> tuple[Structure, ...]:
        """Return the structure of these examples, and any others for those that it declines."""

    def _training_structure(
        self, inputs: Inputs, settings: Settings, target: Target
    ) -> tuple[Structure, float]:
        """Return the structure to train with, and the beta at which to train it."""
        return self._structures(inputs)[0], settings.beta

    def _node_features(self, inputs: Inputs) -> NodeFeatures:
        return inputs.features._replace(bias=float(self.fit_intercept))

    def _pair_scorer(self, inputs: Inputs) -> PairScorer:
        return SharedPairs.of_shape(0, self._n_states)

    def _target(self, inputs: Inputs, observations: Observations, cost: Floats) -> Target:
        codes, n_hidden = observations.codes, self._n_hidden
        clamp = observations.clamp(n_hidden)
        if observations.node_costs is None:
            costs = observations.costs(cost, n_hidden)
            return NodeCosts(inputs.offsets, codes, codes, costs, clamp)
        costs, own_rows = observations.node_costs, np.arange(len(codes), dtype=codes.dtype)
        return NodeCosts(inputs.offsets, codes, own_rows, costs.repeat(n_hidden, 1), clamp[codes])

    def _is_hidden(self, observations: Observations) -> bool:
        return observations.is_partial or self._n_hidden > 1

    # The fitted attributes

    def _weights_key(self) -> Any:
        """Return what two fits must agree on, beside their features, to share weights."""
        return self._labels.tolist(), self._n_hidden

    def _get_pair_weights(self) -> Floats:
        return np.empty((0, self._n_states))

    def _set_pair_weights(self, pair_weights: Floats) -> None:
        pass

    def _get_node_weights(self) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts, with one row for each state."""
        return self.coef_, self.intercept_

    def _set_node_weights(self, coef: Floats, intercept: Floats) -> None:
        self.coef_, self.intercept_ = coef, intercept

    def _get_weights(self, bias: float) -> Floats:
        """Return the fitted weights as the solvers' table."""
        coef, intercept = self._get_node_weights()
        constant = intercept if bias else np.zeros(len(coef))
        rows = [self._unpruned(coef).T, constant, self._checked_pair_weights(coef, intercept)]
        return np.ascontiguousarray(np.vstack(rows), np.float64)

    def _set_weights(self, table: Floats, features: NodeFeatures) -> None:
        n_features = features.n_features
        self._forget("kept_features_")
        self._set_node_weights(table[:n_features].T, table[n_features].copy())
        self._set_pair_weights(table[n_features + 1 :].copy())

    def _checked_pair_weights(self, coef: Floats, intercept: Floats) -> Floats:
        """The fitted arrays can be assigned to, and the kernels index them without looking."""
        pair_weights, n_states = self._get_pair_weights(), self._n_states
        if np.ndim(coef) != 2 or {len(coef), np.size(intercept), pair_weights.shape[1]} != {
            n_states
        }:
            raise ValueError("The shapes of the fitted arrays do not agree in their labels.")
        return pair_weights

    def _finish_fit(self) -> None:
        """Add any attributes that follow from the others."""

    def _with_new_features(self, table: Floats, inputs: Inputs) -> Floats:
        """Return a copy of a table like the weights, with rows of zeros for added features."""
        if inputs.moved is None:
            return np.array(table, order="C")
        rows = np.zeros((inputs.features.n_features, table.shape[1]))
        rows[inputs.moved] = table[: len(inputs.moved)]
        return np.vstack([rows, table[len(inputs.moved) :]])

    def _zero_small_weights(self, threshold: float) -> Array:
        """Return which columns of ``coef_`` belong to features that still have a weight."""
        if threshold:
            self.coef_ = np.where(np.abs(self.coef_) <= threshold, 0.0, self.coef_)
        return np.asarray(np.atleast_2d(self.coef_).any(axis=0))

    def _keep_features(self, used: Array) -> None:
        self.kept_features_: Ints = getattr(self, "kept_features_", np.arange(len(used)))[used]

    def _unprune(self) -> None:
        self.coef_ = self._unpruned(self.coef_)
        self._forget("kept_features_")

    def _unpruned(self, coef: Floats) -> Floats:
        if not hasattr(self, "kept_features_"):
            return coef
        full = np.zeros((*coef.shape[:-1], self.n_features_in_))
        full[..., self.kept_features_] = coef
        return full

    def _state_names(self) -> list[Any]:
        """Return the labels, or ``(label, hidden state)`` if there are several of those."""
        labels: list[Any] = self.classes_.tolist()
        return labels if self._n_hidden == 1 else list(product(labels, range(self._n_hidden)))

    def _state_weights(self) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts that are shown for ``_state_names``."""
        return self.coef_, self.intercept_

    @abstractmethod
    def _explain(self, example: Any, y: Any) -> Outline:
        """Outline the score of the output y, for an X with one example."""

    # Prediction

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _require_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes as long as tagging a sentence.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _used_features(self, inputs: Inputs) -> NodeFeatures:
        """Return the features that ``coef_`` has columns for."""
        features, n_columns = inputs.features, np.shape(self.coef_)[-1]
        if hasattr(self, "kept_features_"):
            features = features.select(self.kept_features_)
        if inputs.offsets[-1] and n_columns != features.n_features:
            raise ValueError(f"coef_ has {n_columns} columns for {features.n_features} features.")
        return features

    def _node_scores(self, inputs: Inputs, n_threads: int) -> tuple[Floats, Floats]:
        """Return the scores of all nodes, and the pair weights."""
        coef, intercept = self._get_node_weights()
        pair_weights = self._checked_pair_weights(coef, intercept)
        scores = node_scores(self._used_features(inputs), inputs.offsets, coef, n_threads)
        scores += intercept
        return scores, pair_weights

    def _scored(self, X: Any) -> ScoredExamples:
        self._require_fitted()
        return self._score_inputs(self._read_X(X))

    def _score_inputs(self, inputs: Inputs) -> ScoredExamples:
        n_threads, pair_scorer = count_threads(self.n_jobs), self._pair_scorer(inputs)
        scores, pair_weights = self._node_scores(inputs, n_threads)
        if pair_weights.shape != pair_scorer.floor.shape:
            raise ValueError("The shapes of the fitted arrays do not agree in their labels.")
        for name, values in ("coef_ or intercept_", scores), ("A weight of pairs", pair_weights):
            if not values.max(initial=0.0) < np.inf:
                raise ValueError(f"{name} holds NaN or infinity, so there are no scores.")
        structures = self._structures(inputs)
        tables = inputs.offsets, scores, pair_weights
        return ScoredExamples(
            structures[0], pair_scorer, *tables, n_threads, structures[1:], self._nouns.example
        )

    def _posterior(self, X: Any, y: Any, sample_cost: Any) -> tuple[Floats, Ints]:
        """Return the nodes' marginals under exp(beta (s + D)), by label, and the offsets."""
        problem, weights = training.fitted_problem(self, X, y, None, sample_cost)
        nodes = problem.posterior(weights, problem.beta)
        return self._by_label(nodes).sum(axis=-1), problem.examples.scorer.offsets

    def _by_label(self, by_state: Array) -> Array:
        """Split a last axis of states into labels and their hidden states."""
        return by_state.reshape(*by_state.shape[:-1], len(self._labels), self._n_hidden)

    def _decoder(self) -> str:
        decoder = check_option(self.decoder, "decoder", self._decoders)
        if decoder != "map" and self._beta == np.inf:
            raise ValueError(f"decoder={decoder!r} needs predict_proba, which this model lacks.")
        return decoder

    def _minimizes_cost(self) -> bool:
        return self._decoder() == "min_cost"

    def _decision_cost(self) -> Floats:
        return self.cost_ if self.cost_.any() else 1 - np.eye(len(self.cost_))

    def _warn_if_too_sharp(self, largest_cost: float) -> None:
        sharpness = self._beta * largest_cost
        if self._loss_name == "softmax_margin" and sharpness > _MAX_PROBABLE_SHARPNESS:
            warnings.warn(
                f"beta times the largest cost is {sharpness:.4g}, which is too large for "
                "probabilities, and so for decoder='min_cost'. Divide the costs by a common factor "
                "or lower beta until the product is about 5, train with loss='log_likelihood', "
                "or calibrate the model.",
                stacklevel=4,
            )

    # Plumbing

    def _forget(self, *attributes: str) -> None:
        for attribute in attributes:
            self.__dict__.pop(attribute, None)

    def _shallow_copy(self) -> Self:
        """Unlike copy.copy, keep what is not saved."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @contextlib.contextmanager
    def _restored_on_failure(self) -> Iterator[None]:
        """Undo the assignments of a block that raises. It must not change arrays in place."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
