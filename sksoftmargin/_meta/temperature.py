"""The temperature at which a tagger's probabilities fit held-out labels or entities."""

import functools
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from sklearn.base import clone

from sksoftmargin._core.offsets import object_array, offsets_of, rows_of, split_rows
from sksoftmargin._core.schemes import find_all_spans, span_rules
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.fitted import fitted_copy
from sksoftmargin._estimators.tools import observe_labels, score_examples
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.splits import hold_out, make_splits
from sksoftmargin._meta.folds import Labelled
from sksoftmargin._meta.text_examples import TrainingSet
from sksoftmargin._wrapped import unwrap

# The logarithms of the temperatures to scan, as multiples of the spread of the scores.
_LOG_GRID = np.arange(-8.0, 9.0)
_SMALLEST_PROBABILITY = 1e-300
# Of the fits that only decide a temperature. At 0.03 their noise moved probabilities by up to 0.03,
# and at 0.003 a fit took over twice as long as one without them.
_ROUGH_TOL = 0.01
_FEWEST_ENTITIES = 10  # held-out predictions from which a precision is estimated
_MANY_ENTITIES = 4000  # of which a fifth gives the precision to about 0.015


class HeldOut(NamedTuple):
    """Scored examples, and what is known of their labels."""

    scored: ScoredExamples
    is_right: Array  # (n_nodes, n_states) of bool
    weight: Floats  # (n_nodes,): 0 where the label says nothing about the temperature

    def log_loss(self, temperature: float, doubt: float) -> float:
        """Return the tokens' log-loss, if each label is wrong with the probability ``doubt``."""
        marginals = self.scored.marginals(1 / temperature)
        right, wrong = (
            np.log(np.maximum(marginals.sum(axis=1, where=states), _SMALLEST_PROBABILITY))
            for states in (self.is_right, ~self.is_right)
        )
        return -float((self.weight * ((1 - doubt) * right + doubt * wrong)).sum())


def at_temperature(tagger: Any, temperature: float) -> Any:
    """Return a tagger that shares the weights of this one, and is calibrated."""
    return fitted_copy(tagger, replace(tagger.model_, beta=1 / temperature, is_calibrated=True))


def score_held_out(estimator: Any, data: Labelled) -> HeldOut:
    """Score examples once, so that each temperature costs only the inference."""
    nesting = unwrap(estimator)
    tagger, (X, y, weight) = nesting.predictor(), nesting.translate(data.X, data.y, data.weight)
    scored = score_examples(tagger, X)
    # Labels that the tagger never saw come last, and their columns are dropped.
    known = tagger.classes_.tolist()
    present = observe_labels(tagger, y, scored.offsets, None).classes.tolist()
    classes = object_array(dict.fromkeys(known + present))
    observations = observe_labels(tagger, y, scored.offsets, classes)
    is_right = observations.allows[observations.codes, : len(known)]
    weight = np.ones(len(y)) if weight is None else weight
    is_telling = is_right.any(axis=1) & ~is_right.all(axis=1)
    return HeldOut(
        scored,
        is_right.repeat(tagger.model_.n_hidden, axis=1),
        weight.repeat(np.diff(scored.offsets)) * is_telling,
    )


def best_temperature(folds: list[HeldOut]) -> float:
    """Minimise the log-loss of the tokens of all folds."""
    n_tokens = sum(fold.weight.sum() for fold in folds)
    if not n_tokens:
        raise ValueError(
            "There is nothing to calibrate on: no held-out token has a label that the tagger knows."
        )
    spread = np.mean([_spread(fold.scored) for fold in folds if fold.weight.any()]) or 1.0
    # As in Platt scaling. Without it, data with no mistake would give a temperature of zero.
    doubt = 1 / (max(n_tokens, 1) + 2)

    def log_loss(log_multiple: float) -> float:
        return sum(fold.log_loss(spread * np.exp(log_multiple), doubt) for fold in folds)

    # The log-loss of marginals need not be convex, so a scan finds the valley first.
    coarse = _LOG_GRID[np.argmin([log_loss(each) for each in _LOG_GRID])]
    fine = minimize_scalar(log_loss, bounds=(coarse - 1, coarse + 1), options={"xatol": 1e-4})
    return float(spread * np.exp(fine.x))


def _spread(scored: ScoredExamples) -> float:
    """Return the size of a typical difference between scores."""
    return float(scored.scores.std(axis=1).mean() + np.abs(scored.pair_weights).max(initial=0))


class _PredictedEntities:
    """The entities of a chain tagger's best labellings of some pieces, and which are right."""

    def __init__(self, tagger: Any, data: TrainingSet, indices: Ints, weight: Floats) -> None:
        self.scored = score_examples(tagger, safe_indexing(data.X, indices))
        tags = tagger.classes_.repeat(self.scored.scores.shape[1] // len(tagger.classes_))
        self.rules, self.n_classes = span_rules(tags.tolist()), len(tagger.classes_)
        states, offsets = self.scored.best(), self.scored.offsets
        self.spans = find_all_spans(split_rows(tags[states].tolist(), offsets), "the prediction")
        entities = [
            (index, first + span[1], span[2] - span[1], span in data.pieces[index].spans)
            for index, first, spans in zip(indices.tolist(), offsets.tolist(), self.spans)
            for span in spans
        ]
        pieces, starts, self.lengths, self.is_right = np.array(entities, np.int64).reshape(-1, 4).T
        self.weight, self.rows = weight[pieces], rows_of(starts, self.lengths)
        self.labels = states[self.rows] * self.n_classes // len(tags)

    def probabilities(self, temperature: float) -> Floats:
        found = self.scored.entities(1 / temperature, self.rules).of_spans(self.spans)
        return np.array([entity.probability for of_piece in found for entity in of_piece])

    def upper_bounds(self, temperature: float) -> Floats:
        """Return the least marginal among each entity's tags, which is far quicker to find."""
        marginals = self.scored.marginals(1 / temperature)[self.rows]
        by_label = marginals.reshape(len(marginals), self.n_classes, -1)
        own = by_label[np.arange(len(marginals)), self.labels].sum(axis=1)
        return np.asarray(np.minimum.reduceat(own, offsets_of(self.lengths)[:-1]))


def entity_temperature(tagger: Any, data: TrainingSet) -> float | None:
    """Find the temperature at which unseen entities are as probable, on average, as they are right.

    A fifth of the texts is predicted by a rough fit to the rest. In a small data set that is too
    few entities, so each half is predicted from the other, at little more cost. In a tiny one the
    fitted tagger's entities in its training data must do. None means that it predicts none.
    """
    weight = np.ones(len(data.y)) if data.weight is None else data.weight
    is_real = [bool(piece.words) and not piece.is_stand_in for piece in data.pieces]
    real = np.flatnonzero(is_real & (weight > 0))
    groups, spans = data.groups()[real], [data.pieces[index].spans for index in real]
    folds, n_entities = [], sum(map(len, spans))
    if n_entities >= _FEWEST_ENTITIES and len(set(groups)) > 3:
        types = [[span[0] for span in own] for own in spans]
        is_large = n_entities >= _MANY_ENTITIES
        splits = [hold_out(types, 0.2, groups)] if is_large else make_splits(2, None, types, groups)
        for train, test in splits:
            rough = _fit_roughly(tagger, data, weight * np.isin(range(len(weight)), real[train]))
            folds.append(_PredictedEntities(rough, data, real[test], weight))
    if sum(len(fold.weight) for fold in folds) < _FEWEST_ENTITIES:
        folds = [_PredictedEntities(tagger, data, real, weight)]
    folds = [fold for fold in folds if len(fold.weight)]
    return _match_precision(folds) if folds else None


def _fit_roughly(tagger: Any, data: TrainingSet, weight: Floats) -> Any:
    """Pieces are left out by a weight of zero, so that the classes, and any cost matrix, stay."""
    rough = clone(tagger).set_params(tol=max(tagger.tol, _ROUGH_TOL), decoder="map", verbose=0)
    with warnings.catch_warnings(action="ignore"):  # The fit to all data has given them.
        return rough.fit(data.X, data.y, sample_weight=weight)


def _match_precision(folds: list[_PredictedEntities]) -> float:
    """Solve mean probability = precision for the temperature."""
    weight = np.concatenate([fold.weight for fold in folds])
    share_right = np.average(np.concatenate([fold.is_right for fold in folds]), weights=weight)
    precision = (len(weight) * share_right + 1) / (len(weight) + 2)  # Laplace's rule: never 1
    spread = float(np.mean([_spread(fold.scored) for fold in folds])) or 1.0

    @functools.cache
    def mean_bound(log_multiple: float) -> float:
        bounds = [fold.upper_bounds(spread * np.exp(log_multiple)) for fold in folds]
        return float(np.average(np.concatenate(bounds), weights=weight))

    def solve(target: float) -> float:
        """Walk from a temperature of the scores' size to a change of sign, and find it."""
        here, step = 0.0, 1.0 if mean_bound(0.0) > target else -1.0
        while abs(here) < _LOG_GRID[-1]:
            if (mean_bound(here + step) - target) * step <= 0:
                return float(brentq(lambda x: mean_bound(x) - target, here, here + step, xtol=0.01))
            here += step
        return here

    # The bounds' excess changes slowly, so one fold's exact probabilities are needed only once.
    fold, first = max(folds, key=lambda each: len(each.weight)), spread * np.exp(solve(precision))
    excess = np.average(fold.upper_bounds(first) - fold.probabilities(first), weights=fold.weight)
    return float(spread * np.exp(solve(precision + min(float(excess), (1 - precision) / 2))))
