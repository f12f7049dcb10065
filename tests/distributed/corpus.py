"""Small data sets, and ways to cut them into shards."""

from itertools import pairwise

import dask
import numpy as np

from tests._estimators.enumeration import intercept_ridge

NAMES = {"PER": ["Ann", "Bo", "Rose", "Åsa", "Will"], "LOC": ["Oslo", "Lima", "Bath", "Rose"]}
OTHERS = ["the", "will", "rose", "saw", "in", "a", "bath", "of", "left", "12"]


def sentences(n=60, seed=0):
    """Return words and noisy tags, sorted by topic: the first half has no places."""
    rng, X, y = np.random.default_rng(seed), [], []
    for i in range(n):
        kind, words, tags = "PER" if i < n // 2 else "LOC", [], []
        for _ in range(rng.integers(1, 5)):
            is_name = rng.random() < 0.4
            found = rng.choice(NAMES[kind] if is_name else OTHERS[i % 3 :: 2], rng.integers(1, 3))
            words += found.tolist()
            is_marked = is_name != (rng.random() < 0.1)
            tags += [f"B-{kind}", f"I-{kind}"][: len(found)] if is_marked else ["O"] * len(found)
        X.append(words)
        y.append(tags)
    return X, y


def dicts(n=60, seed=0):
    X, y = sentences(n, seed)
    tokens = [
        [{"word": word, "before": before, "size": len(word) / 4} for before, word in pairwise(each)]
        for each in (["", *words] for words in X)
    ]
    return tokens, y


def same(value):
    return value


def as_shards(*pairs):
    return [dask.delayed(same)(dask.delayed(pair, traverse=False)) for pair in pairs]


def cut(X, y, *bounds):
    return as_shards(*[(X[i:j], y[i:j]) for i, j in pairwise([0, *bounds, len(y)])])


def objective(model, X, y):
    """Compute F of a tagger of dicts or Sequences from the fitted attributes, in this process."""
    names = "coef_", "transition_", "start_", "end_"
    w = np.concatenate([np.ravel(getattr(model, name, [])) for name in names])
    penalty = (1 - model.l1_ratio) / 2 * w @ w + model.l1_ratio * np.abs(w).sum()
    X = model.vocabulary_.encode(X) if hasattr(model, "vocabulary_") else X
    rows = np.hstack([X.matrix.toarray(), *([] if X.dense is None else [X.dense])])
    is_centred = (np.mean(rows != 0, axis=0) > 0.5) & ~np.isin(rows, [0, 1]).all(axis=0)
    is_centred |= np.mean(X.matrix.toarray()[:, np.unique(X.matrix.indices)] != 0) >= 0.25
    is_centred[X.matrix.shape[1] :] = True
    scores = model.intercept_ + model.coef_ @ (is_centred * rows.mean(axis=0))
    of_intercepts = model.fit_intercept * intercept_ridge(model, len(rows)) / 2 * scores @ scores
    return model.example_losses(X, y).sum() + penalty / model.C + of_intercepts


def assert_same_optimum(sharded, alone):
    """Each one's proven bound must lie below the other's objective."""
    assert sharded.dual_gap_ <= sharded.tol * sharded.objective_
    assert sharded.objective_ - sharded.dual_gap_ <= alone.objective_ * (1 + 1e-12)
    assert alone.objective_ - alone.dual_gap_ <= sharded.objective_ * (1 + 1e-12)
