"""The paired bootstrap test between two systems."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_random_state, check_scalar, gen_batches

from sksoftmargin._data.sequences import list_sequences
from sksoftmargin._data.weights import check_weights
from sksoftmargin._utils.typing import Floats
from sksoftmargin.metrics._span_counts import fbeta_terms, match_spans
from sksoftmargin.metrics._targets import Labellings, Targets, check_targets, ratio
from sksoftmargin.metrics._tokens import count_sequences, count_tokens

_ACCURACIES = {"token_accuracy": count_tokens, "sequence_accuracy": count_sequences}
_BETAS = {"span_precision": 0, "span_recall": np.inf, "span_f1": 1}
_METRICS = (*_BETAS, "span_fbeta", *_ACCURACIES)
_MAX_RESAMPLES = 10_000_000
_COUNTS_PER_BATCH = 2**20
_ROUND_OFF = 1e-12


def paired_bootstrap_test(
    y_true: Targets,
    y_pred_a: Targets,
    y_pred_b: Targets,
    *,
    metric: str = "span_f1",
    beta: float | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Test whether two systems' scores differ by more than the choice of test set explains.

    Sequences are drawn with replacement, the same ones for both systems.

    Parameters
    ----------
    y_true : iterable of sequences
        The true labels.
    y_pred_a, y_pred_b : iterable of sequences
        The predictions of the two systems.
    metric : str, default="span_f1"
        One of "span_f1", "span_precision", "span_recall" and "span_fbeta", all micro-averaged,
        or "token_accuracy" or "sequence_accuracy".
    beta : float, default=None
        The beta of "span_fbeta".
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
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {_METRICS}, but is {metric!r}.")
    if (beta is None) == (metric == "span_fbeta"):
        raise ValueError("beta must be given with metric='span_fbeta', and only then.")
    check_scalar(n_resamples, "n_resamples", Integral, min_val=1, max_val=_MAX_RESAMPLES)
    if not (isinstance(confidence_level, Real) and 0 < float(confidence_level) < 1):
        raise ValueError(f"confidence_level must be between 0 and 1, but is {confidence_level!r}.")
    true = list_sequences(y_true, "y_true")
    terms = np.vstack(
        [
            _terms(*check_targets(true, y_pred, name), name, metric, beta)
            for name, y_pred in (("y_pred_a", y_pred_a), ("y_pred_b", y_pred_b))
        ]
    )
    units = _sum_by_group((terms * check_weights(sample_weight, len(true))).T, groups)
    if len(units) < 2:
        raise ValueError("The bootstrap needs at least two sequences, or groups, to draw from.")

    score_a, score_b = _scores(units.sum(axis=0)).tolist()
    difference = score_a - score_b
    resampled = _resample_differences(units, n_resamples, check_random_state(random_state))
    n_extreme = int(np.sum(np.abs(resampled - difference) >= abs(difference) - _ROUND_OFF))
    tail = (1 - confidence_level) / 2
    return Bunch(
        score_a=score_a,
        score_b=score_b,
        difference=difference,
        confidence_interval=tuple(np.quantile(resampled, [tail, 1 - tail]).tolist()),
        pvalue=(n_extreme + 1) / (n_resamples + 1),
    )


def _terms(y_true: Labellings, y_pred: Labellings, name: str, metric: str, beta: Any) -> Floats:
    """Return each sequence's part of the metric's numerator and denominator, of shape (2, n)."""
    if metric in _ACCURACIES:
        return _ACCURACIES[metric](y_true, y_pred)
    counts = [list(map(len, spans)) for spans in match_spans(y_true, y_pred, name)]
    return fbeta_terms(np.array(counts, dtype=np.float64), _BETAS.get(metric, beta))


def _sum_by_group(terms: Floats, groups: ArrayLike | None) -> Floats:
    if groups is None:
        return terms
    if np.shape(groups) != (len(terms),):
        raise ValueError(
            f"groups must have one entry for each of the {len(terms)} sequences, but has shape "
            f"{np.shape(groups)}."
        )
    group_of = np.unique(np.asarray(groups), return_inverse=True)[1]
    return np.column_stack([np.bincount(group_of, column) for column in terms.T])


def _scores(totals: Floats) -> Floats:
    """Turn (..., 4) numerators and denominators of the two systems into (..., 2) scores."""
    return ratio(totals[..., 0::2], totals[..., 1::2])


def _resample_differences(units: Floats, n_resamples: int, rng: np.random.RandomState) -> Floats:
    # A resample matters only through how often it holds each distinct row of counts, and
    # thousands of sentences have few distinct rows: draw those numbers, not the sentences.
    rows, frequency = np.unique(units, axis=0, return_counts=True)
    differences = np.empty(n_resamples)
    for batch in gen_batches(n_resamples, max(1, _COUNTS_PER_BATCH // len(rows))):
        draws = rng.multinomial(len(units), frequency / len(units), batch.stop - batch.start)
        differences[batch] = np.subtract(*_scores(draws @ rows).T)
    return differences
