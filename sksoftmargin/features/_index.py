"""The columns of the features that templates make."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._utils.typing import Array, Ints, Matrix
from sksoftmargin.features._spelling import BUILT_IN
from sksoftmargin.features._symbols import Attribute, Symbols
from sksoftmargin.features._templates import Template, format_template, parse_template
from sksoftmargin.features._tokens import Column, Tokens
from sksoftmargin.features._trie import (
    CHILD,
    NODE,
    PARENT,
    SYMBOL,
    Rows,
    Text,
    collect,
    make_table,
    walk,
)

MAX_TOKEN_FEATURES = 10_000_000
_BLOCK_SIZE = 2**17  # paths; about what stays in the processor's cache
_NO_NEW_NODES = np.empty(0, np.int64)
_NO_FEATURES = Rows(np.empty(0, np.int32), np.zeros(2, np.int64))
_ESCAPES = str.maketrans({"|": r"\|", "\\": r"\\"})


class FeatureIndex:
    """Numbers the features of each template."""

    def __init__(self, templates: list[Template], symbols: Symbols) -> None:
        # Those that depend on the word alone come first.
        self.templates = sorted(templates, key=_needs_context)
        self.n_word_parts = sum(len(parts) for parts in templates if not _needs_context(parts))
        self.symbols = symbols
        self.links: Ints = np.empty((0, 3), np.int32)

    def fit(self, tokens: Tokens, attributes: Mapping[str, Attribute], min_count: int) -> Matrix:
        """Give a column to each feature that occurs often enough, and return the matrix."""
        text, most = self.symbols.read(tokens, attributes, learn=True)
        self._lay_out()
        room = self._room(most, tokens)
        self._keep(self._grow(text, room) >= min_count)
        return self._encode(text, room, tokens.words)

    def transform(self, tokens: Tokens, attributes: Mapping[str, Attribute]) -> Matrix:
        """Return the (n_tokens, n_columns) matrix of the known features."""
        text, most = self.symbols.read(tokens, attributes, learn=False)
        return self._encode(text, self._room(most, tokens), tokens.words)

    def _lay_out(self) -> None:
        indexes = self.symbols.indexes
        self.roots = offsets_of([len(indexes[first.attribute]) for first, *_ in self.templates])
        numbers = dict(zip(indexes, count()))
        parts = [
            (numbers[part.attribute], part.first, part.last, -1 if depth else root)
            for template, root in zip(self.templates, self.roots)
            for depth, part in enumerate(template)
        ]
        self.parts = np.array(parts, np.int64).reshape(-1, 4)

    def _room(self, most_symbols: dict[str, int], tokens: Tokens) -> int:
        """Return the most nodes that a token can need."""
        room, longest = 1, int(tokens.lengths.max(initial=0))
        for template in self.templates:
            paths = 1
            for attribute, first, last in template:
                paths *= most_symbols[attribute] * min(last - first + 1, longest)
                room += paths
            if room > MAX_TOKEN_FEATURES:
                raise ValueError(
                    f"With the template {format_template(template)!r}, one token could have more "
                    f"than {MAX_TOKEN_FEATURES:,} features. Join fewer ranges, n-grams or lists."
                )
        return room

    def _grow(self, text: Text, room: int) -> Ints:
        """Give every feature of the text a node, and return how often each occurs."""
        n_roots = int(self.roots[-1])
        n_nodes, counts = np.array([n_roots]), np.zeros(n_roots, np.int64)
        table = make_table(self.links, 0)
        for begin, end, paths in _blocks(text, room):
            if n_nodes[0] + paths.shape[1] > len(counts):
                table = make_table(_links_of(table), paths.shape[1])
                counts = np.pad(counts, (0, n_roots + len(table) // 2 - len(counts)))
            n_found = walk(text, self.parts, table, n_nodes, begin, end, paths)
            np.add.at(counts, paths[0, :n_found, NODE], 1)
        self.links = _links_of(table)
        return counts[: n_nodes[0]]

    def _encode(self, text: Text, room: int, words: Column) -> Matrix:
        n_words, n_tokens = len(words.values), len(words.rows)
        parts, of_words, word_of = self.parts, _NO_FEATURES, np.zeros(n_tokens, np.int32)
        if 2 * n_words <= n_tokens:  # Then it pays to find each word's own features only once.
            examples, places = np.empty(n_words, np.int64), np.arange(n_words)
            examples[words.rows] = np.arange(n_tokens)
            alone = text._replace(starts=places, stops=places + 1, rows=text.rows.take(examples, 1))
            of_words = self._find(alone, parts[: self.n_word_parts], room, of_words, word_of)
            parts, word_of = parts[self.n_word_parts :], words.rows
        columns, indptr = self._find(text, parts, room, of_words, word_of)
        n = indptr[-1]
        return sp.csr_array(
            (np.ones(n), columns[:n], indptr.astype(np.int32 if n < 2**31 else np.int64)),
            shape=(n_tokens, self.n_columns),
        )

    def _find(self, text: Text, parts: Ints, room: int, of_words: Rows, word_of: Ints) -> Rows:
        """Return the features of some templates, after those that the words bring."""
        n_tokens = len(text.starts)
        out = Rows(
            np.empty(min(n_tokens * room, n_tokens * len(self.parts) + _BLOCK_SIZE), np.int32),
            np.zeros(n_tokens + 1, np.int64),
        )
        for begin, end, paths in _blocks(text, room):
            n_found = walk(text, parts, self.table, _NO_NEW_NODES, begin, end, paths)
            if (needed := out.indptr[begin] + (end - begin) * room) > len(out.columns):
                out = out._replace(
                    columns=np.concatenate([out.columns, np.empty(needed, np.int32)])
                )
            collect(paths[0, :n_found], self.column_of_node, of_words, word_of, begin, end, out)
        return out

    def names(self) -> list[str]:
        """Return the name of each column, such as ``lower[-1]|shape[0]=in|Xx``."""
        nodes = np.flatnonzero(self.column_of_node >= 0)
        n_roots = self.roots[-1]
        # Climb from every feature to its root, noting the symbols on the way.
        top, climbed = nodes.copy(), []
        while (deep := top >= n_roots).any():
            links = self.links[top[deep] - n_roots]
            climbed.append(np.zeros_like(top))
            climbed[-1][deep], top[deep] = links[:, SYMBOL], links[:, PARENT]
        owners = self.roots.searchsorted(top, "right") - 1
        plain = {name: list(index) for name, index in self.symbols.indexes.items()}
        joined = {part.attribute for parts in self.templates if len(parts) > 1 for part in parts}
        escaped = {name: [symbol.translate(_ESCAPES) for symbol in plain[name]] for name in joined}
        names = np.empty(len(nodes), object)
        for number, template in enumerate(self.templates):
            own = np.flatnonzero(owners == number)
            path = [top[own] - self.roots[number]]
            path += [symbols[own] for symbols in climbed[: len(template) - 1][::-1]]
            spelt = plain if len(template) == 1 else escaped
            values = [
                map(spelt[part.attribute].__getitem__, symbols.tolist())
                for part, symbols in zip(template, path)
            ]
            prefix = f"{format_template(template)}="
            names[own] = np.fromiter((prefix + "|".join(value) for value in zip(*values)), object)
        return list(names)

    def state(self) -> dict[str, Any]:
        """Return what `from_state` needs, as a few arrays."""
        return {
            "templates": list(map(format_template, self.templates)),
            "symbols": self.symbols.state(),
            "links": self.links,
            "kept": self.column_of_node >= 0,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FeatureIndex":
        """Rebuild a fitted index."""
        templates = list(map(parse_template, state["templates"]))
        index = cls(templates, Symbols.from_state(state["symbols"]))
        index.links = np.array(state["links"], np.int32)
        index._lay_out()
        index._keep(state["kept"])
        return index

    def _keep(self, kept: Array) -> None:
        self.column_of_node = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        self.n_columns = int(kept.sum())
        self.table = make_table(self.links, 0)


def _needs_context(template: Template) -> bool:
    return any(first or last or not BUILT_IN.fullmatch(name) for name, first, last in template)


def _blocks(text: Text, room: int) -> Iterator[tuple[int, int, Ints]]:
    """Yield ranges of tokens, with a buffer for their paths."""
    n_tokens = len(text.starts)
    size = max(1, min(n_tokens, _BLOCK_SIZE // room))
    paths = np.empty((3, size * room, 3), np.int32)
    return ((begin, min(begin + size, n_tokens), paths) for begin in range(0, n_tokens, size))


def _links_of(table: Ints) -> Ints:
    """Return the rows of a hash table in the order of their children."""
    links = table[table[:, CHILD] >= 0]
    return links[np.argsort(links[:, CHILD])]
