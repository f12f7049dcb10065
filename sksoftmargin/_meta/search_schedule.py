"""Running the tasks of GridSearchCV in an order that lets them share work.

GridSearchCV gives joblib one task for each candidate and fold, which splits the data, fits and
scores. The backend here collects those tasks, and passes them on to the user's own backend with
the tasks of one path and fold as one job. All else is left to scikit-learn.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
from joblib.parallel import ParallelBackendBase
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from sksoftmargin._meta.search_path import Path

Task = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]  # as joblib.delayed makes them


@contextlib.contextmanager
def scheduled_by_path(
    paths: list[list[int]], n_jobs: int | None, pre_dispatch: int | str
) -> Iterator[None]:
    """Take over the next ``Parallel``, which must dispatch all of its tasks at once."""
    run = functools.partial(_run_tasks, paths=paths, n_jobs=n_jobs, pre_dispatch=pre_dispatch)
    with contextlib.ExitStack() as stack:
        stack.enter_context(joblib.parallel_config(_Collector(run, on_chosen=stack.close)))
        yield


class _Collector(ParallelBackendBase):
    """Holds tasks back until the first result is asked for, and then runs them all."""

    supports_sharedmem = True  # Whether it does is up to the backend that they are passed on to.

    def __init__(self, run: Callable[[list[Task]], list[Any]], on_chosen: Callable[[], None]):
        super().__init__()
        self._run, self._on_chosen = run, on_chosen
        self._tasks: list[Task] = []
        self._results: list[Any] = []

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return 2  # With one, joblib would run the tasks itself.

    def configure(self, *arguments: Any, **options: Any) -> Any:
        self._on_chosen()
        return super().configure(*arguments, **options)

    def submit(self, batch: Any, callback: Callable[[Any], None]) -> Any:
        start = len(self._tasks)
        self._tasks += batch.items

        def get() -> list[Any]:
            self._results = self._results or self._run(self._tasks)
            results = self._results[start : start + len(batch)]
            callback(results)
            return results

        return SimpleNamespace(get=get)

    apply_async = submit  # its name before joblib 1.5


def _run_tasks(
    tasks: list[Task], paths: list[list[int]], n_jobs: int | None, pre_dispatch: int | str
) -> list[Any]:
    """Return the results of tasks that come candidate by candidate, and in each fold by fold."""
    by_candidate = np.arange(len(tasks)).reshape(sum(map(len, paths)), -1)
    jobs = [fold for path in paths for fold in by_candidate[path].T]
    n_pieces = max(joblib.effective_n_jobs(n_jobs) // len(jobs), 1)  # Leave no worker idle.
    jobs = [piece for job in jobs for piece in np.array_split(job, min(n_pieces, len(job)))]
    walks = Parallel(n_jobs=n_jobs, pre_dispatch=pre_dispatch)(
        delayed(_walk)([tasks[index] for index in job]) for job in jobs
    )
    results = {index: result for job, walk in zip(jobs, walks) for index, result in zip(job, walk)}
    return [results[index] for index in range(len(tasks))]


def _walk(tasks: list[Task]) -> list[Any]:
    path = Path()
    # The tasks outlive their turn, so their own estimators stay unfitted and small.
    return [
        fit_and_score(path.join(clone(estimator)), *data, **options)
        for fit_and_score, (estimator, *data), options in tasks
    ]
