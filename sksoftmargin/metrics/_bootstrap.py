"""The paired bootstrap test between two systems."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import Bunch, check_random_state, check_scalar, gen_batches

from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.splits import number_groups
from sksoftmargin._input.weights import check_weights
from sksoftmargin.metrics._scorers import TokenScorer
from sksoftmargin.metrics._span_counts import fbeta_terms, list_tags_or_spans, match_spans
from sksoftmargin.metrics._targets import Targets, check_targets, is_partial, ratio
from sksoftmargin.metrics._tokens import NOTHING_TO_SCORE, count_sequences, count_tokens

_ACCURACIES = {"token_accuracy": count_tokens, "sequence_accuracy": count_sequences}
_BETAS = {"span_precision": 0, "span_recall": np.inf, "span_f1": 1}
_METRICS = (*_BETAS, "span_fbeta", *_ACCURACIES)
_MAX_RESAMPLES = 10_000_000
_COUNTS_PER_BATCH = 2**20
_ROUND_OFF = 1e-12

# From the summed counts of n test sets to the two systems' scores, of shape (n, 2).
Scores = Callable[[Floats], Floats]


def paired_bootstrap_test(
    y_true: Targets,
    y_pred_a: Targets,
    y_pred_b: Targets,
    *,
    metric: Any = "span_f1",
    beta: float | None = None,
    scheme: str | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Test whether two systems' scores differ by more than the choice of test set explains.

    Sequences are drawn with replacement, the same ones for both systems. Sentences of one document
    tend to share their errors, so pass their documents as ``groups``. The test does not cover the
    randomness of training. Its p-value is at least ``1 / (n_resamples + 1)``, and too small when
    there are only a few sequences or groups.

    Parameters
    ----------
    y_true : iterable of sequences
        The true labels.
    y_pred_a, y_pred_b : iterable of sequences
        The predictions of the two systems.
    metric : str or callable, default="span_f1"
        One of "span_f1", "span_precision", "span_recall" and "span_fbeta", all micro-averaged,
        or "token_accuracy" or "sequence_accuracy". Or any of scikit-learn's metrics of predicted
        labels, over the tokens that have one true label: the name of a scorer, such as "f1_macro",
        a scorer, or a function ``metric(y_true, y_pred, sample_weight=...)``. Such a metric is
        called twice for each resample, so a thousand resamples take seconds.
    beta : float, default=None
        The beta of "span_fbeta".
    scheme : str, default=None
        How a span metric reads the labels, as in :func:`span_f1_score`.
    groups : array-like of shape (n_sequences,), default=None
        Sequences of one group, such as a document, are drawn together.
    sample_weight : array-like of shape (n_sequences,), default=None
        The weight of each sequence in the metric. It does not change how often it is drawn.
    n_resamples : int, default=9999
        The number of resampled test sets, at most ten million.
    confidence_level : float, default=0.95
        The level of the confidence interval.
    random_state : int, RandomState instance or None, default=None
        Decides the resamples.

    Returns
    -------
    :class:`~sklearn.utils.Bunch`
        With these attributes.

        score_a, score_b : float
            The metric of each system.
        difference : float
            ``score_a - score_b``.
        confidence_interval : tuple of float
            The percentile interval of the difference.
        pvalue : float
            Two-sided: the share of resamples, with the test set counted among them, whose
            difference is at least as far from the observed one as that is from zero.

    Examples
    --------
    >>> from sksoftmargin.metrics import paired_bootstrap_test
    >>> y_true = [["B-LOC"]] * 100
    >>> y_pred_a = [["B-LOC"]] * 90 + [["B-PER"]] * 10
    >>> y_pred_b = [["B-LOC"]] * 75 + [["B-PER"]] * 25
    >>> result = paired_bootstrap_test(y_true, y_pred_a, y_pred_b, random_state=0)
    >>> round(result.difference, 2), result.pvalue < 0.01
    (0.15, True)
    """
    if not (callable(metric) or metric in (*_METRICS, *get_scorer_names())):
        raise ValueError(
            f"metric must be one of {_METRICS}, the name of a scikit-learn scorer or a function, "
            f"but is {metric!r}."
        )
    if scheme is not None and metric not in (*_BETAS, "span_fbeta"):
        raise ValueError(f"scheme is for the span metrics, not for metric={metric!r}.")
    if (beta is None) == (metric == "span_fbeta"):
        raise ValueError("beta must be given with metric='span_fbeta', and only then.")
    check_scalar(n_resamples, "n_resamples", Integral, min_val=1, max_val=_MAX_RESAMPLES)
    if not (isinstance(confidence_level, Real) and 0 < float(confidence_level) < 1):
        raise ValueError(f"confidence_level must be between 0 and 1, but is {confidence_level!r}.")
    true, y_pred_a = list_tags_or_spans(y_true, y_pred_a, "y_pred_a")
    systems = {"y_pred_a": y_pred_a, "y_pred_b": y_pred_b}
    if metric in _METRICS:
        terms = [_terms(true, each, name, metric, beta, scheme) for name, each in systems.items()]
        counts, scores = np.vstack(terms).T, _ratios
    else:
        counts, scores = _confusions(true, systems, _as_function(metric))
    units = _sum_by_group(counts, check_weights(sample_weight, len(true)), groups)
    if units.shape[0] < 2:
        raise ValueError("The bootstrap needs at least two sequences, or groups, to draw from.")

    score_a, score_b = scores(units.sum(axis=0)[np.newaxis])[0].tolist()
    difference = score_a - score_b
    resampled = _resample_differences(units, scores, n_resamples, check_random_state(random_state))
    n_extreme = int(np.sum(np.abs(resampled - difference) >= abs(difference) - _ROUND_OFF))
    tail = (1 - confidence_level) / 2
    return Bunch(
        score_a=score_a,
        score_b=score_b,
        difference=difference,
        confidence_interval=tuple(np.quantile(resampled, [tail, 1 - tail]).tolist()),
        pvalue=(n_extreme + 1) / (n_resamples + 1),
    )


def _terms(
    y_true: Targets, y_pred: Targets, name: str, metric: str, beta: Any, scheme: str | None
) -> Floats:
    """Return each sequence's part of the metric's numerator and denominator, of shape (2, n)."""
    if metric in _ACCURACIES:
        return _ACCURACIES[metric](*check_targets(y_true, y_pred, name))
    counts = [list(map(len, spans)) for spans in match_spans(y_true, y_pred, name, scheme)]
    return fbeta_terms(np.array(counts, dtype=np.float64), _BETAS.get(metric, beta))


def _ratios(totals: Floats) -> Floats:
    return ratio(totals[:, 0::2], totals[:, 1::2])


def _confusions(
    y_true: Targets, systems: dict[str, Targets], metric: Callable[..., float]
) -> tuple[Any, Scores]:
    """Count each sequence's tokens by system, true and predicted label; a metric needs no more."""
    cells: dict[tuple[int, Any, Any], int] = {}
    rows, columns = [], []
    for system, (name, y_pred) in enumerate(systems.items()):
        true, predicted = check_targets(y_true, y_pred, name)
        for row, labellings in enumerate(zip(true, predicted)):
            for label, guess in zip(*labellings):
                if not is_partial(label):
                    rows.append(row)
                    columns.append(cells.setdefault((system, label, guess), len(cells)))
    if not cells:
        raise ValueError(NOTHING_TO_SCORE)
    system_of, labels, guesses = map(np.array, zip(*cells))

    def score(weights: Floats, system: int) -> float:
        # A label that a resample lacks must not count in a macro average.
        drawn = (system_of == system) & (weights > 0)
        if not drawn.any():
            return 0.0
        return metric(labels[drawn], guesses[drawn], sample_weight=weights[drawn])

    def scores(totals: Floats) -> Floats:
        with config_context(assume_finite=True):
            return np.array([[score(weights, 0), score(weights, 1)] for weights in totals], float)

    return sp.csr_array((np.ones(len(rows)), (rows, columns)), (len(true), len(cells))), scores


def _as_function(metric: Any) -> Callable[..., float]:
    metric = metric.scoring if isinstance(metric, TokenScorer) else metric
    if callable(metric) and not hasattr(metric, "get_metadata_routing"):
        return metric  # type: ignore[no-any-return]
    scorer = get_scorer(metric)

    def function(y_true: Array, y_pred: Array, sample_weight: Floats) -> float:
        try:
            return float(scorer(_Echo(), y_pred, y_true, sample_weight=sample_weight))
        except (AttributeError, ValueError) as error:
            raise ValueError(
                f"metric must be able to score these predicted labels, with no probabilities, but "
                f"scikit-learn's {metric!r} fails: {error}"
            ) from error

    return function


class _Echo(BaseEstimator):
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Array) -> Array:
        return X


def _sum_by_group(counts: Any, weights: Floats, groups: ArrayLike | None) -> Any:
    group_of: Ints = np.arange(len(weights))
    if groups is not None:
        if np.shape(groups) != weights.shape:
            raise ValueError(
                f"groups must have one entry for each of the {len(weights)} sequences, but has "
                f"shape {np.shape(groups)}."
            )
        group_of = number_groups(groups)
    return sp.csr_array((weights, (group_of, np.arange(len(weights))))) @ counts


def _resample_differences(
    units: Any, scores: Scores, n_resamples: int, rng: np.random.RandomState
) -> Floats:
    n_units = units.shape[0]
    frequency = np.ones(n_units)
    if not sp.issparse(units):
        # A resample matters only through how often it holds each distinct row of counts, and
        # thousands of sentences have few distinct rows: draw those numbers, not the sentences.
        units, frequency = np.unique(units, axis=0, return_counts=True)
    differences = np.empty(n_resamples)
    for batch in gen_batches(n_resamples, max(1, _COUNTS_PER_BATCH // max(units.shape))):
        draws = rng.multinomial(n_units, frequency / n_units, batch.stop - batch.start)
        differences[batch] = np.subtract(*scores(draws @ units).T)
    return differences
