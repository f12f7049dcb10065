"""The classifier of bags of instances."""

from typing import Any

import numpy as np

from sksoftmargin._core.decoders import pool_states
from sksoftmargin._core.model import Model
from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.offsets import split_rows
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.classifying import BaseClassifier
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.objective import Components
from sksoftmargin._estimators.sequence_input import SequenceInput
from sksoftmargin._estimators.settings import Settings


@public_estimator
class MultiInstanceSoftmaxMarginClassifier(SequenceInput, BaseClassifier):
    """A classifier of bags, in which the instance that speaks for a bag is hidden.

    A class's score is the soft maximum of its scores over the bag's instances. X has one element
    per bag, an array or sparse matrix of shape (n_instances, n_features) or a list of feature
    dicts; a 3-D array and :class:`Sequences` work too. y has one class per bag. The problem is not
    convex, so there is no ``dual_gap_``. :class:`~sksoftmargin.features.Tokenwise` scales bags.

    Parameters
    ----------
    %(parameters)s
    class_weight : mapping or "balanced", default=None
        A factor on the weight of each class's bags.
    intercept_scaling : float, default=1.0
        It has no effect, since intercepts are not penalised.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes * n_hidden_states, n_features)
        The weights of the features. Two classes keep a row each, since each picks its instance.
    intercept_ : ndarray of shape (len(coef_),)
        The intercepts.
    vocabulary_ : Vocabulary
        The columns of named features, if X had feature dicts.
    %(attributes)s

    Examples
    --------
    >>> from sksoftmargin import MultiInstanceSoftmaxMarginClassifier
    >>> bags = [[[0.0], [5.0], [1.0]], [[1.0], [0.0]], [[6.0], [0.0]], [[0.5]]]
    >>> model = MultiInstanceSoftmaxMarginClassifier(C=10).fit(bags, ["hot", "cold", "hot", "cold"])
    >>> model.predict([[[0.0], [0.0], [7.0]]]).tolist()
    ['hot']
    >>> int(model.instance_scores([[[0.0], [0.0], [7.0]]])[0][:, 1].argmax())
    2
    """

    _nouns = Nouns("bag", "instance")

    def _components(self, settings: Settings, model: Model, data: Data) -> Components:
        return super()._components(settings, model, data)._replace(is_hidden=True)

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        inputs = super()._read_X(X, reset=reset, grow=grow)
        for bag in np.flatnonzero(np.diff(inputs.offsets) == 0):
            raise ValueError(f"X has an empty bag: bag {bag} has no instances.")
        return inputs

    def instance_scores(self, X: Any) -> Array:
        """Compute how strongly each instance speaks for each class.

        Parameters
        ----------
        X : bags
            Bags, in a form that the class describes.

        Returns
        -------
        ndarray of shape (n_bags,)
            An array of shape (n_instances, n_classes) for each bag.
        """
        model, scored = self._scored(X)
        return split_rows(pool_states(model, scored.scores), scored.offsets)
