"""What each solver keeps beside the data, in tables the size of the weights, by measurement."""

from sksoftmargin._core.memory import fits_in_memory, require_memory
from sksoftmargin._objective.base import Objective
from sksoftmargin._solvers.descent.lbfgs import history_length
from sksoftmargin._solvers.dual.state import is_sharp

PROXIMAL_TABLES = 11.3  # of the dual solver, once it has a proximal term


def table_bytes(problem: Objective) -> int:
    return 8 * problem.shape[0] * problem.shape[1]


def peak_bytes(problem: Objective, solver: str) -> float:
    if solver == "online":
        n_tables = 6.2 if problem.loss.is_online_rule else 10.2
    elif solver == "lbfgs" or not problem.is_convex:
        n_tables = 11 + 2 * history_length(problem)
    elif solver == "newton":
        n_tables = 12.3
    elif problem.penalty.l1_ratio:
        n_tables = PROXIMAL_TABLES
    else:
        # Asking whether it is sharp already takes memory for each feature.
        n_tables = 7.5 if fits_in_memory(4.3 * table_bytes(problem)) and is_sharp(problem) else 4.3
    return (n_tables + problem.n_threads - 1) * table_bytes(problem)


def require_room_for_weights(problem: Objective, solver: str = "auto") -> None:
    require_memory(
        peak_bytes(problem, solver),
        f"Training {problem.shape[0]:,} x {problem.shape[1]:,} weights",
        "use fewer features (a frequency cut-off), fewer labels, or solver='online'",
    )
