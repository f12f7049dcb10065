"""What the estimators that give a label to each node share."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.offsets import describe_token, offsets_of, split_rows
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.base import BaseStructuredEstimator, Outline, Term, has_probabilities
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._input.frames import OrderedLabels
from sksoftmargin._input.labels import Observations, flatten_labellings, observe
from sksoftmargin._input.weights import check_weights
from sksoftmargin.metrics import token_accuracy_score


class BaseTagger(BaseStructuredEstimator):
    """Not a ClassifierMixin, whose tag makes cross-validation stratify on ragged y."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _observe(
        self, y: Any, offsets: Ints, classes: Array | None, name: str
    ) -> tuple[Observations, Any]:
        labellings, labels = flatten_labellings(y, offsets, name, self._nouns)
        place = functools.partial(describe_token, offsets, nouns=self._nouns)
        order = next((each.order for each in labellings if isinstance(each, OrderedLabels)), None)
        return observe(labels, place, classes, name)._replace(order=order), labellings

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None) -> tuple[Observations, Any]:
        return self._observe(y, inputs.offsets, classes, "y")

    def _clamped(self, scored: ScoredExamples, observations: Observations) -> ScoredExamples:
        clamp = observations.clamp(self._n_hidden)
        return scored._replace(scores=scored.scores + clamp[observations.codes])

    def _limited(self, X: Any, allowed: Any) -> ScoredExamples:
        return self._limit(self._scored(X), allowed)

    def _limit(self, scored: ScoredExamples, allowed: Any) -> ScoredExamples:
        """Give -inf to the labels that ``allowed`` rules out."""
        if allowed is None:
            return scored
        observations, _ = self._observe(allowed, scored.offsets, self.classes_, "allowed")
        self._check_observations(scored.offsets, observations, "allowed")
        return self._clamped(scored, observations)

    def _marginals(self, scored: ScoredExamples) -> Floats:
        by_label: Floats = self._by_label(scored.marginals(self._beta)[0]).sum(axis=-1)
        return np.minimum(by_label, 1.0)

    def _states(self, scored: ScoredExamples) -> Ints:
        if self._minimizes_cost():
            scored = scored.with_costs(self._marginals(scored) @ self._decision_cost())
        return scored.best()[0]

    def _labellings(self, scored: ScoredExamples) -> Array:
        labels = self.classes_[self._states(scored) // self._n_hidden]
        return split_rows(labels.tolist(), scored.offsets)

    def _explain(self, example: Any, labels: Any) -> Outline:
        scored = self._scored(example)
        observations, _ = self._observe([labels], scored.offsets, self.classes_, "y")
        self._check_observations(scored.offsets, observations, "y")
        states, _ = self._clamped(scored, observations).best()
        prediction = self.classes_[states // self._n_hidden].tolist()
        terms = list(self._pair_terms(example, states))
        return Outline(prediction, dict(enumerate(states.tolist())), terms)

    @abstractmethod
    def _pair_terms(self, example: Any, states: Ints) -> Iterator[Term]:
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
        return self._labellings(self._limited(X, allowed))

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
        scored = self._limited(X, allowed)
        states = self._states(scored)
        if self._n_hidden > 1 and self._decoder() != "map":
            labels = (states // self._n_hidden).astype(np.int32)
            observations = Observations(
                self.classes_, labels, np.eye(len(self.classes_), dtype=bool)
            )
            states = self._clamped(scored, observations).best()[0]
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
        scored = self._limited(X, allowed)
        return split_rows(self._marginals(scored), scored.offsets)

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
        scored = self._scored(X)
        clamped = self._clamped(scored, self._observe(y, scored.offsets, self.classes_, "y")[0])
        part, whole = clamped.log_partitions(self._beta), scored.log_partitions(self._beta)
        scored.require_labellings(whole)
        return np.minimum(self._beta * (part - whole), 0.0)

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
            The token accuracy.
        """
        predicted = self.predict(X)
        y, _ = flatten_labellings(y, offsets_of(list(map(len, predicted))), "y", self._nouns)
        weights = check_weights(sample_weight, len(y), self._nouns.example) if y else None
        return token_accuracy_score(y, predicted, sample_weight=weights)
