"""Fitting ``TokenFeatures`` on shards of words, with the features that one fit would find."""

from typing import Any

import numpy as np
from sklearn.base import clone

from sksoftmargin._core.words.spelling import compose
from sksoftmargin._core.words.tokens import TokenTable, look_up_vectors
from sksoftmargin.distributed._cluster import reduce, task
from sksoftmargin.distributed._reading import Pair, naming_shard
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._frames import list_tokens
from sksoftmargin.features._merging import Counted, count_features, finish, merge


def fit_transform(transformer: TokenFeatures, pairs: list[Any]) -> tuple[Any, list[Any]]:
    """Return a task for the fitted transformer, and one for the features of each shard."""
    transformer._check_parameters()
    unfitted = task(clone, transformer)  # Its embeddings may be large, and travel once.
    words = [task(_words, index, unfitted, pair) for index, pair in enumerate(pairs)]
    lexicon = reduce(_union, words)
    size = task(_embedding_size, unfitted, lexicon)
    counted = [
        task(_count, index, unfitted, pair, task(_lower_seen, lexicon, words[index]), size)
        for index, pair in enumerate(pairs)
    ]
    fitted = task(_finish, reduce(_merge, counted))
    return fitted, [task(_transform, index, fitted, pair) for index, pair in enumerate(pairs)]


def _words(index: int, transformer: TokenFeatures, pair: Pair | None) -> set[str]:
    if pair is None:
        return set()
    columns = None if transformer.columns is None else list(transformer.columns)
    with naming_shard(index):
        return set(compose(TokenTable(list_tokens(pair[0], columns)[0]).words.values))


def _union(sets: list[set[str]]) -> set[str]:
    return set().union(*sets)


def _lower_seen(lexicon: set[str], words: set[str]) -> list[str]:
    """Return what a shard must know of the others' words, for the attribute ``lower_seen``."""
    return sorted(lexicon.intersection(map(str.lower, words)) - words)


def _embedding_size(transformer: TokenFeatures, lexicon: set[str]) -> int | None:
    """A small shard may have no word with a vector."""
    words = () if transformer.embeddings is None else sorted(lexicon)
    vectors = (look_up_vectors(transformer.embeddings, [word])[0] for word in words)
    return next((int(np.size(vector)) for vector in vectors if vector is not None), None)


def _count(
    index: int,
    transformer: TokenFeatures,
    pair: Pair | None,
    other_words: list[str],
    size: int | None,
) -> dict[int, Counted]:
    if pair is None:
        return {}
    with naming_shard(index):
        return {index: count_features(transformer, pair[0], other_words, size)}


def _merge(parts: list[dict[int, Counted]]) -> dict[int, Counted]:
    by_shard = {index: counted for part in parts for index, counted in part.items()}
    return {min(by_shard): merge(by_shard)} if by_shard else {}


def _finish(merged: dict[int, Counted]) -> TokenFeatures | None:
    return next(map(finish, merged.values()), None)


def _transform(index: int, transformer: TokenFeatures, pair: Pair | None) -> Pair | None:
    if pair is None:
        return None
    with naming_shard(index):
        X = transformer.transform(pair[0])
    X.feature_names = None  # The client has them from the transformer.
    return X, pair[1]
