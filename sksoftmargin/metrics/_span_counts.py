"""Count right, true and predicted spans, from which every span metric follows."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.schemes import Span, find_all_spans, means_runs
from sksoftmargin._core.text import check_spans, decided, split_unknown, without_spacy_dicts
from sksoftmargin._core.typing import Floats
from sksoftmargin._input.labels import read_once
from sksoftmargin._input.weights import check_weights
from sksoftmargin.metrics._targets import (
    Labellings,
    Targets,
    check_targets,
    is_partial,
    list_targets,
    ratio,
)

AVERAGES = ("micro", "macro", "weighted")


def match_spans(
    y_true: Targets, y_pred: Targets, name: str, scheme: str | None = None
) -> list[list[list[Span]]]:
    """Check tags or spans, and return the right, true and predicted spans of each sequence.

    Predicted spans in unknown stretches are left out.
    """
    y_true, y_pred = list_tags_or_spans(y_true, y_pred, name)
    if holds_spans(y_true) or holds_spans(y_pred):
        means_runs(scheme)  # Spans need no scheme, but a wrong one is still an error.
        if len(y_true) != len(y_pred):
            raise ValueError(f"y_true has {len(y_true)} texts, but {name} has {len(y_pred)}.")
        true, predicted = check_spans(y_true, "y_true"), check_spans(y_pred, name)
        for index, found in enumerate(predicted):
            if any(span_type is None for span_type, _, _ in found):
                raise ValueError(f"{name}[{index}] has an unknown stretch, as only y_true may.")
            true[index], unknown = split_unknown(true[index])
            predicted[index] = decided(found, true[index], unknown)
    else:
        y_true, y_pred = check_targets(y_true, y_pred, name)
        _refuse_partial_labels(y_true)
        true = find_all_spans(y_true, "y_true", scheme)
        predicted = find_all_spans(y_pred, name, scheme)
    right = [list(set(spans).intersection(found)) for spans, found in zip(true, predicted)]
    return [right, true, predicted]


def list_tags_or_spans(y_true: Targets, y_pred: Targets, name: str) -> tuple[list[Any], list[Any]]:
    """Return both as lists of sequences. The true spans may come in spaCy's dicts."""
    return list_targets(without_spacy_dicts(read_once(y_true)), y_pred, name)


def holds_spans(y: list[Any]) -> bool:
    """Tell spans from tags."""
    first = next((row[0] for row in y if isinstance(row, list) and row), None)
    return isinstance(first, tuple | list)


def _refuse_partial_labels(y_true: Labellings) -> None:
    for index, tags in enumerate(y_true):
        for position, tag in enumerate(tags):
            if type(tag) is not str and is_partial(tag):
                raise ValueError(
                    f"y_true, sequence {index}, token {position}: with the partial label {tag!r} "
                    "the true spans are unknown. Score fully labelled sequences, give spans with "
                    "(start, stop, None) for what is unknown, or use token_accuracy_score."
                )


def count_by_type(
    y_true: Targets,
    y_pred: Targets,
    types: Iterable[str] | None,
    scheme: str | None,
    sample_weight: ArrayLike | None,
) -> tuple[list[str], Floats]:
    """Return the types and their right, true and predicted spans' weight, of shape (3, n_types)."""
    matched = match_spans(y_true, y_pred, "y_pred", scheme)
    weights = check_weights(sample_weight, len(matched[0])).tolist()
    totals: dict[str, list[float]] = {}
    for row, sequences in enumerate(matched):
        for spans, weight in zip(sequences, weights):
            for span_type, _, _ in spans if weight else ():
                totals.setdefault(span_type, [0, 0, 0])[row] += weight
    names = sorted(totals) if types is None else _check_types(types, scheme)
    counts = np.array([totals.get(name, [0, 0, 0]) for name in names], dtype=np.float64)
    return names, counts.reshape(-1, 3).T


def _check_types(types: Iterable[str], scheme: str | None) -> list[str]:
    names = [] if isinstance(types, str) else list(dict.fromkeys(types))
    if not names or not (means_runs(scheme) or all(isinstance(name, str) for name in names)):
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
