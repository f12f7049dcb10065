"""The way of a sharded fit, as the client sees it."""

import contextlib
from typing import Any

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.sequence_input import NodeInput
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._estimators.training import (
    Model,
    learn_target,
    make_problem,
    make_rng,
    store_result,
)
from sksoftmargin._estimators.transition_features import TransitionFeatures
from sksoftmargin._input.labels import Observations
from sksoftmargin._input.node_features import NodeFeatures, pack_features
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.convex import has_full_memory
from sksoftmargin._solvers.descent.bfgs import BFGS
from sksoftmargin._solvers.descent.lbfgs import LBFGS
from sksoftmargin._solvers.descent.line_search import descend
from sksoftmargin._solvers.dual.ascent import DualAscent
from sksoftmargin._solvers.dual.state import is_sharp
from sksoftmargin._solvers.memory import require_room_for_weights
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin.distributed import _reading, _shard, _words
from sksoftmargin.distributed._cluster import Cluster, reduce, task
from sksoftmargin.distributed._dual import ShardedDualState
from sksoftmargin.distributed._objective import ShardedObjective
from sksoftmargin.features import TokenFeatures


class _OutOfRounds(Exception):
    pass


class RoundMonitor(Monitor):
    """Records rounds in place of passes, since a line search may take several."""

    _n_rounds = 0

    def begin_round(self) -> None:
        self.end_pass(self.weights)
        if self.n_iter >= self.max_iter:
            raise _OutOfRounds
        self._n_rounds += 1

    def end_pass(self, weights: Floats, estimate: tuple[float, float] | None = None) -> None:
        if self.n_iter < self._n_rounds:
            super().end_pass(weights, estimate)


def train(
    cluster: Cluster,
    transformer: TokenFeatures | None,
    model: Model,
    settings: Settings,
    shards: Any,
) -> tuple[ShardedObjective, Monitor]:
    """Fit the model and its transformer, if any."""
    monitor = RoundMonitor(settings.tol, settings.max_iter, bool(model.verbose))
    objective = _set_up(cluster, transformer, model, settings, shards, monitor)
    if not objective.n_shards:
        raise ValueError(f"Every {model._nouns.example} has a weight of zero.")
    require_room_for_weights(objective)
    with contextlib.closing(monitor):
        monitor.begin(objective)
        with contextlib.suppress(_OutOfRounds):
            _solve(objective, settings.solver, monitor, make_rng(model))
        monitor.end_pass(monitor.weights)
    model._n_examples_seen = objective.statistics.n_examples
    store_result(model, objective, _no_nodes(model, model.n_features_in_), monitor)
    return objective, monitor


def _solve(
    objective: ShardedObjective, solver: str, monitor: Monitor, rng: np.random.Generator
) -> None:
    is_dense = not objective.statistics.is_sparse
    if solver == "lbfgs" or (solver == "auto" and is_dense and not is_sharp(objective)):
        metric = BFGS(objective) if has_full_memory(objective) else LBFGS(objective)
        descend(objective, metric, monitor, monitor.weights, objective.mild_beta)
    else:
        DualAscent(objective, ShardedDualState(objective, rng)).run(monitor)


def _set_up(
    cluster: Cluster,
    transformer: TokenFeatures | None,
    model: Model,
    settings: Settings,
    shards: Any,
    monitor: RoundMonitor,
) -> ShardedObjective:
    """Have the workers read the shards, and tell the model their labels and features."""
    pairs, fitted = _reading.list_shards(shards), None
    if transformer is not None:
        fitted, pairs = _words.fit_transform(transformer, pairs)
    blank = model._shallow_copy()
    encoded = [task(_reading.encode, index, blank, pair) for index, pair in enumerate(pairs)]
    own = [task(_reading.columns_of, each) for each in encoded]
    merged = reduce(_reading.merge_columns, own)
    located = [task(_reading.locate, merged, each) for each in own]
    labels = [task(_reading.count_labels, each) for each in encoded]
    summary, *futures = cluster.start([task(tuple, [merged, fitted, labels]), *encoded, *located])
    columns, fitted, labels = cluster.fetch(summary)
    if columns is None:
        raise ValueError("Every shard is empty.")

    present = {index: each for index, each in enumerate(labels) if each is not None}
    problem, class_weight = _learn_labels(model, settings, _reading.merge_labels(present))
    shared = model._shallow_copy(), settings, class_weight
    built = [task(_shard.build, *shared, futures[i], futures[len(pairs) + i]) for i in present]
    objective = ShardedObjective(cluster, problem, built, monitor.begin_round)

    names = columns.names if columns.vocabulary is None else columns.vocabulary.names
    if transformer is not None:
        transformer.__dict__.update(vars(fitted))
        names = transformer._names
    if isinstance(model, NodeInput):
        model._remember_features(columns.n_features, names, columns.vocabulary)
    else:
        model.__dict__.update({} if names is None else {"feature_names_in_": names})
        model.n_features_in_ = columns.n_features
    return objective


def _learn_labels(
    model: Model, settings: Settings, labels: _reading.Labels
) -> tuple[Problem, Floats]:
    """Return the model's problem on no examples, and the weight of each class.

    To the model, one example of each class that is weighted by its count is as good as the data.
    """
    if isinstance(model, TransitionFeatures):
        model.transition_features_ = np.empty(0, np.int64)
    classes, counts, order = labels
    codes, allows = np.arange(len(classes), dtype=np.int32), np.eye(len(classes), dtype=bool)
    inputs = Inputs(pack_features(np.empty((len(codes), 0))), np.arange(len(codes) + 1), None)
    each_once = Observations(classes, codes, allows, order)
    target, weight = learn_target(model, settings, inputs, each_once, counts, reset=True)
    inputs = Inputs(_no_nodes(model, 0), inputs.offsets[:1], None)
    nothing = Observations(classes, codes[:0], allows)
    return make_problem(model, settings, inputs, nothing, target, counts[:0]), weight / counts


def _no_nodes(model: Model, n_features: int) -> NodeFeatures:
    features = pack_features(np.empty((0, n_features)))
    return model._node_features(Inputs(features, np.zeros(1, np.int64), None))
