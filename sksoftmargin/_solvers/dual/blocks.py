"""What the dual solver needs of its variables: one distribution over labellings per example."""

from typing import Any, NamedTuple, Protocol, Self

from sksoftmargin._compile.jit import kernel, method, routine
from sksoftmargin._compile.spinlock import acquire, release
from sksoftmargin._compile.tables import prefetch_range
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import Parts, add_labelling, fixed_score, scale_parts
from sksoftmargin._inference.direction import Direction, add_direction
from sksoftmargin._inference.linear import Weights, prefetch_features
from sksoftmargin._inference.scorer import add_gradient, fit_buffer, parts_of
from sksoftmargin._objective.examples import Examples, Workspace
from sksoftmargin._objective.problem import Problem
from sksoftmargin._objective.target import Target


class Blocks(Protocol):
    """A form of the dual variables. It also implements the compiled methods below."""

    @property
    def value(self) -> Floats:
        """For each example, a lower bound on E_u[D] + H(u) / beta."""

    @property
    def gap(self) -> Floats:
        """For each example, its share of the duality gap when it was last visited."""

    @property
    def has_entropy(self) -> bool:
        """Whether ``value`` counts the entropy, so that the gap can close at a finite beta."""

    def with_room(self) -> Self:
        """Return blocks that can take another pass."""

    def undecided(self) -> Ints:
        """Return the examples on which a step can be taken without inference."""

    def revalue(self, problem: Problem, old_target: Target, old_beta: float) -> None:
        """Bring ``value`` up to date for another cost or beta."""

    def mix_with_gold(self, problem: Problem, share: float) -> None:
        """Keep ``share`` of each distribution, and put the rest on the gold labelling."""


class Updates(NamedTuple):
    """Per-thread state of the dual updates."""

    weights: Weights  # whose table is sum_n weight[n] (phi(gold) - E_u[phi])
    beta: float
    infers: bool
    least_gap: float  # An example whose share of the gap is below this is not worth a step.
    direction: Direction
    lock: Ints  # Shared by the threads; empty if there is only one.


@method
def improve_block(
    blocks: Any, examples: Examples, work: Workspace, n: int, updates: Updates
) -> None:
    """Raise the dual by changing example n's distribution, and move the weights with it."""
    raise NotImplementedError


@method
def prefetch_block(blocks: Any, examples: Examples, n: int) -> None:
    """Ask for example n's variables to be brought into the cache."""


@method
def block_marginals(blocks: Any, examples: Examples, n: int, marginals: Parts) -> None:
    """Write the marginals of example n."""
    raise NotImplementedError


# Threads may read stale weights, which only misjudges a step. A lost write would part the weights
# from the marginals for good.
@routine
def move_weights(updates: Updates, amount: float) -> None:
    if len(updates.lock):
        acquire(updates.lock)
    add_direction(updates.direction, amount, updates.weights.table)
    if len(updates.lock):
        release(updates.lock)


@kernel
def improve_blocks(
    examples: Examples, work: Workspace, indices: Ints, blocks: Any, updates: Updates
) -> None:
    features, offsets, last = examples.scorer.features, examples.scorer.offsets, len(indices) - 1
    for i, n in enumerate(indices):
        # The order is random, so an example's data is fetched while those before it are worked on.
        after, after_that = indices[min(i + 1, last)], indices[min(i + 2, last)]
        prefetch_range(features.indptr, offsets[after_that], offsets[after_that + 1] + 1)
        prefetch_range(examples.target.observed, offsets[after], offsets[after + 1])
        prefetch_features(features, offsets[after], offsets[after + 1])
        prefetch_block(blocks, examples, after)
        improve_block(blocks, examples, work, n, updates)


# parts = u - gold's indicators
@routine
def _residual(examples: Examples, n: int, blocks: Any, parts: Parts) -> None:
    block_marginals(blocks, examples, n, parts)
    gold = examples.target.gold[examples.scorer.offsets[n] : examples.scorer.offsets[n + 1]]
    add_labelling(examples.structure, n, gold, -1.0, parts)


# table += weight[n] (phi(gold) - E_u[phi])
@kernel
def add_descent(
    examples: Examples, work: Workspace, indices: Ints, blocks: Any, table: Floats
) -> None:
    for n in indices:
        parts = fit_buffer(examples.scorer, n, work.marginals)
        _residual(examples, n, blocks, parts)
        scale_parts(parts, -examples.weight[n])
        add_gradient(examples.scorer, n, parts, table)


# values[n] += E_u[fixed score] - gold's fixed score
@kernel
def add_fixed_scores(
    examples: Examples, work: Workspace, indices: Ints, blocks: Any, values: Floats
) -> None:
    for n in indices:
        parts = fit_buffer(examples.scorer, n, work.marginals)
        _residual(examples, n, blocks, parts)
        values[n] += fixed_score(examples.structure, n, parts)


# stacked[n] = the marginals of blocks[n]
@kernel
def write_marginals(
    examples: Examples, work: Workspace, indices: Ints, blocks: Any, stacked: Parts
) -> None:
    for n in indices:
        block_marginals(blocks, examples, n, parts_of(examples.scorer, n, stacked))
