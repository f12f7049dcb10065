"""Which words were in training, for the attribute ``lower_seen``."""

from collections import Counter
from collections.abc import Iterable, Mapping
from hashlib import sha256

import numpy as np

from sksoftmargin._core.typing import Ints
from sksoftmargin._core.words.spelling import compose
from sksoftmargin._core.words.tokens import Column


class Lexicon:
    """Tells whether a word is one of a set, and holds none of them.

    It is saved with the model, and outlives the features that name its words. So it keeps a 32-bit
    fingerprint of each: enough to tell words apart, and too little to spell a long one.
    """

    def __init__(self, fingerprints: Iterable[int] = ()) -> None:
        self._fingerprints = frozenset(fingerprints)

    @classmethod
    def of(cls, words: Iterable[str]) -> "Lexicon":
        """Keep the words that can be asked for: the lower case of a word with capitals."""
        return cls(_fingerprint(word) for word in words if word.lower() == word != word.upper())

    @classmethod
    def of_frequent(cls, counts: Mapping[str, int], min_count: int) -> "Lexicon":
        return cls.of(word for word, count in counts.items() if count >= min_count)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and _fingerprint(word) in self._fingerprints

    def fingerprints(self) -> Ints:
        """Return the fingerprints in increasing order."""
        return np.sort(np.fromiter(self._fingerprints, np.uint32, len(self._fingerprints)))


def count_words(words: Column) -> Counter[str]:
    """Return how often each word occurs, however its accents were typed."""
    counts: Counter[str] = Counter()
    for word, count in zip(compose(words.values), np.bincount(words.rows).tolist()):
        counts[word] = counts.get(word, 0) + count
    return counts


def _fingerprint(word: str) -> int:
    return int.from_bytes(sha256(word.encode("utf-8", "surrogatepass")).digest()[:4], "little")
