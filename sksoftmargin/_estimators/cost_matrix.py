"""From every form of the ``cost`` parameter to one checked matrix."""

import numbers
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._input.frames import is_frame, to_nested_mapping
from sksoftmargin._input.labels import check_names_can_be_labels
from sksoftmargin.costs import Cost, Ordinal

_FORMS = (
    'cost must be "hamming", None, a number, a square array, a mapping {true: {predicted: cost}}, '
    "a DataFrame, a function (true, predicted) or an object from sksoftmargin.costs"
)


def cost_matrix(
    cost: Any, classes: Array, counts: Floats, order: list[Any] | None = None
) -> Floats:
    """Return the (K, K) costs, rows true and columns predicted. ``order`` is y's own, if any."""
    labels = classes.tolist()
    hamming = 1 - np.eye(len(labels))
    if cost is None or isinstance(cost, str | numbers.Real):
        if isinstance(cost, str) and cost != "hamming":
            raise ValueError(f"{_FORMS}, not {cost!r}.")
        return hamming * _checked(1 if isinstance(cost, str) else cost or 0, "every mistake")
    if is_frame(cost):
        cost = to_nested_mapping(cost, labels, "cost")
    if isinstance(cost, Mapping):
        return _from_mapping(cost, classes)
    # Numbers in rising order keep their distances.
    has_own_order = order and (isinstance(order[0], str) or order != sorted(order))
    if has_own_order and isinstance(cost, Ordinal) and cost.order is None:
        cost = clone(cost).set_params(order=order)
    if isinstance(cost, Cost):
        cost = cost.matrix(classes, counts)
    elif callable(cost):
        cost = [[cost(true, predicted) for predicted in labels] for true in labels]
    try:
        matrix = np.array(cost, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{_FORMS}: {error}") from None
    if matrix.shape != hamming.shape:
        raise ValueError(
            f"cost has shape {matrix.shape}, but y has {len(labels)} classes. If a fold may lack "
            "a label, give the cost by label, as a mapping {true: {predicted: cost}}."
        )
    for i, j in np.argwhere(~np.isfinite(matrix) | (matrix < 0) | ((matrix != 0) & (hamming == 0))):
        _checked_entry(matrix[i, j].item(), labels[i], labels[j])
    return matrix


def _from_mapping(cost: Mapping[Any, Any], classes: Array) -> Floats:
    position = {label: k for k, label in enumerate(classes.tolist())}
    matrix = 1 - np.eye(len(classes))
    for true, row in cost.items():
        if not isinstance(row, Mapping):
            raise ValueError(f"{_FORMS}, but cost[{true!r}] is {row!r:.60}.")
        for predicted, value in row.items():
            checked = _checked_entry(value, true, predicted)
            if true in position and predicted in position:
                matrix[position[true], position[predicted]] = checked
    check_names_can_be_labels(chain(cost, *cost.values()), classes, "cost")
    return matrix


def _checked_entry(value: Any, true: Any, predicted: Any) -> float:
    checked = _checked(value, f"true {true!r}, predicted {predicted!r}")
    if true == predicted and checked:
        raise ValueError(f"The diagonal of cost must be zero, but is {value!r} for {true!r}.")
    return checked


def _checked(value: Any, place: str) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"cost must be finite and not negative, but is {value!r} for {place}.")
    return float(value)
