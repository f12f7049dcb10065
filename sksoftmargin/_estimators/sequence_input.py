"""Reading X where each example is a list of feature vectors: a sequence, a bag or a graph."""

import functools
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from sksoftmargin._core.offsets import describe_token
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._input.dicts import Vocabulary, holds_named_features
from sksoftmargin._input.matrices import check_finite
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._input.sequences import (
    LazyNames,
    Sequences,
    as_sequences,
    check_n_features,
    check_same_names,
    iterate_sequences,
)
from sksoftmargin.features._names import FeatureNames

_LOOK_AHEAD = 100  # sequences of a generator that are read to tell dicts from matrices


class NodeInput(BaseStructuredEstimator):
    """Reads the features of the nodes, which come example by example."""

    vocabulary_: Vocabulary

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        is_stacked = isinstance(X, Sequences) or (isinstance(X, np.ndarray) and X.ndim == 3)
        source: Any = X if is_stacked else iterate_sequences(X, "X", self._nouns)
        vocabulary, moved = getattr(self, "vocabulary_", None), None
        head = [] if is_stacked else list(islice(source, _LOOK_AHEAD))
        # Training needs a stream of dicts only once, so nothing is kept but its encoded form.
        is_stream = reset and isinstance(X, Iterator) and holds_named_features(head)
        if not is_stacked:
            source = chain(iter(head), source) if is_stream else [*head, *source]
        del head
        names: Array | LazyNames | None
        if not is_stream and (is_stacked or not holds_named_features(source)):
            sequences = as_sequences(source, self._nouns)
            names = sequences._names if reset else None
            if isinstance(names, np.ndarray) and not all(map(isinstance, names, repeat(str))):
                names = None  # As in scikit-learn, only strings count as names.
            vocabulary = None if reset else vocabulary
            if not is_stacked:
                source = sequences
            place = functools.partial(describe_token, sequences.offsets, nouns=self._nouns)
            for matrix in sequences.matrix, sequences.dense:
                if matrix is not None:
                    check_finite(matrix, place)
        elif grow and vocabulary is not None:
            vocabulary, sequences, moved = vocabulary._extend(source, self._nouns)
            names, reset = vocabulary.names, True
        elif reset:
            vocabulary, sequences, _ = Vocabulary()._extend(source, self._nouns)
            names = vocabulary.names
        elif vocabulary is None:
            raise ValueError("X has named features, but the model was fitted on matrices.")
        else:
            tokens, offsets = vocabulary._encode_packed(source, self._nouns)
            return Inputs(tokens, offsets, source)

        if reset:
            if not sequences.offsets[-1]:
                example, part = self._nouns
                raise ValueError(f"X has nothing to learn from: no {example} has any {part}s.")
            self._remember_features(sequences.shape[1], names, vocabulary)
        elif sequences.offsets[-1]:
            check_n_features(sequences.shape[1], self)
            # Sparse features may be millions, whose names take longer to compare than to score.
            if isinstance(sequences.matrix, np.ndarray) and sequences.feature_names is not None:
                seen = getattr(self, "feature_names_in_", ())
                check_same_names(sequences.feature_names, seen, "X", "the training data")
        tokens = pack_features(sequences.matrix, sequences.dense)
        return Inputs(tokens, sequences.offsets, sequences if is_stream else source, moved=moved)

    def _remember_features(
        self, count: int, names: Array | LazyNames | None, vocabulary: Vocabulary | None
    ) -> None:
        self.n_features_in_ = count
        self._forget("feature_names_in_", "_lazy_names", "vocabulary_")
        if isinstance(names, LazyNames):
            self._lazy_names = names
        elif names is not None:
            self.feature_names_in_ = names
        if vocabulary is not None:
            self.vocabulary_ = vocabulary

    @functools.cached_property
    def feature_names_in_(self) -> Array:
        """The names of the features, if X had any."""
        if not hasattr(self, "_lazy_names"):
            raise AttributeError(f"This {type(self).__name__} has no feature_names_in_.")
        return self._lazy_names.array

    def __getstate__(self) -> dict[str, Any]:
        if not hasattr(self, "_lazy_names"):
            return super().__getstate__()
        twin = self._shallow_copy()
        twin._forget("feature_names_in_", "_lazy_names")
        return twin.__getstate__() | {"_lazy_names": self._lazy_names.state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_lazy_names" in state:
            self._lazy_names = FeatureNames(state["_lazy_names"])

    def _keep_features(self, used: Array) -> None:
        if not hasattr(self, "vocabulary_"):
            return super()._keep_features(used)
        vocabulary = self.vocabulary_.select(used)
        self._remember_features(len(vocabulary), vocabulary.names, vocabulary)

    def _renumber_features(self, used: Array, names: LazyNames) -> None:
        """Expect an X that has only the marked columns, which must hold every weight."""
        self.coef_ = np.asfortranarray(self._unpruned(self.coef_)[:, used])
        self._forget("kept_features_")
        self._remember_features(int(used.sum()), names, None)


class SequenceInput(NodeInput):
    """X is those features and nothing else, so that a search can encode it ahead of the fits."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.dict = True
        return tags
