"""What the estimators whose examples are factor graphs share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

from sksoftmargin._core.parameters import check_option
from sksoftmargin._core.typing import Floats
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.objective import Components, node_costs
from sksoftmargin._estimators.scoring import scored_examples
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._graph.graph_batch import Layout
from sksoftmargin._graph.inference import GraphInference
from sksoftmargin._inference.prediction import ScoredExamples


def has_max_marginals(estimator: Any) -> bool:
    if getattr(estimator, "inference_", estimator.inference) not in ("auto", "junction_tree"):
        raise AttributeError("Max-marginals need inference by a junction tree.")
    return True


class FactorGraphEstimator(BaseStructuredEstimator):
    """Chooses the inference for its graphs, and builds it for training and prediction."""

    _inferences: tuple[str, ...]

    @abstractmethod
    def _inference(self, model: Any) -> GraphInference:
        """Return the model's templates, with the settings for inference."""

    @abstractmethod
    def _layout(self, model: Any, inputs: Inputs) -> Layout:
        """Return the factors of the examples."""

    @property
    def gap_is_proof_(self) -> bool:
        """Whether there is a ``dual_gap_`` that bounds the distance to the exact optimum."""
        return bool(self.model_.is_exact and hasattr(self, "dual_gap_"))

    def _with_inference(self, settings: Settings, model: Any, data: Data) -> Any:
        asked = check_option(self.inference, "inference", self._inferences)
        largest_cost = node_costs(model, data).largest_cost * settings.loss.uses_cost
        chosen = self._inference(replace(model, inference=asked)).choose_inference(
            self._layout(model, data.inputs), model.beta, largest_cost
        )
        return replace(
            model, inference=chosen if chosen in self._inferences else "belief_propagation"
        )

    def _components(self, settings: Settings, model: Any, data: Data) -> Components:
        inference, layout = self._inference(model), self._layout(model, data.inputs)
        target, loss = node_costs(model, data), settings.loss
        structure, beta = inference.for_training(
            layout, settings.beta, target.largest_cost * loss.uses_cost, not loss.is_online_rule
        )
        pairs = inference.templates.scorer(layout)
        is_hidden = data.observations.is_partial or model.n_hidden > 1
        return Components(structure, data.inputs.features, pairs, target, is_hidden, beta)

    def _with_factors(
        self, model: Any, inputs: Inputs, scores: Floats, pair_weights: Floats
    ) -> ScoredExamples:
        inference, layout = self._inference(model), self._layout(model, inputs)
        structures, pairs = inference.for_prediction(layout), inference.templates.scorer(layout)
        return scored_examples(self, inputs, scores, structures, pairs, pair_weights)
