"""Which solver can train what. The checks of the ``solver`` parameter read this table alone."""

from collections.abc import Callable, Set
from typing import NamedTuple

from sksoftmargin._inference.base import ALL_ABILITIES
from sksoftmargin._objective.losses import Loss


class Solver(NamedTuple):
    trains: Callable[[Loss], bool]
    needs: frozenset[str] = frozenset()  # of the structure's abilities
    streams: bool = False  # It can go on batch by batch.
    max_iter: int = 10_000


def _has_dual(loss: Loss) -> bool:
    return loss.clamps and not loss.is_online_rule


SOLVERS = {
    "auto": Solver(lambda loss: True, streams=True),
    "dual": Solver(_has_dual),
    "newton": Solver(_has_dual, frozenset({"covariance"})),
    "lbfgs": Solver(lambda loss: not loss.is_online_rule, frozenset({"log_partition"})),
    "online": Solver(lambda loss: True, streams=True, max_iter=1000),
}
_MEANING = {"covariance": "exact sums and a cost that adds up", "log_partition": "sums"}


def check_solver(
    name: str, loss: Loss, abilities: Set[str] = ALL_ABILITIES, streams: bool = False
) -> None:
    """Refuse a pairing that cannot work, and name the solvers that can."""

    def objection(name: str) -> str:
        solver = SOLVERS[name]
        if streams and not solver.streams:
            return f"partial_fit cannot use solver={name!r}"
        if not solver.trains(loss):
            return f"solver={name!r} cannot train loss={loss.name!r}"
        for ability in solver.needs - abilities:
            return f"solver={name!r} cannot train with this inference: it needs {_MEANING[ability]}"
        return ""

    if loss.is_expectation and "covariance" not in abilities:
        raise ValueError(
            f"loss={loss.name!r} needs {_MEANING['covariance']}. Use loss='jensen_risk', or on "
            "graphs inference='junction_tree'."
        )
    if reason := objection(name):
        others = [repr(other) for other in SOLVERS if not objection(other)]
        raise ValueError(f"{reason}; use {' or '.join(others)}.")
