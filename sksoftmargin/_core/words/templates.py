"""Feature templates, such as ``lower[-1]|shape[0]``."""

import re
from typing import NamedTuple

MAX_TERMS = 8
MAX_TOKEN_FEATURES = 10_000_000
EDGE = "<EDGE>"  # the value of every attribute beyond the ends of a sequence
_ESCAPES = str.maketrans({"|": r"\|", "\\": r"\\"})
_TERM = re.compile(r"\s*([^\[\]|]+?)\[([+-]?\d{1,6})(?:\.\.([+-]?\d{1,6}))?\]\s*")


class Term(NamedTuple):
    """An attribute of the tokens from offset ``first`` to offset ``last``."""

    attribute: str
    first: int
    last: int

    def __str__(self) -> str:
        offsets = self.first if self.first == self.last else f"{self.first}..{self.last}"
        return f"{self.attribute}[{offsets}]"


FeatureTemplate = tuple[Term, ...]


def parse_template(text: str) -> FeatureTemplate:
    """Split a template into its terms."""
    if not isinstance(text, str):
        raise TypeError(f"A template must be a string, but one is {text!r:.60}.")
    terms = []
    for match in map(_TERM.fullmatch, text.split("|")):
        if match is None or int(match[2]) > int(match[3] or match[2]):
            raise ValueError(
                f"{text!r:.60} is not a template. Write attribute[offset] or "
                "attribute[first..last], and join several with |, as in 'lower[-1]|shape[0]'."
            )
        terms.append(Term(match[1], int(match[2]), int(match[3] or match[2])))
    if len(terms) > MAX_TERMS:
        raise ValueError(f"The template {text!r:.60} joins more than {MAX_TERMS} terms.")
    return tuple(terms)


def format_template(template: FeatureTemplate) -> str:
    """Undo `parse_template`."""
    return "|".join(map(str, template))


def escape(value: str) -> str:
    """Spell a value for the name of a conjunction, in which a bar separates the values."""
    return value.translate(_ESCAPES) if "|" in value or "\\" in value else value


def check_feature_count(count: int, template: FeatureTemplate) -> None:
    if count > MAX_TOKEN_FEATURES:
        raise ValueError(
            f"With the template {format_template(template)!r}, one token could have more "
            f"than {MAX_TOKEN_FEATURES:,} features. Join fewer ranges, n-grams or lists."
        )


def standard_templates(
    window: int, max_affix: int, ngram_sizes: range, attributes: list[str]
) -> list[str]:
    """Return the default templates; ``attributes`` are the user's own."""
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
