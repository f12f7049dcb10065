"""Costs that say which mistakes matter. Their parameters can be searched, as ``cost__name``."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.saving import Versioned
from sksoftmargin._core.schemes import OUTSIDE, split_tag
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._input.frames import to_list
from sksoftmargin._input.weights import balancing_weights

__all__ = ["Balanced", "Cost", "EntityErrors", "Ordinal", "PrecisionRecall"]


class Cost(Versioned, BaseEstimator, ABC):
    """The base of costs that are worked out from the labels of the training data.

    Examples
    --------
    >>> import numpy as np
    >>> from sksoftmargin.costs import Cost
    >>> class FirstLetter(Cost):
    ...     def matrix(self, classes, counts):
    ...         return np.array([[float(a[0] != b[0]) for b in classes] for a in classes])
    >>> FirstLetter().matrix(["NN", "NNS", "VB"], counts=None)[0]
    array([0., 0., 1.])
    """

    @abstractmethod
    def matrix(self, classes: Array, counts: Floats) -> Floats:
        """Return the cost of each mistake.

        Parameters
        ----------
        classes : ndarray of shape (n_classes,)
            The labels, sorted.
        counts : ndarray of shape (n_classes,)
            How often each occurs in the training data, by weight.

        Returns
        -------
        ndarray of shape (n_classes, n_classes)
            Rows are true labels, and columns predicted ones.
        """


class PrecisionRecall(Cost):
    """Trade precision against recall in entity tagging.

    Parameters
    ----------
    false_positive : float, default=1
        The cost of tagging a token that is outside all entities. Raise it for precision.
    false_negative : float, default=1
        The cost of missing a token of an entity. Raise it for recall.
    confusion : float, default=1
        The cost of giving a token of an entity another entity label.
    outside : label, default="O"
        The label of tokens outside all entities.

    Examples
    --------
    >>> from sksoftmargin.costs import PrecisionRecall
    >>> PrecisionRecall(false_negative=5).matrix(["B-LOC", "B-PER", "O"], counts=None)
    array([[0., 1., 5.],
           [1., 0., 5.],
           [1., 1., 0.]])
    """

    def __init__(
        self,
        false_positive: float = 1,
        false_negative: float = 1,
        confusion: float = 1,
        outside: Any = "O",
    ) -> None:
        self.false_positive = false_positive
        self.false_negative = false_negative
        self.confusion = confusion
        self.outside = outside

    def matrix(self, classes: Array, counts: Floats) -> Floats:
        labels = np.asarray(classes).tolist()
        if self.outside not in labels:
            raise ValueError(
                f"PrecisionRecall's outside={self.outside!r} is not one of the labels, "
                f"{labels!r:.200}."
            )
        outside = labels.index(self.outside)
        cost = np.full((len(labels),) * 2, check_number(self.confusion, "confusion"))
        cost[outside] = check_number(self.false_positive, "false_positive")
        cost[:, outside] = check_number(self.false_negative, "false_negative")
        np.fill_diagonal(cost, 0.0)
        return cost


class EntityErrors(Cost):
    """Charge for the errors that F1 counts: false entities, and missed ones.

    An entity with a wrong type or bound is both. This is no sum over tokens, yet inference with
    it is exact at every beta. It needs a :class:`~sksoftmargin.ChainSoftmaxMarginTagger` whose
    ``constraints`` name a tag scheme, and a known label for every token. It takes hidden states,
    transition features, and every loss and solver but ``loss="risk"`` and ``solver="newton"``.

    ``decoder="min_cost"`` then minimises this cost in expectation, which is to choose entities
    with the threshold ``false_positive / (false_positive + false_negative)``. The tagger's
    ``cost_`` only shows what each mistake would cost if every entity were one token long.

    Parameters
    ----------
    false_positive : float, default=1
        The cost of each predicted entity that is not a true one. Raise it for precision.
    false_negative : float, default=1
        The cost of each true entity that is not predicted. Raise it for recall.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.costs import EntityErrors
    >>> X, y = [[["in"], ["New"], ["York"]]], [["O", "B-LOC", "I-LOC"]]
    >>> tagger = ChainSoftmaxMarginTagger(cost=EntityErrors(false_negative=4), constraints="bio")
    >>> tagger.fit(X, y).predict(X)[0]
    ['O', 'B-LOC', 'I-LOC']
    """

    def __init__(self, false_positive: float = 1, false_negative: float = 1) -> None:
        self.false_positive = false_positive
        self.false_negative = false_negative

    def matrix(self, classes: Array, counts: Floats) -> Floats:
        try:
            roles = np.array([split_tag(label)[0] for label in np.asarray(classes).tolist()])
        except ValueError:
            raise ValueError(
                "EntityErrors needs a ChainSoftmaxMarginTagger and tags such as 'B-PER' and 'O', "
                f"but the labels are {np.asarray(classes).tolist()!r:.200}."
            ) from None
        false, missed = np.outer(entity_prices(self), roles != OUTSIDE)
        return np.asarray((missed[:, np.newaxis] + false) * (1 - np.eye(len(roles))))


def entity_prices(cost: EntityErrors) -> tuple[float, float]:
    """Return the checked costs of a false and of a missed entity."""
    false_positive = check_number(cost.false_positive, "false_positive")
    return false_positive, check_number(cost.false_negative, "false_negative")


class Ordinal(Cost):
    """Make a mistake cost ``scale * distance ** power``, for labels that have an order.

    Parameters
    ----------
    order : sequence of labels, default=None
        All labels from lowest to highest, one step apart. By default that is the order of a
        categorical y that has one; otherwise numbers stand at their values, and strings are sorted.
    power : float, default=1
        1 for the absolute error, 2 for the squared error.
    scale : float, default=1
        The cost of being one step off.

    Examples
    --------
    >>> from sksoftmargin.costs import Ordinal
    >>> Ordinal(order=["low", "mid", "high"], power=2).matrix(["high", "low", "mid"], counts=None)
    array([[0., 4., 1.],
           [4., 0., 1.],
           [1., 1., 0.]])
    """

    def __init__(
        self, order: Sequence[Any] | None = None, power: float = 1, scale: float = 1
    ) -> None:
        self.order = order
        self.power = power
        self.scale = scale

    def matrix(self, classes: Array, counts: Floats) -> Floats:
        labels = np.asarray(classes).tolist()
        if self.order is None and not isinstance(labels[0], str):
            ranks = np.array(labels, float)
        else:
            order = labels if self.order is None else to_list(self.order)
            if missing := [label for label in labels if label not in order]:
                raise ValueError(f"Ordinal's order lacks the label {missing[0]!r}.")
            ranks = np.array([order.index(label) for label in labels], float)
        power = check_number(self.power, "power", positive=True)
        distance = np.abs(ranks[:, np.newaxis] - ranks)
        return np.asarray(check_number(self.scale, "scale") * distance**power)


class Balanced(Cost):
    """Make a mistake cost more the rarer the true label is.

    The mean cost of a mistake, over the training labels, is ``scale``.

    Parameters
    ----------
    power : float, default=1
        The cost is proportional to ``frequency ** -power``. With 1 all labels matter equally,
        and 0 is the Hamming cost.
    scale : float, default=1
        A factor on all costs.

    Examples
    --------
    >>> from sksoftmargin.costs import Balanced
    >>> Balanced().matrix(["common", "rare"], counts=[8, 2])
    array([[0.   , 0.625],
           [2.5  , 0.   ]])
    """

    def __init__(self, power: float = 1, scale: float = 1) -> None:
        self.power = power
        self.scale = scale

    def matrix(self, classes: Array, counts: Floats) -> Floats:
        counts = np.asarray(counts, np.float64)
        if not counts.any():
            raise ValueError("Balanced needs labels to count, and y has only sets of them.")
        rows = balancing_weights(counts) ** check_number(self.power, "power")
        rows *= check_number(self.scale, "scale") / np.average(rows, weights=counts)
        return np.asarray(rows[:, np.newaxis] * (1 - np.eye(len(counts))))
