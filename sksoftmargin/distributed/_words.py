"""Fitting ``TokenFeatures`` on shards of words, with the features that one fit would find."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from sksoftmargin._core.words.encoding import is_encoder
from sksoftmargin._core.words.lexicon import Lexicon
from sksoftmargin._core.words.tokens import look_up_vectors
from sksoftmargin.distributed._cluster import reduce, task
from sksoftmargin.distributed._reading import Pair, naming_shard
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._merging import (
    Counted,
    check_parameters,
    count_features,
    count_shard_words,
    finish,
    merge,
)


def fit_transform(transformer: TokenFeatures, pairs: list[Any]) -> tuple[Any, list[Any]]:
    """Return a task for the fitted transformer, and one for the features of each shard."""
    check_parameters(transformer)
    unfitted = task(clone, transformer)  # Its embeddings may be large, and travel once.

    def on_shards(function: Callable[..., Any], features: Any, *arguments: Any) -> list[Any]:
        return [task(_call, function, features, *each, *arguments) for each in enumerate(pairs)]

    words = reduce(_total, on_shards(count_shard_words, unfitted))
    lexicon, size = task(_lexicon, unfitted, words), task(_embedding_size, unfitted, words)
    counted = on_shards(count_features, unfitted, lexicon, size)
    fitted = task(_finish, reduce(_merge, [task(_numbered, *each) for each in enumerate(counted)]))
    return fitted, on_shards(_transform, fitted)


def _call(
    function: Callable[..., Any], transformer: Any, index: int, pair: Pair | None, *arguments: Any
) -> Any:
    with naming_shard(index):
        return None if pair is None else function(transformer, *pair, *arguments)


def _total(parts: list[Counter[str] | None]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total


def _lexicon(transformer: TokenFeatures, counts: Counter[str]) -> Lexicon:
    return Lexicon.of_frequent(counts, transformer.min_count)


def _embedding_size(transformer: TokenFeatures, counts: Counter[str]) -> int | None:
    """Find the size on the words of all shards, since a small one may have none with a vector."""
    if transformer.embeddings is None or is_encoder(transformer.embeddings):
        return None
    vectors = (look_up_vectors(transformer.embeddings, [word])[0] for word in sorted(counts))
    return next((int(np.size(vector)) for vector in vectors if vector is not None), None)


def _numbered(index: int, counted: Counted | None) -> dict[int, Counted]:
    return {} if counted is None else {index: counted}


def _merge(parts: list[dict[int, Counted]]) -> dict[int, Counted]:
    by_shard = {index: counted for part in parts for index, counted in part.items()}
    return {min(by_shard): merge(by_shard)} if by_shard else {}


def _finish(merged: dict[int, Counted]) -> TokenFeatures | None:
    return next(map(finish, merged.values()), None)


def _transform(transformer: TokenFeatures, X: Any, y: Any) -> Pair:
    features = transformer.transform(X)
    features.feature_names = None  # The client has them from the transformer.
    return features, y
