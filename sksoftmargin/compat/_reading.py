"""The input that python-crfsuite takes and the taggers do not."""

from collections.abc import Callable, Iterable, Iterator, KeysView
from typing import Any

import numpy as np

from sksoftmargin._core.items import as_text
from sksoftmargin._input.labels import require_y
from sksoftmargin._input.sequences import Sequences, iterate_sequences


def read_X(X: Any) -> Any:
    """Return X as the tagger takes it. A generator stays one, so that ``fit`` can stream it."""
    if isinstance(X, Sequences) or (isinstance(X, np.ndarray) and X.ndim == 3):
        return X
    sequences = map(_read_tokens, _iterate(X, "X"))
    return sequences if isinstance(X, Iterator) else list(sequences)


def read_y(y: Any, name: str = "y") -> list[list[Any]]:
    """Return a new list of labels for each sequence, with bytes decoded."""
    require_y(y)
    return [_convert(list(labels), bytes, as_text) for labels in _iterate(y, name)]


def _iterate(sequences: Any, name: str) -> Iterator[Any]:
    """A string is a sequence of characters."""
    if isinstance(sequences, list | tuple | Iterator) or getattr(sequences, "ndim", 0) == 1:
        items: Iterable[Any] = (list(each) if isinstance(each, str) else each for each in sequences)
        sequences = items if isinstance(sequences, Iterator) else list(items)
    return iterate_sequences(sequences, name)


def _read_tokens(tokens: Any) -> Any:
    """A token that is a string has each of its characters as a feature."""
    return _convert(tokens, (str, KeysView), list) if isinstance(tokens, list) else tokens


def _convert(items: list[Any], kinds: Any, convert: Callable[[Any], Any]) -> list[Any]:
    # There are seldom any, and a test of each item would take a tenth of the fit.
    if any(issubclass(kind, kinds) for kind in set(map(type, items))):
        return [convert(item) if isinstance(item, kinds) else item for item in items]
    return items
