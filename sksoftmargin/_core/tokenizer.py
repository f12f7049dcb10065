"""Cut a text into tokens, each given by its offsets in characters.

The runtime shares this module, so it imports only the standard library.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from operator import index
from typing import Any, TypeAlias

Offsets: TypeAlias = list[tuple[int, int]]  # the start and stop of each token, left to right

# How the names of letters begin in the scripts that put no space between words.
_UNSPACED = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TAI ", "NEW TAI", "JAVANESE", "BALINESE"),
)
# What belongs to the character before it without being a combining mark: the soft hyphen, the
# Thai and Lao vowel AM, invisible joiners, half-width voicing marks, skin tones and flag tags.
_EXTENDS = re.compile(
    "[\xad\u0e33\u0eb3\u180e\u200c\u2060\uff9e\uff9f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
)


class _Kinds(dict[int, str]):
    """A table for ``str.translate`` that gives each character a letter for its kind.

    `re` knows no Unicode categories, and listing them takes longer than the runtime's whole start.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character.isspace():
            kind = " "
        elif character == "\u200d":
            kind = "j"  # the zero-width joiner
        elif character in "\ufe0f\u20e3":
            kind = "e"  # makes an emoji of the character before it, even of a digit
        elif category[0] == "M" or _EXTENDS.match(character):
            kind = "m"
        elif 0x1F1E6 <= code <= 0x1F1FF:
            kind = "f"  # half a flag
        elif category[0] in "LN" or character == "_":
            is_unspaced = category != "Nd" and unicodedata.name(character, "").startswith(_UNSPACED)
            kind = "." if is_unspaced else "w"
        else:
            kind = "s" if category[0] == "S" or category == "Cn" else "."  # Cn: a newer emoji
        self[code] = kind
        return kind


_KINDS = _Kinds()
# A word; or else a flag or any one character, with its marks and the symbols joined to it.
_TOKEN = re.compile(r"(?:w(?!e)[mje]*)+|(?:ff|\S)(?:js|[mje])*")


def is_unspaced(token: str) -> bool:
    """Tell whether a token starts with a letter of a script that puts no space between words."""
    return token[:1].isalpha() and _KINDS[ord(token[0])] == "."


def split_text(text: str) -> Offsets:
    """The default tokenizer: words, and single characters for all else but white space."""
    return [match.span() for match in _TOKEN.finditer(text.translate(_KINDS))]


def make_tokenizer(tokenizer: Any) -> Callable[[str], Offsets]:
    """Return the function that None, a regular expression or a user's function stands for."""
    if tokenizer is None:
        return split_text
    if isinstance(tokenizer, str | re.Pattern):
        try:
            pattern = re.compile(tokenizer)
        except re.error as error:
            raise ValueError(f"tokenizer is not a valid regular expression: {error}.") from None
        return lambda text: [match.span() for match in pattern.finditer(text) if match[0]]
    if not callable(tokenizer):
        raise TypeError(
            f"tokenizer must be None, a regular expression or a function, not {tokenizer!r:.60}."
        )
    return lambda text: _check_offsets(tokenizer(text), text)


def _check_offsets(tokens: Iterable[Any], text: str) -> Offsets:
    offsets, previous_stop = [], 0
    for token in tokens:
        try:
            start, stop = map(index, token)
        except (TypeError, ValueError):
            raise TypeError(
                f"tokenizer must return (start, stop) pairs of integers, but gave {token!r:.60} "
                f"for {text!r:.60}."
            ) from None
        if not previous_stop <= start <= stop <= len(text):
            raise ValueError(
                f"tokenizer gave ({start}, {stop}) after a token that stops at {previous_stop}, "
                f"for {text!r:.60} of {len(text)} characters. Tokens must lie in the text, from "
                "left to right, without overlap."
            )
        if start < stop:
            offsets.append((start, stop))
            previous_stop = stop
    return offsets
