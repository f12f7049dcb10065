"""The largest weights, by name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.parameters import check_count
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._wrapped import unwrap
from sksoftmargin.inspection._names import find_chain, input_names, shown_weights


def top_features(
    estimator: Any,
    n: int | None = 10,
    *,
    lowest: bool = False,
    feature_names: ArrayLike | None = None,
) -> dict[Any, list[tuple[str, float]]]:
    """List the features that speak most for each label, or most against it.

    Parameters
    ----------
    estimator : estimator
        A fitted tagger or classifier, or a pipeline, search or wrapper that ends in one.
    n : int or None, default=10
        The most features to list for each label; None lists all. Weights of zero are left out.
    lowest : bool, default=False
        List the lowest weights, not the highest.
    feature_names : array-like of shape (n_features_in_,), default=None
        By default the names that the model or its pipeline knows, or else ``x0``, ``x1``, ...

    Returns
    -------
    dict
        For each label, a list of ``(feature, weight)``. With hidden states the keys are
        ``(label, state)``. Where ``coef_`` has one row for two classes, the first class has that
        row negated.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.inspection import top_features
    >>> X = [[{"word": "in"}, {"word": "Oslo"}], [{"word": "Oslo"}, {"word": "won"}]]
    >>> tagger = ChainSoftmaxMarginTagger().fit(X, [["O", "B-LOC"], ["B-LOC", "O"]])
    >>> [feature for feature, weight in top_features(tagger, 1)["B-LOC"]]
    ['word:Oslo']
    """
    nesting = unwrap(estimator)
    model = nesting.predictor().model_
    names, (coef, _) = input_names(nesting, feature_names)[model.columns], shown_weights(model)
    top = {}
    for state, weights in zip(model.state_names(), coef):
        columns = _rank(weights, weights != 0, n, lowest)
        top[state] = list(zip(names[columns].tolist(), weights[columns].tolist()))
    return top


def top_transitions(
    estimator: Any, n: int | None = 10, *, lowest: bool = False
) -> list[tuple[Any, Any, float]]:
    """List the transitions that a chain tagger likes most, or least.

    Parameters
    ----------
    estimator : estimator
        A fitted chain tagger, or a pipeline, search or wrapper that ends in one.
    n : int or None, default=10
        The most transitions to list; None lists all that the constraints allow.
    lowest : bool, default=False
        List the lowest weights, not the highest.

    Returns
    -------
    list of tuple
        ``(label, next label, weight)``. With hidden states, ``(label, state)`` stands for a label.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.inspection import top_transitions
    >>> tagger = ChainSoftmaxMarginTagger().fit([[["the"], ["boat"]]], [["DET", "NOUN"]])
    >>> top_transitions(tagger, 1)[0][:2]
    ('DET', 'NOUN')
    """
    model = find_chain(estimator)
    states, weights = model.state_names(), model.transition.ravel()
    entries = _rank(weights, np.isfinite(model.transition_mask[:-2]).ravel(), n, lowest)
    return [
        (states[row], states[column], weight)
        for row, column, weight in zip(*np.divmod(entries, len(states)), weights[entries].tolist())
    ]


def top_transition_features(
    estimator: Any,
    n: int | None = 10,
    *,
    lowest: bool = False,
    feature_names: ArrayLike | None = None,
) -> list[tuple[str, Any, Any, float]]:
    """List the highest, or the lowest, weights of a chain tagger's ``transition_features``.

    Parameters
    ----------
    estimator : estimator
        A fitted chain tagger, or a pipeline, search or wrapper that ends in one.
    n : int or None, default=10
        The most weights to list; None lists all. Weights of zero are left out.
    lowest : bool, default=False
        List the lowest weights, not the highest.
    feature_names : array-like of shape (n_features_in_,), default=None
        By default the names that the model or its pipeline knows, or else ``x0``, ``x1``, ...

    Returns
    -------
    list of tuple
        ``(feature, previous label, label, weight)``, where the feature is of the second token.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.inspection import top_transition_features
    >>> X, y = [[{"word": "the"}, {"word": "boat"}]], [["DET", "NOUN"]]
    >>> tagger = ChainSoftmaxMarginTagger(transition_features=["word"]).fit(X, y)
    >>> top_transition_features(tagger, 1)[0][:3]
    ('word:boat', 'DET', 'NOUN')
    """
    model = find_chain(estimator)
    names = input_names(unwrap(estimator), feature_names)[model.transition_features]
    states, weights = model.state_names(), model.transition_coef.ravel()
    entries = _rank(weights, weights != 0, n, lowest)
    places = np.unravel_index(entries, model.transition_coef.shape)
    return [
        (names[feature], states[row], states[column], weight)
        for feature, row, column, weight in zip(*places, weights[entries].tolist())
    ]


def _rank(weights: Floats, is_listed: Array, n: int | None, lowest: bool) -> Ints:
    """Return the positions of the n highest or lowest weights among those that are listed."""
    positions = np.flatnonzero(is_listed)
    order = np.argsort(weights[positions] if lowest else -weights[positions], kind="stable")
    return positions[order[: None if n is None else check_count(n, "n")]]
