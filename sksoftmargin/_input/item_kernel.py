"""A kernel that lists the features of tokens, straight from their dicts.

Even ``map`` over the items of the dicts takes longer than training on them. The kernel follows the
rules of `FeatureLists` for the usual types. It leaves any other token to that class, which
also words the errors.
"""

from collections import Counter, OrderedDict, defaultdict
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._compile import cpython
from sksoftmargin._compile.jit import kernel, routine
from sksoftmargin._core.items import MAX_FEATURE_VALUE, MAX_NESTING
from sksoftmargin._core.snapshots import snapshot
from sksoftmargin._core.strings import Utf8Strings
from sksoftmargin._core.typing import Array, Floats, Ints

_OTHER, _STRING, _NUMBER, _NONE, _DICT, _LIST, _TUPLE = range(7)
# Exact types only, the commonest first. Reading them runs no Python code, so no object can be
# changed or freed meanwhile.
_KIND_OF_TYPE: dict[Any, int] = {
    str: _STRING,
    **dict.fromkeys([float, bool, int], _NUMBER),
    dict: _DICT,
    list: _LIST,
    tuple: _TUPLE,
    type(None): _NONE,
    np.str_: _STRING,
    **dict.fromkeys([np.float64, np.float32, np.int64, np.int32, np.bool_], _NUMBER),
    **dict.fromkeys([defaultdict, OrderedDict, Counter], _DICT),
}
_KINDS = np.array([(id(cls), kind) for cls, kind in _KIND_OF_TYPE.items()], np.intp)

SKIPPED, _FULL = -1, -2  # in place of a count or a position
# A row of the stack is an open container. The names of its features start with the bytes from
# _PREFIX_START to _PREFIX_STOP. The C API writes to the last four fields.
_OBJECT, _KIND, _PREFIX_START, _PREFIX_STOP, _POSITION, _KEY, _VALUE, _LENGTH = range(8)
_COLON = ord(":")


class ListedItems(NamedTuple):
    """The features of some tokens. Token t has the next ``counts[t]``, or was ``SKIPPED``."""

    names: Utf8Strings
    values: Floats
    counts: Ints


def list_features(tokens: list[Any]) -> ListedItems:
    """Return the features of the tokens that hold only the usual types."""
    if not cpython.has_gil():
        tokens = snapshot(tokens)  # Another thread could free what the kernel is reading.
    counts = np.full(len(tokens), SKIPPED, np.int64)
    stack = np.empty((MAX_NESTING, _LENGTH + 1), np.intp)
    capacity, n = 64 * len(tokens), _FULL
    while n == _FULL:
        bounds = np.empty((2, capacity), np.int64)
        names = Utf8Strings(np.empty(32 * capacity, np.uint8), bounds[0], bounds[1])
        out = ListedItems(names, np.empty(capacity), counts)
        n = _list_features(id(tokens), _KINDS, stack, out) if cpython.IS_AVAILABLE else 0
        capacity *= 4
    data = names.data[: names.stops[n - 1] if n else 0]
    return ListedItems(Utf8Strings(data, names.starts[:n], names.stops[:n]), out.values[:n], counts)


# Returns the number of features written to out, or _FULL.
@kernel
def _list_features(tokens: int, kinds: Ints, stack: Ints, out: ListedItems) -> int:
    gil = cpython.acquire_gil()
    n = 0
    for t in range(len(out.counts)):
        end = _read_token(cpython.list_item(tokens, t), kinds, stack, out, n)
        out.counts[t] = end - n if end >= 0 else SKIPPED
        n = n if end == SKIPPED else end
        if n == _FULL:
            break
    cpython.release_gil(gil)
    return n


# Adds a token's features to the n in out, depth first. Returns their new number, SKIPPED or _FULL.
@routine
def _read_token(token: int, kinds: Ints, stack: Ints, out: ListedItems, n: int) -> int:
    data, used = out.names.data, out.names.stops[n - 1] if n else 0
    depth, kind = 0, _kind_of(token, kinds)
    if kind < _DICT:
        return SKIPPED
    _open(stack[0], token, kind, 0, 0)
    while depth >= 0:
        frame = stack[depth]
        if not _advance(frame):
            depth -= 1
            continue
        value = frame[_VALUE]
        kind, has_key = _kind_of(value, kinds), frame[_KIND] == _DICT
        if kind == _OTHER or (_kind_of(frame[_KEY], kinds) if has_key else kind) != _STRING:
            return SKIPPED
        if kind == _NONE:
            continue

        prefix = np.intp(data.ctypes.data) + frame[_PREFIX_START]
        end = _append(data, used, prefix, frame[_PREFIX_STOP] - frame[_PREFIX_START])
        if has_key:
            end = _append_string(data, end, frame[_KEY], frame)
            if kind != _NUMBER and end >= 0:
                data[end] = _COLON
                end += 1
        if kind == _STRING:
            end = _append_string(data, end, value, frame)
        if end < 0 or n == len(out.values):
            return end if end < 0 else _FULL

        if kind >= _DICT:
            depth += 1
            if depth == len(stack):
                return SKIPPED
            _open(stack[depth], value, kind, used, end)
        else:
            number = cpython.as_float(value) if kind == _NUMBER else 1.0
            if not abs(number) <= MAX_FEATURE_VALUE or (number == -1 and cpython.error_occurred()):
                cpython.clear_error()
                return SKIPPED
            out.names.starts[n], out.names.stops[n], out.values[n] = used, end, number
            n += 1
        used = end
    return n


@routine
def _kind_of(value: int, kinds: Ints) -> int:
    cls = cpython.new_type_reference(value)
    cpython.drop_reference(cls)
    for row in range(len(kinds)):
        if kinds[row, 0] == cls:
            return int(kinds[row, 1])
    return _OTHER


@routine
def _open(frame: Ints, container: int, kind: int, prefix_start: int, prefix_stop: int) -> None:
    frame[_OBJECT], frame[_KIND], frame[_POSITION] = container, kind, 0
    frame[_PREFIX_START], frame[_PREFIX_STOP] = prefix_start, prefix_stop


@routine
def _address(frame: Ints, field: int) -> int:
    return int(np.intp(frame.ctypes.data) + field * frame.itemsize)


# Puts the container's next item in _KEY and _VALUE, and tells whether there was one.
@routine
def _advance(frame: Ints) -> bool:
    container, i = frame[_OBJECT], frame[_POSITION]
    if frame[_KIND] == _DICT:
        key, value = _address(frame, _KEY), _address(frame, _VALUE)
        return bool(cpython.dict_next(container, _address(frame, _POSITION), key, value))
    if frame[_KIND] == _LIST and i < cpython.list_size(container):
        frame[_VALUE] = cpython.list_item(container, i)
    elif frame[_KIND] == _TUPLE and i < cpython.tuple_size(container):
        frame[_VALUE] = cpython.tuple_item(container, i)
    else:
        return False
    frame[_POSITION] += 1
    return True


# These two return the new end of data, always with room for a colon after it. SKIPPED or _FULL in
# place of the end is passed on.
@routine
def _append(data: Array, end: int, source: int, length: int) -> int:
    if end < 0 or end + length >= len(data):
        return end if end < 0 else _FULL
    if length:
        cpython.copy_bytes(np.intp(data.ctypes.data) + end, source, length)
    return end + length


@routine
def _append_string(data: Array, end: int, string: int, frame: Ints) -> int:
    source = cpython.as_utf8(string, _address(frame, _LENGTH))
    if not source:  # It holds a lone surrogate.
        cpython.clear_error()
        return SKIPPED
    return _append(data, end, source, frame[_LENGTH])
