"""Feature templates, such as ``lower[-1]|shape[0]``."""

import re
from typing import NamedTuple

MAX_PARTS = 8
_PART = re.compile(r"\s*([^\[\]|]+?)\[([+-]?\d{1,6})(?:\.\.([+-]?\d{1,6}))?\]\s*")


class Part(NamedTuple):
    """An attribute of the tokens from offset ``first`` to offset ``last``."""

    attribute: str
    first: int
    last: int

    def __str__(self) -> str:
        offsets = self.first if self.first == self.last else f"{self.first}..{self.last}"
        return f"{self.attribute}[{offsets}]"


Template = tuple[Part, ...]


def parse_template(text: str) -> Template:
    """Split a template into its parts."""
    if not isinstance(text, str):
        raise TypeError(f"A template must be a string, but one is {text!r:.60}.")
    parts = []
    for match in map(_PART.fullmatch, text.split("|")):
        if match is None or int(match[2]) > int(match[3] or match[2]):
            raise ValueError(
                f"{text!r:.60} is no template. Write attribute[offset] or attribute[first..last], "
                "and join several with |, as in 'lower[-1]|shape[0]'."
            )
        parts.append(Part(match[1], int(match[2]), int(match[3] or match[2])))
    if len(parts) > MAX_PARTS:
        raise ValueError(f"The template {text!r:.60} joins more than {MAX_PARTS} parts.")
    return tuple(parts)


def format_template(template: Template) -> str:
    """Undo `parse_template`."""
    return "|".join(map(str, template))


def standard_templates(
    window: int, max_affix: int, ngram_sizes: range, attributes: list[str]
) -> list[str]:
    """Return the default templates; ``attributes`` are those that the user brings."""
    templates = ["word[0]", "lower[0]", "long_shape[0]", "lower_seen[0]|shape[0]"]
    templates += [f"{end}{n}[0]" for end in ("prefix", "suffix") for n in range(1, max_affix + 1)]
    templates += [f"ngram{n}[0]" for n in ngram_sizes]
    for name in ["shape", *attributes]:
        templates += [f"{name}[{offset}]" for offset in range(-window, window + 1)]
        templates += _runs(name, 2, min(window, 1))
    templates += _runs("shape", 3, min(window, 2))
    if window:
        # Pairs of words are left out: they add half as many features again, for little gain.
        templates += [
            "lower[-1]",
            "lower[1]",
            f"lower[{-2 * window}..-2]",
            f"lower[2..{2 * window}]",
        ]
        templates += ["lower[-1]|shape[0]", "lower[1]|shape[0]"]
        templates += ["lower[0]|shape[-1]", "lower[0]|shape[1]"]
    return templates


def _runs(attribute: str, length: int, reach: int) -> list[str]:
    """Return the conjunctions of ``length`` neighbours that lie within reach of the token."""
    return [
        "|".join(f"{attribute}[{first + i}]" for i in range(length))
        for first in range(-reach, reach - length + 2)
    ]
