"""The names of the features that templates make, such as ``lower[-1]|shape[0]=in|Xx``."""

from functools import cached_property
from typing import Any

import numpy as np

from sksoftmargin._core.offsets import object_array, offsets_of
from sksoftmargin._core.strings import unpack_strings
from sksoftmargin._core.typing import Array
from sksoftmargin._core.words.templates import escape, parse_template
from sksoftmargin._input.sequences import LazyNames
from sksoftmargin.features._index import forget_unused_words
from sksoftmargin.features._trie import PARENT, SYMBOL


class FeatureNames(LazyNames):
    """Spells out the names only when they are asked for, which training never does.

    ``state`` is that of a `FeatureIndex`, with the names of the dense features under "dense". A
    transformer and the tagger after it save this one dict, so that a pickle holds it once.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        forget_unused_words(state)
        self.state = state
        self.shape = (int(np.count_nonzero(state["kept"])) + len(state["dense"][1]),)

    @cached_property
    def array(self) -> Array:
        names = np.append(self._sparse(), object_array(unpack_strings(self.state["dense"])))
        names.flags.writeable = False
        return names

    def _sparse(self) -> Array:
        texts, packed = self.state["templates"], self.state["symbols"]["indexes"]
        templates = list(map(parse_template, texts))
        plain = {name: object_array(unpack_strings(packed[name])) for name in packed}
        joined = {term.attribute for terms in templates if len(terms) > 1 for term in terms}
        escaped = {name: object_array(map(escape, plain[name])) for name in joined}
        roots = offsets_of([len(plain[first.attribute]) for first, *_ in templates])
        # Climb from every feature to its root, noting the symbols on the way.
        top, climbed = np.flatnonzero(self.state["kept"]), []
        while (deep := top >= roots[-1]).any():
            links = self.state["links"][top[deep] - roots[-1]]
            climbed.append(np.zeros_like(top))
            climbed[-1][deep], top[deep] = links[:, SYMBOL], links[:, PARENT]
        owners = roots.searchsorted(top, "right") - 1
        names = np.empty(len(top), object)
        for number, (first, *rest) in enumerate(templates):
            own, strings = np.flatnonzero(owners == number), escaped if rest else plain
            prefix = object_array([f"{texts[number]}="])
            names[own] = prefix + strings[first.attribute][top[own] - roots[number]]
            for term, symbols in zip(rest, climbed[: len(rest)][::-1]):
                names[own] += "|" + strings[term.attribute][symbols[own]]
        return names
