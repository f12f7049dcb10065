"""Checks of single parameters."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np


def check_number(
    value: Any, name: str, *, positive: bool = False, most: float = np.finfo(float).max
) -> float:
    """Return a number from 0 to ``most``; unlike scikit-learn's check_scalar, refuse NaN."""
    expected = f"{name} must be a number {'> 0' if positive else '>= 0'}"
    expected += (
        " or inf" if most == math.inf else f" and <= {most:g}" if most < 1e308 else " and finite"
    )
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{expected}, not {value!r}.")
    if not 0 <= float(value) <= most or (positive and value == 0):
        raise ValueError(f"{expected}, not {value!r}.")
    return float(value)


def check_count(value: Any, name: str, most: float = math.inf) -> int:
    expected = f"{name} must be an integer >= 1{f' and <= {most:,}' if most < math.inf else ''}"
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{expected}, not {value!r}.")
    if not 1 <= int(value) <= most:
        raise ValueError(f"{expected}, not {value!r}.")
    return int(value)


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value
