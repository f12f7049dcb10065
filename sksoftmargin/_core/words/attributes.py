"""The attributes and vectors that a user adds to the words."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._core.words.encoding import Encoding, is_encoder
from sksoftmargin._core.words.spelling import Values, compose
from sksoftmargin._core.words.tokens import (
    Column,
    TokenTable,
    as_categories,
    as_vectors,
    look_up_vectors,
)
from sksoftmargin._core.words.word_lists import WordList

EMBEDDING = "embedding"


class Attribute(NamedTuple):
    """An attribute that is not built in. Token t has the values in row ``rows[t]``."""

    values: Values
    rows: Ints


class Sources(NamedTuple):
    """Where those attributes and vectors come from, by name."""

    columns: list[str]
    word_lists: Mapping[str, WordList]
    functions: Mapping[str, Callable[[str], Any]]
    embeddings: Any
    encoding: Encoding | None = None  # if the embeddings are an encoder

    def attributes(self, tokens: TokenTable, names: Iterable[str]) -> dict[str, Attribute]:
        words, rows = tokens.words
        attributes = {}
        for name in names:
            if name in self.columns:
                column = Column.of(tokens.columns[self.columns.index(name)])
            elif name in self.word_lists:
                lower = Column(list(map(str.lower, compose(words))), rows)
                column = self.word_lists[name].match(lower, tokens.offsets)
            else:
                column = Column(list(map(self.functions[name], words)), rows)
            values = as_categories(column.values, name, tokens.place_in(column))
            attributes[name] = Attribute(values, column.rows)
        return attributes

    def vectors(self, tokens: TokenTable, sizes: Mapping[str, int | None]) -> list[Array]:
        """Return an (n_tokens, size) block for each column of numbers, and the embeddings."""
        blocks = []
        for name, size in sizes.items():
            if name == EMBEDDING and self.encoding is not None:
                blocks.append(self.encoding.apply(self.embeddings, tokens.sequences()))
            elif name == EMBEDDING:
                if is_encoder(self.embeddings):
                    raise ValueError("The model was fitted with other embeddings than an encoder.")
                vectors = look_up_vectors(self.embeddings, tokens.words.values)
                stacked = as_vectors(vectors, size, "embeddings", tokens.place_in(tokens.words))
                blocks.append(stacked[tokens.words.rows])
            else:
                values = tokens.columns[self.columns.index(name)]
                blocks.append(as_vectors(values, size, f"Column {name!r}", tokens.place))
        return blocks


def name_components(sizes: Mapping[str, int]) -> Array:
    """Name the components of the vectors, one vector after another."""
    return np.array([f"{name}:{i}" for name, size in sizes.items() for i in range(size)], object)
