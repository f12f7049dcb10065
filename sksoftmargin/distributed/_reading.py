"""Reading the shards, each by itself, and agreeing on their labels and features.

A shard keeps its own numbering of the features that it uses, and learns which row of the weights
each of them has.
"""

import contextlib
from collections.abc import Iterator, Sized
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp
from dask.bag import Bag
from dask.delayed import Delayed
from distributed import Future

from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.offsets import describe_token
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.data import Inputs
from sksoftmargin._estimators.objective import Estimator, read_data
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._input.dicts import Vocabulary, locate_features, merge_vocabularies
from sksoftmargin._input.labels import Observations, observe
from sksoftmargin._input.sequences import Sequences, check_same_names
from sksoftmargin.distributed._cluster import task

Pair = tuple[Any, Any]


class ShardColumns(NamedTuple):
    """The features of one shard or of several."""

    shard: int  # the first of them
    n_features: int
    names: Array | None  # of the columns of a matrix
    vocabulary: Vocabulary | None


class Labels(NamedTuple):
    """The labels of one shard or of all."""

    classes: Array
    counts: Floats
    order: list[Any] | None


class Encoded(NamedTuple):
    """A shard in numbers."""

    inputs: Inputs
    observations: Observations
    columns: ShardColumns
    used: Ints  # for each feature of inputs, which of the columns it is


def list_shards(shards: Any) -> list[Any]:
    """Return for each shard a task that gives ``(X, y)``, or None if the shard is empty."""
    if isinstance(shards, Bag):
        shards = [task(_unzip, *each) for each in enumerate(shards.to_delayed())]
    if not isinstance(shards, list | tuple | Iterator):
        raise TypeError(
            "shards must be a list of Dask futures or delayed objects, or a Dask bag, not "
            f"{type(shards).__name__}."
        )
    tasks = []
    for index, shard in enumerate(shards):
        if not isinstance(shard, Future | Delayed):
            raise TypeError(
                f"Shard {index} is a {type(shard).__name__}; expected a Dask future or delayed "
                "object that gives (X, y), such as dask.delayed(read)(path)."
            )
        tasks.append(task(_check_pair, index, shard))
    if not tasks:
        raise ValueError("shards is empty.")
    return tasks


@contextlib.contextmanager
def naming_shard(index: int) -> Iterator[None]:
    """Say in an error about the data which shard it is in."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Shard {index}: {error}") from error


def _unzip(index: int, partition: Any) -> Pair:
    pairs = list(partition)
    for position, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"Shard {index}: item {position} is {pair!r:.60}; expected (x, y).")
    X, y = [x for x, _ in pairs], [labels for _, labels in pairs]
    are_rows = X and sp.issparse(X[0]) and np.isscalar(y[0])
    return sp.vstack([x.reshape(1, -1) for x in X]) if are_rows else X, y


def _check_pair(index: int, pair: Any) -> Pair | None:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"Shard {index} gives {pair!r:.60}; expected a pair (X, y).")
    X, y = (list(as_yielded(each)) if isinstance(each, Iterator) else each for each in pair)
    return None if _is_empty(X) and _is_empty(y) else (X, y)


def _is_empty(examples: Any) -> bool:
    """Whether there are no examples, or only empty sequences."""

    def has_no_rows(rows: Any) -> bool:
        if hasattr(rows, "shape"):
            return tuple(rows.shape[:1]) == (0,)
        return isinstance(rows, Sized) and not len(rows)

    is_list = isinstance(examples, list | tuple | Sequences) or getattr(examples, "ndim", 0) == 1
    return has_no_rows(examples) or (is_list and all(map(has_no_rows, examples)))


def encode(index: int, estimator: Estimator, pair: Pair | None) -> Encoded | None:
    if pair is None:
        return None
    with naming_shard(index):
        inputs, observations, y, *_ = read_data(estimator, *pair)
        is_partial = observations.codes >= len(observations.classes)
        if len(observations.classes) == 1 and isinstance(estimator, BaseTagger):
            # Within this shard, an unknown label could only be that class.
            is_partial = np.array([label is None for labels in y for label in labels])
        for row in np.flatnonzero(is_partial)[:1].tolist():
            raise ValueError(
                f"y has an unknown label or a set at {describe_token(inputs.offsets, row)}, "
                "and fit_sharded does not support partial labels."
            )
    features, vocabulary = inputs.features, inputs.columns.vocabulary
    names = inputs.columns.name_array() if vocabulary is None else None
    columns = ShardColumns(index, features.n_features, names, vocabulary)

    is_used = np.arange(features.n_features) >= features.n_sparse
    is_used[features.indices] = True
    indices = frozen((is_used.cumsum(dtype=np.int32) - 1)[features.indices], np.int32)
    features = features._replace(indices=indices, n_sparse=int(is_used[: features.n_sparse].sum()))
    inputs = inputs._replace(features=features, source=None)
    return Encoded(inputs, observations, columns, np.flatnonzero(is_used))


def columns_of(encoded: Encoded | None) -> ShardColumns | None:
    return encoded and encoded.columns


def merge_columns(parts: list[ShardColumns | None]) -> ShardColumns | None:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    first = present[0]
    for part in present:
        place, other = f"Shard {part.shard}", f"shard {first.shard}"
        if _describe(part) != _describe(first):
            raise ValueError(f"{place} has {_describe(part)}, but {other} has {_describe(first)}.")
        if part.names is not None:
            check_same_names(part.names, first.names, place, other)
    if first.vocabulary is None:
        return first
    vocabulary = first.vocabulary
    for part in present[1:]:
        with naming_shard(part.shard):
            vocabulary = merge_vocabularies(vocabulary, cast(Vocabulary, part.vocabulary))
    return first._replace(n_features=len(vocabulary), vocabulary=vocabulary)


def _describe(columns: ShardColumns) -> str:
    if columns.vocabulary is not None:
        return "feature dicts"
    return f"{columns.n_features} features {'without' if columns.names is None else 'with'} names"


def locate(merged: ShardColumns | None, own: ShardColumns | None) -> tuple[Ints | None, int] | None:
    """Return where a shard's columns are among all, unless they are the same, and their number."""
    if merged is None or own is None:
        return None
    if merged.vocabulary is None or own.vocabulary is None:
        return None, merged.n_features
    return locate_features(merged.vocabulary, own.vocabulary), merged.n_features


def count_labels(encoded: Encoded | None) -> Labels | None:
    if encoded is None:
        return None
    seen = encoded.observations
    return Labels(seen.classes, seen.counts(np.ones(len(seen.codes))), seen.order)


def merge_labels(parts: dict[int, Labels]) -> Labels:
    owners = [index for index, part in parts.items() for _ in part.classes]
    labels = [label for part in parts.values() for label in part.classes.tolist()]
    merged = observe(labels, lambda row: f"shard {owners[row]}")
    dtype = np.result_type(*{part.classes.dtype for part in parts.values()})
    counts = merged.counts(np.concatenate([part.counts for part in parts.values()]))
    orders = {tuple(part.order): index for index, part in parts.items() if part.order}
    if len(orders) > 1:
        raise ValueError(f"The ordered categories of y differ in shards {list(orders.values())}.")
    return Labels(merged.classes.astype(dtype), counts, next(map(list, orders), None))
