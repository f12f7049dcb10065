"""The estimator of a user's own structure."""

import functools
import numbers
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.model import Model, empty
from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.offsets import object_array, split_rows
from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.saving import public
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.base import BaseStructuredEstimator, ScoreBreakdown
from sksoftmargin._estimators.data import Columns, Data, Inputs
from sksoftmargin._estimators.decoding import has_probabilities
from sksoftmargin._estimators.objective import Components, WeightBlocks, node_costs
from sksoftmargin._estimators.scoring import checked_inputs, linear_scores, scored_examples
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._inference.base import NO_LABEL, CompiledStructure
from sksoftmargin._inference.callback import Callback
from sksoftmargin._inference.choice import make_choice
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import SharedPairs
from sksoftmargin._input.labels import Observations
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._input.sample_costs import stack_cost_tables
from sksoftmargin._input.user_structure import (
    Example,
    bind_examples,
    has_marginals,
    list_examples,
    list_outputs,
    read_features,
)
from sksoftmargin._input.weights import check_weights
from sksoftmargin.structures import Candidates, require_structure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StructuredModel(Model):
    """Each part is a node with one state, which it takes if the output has the part."""

    classes: Array = field(default_factory=lambda: np.array(["part"]))
    intercept: Floats = empty(1)

    def expected_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"coef": (np.size(self.coef),)}


@public()
class StructuredSoftmaxMarginEstimator(BaseStructuredEstimator):
    """A linear model of any structured output, from a CRF to a structured SVM.

    X is a list of any objects, and y a list of their outputs. The structure says which parts an
    output has, and finds the best output. Read more in :doc:`/structures`.

    A fit computes the features of all parts once, and keeps them in memory. A saved model needs
    the structure's class to be importable.

    Parameters
    ----------
    structure : Structure
        An instance of your subclass of :class:`~sksoftmargin.structures.Structure`, or of
        :class:`~sksoftmargin.structures.Candidates`.
    beta : float, default=1.0
        The inverse temperature, any number > 0 or ``numpy.inf``. A finite one needs the
        structure's ``marginals``.
    C : float, default=1.0
        The inverse strength of the penalty.
    cost : float or None, default=1.0
        A factor on the structure's cost in training; 0 or None for no cost.
    loss : str, default="softmax_margin"
        "softmax_margin", "log_likelihood", "max_margin", "jensen_risk", "perceptron" or "mira";
        for candidates also "risk".
    l1_ratio : float, default=0.0
        The share of the l1 norm in the penalty, from 0 to 1.
    solver : {"auto", "dual", "newton", "lbfgs", "online"}, default="auto"
        "auto" chooses by the problem. "lbfgs" needs ``marginals``, and "newton" candidates.
    tol : float, default=1e-3
        The relative duality gap at which a convex fit stops.
    max_iter : int, default=None
        The most passes over the data, or outer steps. None chooses by the solver.
    warm_start : bool, default=False
        Go on from the last fit if it had the same number of features.
    early_stopping : bool, default=False
        Score each pass on held-out data, and keep the best weights.
    validation_fraction : float, default=0.1
        The share of the examples to hold out if no ``X_val`` is given.
    n_iter_no_change : int, default=5
        Stop early after this many passes without a better score.
    scoring : str or callable, default=None
        The scorer for early stopping. None is :meth:`score`.
    n_jobs : int, default=None
        The number of threads, which share the structure. Python code gains only as far as it
        releases the GIL.
    random_state : int, RandomState instance or None, default=None
        Seeds the order of the examples and the held-out split.
    verbose : int, default=0
        If positive, show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights. There is no intercept.
    cost_ : float
        The factor on the structure's cost.
    n_features_in_ : int
        The number of features of a part.
    objective_ : float
        The weighted sum of the losses plus the penalty, at the fitted weights.
    dual_gap_ : float
        How far ``objective_`` may be above its minimum, if the structure's inference is exact.
        Convex fits only.
    n_iter_ : int
        The number of passes or outer steps taken.
    history_ : dict of ndarray of shape (n_iter_,)
        The objective and the gap after each.

    Examples
    --------
    >>> from sksoftmargin import StructuredSoftmaxMarginEstimator
    >>> from sksoftmargin.structures import Candidates
    >>> X = [[[1, 0], [0, 1], [1, 1]], [[0, 2], [3, 0]]]
    >>> errors = [[4, 1, 2], [0, 5]]
    >>> model = StructuredSoftmaxMarginEstimator(Candidates(), beta=10).fit(X, errors)
    >>> model.predict([[[5, 1], [2, 2]]]).tolist(), model.coef_.shape
    ([1], (2,))
    """

    _nouns = Nouns("example", "part")
    _record, _public_fields = StructuredModel, ("cost", "coef")
    fit_intercept, decoder = False, "map"

    def __init__(
        self,
        structure: Any,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        cost: float | None = 1.0,
        loss: str = "softmax_margin",
        l1_ratio: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        require_structure(self.structure)
        X = list_examples(X, "X")
        matrix, offsets = read_features(self.structure, X, None if reset else self.n_features_in_)
        if reset and 0 in matrix.shape:
            raise ValueError("X has nothing to learn from: no part has any feature.")
        layout = id(type(self.structure)), self.structure, X  # These decide what outputs there are.
        return Inputs(pack_features(matrix), offsets, X, Columns(matrix.shape[1]), layout)

    def _examples(self, inputs: Inputs) -> list[Example]:
        return bind_examples(self.structure, inputs.source, inputs.offsets)

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None, sample_cost: Any) -> Data:
        if classes is not None:
            raise ValueError("A structure has no classes; call partial_fit without them.")
        y, examples = list_outputs(y, len(inputs.source)), self._examples(inputs)
        golds, state = list(map(Example.encode, examples, y)), np.arange(1)
        costs = np.concatenate([[], *map(Example.cost, examples, y, golds)])[:, np.newaxis]
        if sample_cost is not None:
            costs = stack_cost_tables(sample_cost, inputs.offsets, state, self._nouns)
        codes = np.where(np.concatenate([[], *golds]), 0, NO_LABEL).astype(np.int32)
        allows = np.array([[True], [False]])  # NO_LABEL is the last row.
        observations = Observations(state, codes, allows, node_costs=costs)
        return Data(inputs, observations, y, np.ones(len(y)))

    def _read_cost(self, model: Model | None) -> float:
        return check_number(0 if self.cost is None else self.cost, "cost")

    def _new_model(self, settings: Settings, data: Data, previous: Any) -> StructuredModel:
        cost = self._read_cost(None)
        return StructuredModel(cost=cost, beta=settings.beta, loss_name=settings.loss.name)

    def _components(self, settings: Settings, model: Model, data: Data) -> Components:
        target, inputs = node_costs(model, data), data.inputs
        target = target if data.has_sample_cost else target._replace(cost=model.cost * target.cost)
        # At beta=inf, offer marginals only on request: a solver would call them with huge scores.
        uses_marginals = settings.beta < np.inf or (
            settings.solver == "lbfgs" and has_marginals(self.structure)
        )
        golds = split_rows(1.0 * (target.gold != NO_LABEL), inputs.offsets)
        structure, pairs = (
            self._structure(inputs, golds, uses_marginals),
            SharedPairs.of_shape(0, 1),
        )
        return Components(structure, inputs.features, pairs, target, is_hidden=False)

    def _unpack(self, model: Model, weights: WeightBlocks) -> Model:
        return replace(model, coef=weights.coef[0])

    def _score(self, model: Model, inputs: Inputs) -> ScoredExamples:
        structure = self._structure(inputs, None, model.beta < np.inf)
        scores = linear_scores(model, inputs, self.n_jobs)
        return scored_examples(self, inputs, scores, (structure,))

    def _structure(
        self, inputs: Inputs, golds: Array | None, uses_marginals: bool
    ) -> CompiledStructure:
        lengths = np.diff(inputs.offsets)
        if _is_choice(self.structure):
            return make_choice(1, int(lengths.max(initial=0)))
        if uses_marginals and not has_marginals(self.structure):
            raise ValueError(
                f"A finite beta needs the method marginals, which {type(self.structure).__name__} "
                "lacks. With argmax alone, use beta=numpy.inf, or loss='max_margin', 'perceptron' "
                "or 'mira'."
            )
        infer = functools.partial(_infer, self._examples(inputs), golds)
        return Callback.of(
            infer, lengths, frozenset(["argmax", *["log_partition"] * uses_marginals])
        )

    def _explain(self, model: Model, inputs: Inputs, y: Any) -> ScoreBreakdown:
        (example,) = self._examples(inputs)
        return ScoreBreakdown(y, dict.fromkeys(np.flatnonzero(example.encode(y)).tolist(), 0), [])

    def _best_parts(self, X: Any) -> tuple[list[Example], Array]:
        model, inputs = checked_inputs(self, X)
        is_chosen = self._score(model, inputs).best() != NO_LABEL
        return self._examples(inputs), split_rows(is_chosen, inputs.offsets)

    def predict(self, X: Any) -> Array:
        """Predict the output with the highest score.

        Parameters
        ----------
        X : list
            Examples, in a form that the structure takes.

        Returns
        -------
        ndarray of shape (n_examples,)
            The structure's ``decode`` of each. Unless all are numbers, the dtype is object.
        """
        outputs = list(map(Example.decode, *self._best_parts(X)))
        are_numbers = all(isinstance(output, numbers.Number) for output in outputs)
        return np.array(outputs) if are_numbers else object_array(outputs)

    def decision_function(self, X: Any) -> Array:
        """Compute the score of each part.

        Parameters
        ----------
        X : list
            Examples, in a form that the structure takes.

        Returns
        -------
        ndarray of shape (n_examples,)
            An array of shape (n_parts,) for each example.
        """
        _, scored = self._scored(X)
        return split_rows(scored.scores[:, 0], scored.offsets)

    @available_if(has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Compute the marginal probability of each part under ``exp(beta * score)``.

        A cost in training biases them; ``cost=0`` does not.

        Parameters
        ----------
        X : list
            Examples, in a form that the structure takes.

        Returns
        -------
        ndarray of shape (n_examples,)
            An array of shape (n_parts,) for each example.
        """
        model, scored = self._scored(X)
        return split_rows(scored.marginals(model.beta)[:, 0].clip(0, 1), scored.offsets)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute minus the mean cost of the predictions.

        It is the structure's own cost, without the factor ``cost``, so that any models compare.

        Parameters
        ----------
        X : list
            Examples, in a form that the structure takes.
        y : list
            Their true outputs.
        sample_weight : array-like of shape (n_examples,), default=None
            How many times each example counts.

        Returns
        -------
        float
            The score, which is 0 at best.
        """
        examples, predictions = self._best_parts(X)
        costs = [
            example.cost(output, example.encode(output)) @ parts
            for example, output, parts in zip(examples, list_outputs(y, len(examples)), predictions)
        ]
        if not costs:
            raise ValueError("X has no example to score.")
        weights = check_weights(sample_weight, len(costs), "example")
        return 0.0 - float(np.average(costs, weights=weights))


def _is_choice(structure: Any) -> bool:
    methods = "argmax", "marginals"
    return all(getattr(type(structure), name, None) is vars(Candidates)[name] for name in methods)


def _infer(
    examples: list[Example], golds: Array | None, n: int, scores: Floats, beta: float
) -> tuple[float, Floats]:
    gold = None if golds is None else golds[n]
    if beta == np.inf:
        parts = examples[n].argmax(scores, gold)
        return float(parts @ scores), parts
    log_z, marginals = examples[n].marginals(beta * scores, gold)
    return log_z / beta, marginals
