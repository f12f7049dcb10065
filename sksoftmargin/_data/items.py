"""What one item of a feature dict means, by python-crfsuite's conventions."""

from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from sksoftmargin._data.matrices import MAX_FEATURE_VALUE
from sksoftmargin._utils.typing import Array

MAX_NESTING = 32
NUMBER = (float, int, np.floating, np.integer, np.bool_, Decimal, Real)
TEXT = (str, bytes)
_OUT_OF_RANGE = f"Features must not be NaN, infinity or larger than {MAX_FEATURE_VALUE:g}"


def as_text(text: Any) -> str:
    """Return a key or a name as a plain string."""
    if isinstance(text, str):
        return str.__str__(text)
    if isinstance(text, bytes):
        return text.decode("utf-8", "surrogateescape")
    raise TypeError(f"keys and feature names must be strings, but one is {text!r:.60}")


def in_range(number: Any) -> bool:
    """Tell whether a number can be a feature's value."""
    try:
        return abs(float(number)) <= MAX_FEATURE_VALUE
    except OverflowError:
        return False


def is_list(token: Any) -> bool:
    """Tell whether a token is a flat list of names or numbers."""
    return isinstance(token, list | tuple) or (isinstance(token, np.ndarray) and token.ndim == 1)


def list_names(names: Any) -> Any:
    """Return a collection of feature names in an order that is the same in every process."""
    return sorted(names, key=repr) if isinstance(names, Set) else names


def flatten(name: str, value: Any, depth: int = 1) -> Iterator[tuple[str, float | Array]]:
    """Yield the features of ``{name: value}``, each with its number or its vector."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if value is None:
        return
    if isinstance(value, TEXT):
        yield f"{name}:{as_text(value)}", 1.0
    elif isinstance(value, Mapping):
        if depth == MAX_NESTING:
            raise ValueError(f"dicts nest more than {MAX_NESTING} deep; does one hold itself?")
        for key, inner in value.items():
            yield from flatten(f"{name}:{as_text(key)}", inner, depth + 1)
    elif isinstance(value, list | tuple | Set) or np.ndim(value):
        first = next(iter(value), "")
        if isinstance(first, TEXT) or isinstance(value, Set):
            for text in list_names(value):
                yield f"{name}:{as_text(text)}", 1.0
        else:
            yield name, _as_vector(value)
    elif not isinstance(value, NUMBER):
        raise TypeError(
            f"a value of type {type(value).__name__} is no feature. Give a string, a number, None, "
            "a dict, a list of strings or a vector of numbers"
        )
    elif in_range(value):
        yield name, float(value)
    else:
        raise ValueError(f"the value is out of range. {_OUT_OF_RANGE}")


def _as_vector(value: Any) -> Array:
    vector = np.asarray(value)
    if vector.dtype == object and all(isinstance(x, NUMBER) and in_range(x) for x in vector):
        vector = vector.astype(np.float64)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise TypeError(f"a list must be flat, and all strings or all numbers: {value!r:.60}")
    if not in_range(np.abs(vector).max()):
        raise ValueError(f"the vector holds a value out of range. {_OUT_OF_RANGE}")
    return vector
