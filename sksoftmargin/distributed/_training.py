"""The steps of a sharded fit that run on the client."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from sksoftmargin._core.model import Model
from sksoftmargin._core.typing import Floats
from sksoftmargin._estimators.data import Columns, Data, Inputs
from sksoftmargin._estimators.objective import Estimator, new_problem
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._estimators.training import Solution, make_rng, make_solution
from sksoftmargin._input.labels import Observations
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._solvers.descent.solvers import lbfgs
from sksoftmargin._solvers.dual.state import is_sharp
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._solvers.run import Run
from sksoftmargin._solvers.table import require_room_for_weights
from sksoftmargin.distributed import _reading, _shard, _words
from sksoftmargin.distributed._cluster import Cluster, reduce, task
from sksoftmargin.distributed._dual import ShardedAscent
from sksoftmargin.distributed._objective import ShardedObjective
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import names_of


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
    estimator: Estimator,
    settings: Settings,
    shards: Any,
) -> tuple[Any, Solution]:
    """Return a fitted copy of the transformer, if any, and the estimator's solution."""
    monitor = RoundMonitor(settings.tol, settings.max_iter, bool(estimator.verbose))
    fitted, columns, model, objective = _set_up(
        cluster, transformer, estimator, settings, shards, monitor
    )
    if not objective.n_shards:
        raise ValueError("Every sample has a weight of zero.")
    require_room_for_weights(objective)
    with contextlib.closing(monitor):
        monitor.begin(objective)
        with contextlib.suppress(_OutOfRounds):
            _solve(objective, settings.solver, monitor, make_rng(estimator))
        monitor.end_pass(monitor.weights)
    model = replace(model, n_examples_seen=objective.statistics.n_examples)
    return fitted, make_solution(estimator, model, columns, objective, monitor)


def _solve(
    objective: ShardedObjective, solver: str, monitor: Monitor, rng: np.random.Generator
) -> None:
    is_dense = not objective.statistics.is_sparse
    is_smooth = solver == "lbfgs" or (solver == "auto" and is_dense and not is_sharp(objective))
    run = Run(objective, monitor, rng)
    for _ in lbfgs(run) if is_smooth else ShardedAscent(objective, monitor, rng).steps():
        pass


def _set_up(
    cluster: Cluster,
    transformer: TokenFeatures | None,
    estimator: Estimator,
    settings: Settings,
    shards: Any,
    monitor: RoundMonitor,
) -> tuple[Any, Columns, Model, ShardedObjective]:
    """Have the workers read the shards, and agree on their labels and features."""
    pairs, fitted = _reading.list_shards(shards), None
    if transformer is not None:
        fitted, pairs = _words.fit_transform(transformer, pairs)
    encoded = [task(_reading.encode, index, estimator, pair) for index, pair in enumerate(pairs)]
    own = [task(_reading.columns_of, each) for each in encoded]
    merged = reduce(_reading.merge_columns, own)
    located = [task(_reading.locate, merged, each) for each in own]
    labels = [task(_reading.count_labels, each) for each in encoded]
    summary, *futures = cluster.start([task(tuple, [merged, fitted, labels]), *encoded, *located])
    found, fitted, labels = cluster.fetch(summary)
    if found is None:
        raise ValueError("Every shard is empty.")

    present = {index: each for index, each in enumerate(labels) if each is not None}
    classes, counts, order = _reading.merge_labels(present)
    columns = Columns(found.n_features, found.names if fitted is None else names_of(fitted))
    if found.vocabulary is not None:
        columns = Columns.of_vocabulary(found.vocabulary)

    # The client holds no examples, but knows how often each label occurs.
    inputs = Inputs(pack_features(np.empty((0, 0))), np.zeros(1, np.int64), None, columns)
    known = Observations(classes, np.empty(0, np.int32), np.eye(len(classes), dtype=bool), order)
    data = Data(inputs, known, None, np.empty(0), all_counts=counts)
    model, problem = new_problem(estimator, settings, data)
    shared = estimator, settings, model
    built = [task(_shard.build, *shared, futures[i], futures[len(pairs) + i]) for i in present]
    return fitted, columns, model, ShardedObjective(cluster, problem, built, monitor.begin_round)
