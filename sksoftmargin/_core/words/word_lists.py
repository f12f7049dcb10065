"""Finding the entries of a word list, which may be phrases, in running text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from sksoftmargin._core.items import is_list
from sksoftmargin._core.offsets import offsets_of, rows_of
from sksoftmargin._core.tokenizer import split_text
from sksoftmargin._core.typing import Ints
from sksoftmargin._core.words.spelling import compose
from sksoftmargin._core.words.tokens import Column

_POSITIONS = [None, "single", "first", "inner", "last"]
_SINGLE, _FIRST, _INNER, _LAST = range(1, 5)
_PIECE = re.compile(r"\d+|_|[^\d_]+")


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


def split_pieces(text: str) -> list[str]:
    """Cut a text wherever a tokenizer of words might: into letters, digits and single signs."""
    if text.isascii() and text.isalpha():
        return [text]
    return [piece for span in split_text(text) for piece in _PIECE.findall(text, *span)]


def _ways_to_cut(entry: str) -> Iterator[list[str]]:
    """Yield an entry's pieces, its characters, and what a tokenizer that drops signs leaves."""
    pieces = [piece for word in entry.split(" ") for piece in split_pieces(word)]
    if pieces:
        yield pieces
        yield list("".join(pieces))
    if 1 < len(words := [piece for piece in pieces if piece[0].isalnum()]) < len(pieces):
        yield words


class WordList:
    """Matches entries from left to right, the longest first.

    Entries and tokens are both cut into pieces, so it does not matter how the text was cut. A match
    covers whole tokens, but for signs at its ends. Models of release 0.1 were trained without
    ``match_pieces``: there a piece is a token, or a word of an entry.
    """

    def __init__(self, entries: list[str], match_pieces: bool = True) -> None:
        self.entries, self._match_pieces = entries, match_pieces
        self._phrases: set[str] = set()  # pieces with a space between them
        self._longest: dict[str, int] = {}  # in pieces, by first piece
        for entry in entries:
            for pieces in _ways_to_cut(entry) if match_pieces else (entry.split(" "), [entry]):
                self._phrases.add(" ".join(pieces))
                self._longest[pieces[0]] = max(self._longest.get(pieces[0], 1), len(pieces))

    def match(self, words: Column, offsets: Ints) -> Column:
        """Return each token's position in the entry that covers it, given words in lower case."""
        cut = [split_pieces(word) if self._match_pieces else [word] for word in words.values]
        pieces, counts = list(chain.from_iterable(cut)), np.array(list(map(len, cut)), np.int64)
        # The text as rows of pieces, and where each of its tokens begins.
        rows = rows_of(offsets_of(counts)[words.rows], counts[words.rows])
        bounds = offsets_of(counts[words.rows])
        token = np.arange(len(words.rows)).repeat(np.diff(bounds))
        # How many pieces that are not signs come before each.
        before = offsets_of(np.array([piece[:1].isalnum() for piece in pieces], bool)[rows])
        may_start = before[:-1] == before[bounds[token]]
        may_end = before[1:] == before[bounds[token + 1]]

        longest = np.array([self._longest.get(piece, 0) for piece in pieces], np.int64)[rows]
        starts, ends = np.flatnonzero(longest * may_start), bounds[offsets]
        limits = np.minimum(starts + longest[starts], ends[ends.searchsorted(starts, "right")])
        positions = np.zeros(len(words.rows), np.int32)
        for start, limit in zip(starts.tolist(), limits.tolist()):
            if positions[first := token[start]]:
                continue
            phrase = [pieces[row] for row in rows[start:limit].tolist()]
            while phrase and not (
                " ".join(phrase) in self._phrases and may_end[start + len(phrase) - 1]
            ):
                phrase.pop()
            if phrase:
                last = token[start + len(phrase) - 1]
                positions[first:last], positions[last] = _INNER, _LAST
                positions[first] = _SINGLE if first == last else _FIRST
        return Column(_POSITIONS, positions)
