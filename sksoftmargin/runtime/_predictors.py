"""What `load` returns. Predicting changes nothing in them, so threads may share one."""

import math
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core import decoders
from sksoftmargin._core.durations import Counters
from sksoftmargin._core.fixed_lag import Row, scored_rows
from sksoftmargin._core.run_chains import RunChains
from sksoftmargin._core.saving import public
from sksoftmargin._core.schemes import Entity, find_all_spans
from sksoftmargin._core.stream import Stage, Stream, as_rows
from sksoftmargin._core.text import in_characters, tokenize
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin.runtime._chain import NumpyChain
from sksoftmargin.runtime._inputs import (
    N_EXTRA_ROWS,
    MatrixReader,
    StepReader,
    WeightRows,
    with_bias,
)
from sksoftmargin.runtime._words import WordReader


class Loaded(NamedTuple):
    """What a portable file holds, checked."""

    record: Any  # a Model
    reader: Any  # of X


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
    def __init__(self, model: Loaded) -> None:
        self._model, self._reader = model
        self.classes_ = model.record.classes

    def __repr__(self) -> str:
        return f"<runtime.{type(self).__name__}: {len(self.classes_)} classes>"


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
        by_state = self._reader.select(X, "X") @ model.coef.T + model.intercept
        return decoders.pool_states(model, by_state)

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
        return decoders.best_classes(self._model, self._scores(X))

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
        return np.exp(decoders.class_log_probabilities(self._model, self._scores(X)))


@public("sksoftmargin.runtime")
class Tagger(_Predictor):
    """A saved chain tagger and any ``TokenFeatures``, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    """

    def __init__(self, model: Loaded) -> None:
        chain, (K, n_features) = model.record, model.record.coef.shape
        self._labels: list[Any] = chain.classes.repeat(chain.n_hidden).tolist()  # of each state
        pairs = chain.pair_weights() + chain.transition_mask
        self._transition = np.asfortranarray(pairs[:-2])
        self._durations = chain.durations()
        self._weights = with_bias(chain.coef.T, chain.intercept, *pairs[-2:])
        self._step_weights = with_bias(chain.transition_coef.reshape(-1, K * K))
        self._step_row_of = None  # for each feature, its row of those weights
        if n_chosen := len(chain.transition_features):
            self._step_row_of = np.full(n_features + N_EXTRA_ROWS, -1)
            self._step_row_of[chain.transition_features] = np.arange(n_chosen)
        shared = replace(chain, coef=self._weights[:n_features].T)  # One copy is enough.
        super().__init__(model._replace(record=shared))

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
        label_of, model = self._labels.__getitem__, self._model
        return [
            list(map(label_of, decoders.best_states(model, chain))) if chain else []
            for chain in self._chains(X, allowed)
        ]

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
            decoders.label_marginals(self._model, chain)
            if chain
            else np.empty((0, len(self.classes_)))
            for chain in self._chains(X, allowed)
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
        return [
            decoders.find_entities(self._model, chain, min_probability, scheme)[0] if chain else []
            for chain in self._chains(X, allowed)
        ]

    def stream(self, lag: int = 0, *, return_proba: bool = False) -> Stream:
        """Start to label one sequence whose tokens are still arriving.

        A token gets the label that ``predict`` would give it ``lag`` tokens later, if the sequence
        had no end. The labels keep to the constraints. Read more in :doc:`/tables`.

        Parameters
        ----------
        lag : int, default=0
            How many later tokens a token waits for before it gets its label.
        return_proba : bool, default=False
            Whether the stream gives probabilities beside the labels.

        Returns
        -------
        Stream
            An object with ``push(rows)`` and ``flush()``.
        """
        return Stream(self._model, self._stream_stages(), lag, return_proba)

    def _stream_stages(self) -> list[Stage]:
        reader = self._reader
        if isinstance(reader, WordReader):
            return reader.stream_stages(self._score_tokens)
        if isinstance(reader, StepReader):
            return [
                lambda rows: reader.dense(as_rows(rows), "X"),
                *reader.steps,
                lambda rows: self._score_matrix(reader.last.select(rows, "X")),
            ]
        if isinstance(reader, MatrixReader):
            return [lambda rows: self._score_matrix(reader.select(as_rows(rows), "X"))]
        return [lambda rows: self._score_tokens(as_rows(rows))]

    def _score_matrix(self, rows: Any) -> list[Row]:
        model, steps = self._model, None
        if self._step_row_of is not None:
            steps = rows[:, model.transition_features] @ self._step_weights[:-N_EXTRA_ROWS]
        return scored_rows(rows @ model.coef.T + model.intercept, steps)

    def _score_tokens(self, tokens: Any) -> list[Row]:
        (features,), steps = self._reader.read([tokens]), None
        if self._step_row_of is not None:
            steps = features.dot(self._step_weights, self._step_row_of)
        return scored_rows(features.without_ends().dot(self._weights), steps)

    def _chains(self, X: Any, allowed: Any) -> Iterator[NumpyChain | RunChains | None]:
        """Yield the scores of each sequence; None for an empty one."""
        sequences = self._reader.read(X)
        if allowed is not None:
            sequences, allowed = list(sequences), list(map(list, allowed))
            if list(map(len, allowed)) != [len(features.starts) for features in sequences]:
                raise ValueError("allowed must have one entry for each token of each sequence.")
        for index, features in enumerate(sequences):
            chain = self._score(features, index) if features.starts else None
            if chain and allowed is not None:
                for token, labels in enumerate(allowed[index]):
                    chain.scores[token, self._excluded(labels)] = -np.inf
            yield chain

    def _score(self, features: WeightRows, index: int) -> NumpyChain | RunChains:
        transitions, n_tokens = self._transition, len(features.starts)
        if self._durations is not None:
            counters = Counters.of(transitions, self._durations.within(n_tokens))
            return RunChains(features.dot(self._weights), np.array([0, n_tokens]), counters, index)
        if self._step_row_of is not None:
            steps = features.dot(self._step_weights, self._step_row_of)
            transitions = steps.reshape(-1, *transitions.shape) + transitions
        return NumpyChain(features.dot(self._weights), transitions, index)

    def _excluded(self, labels: Any) -> list[int]:
        if labels is None:
            return []
        labels = labels if isinstance(labels, Set) else {labels}
        for label in labels - set(self._labels):
            raise ValueError(f"allowed has {label!r:.60}, which is not one of the classes.")
        return [state for state, label in enumerate(self._labels) if label not in labels]


@public("sksoftmargin.runtime")
class TextTagger(_Predictor):
    """A saved :class:`~sksoftmargin.TextTagger`, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The tags of the tokens.
    """

    def __init__(self, model: Loaded, tokenizer: Any) -> None:
        self._tagger, self._tokenizer = Tagger(model), tokenizer
        super().__init__(model._replace(record=self._tagger._model))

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
