"""The columns of the features that templates make."""

from collections.abc import Iterator, Mapping
from itertools import compress, count
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.strings import unpack_strings
from sksoftmargin._core.typing import Array, Ints, Matrix
from sksoftmargin._core.words.attributes import Attribute
from sksoftmargin._core.words.lexicon import Lexicon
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
    """Numbers the features of each template.

    A fitted index is saved, so it holds only the symbols and nodes that lead to a column, and holds
    them sorted. In the order first seen, they would spell out the training text.
    """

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
    ) -> tuple["FeatureIndex", Matrix]:
        """Return an index of the features that occur often enough, and the matrix."""
        text, most = self.symbols.read(tokens, attributes, learn=True)
        self._lay_out()
        # Until the features are counted, each node is a column of its own.
        self._keep(np.ones(self.roots[-1], bool))
        n_nodes = self.roots[-1:].copy()
        nodes, indptr = self._encode(text, self._most_nodes(most, tokens), tokens.words, n_nodes)
        counts = np.zeros(n_nodes[0], np.int64)
        np.add.at(counts, nodes, 1)
        self.links = _links_of(self.table, self.roots[-1])
        index, column_of_node = self.compact(counts >= min_count, sort=True)
        columns = column_of_node[nodes]
        if min_count > 1:
            entries = np.flatnonzero(columns >= 0)
            columns, indptr = columns[entries], entries.searchsorted(indptr)
        return index, index._as_matrix(Rows(columns, indptr))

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
        """Keep some columns, in their order, and only the templates that make them."""
        return self.compact(np.append(mask, False)[self.column_of_node], sort=False)[0]

    def compact(self, kept: Array, sort: bool) -> tuple["FeatureIndex", Ints]:
        """Return an index whose columns are the marked nodes, and the column there of each node.

        With ``sort`` it has every template, and an order that depends only on which features there
        are. Without, the columns stay in their order.
        """
        n_roots, parents = int(self.roots[-1]), self.links[:, PARENT]
        # Each node stands for one symbol of one term, which is a row of self.terms.
        owner = np.arange(len(self.templates)).repeat(np.diff(self.roots))
        symbol = np.append(np.arange(n_roots) - self.roots[owner], self.links[:, SYMBOL])
        term = np.pad(np.flatnonzero(self.terms[:, 3] >= 0)[owner], (0, len(parents)))
        levels = []  # the nodes at each depth below the roots
        is_above = np.arange(len(kept)) < n_roots
        while len(level := n_roots + np.flatnonzero(is_above[parents])):
            term[level] = term[parents[level - n_roots]] + 1
            is_above[:], is_above[level] = False, True
            levels.append(level)
        needed = kept.copy()
        for level in reversed(levels):
            needed[parents[level[needed[level]] - n_roots]] = True

        roots, nodes = np.flatnonzero(needed[:n_roots]), np.flatnonzero(needed)
        has_template = np.bincount(owner[roots], minlength=len(self.templates)).astype(bool) | sort
        templates = list(compress(self.templates, has_template))
        symbols, symbol[nodes] = self._compact_symbols(templates, term[nodes], symbol[nodes], sort)
        index = FeatureIndex(templates, symbols)
        index._lay_out()

        # A new node for each that is needed. Unsorted, the deep ones stay in their order.
        node, n_nodes = np.full(len(kept), -1), int(index.roots[-1])
        node[roots] = index.roots[has_template.cumsum()[owner[roots]] - 1] + symbol[roots]
        deep = nodes[len(roots) :]
        for level in [level[needed[level]] for level in levels] if sort else [deep]:
            order = (
                np.argsort(node[parents[level - n_roots]] << 32 | symbol[level]) if sort else ...
            )
            node[level[order]] = n_nodes + np.arange(len(level))
            n_nodes += len(level)
        index.links = np.empty((len(deep), 3), np.int32)
        links = np.column_stack([node[parents[deep - n_roots]], symbol[deep], node[deep]])
        index.links[node[deep] - index.roots[-1]] = links
        is_column = np.zeros(n_nodes, bool)
        is_column[node[kept]] = True
        index._keep(is_column)
        return index, np.append(index.column_of_node, np.int32(-1))[node]

    def _compact_symbols(
        self, templates: list[FeatureTemplate], terms: Ints, symbols: Ints, sort: bool
    ) -> tuple[Symbols, Ints]:
        """Keep only these symbols, each of a row of ``self.terms``; return their new numbers."""
        indexes = self.symbols.indexes
        firsts = offsets_of([table.size for table in indexes.values()])
        places = firsts[self.terms[terms, 0]] + symbols  # among the symbols of all attributes
        is_used, numbers = np.zeros(firsts[-1], bool), np.empty(firsts[-1], np.int32)
        is_used[places] = True
        attributes = {term.attribute for template in templates for term in template}
        parts = dict(zip(indexes, map(slice, firsts[:-1], firsts[1:])))
        masks = {name: is_used[part] for name, part in parts.items() if name in attributes}
        selected, renumbered = self.symbols.select(masks, sort)
        for name, own in renumbered.items():
            numbers[parts[name]] = own[:-1]
        return selected, numbers[places]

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


def forget_unused_words(state: dict[str, Any]) -> None:
    """Bring a `FeatureIndex.state` of format 1 or 2 up to date, in place. Its columns stay.

    Those held every word of the training text, as a lexicon and as symbols.
    """
    if "lexicon" in state["symbols"]:
        lexicon = Lexicon.of(unpack_strings(state["symbols"]["lexicon"]))
        symbols = state["symbols"] | {"fingerprints": lexicon.fingerprints()}
        index = FeatureIndex.from_state(state | {"symbols": symbols})
        state.update(index.compact(state["kept"], sort=False)[0].state())


def _needs_context(template: FeatureTemplate) -> bool:
    return any(first or last or not BUILT_IN.fullmatch(name) for name, first, last in template)


def _blocks(text: TokenSymbols, room: int) -> Iterator[tuple[int, int, Ints]]:
    """Yield ranges of tokens, with a buffer for their paths."""
    n_tokens = len(text.starts)
    size = max(1, min(n_tokens, _BLOCK_SIZE // room))
    paths = np.empty((3, size * room, 3), np.int32)
    return ((begin, min(begin + size, n_tokens), paths) for begin in range(0, n_tokens, size))


def _links_of(table: Ints, first_child: int) -> Ints:
    """Return the rows of a hash table in the order of their children."""
    rows = table[table[:, CHILD] >= 0]
    links = np.empty_like(rows)
    links[rows[:, CHILD] - first_child] = rows
    return links
