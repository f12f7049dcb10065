"""Checks on sample weights and class weights."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._input.frames import is_column, is_frame, to_array, to_mapping
from sksoftmargin._input.labels import check_names_can_be_labels


def check_weights(sample_weight: ArrayLike | None, count: int, unit: str = "sequence") -> Floats:
    """Return one finite, non-negative weight for each of ``count`` examples, in a new array."""
    if sample_weight is None:
        return np.ones(count)
    expected = f"sample_weight must be one weight per {unit}, {count} in all"
    advice = " To weigh labels, use cost or sample_cost." if unit in ("sequence", "graph") else ""
    given = list(sample_weight) if isinstance(sample_weight, Iterator) else sample_weight
    try:
        weights = np.asarray(to_array(given), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}, but is ragged or not numeric.{advice}") from error
    weights = np.full(count, weights) if weights.ndim == 0 else weights.copy()
    if weights.shape != (count,):
        raise ValueError(f"{expected}, but has shape {weights.shape}.{advice}")
    if (bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[bad[0]]} for "
            f"{unit} {bad[0]}."
        )
    if not weights.any():
        raise ValueError(f"sample_weight is zero for every {unit}.")
    return weights


def balancing_weights(counts: Floats) -> Floats:
    """Return the weights that make all labels equally frequent, and 1 for one that is absent."""
    share = counts.sum() / np.count_nonzero(counts)
    return np.asarray(share / np.where(counts > 0, counts, share))


def class_factors(class_weight: Any, classes: Array, counts: Floats) -> Floats:
    """Return the factor on the weights of each class's examples."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return balancing_weights(counts)
    if is_frame(class_weight) or is_column(class_weight):
        class_weight = to_mapping(class_weight, "class_weight")
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a mapping by label, not {class_weight!r}."
        )
    check_names_can_be_labels(class_weight, classes, "class_weight")
    for label, weight in class_weight.items():
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf):
            raise ValueError(
                f"class_weight must be finite and not negative, but is {weight!r} for {label!r}."
            )
    return np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
