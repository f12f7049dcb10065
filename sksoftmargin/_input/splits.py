"""The folds and held-out parts that we choose ourselves.

What is dealt out is a unit: a group if there are groups, and otherwise an example. Each label's
units are spread evenly, so data that is sorted by label does no harm. They are dealt in consecutive
runs, neither shuffled nor in turn. So neighbours, which are often near duplicates, stay on one side
of a split, and no periodic order falls in step with the folds.

One recording has no such units, so `block_offsets` cuts it into some.

The method is iterative stratification: Sechidis, Tsoumakas and Vlahavas, "On the stratification of
multi-label data", ECML PKDD 2011.
"""

import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import check_cv

from sksoftmargin._core.offsets import offsets_of, rows_of
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.frames import is_column, is_frame, to_array, to_list
from sksoftmargin._input.labels import is_label

Splits = list[tuple[Ints, Ints]]

DEFAULT_FOLDS = 5
# A held-out part comes from a few places, in case the data is sorted by something besides labels.
_MOST_RUNS, _SHORTEST_RUN = 4, 8
# Enough blocks that a label with one long run is in every fold, and of some length if possible.
_FEWEST_BLOCKS, _MOST_BLOCKS, _BLOCK_LENGTH = 10, 50, 20
_TAG = re.compile(r"([BIMEL])(?:-|$)")


def is_default_cv(cv: Any) -> bool:
    """Tell whether ``cv`` leaves the choice of folds to us."""
    return cv is None or isinstance(cv, numbers.Integral)


def make_splits(cv: Any, X: Any, y: Any, groups: Any = None, *, multilabel: bool = False) -> Splits:
    """Return the training and test indices of each fold: a splitter's own, or else ours.

    ``y`` has an entry for each example: a class, a list of labels or a list of spans. Labels may be
    unknown, or sets. With ``multilabel`` it is a matrix of 0 and 1. None is five folds, or as many
    as there are units with labels.
    """
    if not is_default_cv(cv):
        return list(check_cv(cv).split(X, y, groups))
    if cv is not None and cv < 2:
        raise ValueError(f"cv must be at least 2, but is {cv}.")
    units = _Units.read(y, groups, multilabel)
    n_folds = cv or max(min(DEFAULT_FOLDS, units.n_labelled), 2)
    if n_folds > units.size:
        noun = "examples" if groups is None else "groups"
        hint = " TableTagger(group=None) splits one recording." if units.size == 1 else ""
        raise ValueError(
            f"{n_folds} folds need {n_folds} {noun}, but there are {units.size}.{hint}"
        )
    # A label that one unit has cannot be spread, and would only get in the way of the others.
    strata = units.strata[:, units.strata.sum(axis=0) > 1]
    shares = np.full(n_folds, 1 / n_folds)
    folds = _deal(strata, shares, np.ones(n_folds, bool), _one_run_each)[units.of_example]
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]


def hold_out(
    y: Any, fraction: float, groups: Any = None, *, multilabel: bool = False
) -> tuple[Ints, Ints]:
    """Return the indices to train on, and about this fraction to hold out. Neither is empty."""
    units = _Units.read(y, groups, multilabel)
    if units.size < 2:
        noun = "examples" if groups is None else "groups"
        raise ValueError(f"Holding data out needs 2 {noun}, but there are {units.size}.")
    share = np.clip(round(fraction * units.size), 1, units.size - 1) / units.size
    parts = _deal(units.strata, np.array([1 - share, share]), np.array([True, False]), _spread_runs)
    if not parts.any():  # Every unit has a label of its own.
        parts[-1] = 1
    is_held_out = parts[units.of_example] == 1
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def block_offsets(labels: Sequence[Any]) -> Ints:
    """Cut one sequence into contiguous blocks. Return the start of each, and last its length."""
    n_rows = len(labels)
    n_blocks = np.clip(n_rows // _BLOCK_LENGTH, _FEWEST_BLOCKS, _MOST_BLOCKS)
    wanted = np.arange(1, n_blocks) * n_rows // n_blocks
    matches = {x: _TAG.match(x) for x in {x for x in labels if isinstance(x, str)}}
    prefix_of = {label: match[1] if match else "O" for label, match in matches.items()}
    if "B" in prefix_of.values():  # A tag scheme allows no sequence to start or end in an entity.
        prefixes = np.array([prefix_of[x] if isinstance(x, str) else "?" for x in labels])
        may_go_on = np.isin(prefixes[:-1], ["B", "I", "M"]) & (prefixes[1:] == "?")
        is_inside = np.isin(prefixes[1:], ["I", "M", "E", "L"]) | may_go_on
        places = np.append(np.flatnonzero(~is_inside) + 1, n_rows)
        wanted = places[np.searchsorted(places, wanted)]
    return np.unique([0, *wanted, n_rows])


class _Units(NamedTuple):
    """The examples or groups, and the strata that each belongs to."""

    of_example: Ints
    strata: Any  # sparse, (n_units, n_strata) of bool
    n_labelled: int

    @property
    def size(self) -> int:
        return int(self.strata.shape[0])

    @classmethod
    def read(cls, y: Any, groups: Any, multilabel: bool) -> Self:
        counts = _count_labels(y, multilabel)
        n_examples = counts.shape[0]
        of_example = np.arange(n_examples) if groups is None else number_groups(groups)
        if len(of_example) != n_examples:
            raise ValueError(f"There are {n_examples} examples, but {len(of_example)} groups.")
        shape = of_example.max(initial=-1) + 1, counts.shape[1]
        counts = sp.csr_array((counts.data, (of_example[counts.row], counts.col)), shape=shape)
        # Units that hold the same labels may still differ in the one that fills most of them.
        labelled = np.flatnonzero(np.diff(counts.indptr))
        by_count = np.lexsort((-counts.data, counts.tocoo().row))
        commonest = counts.indices[by_count[counts.indptr[labelled]]]
        mostly = sp.csr_array((np.ones(len(labelled)), (labelled, commonest)), shape=shape)
        strata = sp.hstack([counts, mostly], format="csc").astype(bool)
        return cls(of_example, sp.csc_array(strata), len(labelled))


def number_groups(groups: Any) -> Ints:
    """Number the groups in the order of their first examples."""
    seen: dict[Any, int] = {}
    keys = (None if key != key else key for key in to_list(groups))
    return np.array([seen.setdefault(key, len(seen)) for key in keys], np.int64)


def _count_labels(y: Any, multilabel: bool) -> Any:
    """Return how often each example has each label, as a matrix in COO format."""
    if multilabel or sp.issparse(y):
        matrix = sp.csr_array(y if sp.issparse(y) else to_array(y) == 1) == 1
        has_none = sp.csr_array((matrix.sum(axis=1) == 0).reshape(-1, 1))
        return sp.hstack([matrix, has_none], format="coo").astype(np.int64)
    if isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "biuU":
        rows, (names, columns) = np.arange(len(y)), np.unique(y, return_inverse=True)
        return sp.coo_array((np.ones(len(y)), (rows, columns)), shape=(len(y), len(names) or 1))
    examples = list(map(_labels_of, to_array(y) if is_frame(y) else to_list(y)))
    column_of: dict[Any, int] = {}
    entries = [
        (count, row, column_of.setdefault(label, len(column_of)))
        for row, example in enumerate(examples)
        for label, count in example.items()
        if label is not None
    ]
    counts, rows, columns = np.array(entries, np.int64).reshape(-1, 3).T
    return sp.coo_array((counts, (rows, columns)), shape=(len(examples), len(column_of) or 1))


def _labels_of(example: Any) -> Counter[Any]:
    if isinstance(example, np.ndarray):
        example = example.ravel().tolist()
    elif isinstance(example, Mapping):
        example = example.get("entities", example)  # as spaCy has a text's spans
    elif is_column(example):
        example = to_list(example)
    if isinstance(example, str | bytes | Set | Mapping) or not isinstance(example, Iterable):
        return Counter([_stratum(example)])
    # Having no spans is a label like any other.
    return Counter(list(map(_stratum, example)) or [()])


def _stratum(label: Any) -> Any:
    """Return a label, a set of them or a span's type; None for what says nothing of the class."""
    if is_label(label):
        return label
    if isinstance(label, Set):
        return next(iter(label)) if len(label) == 1 else frozenset(label)
    if isinstance(label, Mapping):
        return next((str(label[key]) for key in ("label", "type") if key in label), ())
    if isinstance(label, tuple | list):
        return next((field for field in label if isinstance(field, str)), ())
    is_missing = label is None or (isinstance(label, float | np.floating) and np.isnan(label))
    return None if is_missing else ()


def _deal(strata: Any, shares: Floats, needs_all: Array, arrange: Callable[[Ints], Ints]) -> Ints:
    """Return each unit's part, dealing first the stratum that has the fewest units left."""
    by_unit, parts = strata.tocsr(), np.full(strata.shape[0], -1)
    left, sizes = np.diff(strata.indptr), np.zeros(len(shares), np.int64)
    while (parts < 0).any():
        members = np.flatnonzero(parts < 0)  # Units of no stratum come last.
        if left.any():
            stratum = np.where(left > 0, left, len(parts) + 1).argmin()
            members = strata.indices[strata.indptr[stratum] : strata.indptr[stratum + 1]]
        free = np.sort(members[parts[members] < 0])
        held = np.bincount(parts[members] + 1, minlength=len(shares) + 1)[1:]
        quotas = _quotas(len(free), held, sizes, shares, needs_all)
        parts[free], sizes = arrange(quotas), sizes + quotas
        left = left - np.bincount(by_unit[free].indices, minlength=len(left))
    return parts


def _quotas(n_free: int, held: Ints, sizes: Ints, shares: Floats, needs_all: Array) -> Ints:
    """Share out the rest of a stratum, of which each part holds some already."""
    due = shares * (held.sum() + n_free)
    quotas: Ints = np.maximum(due.astype(np.int64) - held, 0)
    quotas = quotas * n_free // max(quotas.sum(), n_free)
    for _ in range(n_free - quotas.sum()):
        lacks, is_short = needs_all & (held + quotas == 0), held + quotas < due
        shortfall = shares * (sizes.sum() + n_free) - sizes - quotas
        quotas[np.lexsort((-shortfall, ~is_short, ~lacks))[0]] += 1
    return quotas


def _one_run_each(quotas: Ints) -> Ints:
    return np.arange(len(quotas)).repeat(quotas)


def _spread_runs(quotas: Ints) -> Ints:
    """Place the units of part 1 in a few runs, evenly spaced among those of part 0."""
    n_runs = np.clip(quotas[1] // _SHORTEST_RUN, 1, _MOST_RUNS)
    lengths = np.diff(np.arange(n_runs + 1) * quotas[1] // n_runs)
    starts = (2 * np.arange(n_runs) + 1) * quotas[0] // (2 * n_runs) + offsets_of(lengths)[:-1]
    parts = np.zeros(quotas.sum(), np.int64)
    parts[rows_of(starts, lengths)] = 1
    return parts
