import contextlib
import uuid

import dask
import distributed
import pytest
from dask.delayed import Delayed

from sksoftmargin.distributed import _cluster


class Inline:
    """Runs the same graphs at once in this thread, many times faster than a cluster."""

    def start(self, tasks):
        return [self.send(value) for value in self.fetch(tasks)]

    def send(self, value):
        key = uuid.uuid4().hex
        return Delayed(key, {key: (lambda: value,)})

    def fetch(self, futures):
        return dask.compute(futures, scheduler="synchronous", optimize_graph=False)[0]


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(_cluster, "connect", lambda *_: contextlib.nullcontext(Inline()))


def _client(n_workers=2, scheduler=(), **how):
    cluster = distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs=dict(scheduler, dashboard=False),
        **how,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    """Two workers on threads of this process, which share its compiled kernels."""
    yield from _client(processes=False)


@pytest.fixture
def processes():
    """Two worker processes, which are started again if they die."""
    yield from _client(processes=True)


@pytest.fixture
def make_client():
    with contextlib.ExitStack() as stack:
        yield lambda **how: stack.enter_context(contextlib.contextmanager(_client)(**how))
