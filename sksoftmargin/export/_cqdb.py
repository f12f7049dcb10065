"""CQDB, the chunk in which a CRFsuite model keeps a numbered list of names.

All numbers are little-endian uint32, and offsets count from the start of the chunk:

    header   "CQDB", size, flags, byte-order mark, number of names, offset of the index
    tables   256 x (offset, number of slots)
    records  for each name: its number, its length, its bytes with a closing NUL
    slots    (hash, offset of the record), or zeros
    index    for each number, the offset of its record

A name belongs to table ``hash % 256``, in the first free slot from ``hash // 256`` on, cyclically.
Each table is half full.
"""

import struct

import numpy as np

from sksoftmargin._core.typing import Array, Ints
from sksoftmargin.runtime._file import require

MAX_NAME_BYTES = 100_000
_HEADER = struct.Struct("<4s5I")
_BYTE_ORDER_MARK = 0x62445371
_N_TABLES = 256
_FIRST_RECORD = _HEADER.size + 8 * _N_TABLES


def read_array(chunk: memoryview, offset: int, count: int, what: str) -> Ints:
    """Return ``count`` numbers, which must lie within the chunk."""
    require(offset + 4 * count <= len(chunk), f"{what} runs past the end of its chunk")
    return np.frombuffer(chunk, "<u4", count, offset).astype(np.int64)


def read_at(chunk: memoryview, offsets: Ints, what: str) -> Ints:
    """Return the number at each offset, aligned or not."""
    require(np.all(offsets + 4 <= len(chunk)), f"{what} lies outside its chunk")
    at_every_byte: Array = np.ndarray(len(chunk) - 3, "<u4", chunk, strides=(1,))
    return at_every_byte[offsets].astype(np.int64)


def ranges(starts: Ints, counts: Ints, step: int) -> Ints:
    """Concatenate ``start + step * arange(count)`` for each start and count."""
    before = np.cumsum(counts) - counts
    return np.asarray(np.repeat(starts - step * before, counts) + step * np.arange(counts.sum()))


def unpack_names(chunk: memoryview, count: int, what: str) -> list[str]:
    """Return the names in the order of their numbers, having checked them against their hashes."""
    require(len(chunk) >= _FIRST_RECORD, f"the chunk of {what}s is too short")
    *_, mark, n_names, index_offset = _HEADER.unpack_from(chunk)
    require(mark == _BYTE_ORDER_MARK, f"the chunk of {what}s has a wrong byte-order mark")
    require(n_names == count, f"the header counts {count:,} {what}s, and their chunk {n_names:,}")
    records = read_array(chunk, index_offset, count, f"the index of {what}s")
    numbers, lengths = (read_at(chunk, records + skip, f"one {what}") for skip in (0, 4))
    require(np.array_equal(numbers, np.arange(count)), f"the {what}s are numbered wrongly")
    starts, stops = records + 8, records + 8 + lengths
    # The sum keeps overlapping records from unpacking to more than the file holds.
    fits = np.all(stops <= len(chunk)) and (lengths + 8).sum() <= len(chunk)
    require(fits, f"one {what} runs past the end of its chunk")
    require(
        np.all(lengths <= MAX_NAME_BYTES + 1), f"one {what} has more than {MAX_NAME_BYTES:,} bytes"
    )
    keys = [bytes(chunk[start:stop]) for start, stop in zip(starts.tolist(), stops.tolist())]
    is_closed = all(key.endswith(b"\0") and key.count(0) == 1 for key in keys)
    require(is_closed, f"one {what} does not end where its length says")
    require(len(set(keys)) == count, f"one {what} occurs twice")

    offsets, sizes = read_array(chunk, _HEADER.size, 2 * _N_TABLES, "a table").reshape(-1, 2).T
    hashes = lookup3(keys)
    mismatch = f"the {what}s do not match their hash tables"
    require(np.array_equal(sizes, 2 * np.bincount(hashes % _N_TABLES, None, _N_TABLES)), mismatch)
    slots = ranges(offsets, sizes, 8)
    found = np.array([read_at(chunk, slots + skip, f"a table of {what}s") for skip in (0, 4)])
    found, order = found[:, found[1] > 0], np.argsort(records)
    found = found[:, np.argsort(found[1])]
    require(np.array_equal(found, [hashes[order], records[order]]), mismatch)
    return [key[:-1].decode("utf-8", "surrogateescape") for key in keys]


def pack_names(names: list[str], what: str) -> bytes:
    """Return the chunk that numbers the names from 0."""
    keys = [_as_key(name, what) for name in names]
    records = [struct.pack("<2I", number, len(key)) + key for number, key in enumerate(keys)]
    *offsets, end = np.cumsum([_FIRST_RECORD, *map(len, records)]).tolist()
    hashes = lookup3(keys)
    sizes = 2 * np.bincount(hashes % _N_TABLES, minlength=_N_TABLES)
    tables = [[(0, 0)] * size for size in sizes]
    for code, offset in zip(hashes.tolist(), offsets):
        slot, number = divmod(code, _N_TABLES)
        table = tables[number]
        while table[slot % len(table)][1]:
            slot += 1
        table[slot % len(table)] = code, offset
    table_offsets = np.where(sizes, end + 8 * (np.cumsum(sizes) - sizes), 0)
    directory = np.column_stack([table_offsets, sizes])
    slots, index = b"".join(map(as_bytes, tables)), as_bytes(offsets)
    index_offset = end + len(slots)
    header = _HEADER.pack(
        b"CQDB", index_offset + len(index), 0, _BYTE_ORDER_MARK, len(keys), index_offset
    )
    return b"".join([header, as_bytes(directory), *records, slots, index])


def as_bytes(numbers: object) -> bytes:
    return np.asarray(numbers, "<u4").tobytes()


def _as_key(name: str, what: str) -> bytes:
    try:
        key = name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        problem = "a lone surrogate"
    else:
        if 0 not in key and len(key) <= MAX_NAME_BYTES:
            return key + b"\0"
        problem = "a NUL character" if 0 in key else f"more than {MAX_NAME_BYTES:,} bytes"
    raise ValueError(f"CRFsuite cannot hold the {what} {name!r:.60}: it has {problem}. Rename it.")


def lookup3(keys: list[bytes]) -> Ints:
    """Compute Bob Jenkins's ``hashlittle`` of keys that are not empty, all at once."""
    lengths = np.array([len(key) for key in keys], np.int64)
    n_blocks = -(-lengths // 12)
    padded = b"".join(key + bytes(-len(key) % 12) for key in keys)
    blocks = np.frombuffer(padded, "<u4").reshape(-1, 3).T
    first = np.cumsum(n_blocks) - n_blocks
    state = blocks[:, first] + (lengths + 0xDEADBEEF).astype(np.uint32)
    unfinished = np.arange(len(keys))
    for block in range(1, n_blocks.max(initial=0)):
        unfinished = unfinished[n_blocks[unfinished] > block]
        a, b, c = state[:, unfinished]
        for bits in 4, 6, 8, 16, 19, 4:
            a, b, c = b, c + b, (a - c) ^ _rotate(c, bits)
        state[:, unfinished] = np.array([a, b, c]) + blocks[:, first[unfinished] + block]
    a, b, c = state
    for bits in 14, 11, 25, 16, 4, 14, 24:
        a, b, c = b, (c ^ b) - _rotate(b, bits), a
    return np.asarray(b, np.int64)


def _rotate(words: Array, bits: int) -> Array:
    return (words << np.uint32(bits)) | (words >> np.uint32(32 - bits))
