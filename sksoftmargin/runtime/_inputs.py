"""From a sequence of dicts, words or numbers to its features, as rows of the weights."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise, product, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from sksoftmargin._data.items import MAX_FEATURE_VALUE, FeatureLists
from sksoftmargin._data.offsets import offsets_of
from sksoftmargin._utils.typing import Array, Floats, Ints
from sksoftmargin.features._attributes import Sources
from sksoftmargin.features._spelling import BUILT_IN, Spellings, Values, compose
from sksoftmargin.features._templates import (
    EDGE,
    FeatureTemplate,
    Term,
    check_feature_count,
    escape,
    format_template,
)
from sksoftmargin.features._tokens import TokenTable


class Features(NamedTuple):
    """Token t has the named features from ``starts[t]`` on, at least one, and ``dense[t]``."""

    rows: Ints  # of the weights; -1 for an unknown name
    values: Floats | None  # None if all are 1
    starts: list[int]
    dense: Array | None  # (T, n_columns); these have the last rows of the weights

    def dot(self, weights: Array, row_of: Ints | None = None) -> Floats:
        """Return the (T, K) scores. ``weights`` ends in a row of zeros, for unknown names.

        If it has rows for some features only, ``row_of`` gives each feature's, or -1.
        """
        terms = weights.take(self.rows if row_of is None else row_of[self.rows], axis=0)
        if self.values is not None:
            terms = terms * self.values[:, np.newaxis]
        scores: Floats = np.add.reduceat(terms, self.starts).astype(np.float64, copy=False)
        if self.dense is not None:
            last = slice(-1 - self.dense.shape[1], -1)
            scores += self.dense @ weights[last if row_of is None else row_of[last]]
        return scores


class Reader(Protocol):
    def read(self, X: Any) -> Iterable[Features]:
        """Return the features of each sequence."""


def _sequences(X: Any) -> Iterator[Any]:
    if type(X) is not list and (
        isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable) or _names(X)
    ):
        raise TypeError(f"X must be a list of sequences, but is of type {type(X).__name__}.")
    for index, sequence in enumerate(_to_python(X)):
        if type(sequence) is list or _names(sequence):
            yield sequence
        elif type(sequence).__name__ == "ItemSequence":  # python-crfsuite's
            yield sequence.items()
        elif isinstance(sequence, str | bytes | Mapping) or not isinstance(sequence, Iterable):
            raise ValueError(
                f"X must be a list of sequences, [[token, ...], ...], but X[{index}] is "
                f"{sequence!r:.60}. For a single sequence, pass [X]."
            )
        else:
            yield _to_python(sequence)


def _to_python(column: Any) -> Any:
    """Unwrap a column of Arrow, pandas or polars. narwhals may not be installed."""
    for method in "to_pylist", "to_list":
        if hasattr(column, method):
            return getattr(column, method)()
    return column


def _names(table: Any) -> list[Any]:
    """Return the names of a frame's columns, and none for anything else."""
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def _look_up(rows: Mapping[str, int], tokens: list[str]) -> Ints:
    return np.fromiter(map(rows.get, tokens, repeat(-1)), np.intp, len(tokens))


class MatrixReader(NamedTuple):
    n_features: int
    columns: Ints  # those that have weights
    names: list[str] | None  # of those columns

    def read(self, X: Any) -> Iterator[Features]:
        for index, sequence in enumerate(_sequences(X)):
            dense = self.select(sequence, f"Sequence {index} of X")
            n_tokens = dense.shape[0]
            yield Features(np.full(n_tokens, -1), None, list(range(n_tokens)), dense)

    def select(self, X: Any, place: str) -> Any:
        """Check an array, frame or sparse matrix, and return the columns that have weights."""
        X = list(X) if isinstance(X, Iterator) else X
        is_sparse, names = hasattr(X, "tocsr"), _names(X)
        try:
            matrix: Any = X.tocsr() if is_sparse else np.asarray(X)
            casting: Any = "unsafe" if matrix.dtype == object else "same_kind"
            matrix = matrix.astype(np.float64, casting=casting)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{place} is not a matrix of numbers: {error}") from None
        if matrix.shape[:1] == (0,):
            return np.empty((0, len(self.columns)))
        if matrix.shape[1:] != (self.n_features,):
            raise ValueError(
                f"{place} has shape {matrix.shape}; expected rows of {self.n_features} features."
            )
        if is_sparse:
            matrix.check_format()
        if not (np.abs(matrix.data if is_sparse else matrix) <= MAX_FEATURE_VALUE).all():
            raise ValueError(f"{place} holds NaN, infinity or a number above {MAX_FEATURE_VALUE}.")
        if names and self.names and all(isinstance(name, str) for name in names):
            for column, expected in zip(self.columns.tolist(), self.names):
                if names[column] != expected:
                    raise ValueError(
                        f"{place} has the feature {names[column]!r} in column {column}, but the "
                        f"training data had {expected!r}."
                    )
        return matrix[:, self.columns]


class DictReader(NamedTuple):
    rows: Mapping[str, int]
    sizes: dict[str, int]  # of the vectors
    columns: Ints  # the components that have weights, of all vectors one after another

    def read(self, X: Any) -> Iterator[Features]:
        for index, sequence in enumerate(_sequences(X)):
            if type(sequence) is not list and _names(sequence):
                raise ValueError(f"X[{index}] is a table; expected a list of feature dicts.")
            place = f"sequence {index}, token {{}}".format
            found, starts = FeatureLists(), []
            for row, token in enumerate(sequence):
                starts.append(len(found.names))
                found.add_token(token, row, place)
                if len(found.names) == starts[-1]:  # reduceat cannot add up nothing
                    found.values[len(found.names)] = 0.0
                    found.names.append("")
            dense = None
            if self.sizes:
                found.check_vectors(dict(self.sizes), place)
                dense = self._dense(found.vectors, len(starts))
            values = found.all_values() if found.values else None
            yield Features(_look_up(self.rows, found.names), values, starts, dense)

    def _dense(self, vectors: list[tuple[int, str, Array]], n_tokens: int) -> Floats:
        dense = np.zeros((n_tokens, len(self.columns)))
        firsts = dict(zip(self.sizes, offsets_of(list(self.sizes.values())).tolist()))
        for row, name, vector in vectors:
            if name in firsts:
                start, stop = self.columns.searchsorted([firsts[name], firsts[name] + len(vector)])
                dense[row, start:stop] += vector[self.columns[start:stop] - firsts[name]]
        return dense


class WordReader(NamedTuple):
    """Makes the features of ``TokenFeatures``, by spelling out their names."""

    rows: Mapping[str, int]
    sizes: dict[str, int]
    columns: Ints
    templates: list[FeatureTemplate]
    sources: Sources
    lexicon: set[str]
    header: list[str] | None  # the names of the columns of frames, the word's first

    def read(self, X: Any) -> Iterator[Features]:
        tokens = TokenTable([self._list(tokens, i) for i, tokens in enumerate(_sequences(X))])
        tokens.require_columns(len(self.sources.columns))
        attributes = self._attributes(tokens)
        vectors = self.sources.vectors(tokens, self.sizes) if tokens.words.values else []
        for first, stop in pairwise(tokens.offsets.tolist()):
            values = {name: of_tokens[first:stop] for name, of_tokens in attributes.items()}
            names = [[""] for _ in range(first, stop)]  # No feature is called so.
            for template in self.templates:
                _add_names(template, values, names)
            starts = offsets_of(list(map(len, names)))[:-1].tolist()
            rows = _look_up(self.rows, list(chain.from_iterable(names)))
            blocks = [block[first:stop] for block in vectors]
            dense = np.hstack(blocks, dtype=np.float64)[:, self.columns] if blocks else None
            yield Features(rows, None, starts, dense)

    def _list(self, sequence: Any, index: int) -> list[Any]:
        if not (names := _names(sequence)):
            return list(sequence)
        if all(isinstance(name, str) for name in names):
            others = [name for name in names if name not in self.sources.columns]
            header = self.header or (others + self.sources.columns if len(others) == 1 else names)
            if not set(header) <= set(names):
                raise ValueError(
                    f"Sequence {index} of X has the columns {names}; expected {header}."
                )
            names = header
        return list(zip(*(_to_python(sequence[name]) for name in names)))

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
