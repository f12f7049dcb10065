"""The bytes of a CRFsuite model. All numbers are little-endian.

header  "lCRF", size, "FOMC", version, an unused count, the numbers of labels and attributes,
        and the offsets of five chunks, each of which opens with its name and size:
FEAT    a count, then each weight as (kind, source, label, float64). The source is an attribute
        or, for a transition, the previous label
CQDB    the labels
CQDB    the attributes, which is CRFsuite's word for the names of features
LFRF    a count, then for each label the offset in the file of a list of its weights in FEAT
AFRF    the same for each attribute
"""

import os
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.labels import MAX_LABELS
from sksoftmargin.export._cqdb import (
    as_bytes,
    pack_names,
    ranges,
    read_array,
    read_at,
    unpack_names,
)
from sksoftmargin.runtime._file import require

MAX_WEIGHT = 1e100
_HEADER = struct.Struct("<4sI4s9I")
_CHUNK_HEADER = struct.Struct("<4s2I")
_CHUNKS = b"FEAT", b"CQDB", b"CQDB", b"LFRF", b"AFRF"
_VERSION = 100
_WEIGHT = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("value", "<f8")])
_STATE, _TRANSITION = 0, 1
_MEMORY_PER_BYTE = 8  # to read a file, by its size


class CrfsuiteModel(NamedTuple):
    """All that a CRFsuite model holds."""

    labels: list[str]
    attributes: list[str]
    state: Floats  # (n_attributes, n_labels)
    transition: Floats  # (n_labels, n_labels), from row to column


def read_weights(file: BinaryIO) -> CrfsuiteModel:
    """Read a model; raise ValueError, with a clause that says why, unless all of it is sound."""
    header = file.read(_HEADER.size)
    require(header.startswith(b"lCRF"), "it does not begin with 'lCRF'")
    require(len(header) == _HEADER.size, "it is cut short within its header")
    _, size, kind, version, _, n_labels, n_attributes, *offsets = _HEADER.unpack(header)
    require(
        (kind, version) == (b"FOMC", _VERSION),
        f"it has type {kind!r} and version {version}; expected b'FOMC' and {_VERSION}",
    )
    actual = file.seek(0, os.SEEK_END)
    require(
        actual == size,
        f"it is {'cut short' if actual < size else 'too long'}, with {actual:,} bytes where its "
        f"header says {size:,}",
    )
    require(1 <= n_labels <= MAX_LABELS, f"it has {n_labels:,} labels, not 1 to {MAX_LABELS:,}")
    require_memory(
        _MEMORY_PER_BYTE * size + 16 * n_labels * (n_attributes + n_labels),
        f"{n_attributes:,} attributes by {n_labels:,} labels",
        "the header is damaged, or the model needs a larger machine",
    )
    file.seek(0)
    content = memoryview(file.read(size))
    table, labels, attributes, by_label, by_attribute = (
        _chunk(content, offset, name) for offset, name in zip(offsets, _CHUNKS)
    )
    names = (
        unpack_names(labels, n_labels, "label"),
        unpack_names(attributes, n_attributes, "attribute"),
    )
    n_weights = _CHUNK_HEADER.unpack_from(table)[2]
    is_filled = len(table) == _CHUNK_HEADER.size + n_weights * _WEIGHT.itemsize
    require(is_filled, f"the chunk FEAT does not have the size of {n_weights:,} weights")
    weights = np.frombuffer(table, _WEIGHT, n_weights, _CHUNK_HEADER.size)
    require(np.all(weights["kind"] <= _TRANSITION), "a weight is of an unknown kind")
    require(np.all(weights["label"] < n_labels), "a weight is for a label that does not exist")
    is_in_range = np.isfinite(weights["value"]).all() and np.all(abs(weights["value"]) < MAX_WEIGHT)
    require(is_in_range, f"a weight is NaN or beyond {MAX_WEIGHT:g}")
    _check_lists(by_label, offsets[3], weights, _TRANSITION, n_labels)
    _check_lists(by_attribute, offsets[4], weights, _STATE, n_attributes)
    return CrfsuiteModel(
        *names,
        _as_matrix(weights[weights["kind"] == _STATE], n_attributes, n_labels),
        _as_matrix(weights[weights["kind"] == _TRANSITION], n_labels, n_labels),
    )


def _chunk(content: memoryview, offset: int, name: bytes) -> memoryview:
    what = f"the chunk {name.decode()} at byte {offset:,}"
    require(offset + _CHUNK_HEADER.size <= len(content), f"{what} lies outside the file")
    found, size, _ = _CHUNK_HEADER.unpack_from(content, offset)
    require(found == name, f"{what} is missing")
    require(_CHUNK_HEADER.size <= size <= len(content) - offset, f"{what} has an impossible size")
    return content[offset : offset + size]


def _check_lists(chunk: memoryview, start: int, weights: Array, kind: int, n_sources: int) -> None:
    """CRFsuite finds the weights through these lists, so each must be in that of its source."""
    what = f"a list in the chunk {bytes(chunk[:4]).decode()}"
    offsets = read_array(chunk, _CHUNK_HEADER.size, n_sources, what) - start
    require(np.all(offsets >= 0), f"{what} lies outside its chunk")
    counts, own = read_at(chunk, offsets, what), np.flatnonzero(weights["kind"] == kind)
    require(counts.sum() == len(own), f"{what} has a wrong length")
    listed = read_at(chunk, ranges(offsets + 4, counts, 4), what)
    agrees = np.array_equal(np.sort(listed), own) and np.array_equal(
        weights["source"][listed], np.arange(n_sources).repeat(counts)
    )
    require(agrees, f"{what} does not match the weights")


def _as_matrix(weights: Array, n_sources: int, n_labels: int) -> Floats:
    cells = weights["source"].astype(np.int64) * n_labels + weights["label"]
    require(np.diff(np.sort(cells)).all(), "a weight occurs twice")
    matrix = np.zeros((n_sources, n_labels))
    matrix.flat[cells] = weights["value"]
    return matrix


def pack_weights(model: CrfsuiteModel) -> bytes:
    """Return the file of a model, without its zeros and the attributes that have only zeros."""
    used = np.flatnonzero(model.state.any(axis=1))
    n_labels = len(model.labels)
    # A weight takes 24 bytes with its place in a list, and an attribute 37 with its name.
    size = 24 * (np.count_nonzero(model.state) + n_labels**2) + 5000
    size += sum(37 + len(name.encode("utf-8", "replace")) for name in model.attributes)
    require(size < 2**32, "A CRFsuite file holds at most 4 GB. Train with l1_ratio to shrink it.")
    states, transitions = (
        _nonzero(model.state[used], _STATE),
        _nonzero(model.transition, _TRANSITION),
    )
    table = states.tobytes() + transitions.tobytes()
    chunks = [
        _CHUNK_HEADER.pack(b"FEAT", _CHUNK_HEADER.size + len(table), len(table) // _WEIGHT.itemsize)
        + table,
        pack_names(model.labels, "label"),
        pack_names([model.attributes[row] for row in used], "feature"),
    ]
    chunks[-1] += bytes(-sum(map(len, chunks)) % 4)  # The lists are aligned.
    for name, sources, n_sources, first in (
        (b"LFRF", transitions["source"], n_labels, len(states)),
        (b"AFRF", states["source"], len(used), 0),
    ):
        start = _HEADER.size + sum(map(len, chunks))
        chunks.append(_pack_lists(name, start, np.bincount(sources, minlength=n_sources), first))
    *offsets, size = np.cumsum([_HEADER.size, *map(len, chunks)]).tolist()
    header = _HEADER.pack(b"lCRF", size, b"FOMC", _VERSION, 0, n_labels, len(used), *offsets)
    return b"".join([header, *chunks])


def _nonzero(matrix: Floats, kind: int) -> Array:
    sources, labels = np.nonzero(matrix)
    fields = [np.full(len(sources), kind), sources, labels, matrix[sources, labels]]
    return np.rec.fromarrays(fields, dtype=_WEIGHT)


def _pack_lists(name: bytes, start: int, counts: Ints, first: int) -> bytes:
    """Return the chunk that deals out the weights from ``first`` on, so many to each source."""
    before = np.cumsum(counts) - counts
    lists = np.insert(first + np.arange(counts.sum()), before, counts)
    offsets = start + _CHUNK_HEADER.size + 4 * (len(counts) + before + np.arange(len(counts)))
    body = as_bytes(offsets) + as_bytes(lists)
    return _CHUNK_HEADER.pack(name, _CHUNK_HEADER.size + len(body), len(counts)) + body
