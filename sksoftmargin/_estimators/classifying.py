"""What the estimators that give one class to each example share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from sksoftmargin._core import decoders
from sksoftmargin._core.model import Model
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.base import BaseStructuredEstimator, ScoreBreakdown
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.decoding import has_probabilities, recheck_decoder, warn_if_too_sharp
from sksoftmargin._estimators.objective import Components, node_costs
from sksoftmargin._estimators.scoring import linear_scores, scored_examples
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._inference.base import CompiledStructure
from sksoftmargin._inference.choice import make_choice
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import SharedPairs
from sksoftmargin._input.frames import is_column, is_frame, ordered_categories, to_array
from sksoftmargin._input.labels import Observations, is_label, observe, require_y
from sksoftmargin._input.sample_costs import read_cost_table


class BaseClassifier(ClassifierMixin, BaseStructuredEstimator):
    """An example has one node or several, and a labelling gives one of them a class."""

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        cost: Any = "hamming",
        loss: str = "softmax_margin",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        decoder: str = "map",
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        scoring: Any = None,
        n_hidden_states: int = 1,
        n_init: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
        intercept_scaling: float = 1.0,
    ) -> None:
        self._store_parameters(locals())

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None, sample_cost: Any) -> Data:
        require_y(y)
        order = ordered_categories(y)
        if is_column(y) or is_frame(y):
            y = to_array(y)
        elif isinstance(y, Iterator | list | tuple):
            y = list(y)
            if len({isinstance(label, str) for label in y}) > 1:
                y = object_array(y)  # numpy would make them all strings.
        y = column_or_1d(y, warn=True)
        if len(y) != len(inputs.offsets) - 1:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {len(inputs.offsets) - 1} "
                f"{self._nouns.example}s, but y has {len(y)} labels."
            )
        if y.dtype.kind == "f":
            assert_all_finite(y, input_name="y")
            check_classification_targets(y)
        for row, label in enumerate(y if y.dtype == object else ()):
            if not is_label(label):
                raise ValueError(
                    f"y has {label!r:.60} at {self._describe(row)}. A classifier needs every "
                    "label, as a string or a whole number."
                )
        observations = observe(y.tolist(), self._describe, classes)
        lengths, costs = np.diff(inputs.offsets), None
        classes = observations.classes.astype(y.dtype) if classes is None else classes
        if sample_cost is not None:
            costs = read_cost_table(sample_cost, len(y), classes, self._nouns.example)
            costs = costs.repeat(lengths, axis=0)
        codes = observations.codes.repeat(lengths)
        observations = Observations(classes, codes, observations.allows, order, costs)
        return Data(inputs, observations, y, np.ones(len(y)), shares_label=True)

    def _describe(self, row: int) -> str:
        return f"{self._nouns.example} {row}"

    def _components(self, settings: Settings, model: Model, data: Data) -> Components:
        structure, pairs = _choice(model, data.inputs), SharedPairs.of_shape(0, model.n_states)
        target = node_costs(model, data)
        return Components(structure, data.inputs.features, pairs, target, model.n_hidden > 1)

    def _score(self, model: Model, inputs: Inputs) -> ScoredExamples:
        scores = linear_scores(model, inputs, self.n_jobs)
        return scored_examples(self, inputs, scores, (_choice(model, inputs),))

    def _class_scores(self, X: Any) -> tuple[Model, Floats]:
        """Return the model, and A_beta over each class's nodes and hidden states."""
        model, scored = self._scored(X)
        by_node = decoders.pool_states(model, scored.scores)
        return model, decoders.pool_rows(by_node, scored.offsets, model.beta)

    def _explain(self, model: Model, inputs: Inputs, label: Any) -> ScoreBreakdown:
        classes = model.classes.tolist()
        if np.ndim(label) or label not in classes:
            raise ValueError(
                f"y must be one of the classes, {classes!r:.200}, but is {label!r:.60}."
            )
        k = classes.index(label)
        scores = model.by_label(self._score(model, inputs).scores)[:, k]
        node, hidden = divmod(int(scores.argmax()), scores.shape[1])
        surplus = float(self._class_scores(inputs)[1][0, k] - scores.max())
        others = None, classes[k], "<other states and instances>", surplus
        return ScoreBreakdown(classes[k], {node: k * model.n_hidden + hidden}, [others])

    def decision_function(self, X: Any) -> Floats:
        """Compute the score of each class.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.

        Returns
        -------
        ndarray of shape (n_examples, n_classes) or (n_examples,)
            With two classes, the second's score less the first's.
        """
        _, scores = self._class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score, or the least expected cost.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.

        Returns
        -------
        ndarray of shape (n_examples,)
            The classes.
        """
        model, scores = self._class_scores(X)
        recheck_decoder(self, model)
        return decoders.best_classes(model, scores)

    @available_if(has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Compute the logarithm of :meth:`predict_proba`.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
            The log-probabilities.
        """
        model, scores = self._class_scores(X)
        warn_if_too_sharp(model)
        return decoders.class_log_probabilities(model, scores)

    @available_if(has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class, undoing the bias that the cost gave the scores.

        After a fit with ``sample_cost``, that is the bias of the mean costs, ``cost_``. This is
        exact if the costs depend on the labels alone, and close while beta times their spread is
        below about 1. Beyond that, calibrate.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
            The probabilities. At a large beta they need calibration.
        """
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the share of the examples that are classified right.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : array-like of shape (n_examples,)
            Their true classes.
        sample_weight : array-like of shape (n_examples,), default=None
            How many times each example counts.

        Returns
        -------
        float
            The accuracy.
        """
        y = to_array(y) if is_column(y) else list(as_yielded(y)) if isinstance(y, Iterator) else y
        return float(super().score(X, y, sample_weight))

    def posterior(self, X: Any, y: ArrayLike, *, sample_cost: Any = None) -> Floats:
        """Compute the loss-dependent posterior, proportional to ``exp(beta (s + D))``.

        On the training data of a convex fit this is the solution of the dual problem. At
        ``beta=inf`` it puts all mass on one best class, where the dual may share it among ties.

        Parameters
        ----------
        X : examples
            Examples, in a form that the class describes.
        y : array-like of shape (n_examples,)
            Their true classes.
        sample_cost : array-like of shape (n_examples, n_classes), default=None
            Each example's own costs, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
            The posterior of each class.
        """
        nodes, offsets = self._posterior(X, y, sample_cost)
        return np.asarray(np.add.reduceat(nodes, offsets[:-1]))


def _choice(model: Model, inputs: Inputs) -> CompiledStructure:
    return make_choice(model.n_states, int(np.diff(inputs.offsets).max(initial=0)))
