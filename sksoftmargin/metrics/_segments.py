"""Scores of segments, which are the runs of one label.

They are those of Lea, Flynn, Vidal, Reiter and Hager, "Temporal convolutional networks for action
segmentation and detection", CVPR 2017: each is the mean over the sequences.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.offsets import object_array, offsets_of
from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.tables import Groups
from sksoftmargin._core.typing import Ints
from sksoftmargin._input.frames import is_frame
from sksoftmargin._input.labels import are_strings, have_runs, read_once
from sksoftmargin._input.long_table import read_labels, weights_of_groups
from sksoftmargin._input.splits import number_groups
from sksoftmargin._input.weights import check_weights
from sksoftmargin.metrics._targets import Labellings, check_targets, is_partial
from sksoftmargin.metrics._tokens import NOTHING_TO_SCORE


class Segments(NamedTuple):
    """Segment i has ``labels[i]``, and the rows ``bounds[i] : bounds[i + 1]``."""

    labels: Ints
    bounds: Ints

    @classmethod
    def of(cls, codes: Ints) -> Self:
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        return cls(codes[starts], np.append(starts, len(codes)))


def segment_f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    overlap: float = 0.5,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the F1 of segments, which falls when a model flickers or merges them.

    A segment is a run of one label. A predicted one is matched to the true segment of its label
    with which it has the largest intersection over union. It is right if that is at least
    ``overlap``, and no other has been right for the same true segment. Rows whose true label is
    unknown or a set are left out. This and :func:`edit_score` are the scores of Lea and others
    (2017). ``segment_f1_scorer`` also takes a :class:`~sksoftmargin.TableTagger`.

    Parameters
    ----------
    y_true : list of lists, or array-like of shape (n_rows,)
        The true labels of each sequence, or of one, or of the rows of a table.
    y_pred : list of lists, or array-like of shape (n_rows,)
        The predicted labels.
    overlap : float, default=0.5
        The least intersection over union. Papers report 0.1, 0.25 and 0.5.
    groups : array-like of shape (n_rows,), default=None
        For the rows of a table, the sequence of each.
    sample_weight : array-like of shape (n_sequences,) or (n_rows,), default=None
        How many times each sequence counts. The rows of a sequence must agree in it.

    Returns
    -------
    float
        The mean of the sequences' F1, between 0 and 1.

    Examples
    --------
    >>> from sksoftmargin.metrics import segment_f1_score
    >>> segment_f1_score([list("aaaaaaabbb")], [list("aaaaababbb")])
    0.666...
    """
    f1 = partial(_f1, check_number(overlap, "overlap", positive=True, most=1))
    return _mean_score(f1, y_true, y_pred, groups, sample_weight)


def edit_score(
    y_true: Any,
    y_pred: Any,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute how well the order of the segments is predicted, wherever they start and stop.

    It is 1 less the Levenshtein distance between the labels of the true and of the predicted
    segments, divided by the larger of their numbers. Rows whose true label is unknown or a set are
    left out.

    Parameters
    ----------
    y_true : list of lists, or array-like of shape (n_rows,)
        The true labels of each sequence, or of one, or of the rows of a table.
    y_pred : list of lists, or array-like of shape (n_rows,)
        The predicted labels.
    groups : array-like of shape (n_rows,), default=None
        For the rows of a table, the sequence of each.
    sample_weight : array-like of shape (n_sequences,) or (n_rows,), default=None
        How many times each sequence counts. The rows of a sequence must agree in it.

    Returns
    -------
    float
        The mean of the sequences' scores, between 0 and 1.

    Examples
    --------
    >>> from sksoftmargin.metrics import edit_score
    >>> edit_score([list("aaaaaaabbb")], [list("aaaaababbb")])
    0.5
    """
    return _mean_score(_edit, y_true, y_pred, groups, sample_weight)


def _f1(overlap: float, true: Segments, predicted: Segments) -> float:
    # Two segments that meet share exactly one of the stretches between all bounds.
    bounds = np.union1d(true.bounds, predicted.bounds)
    i, j = (np.searchsorted(each.bounds, bounds[:-1], "right") - 1 for each in (true, predicted))
    shared = np.diff(bounds)
    ratios = shared / (np.diff(true.bounds)[i] + np.diff(predicted.bounds)[j] - shared)
    ratios[true.labels[i] != predicted.labels[j]] = 0.0
    order = np.lexsort((-ratios, j))
    best = order[np.unique(j[order], return_index=True)[1]]
    n_right = len(np.unique(i[best[ratios[best] >= overlap]]))
    return 2 * n_right / (len(true.labels) + len(predicted.labels))


def _edit(true: Segments, predicted: Segments) -> float:
    shorter, longer = sorted([true.labels, predicted.labels], key=len)
    distances = steps = np.arange(len(longer) + 1)  # to each prefix of the longer
    for label in shorter:
        changed = np.minimum(distances[:-1] + (longer != label), distances[1:] + 1)
        # Each insertion costs one more than the entry before it, which a running minimum finds.
        distances = np.minimum.accumulate(np.append(distances[0] + 1, changed) - steps) + steps
    return float(1 - distances[-1] / len(longer))


def _mean_score(
    score: Callable[[Segments, Segments], float],
    y_true: Any,
    y_pred: Any,
    groups: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> float:
    true, predicted, rows = read_sequences(y_true, y_pred, groups)
    weights = sample_weight if rows is None else weights_of_groups(sample_weight, rows)
    weights, scores = check_weights(weights, len(true), "sequence"), {}
    for index, pairs in enumerate(map(zip, true, predicted)):
        code_of: dict[Any, int] = {}
        known = (label for pair in pairs if not is_partial(pair[0]) for label in pair)
        if (codes := [code_of.setdefault(x, len(code_of)) for x in known]) and weights[index]:
            scores[index] = score(*map(Segments.of, np.reshape(codes, (-1, 2)).T))
    if not scores:
        raise ValueError(NOTHING_TO_SCORE)
    return float(np.average(list(scores.values()), weights=weights[list(scores)]))


def read_sequences(
    y_true: Any, y_pred: Any, groups: ArrayLike | None = None
) -> tuple[Labellings, Labellings, Groups | None]:
    """Return both as lists of sequences, and if they came flat, the rows of those."""
    y_true, y_pred = read_once(y_true), read_once(y_pred)
    if not _are_flat(y_true, y_pred):
        if groups is not None:
            raise ValueError("groups is for the rows of a table, but these are sequences already.")
        return *check_targets(y_true, y_pred), None
    true, predicted = (object_array(read_labels(y)) for y in (y_true, y_pred))
    codes = np.zeros(len(true), np.int64) if groups is None else number_groups(groups)
    for name, other in ("y_pred", predicted), ("groups", codes):
        if len(other) != len(true):
            raise ValueError(f"y_true has {len(true)} rows, but {name} has {len(other)}.")
    rows = Groups(np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes)))
    return *check_targets(rows.split(true), rows.split(predicted)), rows


def _are_flat(y_true: Any, y_pred: Any) -> bool:
    if are_strings(y_true) and are_strings(y_pred):  # They may be like "iiMM", a letter a token.
        are_alike = list(map(len, y_true)) == list(map(len, y_pred))
        return not (are_alike and 2 * len(set(y_true)) > len(y_true) and have_runs(y_true))
    firsts: list[Any] = [None if is_frame(y) else next(iter(y), []) for y in (y_true, y_pred)]
    return all(isinstance(x, str | set | frozenset) or not isinstance(x, Iterable) for x in firsts)
