"""The columns of the features that templates make."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Array, Ints, Matrix
from sksoftmargin._core.words.attributes import Attribute
from sksoftmargin._core.words.spelling import BUILT_IN
from sksoftmargin._core.words.templates import (
    FeatureTemplate,
    check_feature_count,
    format_template,
    parse_template,
)
from sksoftmargin._core.words.tokens import Column, TokenTable
from sksoftmargin.features._symbols import Symbols
from sksoftmargin.features._trie import (
    CHILD,
    PARENT,
    SYMBOL,
    Rows,
    TokenSymbols,
    collect,
    make_table,
    walk,
)

_BLOCK_SIZE = 2**17  # paths; about what stays in the processor's cache
_NO_NEW_NODES = np.empty(0, np.int64)
_NO_FEATURES = Rows(np.empty(0, np.int32), np.zeros(2, np.int64))


class FeatureIndex:
    """Numbers the features of each template."""

    def __init__(self, templates: list[FeatureTemplate], symbols: Symbols) -> None:
        # Those that depend on the word alone come first.
        self.templates = sorted(templates, key=_needs_context)
        self.n_word_terms = sum(len(terms) for terms in templates if not _needs_context(terms))
        self.symbols = symbols
        self.links: Ints = np.empty((0, 3), np.int32)
        self.table: Ints  # the links, hashed
        self.column_of_node: Ints  # -1 for a node that is not a feature

    def fit(
        self, tokens: TokenTable, attributes: Mapping[str, Attribute], min_count: int
    ) -> Matrix:
        """Give a column to each feature that occurs often enough, and return the matrix."""
        text, most = self.symbols.read(tokens, attributes, learn=True)
        self._lay_out()
        # Until the features are counted, each node is a column of its own.
        self._keep(np.ones(self.roots[-1], bool))
        n_nodes = self.roots[-1:].copy()
        nodes, indptr = self._encode(text, self._most_nodes(most, tokens), tokens.words, n_nodes)
        counts = np.zeros(n_nodes[0], np.int64)
        np.add.at(counts, nodes, 1)
        self.links = _links_of(self.table)
        self._keep(counts >= min_count)
        columns = self.column_of_node[nodes]
        if min_count > 1:
            entries = np.flatnonzero(columns >= 0)
            columns, indptr = columns[entries], entries.searchsorted(indptr)
        return self._as_matrix(Rows(columns, indptr))

    def transform(self, tokens: TokenTable, attributes: Mapping[str, Attribute]) -> Matrix:
        """Return the (n_tokens, n_columns) matrix of the known features."""
        text, most = self.symbols.read(tokens, attributes, learn=False)
        room = self._most_nodes(most, tokens)
        return self._as_matrix(self._encode(text, room, tokens.words, _NO_NEW_NODES))

    def _lay_out(self) -> None:
        indexes = self.symbols.indexes
        self.roots = offsets_of([indexes[first.attribute].size for first, *_ in self.templates])
        numbers = dict(zip(indexes, count()))
        terms = [
            (numbers[term.attribute], term.first, term.last, -1 if depth else root)
            for template, root in zip(self.templates, self.roots)
            for depth, term in enumerate(template)
        ]
        self.terms = np.array(terms, np.int64).reshape(-1, 4)

    def _most_nodes(self, most_symbols: dict[str, int], tokens: TokenTable) -> int:
        """Return the most nodes that a token can need."""
        room, longest = 1, int(tokens.lengths.max(initial=0))
        for template in self.templates:
            paths = 1
            for attribute, first, last in template:
                paths *= most_symbols[attribute] * min(last - first + 1, longest)
                room += paths
            check_feature_count(room, template)
        return room

    def _as_matrix(self, rows: Rows) -> Matrix:
        indptr = rows.indptr.astype(np.int32 if len(rows.columns) < 2**31 else np.int64)
        shape = len(indptr) - 1, self.n_columns
        return sp.csr_array((np.ones(len(rows.columns)), rows.columns, indptr), shape=shape)

    def _encode(self, text: TokenSymbols, room: int, words: Column, n_nodes: Ints) -> Rows:
        """Return the columns of each token. ``n_nodes`` is as for `walk`."""
        n_words, n_tokens = len(words.values), len(words.rows)
        terms, of_words, word_of = self.terms, _NO_FEATURES, np.zeros(n_tokens, np.int32)
        if 2 * n_words <= n_tokens:  # Then it pays to find each word's own features only once.
            examples, places = np.empty(n_words, np.int64), np.arange(n_words)
            examples[words.rows] = np.arange(n_tokens)
            alone = text._replace(starts=places, stops=places + 1, rows=text.rows.take(examples, 1))
            own, terms = np.split(terms, [self.n_word_terms])
            of_words, word_of = self._find(alone, own, room, n_nodes, of_words, word_of), words.rows
        return self._find(text, terms, room, n_nodes, of_words, word_of)

    def _find(
        self,
        text: TokenSymbols,
        terms: Ints,
        room: int,
        n_nodes: Ints,
        of_words: Rows,
        word_of: Ints,
    ) -> Rows:
        """Return the features of some templates, after the words' own."""
        n_tokens = len(text.starts)
        out = Rows(
            np.empty(min(n_tokens * room, n_tokens * len(self.terms) + _BLOCK_SIZE), np.int32),
            np.zeros(n_tokens + 1, np.int64),
        )
        for begin, end, paths in _blocks(text, room):
            if len(n_nodes) and n_nodes[0] + paths.shape[1] > len(self.column_of_node):
                self.table = make_table(self.table[self.table[:, CHILD] >= 0], paths.shape[1])
                capacity = self.roots[-1] + len(self.table) // 2
                self.column_of_node = np.arange(capacity, dtype=np.int32)
            n_found = walk(text, terms, self.table, n_nodes, begin, end, paths)
            if (needed := out.indptr[begin] + (end - begin) * room) > len(out.columns):
                out = out._replace(
                    columns=np.concatenate([out.columns, np.empty(needed, np.int32)])
                )
            collect(paths[0, :n_found], self.column_of_node, of_words, word_of, begin, end, out)
        return out._replace(columns=out.columns[: out.indptr[-1]])

    def select(self, mask: Array) -> "FeatureIndex":
        """Keep some columns, in their order, and only the nodes and symbols that lead to them."""
        n_roots, parents = int(self.roots[-1]), self.links[:, PARENT]
        kept = np.append(mask, False)[self.column_of_node]
        # Each node stands for one symbol of one term, which is a row of self.terms.
        owner = np.arange(len(self.templates)).repeat(np.diff(self.roots))
        symbol = np.append(np.arange(n_roots) - self.roots[owner], self.links[:, SYMBOL])
        term = np.pad(np.flatnonzero(self.terms[:, 3] >= 0)[owner], (0, len(parents)))
        needed = kept.copy()
        for _ in range(max(map(len, self.templates), default=0)):
            term[n_roots:] = term[parents] + 1
            needed[parents[needed[n_roots:]]] = True

        used = {}
        for number, (name, table) in enumerate(self.symbols.indexes.items()):
            if (own := needed & (self.terms[term, 0] == number)).any():
                used[name] = np.isin(np.arange(table.size), np.append(symbol[own], 0))
                symbol[own] = (np.cumsum(used[name]) - 1)[symbol[own]]
        templates, template_of = np.unique(owner[needed[:n_roots]], return_inverse=True)
        index = FeatureIndex([self.templates[t] for t in templates], self.symbols.select(used))
        index._lay_out()
        roots, links = np.flatnonzero(needed[:n_roots]), n_roots + np.flatnonzero(needed[n_roots:])
        node = np.empty(len(kept), np.int32)
        node[roots] = index.roots[template_of] + symbol[roots]
        node[links] = index.roots[-1] + np.arange(len(links))
        rows = node[parents[links - n_roots]], symbol[links], node[links]
        index.links = np.column_stack(rows).astype(np.int32)
        index._keep(np.isin(np.arange(index.roots[-1] + len(links)), node[kept]))
        return index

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


def _needs_context(template: FeatureTemplate) -> bool:
    return any(first or last or not BUILT_IN.fullmatch(name) for name, first, last in template)


def _blocks(text: TokenSymbols, room: int) -> Iterator[tuple[int, int, Ints]]:
    """Yield ranges of tokens, with a buffer for their paths."""
    n_tokens = len(text.starts)
    size = max(1, min(n_tokens, _BLOCK_SIZE // room))
    paths = np.empty((3, size * room, 3), np.int32)
    return ((begin, min(begin + size, n_tokens), paths) for begin in range(0, n_tokens, size))


def _links_of(table: Ints) -> Ints:
    """Return the rows of a hash table in the order of their children."""
    links = table[table[:, CHILD] >= 0]
    return links[np.argsort(links[:, CHILD])]
