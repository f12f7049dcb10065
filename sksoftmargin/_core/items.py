"""What the items of a feature dict mean, by python-crfsuite's conventions."""

from collections.abc import Callable, Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from sksoftmargin._core.typing import Array, Floats

# Squares of features, summed over the data, must stay within double precision.
MAX_FEATURE_VALUE = 1e100
MAX_NESTING = 32
NUMBER = (float, int, np.floating, np.integer, np.bool_, Decimal, Real)
TEXT = (str, bytes)
_OUT_OF_RANGE = f"Features must not be NaN, infinity or larger than {MAX_FEATURE_VALUE:g}"
_TOO_DEEP = f"dicts nest more than {MAX_NESTING} deep; does one hold itself?"
_PLAIN_NUMBERS = (float, bool, int)

Place = Callable[[int], str]  # names the place of a row, for an error message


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


class FeatureLists:
    """The features of tokens, one token after another."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: dict[int, float] = {}  # by position in names; the others have the value 1
        self.vectors: list[tuple[int, str, Array]] = []  # a token's row, a name and a vector

    def add_token(self, token: Any, row: int, place: Place) -> None:
        """Add a dict, or a list of names. Errors name ``place(row)``."""
        if type(token) is dict or isinstance(token, Mapping):
            self._add_items(token, "", row, place, ())
        elif is_list(token) or isinstance(token, Set):
            for name in list_names(token):
                if type(name) is not str and not isinstance(name, TEXT):
                    raise TypeError(
                        f"X has {name!r:.60} at {place(row)}; expected a feature name. Numbers go "
                        "in a dict, {name: number}, or in a matrix for a model fitted on one."
                    )
                self.names.append(name if type(name) is str else as_text(name))
        else:
            raise ValueError(
                f"X has {token!r:.60} at {place(row)}; expected a feature dict or a list of "
                "feature names. To turn words into features use TokenFeatures."
            )

    def _add_items(
        self, items: Mapping[Any, Any], prefix: str, row: int, place: Place, path: tuple[Any, ...]
    ) -> None:
        """``path`` holds the keys of the dicts around this one."""
        names = self.names
        for key, value in items.items():
            kind = type(value)
            if type(key) is str:  # The usual items take a short cut.
                if kind is str:
                    names.append(f"{prefix}{key}:{value}")
                    continue
                if kind in _PLAIN_NUMBERS and -MAX_FEATURE_VALUE <= value <= MAX_FEATURE_VALUE:
                    if value != 1:
                        self.values[len(names)] = value
                    names.append(prefix + key)
                    continue
            try:
                name = prefix + as_text(key)
                if kind is not dict and not isinstance(value, Mapping):
                    self._add_value(name, value, row)
                    continue
                if len(path) + 1 == MAX_NESTING:
                    raise ValueError(_TOO_DEEP)
            except (TypeError, ValueError) as error:
                cause = TypeError if isinstance(error, TypeError) else ValueError
                raise cause(
                    f"In X at {place(row)}, key {(*path, key)[0]!r:.60}: {error}."
                ) from None
            self._add_items(value, f"{name}:", row, place, (*path, key))

    def _add_value(self, name: str, value: Any, row: int) -> None:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if value is None:
            return
        if isinstance(value, TEXT):
            self.names.append(f"{name}:{as_text(value)}")
        elif isinstance(value, list | tuple | Set) or np.ndim(value):
            if isinstance(next(iter(value), ""), TEXT) or isinstance(value, Set):
                self.names += [f"{name}:{as_text(text)}" for text in list_names(value)]
            else:
                self.vectors.append((row, name, _as_vector(value)))
        elif not isinstance(value, NUMBER):
            raise TypeError(
                f"a value of type {type(value).__name__} is not a feature. Give a string, a "
                "number, None, a dict, a list of strings or a vector of numbers"
            )
        elif in_range(value):
            self.values[len(self.names)] = float(value)
            self.names.append(name)
        else:
            raise ValueError(f"the value is out of range. {_OUT_OF_RANGE}")

    def all_values(self) -> Floats:
        """Return the value of each name."""
        values = np.ones(len(self.names))
        values[list(self.values)] = list(self.values.values())
        return values

    def check_vectors(self, sizes: dict[str, int], place: Place) -> None:
        """Refuse a vector whose length is not in ``sizes``, which learns those of new names."""
        for row, name, vector in self.vectors:
            if len(vector) != sizes.setdefault(name, len(vector)):
                raise ValueError(
                    f"In X at {place(row)}, key {name!r:.60}: the vector has {len(vector)} "
                    f"numbers, but earlier ones had {sizes[name]}."
                )


def _as_vector(value: Any) -> Array:
    vector = np.asarray(value)
    if vector.dtype == object and all(isinstance(x, NUMBER) and in_range(x) for x in vector):
        vector = vector.astype(np.float64)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise TypeError(f"a list must be flat, and all strings or all numbers: {value!r:.60}")
    if not in_range(np.abs(vector).max()):
        raise ValueError(f"the vector holds a value out of range. {_OUT_OF_RANGE}")
    return vector
