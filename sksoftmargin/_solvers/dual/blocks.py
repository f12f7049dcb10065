"""What the dual solver needs of its variables: one distribution over labellings per example."""

from typing import Any, NamedTuple, Protocol, Self

from sksoftmargin._compile.jit import method, routine
from sksoftmargin._compile.spinlock import acquire, release
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.linear import Direction, Weights, add_direction
from sksoftmargin._objective.examples import Examples, Workspace
from sksoftmargin._utils.typing import Floats, Ints


class Blocks(Protocol):
    @property
    def value(self) -> Floats:
        """For each example, a lower bound on E_u[D] + H(u) / beta."""

    @property
    def gap(self) -> Floats:
        """For each example, its share of the duality gap when it was last visited."""

    def with_room(self) -> Self:
        """Return blocks that can take another pass."""


class Ascent(NamedTuple):
    """One thread's hold on the weights, whose table is sum_n weight[n] (phi(gold) - E_u[phi])."""

    weights: Weights
    beta: float
    least_gap: float  # An example whose share of the gap is below this is not worth a step.
    direction: Direction
    lock: Ints  # Shared by the threads; empty if there is only one.


@method
def improve_block(
    blocks: Any, structure: Structure, examples: Examples, work: Workspace, n: int, ascent: Ascent
) -> None:
    """Raise the dual by changing example n's distribution, and move the weights with it."""
    raise NotImplementedError


@method
def prefetch_block(blocks: Any, n: int, start: int, stop: int) -> None:
    """Ask for example n's variables to be brought into the cache."""
    raise NotImplementedError


@method
def block_marginals(
    blocks: Any, structure: Structure, n: int, start: int, nodes: Floats, pairs: Floats
) -> None:
    """Write the marginals of example n, whose first node is ``start``."""
    raise NotImplementedError


# Threads may read stale weights, which only misjudges a step. A lost write would part the weights
# from the marginals for good.
@routine
def move_weights(ascent: Ascent, amount: float) -> None:
    if len(ascent.lock):
        acquire(ascent.lock)
    add_direction(ascent.direction, amount, ascent.weights.table)
    if len(ascent.lock):
        release(ascent.lock)
