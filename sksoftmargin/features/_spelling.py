"""The built-in attributes of words. None of them knows a language."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from operator import itemgetter

import numpy as np

from sksoftmargin._typing import Ints

BUILT_IN = re.compile(r"word|lower|shape|long_shape|(prefix|suffix|ngram)([1-9]\d{0,2})")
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
    return [unicodedata.normalize("NFC", word) for word in words]


class Spellings:
    """The attributes of a list of words, each computed for all of the words at once."""

    def __init__(self, words: list[str]) -> None:
        self.word = compose(words)
        self.lower = list(map(str.lower, self.word))

    @cached_property
    def long_shape(self) -> list[str]:
        return list(map(str.translate, self.word, repeat(_CLASSES)))

    @cached_property
    def shape(self) -> list[str]:
        short = {shape: _RUN.sub(itemgetter(1), shape) for shape in set(self.long_shape)}
        return list(map(short.__getitem__, self.long_shape))

    def symbols(self, attribute: str) -> tuple[Iterable[str], Ints | None]:
        """Return the values of an attribute, word after word, and their counts unless all are 1."""
        kind = attribute.rstrip("0123456789")
        if kind == attribute:
            return getattr(self, attribute), None
        n = int(attribute[len(kind) :])
        if kind == "ngram":
            marked = [f"<{word}>" for word in self.lower]
            lengths = np.fromiter(map(len, marked), np.int64, len(marked))
            ngrams = [word[i : i + n] for word in marked for i in range(len(word) - n + 1)]
            return ngrams, np.maximum(lengths - n + 1, 0)
        return map(itemgetter(slice(n) if kind == "prefix" else slice(-n, None)), self.lower), None
