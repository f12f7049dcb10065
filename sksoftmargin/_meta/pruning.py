"""Dropping unused features from a tagger and from the transformer that makes them."""

import copy
from typing import TypeVar

from sksoftmargin._estimators.data import Columns
from sksoftmargin._wrapped import unwrap
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import keep_features

Estimator = TypeVar("Estimator")


def prune_pipeline(pipeline: Estimator, threshold: float = 0.0) -> Estimator:
    """Return a copy in which neither ``TokenFeatures`` nor the tagger keeps an unused feature.

    The copy is smaller and quicker, and holds no word that only those features named. A tagger's
    own ``prune`` cannot do that, since it leaves the transformer before it as it is. Read more in
    :doc:`/saving`.

    Parameters
    ----------
    pipeline : estimator
        A fitted estimator of this package, or a pipeline, search or wrapper that ends in one.
        After another transformer than ``TokenFeatures``, only the last step is pruned.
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
    nesting = unwrap(pruned)
    nesting.predictor()  # It refuses what is not fitted, or not ours.
    estimator, transformers = nesting.core.prune(threshold), nesting.transformers
    if transformers and isinstance(features := transformers[-1], TokenFeatures):
        used = estimator.model_.used_features(estimator.n_features_in_)
        estimator.columns_ = Columns(int(used.sum()), keep_features(features, used))
        estimator.model_ = estimator.model_.selected(used)
    return pruned
