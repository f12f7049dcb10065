"""The model written out labelling by labelling, from the public attributes alone."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import is_classifier

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
)
from sksoftmargin.costs import EntityErrors
from sksoftmargin.datasets import convert_tags
from sksoftmargin.metrics._span_counts import match_spans

KINDS = {
    "classifier": SoftmaxMarginClassifier,
    "tagger": ChainSoftmaxMarginTagger,
    "bags": MultiInstanceSoftmaxMarginClassifier,
}


def make_data(kind, seed=0, n=12, labels=(0, 1, 2), n_features=3, max_length=4):
    """Return a few noisy examples in which every label occurs."""
    rng, labels = np.random.default_rng(seed), np.array(labels)
    centres = rng.standard_normal((len(labels), n_features))
    X, y = [], []
    for index in range(n):
        codes = rng.integers(len(labels), size=rng.integers(1, max_length + 1))
        codes[0] = index % len(labels)
        x = centres[codes] + rng.standard_normal((len(codes), n_features))
        X.append(x[0] if kind == "classifier" else x)
        y.append(labels[codes if kind == "tagger" else codes[0]].tolist())
    return (np.array(X) if kind == "classifier" else X), y


def _arrays(model):
    names = ["coef_", "intercept_"] + ["transition_", "start_", "end_"] * (not is_classifier(model))
    names += ["transition_coef_"] * hasattr(model, "transition_coef_")
    return {name: getattr(model, name) for name in names}


def weights_of(model):
    return np.concatenate([array.ravel() for array in _arrays(model).values()])


def set_weights(model, weights):
    for name, array in _arrays(model).items():
        setattr(model, name, weights[: array.size].reshape(array.shape).copy())
        weights = weights[array.size :]
    return model


def random_model(kind, seed, spread=1.0, labels=(0, 1, 2), **parameters):
    """Return a model with random weights."""
    X, y = make_data(kind, labels=labels)
    if "constraints" in parameters:
        y = [[set(labels)] * len(x) for x in X]
    model = KINDS[kind](random_state=0, **parameters).partial_fit(X, y)
    size = weights_of(model).size
    return set_weights(model, spread * np.random.default_rng(seed).standard_normal(size))


def soft_maximum(values, beta):
    top = values.max()
    return top if beta == np.inf else top + logsumexp(beta * (values - top)) / beta


def distribution(values, beta):
    if beta == np.inf:
        return 1.0 * (np.arange(len(values)) == values.argmax())
    return softmax(beta * (values - values.max()))


def entity_errors(true, labellings):
    """Return each labelling's false and missed entities, (2, L), as the span metrics count them."""
    spans = match_spans([true] * len(labellings), labellings, "y_pred")
    n_right, n_true, n_predicted = np.array([list(map(len, each)) for each in spans])
    return np.array([n_predicted - n_right, n_true - n_right])


class Labellings(NamedTuple):
    """All labellings of one example. A classifier's are one label long."""

    model: object
    states: np.ndarray  # (L, T)
    codes: np.ndarray  # (L, T): positions in classes_
    features: np.ndarray  # (L, n_weights)
    scores: np.ndarray  # (L,)

    def where(self, mask):
        return Labellings(self.model, *(column[mask] for column in self[1:]))

    def allows(self, y):
        """Return (T, K) bools: the labels that each observation leaves open."""
        y = [y] if is_classifier(self.model) else y
        classes = self.model.classes_.tolist()
        sets = [classes if seen is None else seen if type(seen) is set else [seen] for seen in y]
        return np.array([[label in members for label in classes] for members in sets])

    def agree_with(self, y):
        return self.allows(y)[np.arange(self.codes.shape[1]), self.codes].all(axis=1)

    def costs(self, y, cost=None):
        if cost is None and isinstance(self.model.cost, EntityErrors):
            prices = self.model.cost.false_positive, self.model.cost.false_negative
            return prices @ entity_errors(y, self.model.classes_[self.codes].tolist())
        cost = self.model.cost_ if cost is None else cost
        least = np.array([cost[allowed].min(axis=0) for allowed in self.allows(y)])
        return least[np.arange(len(least)), self.codes].sum(axis=1)

    def indicators(self):
        return self.codes[..., np.newaxis] == np.arange(len(self.model.classes_))

    def marginals(self, masses):
        return np.tensordot(masses, self.indicators(), 1)

    def loss(self, y, name, beta):
        """Return a loss and its gradient."""
        beta = np.inf if name in ("max_margin", "perceptron", "mira") else beta
        cost = self.costs(y) * (name not in ("log_likelihood", "perceptron"))
        if name == "risk":
            p = distribution(self.scores, beta)
            return p @ cost, beta * (p * (cost - p @ cost)) @ self.features
        plus = self.scores + cost
        minus = np.where(self.agree_with(y) | (name == "jensen_risk"), self.scores, -np.inf)
        value = soft_maximum(plus, beta) - soft_maximum(minus, beta)
        return value, (distribution(plus, beta) - distribution(minus, beta)) @ self.features


def enumerate_labellings(model, x):
    x, n_states = np.atleast_2d(x), len(model.coef_)
    if is_classifier(model):
        instances, states = np.divmod(np.arange(len(x) * n_states), n_states)
        states, inputs = states[:, np.newaxis], x[instances, np.newaxis]
    else:
        states = np.array(list(itertools.product(range(n_states), repeat=len(x))))
        inputs = np.broadcast_to(x, (len(states), *x.shape))
    hot = np.eye(n_states)[states]
    parts = [np.einsum("ltk,ltf->lkf", hot, inputs), model.fit_intercept * hot.sum(axis=1)]
    if not is_classifier(model):
        parts.append(np.einsum("lti,ltj->lij", hot[:, :-1], hot[:, 1:]))
        parts += [model.fit_intercept * hot[:, 0], model.fit_intercept * hot[:, -1]]
        chosen = x[1:, getattr(model, "transition_features_", [])]
        parts.append(np.einsum("tc,lti,ltj->lcij", chosen, hot[:, :-1], hot[:, 1:]))
    features = np.hstack([part.reshape(len(states), -1) for part in parts])
    codes = states // model.n_hidden_states
    labellings = Labellings(model, states, codes, features, features @ weights_of(model))
    if not isinstance(model.cost, EntityErrors):
        return labellings
    tags = model.classes_[codes].tolist()
    return labellings.where([a == b for a, b in zip(tags, convert_tags(tags, model.constraints))])


def total_loss(model, X, y, sample_weight=None):
    """Return the weighted sum of the model's own loss, and its gradient."""
    terms = [
        enumerate_labellings(model, x).loss(labels, model.loss, model.beta)
        for x, labels in zip(X, y)
    ]
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    return [weight @ np.array(column) for column in zip(*terms)]


def objective(model, X, y, sample_weight=None):
    w, ratio = weights_of(model), model.l1_ratio
    penalty = ((1 - ratio) / 2 * w @ w + ratio * np.abs(w).sum()) / model.C
    return total_loss(model, X, y, sample_weight)[0] + penalty
