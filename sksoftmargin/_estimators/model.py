"""A fitted linear model over a structure: how it reads input, scores it, and is saved."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sksoftmargin._data.labels import Observations
from sksoftmargin._data.node_features import NodeFeatures
from sksoftmargin._data.nouns import Nouns
from sksoftmargin._data.sequences import object_array
from sksoftmargin._data.strings import pack_strings, unpack_strings
from sksoftmargin._estimators.settings import DECODERS, has_temperature
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.prediction import ScoredExamples, node_scores
from sksoftmargin._utils.parameters import check_option, count_threads
from sksoftmargin._utils.saving import Versioned
from sksoftmargin._utils.typing import Array, Floats, Ints


class Inputs(NamedTuple):
    """A checked X."""

    tokens: NodeFeatures
    offsets: Ints
    source: Any  # X in a form that can be indexed, and read again
    layout: Any = None  # what else the structure needs to know of the examples
    moved: Ints | None = None  # If features were added, the new column of each old one.


def has_probabilities(model: Any) -> bool:
    """Whether a model, or the one that fitting would give, has a finite temperature."""
    is_finite = model._beta < np.inf if hasattr(model, "_beta") else has_temperature(model)
    if not is_finite:
        raise AttributeError(
            "There are no probabilities at beta=inf, nor for max-margin, the perceptron or MIRA. "
            "CalibratedTagger and scikit-learn's CalibratedClassifierCV supply them."
        )
    return True


class StructuredModel(Versioned, BaseEstimator, ABC):
    """Subclasses say how X and y are read, and which structure the labellings have."""

    _nouns = Nouns()
    classes_: Array
    cost_: Floats
    coef_: Floats
    intercept_: Floats
    _beta: float
    _n_hidden: int

    @abstractmethod
    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        """Check and pack X. ``reset`` forgets the features seen so far; ``grow`` admits more."""

    @abstractmethod
    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None) -> tuple[Observations, Any]:
        """Return what is observed at each node, and y in a form that can be indexed."""

    @abstractmethod
    def _structure(self, inputs: Inputs) -> Structure:
        """Return the structure of these examples."""

    def _prepare_structure(self, inputs: Inputs, observations: Observations, reset: bool) -> None:
        """Learn from the training data whatever ``_structure`` needs."""

    def _check_observations(self, offsets: Ints, observations: Observations, name: str) -> None:
        """Refuse observations that no labelling of the structure fits."""

    def _get_pair_weights(self) -> Floats:
        """Return the (R, K) pair weights from the fitted attributes."""
        return np.empty((0, len(self.classes_) * self._n_hidden))

    def _set_pair_weights(self, pair_weights: Floats) -> None:
        """Store the (R, K) pair weights as fitted attributes."""

    def _get_node_weights(self) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts, with one row for each state."""
        return self.coef_, self.intercept_

    def _set_node_weights(self, coef: Floats, intercept: Floats) -> None:
        self.coef_, self.intercept_ = coef, intercept

    def _get_weights(self, bias: float) -> Floats:
        """Return the fitted weights as the solvers' table."""
        coef, intercept = self._get_node_weights()
        constant = intercept / bias if bias else np.zeros(len(coef))
        rows = [self._unpruned(coef).T, constant, self._get_pair_weights()]
        return np.ascontiguousarray(np.vstack(rows), np.float64)

    def _set_weights(self, table: Floats, tokens: NodeFeatures) -> None:
        n_features = tokens.n_features
        self._forget("kept_features_")
        self._set_node_weights(table[:n_features].T, tokens.bias * table[n_features])
        self._set_pair_weights(table[n_features + 1 :].copy())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _require_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes as long as tagging a sentence.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _scored(self, X: Any) -> ScoredExamples:
        self._require_fitted()
        inputs, n_threads = self._read_X(X), count_threads(self.n_jobs)
        coef, intercept = self._get_node_weights()
        tokens = inputs.tokens
        if hasattr(self, "kept_features_"):
            tokens = tokens.select(self.kept_features_)
        if inputs.offsets[-1] and coef.shape[1] != tokens.n_features:
            raise ValueError(f"coef_ has {coef.shape[1]} columns for {tokens.n_features} features.")
        scores = node_scores(tokens, inputs.offsets, coef, n_threads)
        scores += intercept
        structure, pair_weights = self._structure(inputs), self._get_pair_weights()
        if pair_weights.shape != structure.pair_floor.shape or pair_weights.shape[1] != len(coef):
            raise ValueError("The fitted arrays do not agree in their number of labels.")
        return ScoredExamples(structure, inputs.offsets, scores, pair_weights, n_threads)

    def _by_label(self, by_state: Array) -> Array:
        """Split a last axis of states into labels and their hidden states."""
        return by_state.reshape(*by_state.shape[:-1], len(self.classes_), self._n_hidden)

    def _minimizes_cost(self) -> bool:
        is_asked = check_option(self.decoder, "decoder", DECODERS) == "min_cost"
        if is_asked and self._beta == np.inf:
            raise ValueError("decoder='min_cost' needs predict_proba, which this model lacks.")
        return is_asked

    def _decision_cost(self) -> Floats:
        return self.cost_ if self.cost_.any() else 1 - np.eye(len(self.cost_))

    def prune(self) -> Self:
        """Drop the features whose weights are all zero, as ``l1_ratio`` makes them.

        The model takes the same input and predicts the same. ``coef_`` loses those columns. A
        model of feature dicts forgets their names; any other lists in ``kept_features_`` the
        columns of X that remain.

        Returns
        -------
        self
            The smaller model.
        """
        self._require_fitted()
        used = np.asarray(self.coef_.any(axis=0))
        self._keep_features(used)
        self.coef_ = np.asfortranarray(self.coef_[:, used])
        self._forget("_solved", "_online")
        return self

    def _keep_features(self, used: Array) -> None:
        self.kept_features_: Ints = getattr(self, "kept_features_", np.arange(len(used)))[used]

    def _unpruned(self, coef: Floats) -> Floats:
        if not hasattr(self, "kept_features_"):
            return coef
        full = np.zeros((len(coef), self.n_features_in_))
        full[:, self.kept_features_] = coef
        return full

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

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        state.pop("_solved", None)  # It grows with the training data.
        if "feature_names_in_" in state:
            names = state.pop("feature_names_in_")
            state["_packed_names"] = None if "vocabulary_" in state else pack_strings(names)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_packed_names" in state:
            packed = state.pop("_packed_names")
            names = state["vocabulary_"].names if packed is None else unpack_strings(packed)
            state["feature_names_in_"] = object_array(names)
        super().__setstate__(state)
