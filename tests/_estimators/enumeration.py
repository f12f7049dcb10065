"""The model written out labelling by labelling, from the public attributes alone."""

import copy
import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import is_classifier

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
    Template,
)
from sksoftmargin.costs import EntityErrors
from sksoftmargin.datasets import convert_tags
from sksoftmargin.metrics._span_counts import match_spans

KINDS = {
    "classifier": SoftmaxMarginClassifier,
    "tagger": ChainSoftmaxMarginTagger,
    "bags": MultiInstanceSoftmaxMarginClassifier,
}
GRAPH_KINDS = {"graph": GraphSoftmaxMarginTagger, "label sets": MultiLabelSoftmaxMarginClassifier}
ALL_KINDS = KINDS | GRAPH_KINDS


def make_data(kind, seed=0, n=12, labels=(0, 1, 2), n_features=3, max_length=4):
    """Return a few noisy examples in which every label occurs."""
    if kind == "graph":
        X, y = make_data("tagger", seed, n, labels, n_features, max_length)
        return [make_ring(x, each, sorted(labels)) for x, each in zip(X, y)], y
    if kind == "label sets":
        X, y = make_data("classifier", seed, n, range(len(labels)), n_features)
        others = np.random.default_rng(seed).random((n, len(labels))) < 0.3
        return X, (np.eye(len(labels), dtype=bool)[y] | others).astype(int)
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


def make_ring(x, labels, classes):
    """Return a loop with fixed scores, some of which forbid labels other than the given ones."""
    t, gold = np.arange(len(x)), np.searchsorted(classes, labels)
    edges = np.column_stack([t, np.roll(t, -1)])[: len(x) * (len(x) > 1)]
    rng = np.random.default_rng(gold)
    fixed = rng.standard_normal((len(edges), len(classes), len(classes)))
    is_forbidden = rng.random(fixed.shape) < 0.3
    is_forbidden[np.arange(len(edges)), *gold[edges].T] = False
    fixed[is_forbidden] = -np.inf
    templates = {
        "ring": Template(edges, x[edges[:, 0], :2], "antisymmetric", fixed),
        "first": Template([[0]], fixed=np.arange(len(classes))),
    }
    return FactorGraph(x, templates)


def _has_one_label(model):
    return is_classifier(model) and not hasattr(model, "edges_")


def _labels(model):
    return [0, 1] if hasattr(model, "edges_") else model.classes_.tolist()


def _arrays(model):
    arrays = {"coef_": model.coef_, "intercept_": model.intercept_}
    if hasattr(model, "edges_"):  # "Absent" and "present" each have half of a label's weights.
        halves = {name: np.multiply.outer(each, [-0.5, 0.5]) for name, each in arrays.items()}
        return halves | {"interaction_": model.interaction_[*model.edges_.T]}
    names = ["transition_", "start_", "end_"] * hasattr(model, "transition_")
    names += ["transition_coef_"] * hasattr(model, "transition_coef_")
    arrays |= {name: getattr(model, name) for name in names}
    return arrays | getattr(model, "template_weights_", {})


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
        y = [y] if _has_one_label(self.model) else y
        classes = _labels(self.model)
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
        return self.codes[..., np.newaxis] == np.arange(len(_labels(self.model)))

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


def _enumerate_graph(model, graph):
    n_states, features = len(model.coef_), np.asarray(graph.features)
    states = np.array(list(itertools.product(range(n_states), repeat=graph.n_nodes)))
    codes, hot = states // model.n_hidden_states, np.eye(n_states)[states]
    parts = [np.einsum("ltk,tf->lkf", hot, features), model.fit_intercept * hot.sum(axis=1)]
    probe, fixed = copy.copy(model), np.zeros(len(states))
    for name, weights in model.template_weights_.items():
        template, counts = graph.templates.get(name), np.zeros((len(states), len(weights)))
        for i, unit in enumerate(np.eye(len(weights)) if template else ()):
            probe.template_weights_ = model.template_weights_ | {name: unit}
            entries = probe.template_tables_[name][:, *states[:, template.nodes].T]
            counts[:, i] = np.einsum("dfl,fd->l", entries, template.features)
        parts.append(counts)
    for template in graph.templates.values():
        for f, scope in enumerate(template.nodes if template.fixed is not None else ()):
            table = template.fixed[f] if template.fixed.ndim > len(scope) else template.fixed
            fixed += table[*codes[:, scope].T]
    features = np.hstack([part.reshape(len(states), -1) for part in parts])
    labellings = Labellings(model, states, codes, features, features @ weights_of(model) + fixed)
    return labellings.where(fixed > -np.inf)


def _enumerate_sets(model, x):
    sets = np.array(list(itertools.product([0, 1], repeat=len(model.classes_))))
    hot = np.eye(2)[sets]
    parts = (
        np.einsum("ltk,f->ltfk", hot, x),
        model.fit_intercept * hot,
        sets[:, model.edges_].all(2),
    )
    features = np.hstack([part.reshape(len(sets), -1) for part in parts])
    return Labellings(model, sets, sets, features, features @ weights_of(model))


def enumerate_labellings(model, x):
    if isinstance(x, FactorGraph):
        return _enumerate_graph(model, x)
    if hasattr(model, "edges_"):
        return _enumerate_sets(model, x)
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


def intercept_ridge(model, n_nodes):
    """Return the ridge that doc/methods.rst gives the score of an average node."""
    cost = model.cost_.max() * (model.loss not in ("log_likelihood", "perceptron"))
    if isinstance(model.cost, EntityErrors):
        cost = model.cost.false_positive + model.cost.false_negative
    beta = np.inf if model.loss == "max_margin" else model.beta
    of_nodes = np.inf if model.loss == "mira" else 1e-4 * n_nodes / max(1 / beta, cost)
    return min(1e-3 / model.C, of_nodes)


def intercept_penalty(model, X, sample_weight=None):
    """Return the intercepts' penalty on dense X, its gradient, and which weights they are."""
    rows = [np.atleast_2d(x.features if isinstance(x, FactorGraph) else x) for x in X]
    weight = np.ones(len(X)) if sample_weight is None else sample_weight
    weight = np.repeat(weight, list(map(len, rows)))
    means, ridge = weight @ np.vstack(rows) / weight.sum(), intercept_ridge(model, weight.sum())
    arrays = _arrays(model)
    scores = arrays["intercept_"] + np.tensordot(arrays["coef_"], means, (1, 0))
    scores *= model.fit_intercept
    gradients = {"intercept_": scores, "coef_": np.einsum("k...,f->kf...", scores, means)}
    gradient = [np.ravel(gradients.get(name, 0 * array)) for name, array in arrays.items()]
    is_intercept = [np.full(array.size, name == "intercept_") for name, array in arrays.items()]
    return ridge / 2 * np.sum(scores**2), ridge * np.hstack(gradient), np.hstack(is_intercept)


def smooth_gradient(model, X, y):
    """Return the gradient of the objective without its l1 norm."""
    _, gradient, is_intercept = intercept_penalty(model, X)
    gradient += (1 - model.l1_ratio) / model.C * weights_of(model) * ~is_intercept
    return gradient + total_loss(model, X, y)[1]


def penalty(model, X, sample_weight=None):
    value, _, is_intercept = intercept_penalty(model, X, sample_weight)
    w, ratio = weights_of(model)[~is_intercept], model.l1_ratio
    return value + ((1 - ratio) / 2 * w @ w + ratio * np.abs(w).sum()) / model.C


def objective(model, X, y, sample_weight=None):
    return total_loss(model, X, y, sample_weight)[0] + penalty(model, X, sample_weight)
