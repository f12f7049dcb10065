import os
import signal
import time

import dask
import numpy as np
import pytest
from distributed import Status
from sklearn.exceptions import ConvergenceWarning

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.distributed import fit_sharded
from sksoftmargin.distributed._cluster import Cluster
from tests.distributed.corpus import assert_same_optimum, cut, dicts, objective

X, y = dicts()
KILLED = []


def before_call(monkeypatch, method, calls, action):
    """Do something before some of the calls of a method of ``Cluster``."""
    original, made = getattr(Cluster, method), []

    def call(*arguments):
        made.append(None)
        if len(made) in calls:
            action()
        return original(*arguments)

    monkeypatch.setattr(Cluster, method, call)
    return made


def running_workers(client):
    """Wait until both nannies know that their worker runs. One killed earlier is not restarted."""
    for _ in range(1200):
        nannies = {
            nanny.worker_address: nanny
            for nanny in client.cluster.workers.values()
            if nanny.pid not in {None, *KILLED} and nanny.process.status == Status.running
        }
        if len(nannies) == 2 and nannies.keys() == client.has_what().keys():
            return nannies
        time.sleep(0.1)
    pytest.fail("A worker did not start.")


def kill_the_fullest_worker(client):
    nannies, keys = running_workers(client), client.has_what()
    address = max(keys, key=lambda worker: sum("build" in str(key) for key in keys[worker]))
    KILLED.append(nannies[address].pid)
    os.kill(KILLED[-1], signal.SIGTERM)


def keys_once_settled(client, expected):
    """Futures are released in the background."""
    for _ in range(1000):
        if (
            keys := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        ) <= expected:
            break
        time.sleep(0.01)
    return keys


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "calls", "parameters"),
    [
        ("fetch", {8}, {}),
        ("send", {4, 12}, {"beta": np.inf, "tol": 0.01}),
        ("start", {2, 9}, {"solver": "lbfgs"}),
        ("fetch", {1, 5, 6}, {"l1_ratio": 0.5}),
    ],
)
def test_a_dead_worker_costs_only_time(processes, monkeypatch, method, calls, parameters):
    made = before_call(monkeypatch, method, calls, lambda: kill_the_fullest_worker(processes))
    model = ChainSoftmaxMarginTagger(C=0.1, random_state=0, **parameters)
    fit_sharded(model, cut(X, y, 15, 30, 45), client=processes)
    assert len(made) > max(calls)
    assert_same_optimum(model, ChainSoftmaxMarginTagger(**model.get_params()).fit(X, y))
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)


@pytest.mark.slow
def test_a_shard_that_cannot_be_made_again_is_an_error(processes, monkeypatch):
    before_call(monkeypatch, "send", {3}, lambda: kill_the_fullest_worker(processes))
    shards = [dask.delayed(lambda: dicts(seed=None))() for _ in range(2)]
    with pytest.raises(ValueError, match="came out differently"):
        fit_sharded(ChainSoftmaxMarginTagger(), shards, client=processes)


@pytest.mark.slow
def test_scattered_data_that_is_lost_is_an_error(processes, monkeypatch):
    running_workers(processes)
    before_call(monkeypatch, "send", {3}, lambda: kill_the_fullest_worker(processes))
    with pytest.raises(RuntimeError, match="scattered"):
        fit_sharded(ChainSoftmaxMarginTagger(), processes.scatter([(X, y)], hash=False))


@pytest.mark.parametrize("call", [1, 2, 5])
def test_an_interrupt_frees_the_cluster_and_leaves_the_estimator(client, monkeypatch, call):
    def interrupt():
        raise KeyboardInterrupt

    model = ChainSoftmaxMarginTagger().fit(X[:9], y[:9])
    before = dict(vars(model))
    before_call(monkeypatch, "fetch", {call}, interrupt)
    with pytest.raises(KeyboardInterrupt) as _traceback_stays_alive:
        fit_sharded(model, cut(X, y, 30), client=client)
    assert keys_once_settled(client, 0) == 0
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def test_the_scheduler_forgets_earlier_rounds(client, monkeypatch):
    counts = []

    def count():
        counts.append(keys_once_settled(client, counts[0] if counts else np.inf))

    before_call(monkeypatch, "send", {3, 8}, count)
    with pytest.warns(ConvergenceWarning):
        fit_sharded(ChainSoftmaxMarginTagger(max_iter=8), cut(X, y, 30), client=client)
    assert counts[1] <= counts[0]
