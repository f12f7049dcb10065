"""Check the arguments that all metrics share."""

from collections.abc import Hashable, Iterable, Set
from itertools import chain
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.typing import Floats
from sksoftmargin._input.labels import are_strings, have_runs, read_once, spell_out
from sksoftmargin._input.sequences import list_sequences

Targets: TypeAlias = Iterable[Iterable[Any]]
Labellings: TypeAlias = list[list[Any]]


def is_partial(label: object) -> bool:
    """Tell whether a true label is unknown or one of a set."""
    return label is None or isinstance(label, Set)


def list_targets(y_true: Any, y_pred: Any, name: str) -> tuple[list[Any], list[Any]]:
    """Return both as lists of sequences, which may come as strings with a letter for each token."""
    y_true, y_pred = read_once(y_true), read_once(y_pred)
    if are_strings(y_true) and are_strings(y_pred):
        # They might be the labels of a single sequence.
        if have_runs([*y_true, *y_pred]):
            y_true, y_pred = (spell_out(y, list(map(len, y_true))) for y in (y_true, y_pred))
    elif are_strings(y_true):
        y_pred = list_sequences(y_pred, name)
        y_true = spell_out(y_true, list(map(len, y_pred)))
    elif are_strings(y_pred):
        y_true = list_sequences(y_true, "y_true")
        y_pred = spell_out(y_pred, list(map(len, y_true)))
    return list_sequences(y_true, "y_true"), list_sequences(y_pred, name)


def check_targets(
    y_true: Targets, y_pred: Targets, name: str = "y_pred"
) -> tuple[Labellings, Labellings]:
    """Return both as lists of lists, of matching lengths and with comparable labels."""
    true, predicted = list_targets(y_true, y_pred, name)
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sequences, but {name} has {len(predicted)}.")
    if not true:
        raise ValueError("y_true has no sequences.")
    for index, (truth, prediction) in enumerate(zip(true, predicted)):
        if not (isinstance(truth, list) and isinstance(prediction, list)):
            raise ValueError(f"Sequence {index} is a matrix; expected one label for each token.")
        if len(truth) != len(prediction):
            raise ValueError(
                f"Sequence {index} has {len(truth)} labels in y_true, but "
                f"{len(prediction)} in {name}."
            )
    labels = _distinct(true, "y_true", partial=True) | _distinct(predicted, name, partial=False)
    string = next((label for label in labels if isinstance(label, str)), None)
    number = next((label for label in labels if isinstance(label, Number)), None)
    if string is not None and number is not None:
        raise ValueError(
            f"The labels of y_true and {name} mix strings and numbers, such as {string!r} and "
            f"{number!r}."
        )
    return true, predicted


def _distinct(y: Labellings, name: str, *, partial: bool) -> set[Any]:
    if set(map(type, chain.from_iterable(y))) <= {str, int}:  # The usual case needs no slow check.
        return set(chain.from_iterable(y))
    labels: set[Any] = set()
    for index, sequence in enumerate(y):
        for position, label in enumerate(sequence):
            if partial and label is None:
                continue
            if type(label) in (str, int) or _is_label(label):
                labels.add(label)
            elif partial and isinstance(label, Set) and label and all(map(_is_label, label)):
                labels.update(label)
            else:
                raise ValueError(
                    f"{name}, sequence {index}, token {position}: {label!r:.60} is not a label. "
                    "Only y_true may hold None, for unknown, or a set of labels."
                )
    return labels


def _is_label(label: Any) -> bool:
    # NaN differs from itself, and pandas' NA answers with neither True nor False.
    equals_itself = isinstance(label, Hashable) and label == label
    return (
        isinstance(equals_itself, bool | np.bool_) and bool(equals_itself) and not is_partial(label)
    )


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide, with 0 where there is nothing to count."""
    top, bottom = np.asarray(numerator, np.float64), np.asarray(denominator, np.float64)
    result: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return result
