"""Sequences that are frames, with a row for each token."""

from collections.abc import Collection, Sized
from typing import Any

import numpy as np

from sksoftmargin._input.frames import column_names, is_column, is_frame, to_columns, to_list
from sksoftmargin._input.labels import are_strings, spell_out
from sksoftmargin._input.sequences import list_sequences


def list_tokens(
    X: Any, columns: list[str] | None, header: list[str] | None = None
) -> tuple[list[list[Any]], list[str] | None]:
    """Return each sequence as a list of tokens, and the names by which frames were read.

    Those names, the word's first, are ``header`` if given, and else come from the first frame.
    """
    sequences = list_sequences(X)
    for index, sequence in enumerate(sequences):
        if is_frame(sequence):
            if names := column_names(sequence):
                header = header or find_header(names, columns or [])
            if names and names != header and len(sequence):
                if not set(header or ()) <= set(names):
                    raise ValueError(
                        f"Sequence {index} of X has the columns {names}; expected {header}."
                    )
                sequences[index] = list(zip(*to_columns(sequence, header)))
            else:
                sequences[index] = list(zip(*to_columns(sequence)))
        elif not isinstance(sequence, list):
            sequences[index] = np.asarray(sequence, object).tolist()
            if not isinstance(sequences[index], list):
                raise TypeError(f"Sequence {index} of X is not a list of words.")
    return sequences, header


def has_letters_for_tokens(X: Any, y: Any) -> bool:
    """Tell whether the sequences are strings, with a label in y for each letter."""
    X, y = (to_list(each) if is_column(each) else each for each in (X, y))
    if not are_strings(X) or not isinstance(y, Collection) or is_frame(y):
        return False
    return spell_out(X, [len(labels) if isinstance(labels, Sized) else -1 for labels in y]) is not X


def find_header(names: list[str], columns: list[str]) -> list[str]:
    """Match ``columns`` by name. If the frame has other names for them, go by position."""
    others = [name for name in names if name not in columns]
    if len(others) == 1 and len(names) == len(columns) + 1:
        return others + columns
    for position, name in enumerate(columns, 1):
        if name in names and names.index(name) != position:
            raise ValueError(
                f"The frames of X have the columns {names}; expected one for the word, and "
                f"{columns}."
            )
    return names
