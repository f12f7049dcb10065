"""From the ``durations`` parameter to bounds on runs, and checking labels by them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._chain.duration_queries import ScoredRuns
from sksoftmargin._core.durations import MAX_BOUND, Durations
from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.parameters import check_count
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.labels import Observations, check_names_can_be_labels

_UNBOUNDED = 1.0, math.inf
# Unless the user asks for more, a label has at most so many counters, as each costs time.
_MOST_COUNTERS = 128
_SHORT_RUN = 32  # Up to here all lengths that occur are scored, however rare.
_FEWEST_RUNS = 10  # whole ones, from which "auto" takes bounds


def length_units(n_lengths: int) -> Floats:
    """Return, as a column, what a weight of 1 adds to a run's score at each length.

    The penalty then expects as much change from 10 to 20 tokens as from 50 to 100.
    """
    return np.asarray(2 / np.sqrt(np.arange(n_lengths) + 4.0))[:, np.newaxis]


class _Runs(NamedTuple):
    """The runs of one label. Beside an unknown label, a run is as long as it can be."""

    lengths: Ints
    is_sure: Array  # All labels of its sequence are known.
    is_cut: Array  # It touches an end of its sequence.


def _find_runs(known: Observations, offsets: Ints, among: Array) -> list[_Runs]:
    """Find each label's runs in the sequences that ``among`` marks."""
    codes, n_labels, found = known.codes, len(known.classes), []
    owner = np.repeat(np.arange(len(among)), np.diff(offsets))
    is_sure = np.bincount(owner[codes >= n_labels], minlength=len(among)) == 0
    is_bound = np.zeros(len(codes) + 1, bool)
    is_bound[offsets] = True
    for label in range(n_labels):
        fits = np.pad(known.allows[codes, label] & among[owner], 1)
        breaks = is_bound | (fits[1:] != fits[:-1])
        starts, stops = np.flatnonzero(breaks & fits[1:]), np.flatnonzero(breaks & fits[:-1])
        n_before = np.append(0, np.cumsum(codes == label))
        is_seen = n_before[stops] > n_before[starts]
        starts, stops = starts[is_seen], stops[is_seen]
        is_cut = is_bound[starts] | is_bound[stops]
        found.append(_Runs(stops - starts, is_sure[owner[starts]], is_cut))
    return found


def _generous_bounds(runs: _Runs) -> tuple[float, float]:
    """Return bounds that new runs are very unlikely to break."""
    whole, sure = runs.lengths[runs.is_sure & ~runs.is_cut], runs.lengths[runs.is_sure]
    if len(whole) < _FEWEST_RUNS:
        return _UNBOUNDED
    shortest, longest = int(whole.min()), int(sure.max())
    # The fewer the runs and the more they vary, the further the next may lie outside their range.
    margin = 1.25 * (longest / shortest) ** (2 / math.sqrt(len(whole)))
    least, most = max(math.floor(shortest / margin), 1), math.ceil(longest * margin) + 2
    # A long tail has no last length, and nor has a label that mostly runs until its sequence ends.
    has_end = longest <= 3 * np.median(whole) and 2 * len(whole) > len(sure)
    return min(least, _MOST_COUNTERS), most if has_end and most <= _MOST_COUNTERS else math.inf


def _n_scored(runs: _Runs, bounds: tuple[float, float], longest_sequence: int) -> int:
    """Return how many lengths get a score of their own. Longer runs share the last."""
    least, most = bounds
    if most < math.inf:
        return int(min(most, max(longest_sequence, _MOST_COUNTERS)))
    if not len(runs.lengths):
        return int(least)
    usual = min(max(1.5 * np.median(runs.lengths), _SHORT_RUN), _MOST_COUNTERS)
    return int(max(least, min(runs.lengths.max(), usual)))


def _read_bound(given: Any, default: float, name: str) -> float:
    """Take floats too, as a row of ``duration_bounds_`` has them."""
    if given is None or given == default:
        return default
    is_whole = isinstance(given, float) and given.is_integer()
    return check_count(int(given) if is_whole else given, name, MAX_BOUND)


def _read_bounds(durations: Any, classes: Array) -> dict[int, tuple[float, float]]:
    """Return the bounds that the parameter gives, by the index of the label."""
    if not isinstance(durations, Mapping):
        raise ValueError(
            "durations must be None, 'auto' or a mapping from label to (least, most), not "
            f"{durations!r:.60}."
        )
    bounds = {}
    for label, pair in durations.items():
        name = f"durations[{label!r}]"
        if isinstance(pair, str) or not isinstance(pair, Sequence | np.ndarray) or len(pair) != 2:
            raise ValueError(f"{name} must be (least, most), with None for no bound, not {pair!r}.")
        least, most = map(_read_bound, pair, _UNBOUNDED, (f"{name}[0]", f"{name}[1]"))
        if least > most:
            raise ValueError(f"{name} must be (least, most) with least <= most, not {pair!r}.")
        bounds[label] = least, most
    check_names_can_be_labels(bounds, classes, "durations")
    return {k: bounds[label] for k, label in enumerate(classes.tolist()) if label in bounds}


def with_durations(
    model: ChainModel,
    durations: Any,
    known: Observations,
    offsets: Ints,
    among: Array,
    previous: ChainModel | None,
) -> ChainModel:
    """Give a new model its bounds, from the marked sequences and any model of earlier batches."""
    if previous and (previous.duration is None) != (durations is None):
        raise ValueError("durations cannot be turned on or off between calls to partial_fit.")
    if durations is None:
        return model
    runs, K = _find_runs(known, offsets, among), len(model.classes)
    is_auto = isinstance(durations, str) and durations == "auto"
    if is_auto:
        chosen = dict(enumerate(map(_generous_bounds, runs)))
    else:
        chosen = _read_bounds(durations, model.classes)
    bounds, n_scored = np.full((K, 2), _UNBOUNDED), np.zeros(K, np.int64)
    for k, own in chosen.items():
        bounds[k], n_scored[k] = own, _n_scored(runs[k], own, np.diff(offsets).max(initial=0))
    if previous and previous.n_scored_lengths is not None:
        n_scored = previous.n_scored_lengths
        bounds = np.array(previous.duration_bounds, float) if is_auto else bounds
    duration = np.zeros((K, max(n_scored.max(), 1)))
    model = replace(model, duration=duration, duration_bounds=bounds, n_scored_lengths=n_scored)
    # "auto" saw no partly labelled sequence and no later batch, so drop any bounds that they break.
    while is_auto and (previous or known.is_partial) and (bounds != _UNBOUNDED).any():
        if (fault := _first_fault(model, known, offsets, among)) is None:
            break
        bounds[fault.labels if len(fault.labels) else slice(None)] = _UNBOUNDED
    return model


class _Fault(NamedTuple):
    sequence: int
    token: int  # the first that no labelling reaches
    labels: Ints  # those with bounds that the token before it can have


def _first_fault(
    model: ChainModel, known: Observations, offsets: Ints, among: Array | bool
) -> _Fault | None:
    durations, mask, clamp = model.durations(), model.transition_mask, known.clamp(1)
    assert durations is not None
    scored = ScoredRuns.of(clamp[known.codes], offsets, np.zeros(mask.shape), mask, durations)
    is_impossible = (scored.log_partitions(1.0) == -np.inf) & among
    if not is_impossible.any():
        return None
    sequence, (scores, _, counters, _) = int(is_impossible.argmax()), scored.in_numpy()
    message, before = counters.start(), counters.label[:0]
    for token, row in enumerate(scores[offsets[sequence] : offsets[sequence + 1]]):
        message = message + row[counters.label]
        if message.max() == -np.inf:
            break
        before = counters.label[message > -np.inf]
        message = counters.forward(message, token, np.maximum)
    return _Fault(sequence, token, np.intersect1d(before, _bounded(durations)))


def _bounded(durations: Durations) -> Ints:
    return np.flatnonzero((durations.least > 1) | ~durations.is_open)


def check_runs_fit(
    model: ChainModel, known: Observations, offsets: Ints, name: str, among: Array | bool = True
) -> None:
    """Refuse labels of the marked sequences that break the bounds, naming the first token."""
    if model.duration_bounds is None or not (fault := _first_fault(model, known, offsets, among)):
        return
    labels = known.classes[known.allows[known.codes[offsets[fault.sequence] + fault.token]]]
    rules = ""
    for k in fault.labels:
        least, most = model.duration_bounds[k]
        up_to = f"to {most:.0f}" if most < math.inf else "or more"
        rules += f" A run of {model.classes.tolist()[k]!r} lasts {least:.0f} {up_to} tokens."
    raise ValueError(
        f"No labelling that the durations allow fits {name} at sequence {fault.sequence}, token "
        f"{fault.token}, which is {labels.tolist()!r:.100}.{rules:.300}"
    )
