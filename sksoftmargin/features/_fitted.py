"""What pruning and export may ask of a fitted ``TokenFeatures``."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.saving import shallow_copy
from sksoftmargin._core.typing import Array
from sksoftmargin._core.words.attributes import EMBEDDING
from sksoftmargin._core.words.tokens import as_vectors
from sksoftmargin.features._names import FeatureNames
from sksoftmargin.features._token_features import TokenFeatures


def names_of(features: TokenFeatures) -> FeatureNames:
    """Return the names of the features without spelling them out."""
    return features._names


def take_over(features: TokenFeatures, fitted: TokenFeatures) -> None:
    """Give a transformer what another has learnt."""
    features.__dict__ = vars(fitted) | features.get_params(deep=False)


def keep_features(features: TokenFeatures, mask: Array) -> FeatureNames:
    """Make a transformer forget the features that a mask does not mark; return the others' names.

    Those stay in their order.
    """
    check_is_fitted(features)
    if features._names.shape != mask.shape:
        raise ValueError(
            f"TokenFeatures makes {features._names.shape[0]} features, but the tagger after it "
            f"was fitted on {len(mask)}."
        )
    sizes, before = features._sizes, features._kept_dense
    sparse, dense = np.split(mask, [features._index.n_columns])
    kept = np.ones(len(dense), bool) if before is None else before.copy()
    kept[kept] = dense
    blocks = dict(zip(sizes, np.split(kept, np.cumsum(list(sizes.values())))))
    blocks = {name: block for name, block in blocks.items() if block.any()}
    index = features._index.select(sparse)
    features._store(
        index,
        {name: len(block) for name, block in blocks.items()},
        np.concatenate([kept[:0], *blocks.values()]),
    )
    features._word_lists = {
        name: words for name, words in features._word_lists.items() if name in index.symbols.custom
    }
    return features._names


def describe_features(
    features: TokenFeatures, mask: Array
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ``input`` and the arrays of a portable file with the marked features."""
    features = shallow_copy(features)
    names = keep_features(features, mask)
    symbols, sizes = features._index.symbols, features._sizes
    spec: dict[str, Any] = {
        "kind": "words",
        "unicode": unicodedata.unidata_version,
        "templates": features.templates_,
        "columns": features.columns_,
        "header": features._header,
        "word_lists": list(features._word_lists),
        "letters": features._reads_letters,
        "match_pieces": features._match_pieces,
        "functions": [name for name in symbols.custom if name in (features.functions or {})],
        "vectors": list(sizes.items()),
    }
    arrays: dict[str, Any] = {
        "names": names.array[: features._index.n_columns].tolist(),
        "columns": np.flatnonzero(features._kept_dense),  # type: ignore[arg-type]
        "fingerprints": symbols.lexicon.fingerprints(),
    }
    for name, word_list in features._word_lists.items():
        arrays[f"word_list:{name}"] = word_list.entries
    if EMBEDDING in sizes and (encoding := features._encoding) is not None:
        spec["encoder"] = {"model": encoding.model, "revision": encoding.revision}
        arrays["encoder"] = np.array([encoding.probe, encoding.mean, encoding.variance])
    elif EMBEDDING in sizes and isinstance(features.embeddings, Mapping):
        words = sorted(word for word in features.embeddings if isinstance(word, str))
        vectors = [features.embeddings[word] for word in words]
        table = as_vectors(vectors, sizes[EMBEDDING], "embeddings", lambda i: repr(words[i]))
        arrays |= {"embedding_words": words, "embeddings": table}
    return spec, arrays
