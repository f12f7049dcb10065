"""Many strings as a few plain arrays, for serialisers and for kernels."""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Array, Ints

_ERRORS = "surrogatepass"  # so that every Python string survives


def pack_strings(strings: Collection[str]) -> tuple[Array, Ints]:
    """Return the bytes of all strings and the length of each, so that none needs a separator."""
    text = "".join(strings).encode("utf-8", _ERRORS)
    return np.frombuffer(text, np.uint8), np.fromiter(map(len, strings), np.int32, len(strings))


def unpack_strings(packed: tuple[Array, Ints]) -> list[str]:
    """Undo `pack_strings`."""
    text = packed[0].tobytes().decode("utf-8", _ERRORS)
    return [text[start:stop] for start, stop in pairwise(offsets_of(packed[1]).tolist())]


class Utf8Strings(NamedTuple):
    """String i is ``data[starts[i]:stops[i]]``."""

    data: Array
    starts: Ints
    stops: Ints

    @classmethod
    def of(cls, strings: Collection[str]) -> "Utf8Strings":
        bounds = offsets_of(np.fromiter(map(len, strings), np.int64, len(strings)))
        return cls.of_slices("".join(strings), bounds[:-1], bounds[1:])

    @classmethod
    def of_slices(cls, text: str, starts: Ints, stops: Ints) -> "Utf8Strings":
        """Encode the strings ``text[start:stop]``, without making each."""
        data = np.frombuffer(bytearray(text, "utf-8", _ERRORS), np.uint8)
        if len(data) == len(text):
            return cls(data, starts, stops)
        first_bytes = character_starts(data)
        return cls(data, first_bytes[starts], first_bytes[stops])


def character_starts(data: Array) -> Ints:
    """Return where each character starts, and last the number of bytes."""
    return np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
