"""The few things that a fit asks of Dask."""

import contextlib
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from dask.delayed import Delayed, delayed
from distributed import (
    Client,
    Future,
    KilledWorker,
    LocalCluster,
    futures_of,
    get_client,
    get_worker,
    worker_client,
)

_FAN_IN = 8
_RETRY_DELAYS = 1, 2, 4  # in seconds


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """Return a call that a worker will make, with the results of any tasks in the arguments."""
    call: Delayed = delayed(function, pure=False)(*arguments)
    return call


def reduce(combine: Callable[[list[Any]], Any], tasks: list[Any]) -> Delayed:
    """Combine results in a tree, in their order, so that no worker needs many at once."""
    level = [task(combine, tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    return level[0] if len(level) == 1 else reduce(combine, level)


class Cluster:
    """A client, and the futures that one fit has made."""

    def __init__(self, client: Client) -> None:
        self._client: Any = client
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()

    def start(self, tasks: list[Any]) -> list[Any]:
        """Run tasks as one graph, so that Dask frees whatever lies between them when it can."""
        futures = list(self._client.compute(tasks))
        self._futures.update(futures)
        return futures

    def send(self, value: object) -> Any:
        """Put a value on one worker. Dask cannot make it again, nor anything made from it."""
        while True:
            try:
                (future,) = self._client.scatter([value], hash=False)
            except TimeoutError:
                continue  # Every worker is gone or paused. Wait for one, as tasks do.
            except KeyError as error:  # The scheduler no longer knows the worker that it chose.
                raise ConnectionError("A worker was lost as it received data.") from error
            self._futures.add(future)
            return future

    def fetch(self, futures: Any) -> Any:
        """Wait for the results of futures.

        Dask gives up a task that was assigned to a few workers which then died. That happens to
        harmless tasks too, when a machine with several workers is lost, so they get more tries.
        """
        for delay in _RETRY_DELAYS:
            with contextlib.suppress(KilledWorker):
                return self._client.gather(futures)
            failed = [future for future in self._futures if future.status == "error"]
            # After the retry has begun, the client trips over tasks for which it has no future.
            with contextlib.suppress(KeyError):
                self._client.retry(failed)
            time.sleep(delay)
        return self._client.gather(futures)

    def release(self) -> None:
        """Free the workers' memory now: a traceback may keep the futures alive for long."""
        for future in list(self._futures):
            future.release()


@contextlib.contextmanager
def connect(client: Client | None, shards: Any) -> Iterator[Cluster]:
    """Use the given client, that of the shards, the current one, or else a new local one."""
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    with contextlib.ExitStack() as stack:
        if _is_on_worker():
            stack.enter_context(worker_client())  # It frees the thread, which the rounds need.
        owners = [future.client for future in futures_of(shards) if isinstance(future, Future)]
        cluster = Cluster(client or next(iter(owners), None) or _current_client(stack))
        stack.callback(cluster.release)
        yield cluster


def _is_on_worker() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


def _current_client(stack: contextlib.ExitStack) -> Client:
    with contextlib.suppress(ValueError):
        return get_client()
    # The kernels release the GIL, and threads need no `if __name__ == "__main__"` in a script.
    local = LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    client: Client = stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
    return client
