"""Reading X where each example is a list of feature vectors: a sequence, a bag or a graph."""

import functools
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from sksoftmargin._core.offsets import describe_token
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.data import Columns, Inputs
from sksoftmargin._input.dicts import (
    Vocabulary,
    encode_packed,
    extend_vocabulary,
    holds_named_features,
)
from sksoftmargin._input.matrices import check_finite
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._input.sequences import (
    LazyNames,
    Sequences,
    as_sequences,
    check_n_features,
    check_same_names,
    iterate_sequences,
    names_as_given,
)

_LOOK_AHEAD = 100  # sequences of a generator that are read to tell dicts from matrices


class NodeInput(BaseStructuredEstimator):
    """Reads the features of the nodes, which come example by example."""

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
            names = names_as_given(sequences) if reset else None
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
            vocabulary, sequences, moved = extend_vocabulary(vocabulary, source, self._nouns)
            names, reset = vocabulary.names, True
        elif reset:
            vocabulary, sequences, _ = extend_vocabulary(Vocabulary(), source, self._nouns)
            names = vocabulary.names
        elif vocabulary is None:
            raise ValueError("X has named features, but the model was fitted on matrices.")
        else:
            tokens, offsets = encode_packed(vocabulary, source, self._nouns)
            return Inputs(tokens, offsets, source, self.columns_)

        if reset:
            if not sequences.offsets[-1]:
                example, part = self._nouns
                raise ValueError(f"X has nothing to learn from: no {example} has any {part}s.")
            columns = Columns(sequences.shape[1], names, vocabulary)
        else:
            columns = self.columns_
        if not reset and sequences.offsets[-1]:
            check_n_features(sequences.shape[1], self)
            # Sparse features may be millions, whose names take longer to compare than to score.
            if isinstance(sequences.matrix, np.ndarray) and sequences.feature_names is not None:
                seen = getattr(self, "feature_names_in_", ())
                check_same_names(sequences.feature_names, seen, "X", "the training data")
        tokens = pack_features(sequences.matrix, sequences.dense)
        source = sequences if is_stream else source
        return Inputs(tokens, sequences.offsets, source, columns, moved=moved)


class SequenceInput(NodeInput):
    """X is those features and nothing else."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.dict = True
        return tags
