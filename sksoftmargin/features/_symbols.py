"""Numbering the values of attributes, which the kernels call symbols."""

import copy
from collections.abc import Iterable, Mapping
from itertools import compress, count, repeat
from typing import Any

import numpy as np

from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.strings import Utf8Strings, unpack_strings
from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._core.words.attributes import Attribute
from sksoftmargin._core.words.lexicon import Lexicon
from sksoftmargin._core.words.spelling import BUILT_IN, Spellings, Substrings, Values, compose
from sksoftmargin._core.words.templates import EDGE
from sksoftmargin._core.words.tokens import TokenTable
from sksoftmargin._input.string_order import argsort_strings, invert
from sksoftmargin._input.string_table import StringTable
from sksoftmargin.features._trie import SymbolLists, TokenSymbols

_NO_VALUES = Values((), np.empty(0, np.int64))


class Symbols:
    """The number, or *symbol*, of each value of each attribute. Symbol 0 is the edge.

    Cutting words into affixes and n-grams is most of the work, and most words of a new text were
    in training. So the built-in attributes of some words are cached in numbered form. The cache is
    never saved, since its words are the training text.
    """

    def __init__(
        self, indexes: Mapping[str, StringTable], lexicon: Lexicon, words: list[str], learn: bool
    ) -> None:
        self._set_attributes(indexes, lexicon)
        self.cached = dict(zip(dict.fromkeys(words), count()))
        self.known, self.most_known = self._number(self._spell(list(self.cached)), learn)

    def _set_attributes(self, indexes: Mapping[str, StringTable], lexicon: Lexicon) -> None:
        self.indexes = indexes
        self.lexicon = lexicon if "lower_seen" in indexes else Lexicon()
        self.built_in = list(filter(BUILT_IN.fullmatch, indexes))
        self.custom = [name for name in indexes if name not in self.built_in]
        sources = dict(zip(self.custom, count(1)))
        self.sources = np.array([sources.get(name, 0) for name in indexes], np.int64)

    @classmethod
    def learn(cls, attributes: Iterable[str], tokens: TokenTable, lexicon: Lexicon) -> "Symbols":
        """Start from the words of the training data."""
        indexes = {name: StringTable(Utf8Strings.of([EDGE])) for name in attributes}
        return cls(indexes, lexicon, compose(tokens.words.values), learn=True)

    @classmethod
    def of_tables(cls, indexes: Mapping[str, StringTable], lexicon: Lexicon) -> "Symbols":
        """Take the symbols as they are, and cache the words that are among them."""
        table = indexes.get("word") or indexes.get("lower") or StringTable()
        return cls(indexes, lexicon, unpack_strings(table.packed()), learn=False)

    def read(
        self, tokens: TokenTable, attributes: Mapping[str, Attribute], learn: bool
    ) -> tuple[TokenSymbols, dict[str, int]]:
        """Return the kernel's view of the tokens, and each attribute's most symbols in one."""
        words = compose(tokens.words.values)
        entries = np.fromiter(map(self.cached.get, words, repeat(-1)), np.int32, len(words))
        is_new = entries < 0
        values = self._spell(list(compress(words, is_new.tolist())))
        values |= {name: attribute.values for name, attribute in attributes.items()}
        fresh, most = self._number(values, learn)
        word_rows = np.where(is_new, is_new.cumsum() - 1, ~entries)[tokens.words.rows]
        text = TokenSymbols(
            starts=tokens.offsets[:-1].repeat(tokens.lengths),
            stops=tokens.offsets[1:].repeat(tokens.lengths),
            rows=np.array([word_rows, *(attributes[name].rows for name in self.custom)], np.int32),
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
        if isinstance(strings, Substrings):
            encoded = Utf8Strings.of_slices(strings.text, strings.starts, strings.stops)
        elif strings := list(strings):
            encoded = Utf8Strings.of(strings)
        else:
            return np.empty(0, np.int32)
        return self.indexes[name].add(encoded) if learn else self.indexes[name].find(encoded)

    def select(self, kept: Mapping[str, Array], sort: bool) -> tuple["Symbols", dict[str, Ints]]:
        """Keep some attributes, and of each the symbols that a mask marks, perhaps sorted.

        Also return the new number of each symbol, or -1.
        """
        indexes, numbers = {}, {}
        tables, bounds, symbols = self.known.tables, self.known.bounds, self.known.symbols.copy()
        attributes = list(map(list(self.indexes).index, kept))
        for table, (name, mask) in zip(tables[attributes], kept.items()):
            data, starts, stops = self.indexes[name].strings()
            order = 1 + np.flatnonzero(mask[1:])
            if sort:
                order = order[argsort_strings(Utf8Strings(data, starts[order], stops[order]))]
            order = np.append(0, order)  # the edge
            indexes[name] = StringTable(Utf8Strings(data, starts[order], stops[order]))
            numbers[name] = invert(order, len(mask))
            n_rows = 1 + len(self.cached) * (name in self.built_in)
            own = slice(bounds[table], bounds[table + n_rows])
            symbols[own] = numbers[name][symbols[own]]
        selected = copy.copy(self)
        selected._set_attributes(indexes, self.lexicon)
        selected.known = SymbolLists(tables[attributes], bounds, symbols)
        selected.most_known = self.most_known[attributes]
        return selected, numbers

    def state(self) -> dict[str, Any]:
        """Return what `from_state` needs, as a few arrays."""
        indexes = {name: index.packed() for name, index in self.indexes.items()}
        return {"indexes": indexes, "fingerprints": self.lexicon.fingerprints()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Symbols":
        """Rebuild what was saved."""
        indexes = {
            name: StringTable(Utf8Strings.of(unpack_strings(packed)))
            for name, packed in state["indexes"].items()
        }
        return cls.of_tables(indexes, Lexicon(state["fingerprints"].tolist()))
