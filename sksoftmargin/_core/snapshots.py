"""Copies of examples that their maker may change while we still hold them."""

import copy
from collections import UserDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_IMMUTABLE = frozenset(
    [str, bytes, int, float, bool, type(None), np.str_, np.float64, np.float32, np.int64, np.bool_]
)
_MAX_DEPTH = 100  # far beyond what any reader accepts


def as_yielded(items: Iterable[Any]) -> Iterable[Any]:
    """Return the items so that each stays as it was when it was yielded.

    A generator may fill one list, dict or array again and again.
    """
    return items if isinstance(items, list | tuple | np.ndarray) else map(snapshot, items)


def snapshot(value: Any) -> Any:
    """Return a copy that shares no container with the value; `copy.deepcopy` is far slower."""
    return _copy(value, {}, 0)


def _copy(value: Any, copies: dict[int, tuple[Any, Any]], depth: int) -> Any:
    """``copies`` has each container met so far beside its copy, for one may hold itself."""
    kind = type(value)
    if kind in _IMMUTABLE or depth > _MAX_DEPTH:
        return value
    if id(value) in copies:
        return copies[id(value)][1]
    if kind is tuple:
        is_flat = _IMMUTABLE.issuperset(map(type, value))
        return value if is_flat else tuple(_copy(each, copies, depth + 1) for each in value)
    # Copy first and then look, since another thread may be changing the original.
    own: Any
    if kind is dict or isinstance(value, Mapping):
        own = copy.copy(value) if isinstance(value, dict | UserDict) else dict(value)
        members, entries = own.values(), own.items()
    elif isinstance(value, list) or (kind is np.ndarray and value.dtype == object and value.ndim):
        own = members = copy.copy(value)
        entries = enumerate(own)
    else:  # arrays, sets, sparse matrices and frames have the one method, tensors the other
        method = getattr(value, "copy", None) or getattr(value, "clone", None)
        return method() if callable(method) else value
    if not _IMMUTABLE.issuperset(map(type, members)):
        copies[id(value)] = value, own
        for key, member in list(entries):
            if (copied := _copy(member, copies, depth + 1)) is not member:
                own[key] = copied
    return own
