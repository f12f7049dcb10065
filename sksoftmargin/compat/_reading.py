"""The input that python-crfsuite takes and the taggers do not."""

from collections.abc import Iterable, Iterator, KeysView
from itertools import repeat
from typing import Any

import numpy as np

from sksoftmargin._core.items import as_text
from sksoftmargin._input.labels import require_y
from sksoftmargin._input.sequences import Sequences, iterate_sequences

_ITERATED = str, KeysView


def read_X(X: Any) -> Any:
    """Return X as the tagger takes it. A generator stays one, so that ``fit`` can stream it."""
    if isinstance(X, Sequences) or (isinstance(X, np.ndarray) and X.ndim == 3):
        return X
    sequences = map(_read_tokens, _iterate(X, "X"))
    return sequences if isinstance(X, Iterator) else list(sequences)


def read_y(y: Any, name: str = "y") -> list[list[Any]]:
    """Return a new list of labels for each sequence, with bytes decoded."""
    require_y(y)
    return [
        [as_text(label) if isinstance(label, bytes) else label for label in labels]
        for labels in _iterate(y, name)
    ]


def _iterate(sequences: Any, name: str) -> Iterator[Any]:
    """A string is a sequence of characters."""
    if isinstance(sequences, list | tuple | Iterator) or getattr(sequences, "ndim", 0) == 1:
        items: Iterable[Any] = (list(each) if isinstance(each, str) else each for each in sequences)
        sequences = items if isinstance(sequences, Iterator) else list(items)
    return iterate_sequences(sequences, name)


def _read_tokens(tokens: Any) -> Any:
    """A token that is a string has each of its characters as a feature."""
    if isinstance(tokens, list) and any(map(isinstance, tokens, repeat(_ITERATED))):
        return [list(token) if isinstance(token, _ITERATED) else token for token in tokens]
    return tokens
