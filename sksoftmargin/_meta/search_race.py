"""The default search, which spends its time on the contenders.

It is successive halving (Jamieson and Talwalkar, 2016), with folds and tolerance as the resource.
Within a round, any neighbour of the leader in the grid that has not been tried joins in.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._meta.search_grid import Cell, DefaultGrid
from sksoftmargin._meta.search_trials import Outcome, Trials, by_name


class _Round(NamedTuple):
    n_folds: int | None  # None is all
    tol: float
    share_kept: float  # of the first candidates


# At a tol of 0.2, warm starts stopped up to 8 points short, and were hardly quicker. Keeping
# twice as many candidates, or starting with two folds, chose no better.
_ROUNDS = _Round(1, 0.05, 1 / 5), _Round(2, 0.02, 1 / 10), _Round(None, 0.02, 0)
# A score is level with the best within this many standard errors, or this share of its size.
_LEVEL_ERRORS, _LEVEL_SHARE = 0.5, 1e-3


class Race:
    """Holds each candidate's outcomes on the first folds, and how many rounds it has run."""

    def __init__(self, trials: Trials, grid: DefaultGrid) -> None:
        self._trials, self._search, self._grid = trials, trials.search, grid
        self._outcomes: dict[Cell, list[Outcome]] = {}
        self._tols: dict[Cell, float] = {}
        self._rounds: dict[Cell, int] = {}

    def run(self, context: Any, format_results: Any) -> dict[str, Any]:
        """Return the ``cv_results_``, by way of the function that ``BaseSearchCV`` has for them."""
        alive, n_splits = self._grid.cells(), len(self._trials.splits)
        n_first = len(alive)
        for number, (n_folds, tol, share_kept) in enumerate(_ROUNDS, 1):
            entrants, alive = alive, []
            while entrants:
                self._rounds |= dict.fromkeys(entrants, number)
                self._evaluate(entrants, min(n_folds or n_splits, n_splits), tol, context)
                alive += entrants
                rankings = {name: self._rank(alive, name) for name in self._deciding_metrics()}
                wanted = [cell for name in rankings for cell in self._next(rankings[name], name)]
                entrants = [cell for cell in dict.fromkeys(wanted) if cell not in self._outcomes]
            n_kept = max(math.ceil(share_kept * n_first), 2)
            kept = [cell for each in rankings.values() for cell in _contenders(each)[:n_kept]]
            alive = [cell for cell in alive if cell in kept] or alive
            for name, ranking in rankings.items():
                if ranking and self._search.verbose > 0:
                    print(f"Best {name} in round {number}: {self._grid.params(ranking[0])}")
        return self._results(format_results)

    def _evaluate(self, cells: list[Cell], n_folds: int, tol: float, context: Any) -> None:
        """Bring candidates to so many folds, and fit again those that were fitted more roughly."""
        if self._search.verbose > 0:
            print(
                f"Fitting {n_folds} of {len(self._trials.splits)} folds for each of {len(cells)} "
                f"candidates, to a tolerance of {tol}"
            )
        candidates, folds = [], []
        for cell in cells:
            own = max(tol, self._grid.own_tol(cell))
            if self._tols.get(cell) != own:
                self._outcomes[cell], self._tols[cell] = [], own
            candidates.append(self._grid.params(cell) | {f"{self._grid.prefix}tol": own})
            folds.append(range(len(self._outcomes[cell]), n_folds))
        for cell, outcomes in zip(cells, self._trials.run(candidates, folds, context, races=True)):
            self._outcomes[cell] += outcomes

    def _metrics(self) -> list[str]:
        return self._trials.scorer_names or ["score"]

    def _deciding_metrics(self) -> list[str]:
        metrics = self._metrics()
        return [self._search.refit] if self._search.refit in metrics else metrics

    def _scores(self, cell: Cell, metric: str) -> Floats:
        return np.array(
            [
                np.nan if each.fit_error else by_name(each.test_scores, [metric])[metric]
                for each in self._outcomes[cell]
            ],
            float,
        )

    def _rank(self, cells: list[Cell], metric: str) -> list[Cell]:
        """Order the candidates of one round that have scores, with the one to choose first."""
        table = np.array([self._scores(cell, metric) for cell in cells])
        table = table[:, np.isfinite(table).any(axis=0)]  # Ignore a fold on which all failed.
        scores = {cell: row for cell, row in zip(cells, table) if np.isfinite(row).all()}
        if not table.size or not scores:
            return []
        # Among equals the middle of the grid wins, so that a plateau is not walked to its end.
        order = sorted(scores, key=lambda cell: (-_mean(scores[cell]), _off_centre(cell)))
        # Down to the usual values, a lower beta or C is quicker and has better probabilities.
        level = [cell for cell in order if _is_level(scores[cell], scores[order[0]])]
        is_first = table.shape[1] == 1  # On tiny features, C must first climb by tiny gains.
        leader = min(level, key=lambda cell: (max(cell.beta, 1), is_first or max(cell.step, 0)))
        return [leader, *(cell for cell in order if cell != leader)]

    def _next(self, ranking: list[Cell], metric: str) -> list[Cell]:
        """Return the leader's neighbours, and those further out if C has made no difference."""
        if not ranking:
            return []
        leader = ranking[0]
        row = sorted(cell for cell in self._outcomes if cell._replace(step=leader.step) == leader)
        means = {_mean(self._scores(cell, metric)) if cell in ranking else None for cell in row}
        ends = [row[0], row[-1]] if len(means) == 1 else []
        along_C = [cell for each in (leader, *ends) for cell in self._grid.along_C(each)]
        return along_C + self._grid.along_beta(leader)

    def _results(self, format_results: Any) -> dict[str, Any]:
        cells, n_splits = list(self._outcomes), len(self._trials.splits)
        n_folds = np.array([len(own) for own in self._outcomes.values()])
        padded = []  # scikit-learn formats full rows only, so the scores are corrected below.
        for row in self._trials.report(list(self._outcomes.values())):
            times = {key: np.mean([x[key] for x in row]) for key in ("fit_time", "score_time")}
            padded += row + [row[0] | times] * (n_splits - len(row))
        more = {"n_folds": n_folds, "tol": [self._tols[cell] for cell in cells]}
        candidates = list(map(self._grid.params, cells))
        results: dict[str, Any] = format_results(candidates, n_splits, padded, more)
        winner = cells.index(self._final_order(self._deciding_metrics()[0])[0])
        for metric in self._metrics():
            order = self._final_order(metric)
            results[f"rank_test_{metric}"] = np.array([order.index(c) + 1 for c in cells], np.int32)
            for part in ("test", "train") if self._search.return_train_score else ("test",):
                _correct_for_missing_folds(results, f"{part}_{metric}", n_folds, winner)
        return results

    def _final_order(self, metric: str) -> list[Cell]:
        order = []
        for number in sorted(set(self._rounds.values()), reverse=True):
            cells = [cell for cell, own in self._rounds.items() if own == number]
            order += self._rank(cells, metric) + cells
        return list(dict.fromkeys(order))


def _mean(scores: Floats) -> float:
    """Leave out the folds that failed, and the round-off that would break a tie."""
    return float(f"{np.mean(scores[np.isfinite(scores)]):.12g}")


def _off_centre(cell: Cell) -> tuple[int, float, Cell]:
    return abs(cell.step), abs(math.log(cell.beta)), cell


def _is_level(scores: Floats, best: Floats) -> bool:
    behind = best - scores
    error = behind.std() / math.sqrt(max(len(behind) - 1, 1))
    return bool(behind.mean() <= max(_LEVEL_ERRORS * error, _LEVEL_SHARE * abs(best.mean())))


def _contenders(ranking: list[Cell]) -> list[Cell]:
    """Drop beta=inf, which is by far the slowest, unless it leads or is the only beta."""
    if all(cell.beta == math.inf for cell in ranking):
        return ranking
    return ranking[:1] + [cell for cell in ranking[1:] if cell.beta < math.inf]


def _correct_for_missing_folds(results: Any, name: str, n_folds: Ints, winner: int) -> None:
    """Blank the folds that a candidate has not run, and estimate its mean from the winner's.

    Folds differ more than candidates do, so plain means over different folds could not be compared.
    """
    columns = [results[f"split{number}_{name}"] for number in range(n_folds[winner])]
    scores, has_run = np.transpose(columns), np.arange(len(columns)) < n_folds[:, np.newaxis]
    with np.errstate(invalid="ignore"):  # An error_score may be infinite.
        estimates = scores[winner].mean() + np.mean(scores - scores[winner], axis=1, where=has_run)
        results[f"std_{name}"] = np.std(scores, axis=1, where=has_run)
    np.copyto(results[f"mean_{name}"], estimates, where=n_folds < len(columns))
    for number, column in enumerate(columns):
        column[n_folds <= number] = np.nan
