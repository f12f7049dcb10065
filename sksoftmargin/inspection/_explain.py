"""The terms that add up to the score of one prediction."""

import math
import numbers
from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sksoftmargin._chain.transition_scorer import StepFeatures
from sksoftmargin._core.model import ChainModel, Model
from sksoftmargin._core.saving import public
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.data import Inputs
from sksoftmargin._estimators.scoring import kept_features
from sksoftmargin._estimators.tools import encode, explain
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._meta.folds import rereadable
from sksoftmargin._meta.table_tagger import takes_table
from sksoftmargin._wrapped import unwrap
from sksoftmargin.inspection._names import input_names, shown_weights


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
        The feature's name. Other terms are named in angle brackets, such as ``<intercept>``, and
        a feature of the transition from label ``A`` has ``<after A>`` before its name.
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
        A fitted tagger or classifier, or a pipeline, search or wrapper that ends in one.
    X : examples
        Examples, as ``predict`` takes them.
    index : int, default=0
        Which of them to explain. For a table it counts the groups, in the order of their first
        rows. For a text the positions are tokens.
    y : label or list of labels, default=None
        The class or labelling to explain in place of the predicted one. In a labelling, None or a
        set leaves the choice to the tagger. For a text it is a list of spans.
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
    nesting = unwrap(estimator)
    core, names = nesting.predictor(), input_names(nesting, feature_names)
    if takes_table(estimator):
        example, outputs = _select(nesting.translate(X).X, index), None if y is None else [y]
    else:
        example, outputs, _ = nesting.translate(_select(X, index), None if y is None else [y])
    example = rereadable(example)
    model, inputs = core.model_, encode(core, example)
    prediction, states, others = explain(core, example, (outputs or core.predict(inputs))[0])
    terms = [
        Contribution(position, label, name, 1.0, score) for position, label, name, score in others
    ]
    terms += _node_terms(model, inputs, states, names[model.columns])
    if isinstance(model, ChainModel):
        terms += _transition_terms(model, inputs, states, names[model.transition_features])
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


def _node_terms(
    model: Model, inputs: Inputs, states: dict[int, int], features: Array
) -> Iterator[Contribution]:
    if not states:
        return
    rows = kept_features(model, inputs)._replace(bias=1.0).design_matrix()
    matrix = sp.csr_array(rows, copy=True)
    matrix.sum_duplicates()
    features = np.append(features, "<intercept>")
    names, weights = model.state_names(), np.column_stack(shown_weights(model))
    for node, state in states.items():
        row = node % matrix.shape[0]  # The labels of a set all see one row.
        entries = slice(*matrix.indptr[row : row + 2])
        for column, value in zip(matrix.indices[entries], matrix.data[entries].tolist()):
            score = value * float(weights[state, column])
            yield Contribution(node, names[state], features[column], value, score)


def _transition_terms(
    model: ChainModel, inputs: Inputs, states: dict[int, int], features: Array
) -> Iterator[Contribution]:
    if not len(features) or not states:
        return
    steps = StepFeatures.of(inputs.features, inputs.offsets, model.transition_features)
    (indptr, indices, values, _), names = steps, model.state_names()
    for node in range(1, len(states)):
        before, state, entries = states[node - 1], states[node], slice(*indptr[node : node + 2])
        for chosen, value in zip(indices[entries], values[entries].tolist()):
            score = value * float(model.transition_coef[chosen, before, state])
            feature = f"<after {names[before]}> {features[chosen]}"
            yield Contribution(node, names[state], feature, value, score)
