"""From a model's scores to its decisions.

The estimators and the runtime share these. They differ only in their inference, which is compiled
for the first and numpy for the second.
"""

import math
from typing import Any, Protocol, Self, cast

import numpy as np

from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.model import ChainModel, Model
from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.probabilities import corrected_log_probabilities
from sksoftmargin._core.schemes import Entity, SpanRules, find_all_spans, span_rules
from sksoftmargin._core.typing import Array, Floats, Ints


class Inference(Protocol):
    """Examples that a model has scored. Example n has the nodes ``offsets[n] : offsets[n + 1]``."""

    @property
    def offsets(self) -> Any: ...

    @property
    def scores(self) -> Floats:
        """The (n_nodes, n_states) scores of the nodes."""

    def best(self) -> Any:
        """Return the state of each node in the labellings with the highest scores."""

    def marginals(self, beta: float) -> Floats:
        """Return the (n_nodes, n_states) marginals under exp(beta score)."""

    def with_scores(self, scores: Floats) -> Self:
        """Return these scores for the nodes and none for their pairs, under the constraints."""


class ChainInference(Inference, Protocol):
    def entities(self, beta: float, rules: SpanRules) -> EntityProbabilities:
        """Return what gives the probability of any entity, and finds the probable ones."""


def decision_cost(model: Model) -> Floats:
    """Return the cost that ``decoder="min_cost"`` minimises."""
    return np.asarray(model.cost if model.cost.any() else 1 - np.eye(len(model.cost)))


# Labels of nodes


def label_marginals(model: Model, scored: Inference) -> Floats:
    by_label: Floats = model.by_label(scored.marginals(model.beta)).sum(axis=-1)
    return np.minimum(by_label, 1.0)


def best_states(model: Model, scored: Inference) -> Any:
    """Return the state of each node, as the model's decoder chooses it."""
    if model.decoder == "map":
        return scored.best()
    if (threshold := entity_threshold(model)) is not None:
        gains = _entities(model, cast(ChainInference, scored)).label_gains(threshold)
    else:
        gains = -(label_marginals(model, scored) @ decision_cost(model)).repeat(model.n_hidden, 1)
    gains += 1e-12 * np.tanh(scored.scores)  # The scores break ties.
    return scored.with_scores(np.where(np.isneginf(scored.scores), -np.inf, gains)).best()


# Entities


def entity_threshold(model: Model) -> float | None:
    """Return the threshold by which the decoder chooses entities, if it does."""
    if not isinstance(model, ChainModel):
        return None
    if model.decoder == "min_cost" and any(model.entity_prices):
        return model.entity_prices[0] / sum(model.entity_prices)
    return model.threshold if model.decoder == "entities" else None


def find_entities(
    model: Model, scored: ChainInference, min_probability: float | None, scheme: str | None
) -> list[list[Entity]]:
    """Return each sequence's entities: those that the decoder chooses, or all probable ones."""
    entities = _entities(model, scored, scheme)
    if min_probability is not None:
        return entities.at_least(check_number(min_probability, "min_probability", most=1))
    if (threshold := entity_threshold(model)) is not None:
        return entities.best(threshold)
    labels = model.classes.repeat(model.n_hidden)[best_states(model, scored)]
    labellings = [each.tolist() for each in np.split(labels, scored.offsets[1:])[:-1]]
    return entities.of_spans(find_all_spans(labellings, "the prediction", scheme))


def _entities(
    model: Model, scored: ChainInference, scheme: str | None = None
) -> EntityProbabilities:
    rules = span_rules(model.classes.repeat(model.n_hidden).tolist(), scheme)
    return scored.entities(model.beta, rules)


# One class for each example


def pool_states(model: Model, scores: Floats) -> Floats:
    """Return the soft maximum over the hidden states of each class: (n_nodes, n_classes)."""
    return pool_rows(scores.T, np.arange(0, scores.shape[1] + 1, model.n_hidden), model.beta).T


def pool_rows(scores: Floats, offsets: Ints, beta: float) -> Floats:
    """Return the soft maximum over each run of rows."""
    if len(scores) == len(offsets) - 1:
        return scores
    top = np.maximum.reduceat(scores, offsets[:-1])
    if beta == math.inf:
        return np.asarray(top)
    odds = np.exp(beta * (scores - np.repeat(top, np.diff(offsets), axis=0)))
    return np.asarray(top + np.log(np.add.reduceat(odds, offsets[:-1])) / beta)


def class_log_probabilities(model: Model, scores: Floats) -> Floats:
    """Undo the bias that a cost in the margin gave the (n_examples, n_classes) scores."""
    cost = model.cost * (model.loss_name == "softmax_margin")
    return corrected_log_probabilities(scores, cost, model.beta)


def best_classes(model: Model, scores: Floats) -> Array:
    """Return the class of each example, as the model's decoder chooses it."""
    if model.decoder == "min_cost":
        expected = np.exp(class_log_probabilities(model, scores)) @ decision_cost(model)
        is_cheapest = expected <= expected.min(axis=1, keepdims=True) * (1 + 1e-9)
        scores = np.where(is_cheapest, scores, -np.inf)  # The scores break ties.
    return np.asarray(model.classes[scores.argmax(axis=1)])
