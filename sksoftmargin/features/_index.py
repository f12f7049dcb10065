"""The columns of the features that templates make."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._typing import Array, Ints, Matrix
from sksoftmargin.features._symbols import Attribute, Symbols
from sksoftmargin.features._templates import Template, format_template, parse_template
from sksoftmargin.features._tokens import Tokens
from sksoftmargin.features._trie import CHILD, PARENT, SYMBOL, Text, keep_columns, make_table, walk

MAX_TOKEN_FEATURES = 10_000_000
_ESCAPES = str.maketrans({"|": r"\|", "\\": r"\\"})


class FeatureIndex:
    """Numbers the features of each template."""

    def __init__(self, templates: list[Template], symbols: Symbols) -> None:
        self.templates = templates
        self.symbols = symbols
        self.links: Ints = np.empty((0, 3), np.int32)

    def fit(self, tokens: Tokens, attributes: Mapping[str, Attribute], min_count: int) -> Matrix:
        """Give a column to each feature that occurs often enough, and return the matrix."""
        text, most = self.symbols.read(tokens, attributes, learn=True)
        self._lay_out()
        nodes, indptr = self._walk(text, self._room(most, tokens), learn=True)
        self._keep(np.bincount(nodes, minlength=self.roots[-1] + len(self.links)) >= min_count)
        return self._as_matrix(nodes, indptr)

    def transform(self, tokens: Tokens, attributes: Mapping[str, Attribute]) -> Matrix:
        """Return the (n_tokens, n_columns) matrix of the known features."""
        text, most = self.symbols.read(tokens, attributes, learn=False)
        return self._as_matrix(*self._walk(text, self._room(most, tokens), learn=False))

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
                    f"than {MAX_TOKEN_FEATURES:,} features. Is a word of X very long, or does the "
                    "template multiply ranges, n-grams or lists?"
                )
        return room

    def _walk(self, text: Text, room: int, learn: bool) -> tuple[Ints, Ints]:
        n_tokens = len(text.starts)
        nodes = np.empty(n_tokens * min(room, 2 * len(self.parts)) + room, np.int32)
        indptr = np.zeros(n_tokens + 1, np.int64)
        token, n_nodes, max_nodes = 0, int(self.roots[-1]), 0
        while token < n_tokens:
            if indptr[token] + room > len(nodes):
                nodes = np.concatenate([nodes, np.empty_like(nodes)])
            if learn and n_nodes + room > max_nodes:
                self.table = make_table(self.links, max(room, len(self.links), n_tokens))
                max_nodes = int(self.roots[-1]) + len(self.table) // 2
            token, n_nodes = walk(
                text, self.parts, self.table, token, n_nodes, max_nodes, room, nodes, indptr
            )
            if learn:
                links = self.table[self.table[:, CHILD] >= 0]
                self.links = links[np.argsort(links[:, CHILD])]
        return nodes[: indptr[-1]], indptr

    def _as_matrix(self, nodes: Ints, indptr: Ints) -> Matrix:
        keep_columns(nodes, indptr, self.column_of_node)
        n = indptr[-1]
        return sp.csr_array(
            (np.ones(n), nodes[:n], indptr.astype(np.int32 if n < 2**31 else np.int64)),
            shape=(len(indptr) - 1, self.n_columns),
        )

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
