"""The counterpart of ``sklearn_crfsuite.utils``."""

from collections.abc import Iterable
from typing import Any

__all__ = ["flatten"]


def flatten(y: Iterable[Iterable[Any]]) -> list[Any]:
    """Return the labels of all sequences in one list."""
    return [label for labels in y for label in labels]
