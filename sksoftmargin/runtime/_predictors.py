"""What `load` returns. Predicting changes nothing in them, so threads may share one."""

import math
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.probabilities import cheapest, corrected_log_probabilities
from sksoftmargin._core.saving import public
from sksoftmargin._core.schemes import Entity, find_all_spans, span_rules
from sksoftmargin._core.text import in_characters, tokenize
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin.runtime._chain import Chain, marginals
from sksoftmargin.runtime._inputs import Features, MatrixReader, Reader


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What a portable file holds, checked. There are K states, ``n_hidden`` for each label."""

    classes: Array
    n_hidden: int
    beta: float
    decoder: str
    threshold: float
    arrays: dict[str, Any]
    reader: Reader


class _needs_probabilities:
    """Hides a method of a model that has no temperature, as the estimators do."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, predictor: Any, owner: type) -> Any:
        if predictor is not None and predictor._model.beta == math.inf:
            raise AttributeError(
                "This model has no probabilities, since it was trained at beta=inf or without a "
                "temperature. Save a CalibratedTagger to have them."
            )
        return self.method.__get__(predictor, owner)


class _Predictor:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.classes_ = model.classes

    def __repr__(self) -> str:
        return f"<runtime.{type(self).__name__}: {len(self.classes_)} classes>"

    def _by_label(self, by_state: Floats) -> Floats:
        return by_state.reshape(len(by_state), len(self.classes_), self._model.n_hidden)


@public("sksoftmargin.runtime")
class Classifier(_Predictor):
    """A saved classifier, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    """

    def _scores(self, X: Any) -> Floats:
        model = self._model
        assert isinstance(model.reader, MatrixReader)
        weights, intercept = model.arrays["weights"], model.arrays["intercept"]
        states = self._by_label(model.reader.select(X, "X") @ weights + intercept)
        if model.beta == math.inf or model.n_hidden == 1:
            return np.asarray(states.max(axis=2))
        return np.asarray(np.logaddexp.reduce(model.beta * states, axis=2) / model.beta)

    def _probabilities(self, scores: Floats) -> Floats:
        cost = self._model.arrays["training_cost"]
        return np.exp(corrected_log_probabilities(scores, cost, self._model.beta))

    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        scores = self._scores(X)
        if self._model.decoder == "min_cost":
            expected_cost = self._probabilities(scores) @ self._model.arrays["decision_cost"]
            scores = np.where(cheapest(expected_cost), scores, -np.inf)
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    @_needs_probabilities
    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities.
        """
        return self._probabilities(self._scores(X))


@public("sksoftmargin.runtime")
class Tagger(_Predictor):
    """A saved chain tagger and any ``TokenFeatures``, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._labels: list[Any] = model.classes.repeat(model.n_hidden).tolist()  # of each state

    def predict(self, X: Any, allowed: Any = None) -> list[list[Any]]:
        """Predict the labels of each sequence.

        Parameters
        ----------
        X : list of sequences
            Feature dicts, words or arrays, as the model was fitted on.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        list of lists
            The labels.
        """
        return [self._decode(*each) if each[1] else [] for each in self._chains(X, allowed)]

    @_needs_probabilities
    def predict_proba(self, X: Any, allowed: Any = None) -> list[Floats]:
        """Compute the marginals of each token.

        Parameters
        ----------
        X : list of sequences
            Feature dicts, words or arrays, as the model was fitted on.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        list of ndarray of shape (n_tokens, n_classes)
            The marginals of each sequence.
        """
        return [
            self._marginals(index, chain) if chain else np.empty((0, len(self.classes_)))
            for index, chain in self._chains(X, allowed)
        ]

    @_needs_probabilities
    def predict_spans(
        self,
        X: Any,
        allowed: Any = None,
        *,
        min_probability: float | None = None,
        scheme: str | None = None,
    ) -> list[list[Entity]]:
        """Predict entities, each with the exact probability that it is one.

        Parameters
        ----------
        X : list of sequences
            Feature dicts, words or arrays, as the model was fitted on.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.
        min_probability : float, default=None
            If given, return every entity at least this probable, overlapping ones too.
        scheme : str, default=None
            With "runs", a run of one plain label is an entity.

        Returns
        -------
        list of lists of Entity
            The entities of each sequence, in tokens.
        """
        if min_probability is not None and not 0 <= min_probability <= 1:
            raise ValueError(f"min_probability must be from 0 to 1, not {min_probability!r}.")
        found: list[list[Entity]] = []
        for index, chain in self._chains(X, allowed):
            if chain is None:
                found.append([])
            elif min_probability is not None:
                found += self._entities(index, chain, scheme).at_least(min_probability)
            elif self._model.decoder == "entities":
                found += self._entities(index, chain, scheme).best(self._model.threshold)
            else:
                entities = self._entities(index, chain, scheme)
                labels = self._decode(index, chain)
                found += entities.of_spans(find_all_spans([labels], "the prediction", scheme))
        return found

    def _chains(self, X: Any, allowed: Any) -> Iterator[tuple[int, Chain | None]]:
        """Yield the number and the scores of each sequence; None for an empty one."""
        sequences = self._model.reader.read(X)
        if allowed is not None:
            sequences, allowed = list(sequences), list(map(list, allowed))
            if list(map(len, allowed)) != [len(features.starts) for features in sequences]:
                raise ValueError("allowed must have one entry for each token of each sequence.")
        for index, features in enumerate(sequences):
            chain = self._score(features) if features.starts else None
            if chain and allowed is not None:
                for token, labels in enumerate(allowed[index]):
                    chain.nodes[token, self._excluded(labels)] = -np.inf
            yield index, chain

    def _score(self, features: Features) -> Chain:
        arrays = self._model.arrays
        nodes, transitions = features.dot(arrays["weights"]), arrays["transition"]
        if "transition_weights" in arrays:
            steps = features.dot(arrays["transition_weights"], arrays["transition_row_of"])
            transitions = steps.reshape(-1, *transitions.shape) + transitions
        return Chain(nodes, transitions)

    def _excluded(self, labels: Any) -> list[int]:
        if labels is None:
            return []
        labels = labels if isinstance(labels, Set) else {labels}
        for label in labels - set(self._labels):
            raise ValueError(f"allowed has {label!r:.60}, which is not one of the classes.")
        return [state for state, label in enumerate(self._labels) if label not in labels]

    def _decode(self, index: int, chain: Any) -> list[Any]:
        model = self._model
        if model.decoder != "map":
            if model.decoder == "entities":
                gains = self._entities(index, chain, None).label_gains(model.threshold)
            else:
                expected_cost = self._marginals(index, chain) @ model.arrays["decision_cost"]
                gains = -expected_cost.repeat(model.n_hidden, axis=1)
                gains += 1e-12 * np.tanh(chain.nodes)  # The scores settle ties.
            # What is forbidden stays so.
            barrier = np.where(np.isneginf(model.arrays["transition"]), -np.inf, 0.0)
            chain = Chain(np.where(np.isneginf(chain.nodes), -np.inf, gains), barrier)
        return list(map(self._labels.__getitem__, _found(chain.best(), index)))

    def _tempered(self, index: int, chain: Chain) -> tuple[Chain, Floats, Floats]:
        """Return the scores times beta, and their forward and backward tables."""
        chain = Chain(self._model.beta * chain.nodes, self._model.beta * chain.transitions)
        forward, backward = _found(chain.messages(), index)
        return chain, forward, backward

    def _marginals(self, index: int, chain: Chain) -> Floats:
        by_state = marginals(*self._tempered(index, chain))
        return np.asarray(np.minimum(self._by_label(by_state).sum(axis=2), 1.0))

    def _entities(self, index: int, chain: Chain, scheme: str | None) -> EntityProbabilities:
        chain, forward, backward = self._tempered(index, chain)
        rules, offsets = span_rules(self._labels, scheme), np.array([0, len(forward)])
        return EntityProbabilities(rules, offsets, chain.nodes, forward, backward, chain.steps)


def _found(result: Any, index: int) -> Any:
    if result is None:
        raise ValueError(f"The constraints allow no labelling of sequence {index}.")
    return result


@public("sksoftmargin.runtime")
class TextTagger(_Predictor):
    """A saved :class:`~sksoftmargin.TextTagger`, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The tags of the tokens.
    """

    def __init__(self, model: Model, tokenizer: Any) -> None:
        super().__init__(model)
        self._tagger, self._tokenizer = Tagger(model), tokenizer

    def predict(self, X: Any) -> list[list[Entity]]:
        """Find the entities of each text.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        list of lists of Entity
            Each text's entities, in characters. A model without probabilities gives NaN for them.
        """
        return self._entities(X, None)

    @_needs_probabilities
    def predict_spans(self, X: Any, *, min_probability: float | None = None) -> list[list[Entity]]:
        """Find the entities of :meth:`predict`, or all that are probable enough.

        Parameters
        ----------
        X : iterable of str
            The texts.
        min_probability : float, default=None
            If given, return every entity at least this probable, overlapping ones too.

        Returns
        -------
        list of lists of Entity
            Each text's entities, in characters.
        """
        return self._entities(X, min_probability)

    def _entities(self, X: Any, min_probability: float | None) -> list[list[Entity]]:
        _, offsets, words = tokenize(X, self._tokenizer)
        if self._model.beta < math.inf:
            found = self._tagger.predict_spans(words, min_probability=min_probability)
        else:
            spans = find_all_spans(self._tagger.predict(words), "the prediction")
            found = [[Entity(*span, math.nan) for span in of_text] for of_text in spans]
        return list(map(in_characters, found, offsets))
