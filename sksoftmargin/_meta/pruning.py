"""Dropping unused features from a tagger and from the transformer that makes them."""

import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.typing import Array
from sksoftmargin._meta.wrapped import TaggerWrapper, unwrap
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import keep_features

Model = TypeVar("Model")


def prune_pipeline(pipeline: Model, threshold: float = 0.0) -> Model:
    """Return a copy in which neither ``TokenFeatures`` nor the tagger keeps an unused feature.

    The copy is smaller and quicker. Read more in :doc:`/saving`.

    Parameters
    ----------
    pipeline : estimator
        A fitted pipeline that ends in an estimator of this package, or a ``TextTagger``,
        ``CalibratedTagger`` or search of one. After another transformer than ``TokenFeatures``,
        only the last step is pruned.
    threshold : float, default=0.0
        First set to zero the weights of features that are no larger than this in magnitude. With
        0 the predictions stay the same, and only a model trained with ``l1_ratio`` shrinks much.

    Returns
    -------
    estimator
        The smaller copy. ``pipeline`` itself is not changed.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksoftmargin import ChainSoftmaxMarginTagger, prune_pipeline
    >>> from sksoftmargin.features import TokenFeatures
    >>> X, y = [["in", "Oslo"], ["Lima", "won"]], [["O", "B-LOC"], ["B-LOC", "O"]]
    >>> tagger = ChainSoftmaxMarginTagger(l1_ratio=1, C=10)
    >>> model = make_pipeline(TokenFeatures(templates=["word[0]", "shape[0]"]), tagger).fit(X, y)
    >>> prune_pipeline(model)[0].get_feature_names_out().tolist()
    ['shape[0]=Xx', 'shape[0]=x']
    """
    pruned = copy.deepcopy(pipeline)
    model, transformers, _ = unwrap(pruned)
    if isinstance(model, TaggerWrapper):
        check_is_fitted(model)
        model, transformers, _ = unwrap(model.estimator_)
    if not hasattr(model, "_unpruned"):
        raise TypeError(
            f"Expected a pipeline that ends in an estimator of sksoftmargin, got one that ends in "
            f"{type(model).__name__}."
        )
    model.prune(threshold)
    if transformers and isinstance(features := transformers[-1], TokenFeatures):
        used = used_features(model)
        model._renumber_features(used, keep_features(features, used))
    return pruned


prune_pipeline.__module__ = "sksoftmargin"


def used_features(model: Any) -> Array:
    """Mark the columns of X that have a weight other than zero."""
    model._require_fitted()
    used = np.zeros(model.n_features_in_, bool)
    used[getattr(model, "kept_features_", slice(None))] = model.coef_.any(axis=0)
    if hasattr(model, "transition_features_"):
        used[model.transition_features_] |= model.transition_coef_.any(axis=(1, 2))
    return used
