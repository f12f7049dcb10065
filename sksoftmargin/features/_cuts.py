"""Pieces of a text, and looking them up without making a string of each."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.jit import kernel, routine
from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._utils.typing import Ints


def code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


@dataclass(frozen=True)
class Cuts:
    """The strings ``text[start:stop]``."""

    text: str
    characters: Ints  # the code points of text
    starts: Ints
    stops: Ints

    def __iter__(self) -> Iterator[str]:
        return map(self.text.__getitem__, map(slice, self.starts.tolist(), self.stops.tolist()))


class StringTable(NamedTuple):
    """A hash table of strings. Number i is ``characters[bounds[i]:bounds[i + 1]]``."""

    characters: Ints
    bounds: Ints
    slots: Ints  # A string's number, or -1. The length is a power of two.

    @classmethod
    def of(cls, strings: Collection[str]) -> "StringTable":
        slots = np.full(2 << len(strings).bit_length(), -1, np.int32)
        table = cls(code_points("".join(strings)), offsets_of(list(map(len, strings))), slots)
        _insert(table)
        return table

    def find(self, cuts: Cuts) -> Ints:
        """Return the number of each string, or -1."""
        numbers = np.empty(len(cuts.starts), np.int32)
        _find(self, cuts.characters, cuts.starts, cuts.stops, numbers)
        return numbers


@kernel
def _insert(table: StringTable) -> None:
    for i in range(len(table.bounds) - 1):
        table.slots[_slot_of(table, table.characters[table.bounds[i] : table.bounds[i + 1]])] = i


@kernel
def _find(table: StringTable, characters: Ints, starts: Ints, stops: Ints, numbers: Ints) -> None:
    for i in range(len(numbers)):
        numbers[i] = table.slots[_slot_of(table, characters[starts[i] : stops[i]])]


# The slot that holds a string, or else the free one where it belongs
@routine
def _slot_of(table: StringTable, string: Ints) -> int:
    mixed = 0
    for character in string:
        mixed = ((mixed ^ int(character)) * 0x45D9F3B7) & 0xFFFFFFFF
        mixed ^= mixed >> 15
    slot = mixed & (len(table.slots) - 1)
    while table.slots[slot] >= 0 and not _is_string(table, table.slots[slot], string):
        slot = (slot + 1) & (len(table.slots) - 1)
    return slot


@routine
def _is_string(table: StringTable, number: int, string: Ints) -> bool:
    own = table.characters[table.bounds[number] : table.bounds[number + 1]]
    i = 0
    while i < min(len(own), len(string)) and own[i] == string[i]:
        i += 1
    return i == len(own) == len(string)
