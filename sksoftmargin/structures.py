"""Structures for :class:`~sksoftmargin.StructuredSoftmaxMarginEstimator`, in plain Python."""

import copy
import hashlib
import numbers
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator

from sksoftmargin._core.saving import Versioned
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._input.user_structure import (
    Example,
    bind_examples,
    has_marginals,
    list_examples,
    list_outputs,
    read_features,
    rounding_of,
)

__all__ = ["Candidates", "Structure", "check_structure"]

_N_DRAWS = 8
_STEP = 1e-4  # of a finite difference


class Structure(Versioned, BaseEstimator, ABC):
    """The base of a structure of your own.

    An output is a set of *parts*, such as arcs or matched pairs, and scores the sum of its parts'
    scores. Write ``features``, ``encode``, ``decode`` and ``argmax``, which are enough for
    ``beta=inf``, the perceptron and MIRA. A finite beta needs one more method:

    ``marginals(x, scores)``
        Return ``(log Z, marginals)``: the logarithm of the sum of ``exp(score)`` over all outputs,
        and the probability of each part, of shape (n_parts,). Beta is already in the scores, so
        they may be large.

    Arguments of ``__init__`` that are stored under their own names can be searched, as
    ``structure__name``. Read more in :doc:`/structures`.

    Examples
    --------
    >>> import numpy as np
    >>> from sksoftmargin.structures import Structure, check_structure
    >>> class BestTwo(Structure):
    ...     def features(self, x):
    ...         return x
    ...     def encode(self, x, y):
    ...         return np.isin(np.arange(len(x)), y)
    ...     def decode(self, x, parts):
    ...         return np.flatnonzero(parts).tolist()
    ...     def argmax(self, x, scores):
    ...         return self.encode(x, np.argsort(scores)[-2:])
    >>> check_structure(BestTwo(), [np.eye(4)], [[0, 3]])
    """

    @abstractmethod
    def features(self, x: Any) -> Any:
        """Describe each part that an output for x may have.

        Parameters
        ----------
        x : object
            An example.

        Returns
        -------
        {array-like, sparse matrix} of shape (n_parts, n_features)
            The features. A part's score is its row times ``coef_``.
        """

    @abstractmethod
    def encode(self, x: Any, y: Any) -> ArrayLike:
        """Mark the parts of an output.

        Parameters
        ----------
        x : object
            An example.
        y : object
            An output for it.

        Returns
        -------
        array-like of shape (n_parts,)
            1 or True for the parts of y, and 0 or False for the others.
        """

    @abstractmethod
    def decode(self, x: Any, parts: Array) -> Any:
        """Make the output that has some parts; the inverse of :meth:`encode`.

        Parameters
        ----------
        x : object
            An example.
        parts : ndarray of shape (n_parts,)
            The integer 1 for each part of the output, and 0 for the others.

        Returns
        -------
        object
            The output, as ``predict`` is to return it.
        """

    @abstractmethod
    def argmax(self, x: Any, scores: Floats) -> ArrayLike:
        """Find the output with the highest score. The duality gap is a proof only if it is exact.

        Parameters
        ----------
        x : object
            An example.
        scores : ndarray of shape (n_parts,)
            The score of each part. In training it includes the cost.

        Returns
        -------
        array-like of shape (n_parts,)
            The best output's parts, as from :meth:`encode`.
        """

    def cost(self, x: Any, y: Any) -> ArrayLike:
        """Say what it costs to predict each part; by default 1 for any that y lacks.

        Parameters
        ----------
        x : object
            An example.
        y : object
            Its true output.

        Returns
        -------
        array-like of shape (n_parts,)
            The costs, which are not negative, and zero on the parts of y.
        """
        return 1.0 - np.asarray(self.encode(x, y), np.float64)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the arguments of ``__init__``, if all are stored under their own names.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of any estimators among them.

        Returns
        -------
        dict
            The parameters by name.
        """
        try:
            return dict(super().get_params(deep))
        except (AttributeError, RuntimeError):  # A plain class need not follow scikit-learn.
            return {}

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)


class Candidates(Structure):
    """The choice of one among some candidates, as in reranking an n-best list.

    x is an array or sparse matrix of shape (n_candidates, n_features), y is each candidate's cost,
    and a prediction is an index. The least cost is subtracted, and a candidate that has it is the
    true one. Among several, a hash of their features decides, so that their order does not matter.
    y may also be the true index, and every other candidate then costs 1.

    Its inference is compiled, and allows every loss and solver. That also holds for a subclass
    that overrides ``features``.

    Examples
    --------
    >>> from sksoftmargin import StructuredSoftmaxMarginEstimator
    >>> from sksoftmargin.structures import Candidates
    >>> X = [[[1, 0], [0, 1], [1, 1]], [[0, 2], [3, 0]]]
    >>> errors = [[4, 1, 2], [0, 5]]
    >>> StructuredSoftmaxMarginEstimator(Candidates()).fit(X, errors).predict(X).tolist()
    [1, 0]
    """

    def features(self, x: Any) -> Any:
        if np.shape(x)[:1] == (0,):
            raise ValueError("Expected at least one candidate, but x is empty.")
        return x

    def encode(self, x: Any, y: Any) -> Array:
        costs = self.cost(x, y)
        best = np.flatnonzero(costs == costs.min())
        if len(best) > 1:
            best = best[_draw_row(read_features(self, [x], None)[0][best])]
        return np.asarray(np.arange(len(costs)) == best)

    def decode(self, x: Any, parts: Array) -> int:
        return int(np.argmax(parts))

    def argmax(self, x: Any, scores: Floats) -> Array:
        return np.asarray(np.arange(len(scores)) == np.argmax(scores))

    def marginals(self, x: Any, scores: Floats) -> tuple[float, Floats]:
        """Sum over the candidates.

        Parameters
        ----------
        x : object
            An example.
        scores : ndarray of shape (n_candidates,)
            Their scores.

        Returns
        -------
        log_z : float
            The logarithm of the sum of ``exp(scores)``.
        marginals : ndarray of shape (n_candidates,)
            Each candidate's share of that sum.
        """
        return float(logsumexp(scores)), softmax(scores)

    def cost(self, x: Any, y: Any) -> Floats:
        count = np.shape(self.features(x))[0]
        if isinstance(y, numbers.Integral) and 0 <= int(y) < count:
            return np.asarray(np.arange(count) != y, np.float64)
        costs = np.asarray(y, np.float64)
        if costs.shape != (count,) or not count or not np.isfinite(costs).all():
            raise ValueError(
                f"Expected a finite cost for each of the {count} candidates, or the index of the "
                f"true one, but y is {y!r:.60}."
            )
        return np.asarray(costs - costs.min())


def _draw_row(matrix: Any) -> int:
    """Choose a row as if at random, in a way that depends only on the set of rows."""
    rows = sp.csr_array(matrix, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    entries = np.column_stack([rows.indices, rows.data])
    contents = [each.tobytes() for each in np.split(entries, rows.indptr[1:-1])]
    salt = hashlib.sha256(b"".join(sorted(contents))).digest()
    return min(range(len(contents)), key=lambda i: hashlib.sha256(salt + contents[i]).digest())


def check_structure(structure: Structure, X: Any, y: Any) -> None:
    """Test a structure's methods against each other, on some examples and random scores.

    Beside shapes and values, it checks that ``decode`` undoes ``encode``; that ``argmax`` can
    return y, and is never beaten by another output that it has returned; and that the marginals
    are the gradient of a log Z that agrees with ``argmax``.

    Parameters
    ----------
    structure : Structure
        The structure to test.
    X : list
        A few examples.
    y : list
        Their true outputs.

    Raises
    ------
    ValueError
        At the first mistake, naming the method and the example.

    Examples
    --------
    >>> from sksoftmargin.structures import Candidates, check_structure
    >>> class Worst(Candidates):
    ...     def argmax(self, x, scores):
    ...         return scores == scores.min()
    >>> check_structure(Worst(), [[[0.0], [1.0]]], [[0, 1]])
    Traceback (most recent call last):
    ValueError: Worst.argmax on example 0 returned an output that scores -1, below the 1 of ...
    """
    require_structure(structure)
    X, rng = list_examples(X, "X"), np.random.default_rng(0)
    y = list_outputs(y, len(X))
    if not X:
        raise ValueError("X has no example to check the structure on.")
    for example, output in zip(
        bind_examples(structure, X, read_features(structure, X, None)[1]), y
    ):
        gold = example.encode(output)
        example.cost(output, gold)
        # Under the first scores, y is the one best output.
        draws = np.vstack([2 * gold - 1, rng.standard_normal((_N_DRAWS, len(gold)))])
        outputs = _check_argmax(example, gold, draws)
        if has_marginals(structure):
            _check_marginals(example, draws, outputs)


def require_structure(structure: Any) -> None:
    if not isinstance(structure, Structure):
        raise TypeError(
            "structure must be an instance of a subclass of sksoftmargin.structures.Structure, "
            f"not {structure!r:.80}."
        )


def _check_argmax(example: Example, gold: Floats, draws: Floats) -> Floats:
    """Return the best output for each draw of scores."""
    outputs = np.array([example.argmax(scores, gold) for scores in draws])
    for scores, parts in zip(draws, outputs):
        if parts @ scores < (outputs @ scores).max() - rounding_of(scores):
            example.refuse(
                "argmax",
                f"returned an output that scores {parts @ scores:.8g}, although it has returned "
                f"another that scores {(outputs @ scores).max():.8g}",
            )
        output = example.decode(parts)
        if not np.array_equal(example.encode(output), parts):
            example.refuse("decode", f"returned {output!r:.60}, which encode gives other parts")
    return outputs


def _check_marginals(example: Example, draws: Floats, outputs: Floats) -> None:
    for scores, direction, best in zip([8 * draws[0], *draws[1:]], draws[::-1], outputs):
        log_z, marginals = example.marginals(scores, outputs[0])
        above, below = (example.marginals(scores + h * direction)[0] for h in (_STEP, -_STEP))
        slope, expected = (above - below) / (2 * _STEP), marginals @ direction
        slack = 100 * rounding_of(scores)
        if abs(slope - expected) > slack:
            example.refuse(
                "marginals",
                f"returned marginals that are not the gradient of log Z: in one direction they "
                f"give the slope {expected:.6g}, and finite differences {slope:.6g}",
            )
        if marginals @ scores > best @ scores + slack:
            example.refuse(
                "argmax",
                f"returned an output that scores {best @ scores:.8g}, below the mean score under "
                f"the marginals, {marginals @ scores:.8g}",
            )
        # An output is missed if any of its parts is wrong, and only then.
        errors, log_p = np.abs(marginals - best), best @ scores - log_z
        least, most = 1 - errors.sum(), 1 - errors.max(initial=0.0)
        if log_p > slack or not least - slack <= np.exp(log_p) <= most + slack:
            example.refuse(
                "marginals",
                f"returned a log Z that gives the best output the log-probability {log_p:.6g}, but "
                f"marginals that put its probability between {max(least, 0):.6g} and {most:.6g}",
            )
