"""The columns of the features that templates make."""

from collections.abc import Mapping
from itertools import compress, count
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._compile.threads import map_threads, useful_threads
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
from sksoftmargin._core.words.tokens import TokenTable
from sksoftmargin.features._symbols import Symbols
from sksoftmargin.features._trie import PARENT, SYMBOL, Rows, TokenSymbols, make_table
from sksoftmargin.features._walker import Job, Walker

Attributes = Mapping[str, Attribute]

_WORK_PER_TERM = 10  # for one token, in the time of a multiplication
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
        self, tokens: TokenTable, attributes: Attributes, min_count: int, n_threads: int
    ) -> tuple["FeatureIndex", Matrix]:
        """Return an index of the features that occur often enough, and the matrix."""
        text, most = self.symbols.read(tokens, attributes, learn=True)
        self._lay_out()
        # Until the features are counted, each node is a column of its own.
        self._keep(np.ones(self.roots[-1], bool))
        first = Walker(self.table, self.column_of_node, self.roots[-1], self.roots[-1:].copy())
        walkers, parts = self._encode(first, text, most, tokens, n_threads)
        own_counts = map_threads(_count_nodes, walkers, parts)
        nodes = list(map(first.absorb, walkers))
        counts = np.zeros(first.n_nodes[0], np.int64)
        for places, own in zip(nodes, own_counts):
            counts[places] += own
        self.links = first.links()
        index, column_of_node = self.compact(counts >= min_count, sort=True)

        def renumber(rows: Rows, places: Ints) -> Rows:
            columns = column_of_node[places][rows.columns]
            if min_count == 1:
                return Rows(columns, rows.indptr)
            entries = np.flatnonzero(columns >= 0)
            return Rows(columns[entries], entries.searchsorted(rows.indptr))

        return index, index._as_matrix(map_threads(renumber, parts, nodes))

    def transform(self, tokens: TokenTable, attributes: Attributes, n_threads: int) -> Matrix:
        """Return the (n_tokens, n_columns) matrix of the known features."""
        text, most = self.symbols.read(tokens, attributes, learn=False)
        walker = Walker(self.table, self.column_of_node, self.roots[-1], _NO_NEW_NODES)
        return self._as_matrix(self._encode(walker, text, most, tokens, n_threads)[1])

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

    def _as_matrix(self, parts: list[Rows]) -> Matrix:
        values, columns, indptr = _stack(parts)
        indptr = indptr.astype(np.int32 if len(columns) < 2**31 else np.int64)
        return sp.csr_array((values, columns, indptr), shape=(len(indptr) - 1, self.n_columns))

    def _encode(
        self,
        walker: Walker,
        text: TokenSymbols,
        most_symbols: dict[str, int],
        tokens: TokenTable,
        n_threads: int,
    ) -> tuple[list[Walker], list[Rows]]:
        """Give each thread a range of the tokens; return its walker and the columns it found."""
        words, room = tokens.words, self._most_nodes(most_symbols, tokens)
        n_words, n_tokens = len(words.values), len(words.rows)
        job = Job(
            text, self.terms, room, len(self.terms), _NO_FEATURES, np.zeros(n_tokens, np.int32)
        )
        if 2 * n_words <= n_tokens:  # Then it pays to find each word's own features only once.
            examples, places = np.empty(n_words, np.int64), np.arange(n_words)
            examples[words.rows] = np.arange(n_tokens)
            alone = text._replace(starts=places, stops=places + 1, rows=text.rows.take(examples, 1))
            own, others = np.split(self.terms, [self.n_word_terms])
            of_words = walker.find(job._replace(text=alone, terms=own), 0, n_words)
            job = job._replace(terms=others, of_words=of_words, word_of=words.rows)
        n_threads = useful_threads(n_threads, _WORK_PER_TERM * n_tokens * len(self.terms))
        walkers = [walker, *(walker.fork() for _ in range(1, n_threads))]
        cuts = [n_tokens * i // n_threads for i in range(n_threads + 1)]
        return walkers, map_threads(Walker.find, walkers, [job] * n_threads, cuts[:-1], cuts[1:])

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


def _count_nodes(walker: Walker, rows: Rows) -> Ints:
    counts = np.zeros(walker.n_nodes[0], np.int64)
    np.add.at(counts, rows.columns, 1)
    return counts


def _stack(parts: list[Rows]) -> tuple[Array, Ints, Ints]:
    """Return the arrays of a CSR matrix. Threads write their own rows: fresh memory is slow."""
    if len(parts) == 1:
        return np.ones(len(parts[0].columns)), *parts[0]
    bounds = offsets_of([len(rows.columns) for rows in parts]).tolist()
    values, columns = np.empty(bounds[-1]), np.empty(bounds[-1], np.int32)

    def write(rows: Rows, start: int, stop: int) -> Ints:
        values[start:stop], columns[start:stop] = 1.0, rows.columns
        return rows.indptr[1:] + start

    ends = map_threads(write, parts, bounds[:-1], bounds[1:])
    return values, columns, np.concatenate([[0], *ends])
