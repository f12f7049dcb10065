"""Find the characters that a reader sees as one: grapheme clusters, by Unicode's annex 29.

Indic conjuncts are not joined, as before Unicode 15.1, since doccano does not join them.
"""

import re
import unicodedata
from functools import cache

_SPECIAL_KINDS = {
    "r": "\r",
    "n": "\n",
    "j": "\u200d",
    "m": "[\u0e33\u0eb3\u200c\uff9e\uff9f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]",
    # Vowel signs of Myanmar and the Tai scripts that stand alone, although they are marks
    ".": "[\u102b\u102c\u1038\u1062-\u1064\u1067-\u106d\u1083\u1087-\u108c\u108f\u109a-\u109c"
    "\u1a61\u1a63\u1a64\uaa7b\uaa7d]",
    "p": "[\u0600-\u0605\u06dd\u070f\u08e2\u0d4e]",  # joins the next character
    "f": "[\U0001f1e6-\U0001f1ff]",  # half a flag
    "e": "[\u2190-\u2bff\U0001f000-\U0001faff]",  # emoji, and symbols among them
    "L": "[\u1100-\u115f\ua960-\ua97c]",  # Hangul's leading consonants,
    "V": "[\u1160-\u11a7\ud7b0-\ud7c6]",  # vowels,
    "T": "[\u11a8-\u11ff\ud7cb-\ud7fb]",  # and trailing consonants
}
_CLUSTER = re.compile(r"rn|[rnc]|p*(?:L*(?:V+|AV*|B)T*|L+|T+|ff|e(?:m*je)*|[^rnc])[mj]*")


@cache
def _kind(character: str) -> str:
    for kind, pattern in _SPECIAL_KINDS.items():
        if re.match(pattern, character):
            return kind
    if "\uac00" <= character <= "\ud7a3":  # a Hangul syllable, with a trailing consonant or none
        return "B" if (ord(character) - 0xAC00) % 28 else "A"
    category = unicodedata.category(character)
    return "m" if category[0] == "M" else "c" if category in ("Cc", "Cf", "Zl", "Zp") else "."


def find_clusters(text: str) -> list[tuple[int, int]]:
    """Return the start and stop of each grapheme that has several characters."""
    matches = _CLUSTER.finditer("".join(map(_kind, text)))
    return [match.span() for match in matches if len(match[0]) > 1]
