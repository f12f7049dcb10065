"""Reading X where each example is a list of feature vectors: a sequence, a bag or a graph."""

import functools
from itertools import repeat
from typing import Any

import numpy as np

from sksoftmargin._data.dicts import Vocabulary, holds_named_features
from sksoftmargin._data.matrices import check_finite
from sksoftmargin._data.node_features import pack_features
from sksoftmargin._data.nouns import in_own_nouns
from sksoftmargin._data.sequences import (
    Sequences,
    as_sequences,
    check_same_names,
    describe_token,
    list_sequences,
)
from sksoftmargin._estimators.model import Inputs, StructuredModel
from sksoftmargin._utils.typing import Array


class NodeInput(StructuredModel):
    """Reads the features of the nodes, which come example by example."""

    vocabulary_: Vocabulary

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    @in_own_nouns
    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        is_stacked = isinstance(X, Sequences) or (isinstance(X, np.ndarray) and X.ndim == 3)
        source = X if is_stacked else list_sequences(X)
        vocabulary, moved = getattr(self, "vocabulary_", None), None
        if is_stacked or not holds_named_features(source):
            sequences = as_sequences(source)
            names = sequences.feature_names if reset else None
            if names is not None and not all(map(isinstance, names, repeat(str))):
                names = None  # As in scikit-learn, only strings count as names.
            vocabulary = None if reset else vocabulary
            if not is_stacked:
                source = sequences
            for matrix in sequences.matrix, sequences.dense:
                if matrix is not None:
                    check_finite(matrix, functools.partial(describe_token, sequences.offsets))
        elif grow and vocabulary is not None:
            vocabulary, sequences, moved = vocabulary.extend(source)
            names, reset = vocabulary.names, True
        elif reset:
            vocabulary, sequences, _ = Vocabulary().extend(source)
            names = vocabulary.names
        elif vocabulary is None:
            raise ValueError("X has named features, but the model was fitted on matrices.")
        else:
            tokens, offsets = vocabulary._encode_packed(source)
            return Inputs(tokens, offsets, source)

        if reset:
            if not sequences.offsets[-1]:
                example, part = self._nouns
                raise ValueError(f"X has nothing to learn from: no {example} has any {part}s.")
            self._remember_features(sequences.shape[1], names, vocabulary)
        elif sequences.offsets[-1] and sequences.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {sequences.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        elif sequences.feature_names is not None and isinstance(sequences.matrix, np.ndarray):
            # Sparse features may be millions, whose names take longer to compare than to score.
            seen = getattr(self, "feature_names_in_", ())
            check_same_names(sequences.feature_names, seen, "X", "the training data")
        tokens = pack_features(sequences.matrix, sequences.dense)
        return Inputs(tokens, sequences.offsets, source, moved=moved)

    def _remember_features(
        self, count: int, names: Array | None, vocabulary: Vocabulary | None
    ) -> None:
        self.n_features_in_ = count
        for attribute, value in ("feature_names_in_", names), ("vocabulary_", vocabulary):
            self._forget(attribute)
            if value is not None:
                setattr(self, attribute, value)

    def _keep_features(self, used: Array) -> None:
        if not hasattr(self, "vocabulary_"):
            return super()._keep_features(used)
        vocabulary = self.vocabulary_.select(used)
        self._remember_features(len(vocabulary), vocabulary.names, vocabulary)


class SequenceInput(NodeInput):
    """X is those features and nothing else, so that a search can encode it ahead of the fits."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.dict = True
        return tags
