"""The scores that a fitted model gives to examples."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sksoftmargin._compile.threads import count_threads
from sksoftmargin._core.model import Model
from sksoftmargin._core.typing import Floats
from sksoftmargin._estimators.data import Inputs
from sksoftmargin._inference.base import CompiledStructure
from sksoftmargin._inference.prediction import ScoredExamples, node_scores
from sksoftmargin._inference.scorer import PairScorer, SharedPairs
from sksoftmargin._input.node_features import NodeFeatures

if TYPE_CHECKING:
    from sksoftmargin._estimators.base import BaseStructuredEstimator


def checked_inputs(estimator: "BaseStructuredEstimator", X: Any) -> tuple[Any, Inputs]:
    """Return the checked model, and X encoded, unless a search has done that already."""
    model = estimator.model_
    model.check_shapes()
    return model, X if isinstance(X, Inputs) else estimator._read_X(X)


def kept_features(model: Model, inputs: Inputs) -> NodeFeatures:
    """Return the features that ``coef`` has columns for."""
    features, n_columns = inputs.features, np.shape(model.coef)[-1]
    if model.kept_features is not None:
        features = features.select(model.kept_features)
    if inputs.offsets[-1] and n_columns != features.n_features:
        raise ValueError(f"coef_ has {n_columns} columns for {features.n_features} features.")
    return features


def linear_scores(model: Model, inputs: Inputs, n_jobs: int | None) -> Floats:
    """Return X @ coef.T + intercept, with a column for each of the model's ``state_names``."""
    coef, intercept = model.node_weights()
    scores = node_scores(kept_features(model, inputs), inputs.offsets, coef, count_threads(n_jobs))
    scores += intercept
    if not scores.max(initial=0.0) < np.inf:
        raise ValueError("coef_ or intercept_ holds NaN or infinity, so there are no scores.")
    return scores


def scored_examples(
    estimator: "BaseStructuredEstimator",
    inputs: Inputs,
    scores: Floats,
    structures: tuple[CompiledStructure, ...],
    pairs: PairScorer | None = None,
    pair_weights: Floats | None = None,
) -> ScoredExamples:
    """Prepare inference by the first structure, and by the others for examples that it declines."""
    if pairs is None or pair_weights is None:
        pairs = SharedPairs.of_shape(0, scores.shape[1])
        pair_weights = np.empty(pairs.floor.shape)
    if not pair_weights.max(initial=0.0) < np.inf:
        raise ValueError("A weight of pairs holds NaN or infinity, so there are no scores.")
    first, *fallbacks = structures
    options = count_threads(estimator.n_jobs), tuple(fallbacks), estimator._nouns.example
    return ScoredExamples(first, pairs, inputs.offsets, scores, pair_weights, *options)
