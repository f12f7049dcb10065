"""What CRFsuite's training options mean for a chain tagger."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from sksoftmargin._core.parameters import check_number, check_option
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._input.dicts import Vocabulary, holds_named_features
from sksoftmargin._input.labels import flatten_labellings, is_label
from sksoftmargin._input.sequences import Sequences, list_sequences
from sksoftmargin.compat.utils import flatten
from sksoftmargin.export._crfsuite import tagger_of
from sksoftmargin.export._crfsuite_format import CrfsuiteModel

_LOSSES = {
    "lbfgs": "softmax_margin",
    "l2sgd": "softmax_margin",
    "ap": "perceptron",
    "averaged-perceptron": "perceptron",
    "pa": "mira",
    "passive-aggressive": "mira",
    "arow": "mira",
}
# Without a penalty, separable data has no optimum. This stands in for c1 = c2 = 0.
_LEAST_C2 = 1e-3
_ONLINE_PASSES = 100
# On many short sequences, a pass of the dual solver gains more than several of CRFsuite's
# iterations: the more features a token has, the more. That is by measurement, and no proof;
# examples/benchmarks/crfsuite.py compares the objectives.
_WORTH_PER_FEATURE, _MOST_WORTH = 0.4, 7.5
_MANY_TOKENS, _LONG_SEQUENCE = 20_000, 100


def train(crf: Any, X: Any, y: list[list[Any]]) -> ChainSoftmaxMarginTagger:
    """Return the fitted tagger, which knows only the features that have a weight."""
    tagger, min_freq, labels = make_tagger(crf), number(crf, "min_freq", 0), flatten(y)
    if labels and is_label(labels[0]) and labels.count(labels[0]) == len(labels):
        # With one label there is nothing to learn, and a tagger would refuse it.
        flatten_labellings(y, Vocabulary().encode(X).offsets)
        return tagger_of(CrfsuiteModel(labels[:1], [], np.zeros((0, 1)), np.zeros((1, 1))))
    _shorten(tagger, crf, X, len(labels))
    with warnings.catch_warnings():
        if tagger.max_iter:  # Scripts set it low on purpose, and CRFsuite does not warn.
            warnings.simplefilter("ignore", ConvergenceWarning)
        if min_freq > 1 and labels:
            fit_frequent(tagger, X, y, min_freq)
        else:
            tagger.fit(X, y)
    return tagger.prune()


def make_tagger(crf: Any) -> ChainSoftmaxMarginTagger:
    """Return the unfitted tagger that a CRF's parameters describe."""
    algorithm = "lbfgs" if crf.algorithm is None else str(crf.algorithm).lower()
    loss = _LOSSES[check_option(algorithm, "algorithm", _LOSSES)]
    c1, c2, c = (number(crf, *option) for option in (("c1", 0), ("c2", 1), ("c", 1)))
    max_iter = int(number(crf, "max_iterations", 0)) or None
    beta = check_number(crf.beta, "beta", positive=True, most=np.inf)
    needs_cost = loss == "mira" or beta == np.inf
    tagger = ChainSoftmaxMarginTagger(
        beta=beta,
        cost="hamming" if crf.cost is None and needs_cost else crf.cost,
        loss=loss,
        fit_intercept=False,
        max_iter=max_iter,
        random_state=0,
        verbose=int(bool(crf.verbose)),
    )
    if loss == "softmax_margin":
        strength = c1 + 2 * c2 or 2 * _LEAST_C2
        tagger.set_params(C=1 / strength, l1_ratio=c1 / strength)
        if c2:
            # Left to itself, CRFsuite gets about this close. Without l1 our weights are far better
            # than their gap, and near the lasso a smaller gap would take too long to prove.
            tagger.set_params(tol=1e-5 if 0 < c1 <= 10 * c2 else 1e-4)
    else:
        tagger.set_params(C=1e30 if crf.pa_type == 0 else c, max_iter=max_iter or _ONLINE_PASSES)
    return tagger


def _shorten(tagger: Any, crf: Any, X: Any, n_tokens: int) -> None:
    """With an l1 term, stop on matching CRFsuite's ``max_iterations``, long before the proof."""
    is_large = isinstance(X, list) and _MANY_TOKENS <= n_tokens <= _LONG_SEQUENCE * len(X)
    is_l1_crf = tagger.l1_ratio and tagger.beta == 1
    if tagger.max_iter and is_l1_crf and is_large and holds_named_features(X):
        sample = Vocabulary().extend(X[:: len(X) // 100])[1].matrix
        worth = min(_WORTH_PER_FEATURE * sample.nnz / max(sample.shape[0], 1), _MOST_WORTH)
        worth /= 2 if crf.all_possible_states else 1
        if worth > 2:
            tagger.set_params(solver="dual", max_iter=math.ceil(tagger.max_iter / worth))


def number(crf: Any, name: str, default: float) -> float:
    value = getattr(crf, name)
    if isinstance(value, str):  # CRFsuite gets every option as text.
        with contextlib.suppress(ValueError):
            value = float(value)
    return default if value is None else check_number(value, name)


def fit_frequent(tagger: Any, X: Any, y: list[Any], min_freq: float) -> None:
    """Fit on the features that occur at least ``min_freq`` times with some label."""
    if not isinstance(X, Iterator) and not holds_named_features(list_sequences(X)):
        raise ValueError(
            "min_freq needs tokens that are feature dicts or lists of feature names. For words, "
            "use TokenFeatures and its min_count."
        )
    vocabulary, sequences, _ = Vocabulary().extend(X)
    codes: dict[Any, int] = {}
    labels = flatten_labellings(y, sequences.offsets)[1]
    rows = np.array([codes.setdefault(str(label), len(codes)) for label in labels])
    by_label = sp.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))
    keep = np.ones(len(vocabulary), bool)  # Vectors stay.
    counts = (by_label @ (sequences.matrix != 0)).max(axis=0)
    keep[: vocabulary.n_sparse] = counts.toarray().ravel() >= min_freq
    matrix, vocabulary = sequences.matrix[:, keep[: vocabulary.n_sparse]], vocabulary.select(keep)
    names = vocabulary.names
    tagger.fit(Sequences(matrix, sequences.lengths, dense=sequences.dense, feature_names=names), y)
    tagger.vocabulary_ = vocabulary
