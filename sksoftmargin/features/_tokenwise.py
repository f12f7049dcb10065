"""Any scikit-learn transformer or classifier, applied to the tokens of sequences."""

from collections.abc import Iterable, Iterator, Set
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.offsets import object_array, split_rows
from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.strings import pack_strings, unpack_strings
from sksoftmargin._core.typing import Array
from sksoftmargin._graph.graphs import FactorGraph
from sksoftmargin._input.dicts import holds_named_features
from sksoftmargin._input.frames import concat_frames, is_frame, to_list
from sksoftmargin._input.labels import are_strings, have_runs
from sksoftmargin._input.sequences import Sequences, as_sequences, list_sequences
from sksoftmargin.features._stacking import LabelledTokens, classifies, log_probabilities


@public("sksoftmargin.features")
class Tokenwise(
    Versioned, TransformerMixin, MetaEstimatorMixin, BaseEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Run a transformer or a classifier over the tokens of sequences, bags or graphs.

    The transformer sees all tokens at once, one after another: as a matrix, as a DataFrame if the
    sequences are DataFrames, or as a list if the tokens are dicts, strings or lists of strings.
    Graphs keep their factors, and get new features for their nodes.

    A classifier's features are its log-probabilities, of 1e-10 at least. It learns from the tokens
    that have one known label. In ``fit_transform`` each sequence gets them from a clone that did
    not see it, so that a tagger learns how far to trust the classifier on new data.

    Parameters
    ----------
    transformer : estimator
        Any transformer, such as a scaler, ``PCA``, ``Nystroem`` or ``FeatureHasher``; or a
        classifier with ``predict_proba``. A classifier that has ``transform`` counts as a
        classifier, and if it has no probabilities, it is taken to be sure of what it predicts.
    cv : int, cross-validation splitter or iterable, default=None
        For a classifier, splits of the sequences that hold out each once. None is five folds.
        Unless a splitter is given, they are stratified by label, and keep ``groups`` whole;
        a single sequence is then split into contiguous blocks.

    Attributes
    ----------
    transformer_ : estimator
        The fitted clone of ``transformer``.
    n_features_in_ : int
        The number of features of a token, if the transformer counts them.

    Examples
    --------
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from sksoftmargin.features import Tokenwise
    >>> X = Tokenwise(MinMaxScaler()).fit_transform([[[0.0], [1.0]], [[4.0]]])
    >>> X[0].tolist()
    [[0.0], [0.25]]
    """

    def __init__(self, transformer: Any, *, cv: Any = None) -> None:
        self.transformer = transformer
        self.cv = cv

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the transformer to all tokens.

        Parameters
        ----------
        X : list, 3-D array or Sequences
            The tokens of each sequence, or a list of graphs.
        y : list, default=None
            For each sequence a list of labels, or one label that all of its tokens share.
        **params : dict
            Passed to the transformer. A ``sample_weight`` has one number per sequence.
            With a classifier, ``groups`` goes to ``cv``.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._fit(_stack(X), y, params, out_of_fold=False)
        return self

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the transformer to all tokens, and transform them.

        Parameters
        ----------
        X : list, 3-D array or Sequences
            The tokens of each sequence, or a list of graphs.
        y : list, default=None
            For each sequence a list of labels, or one label that all of its tokens share.
        **params : dict
            Passed to the transformer. A ``sample_weight`` has one number per sequence.
            With a classifier, ``groups`` goes to ``cv``.

        Returns
        -------
        Sequences of shape (n_sequences, n_features_out)
            The transformed tokens; for graphs, a list of graphs.
        """
        stack = _stack(X)
        return stack.with_features(self._fit(stack, y, params, out_of_fold=True))

    def _stacks(self) -> bool:
        """Tell whether the features are a classifier's."""
        transforms = hasattr(self.transformer, "transform")
        return self.cv is not None or not transforms or classifies(self.transformer)

    def _fit(self, stack: "_Stack", y: Any, params: dict[str, Any], out_of_fold: bool) -> Any:
        inner = self.transformer
        can_stack = hasattr(inner, "predict_proba") or (
            hasattr(inner, "transform") and classifies(inner)
        )
        if not hasattr(inner, "fit") or (self._stacks() and not can_stack):
            raise TypeError(
                "transformer needs fit and transform, or else predict_proba, which it must have "
                f"if cv is given; but is {self.transformer!r:.60}."
            )
        tokens, lengths, names, _ = stack
        if not any(lengths):
            raise ValueError("X holds no tokens.")
        if params.get("sample_weight") is not None:
            weights = np.asarray(params["sample_weight"], object)
            if weights.shape != (len(lengths),) or not all(map(np.isscalar, weights)):
                raise ValueError("sample_weight must have one number per sequence.")
            params["sample_weight"] = weights.astype(np.float64).repeat(lengths)
        labels = _flatten(y, lengths)
        if self._stacks():
            if labels is None:
                raise ValueError("A classifier requires y to be passed, but the target y is None.")
            groups = params.pop("groups", None)
            data = LabelledTokens(tokens, lengths, labels, params)
            return self._fit_classifier(data, groups, out_of_fold)
        transformer = clone(self.transformer)
        if hasattr(transformer, "fit_transform"):
            rows = transformer.fit_transform(tokens, labels, **params)
        else:
            rows = transformer.fit(tokens, labels, **params).transform(tokens)
        result = Sequences(rows, lengths, feature_names=_names_out(transformer, names))
        self.transformer_, self._is_classifier = transformer, False
        self._n_features_out, self._names = result.shape[1], result.feature_names
        return result

    def _fit_classifier(self, data: LabelledTokens, groups: Any, out_of_fold: bool) -> Any:
        classifier, result = data.fit(self.transformer), None
        names = object_array(f"log_proba:{label}" for label in classifier.classes_)
        if out_of_fold:
            rows = data.out_of_fold(self.transformer, classifier.classes_, self.cv, groups)
            result = Sequences(rows, data.lengths, feature_names=names)
        self.transformer_, self._is_classifier = classifier, True
        self._n_features_out, self._names = len(names), names
        return result

    def transform(self, X: Any) -> Any:
        """Transform all tokens.

        Parameters
        ----------
        X : list, 3-D array or Sequences
            The tokens of each sequence, or a list of graphs.

        Returns
        -------
        Sequences of shape (n_sequences, n_features_out)
            The transformed tokens; for graphs, a list of graphs.
        """
        check_is_fitted(self)
        stack, fitted = _stack(X), self.transformer_
        if not any(stack.lengths):  # Most transformers refuse an empty matrix.
            rows = np.empty((0, self._n_features_out))
        elif self._is_classifier:
            rows = log_probabilities(fitted, stack.tokens, fitted.classes_)
        else:
            rows = fitted.transform(stack.tokens)
        return stack.with_features(Sequences(rows, stack.lengths, feature_names=self._names))

    @available_if(lambda self: self._stacks() or hasattr(self.transformer, "get_feature_names_out"))
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the transformed features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the features that go in.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names that the transformer gives.
        """
        check_is_fitted(self)
        if self._names is not None and (input_features is None or self._is_classifier):
            return self._names.copy()
        return np.asarray(self.transformer_.get_feature_names_out(input_features), object)

    @property
    def n_features_in_(self) -> int:
        """The number of features of a token."""
        return int(self.transformer_.n_features_in_)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "transformer_" in state:
            state["_is_classifier"] = False

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_names") is not None:
            state["_names"] = pack_strings(state["_names"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(dict(state))
        if state.get("_names") is not None:
            self._names = object_array(unpack_strings(state["_names"]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def stacks(step: Any) -> bool:
    """Tell whether a step of a pipeline makes its features out of fold."""
    return isinstance(step, Tokenwise) and step._stacks()


class _Stack(NamedTuple):
    tokens: Any
    lengths: list[int]
    feature_names: Array | None = None
    graphs: list[FactorGraph] | None = None

    def with_features(self, features: Sequences) -> Any:
        """Return new features in the place of the old."""
        if self.graphs is None:
            return features
        blocks = split_rows(features.stacked(), features.offsets)
        return [FactorGraph(block, graph.templates) for block, graph in zip(blocks, self.graphs)]


def _stack(X: Any) -> _Stack:
    """Return a copy of all tokens, since a transformer may write to them."""
    if not isinstance(X, Sequences):
        X = list(as_yielded(X)) if isinstance(X, Iterator) else X
        is_list = isinstance(X, Iterable) and not is_frame(X)
        if is_list and isinstance(next(iter(X), None), FactorGraph):
            graphs = list(X)
            for index, graph in enumerate(graphs):
                if not isinstance(graph, FactorGraph):
                    raise TypeError(f"X[0] is a FactorGraph, but X[{index}] is {graph!r:.60}.")
            return _stack([graph.features for graph in graphs])._replace(graphs=graphs)
        X = list_sequences(X)
        frames = [tokens for tokens in X if not isinstance(tokens, list) or tokens]
        if frames and all(map(is_frame, frames)):
            return _Stack(concat_frames(frames), list(map(len, X)))
        first = next((tokens[0] for tokens in X if isinstance(tokens, list) and tokens), None)
        if isinstance(first, str) or holds_named_features(X):
            return _Stack(list(chain.from_iterable(X)), list(map(len, X)))
    stacked = as_sequences(X)
    tokens = stacked.stacked()
    if isinstance(X, Sequences) and tokens is X.matrix:
        tokens = tokens.copy()
    if sp.issparse(tokens):
        tokens.sum_duplicates()  # Scalers take each stored number for a whole entry.
    return _Stack(tokens, stacked.lengths.tolist(), stacked.feature_names)


def _flatten(y: Any, lengths: list[int]) -> Array | None:
    """Return one label per token."""
    if y is None:
        return None
    y = to_list(y)
    if len(y) != len(lengths):
        raise ValueError(f"X has {len(lengths)} sequences, but y has {len(y)}.")
    if are_strings(y) and list(map(len, y)) == lengths and (len(set(lengths)) > 1 or have_runs(y)):
        y = list(map(list, y))
    labels: list[Any] = []
    for index, (target, length) in enumerate(zip(y, lengths)):
        shared = isinstance(target, str | bytes | Set) or not isinstance(target, Iterable)
        own = [target] * length if shared else to_list(target)
        if len(own) != length:
            raise ValueError(f"Sequence {index} has {length} tokens, but {len(own)} labels.")
        labels += own
    plain = all(map(np.isscalar, labels))
    return np.asarray(labels) if plain else object_array(labels)


def _names_out(transformer: Any, names_in: Array | None) -> Array | None:
    """Return the transformer's names for its output, if it can give any."""
    try:
        return object_array(map(str, transformer.get_feature_names_out(names_in)))
    except AttributeError:  # also from a pipeline with a step that has no names
        return None
