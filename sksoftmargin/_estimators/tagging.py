"""What the estimators that give a label to each node share."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.decoders import best_states, label_marginals
from sksoftmargin._core.model import Model
from sksoftmargin._core.offsets import describe_token, offsets_of, split_rows
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.base import BaseStructuredEstimator, ScoreBreakdown, Term
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.decoding import has_probabilities, recheck_decoder
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._input.frames import OrderedLabels
from sksoftmargin._input.labels import Observations, flatten_labellings, observe
from sksoftmargin._input.sample_costs import stack_cost_tables
from sksoftmargin._input.weights import check_weights
from sksoftmargin.metrics import token_accuracy_score


class BaseTagger(BaseStructuredEstimator):
    """It is no ClassifierMixin, since cross-validation would then stratify on a ragged y."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _flatten(self, y: Any, offsets: Ints, name: str) -> tuple[list[Any], list[Any]]:
        """Return a list of labels for each example, and all the labels in one list."""
        return flatten_labellings(y, offsets, name, self._nouns)

    def _observe(
        self, y: Any, offsets: Ints, classes: Array | None, name: str
    ) -> tuple[Observations, Any]:
        """Return the labellings encoded, and as lists. Errors call them by ``name``."""
        labellings, labels = self._flatten(y, offsets, name)
        place = functools.partial(describe_token, offsets, nouns=self._nouns)
        order = next((each.order for each in labellings if isinstance(each, OrderedLabels)), None)
        return observe(labels, place, classes, name)._replace(order=order), labellings

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None, sample_cost: Any) -> Data:
        observations, y = self._observe(y, inputs.offsets, classes, "y")
        if sample_cost is not None:
            known = inputs.offsets, observations.classes, self._nouns
            observations = observations._replace(node_costs=stack_cost_tables(sample_cost, *known))
        return Data(inputs, observations, y, np.ones(len(y)))

    def _check_labellings(self, model: Any, offsets: Ints, known: Observations, name: str) -> None:
        """Refuse labels that the structure's constraints rule out."""

    def _limited(self, X: Any, allowed: Any, name: str = "allowed") -> tuple[Any, Any]:
        """Return the model and the scores, with -inf for the labels that are not allowed."""
        model, scored = self._scored(X)
        if allowed is None:
            return model, scored
        observations, _ = self._observe(allowed, scored.offsets, model.classes, name)
        self._check_labellings(model, scored.offsets, observations, name)
        return model, _clamped(model, scored, observations)

    def _explain(self, model: Model, inputs: Inputs, labels: Any) -> ScoreBreakdown:
        states = self._limited(inputs, [labels], "y")[1].best()
        prediction = model.classes[states // model.n_hidden].tolist()
        terms = list(self._pair_terms(model, inputs, states))
        return ScoreBreakdown(prediction, dict(enumerate(states.tolist())), terms)

    @abstractmethod
    def _pair_terms(self, model: Any, inputs: Inputs, states: Ints) -> Iterator[Term]:
        """Yield the terms that the pairs add to the score of one example's states."""

    def predict(self, X: Any, allowed: Any = None) -> Array:
        """Predict the labelling with the highest score, or as ``decoder`` says.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_examples,)
            A list of labels for each example.
        """
        model, scored = self._limited(X, allowed)
        recheck_decoder(self, model)
        labels = model.classes[best_states(model, scored) // model.n_hidden]
        return split_rows(labels.tolist(), scored.offsets)

    def predict_states(self, X: Any, allowed: Any = None) -> Array:
        """Find the hidden states behind :meth:`predict`.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_examples,)
            A list of states for each example. State ``k * n_hidden_states + h`` is hidden state h
            of ``classes_[k]``.
        """
        model, scored = self._limited(X, allowed)
        recheck_decoder(self, model)
        states = best_states(model, scored)
        if model.n_hidden > 1 and model.decoder != "map":
            is_label = np.eye(len(model.classes), dtype=bool)
            labels = Observations(model.classes, states // model.n_hidden, is_label)
            states = _clamped(model, scored, labels).best()
        return split_rows(states.tolist(), scored.offsets)

    @available_if(has_probabilities)
    def predict_proba(self, X: Any, allowed: Any = None) -> Array:
        """Compute each token's marginals under ``exp(beta * score)``.

        A cost in training biases them; :class:`CalibratedTagger` fits a better temperature.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_examples,)
            An array of shape (n_tokens, n_classes) for each example.
        """
        model, scored = self._limited(X, allowed)
        return split_rows(label_marginals(model, scored), scored.offsets)

    @available_if(has_probabilities)
    def labelling_log_proba(self, X: Any, y: Any) -> Floats:
        """Compute the log-probability of whole labellings.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : list of lists
            A labelling for each. With None or sets, all labellings that fit count together.

        Returns
        -------
        ndarray of shape (n_examples,)
            The logarithms; -inf for a labelling that is not allowed.
        """
        model, scored = self._scored(X)
        clamped = _clamped(model, scored, self._observe(y, scored.offsets, model.classes, "y")[0])
        part, whole = clamped.log_partitions(model.beta), scored.log_partitions(model.beta)
        scored.require_labellings(whole)
        return np.asarray(np.minimum(model.beta * (part - whole), 0.0))

    def posterior(self, X: Any, y: Any, *, sample_cost: Any = None) -> Array:
        """Compute the marginals of the loss-dependent posterior, ``exp(beta (s + D))``.

        On the training data of a convex fit this is the solution of the dual problem. At
        ``beta=inf`` it marks one best labelling, where the dual may share its mass among ties.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : list of lists
            Their true labels.
        sample_cost : list of arrays of shape (n_tokens, n_classes), default=None
            Each token's own costs, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_examples,)
            An array of shape (n_tokens, n_classes) for each example.
        """
        return split_rows(*self._posterior(X, y, sample_cost))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the share of the known labels that are predicted right.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : list of lists
            Their true labels.
        sample_weight : array-like of shape (n_examples,), default=None
            How many times each example counts.

        Returns
        -------
        float
            The accuracy over all tokens, or all nodes.
        """
        predicted = self.predict(X)
        y, _ = self._flatten(y, offsets_of(list(map(len, predicted))), "y")
        weights = check_weights(sample_weight, len(y), self._nouns.example) if y else None
        return token_accuracy_score(y, predicted, sample_weight=weights)


def _clamped(model: Model, scored: ScoredExamples, observations: Observations) -> ScoredExamples:
    clamp = observations.clamp(model.n_hidden)
    return scored._replace(scores=scored.scores + clamp[observations.codes])
