"""Sequences that lie one after another in a flat array."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.nouns import SEQUENCES, Nouns
from sksoftmargin._core.typing import Array, Ints


def offsets_of(lengths: ArrayLike) -> Ints:
    """Return the row at which each sequence starts, and last the number of rows."""
    counts = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def rows_of(starts: Ints, lengths: Ints) -> Ints:
    """Return the ranges ``start .. start + length``, one after another."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def describe_token(offsets: Ints, row: int, nouns: Nouns = SEQUENCES) -> str:
    """Name the place of a row of the stacked tokens, for an error message."""
    sequence = int(np.searchsorted(offsets, row, "right")) - 1
    example, part = nouns
    return f"{example} {sequence}, {part} {row - offsets[sequence]}"


def object_array(items: Iterable[Any]) -> Array:
    """Return a 1-D object array, also of items that numpy would stack."""
    return np.fromiter(items, dtype=object)


def split_rows(rows: Any, offsets: Ints) -> Array:
    """Cut a list or an array with one entry per token into an object array of sequences."""
    return object_array(rows[start:stop] for start, stop in pairwise(offsets.tolist()))
