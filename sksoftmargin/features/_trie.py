"""Kernels that apply templates to tokens.

A feature is a template and one symbol for each of its terms: a path in a trie. The node for the
first symbol is ``root + symbol``, so that plain templates need no search. Deeper nodes are found in
a hash table with rows (parent, symbol, child), whose length is a power of two.
"""

from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.jit import kernel, routine
from sksoftmargin._compile.simd import prefetch
from sksoftmargin._core.typing import Ints

PARENT, SYMBOL, CHILD = range(3)
TOKEN, NODE, NEXT = range(3)
_unsigned = np.uint64  # spares an index the test for wrapping around


class SymbolLists(NamedTuple):
    """Lists of symbols, of which those below zero are unknown.

    With ``i = tables[a] + 1 + r``, row r of attribute a is ``symbols[bounds[i]:bounds[i + 1]]``.
    ``i = tables[a]`` is for the places beyond the edge of a sequence.
    """

    tables: Ints  # (n_attributes,)
    bounds: Ints
    symbols: Ints


class TokenSymbols(NamedTuple):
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


# Adds the links of another trie with the same roots, in which parents come before their children.
# nodes[i] is at first i, and becomes the number here of that trie's node i.
@kernel
def add_links(table: Ints, n_nodes: Ints, links: Ints, nodes: Ints) -> None:
    for k in range(len(links)):
        nodes[links[k, CHILD]] = _child(table, n_nodes, nodes[links[k, PARENT]], links[k, SYMBOL])


# Returns -1 for an unknown child, if n_nodes is empty.
@routine
def _child(table: Ints, n_nodes: Ints, parent: int, symbol: int) -> int:
    link = table[_unsigned(_find_slot(table, parent, symbol))]
    if len(n_nodes) and link[CHILD] < 0:
        link[PARENT], link[SYMBOL], link[CHILD] = parent, symbol, n_nodes[0]
        n_nodes[0] += 1
    return int(link[CHILD])


@routine
def _first_slot(table: Ints, parent: int, symbol: int) -> int:
    mixed = int(parent) * 0x61C88647 + int(symbol) * 0x45D9F3B7
    return (mixed ^ (mixed >> 21)) & (len(table) - 1)


@routine
def _find_slot(table: Ints, parent: int, symbol: int) -> int:
    slot = _first_slot(table, parent, symbol)
    while table[slot, CHILD] >= 0 and (
        table[slot, PARENT] != parent or table[slot, SYMBOL] != symbol
    ):
        slot = (slot + 1) & (len(table) - 1)
    return slot


# Writes the (token, node) of every feature of the tokens begin..end to paths[0], and returns how
# many there are; paths[1] and paths[2] hold unfinished ones. A row of terms is (attribute, first
# offset, last offset, root), with root = -1 for a term that continues a template. Unknown features
# get new nodes, counted in n_nodes[0], unless n_nodes is empty.
#
# It takes one term at a time for many tokens, so that the processor can overlap cache misses.
@kernel
def walk(
    text: TokenSymbols, terms: Ints, table: Ints, n_nodes: Ints, begin: int, end: int, paths: Ints
) -> int:
    n_done = n_open = 0
    side = 1
    for term in range(len(terms)):
        root = terms[term, 3]
        if root >= 0:
            n_open = end - begin
            for k in range(n_open):
                paths[side, k, TOKEN], paths[side, k, NODE] = begin + k, root
        parents, side = paths[side, :n_open], 3 - side
        is_last = term + 1 == len(terms) or terms[term + 1, 3] >= 0
        children = paths[0, n_done:] if is_last else paths[side]
        n_open = _extend(text, terms[term], parents, children)
        if root < 0:
            n_open = _descend(table, n_nodes, children[:n_open])
        n_done += n_open * is_last
    return n_done


# Pairs each path with each symbol of its next term. Below a root, that finds the child already.
@routine
def _extend(text: TokenSymbols, term: Ints, parents: Ints, children: Ints) -> int:
    attribute, first, last = term[0], term[1], term[2]
    is_root, is_bag = term[3] >= 0, first < last
    rows, fresh, known = text.rows[text.sources[attribute]], text.fresh, text.known
    fresh_table, known_table = fresh.tables[attribute] + 1, known.tables[attribute] + 1
    n = 0
    for k in range(len(parents)):
        token, parent = parents[k, TOKEN], parents[k, NODE]
        start, stop = text.starts[_unsigned(token)], text.stops[_unsigned(token)]
        low = max(token + first, start) if is_bag else token + first  # A bag holds no edges.
        high = min(token + last, stop - 1) if is_bag else low
        for position in range(low, high + 1):
            bounds, symbols, i = fresh.bounds, fresh.symbols, fresh_table - 1
            if start <= position < stop:
                row = rows[_unsigned(position)]
                i = fresh_table + row
                if row < 0:
                    bounds, symbols, i = known.bounds, known.symbols, known_table + ~row
            for entry in range(bounds[_unsigned(i)], bounds[_unsigned(i + 1)]):
                symbol, child = symbols[_unsigned(entry)], children[_unsigned(n)]
                child[TOKEN], child[NODE], child[NEXT] = token, parent + is_root * symbol, symbol
                n += symbol >= 0
    return n


# Moves each path to its node's child for its next symbol, and drops those that have none.
@routine
def _descend(table: Ints, n_nodes: Ints, paths: Ints) -> int:
    n = 0
    for k in range(len(paths)):
        ahead = paths[min(k + 16, len(paths) - 1)]
        prefetch(table, 3 * _first_slot(table, ahead[NODE], ahead[NEXT]))
        child = _child(table, n_nodes, paths[k, NODE], paths[k, NEXT])
        paths[_unsigned(n), TOKEN], paths[_unsigned(n), NODE] = paths[k, TOKEN], child
        n += child >= 0
    return n


class Rows(NamedTuple):
    """Row r has the features ``columns[indptr[r]:indptr[r + 1]]``."""

    columns: Ints
    indptr: Ints


# Fills rows begin..end of out, by a counting sort. Row t gets row word_of[t] of words, and then the
# columns of its paths, where those are not below zero.
@kernel
def collect(
    paths: Ints, column_of_node: Ints, words: Rows, word_of: Ints, begin: int, end: int, out: Rows
) -> None:
    cursors = out.indptr[1:]
    for k in range(len(paths)):
        paths[k, NODE] = column_of_node[_unsigned(paths[k, NODE])]
        cursors[_unsigned(paths[k, TOKEN])] += paths[k, NODE] >= 0
    n = out.indptr[begin]
    for token in range(begin, end):
        for entry in range(words.indptr[word_of[token]], words.indptr[word_of[token] + 1]):
            out.columns[_unsigned(n)] = words.columns[_unsigned(entry)]
            n += 1
        cursors[token], n = n, n + cursors[token]
    for k in range(len(paths)):
        if paths[k, NODE] >= 0:
            owner = _unsigned(paths[k, TOKEN])
            out.columns[_unsigned(cursors[owner])] = paths[k, NODE]
            cursors[owner] += 1
