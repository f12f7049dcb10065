"""Finding the entries of a word list, which may be phrases, in running text."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sksoftmargin._core.items import is_list
from sksoftmargin._core.typing import Ints
from sksoftmargin._core.words.spelling import compose
from sksoftmargin._core.words.tokens import Column

_POSITIONS = [None, "single", "first", "inner", "last"]
_SINGLE, _FIRST, _INNER, _LAST = range(1, 5)


def normalize_entries(entries: Any, name: str) -> list[str]:
    """Return a word list's entries in lower case, with one space between their words."""
    if isinstance(entries, str | bytes) or not isinstance(entries, Iterable):
        raise TypeError(f"word_lists[{name!r}] must be a list of words, but is {entries!r:.60}.")
    if iter(entries) is entries:
        raise TypeError(f"word_lists[{name!r}] can be read only once; make a list of it.")
    phrases = set()
    for entry in entries:
        words = entry.split() if isinstance(entry, str) else entry
        if not is_list(words) or not all(isinstance(word, str) for word in words):
            raise TypeError(f"word_lists[{name!r}] holds {entry!r:.60}, which is not a string.")
        phrases.add(" ".join(words).lower())
    return sorted(compose(phrases - {""}))


class WordList:
    """Matches entries from left to right, the longest first."""

    def __init__(self, entries: list[str]) -> None:
        self.entries = set(entries)
        self.longest: dict[str, int] = {}  # in words, by first word
        for entry in entries:
            first, *rest = entry.split(" ")
            self.longest[first] = max(self.longest.get(first, 1), 1 + len(rest))
            self.longest.setdefault(entry, 1)  # a token may hold spaces

    def match(self, words: Column, offsets: Ints) -> Column:
        """Return each token's position in the entry that covers it, given words in lower case."""
        longest = np.array([self.longest.get(word, 0) for word in words.values], int)[words.rows]
        starts = np.flatnonzero(longest)
        limits = np.minimum(
            starts + longest[starts], offsets[offsets.searchsorted(starts, "right")]
        )
        positions = np.zeros(len(words.rows), np.int32)
        for start, limit in zip(starts.tolist(), limits.tolist()):
            if positions[start]:
                continue
            phrase = [words.values[row] for row in words.rows[start:limit].tolist()]
            while phrase and " ".join(phrase) not in self.entries:
                phrase.pop()
            if len(phrase) == 1:
                positions[start] = _SINGLE
            elif phrase:
                positions[start : start + len(phrase)] = _INNER
                positions[start], positions[start + len(phrase) - 1] = _FIRST, _LAST
        return Column(_POSITIONS, positions)
