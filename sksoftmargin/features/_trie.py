"""Kernels that apply templates to tokens.

A feature is a template and one symbol for each of its parts: a path in a trie. The node for the
first symbol is ``root + symbol``, so that plain templates need no search. Deeper nodes are found in
a hash table with rows (parent, symbol, child), whose length is a power of two.
"""

from typing import NamedTuple

import numpy as np

from sksoftmargin._jit import kernel, routine
from sksoftmargin._typing import Ints

PARENT, SYMBOL, CHILD = range(3)


class SymbolLists(NamedTuple):
    """Lists of symbols, of which those below zero are unknown.

    With ``i = tables[a] + 1 + r``, row r of attribute a is ``symbols[bounds[i]:bounds[i + 1]]``.
    ``i = tables[a]`` is for the places beyond the edge of a sequence.
    """

    tables: Ints  # (n_attributes,)
    bounds: Ints
    symbols: Ints


class Text(NamedTuple):
    """Attribute a of token t is row ``r = rows[sources[a], t]`` of fresh, or ``~r`` of known."""

    starts: Ints  # (n_tokens,), of the token's sequence
    stops: Ints  # (n_tokens,)
    rows: Ints  # (n_sources, n_tokens)
    sources: Ints  # (n_attributes,)
    fresh: SymbolLists
    known: SymbolLists


def make_table(links: Ints, room: int) -> Ints:
    """Return a hash table of the (n_links, 3) links, at most half full with ``room`` more."""
    table = np.full((2 << (len(links) + room).bit_length(), 3), -1, np.int32)
    _insert(table, links)
    return table


@kernel
def _insert(table: Ints, links: Ints) -> None:
    for link in range(len(links)):
        slot = _find_slot(table, links[link, PARENT], links[link, SYMBOL])
        for field in range(3):
            table[slot, field] = links[link, field]


@routine
def _find_slot(table: Ints, parent: int, symbol: int) -> int:
    mixed = int(parent) * 0x61C88647 + int(symbol) * 0x45D9F3B7
    slot = (mixed ^ (mixed >> 21)) & (len(table) - 1)
    while table[slot, CHILD] >= 0 and (
        table[slot, PARENT] != parent or table[slot, SYMBOL] != symbol
    ):
        slot = (slot + 1) & (len(table) - 1)
    return slot


# Token t's nodes go to nodes[indptr[t]:indptr[t + 1]]. A row of parts is (attribute, first offset,
# last offset, root), with root = -1 for a part that continues a template. No token needs more than
# `room` nodes. New nodes are numbered from n_nodes up to max_nodes; with max_nodes = 0 unknown
# features are dropped instead. Returns where it stopped, for want of room or at the end.
@kernel
def walk(
    text: Text,
    parts: Ints,
    table: Ints,
    token: int,
    n_nodes: int,
    max_nodes: int,
    room: int,
    nodes: Ints,
    indptr: Ints,
) -> tuple[int, int]:
    n = indptr[token]
    while token < len(text.starts):
        if n + room > len(nodes) or 0 < max_nodes < n_nodes + room:
            break
        start, stop = text.starts[token], text.stops[token]
        parents = children = n
        for part in range(len(parts)):
            attribute, root = parts[part, 0], parts[part, 3]
            first, last = token + parts[part, 1], token + parts[part, 2]
            if first < last:  # A bag holds no edges.
                first, last = max(first, start), min(last, stop - 1)
            if root >= 0:
                parents = n
            children = n
            for position in range(first, last + 1):
                lists, row = text.fresh, -1
                if start <= position < stop:
                    row = text.rows[text.sources[attribute], position]
                    if row < 0:
                        lists, row = text.known, ~row
                i = lists.tables[attribute] + 1 + row
                for entry in range(lists.bounds[i], lists.bounds[i + 1]):
                    symbol = lists.symbols[entry]
                    if symbol < 0:
                        continue
                    if root >= 0:
                        nodes[n] = root + symbol
                        n += 1
                    for parent in range(parents, children):
                        slot = _find_slot(table, nodes[parent], symbol)
                        if table[slot, CHILD] < 0 and max_nodes:
                            table[slot, PARENT], table[slot, SYMBOL] = nodes[parent], symbol
                            table[slot, CHILD] = n_nodes
                            n_nodes += 1
                        if table[slot, CHILD] >= 0:
                            nodes[n] = table[slot, CHILD]
                            n += 1
            if parents < children:  # The children take their parents' place.
                n -= children - parents
                for i in range(parents, n):
                    nodes[i] = nodes[i + children - parents]
        token += 1
        indptr[token] = n
    return token, n_nodes


# Rewrites the CSR structure (nodes, indptr) in place as columns, dropping those below zero.
@kernel
def keep_columns(nodes: Ints, indptr: Ints, column_of_node: Ints) -> None:
    n = start = 0
    for token in range(1, len(indptr)):
        for entry in range(start, indptr[token]):
            column = column_of_node[nodes[entry]]
            nodes[n] = column
            n += column >= 0
        start = indptr[token]
        indptr[token] = n
