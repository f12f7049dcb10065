"""What CRFsuite's training options mean for a chain tagger."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_fscore_support

from sksoftmargin._core.parameters import check_count, check_number, check_option
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._input.dicts import Vocabulary, holds_named_features
from sksoftmargin._input.labels import flatten_labellings
from sksoftmargin.compat.utils import flatten
from sksoftmargin.metrics import sequence_accuracy_score, token_accuracy_score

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


def make_tagger(crf: Any) -> ChainSoftmaxMarginTagger:
    """Return the unfitted tagger that a CRF's parameters describe."""
    algorithm = "lbfgs" if crf.algorithm is None else str(crf.algorithm).lower()
    loss = _LOSSES[check_option(algorithm, "algorithm", _LOSSES)]
    c1, c2, c = (number(crf, *option) for option in (("c1", 0), ("c2", 1), ("c", 1)))
    max_iter = check_count(crf.max_iterations, "max_iterations") if crf.max_iterations else None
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
            tagger.set_params(tol=1e-4)  # Left to itself, CRFsuite gets about this close.
    else:
        tagger.set_params(C=1e30 if crf.pa_type == 0 else c, max_iter=max_iter or _ONLINE_PASSES)
    return tagger


@contextlib.contextmanager
def warning_only_if_far(tagger: Any) -> Iterator[None]:
    """Scripts set ``max_iterations`` low, so a fit that meets the usual tolerance does not warn."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    is_near = getattr(tagger, "dual_gap_", np.inf) <= 1e-3 * tagger.objective_
    for each in caught:
        if not (is_near and each.category is ConvergenceWarning):
            warnings.warn(each.message, stacklevel=4)


def number(crf: Any, name: str, default: float) -> float:
    value = getattr(crf, name)
    return default if value is None else check_number(value, name)


def fit_frequent(tagger: Any, X: list[Any], y: list[Any], min_freq: float) -> None:
    """Fit on the features that occur at least ``min_freq`` times with some label."""
    if not holds_named_features(X):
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
    vocabulary = vocabulary.select(keep)
    tagger.fit(vocabulary.encode(X), y)
    tagger.vocabulary_ = vocabulary


def holdout_scores(y_true: list[Any], y_pred: Any) -> dict[str, float]:
    """Return the figures that CRFsuite logs for held-out data, by python-crfsuite's names."""
    scores = {
        "item_accuracy_float": token_accuracy_score(y_true, y_pred),
        "instance_accuracy_float": sequence_accuracy_score(y_true, y_pred),
    }
    averages = precision_recall_fscore_support(
        flatten(y_true), flatten(y_pred), average="macro", zero_division=0
    )
    return scores | dict(zip(["avg_precision", "avg_recall", "avg_f1"], map(float, averages[:3])))
