"""A hash table that numbers strings, without a Python object for each."""

import numpy as np

from sksoftmargin._compile.jit import kernel, routine
from sksoftmargin._core.strings import Utf8Strings, character_starts
from sksoftmargin._core.typing import Array, Ints

_unsigned = np.uint64  # spares an index the test for wrapping around


class StringTable:
    """Numbers strings in the order first added. Threads may share one for `find`."""

    def __init__(self, strings: Utf8Strings | None = None) -> None:
        self.size = 0
        self._data: Array = np.empty(0, np.uint8)
        self._bounds: Ints = np.zeros(1, np.int64)  # of each string in _data
        self._slots: Ints = np.full(1, -1, np.int32)  # a string's number; 2**k, at most half full
        if strings is not None:
            self.add(strings)

    def strings(self, first: int = 0) -> Utf8Strings:
        """Return the strings from number ``first`` on."""
        bounds = self._bounds[first : self.size + 1]
        data, bounds = self._data[bounds[0] : bounds[-1]], bounds - bounds[0]
        return Utf8Strings(data, bounds[:-1], bounds[1:])

    def packed(self, first: int = 0) -> tuple[Array, Ints]:
        """Return the strings from number ``first`` on, as `pack_strings` would."""
        data, _, stops = self.strings(first)
        lengths = np.diff(character_starts(data).searchsorted(stops), prepend=0)
        return data.copy(), lengths.astype(np.int32)

    def find(self, strings: Utf8Strings) -> Ints:
        """Return the number of each string, or -1."""
        numbers = np.empty(len(strings.starts), np.int32)
        _number(self._data, self._bounds, self._slots, -1, strings, numbers)
        return numbers

    def add(self, strings: Utf8Strings) -> Ints:
        """Return the number of each string, giving the next ones to those that are new."""
        numbers = np.empty(len(strings.starts), np.int32)
        self._reserve(len(numbers), int((strings.stops - strings.starts).sum()))
        self.size = _number(self._data, self._bounds, self._slots, self.size, strings, numbers)
        return numbers

    def _reserve(self, n_strings: int, n_bytes: int) -> None:
        if (needed := self._bounds[self.size] + n_bytes) > len(self._data):
            self._data = np.concatenate([self._data, np.empty(needed, np.uint8)])
        if 2 * (self.size + n_strings) > len(self._slots):
            known, n_slots = self.strings(), 2 << (self.size + n_strings).bit_length()
            self._slots = np.full(n_slots, -1, np.int32)
            self._bounds = np.zeros(n_slots // 2 + 1, np.int64)
            _number(self._data, self._bounds, self._slots, 0, known, np.empty(self.size, np.int32))


# Writes the number of each string. A new one is added to the `size` strings of the table, unless
# size is -1. Returns the new size.
@kernel
def _number(
    data: Array, bounds: Ints, slots: Ints, size: int, strings: Utf8Strings, numbers: Ints
) -> int:
    last_slot = len(slots) - 1
    # The hashes come first, so that the processor can overlap the cache misses of the search.
    for i in range(len(numbers)):
        numbers[i] = _hash(strings.data, strings.starts[i], strings.stops[i]) & last_slot
    for i in range(len(numbers)):
        start, length, slot = strings.starts[i], strings.stops[i] - strings.starts[i], numbers[i]
        number = slots[_unsigned(slot)]
        while number >= 0:
            own = bounds[_unsigned(number)]
            is_as_long = bounds[_unsigned(number + 1)] - own == length
            if is_as_long and _are_equal(data, own, strings.data, start, length):
                break
            slot = (slot + 1) & last_slot
            number = slots[_unsigned(slot)]
        if number < 0 <= size:
            for k in range(length):
                data[_unsigned(bounds[size] + k)] = strings.data[_unsigned(start + k)]
            bounds[size + 1] = bounds[size] + length
            number = slots[slot] = size
            size += 1
        numbers[i] = number
    return size


# FNV-1a, with its high bits folded into the low ones
@routine
def _hash(data: Array, start: int, stop: int) -> int:
    mixed = 0x811C9DC5
    for k in range(start, stop):
        mixed = ((mixed ^ int(data[_unsigned(k)])) * 0x01000193) & 0xFFFFFFFF
    return mixed ^ (mixed >> 15)


@routine
def _are_equal(left: Array, left_start: int, right: Array, right_start: int, length: int) -> bool:
    k = 0
    while k < length and left[_unsigned(left_start + k)] == right[_unsigned(right_start + k)]:
        k += 1
    return k == length
