"""Many strings as two plain arrays, which every serialiser stores quickly."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._utils.typing import Array, Ints


def pack_strings(strings: Collection[str]) -> tuple[Array, Ints]:
    """Return the bytes of all strings and the length of each, so that none needs a separator."""
    text = "".join(strings).encode("utf-8", "surrogatepass")
    return np.frombuffer(text, np.uint8), np.fromiter(map(len, strings), np.int32, len(strings))


def unpack_strings(packed: tuple[Array, Ints]) -> list[str]:
    """Undo `pack_strings`."""
    text = packed[0].tobytes().decode("utf-8", "surrogatepass")
    return [text[start:stop] for start, stop in pairwise(offsets_of(packed[1]).tolist())]
