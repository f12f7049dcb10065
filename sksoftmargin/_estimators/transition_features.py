"""From the ``transition_features`` parameter to columns of X."""

import contextlib
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._core.words.templates import format_template, parse_template
from sksoftmargin._estimators.data import Inputs


def choose_columns(choice: Any, inputs: Inputs, earlier: Ints | None) -> Ints:
    """Return the chosen columns in order. ``earlier`` are those of the last ``partial_fit``."""
    columns, keys = _split_choice(choice)
    if columns and earlier is not None and inputs.moved is not None:
        columns = inputs.moved[earlier].tolist()  # New features may shift them.
    for column in columns:
        if not 0 <= column < inputs.columns.n_features:
            raise ValueError(
                f"transition_features has the column {column}, but those of X run from 0 to "
                f"{inputs.columns.n_features - 1}."
            )
    for key in keys:
        if (names := inputs.columns.name_array()) is None:
            raise ValueError(
                f"transition_features names {key!r}, but the features of X have no names; "
                "give column numbers."
            )
        found = _columns_of(key, names)
        if earlier is None and not found:
            raise ValueError(
                f"transition_features names {key!r:.60}, which is no key, template or feature "
                f"of X. It has {_sample_of_keys(names)}."
            )
        columns += found
    return np.unique(np.array(columns, np.int64))


def _split_choice(choice: Any) -> tuple[list[int], list[str]]:
    """Return the column numbers and the strings of the ``transition_features`` parameter."""
    is_list = isinstance(choice, Collection) and not isinstance(choice, str | bytes | Mapping)
    columns, keys = [], []
    for entry in () if choice is None else choice if is_list else [choice]:
        if isinstance(entry, str):
            keys.append(str(entry))
        elif isinstance(entry, numbers.Integral) and not isinstance(entry, bool):
            columns.append(int(entry))
        else:
            raise TypeError(
                "transition_features must be None, or a list of column numbers, dict keys or "
                f"templates, but has {entry!r:.60}."
            )
    return columns, keys


def _columns_of(key: str, names: Array) -> list[int]:
    """Find the feature of this name, and those named ``key:value`` or ``key=value``."""
    prefixes: tuple[str, ...] = f"{key}:", f"{key}="
    with contextlib.suppress(ValueError):  # A template may be spelled with spaces or a plus.
        prefixes += (f"{format_template(parse_template(key))}=",)
    return [
        column
        for column, name in enumerate(names.tolist())
        if name.startswith(prefixes) or name == key
    ]


def _sample_of_keys(names: Array) -> str:
    keys = dict.fromkeys(name.partition("=")[0].partition(":")[0] for name in names.tolist())
    return f"{list(keys)!r:.300}"
