"""From words to rows of the weights."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.columns import column_names, to_python
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.stream import Stage, context_of_words
from sksoftmargin._core.typing import Ints
from sksoftmargin._core.words.attributes import Sources
from sksoftmargin._core.words.lexicon import Lexicon
from sksoftmargin._core.words.spelling import BUILT_IN, Spellings, Values, compose
from sksoftmargin._core.words.templates import (
    EDGE,
    FeatureTemplate,
    Term,
    check_feature_count,
    escape,
    format_template,
)
from sksoftmargin._core.words.tokens import TokenTable
from sksoftmargin.runtime._inputs import WeightRows, look_up, sequences


class WordReader(NamedTuple):
    """Makes the features of ``TokenFeatures``, by spelling out their names."""

    rows: Mapping[str, int]
    sizes: dict[str, int]
    columns: Ints
    templates: list[FeatureTemplate]
    sources: Sources
    lexicon: Lexicon
    header: list[str] | None  # the names of the columns of frames, the word's first
    letters: bool  # whether a sequence may be a string, with a letter for each token

    def read(self, X: Any) -> Iterator[WeightRows]:
        given = enumerate(sequences(X, self.letters))
        tokens = TokenTable([self._list(sequence, index) for index, sequence in given])
        tokens.require_columns(len(self.sources.columns))
        attributes = self._attributes(tokens)
        vectors = self.sources.vectors(tokens, self.sizes) if tokens.words.values else []
        for first, stop in pairwise(tokens.offsets.tolist()):
            values = {name: of_tokens[first:stop] for name, of_tokens in attributes.items()}
            names = [[""] for _ in range(first, stop)]  # for the bias
            for template in self.templates:
                _add_names(template, values, names)
            starts = offsets_of(list(map(len, names)))[:-1].tolist()
            rows = look_up(self.rows, list(chain.from_iterable(names)), starts)
            blocks = [block[first:stop] for block in vectors]
            dense = np.hstack(blocks, dtype=np.float64)[:, self.columns] if blocks else None
            yield WeightRows(rows, None, starts, dense)

    def stream_stages(self, score: Stage) -> list[Stage]:
        """Return the stages that give ``score`` each word among its neighbours."""
        sources = self.sources.word_lists, self.sources.embeddings
        return [
            lambda rows: self._list(next(sequences([rows])), 0),
            context_of_words(score, self.templates, *sources),
        ]

    def _list(self, sequence: Any, index: int) -> list[Any]:
        if not (names := column_names(sequence)):
            return list(sequence)
        if all(isinstance(name, str) for name in names):
            others = [name for name in names if name not in self.sources.columns]
            header = self.header or (others + self.sources.columns if len(others) == 1 else names)
            if not set(header) <= set(names):
                raise ValueError(
                    f"Sequence {index} of X has the columns {names}; expected {header}."
                )
            names = header
        return list(zip(*(to_python(sequence[name]) for name in names)))

    def _attributes(self, tokens: TokenTable) -> dict[str, list[list[str]]]:
        """Return the values that each token has of each attribute in use."""
        used = {term.attribute for template in self.templates for term in template}
        custom = sorted(name for name in used if not BUILT_IN.fullmatch(name))
        spellings = Spellings(compose(tokens.words.values), self.lexicon)
        attributes: dict[str, tuple[Values, Ints]] = dict(self.sources.attributes(tokens, custom))
        for name in used.difference(custom):
            attributes[name] = spellings.values(name), tokens.words.rows
        values = {}
        for name, ((strings, counts), rows) in attributes.items():
            flat = list(strings)
            lists = [flat[start:stop] for start, stop in pairwise(offsets_of(counts).tolist())]
            values[name] = list(map(lists.__getitem__, rows.tolist()))
        return values


def _add_names(
    template: FeatureTemplate, values: Mapping[str, list[list[str]]], names: list[list[str]]
) -> None:
    """Add a template's features to the names of each token of a sequence."""
    prefix = f"{format_template(template)}="
    choices = [_choices(term, values[term.attribute]) for term in template]
    check_feature_count(math.prod(max(map(len, own), default=0) for own in choices), template)
    if len(template) == 1:
        for of_token, strings in zip(names, choices[0]):
            of_token += map(prefix.__add__, strings)
    else:
        for of_token, paths in zip(names, map(product, *choices)):
            of_token += [prefix + "|".join(map(escape, path)) for path in paths]


def _choices(term: Term, values: list[list[str]]) -> list[list[str]]:
    """Return the values that a term has at each token of a sequence."""
    n, (_, first, last) = len(values), term
    if first == last:
        return [values[t] if 0 <= t < n else [EDGE] for t in range(first, first + n)]
    windows = (values[max(t + first, 0) : max(t + last + 1, 0)] for t in range(n))
    return list(map(list, map(chain.from_iterable, windows)))
