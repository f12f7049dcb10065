"""Numbering the values of attributes, which the kernels call symbols."""

from collections.abc import Iterable, Mapping
from itertools import compress, count, repeat
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._data.dicts import GrowingIndex
from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._data.strings import pack_strings, unpack_strings
from sksoftmargin._utils.typing import Ints
from sksoftmargin.features._cuts import Cuts, StringTable
from sksoftmargin.features._spelling import BUILT_IN, Spellings, Values, compose
from sksoftmargin.features._tokens import Tokens
from sksoftmargin.features._trie import SymbolLists, Text

_EDGE = "<EDGE>"  # symbol 0 of every attribute
_NO_VALUES = Values((), np.empty(0, np.int64))


class Attribute(NamedTuple):
    """An attribute that is not built in. Token t has the values in row ``rows[t]``."""

    values: Values
    rows: Ints


class Symbols:
    """The number of each value of each attribute.

    Cutting words into affixes and n-grams is most of the work, and most words of a new text were
    in training. So the built-in attributes of those words, the lexicon, are kept in numbered form.
    """

    def __init__(self, indexes: Mapping[str, dict[str, int]], words: Iterable[str], learn: bool):
        self.indexes = indexes
        self._tables: dict[str, StringTable] = {}  # of the indexes, once they are complete
        self.built_in = list(filter(BUILT_IN.fullmatch, indexes))
        self.brought = [name for name in indexes if name not in self.built_in]
        sources = dict(zip(self.brought, count(1)))
        self.sources = np.array([sources.get(name, 0) for name in indexes], np.int64)
        self.lexicon = dict(zip(dict.fromkeys(words), count()))
        self.known, self.most_known = self._number(self._spell(list(self.lexicon)), learn)

    @classmethod
    def learn(cls, attributes: Iterable[str], tokens: Tokens) -> "Symbols":
        """Start from the words of the training data."""
        indexes = {name: GrowingIndex({_EDGE: 0}) for name in attributes}
        return cls(indexes, compose(tokens.words.values), learn=True)

    def read(
        self, tokens: Tokens, attributes: Mapping[str, Attribute], learn: bool
    ) -> tuple[Text, dict[str, int]]:
        """Return the kernel's view of the tokens, and each attribute's most symbols in one."""
        words = compose(tokens.words.values)
        entries = np.fromiter(map(self.lexicon.get, words, repeat(-1)), np.int32, len(words))
        is_new = entries < 0
        values = self._spell(list(compress(words, is_new.tolist())))
        values |= {name: attribute.values for name, attribute in attributes.items()}
        fresh, most = self._number(values, learn)
        word_rows = np.where(is_new, is_new.cumsum() - 1, ~entries)[tokens.words.rows]
        text = Text(
            starts=tokens.offsets[:-1].repeat(tokens.lengths),
            stops=tokens.offsets[1:].repeat(tokens.lengths),
            rows=np.array([word_rows, *(attributes[name].rows for name in self.brought)], np.int32),
            sources=self.sources,
            fresh=fresh,
            known=self.known,
        )
        return text, dict(zip(self.indexes, np.maximum(most, self.most_known).tolist()))

    def _spell(self, words: list[str]) -> dict[str, Values]:
        spellings = Spellings(words, self.lexicon)
        return {name: spellings.values(name) for name in self.built_in if words}

    def _number(self, values: Mapping[str, Values], learn: bool) -> tuple[SymbolLists, Ints]:
        numbers: list[Ints] = []
        counts: list[Ints] = []
        edge, edge_symbol = np.ones(1, np.int64), np.zeros(1, np.int32)
        for name in self.indexes:
            found, own_counts = values.get(name, _NO_VALUES)
            numbers += [edge_symbol, self._look_up(name, found, learn)]
            counts += [edge, own_counts]
        tables = offsets_of(list(map(len, counts)))[:-1:2].copy()
        all_counts = np.concatenate(counts or [edge[:0]])
        bounds = offsets_of(all_counts)
        symbols = np.concatenate(numbers or [edge_symbol[:0]])
        return SymbolLists(tables, bounds, symbols), np.maximum.reduceat(all_counts, tables)

    def _look_up(self, name: str, strings: Iterable[str], learn: bool) -> Ints:
        index = self.indexes[name]
        if learn:
            return np.fromiter(map(index.__getitem__, strings), np.int32)
        if not isinstance(strings, Cuts):
            return np.fromiter(map(index.get, strings, repeat(-1)), np.int32)
        if name not in self._tables:
            self._tables[name] = StringTable.of(index)
        return self._tables[name].find(strings)

    def state(self) -> dict[str, Any]:
        """Return what `from_state` needs, as a few arrays."""
        indexes = {name: pack_strings(index) for name, index in self.indexes.items()}
        return {"indexes": indexes, "lexicon": pack_strings(self.lexicon)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Symbols":
        """Rebuild what was saved."""
        indexes = {
            name: dict(zip(unpack_strings(packed), count()))
            for name, packed in state["indexes"].items()
        }
        return cls(indexes, unpack_strings(state["lexicon"]), learn=False)
