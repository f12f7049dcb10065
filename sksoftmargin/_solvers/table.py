"""The table of solvers. Fitting, ``solver="auto"`` and the checks know them only from here."""

from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from sksoftmargin._core.memory import fits_in_memory, require_memory
from sksoftmargin._inference.base import ALL_ABILITIES
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.losses import Loss
from sksoftmargin._solvers import online
from sksoftmargin._solvers.descent import bundle, solvers
from sksoftmargin._solvers.dual import solver as dual
from sksoftmargin._solvers.race import Entrant, race
from sksoftmargin._solvers.run import Progress, Run

# Beyond this many bytes of marginals, "auto" prefers solvers that keep nothing per example.
_MAX_BLOCK_BYTES = 1e9
# Up to this many multiplications, Newton's method is over before another could be judged. It also
# gives weighted examples the very result of repeated ones.
_SMALL_WORK = 1e9
_MODEL_TABLES = 1.2  # the peak memory, if l1 leaves the solver next to no features
_MEANING = {"covariance": "exact marginals and a cost that adds up", "log_partition": "marginals"}


def _has_dual(loss: Loss) -> bool:
    return loss.clamps and not loss.is_online_rule


class Solver(NamedTuple):
    steps: Callable[[Run], Iterator[Progress]]  # It pauses after each pass, and ends if stuck.
    n_tables: Callable[[Objective], float]  # its peak memory, in tables like the weights
    work: Callable[[Run], float] | None = None  # a guess at a whole fit's, if "auto" may try it
    trains: Callable[[Loss], bool] = _has_dual
    needs: frozenset[str] = frozenset()  # of the structure's abilities
    needs_convexity: bool = True  # Without it, `solve` uses L-BFGS or the concave-convex procedure.
    keeps_marginals: bool = True  # of all examples
    streams: bool = False  # It can go on batch by batch.
    max_iter: int = 10_000


def _race_the_others(run: Run) -> Iterator[Progress]:
    problem = run.problem
    if bundle.suits(problem):
        bundle.descend_on_hinge(problem, run.monitor)
    blocks = dual.block_bytes(run)
    has_room = blocks <= _MAX_BLOCK_BYTES and fits_in_memory(blocks + _peak_bytes(problem, "dual"))
    guesses = {
        name: solver.work(run)
        for name, solver in SOLVERS.items()
        if solver.work and solver.needs <= problem.statistics.abilities
        if (has_room or not solver.keeps_marginals) and fits_in_memory(_peak_bytes(problem, name))
    }
    if not guesses:
        require_room_for_weights(problem, "lbfgs")
    if guesses.get("newton", 2 * _SMALL_WORK) <= _SMALL_WORK:
        guesses = dict.fromkeys(guesses, 10 * _SMALL_WORK) | {"newton": guesses["newton"]}
    entrants = [Entrant(SOLVERS[name].steps(run), guess) for name, guess in guesses.items()]
    race(entrants, run.monitor)
    return iter(())


SOLVERS: dict[str, Solver] = {
    "auto": Solver(_race_the_others, dual.n_tables, trains=lambda loss: True, streams=True),
    "dual": Solver(dual.steps, dual.n_tables, dual.work),
    "newton": Solver(
        solvers.newton, lambda problem: 12.3, solvers.newton_work, needs=frozenset({"covariance"})
    ),
    "lbfgs": Solver(
        solvers.lbfgs,
        solvers.lbfgs_tables,
        solvers.lbfgs_work,
        trains=lambda loss: not loss.is_online_rule,
        needs=frozenset({"log_partition"}),
        keeps_marginals=False,
    ),
    "online": Solver(
        online.steps,
        lambda problem: 6.2 if problem.loss.is_online_rule else 10.2,
        trains=lambda loss: True,
        needs_convexity=False,
        streams=True,
        max_iter=1000,
    ),
}


def run_solver(name: str, run: Run) -> None:
    for _ in SOLVERS[name].steps(run):
        pass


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
            return f"solver={name!r} needs {_MEANING[ability]}, which this inference cannot give"
        return ""

    if loss.is_expectation and "covariance" not in abilities:
        raise ValueError(
            f"loss={loss.name!r} needs {_MEANING['covariance']}. Use loss='jensen_risk', or on "
            "graphs inference='junction_tree'."
        )
    if reason := objection(name):
        others = [repr(other) for other in SOLVERS if not objection(other)]
        raise ValueError(f"{reason}; use {' or '.join(others)}.")


def _peak_bytes(problem: Objective, name: str) -> float:
    name = "lbfgs" if SOLVERS[name].needs_convexity and not problem.is_convex else name
    return (SOLVERS[name].n_tables(problem) + problem.n_threads - 1) * problem.table_bytes


def require_room_for_weights(problem: Objective, solver: str | None = "auto") -> None:
    """Refuse a problem that is too large for this solver or, with None, for any."""
    require_memory(
        _MODEL_TABLES * problem.table_bytes if solver is None else _peak_bytes(problem, solver),
        f"Training {problem.shape[0]:,} x {problem.shape[1]:,} weights",
        "use fewer features (a frequency cut-off), fewer labels, or solver='online'",
    )
