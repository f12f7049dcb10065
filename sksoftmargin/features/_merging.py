"""Joining the features of several shards of the training data."""

import copy
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.saving import shallow_copy
from sksoftmargin._core.typing import Ints
from sksoftmargin._core.words.encoding import Encoding
from sksoftmargin._core.words.lexicon import Lexicon, count_words
from sksoftmargin._core.words.tokens import TokenTable
from sksoftmargin._input.labels import spell_out
from sksoftmargin._input.string_table import StringTable
from sksoftmargin.features._frames import has_letters_for_tokens, list_tokens
from sksoftmargin.features._index import FeatureIndex
from sksoftmargin.features._symbols import Symbols
from sksoftmargin.features._token_features import TokenFeatures
from sksoftmargin.features._trie import PARENT, SYMBOL


class Counted(NamedTuple):
    """A transformer that has dropped no feature yet, and how often each node of its trie occurs."""

    transformer: TokenFeatures
    counts: Ints
    n_tokens: int


def check_parameters(transformer: TokenFeatures) -> None:
    """Refuse wrong parameters before any shard is read."""
    transformer._check_parameters()


def count_shard_words(transformer: TokenFeatures, X: Any, y: Any) -> Counter[str]:
    """Return how often each word occurs in one shard."""
    X = spell_out(X) if has_letters_for_tokens(X, y) else X
    columns = None if transformer.columns is None else list(transformer.columns)
    return count_words(TokenTable(list_tokens(X, columns)[0]).words)


def count_features(
    transformer: TokenFeatures, X: Any, y: Any, lexicon: Lexicon, embedding_size: int | None
) -> Counted:
    """Fit a copy on one shard, given the lexicon of all shards."""
    fitted = copy.copy(transformer)
    fitted._reads_letters = letters = has_letters_for_tokens(X, y)
    matrix = fitted._fit(spell_out(X) if letters else X, 1, lexicon, embedding_size).matrix
    is_feature = fitted._index.column_of_node >= 0
    counts = np.zeros(len(is_feature), np.int64)
    counts[is_feature] = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return Counted(fitted, counts, matrix.shape[0])


def merge(shards: dict[int, Counted]) -> Counted:
    """Return the features of some shards together."""
    number, (first, *_) = next(iter(shards.items()))
    for other, (transformer, *_) in shards.items():
        if _describe(transformer) != _describe(first):
            raise ValueError(
                f"The tokens of shard {other} have {_describe(transformer)}, but those of shard "
                f"{number} have {_describe(first)}."
            )
    index, nodes = _merge_indexes([shard.transformer._index for shard in shards.values()])
    counts = np.zeros(index.roots[-1] + len(index.links), np.int64)
    for own_nodes, (_, own_counts, _) in zip(nodes, shards.values()):
        counts[own_nodes] += own_counts
    index._keep(counts > 0)
    merged, n_tokens = _with_index(first, index), [shard.n_tokens for shard in shards.values()]
    if encodings := [own for shard in shards.values() if (own := shard.transformer._encoding)]:
        merged._encoding = Encoding.pool(encodings, n_tokens)
    return Counted(merged, counts, sum(n_tokens))


def finish(counted: Counted) -> TokenFeatures:
    """Drop the features that are too rare in all shards together."""
    transformer, counts, _ = counted
    index, _ = transformer._index.compact(counts >= transformer.min_count, sort=True)
    fitted = _with_index(transformer, index)
    if not fitted._names.shape[0]:
        raise ValueError("No feature is left: lower min_count, or give more templates.")
    return fitted


def _describe(transformer: TokenFeatures) -> str:
    source = "" if transformer._encoding is None else f" of {transformer._encoding}"
    return f"the columns {transformer.columns_} and the vectors {transformer._sizes}{source}"


def _with_index(transformer: TokenFeatures, index: FeatureIndex) -> TokenFeatures:
    twin = shallow_copy(transformer)
    twin._store(index, transformer._sizes, None)
    return twin


def _merge_indexes(parts: list[FeatureIndex]) -> tuple[FeatureIndex, list[Ints]]:
    """Return the union of some tries, and for each of them where its nodes are in it."""
    tables = {name: StringTable() for name in parts[0].symbols.indexes}
    symbols = [
        {name: tables[name].add(table.strings()) for name, table in part.symbols.indexes.items()}
        for part in parts
    ]
    index = FeatureIndex(parts[0].templates, Symbols.of_tables(tables, parts[0].symbols.lexicon))
    index._lay_out()
    nodes = [np.empty(len(part.column_of_node), np.int64) for part in parts]
    links, n_nodes = [index.links], int(index.roots[-1])
    for number, (first, *rest) in enumerate(index.templates):
        levels = [np.arange(*part.roots[number : number + 2]) for part in parts]
        for node, level, symbol in zip(nodes, levels, symbols):
            node[level] = index.roots[number] + symbol[first.attribute]
        for term in rest:
            # A node is its parent and its symbol, which are packed in one number.
            keys = []
            for i, part in enumerate(parts):
                own = np.flatnonzero(np.isin(part.links[:, PARENT], levels[i], kind="table"))
                parent, symbol = part.links[own, PARENT], part.links[own, SYMBOL]
                keys.append(nodes[i][parent] << 32 | symbols[i][term.attribute][symbol])
                levels[i] = part.roots[-1] + own
            distinct = np.unique(np.concatenate(keys))
            for node, level, key in zip(nodes, levels, keys):
                node[level] = n_nodes + distinct.searchsorted(key)
            children = n_nodes + np.arange(len(distinct))
            links.append(np.column_stack([*np.divmod(distinct, 1 << 32), children]))
            n_nodes += len(distinct)
    index.links = np.concatenate(links).astype(np.int32)
    return index, nodes
