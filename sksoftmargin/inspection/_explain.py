"""The terms that add up to the score of one prediction."""

import math
import numbers
from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sksoftmargin._data.graphs import FactorGraph
from sksoftmargin._data.indexing import safe_indexing
from sksoftmargin._data.label_graphs import read_indicators
from sksoftmargin._data.node_features import pack_features
from sksoftmargin._estimators.base_classifier import BaseClassifier
from sksoftmargin._estimators.classifier import read_rows
from sksoftmargin._meta.folds import rereadable
from sksoftmargin._utils.saving import public
from sksoftmargin._utils.typing import Array, Ints
from sksoftmargin.inspection._names import (
    column_names,
    find_model,
    is_multi_label,
    state_names,
    state_weights,
)


@public("sksoftmargin.inspection")
class Contribution(NamedTuple):
    """One term of a score.

    Attributes
    ----------
    position : int or None
        The token, node or instance, or the column of a multi-label y; None for a term that belongs
        to no single one.
    label : label
        Its label, or ``(label, state)`` if there are hidden states.
    feature : str
        The feature's name. Other terms are named in angle brackets, such as ``<intercept>``.
    value : float
        The feature's value; 1 for other terms.
    score : float
        The value times its weight.

    Examples
    --------
    >>> from sksoftmargin.inspection import Contribution
    >>> Contribution(0, "B-LOC", "word:Oslo", 1.0, 0.5).score
    0.5
    """

    position: int | None
    label: Any
    feature: str
    value: float
    score: float


@public("sksoftmargin.inspection")
class Explanation(NamedTuple):
    """A prediction, and the terms of its score. ``print`` shows the largest of them.

    Attributes
    ----------
    prediction : label or list of labels
        What is explained.
    score : float
        Its score, which is the sum of the contributions' scores.
    contributions : list of Contribution
        The terms that are not zero, by position and then from the largest in size.

    Examples
    --------
    >>> from sksoftmargin.inspection import Contribution, Explanation
    >>> print(Explanation(["B-LOC"], 0.5, [Contribution(0, "B-LOC", "word:Oslo", 1.0, 0.5)]))
    score +0.500
    0 B-LOC: +0.500
      +0.500  word:Oslo
    """

    prediction: Any
    score: float
    contributions: list[Contribution]

    def format(self, n: int | None = 5) -> str:
        """Write the largest terms of each position as text.

        Parameters
        ----------
        n : int or None, default=5
            The most terms to show for each position; None shows all.

        Returns
        -------
        str
            The text, in which the remaining terms of a position share a line.
        """
        by_place: dict[tuple[int | None, Any], list[Contribution]] = {}
        for term in self.contributions:
            by_place.setdefault((term.position, term.label), []).append(term)
        lines = [f"score {self.score:+.3f}"]
        for (position, label), terms in by_place.items():
            place = "whole" if position is None else f"{position} {label}"
            lines.append(f"{place}: {_total(terms):+.3f}")
            for term in terms[:n]:
                value = "" if term.value == 1 else f" = {term.value:.4g}"
                lines.append(f"  {term.score:+.3f}  {term.feature}{value}")
            if rest := terms[len(terms[:n]) :]:
                lines.append(f"  {_total(rest):+.3f}  <{len(rest)} more>")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.format()


def explain_prediction(
    estimator: Any,
    X: Any,
    index: int = 0,
    *,
    y: Any = None,
    feature_names: ArrayLike | None = None,
) -> Explanation:
    """Split the score of one prediction into the terms of its features and transitions.

    A tagger's score is that of ``predict_nbest``; with hidden states, that of the labelling's best
    states. A classifier's is that of ``decision_function``, negated for the first of two classes
    if ``coef_`` has one row. Where that is a soft maximum over hidden states or instances, the
    best of them is explained and one term holds what the others add. A graph has one term for all
    factors of a template. A set of labels has the terms of those present and of their interactions.

    Parameters
    ----------
    estimator : estimator
        A fitted tagger or classifier, or a pipeline or search that ends in one.
    X : examples
        Examples, as ``predict`` takes them.
    index : int, default=0
        Which of them to explain.
    y : label or list of labels, default=None
        The class or labelling to explain in place of the predicted one. In a labelling, None or a
        set leaves the choice to the tagger.
    feature_names : array-like of shape (n_features_in_,), default=None
        By default the names that the model or its pipeline knows, or else ``x0``, ``x1``, ...

    Returns
    -------
    Explanation
        The prediction, its score and the contributions.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.inspection import explain_prediction
    >>> X = [[{"word": "in"}, {"word": "Oslo"}], [{"word": "Oslo"}, {"word": "won"}]]
    >>> tagger = ChainSoftmaxMarginTagger().fit(X, [["O", "B-LOC"], ["B-LOC", "O"]])
    >>> explanation = explain_prediction(tagger, X, 1)
    >>> explanation.prediction, explanation.contributions[0].feature
    (['B-LOC', 'O'], 'word:Oslo')
    """
    inner = find_model(estimator)
    model, example = inner.model, _select(X, index)
    if y is None:
        (y,) = estimator.predict(example)
    example = rereadable(inner.transform(example))
    explain = _explain_class if isinstance(model, BaseClassifier) else _explain_labelling
    explain = _explain_label_set if is_multi_label(model) else explain
    prediction, states, terms = explain(model, example, y)
    terms += _node_terms(model, example, states, column_names(inner, feature_names))
    terms.sort(key=lambda term: (term.position is None, term.position, -abs(term.score)))
    return Explanation(prediction, _total(terms), [term for term in terms if term.score])


def _total(terms: list[Contribution]) -> float:
    return math.fsum(term.score for term in terms)


def _select(X: Any, index: int) -> Any:
    """Return an X with one of the examples."""
    X = X.tocsr() if sp.issparse(X) else rereadable(X)
    if not (hasattr(X, "shape") or isinstance(X, Sized)):
        raise TypeError(f"X must be a list of examples, not {X!r:.60}. For one example, pass [X].")
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if not (isinstance(index, numbers.Integral) and -count <= index < count):
        raise ValueError(f"index must pick one of the {count} examples of X, but is {index!r}.")
    return safe_indexing(X, [index % count])


# What is explained, the state of each node that takes part, and the terms that are no node's own.
_Outline = tuple[Any, dict[int, int], list[Contribution]]


def _explain_class(model: Any, example: Any, label: Any) -> _Outline:
    classes = model.classes_.tolist()
    if np.ndim(label) or label not in classes:
        raise ValueError(f"y must be one of the classes, {classes!r:.200}, but is {label!r:.60}.")
    k = classes.index(label)
    scores = model._by_label(model._scored(example).scores)[:, k]
    node, hidden = divmod(int(scores.argmax()), scores.shape[1])
    surplus = float(model._class_scores(example)[0, k] - scores.max())
    others = Contribution(None, classes[k], "<other states and instances>", 1.0, surplus)
    return classes[k], {node: k * model._n_hidden + hidden}, [others]


def _explain_labelling(model: Any, example: Any, labels: Any) -> _Outline:
    scored = model._scored(example)
    observations, _ = model._observe([labels], scored.offsets, model.classes_, "y")
    model._check_observations(scored.offsets, observations, "y")
    states, _ = model._clamped(scored, observations).best()
    if hasattr(model, "transition_"):
        terms = list(_chain_terms(model, states))
    else:
        terms = list(_template_terms(model, next(iter(example)), states))
    prediction = model.classes_[states // model._n_hidden].tolist()
    return prediction, dict(enumerate(states.tolist())), terms


def _explain_label_set(model: Any, example: Any, labels: Any) -> _Outline:
    if np.shape(labels) != model.classes_.shape:
        raise ValueError(
            f"y must have a 0 or 1 for each of the {len(model.classes_)} labels, but is "
            f"{labels!r:.60}."
        )
    (has,) = read_indicators([labels], 1)
    terms = [
        Contribution(k, k, f"<with {other}>", 1.0, float(model.interaction_[other, k]))
        for other, k in model.edges_.tolist()
        if has[other] and has[k]
    ]
    return has.tolist(), {k: k for k in np.flatnonzero(has).tolist()}, terms


def _template_terms(model: Any, graph: FactorGraph, states: Ints) -> Iterator[Contribution]:
    for name, table in model.template_tables_.items():
        if name in graph.templates and len((template := graph.templates[name]).nodes):
            weights = table[:, *states[template.nodes].T]
            score = float(np.vdot(weights.T, template.features))
            yield Contribution(None, None, f"<template {name}>", 1.0, score)


def _chain_terms(model: Any, states: Ints) -> Iterator[Contribution]:
    names = state_names(model)
    for position, state in enumerate(states):
        weights = {"<start>": model.start_[state]}
        if position:
            before = states[position - 1]
            weights = {f"<after {names[before]}>": model.transition_[before, state]}
        if position == len(states) - 1:
            weights["<end>"] = model.end_[state]
        for feature, weight in weights.items():
            yield Contribution(position, names[state], feature, 1.0, float(weight))


def _node_terms(
    model: Any, example: Any, states: dict[int, int], features: Array
) -> Iterator[Contribution]:
    if not states:
        return
    if is_multi_label(model):  # Every label sees the one row.
        row = read_rows(model, example, reset=False)[0]
        tokens = pack_features(row[[0] * len(model.classes_)])
    else:
        tokens = model._read_X(example).tokens
    if hasattr(model, "kept_features_"):
        tokens = tokens.select(model.kept_features_)
    matrix = sp.csr_array(tokens._replace(bias=1.0).design_matrix(), copy=True)
    matrix.sum_duplicates()
    features = np.append(features, "<intercept>")
    names, weights = state_names(model), np.column_stack(state_weights(model))
    for node, state in states.items():
        entries = slice(*matrix.indptr[node : node + 2])
        for column, value in zip(matrix.indices[entries], matrix.data[entries].tolist()):
            score = value * float(weights[state, column])
            yield Contribution(node, names[state], features[column], value, score)


explain_prediction.__module__ = "sksoftmargin.inspection"
