"""The objective of examples that are on the workers of a cluster."""

import operator
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.base import Evaluation, Objective, Statistics
from sksoftmargin._objective.centring import Centring
from sksoftmargin._objective.problem import Problem
from sksoftmargin.distributed import _shard
from sksoftmargin.distributed._cluster import Cluster, reduce, task

_MAX_ATTEMPTS = 10  # at one round

# A larger constant feature lets the intercepts take longer steps against the shards' proximal term.
# On text, a unit of 1 takes up to ten times as many rounds, and one of 10 takes more too.
_INTERCEPT_UNIT = 4.0


class ShardedObjective(Objective):
    """Each call is a round: weights go out to the shards, and one sum comes back.

    ``problem`` gives the loss and the penalty. Its examples do not matter.
    """

    def __init__(
        self, cluster: Cluster, problem: Problem, shards: list[Any], on_round: Callable[[], None]
    ) -> None:
        self.loss, self.beta, self.penalty = problem.loss, problem.beta, problem.penalty
        self.is_hidden, self._cluster, self._on_round = False, cluster, on_round
        if problem.examples.scorer.features.bias:
            shards = self._centre(problem, cluster.start(shards))
        rows = [task(getattr, shard, "rows") for shard in shards]
        survey = reduce(_shard.add_sums, [task(_shard.survey, shard) for shard in shards])
        described = [task(_shard.describe, shard) for shard in shards]
        futures = cluster.start([*shards, *rows, *described, survey])
        *descriptions, sums = cluster.fetch(futures[2 * len(shards) :])
        self._shards = [
            (futures[i], digest, futures[len(shards) + i])
            for i, (digest, statistics) in enumerate(descriptions)
            if statistics.n_examples
        ]
        self._statistics = _add_statistics([each for _, each in descriptions], sums, problem)
        self._loss_at_zero = float(sums.numbers[0])
        self.ridge_scale = np.ones((self.shape[0], 1))
        self.ridge_scale[sums.rows] = np.maximum(sums.table[:, 1:], 1.0)

    def _centre(self, problem: Problem, shards: list[Any]) -> list[Any]:
        """Find the means of all shards' features, and return tasks that subtract them."""
        parts = [task(_shard.column_sums, shard) for shard in shards]
        (total,) = self._cluster.fetch(self._cluster.start([reduce(_shard.add_sums, parts)]))
        n_features = int(total.rows[-1])
        sums = np.zeros((n_features + 1, 2))
        sums[total.rows] = total.table
        constant = _INTERCEPT_UNIT * problem.constant_for(sums[-1, 0] or 1.0)
        self.centring = Centring.of(sums, 1, constant)
        rows = slice(n_features, n_features + 1)
        self.penalty = replace(self.penalty, intercepts=rows, intercept_unit=_INTERCEPT_UNIT)
        return [task(_shard.centre, shard, self.centring) for shard in shards]

    @property
    def statistics(self) -> Statistics:
        return self._statistics

    @property
    def n_shards(self) -> int:
        return len(self._shards)

    def total_loss(self, weights: Floats, beta: float) -> float:
        if beta == self.beta and not weights.any():
            return self._loss_at_zero
        return float(self.exchange(_shard.total_loss, [weights], beta)[0][0])

    def evaluate(self, weights: Floats, beta: float) -> Evaluation:
        (loss, expected_cost), gradient = self.exchange(_shard.evaluate, [weights], beta)
        return Evaluation(float(loss), float(expected_cost), gradient)

    def exchange(
        self,
        function: Callable[..., Any],
        tables: list[Floats],
        *arguments: Any,
        states: list[Any] | None = None,
    ) -> tuple[Floats, Floats]:
        """Call a function of ``_shard`` on each shard with its rows of the tables; add the results.

        Given ``states``, the function takes a shard's last result too, and returns a pair of what
        stays on the worker and the sums. The list is updated in place.

        When a worker dies, Dask makes its shards again. It cannot make the tables again, nor the
        states that came from those of earlier rounds, which it would otherwise have to keep for
        ever. So the round is repeated, and a shard whose state is lost begins anew.
        """
        self._on_round()
        stacked = np.array(tables)
        for _ in range(_MAX_ATTEMPTS):
            try:
                sums = self._attempt(function, stacked, arguments, states)
                break
            except (CancelledError, OSError) as error:
                failure = error
                if any(shard.cancelled() for shard, _, _ in self._shards):
                    raise RuntimeError(
                        "A shard was cancelled, or lost with a worker. Dask cannot make scattered "
                        "data again; give fit_sharded delayed objects that read the shards."
                    ) from error
                if states is not None:
                    states[:] = [None if state and state.cancelled() else state for state in states]
        else:
            raise RuntimeError(f"A round failed {_MAX_ATTEMPTS} times in a row.") from failure
        table = np.zeros((self.shape[0], sums.table.shape[1]))
        table[sums.rows] = sums.table
        return sums.numbers, table

    def _attempt(
        self,
        function: Callable[..., Any],
        tables: Floats,
        arguments: tuple[Any, ...],
        states: list[Any] | None,
    ) -> Any:
        sent, results = self._cluster.send(tables), []
        for i, (shard, digest, rows) in enumerate(self._shards):
            own = task(_shard.take_rows, sent, rows), *([] if states is None else [states[i]])
            results.append(task(function, shard, digest, *own, *arguments))
        kept = [] if states is None else results
        parts = [task(operator.getitem, result, 1) for result in kept] or results
        *futures, total = self._cluster.start([*kept, reduce(_shard.add_sums, parts)])
        sums = self._cluster.fetch(total)
        if states is not None:
            states[:] = futures
        return sums


def _add_statistics(parts: list[Statistics], squares: _shard.Sums, problem: Problem) -> Statistics:
    column_squares = np.zeros(squares.rows[-1] + 1)
    column_squares[squares.rows] = squares.table[:, 0]
    n_pair_rows, n_states = problem.penalty.pair_floor.shape
    sums: dict[str, Any] = {
        name: sum(getattr(part, name) for part in parts)
        for name in ("n_examples", "n_nodes", "node_weight", "work")
    }
    return parts[0]._replace(
        shape=(len(column_squares), n_states),
        column_squares=column_squares[: len(column_squares) - n_pair_rows],
        is_sparse=any(part.is_sparse for part in parts),
        **sums,
    )
