"""What the items of a feature dict mean, by python-crfsuite's conventions."""

from collections.abc import Callable, Iterator, Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from sksoftmargin._utils.typing import Array

# Squares of features, summed over the data, must stay within double precision.
MAX_FEATURE_VALUE = 1e100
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


def flatten_token(
    token: Any, place: Callable[[int], str], row: int
) -> Iterator[tuple[str, float | Array]]:
    """Yield the features of a dict or a list of names. Errors name ``place(row)``."""
    if isinstance(token, Mapping):
        for key, value in token.items():
            if type(key) is type(value) is str:
                yield f"{key}:{value}", 1.0
                continue
            try:
                yield from flatten(as_text(key), value)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"In X at {place(row)}, key {key!r:.60}: {error}.") from None
    elif is_list(token) or isinstance(token, Set):
        for name in list_names(token):
            if not isinstance(name, TEXT):
                raise TypeError(
                    f"X has {name!r:.60} at {place(row)}; expected a feature name. Numbers go in "
                    "a dict, {name: number}, or in a matrix for a model fitted on one."
                )
            yield as_text(name), 1.0
    else:
        raise ValueError(
            f"X has {token!r:.60} at {place(row)}; expected a feature dict or a list of feature "
            "names. To turn words into features use TokenFeatures."
        )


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
            f"a value of type {type(value).__name__} is not a feature. Give a string, a number, "
            "None, a dict, a list of strings or a vector of numbers"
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
