"""Letting solvers take turns, by how soon each looks like closing the gap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._solvers.run import Progress

# Once a solver has done the work that was guessed, its extrapolation counts within these multiples
# of that work. So one that stalls is left, and one that keeps promising cannot shut out the rest.
_LEAST_LEFT, _MOST_LEFT = 0.25, 2.0
# A solver keeps its turn until another looks this many times quicker.
_LOYALTY = 1.5


def work_left(progress: list[Progress], target: float) -> float:
    """Extrapolate the fall of the gap over the later half of the steps."""
    middle = len(progress) // 2
    before, now = (min(each.gap for each in progress[:stop]) for stop in (middle, None))
    if now <= target:
        return 0.0
    if now >= before or target <= 0:
        return math.inf
    spent = progress[-1].work - progress[middle - 1].work
    return spent * math.log(now / target) / math.log(before / now)


@dataclass
class Entrant:
    steps: Iterator[Progress]  # It ends when the solver can get no further.
    guess: float  # of the work of a whole fit
    progress: list[Progress] = field(default_factory=list)
    left: float = field(init=False)

    def __post_init__(self) -> None:
        self.left = self.guess

    def step(self, monitor: Monitor) -> None:
        progress = next(self.steps, None)
        if progress is None:
            self.left = math.inf
            return
        self.progress.append(progress)
        spent, count = progress.work, len(self.progress)
        if count >= 4 and count % (1 + count // 50) == 0:
            left = work_left(self.progress, monitor.target)
            most = self.guess if spent < self.guess else _MOST_LEFT * spent
            self.left = min(max(left, _LEAST_LEFT * spent), most)


def race(entrants: list[Entrant], monitor: Monitor) -> None:
    """Run until the monitor is done or no solver can get further. They share their best results."""
    leader = min(entrants, key=lambda each: each.left)
    while not monitor.is_done and leader.left < math.inf:
        leader.step(monitor)
        best = min(entrants, key=lambda each: each.left)
        leader = best if _LOYALTY * best.left < leader.left else leader
