"""From X to the scores of a chain's states, for whole sequences and for streams."""

from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

import numpy as np

from sksoftmargin._core.durations import Counters
from sksoftmargin._core.fixed_lag import Row, scored_rows
from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.run_chains import RunChains
from sksoftmargin._core.stream import Stage, as_rows
from sksoftmargin.runtime._chain import NumpyChain
from sksoftmargin.runtime._inputs import (
    N_EXTRA_ROWS,
    InputReader,
    MatrixReader,
    StepReader,
    WeightRows,
    with_bias,
)
from sksoftmargin.runtime._words import WordReader


class ChainScorer:
    """A chain with its weights laid out by feature, and the reader of its X."""

    def __init__(self, model: ChainModel, reader: InputReader) -> None:
        K, n_features = model.coef.shape
        pairs = model.pair_weights() + model.transition_mask
        self._transition = np.asfortranarray(pairs[:-2])
        self._durations = model.durations()
        self._weights = with_bias(model.coef.T, model.intercept, *pairs[-2:])
        self._step_weights = with_bias(model.transition_coef.reshape(-1, K * K))
        self._step_row_of = None  # for each feature, its row of those weights
        if n_chosen := len(model.transition_features):
            self._step_row_of = np.full(n_features + N_EXTRA_ROWS, -1)
            self._step_row_of[model.transition_features] = np.arange(n_chosen)
        self.model = replace(model, coef=self._weights[:n_features].T)  # One copy is enough.
        self.reader = reader
        self.labels: list[Any] = model.classes.repeat(model.n_hidden).tolist()  # of each state

    def stream_stages(self) -> list[Stage]:
        """Return the stages that turn the rows of a stream into their scores."""
        reader = self.reader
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
        model, steps = self.model, None
        if self._step_row_of is not None:
            steps = rows[:, model.transition_features] @ self._step_weights[:-N_EXTRA_ROWS]
        return scored_rows(rows @ model.coef.T + model.intercept, steps)

    def _score_tokens(self, tokens: Any) -> list[Row]:
        (features,), steps = self.reader.read([tokens]), None
        if self._step_row_of is not None:
            steps = features.dot(self._step_weights, self._step_row_of)
        return scored_rows(features.without_ends().dot(self._weights), steps)

    def chains(self, X: Any, allowed: Any) -> Iterator[NumpyChain | RunChains | None]:
        """Yield the scores of each sequence; None for an empty one."""
        sequences = self.reader.read(X)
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
        for label in labels - set(self.labels):
            raise ValueError(f"allowed has {label!r:.60}, which is not one of the classes.")
        return [state for state, label in enumerate(self.labels) if label not in labels]
