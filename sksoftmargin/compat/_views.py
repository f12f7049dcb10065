"""A fitted tagger in CRFsuite's terms."""

import copy
import os
import tempfile
import weakref
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.typing import Floats
from sksoftmargin._input.dicts import holds_named_features
from sksoftmargin._input.sequences import Sequences, as_sequences, list_sequences
from sksoftmargin.compat._reading import read_X
from sksoftmargin.export._crfsuite import tagger_of, weights_of
from sksoftmargin.export._crfsuite_format import CrfsuiteModel, pack_weights

Pairs = dict[tuple[Any, Any], float]


class Views:
    """Each view is made when it is first asked for, and none is saved."""

    def __init__(self, tagger: Any, labels: list[Any]) -> None:
        self.tagger, self.labels = tagger, labels
        self._latest: Any = []  # the last sequence predicted, for `peer`
        self._path: str | None = None

    @cached_property
    def weights(self) -> CrfsuiteModel:
        weights, classes = weights_of(self.tagger), self.tagger.classes_.tolist()
        order = [classes.index(label) for label in self.labels]
        used = np.flatnonzero(weights.state.any(axis=1))
        return CrfsuiteModel(
            [weights.labels[k] for k in order],
            [weights.attributes[row] for row in used],
            weights.state[np.ix_(used, order)],
            weights.transition[np.ix_(order, order)],
        )

    @cached_property
    def state_features(self) -> Pairs:
        return self._by_name(self.weights.state, self.weights.attributes)

    @cached_property
    def transition_features(self) -> Pairs:
        return self._by_name(self.weights.transition, self.labels)

    def _by_name(self, matrix: Floats, sources: list[Any]) -> Pairs:
        rows, columns = np.nonzero(matrix)
        keys = zip(object_array(sources)[rows], object_array(self.labels)[columns])
        return dict(zip(keys, matrix[rows, columns].tolist()))

    @cached_property
    def content(self) -> bytes:
        return pack_weights(self.weights)

    def temporary_file(self, keep: bool) -> str:
        """Return the path of a file with the model, which lasts as long as it does unless kept."""
        if self._path is None:
            content = self.content
            descriptor, self._path = tempfile.mkstemp(".crfsuite", "model")
            if not keep:
                weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
        return self._path

    @cached_property
    def peer(self) -> Any:
        """The model in python-crfsuite, whose current sequence is the last one predicted."""
        try:
            import pycrfsuite
        except ImportError:
            raise AttributeError("tagger_ needs python-crfsuite; estimator_ does not.") from None
        # CRFsuite does not copy the bytes, so they must live as long as its tagger.
        peer = type("Tagger", (pycrfsuite.Tagger,), {"content": self.content})()
        peer.open_inmemory(self.content)
        self._show_latest(peer)
        return peer

    def _show_latest(self, peer: Any) -> None:
        for tokens in self._as_attributes(self._latest):
            peer.set(
                {name.encode("utf-8", "surrogateescape"): value for name, value in token.items()}
                for token in tokens
            )

    def _as_attributes(self, X: Any) -> list[list[dict[str, float]]]:
        """Return each token as ``{attribute: value}``, also one with vectors or of a matrix."""
        if not len(X):
            return []
        is_named = not isinstance(X, Sequences) and holds_named_features(X)
        X = self.tagger.vocabulary_.encode(X) if is_named else as_sequences(X)
        matrix = sp.csr_array(X.stacked())
        matrix.sum_duplicates()
        known = getattr(self.tagger, "feature_names_in_", range(self.tagger.n_features_in_))
        names, values = [str(known[k]) for k in matrix.indices.tolist()], matrix.data.tolist()
        tokens = [dict(zip(names[i:j], values[i:j])) for i, j in pairwise(matrix.indptr.tolist())]
        return [tokens[i:j] for i, j in pairwise(X.offsets.tolist())]

    def predict(self, X: Any) -> list[list[Any]]:
        X = _read_all(X)
        labellings = list(self.tagger.predict(X))
        self._note_latest(X)
        return labellings

    @cached_property
    def _with_probabilities(self) -> tuple[Any, list[int]]:
        """A tagger that has marginals, and the column of each label in them."""
        tagger = self.tagger if hasattr(self.tagger, "predict_proba") else tagger_of(self.weights)
        names = [str(label) for label in tagger.classes_.tolist()]
        return tagger, [names.index(str(label)) for label in self.labels]

    def marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        X, (tagger, columns) = _read_all(X), self._with_probabilities
        found = tagger.predict_proba(X if tagger is self.tagger else self._as_attributes(X))
        self._note_latest(X)
        return [
            [dict(zip(self.labels, row)) for row in marginals[:, columns].tolist()]
            for marginals in found
        ]

    def _note_latest(self, X: Any) -> None:
        if not len(X):
            return
        if isinstance(X, list) and isinstance(X[-1], list):  # The caller may refill the tokens.
            self._latest = [[copy.copy(token) for token in X[-1]]] if X[-1] else self._latest
        else:
            self._latest = X[-1:]
        if "peer" in vars(self):
            self._show_latest(self.peer)


def _read_all(X: Any) -> Any:
    X = read_X(X)
    return X if isinstance(X, list | Sequences | np.ndarray) else list_sequences(X)
