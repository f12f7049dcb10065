"""Count right, true and predicted spans, from which every span metric follows."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._data.schemes import Span, find_all_spans
from sksoftmargin._data.weights import check_weights
from sksoftmargin._utils.typing import Floats
from sksoftmargin.metrics._targets import (
    Labellings,
    Targets,
    check_targets,
    is_partial,
    ratio,
)

AVERAGES = ("micro", "macro", "weighted")


def match_spans(y_true: Labellings, y_pred: Labellings, name: str) -> list[list[list[Span]]]:
    """Return the right, the true and the predicted spans of each sequence."""
    for index, tags in enumerate(y_true):
        for position, tag in enumerate(tags):
            if type(tag) is not str and is_partial(tag):
                raise ValueError(
                    f"y_true, sequence {index}, token {position}: with the partial label {tag!r} "
                    "the true spans are unknown. Score fully labelled sequences, or use "
                    "token_accuracy_score."
                )
    true, predicted = find_all_spans(y_true, "y_true"), find_all_spans(y_pred, name)
    right = [list(set(spans).intersection(found)) for spans, found in zip(true, predicted)]
    return [right, true, predicted]


def count_by_type(
    y_true: Targets, y_pred: Targets, types: Iterable[str] | None, sample_weight: ArrayLike | None
) -> tuple[list[str], Floats]:
    """Return the types and their right, true and predicted spans' weight, of shape (3, n_types)."""
    true, predicted = check_targets(y_true, y_pred)
    weights = check_weights(sample_weight, len(true)).tolist()
    totals: dict[str, list[float]] = {}
    for row, sequences in enumerate(match_spans(true, predicted, "y_pred")):
        for spans, weight in zip(sequences, weights):
            for span_type, _, _ in spans if weight else ():
                totals.setdefault(span_type, [0, 0, 0])[row] += weight
    names = sorted(totals) if types is None else _check_types(types)
    counts = np.array([totals.get(name, [0, 0, 0]) for name in names], dtype=np.float64)
    return names, counts.reshape(-1, 3).T


def _check_types(types: Iterable[str]) -> list[str]:
    names = [] if isinstance(types, str) else list(dict.fromkeys(types))
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"types must be a list of names such as ['PER'], but is {types!r}.")
    return names


def fbeta_terms(counts: Floats, beta: float) -> Floats:
    """Return the numerators and denominators of F-beta, of shape (2, n), for (3, n) counts.

    F = right / (p * predicted + (1 - p) * true), where p = 1 / (1 + beta^2).
    """
    if not (isinstance(beta, Real) and beta >= 0):
        raise ValueError(f"beta must be a number, not negative, but is {beta!r}.")
    right, true, predicted = counts
    precision_share = 1 / (1 + float(beta) * float(beta))
    return np.array([right, precision_share * predicted + (1 - precision_share) * true])


def average_fbeta(counts: Floats, beta: float, average: str) -> float:
    """Return F-beta over the types, from their (3, n_types) counts."""
    if average not in AVERAGES:
        raise ValueError(
            f"average must be 'micro', 'macro' or 'weighted', but is {average!r}. "
            "span_classification_report scores each type."
        )
    terms = fbeta_terms(counts, beta)
    if average == "micro":
        return float(ratio(*terms.sum(axis=1)))
    _, true, _ = counts
    weights = true if average == "weighted" else np.ones_like(true)
    return float(ratio(weights @ ratio(*terms), weights.sum()))
