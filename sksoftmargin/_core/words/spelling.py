"""The built-in attributes of words. None of them knows a language."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby, repeat
from operator import itemgetter, ne
from typing import NamedTuple

import numpy as np

from sksoftmargin._core.offsets import offsets_of, rows_of
from sksoftmargin._core.typing import Ints

MAX_NGRAM_SPAN = 128  # or one stray blob of text would set the size of all buffers
_LONG_WORD = 100  # characters
BUILT_IN = re.compile(r"word|lower|shape|long_shape|lower_seen|(prefix|suffix|ngram)([1-9]\d{0,2})")
BUILT_IN_NAMES = "word, lower, shape, long_shape, lower_seen, prefixN, suffixN, ngramN"
_RUN = re.compile(r"(\([a-z]+\)|.)\1+", re.DOTALL)
_CLASS_OF_CATEGORY = {"Lu": "X", "Lt": "X", "Ll": "x", "Sc": "$", "So": "(symbol)"}


class _CharacterClasses(dict[int, str]):
    """A table for ``str.translate``, filled as characters turn up."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        category = unicodedata.category(character)
        if category[0] == "M" or category in ("Cf", "Lm"):  # marks belong to the letter before
            found = ""
        elif category[0] == "N":
            found = "d"
        elif category == "Lo":  # where there is no case, a change of script is as telling
            script = re.split("[ -]", unicodedata.name(character, "letter"))[0]
            found = f"({script.lower()})"
        else:
            found = _CLASS_OF_CATEGORY.get(category, character)
        self[code_point] = found
        return found


_CLASSES = _CharacterClasses()


def compose(words: Iterable[str]) -> list[str]:
    """Spell every accented letter one way, whichever way it was typed."""
    normalize = unicodedata.normalize
    return [
        w if w.isascii() else normalize("NFC", w if len(w) < _LONG_WORD else _order_marks(w))
        for w in words
    ]


def _order_marks(word: str) -> str:
    """Put combining marks in canonical order, for which `normalize` takes quadratic time."""
    if unicodedata.is_normalized("NFC", word):
        return word
    decomposed = "".join([unicodedata.normalize("NFD", character) for character in word])
    runs = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)


@dataclass(frozen=True)
class Substrings:
    """The strings ``text[start:stop]``, which a `StringTable` can look up without making each."""

    text: str
    starts: Ints
    stops: Ints

    def __iter__(self) -> Iterator[str]:
        return map(self.text.__getitem__, map(slice, self.starts.tolist(), self.stops.tolist()))


class Values(NamedTuple):
    """The values of an attribute for some rows: row r has the next ``counts[r]`` strings."""

    strings: Iterable[str]
    counts: Ints


class Spellings:
    """The attributes of a list of words, each computed for all of the words at once."""

    def __init__(self, words: list[str], lexicon: Container[str]) -> None:
        self.word = words
        self.lower = list(map(str.lower, words))
        self._lexicon = lexicon
        self._one_each = np.ones(len(words), np.int64)

    @cached_property
    def long_shape(self) -> list[str]:
        return list(map(str.translate, self.word, repeat(_CLASSES)))

    @cached_property
    def shape(self) -> list[str]:
        short = {shape: _RUN.sub(itemgetter(1), shape) for shape in set(self.long_shape)}
        return list(map(short.__getitem__, self.long_shape))

    @cached_property
    def _marked(self) -> tuple[str, Ints]:
        """All of ``<lower>`` as one text, and where each word begins."""
        text = f"<{'><'.join(self.lower)}>"
        lengths = np.fromiter(map(len, self.lower), np.int64, len(self.lower))
        return text, offsets_of(lengths + 2)

    def values(self, attribute: str) -> Values:
        """Return the values of a built-in attribute, with a row for each word."""
        if attribute == "lower_seen":
            has_capital = list(map(ne, self.word, self.lower))
            seen = [str(word in self._lexicon) for word in compress(self.lower, has_capital)]
            return Values(seen, np.array(has_capital, np.int64))
        kind = attribute.rstrip("0123456789")
        if kind == attribute:
            return Values(getattr(self, attribute), self._one_each)
        n = int(attribute[len(kind) :])
        text, bounds = self._marked
        first, last, counts = bounds[:-1] + 1, bounds[1:] - 1, self._one_each
        if kind == "prefix":
            starts, stops = first, np.minimum(first + n, last)
        elif kind == "suffix":
            starts, stops = np.maximum(last - n, first), last
        else:
            counts = np.maximum(np.minimum(last - first + 2, MAX_NGRAM_SPAN) - n + 1, 0)
            starts = rows_of(bounds[:-1], counts)
            stops = starts + n
        return Values(Substrings(text, starts, stops), counts)
