"""Running kernels over examples, on threads and in pieces short enough for Ctrl-C."""

import numbers
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count

from sksoftmargin._core.typing import Floats, Ints

Result = TypeVar("Result")

# In multiplications: a few hundredths of a second, and what is worth starting a thread for.
_WORK_PER_CALL = 1e8
_WORK_PER_THREAD = 2e6


def count_threads(n_jobs: Any) -> int:
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(1, cpu_count() + 1 + int(n_jobs))


def useful_threads(n_threads: int, work: float) -> int:
    return max(1, min(n_threads, int(work / _WORK_PER_THREAD)))


def split_by_work(indices: Ints, work: Floats, n_parts: int) -> list[Ints]:
    """Cut ``indices`` into consecutive parts of about equal ``work[indices]``."""
    if n_parts <= 1:
        return [indices]
    done = np.cumsum(work[indices])
    return np.split(indices, np.searchsorted(done, done[-1] * np.arange(1, n_parts) / n_parts))


def map_threads(function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """Like `map`, with a thread for each call."""
    if len(arguments[0]) == 1:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(len(arguments[0])) as pool:
        return list(pool.map(function, *arguments))


def run_shares(task: Callable[[int, Ints], object], shares: Sequence[Ints], work: Floats) -> None:
    """Call ``task(thread, indices)`` on pieces of each share, with one thread for each share.

    The threads last for this call only, so that none is missing after a fork.
    """
    cancelled = threading.Event()

    def run(thread: int) -> None:
        share = shares[thread]
        for piece in split_by_work(share, work, 1 + int(work[share].sum() / _WORK_PER_CALL)):
            if len(piece) and not cancelled.is_set():
                task(thread, piece)

    if len(shares) == 1:
        return run(0)
    with ThreadPoolExecutor(len(shares) - 1) as pool:
        try:
            others = [pool.submit(run, thread) for thread in range(1, len(shares))]
            run(0)
            for other in others:
                other.result()
        finally:
            cancelled.set()
