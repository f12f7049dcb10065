"""Sorting many strings, without a Python object for each."""

import numpy as np

from sksoftmargin._core.strings import Utf8Strings
from sksoftmargin._core.typing import Ints

_FEW = 200  # strings, which Python sorts in the time of one round
_FIRST_BYTES = np.array([2**64 - 2 ** (64 - 8 * n) for n in range(8)], np.uint64)  # masks


def argsort_strings(strings: Utf8Strings) -> Ints:
    """Return the order of `sorted`, which is also that of the bytes.

    Each round sorts the strings that are still tied, by one number: their group of equals so far,
    followed by their next few bytes.
    """
    data, starts, stops = strings
    padded = np.append(data + np.uint8(1), np.zeros(8, np.uint8))  # so that 0 marks an end
    eight_bytes = np.ndarray(len(data) + 1, ">u8", padded.data, strides=(1,))
    order, tied = np.arange(len(starts)), np.arange(len(starts))  # tied has places in order
    groups, depth = np.ones(len(starts), np.uint64), 0
    while len(tied) > _FEW:
        width = (64 - int(groups[-1]).bit_length()) // 8
        own = order[tied]
        first = starts[own] + depth
        following = eight_bytes[first] & _FIRST_BYTES[np.minimum(stops[own] - first, width)]
        keys = groups << np.uint64(8 * width) | following >> np.uint64(64 - 8 * width)
        by_key = np.argsort(keys)
        order[tied], keys = own[by_key], keys[by_key]
        is_new = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        goes_on = ~(is_new[:-1] & is_new[1:]) & (keys.astype(np.uint8) > 0)
        tied, groups = tied[goes_on], is_new[:-1][goes_on].cumsum(dtype=np.uint64)
        depth += width
    order[tied] = sorted(order[tied].tolist(), key=lambda i: data[starts[i] : stops[i]].tobytes())
    return order


def invert(order: Ints, size: int) -> Ints:
    """Return the place of each of ``size`` numbers in ``order``, or -1.

    One more -1 follows, so that indexing the result passes -1 on.
    """
    places = np.full(size + 1, -1, np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places
