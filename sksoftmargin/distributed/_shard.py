"""What a worker does with a shard in a round.

No task changes its arguments, so Dask may run it twice, move it, or spill what it needs.
"""

import copy
import dataclasses
import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof

from sksoftmargin._core.model import Model
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.data import Data
from sksoftmargin._estimators.objective import Estimator, make_problem, with_class_weights
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._input.labels import Observations
from sksoftmargin._objective.base import Statistics
from sksoftmargin._objective.centring import Centring
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.dual.blocks import Blocks
from sksoftmargin._solvers.dual.ridge import ridge_scale
from sksoftmargin._solvers.dual.state import DualState
from sksoftmargin.distributed._reading import Encoded, naming_shard


class Sums(NamedTuple):
    """Numbers, and some rows of a table, that add up over the shards."""

    numbers: Floats
    rows: Ints = np.empty(0, np.int32)
    table: Floats = np.empty((0, 0))


def add_sums(parts: list[Sums]) -> Sums:
    is_used = np.zeros(1 + max(part.rows.max(initial=-1) for part in parts), bool)
    for part in parts:
        is_used[part.rows] = True
    position, rows = is_used.cumsum() - 1, np.flatnonzero(is_used).astype(np.int32)
    table = np.zeros((len(rows), parts[0].table.shape[1]))
    for part in parts:
        table[position[part.rows]] += part.table
    return Sums(np.sum([part.numbers for part in parts], axis=0), rows, table)


@dataclass(frozen=True)
class Shard:
    """The problem of a shard's examples, whose weights are some rows of the whole table."""

    index: int
    problem: Problem
    rows: Ints
    digest: str

    def __sizeof__(self) -> int:
        """Dask places tasks and spills by this."""
        return int(sizeof((*self.problem.examples, self.rows)))

    def open(self, digest: str) -> Problem:
        """Return the problem, to which a task may attach scratch space."""
        if digest != self.digest:
            raise ValueError(
                f"Shard {self.index} was lost with a worker, and came out differently when it was "
                "made again. Seed any randomness in the functions that make the shards."
            )
        return copy.copy(self.problem)


def build(
    estimator: Estimator,
    settings: Settings,
    model: Model,
    encoded: Encoded,
    located: tuple[Ints | None, int],
) -> Shard:
    """Give a shard the labels of all shards, which the model knows, and its rows of the weights."""
    inputs, own, (index, *_), used = encoded
    position = {label: k for k, label in enumerate(model.classes.tolist())}
    codes = np.array([position[label] for label in own.classes.tolist()], np.int32)[own.codes]
    observations = Observations(model.classes, codes, np.eye(len(position), dtype=bool))
    data = Data(inputs, observations, None, np.ones(len(inputs.offsets) - 1))
    with naming_shard(index):
        problem = make_problem(
            estimator, settings, model, with_class_weights(estimator, model, data)
        )
    columns, n_features = located
    tail = n_features + np.arange(problem.shape[0] - len(used))
    rows = np.concatenate([used if columns is None else columns[used], tail]).astype(np.int32)
    _ = problem.statistics  # Computed now, it is kept for all rounds.
    features = inputs.features
    arrays = rows, codes, inputs.offsets, features.indices, features.values, features.dense
    return Shard(index, problem, rows, _digest(*arrays))


def _digest(*arrays: Array) -> str:
    """Hash types, shapes and values. Strides and flags change when Dask moves or spills arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def column_sums(shard: Shard) -> Sums:
    features = shard.problem.examples.scorer.features
    sums = features.column_sums(shard.problem.node_weight)
    return Sums(np.empty(0), shard.rows[: len(sums)], sums)


def centre(shard: Shard, centring: Centring) -> Shard:
    """Centre a shard as all are. It then uses every sparse column that has a mean."""
    problem, (means,) = shard.problem, centring.means
    scorer, features = problem.examples.scorer, problem.examples.scorer.features
    added = np.setdiff1d(np.flatnonzero(means), shard.rows)
    rows = np.insert(shard.rows, features.n_sparse, added)
    features = features._replace(n_sparse=features.n_sparse + len(added))
    problem = dataclasses.replace(
        problem,
        examples=problem.examples._replace(scorer=scorer._replace(features=features)),
        penalty=dataclasses.replace(problem.penalty, intercepts=features.intercept_rows),
    ).centred(centring._replace(means=means[np.newaxis, rows[: features.n_features]]))
    _ = problem.statistics  # Computed now, it is kept for all rounds.
    return Shard(shard.index, problem, rows, shard.digest)


def describe(shard: Shard) -> tuple[str, Statistics]:
    """Return the digest and the statistics, but for those of the features, which `survey` adds."""
    return shard.digest, shard.problem.statistics._replace(column_squares=np.empty(0))


def _ridge_scale(problem: Problem) -> Floats:
    """Return a factor on the ridge of each row of the weights, which is larger for common features.

    Every step moves those, so without it they would never come to rest at a large beta.
    """
    statistics, n_sparse = problem.statistics, problem.examples.scorer.features.n_sparse
    counts = np.full((problem.shape[0], 1), statistics.node_weight / problem.shape[1])
    counts[:n_sparse, 0] = statistics.column_squares[:n_sparse]
    return np.asarray(np.maximum(np.maximum(counts, 1.0) ** 0.25, ridge_scale(problem)))


def survey(shard: Shard) -> Sums:
    """Return the loss at zero weights, and each row's sum of squared features and ridge's scale."""
    problem = shard.open(shard.digest)
    loss = problem.total_loss(np.zeros(problem.shape), problem.beta)
    squares = problem.statistics.column_squares
    squares = np.pad(squares, (0, len(shard.rows) - len(squares)))
    scale = _ridge_scale(problem) * (problem.statistics.n_examples > 0)
    return Sums(np.array([loss]), shard.rows, np.column_stack([squares, scale]))


def take_rows(tables: Floats, rows: Ints) -> Floats:
    return tables.take(rows, axis=1)


def total_loss(shard: Shard, digest: str, tables: Floats, beta: float) -> Sums:
    problem = shard.open(digest)
    return Sums(np.array([problem.total_loss(table.copy(), beta) for table in tables]))


def evaluate(shard: Shard, digest: str, tables: Floats, beta: float) -> Sums:
    loss, expected_cost, gradient = shard.open(digest).evaluate(tables[0].copy(), beta)
    return Sums(np.array([loss, expected_cost]), shard.rows, gradient)


def sweep(
    shard: Shard,
    digest: str,
    tables: Floats,
    before: tuple[Blocks, Sums] | None,
    threshold: float,
    ridge: float,
    has_entropy: bool,
    seed: int,
) -> tuple[Blocks, Sums]:
    """Make a pass from the first table, and compute the loss at the others.

    The value and the descent are computed from the new blocks alone. They are a dual point
    whichever blocks the pass began with, so a lost or repeated task cannot falsify the bound.
    """
    problem = shard.open(digest)
    blocks = before and copy.deepcopy(before[0])
    rng, scale = np.random.default_rng([seed, shard.index]), _ridge_scale(problem)
    state = DualState(problem, rng, 0.0, blocks)
    if has_entropy:
        state.add_entropy()
    within = problem.penalty.clip(tables[0], threshold)
    state.sweep((tables[0] - within) * scale + within, ridge * scale, threshold)
    losses = total_loss(shard, digest, tables[1:], problem.beta).numbers
    numbers = np.array([state.value(), state.stale_gap(), *losses])
    return state.blocks, Sums(numbers, shard.rows, state.descent())
