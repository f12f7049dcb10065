"""Applying templates to a range of tokens, a block at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sksoftmargin._core.typing import Ints
from sksoftmargin.features._trie import (
    CHILD,
    Rows,
    TokenSymbols,
    add_links,
    collect,
    make_table,
    walk,
)

_BLOCK_SIZE = 2**17  # paths; about what stays in the processor's cache


class Job(NamedTuple):
    """The arguments of `walk` and `collect` that all tokens share."""

    text: TokenSymbols
    terms: Ints
    room: int  # the most nodes that a token can need
    n_terms: int  # of all templates: a guess at the features of a token
    of_words: Rows
    word_of: Ints


@dataclass
class Walker:
    """A trie, as one thread walks it. One that learns adds nodes, and each is its own column."""

    table: Ints
    column_of_node: Ints
    n_roots: int
    n_nodes: Ints  # as for `walk`: empty, unless it learns

    def fork(self) -> "Walker":
        """Return a walker for another thread."""
        if not len(self.n_nodes):
            return self
        return replace(self, table=self.table.copy(), n_nodes=self.n_nodes.copy())

    def find(self, job: Job, first: int, stop: int) -> Rows:
        """Return the features of some tokens: their words' own, and then those of the terms."""
        text, terms, room, n_terms, of_words, word_of = job
        n_tokens = stop - first
        size = max(1, min(n_tokens, _BLOCK_SIZE // room))
        paths = np.empty((3, size * room, 3), np.int32)
        columns = np.empty(min(n_tokens * room, n_tokens * n_terms + _BLOCK_SIZE), np.int32)
        out = Rows(columns, np.zeros(stop + 1, np.int64))
        for begin in range(first, stop, size):
            end = min(begin + size, stop)
            self._reserve(size * room)
            n_found = walk(text, terms, self.table, self.n_nodes, begin, end, paths)
            if (needed := out.indptr[begin] + (end - begin) * room) > len(out.columns):
                out = Rows(np.concatenate([out.columns, np.empty(needed, np.int32)]), out.indptr)
            collect(paths[0, :n_found], self.column_of_node, of_words, word_of, begin, end, out)
        return Rows(out.columns[: out.indptr[-1]], out.indptr[first:])

    def links(self) -> Ints:
        """Return the rows of the hash table in the order of their children."""
        rows = self.table[self.table[:, CHILD] >= 0]
        links = np.empty_like(rows)
        links[rows[:, CHILD] - self.n_roots] = rows
        return links

    def absorb(self, other: "Walker") -> Ints:
        """Learn the nodes of a fork, and return their numbers here."""
        nodes = np.arange(other.n_nodes[0], dtype=np.int32)
        if other is not self:
            self._reserve(len(links := other.links()))
            add_links(self.table, self.n_nodes, links, nodes)
        return nodes

    def _reserve(self, count: int) -> None:
        if len(self.n_nodes) and self.n_nodes[0] + count > len(self.column_of_node):
            self.table = make_table(self.table[self.table[:, CHILD] >= 0], count)
            self.column_of_node = np.arange(self.n_roots + len(self.table) // 2, dtype=np.int32)
