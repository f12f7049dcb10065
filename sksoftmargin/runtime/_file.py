"""The bytes of a portable file: a JSON header and named arrays. doc/format.rst has the layout."""

import json
import math
import struct
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from sksoftmargin._core.strings import pack_strings, unpack_strings
from sksoftmargin._core.typing import Array

FORMAT = 2
MAX_BYTES = 2**30
MAX_HEADER_BYTES = 2**22
_MAGIC = b"sksoftmargin"
_PREAMBLE = struct.Struct("<12sIQQ")  # the magic, the format, the sizes of the header and arrays
# The memory that loading takes: for a string and its place in a dict, or two copies of a number.
_BYTES_PER_ENTRY = {"string": 150, "uint32": 8, "float32": 8, "float64": 16}
_CHUNK = 2**20

Content = Array | list[str]


def pack(header: Mapping[str, Any], arrays: Mapping[str, Content]) -> bytes:
    """Return the bytes of a file."""
    entries, pieces = [], []
    for name, array in arrays.items():
        if isinstance(array, list):
            text, lengths = pack_strings(array)
            kind, blocks = "string", [lengths.astype("<u4"), np.array(len(text), "<u8"), text]
        elif array.dtype.kind == "f":
            values = array[array != 0].astype(array.dtype.newbyteorder("<"))
            kind, blocks = array.dtype.name, [np.packbits(array != 0), values]
        else:
            kind, blocks = "uint32", [array.astype("<u4")]
        shape = [len(array)] if isinstance(array, list) else array.shape
        entries.append({"name": name, "type": kind, "shape": shape})
        pieces += [block.tobytes() for block in blocks]
    head = json.dumps({**header, "arrays": entries}, ensure_ascii=False, allow_nan=False)
    encoded, body = head.encode("utf-8", "surrogatepass"), b"".join(pieces)
    if len(encoded) > MAX_HEADER_BYTES:
        raise ValueError(f"The labels and templates take more than {MAX_HEADER_BYTES:,} bytes.")
    return _PREAMBLE.pack(_MAGIC, FORMAT, len(encoded), len(body)) + zlib.compress(encoded + body)


class RefusedError(ValueError):
    """The file may be sound, but is not to be loaded."""


def unpack(file: BinaryIO, max_bytes: float) -> tuple[dict[str, Any], dict[str, Content]]:
    """Undo `pack`, checking each size against ``max_bytes`` before anything is allocated."""
    preamble = file.read(_PREAMBLE.size)
    if not preamble.startswith(_MAGIC):
        raise RefusedError("it is not a file from sksoftmargin.export.save")
    _, version, n_head, n_body = _PREAMBLE.unpack(preamble)
    if version > FORMAT:
        raise RefusedError(
            f"it has format {version}, and this release of sksoftmargin reads up to format "
            f"{FORMAT}. Upgrade it"
        )
    require(version > 0 and n_head <= MAX_HEADER_BYTES, "its first bytes are wrong")
    _check_size(n_head + n_body, max_bytes)
    data = _decompress(file, n_head + n_body)
    header = json.loads(data[:n_head].decode("utf-8", "surrogatepass"))

    total = len(data)
    for entry in header["arrays"]:
        require(all(type(n) is int and n >= 0 for n in entry["shape"]), "a shape is wrong")
        require(len(entry["shape"]) <= 3, "a shape is wrong")
        total += _BYTES_PER_ENTRY[entry["type"]] * math.prod(entry["shape"])
    _check_size(total, max_bytes)
    body = _Body(data, n_head)
    arrays = {each["name"]: body.read(each["type"], each["shape"]) for each in header["arrays"]}
    require(body.position == len(data), "it has more bytes than its arrays")
    return header, arrays


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _check_size(n_bytes: int, max_bytes: float) -> None:
    if n_bytes > max_bytes:
        raise RefusedError(
            f"it would unpack to {n_bytes:,} bytes or more, and max_bytes is {max_bytes:,}. If the "
            "file is sound, raise max_bytes"
        )


def _decompress(file: BinaryIO, size: int) -> bytearray:
    stream, data = zlib.decompressobj(), bytearray()
    while not stream.eof and len(data) <= size and (chunk := file.read(_CHUNK)):
        data += stream.decompress(chunk, size + 1 - len(data))
    require(len(data) <= size, "it is longer than it says")
    require(stream.eof and len(data) == size, "it is cut short")
    require(not stream.unused_data and not file.read(1), "it has bytes after its end")
    return data


class _Body:
    """Reads one array after another."""

    def __init__(self, data: bytearray, position: int) -> None:
        self.data, self.position = data, position

    def _next(self, dtype: Any, count: int) -> Array:
        block: Array = np.frombuffer(self.data, dtype, count, self.position)
        self.position += block.nbytes
        return block

    def read(self, kind: str, shape: list[int]) -> Content:
        count = math.prod(shape)
        if kind == "uint32":
            return self._next("<u4", count).astype(np.int64).reshape(shape)
        if kind == "string":
            lengths = self._next("<u4", count)
            strings = unpack_strings((self._next("u1", int(self._next("<u8", 1)[0])), lengths))
            require(sum(map(len, strings)) == lengths.sum(dtype=np.int64), "a string is cut short")
            return strings
        is_stored = np.unpackbits(self._next("u1", -(-count // 8)), count=count).view(bool)
        array = np.zeros(count, kind)
        array[is_stored] = self._next(
            array.dtype.newbyteorder("<"), int(np.count_nonzero(is_stored))
        )
        return array.reshape(shape)
