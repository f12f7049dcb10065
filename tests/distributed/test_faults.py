import os
import pickle
import signal
import threading
import time

import dask
import distributed
import numpy as np
import pytest
from distributed import Status
from sklearn.exceptions import ConvergenceWarning

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.distributed import fit_sharded
from sksoftmargin.distributed._cluster import Cluster
from sksoftmargin.distributed._shard import _digest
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
    """Wait until all nannies know that their worker runs. One killed earlier is not restarted."""
    for _ in range(1200):
        nannies = {
            nanny.worker_address: nanny
            for nanny in client.cluster.workers.values()
            if nanny.pid not in {None, *KILLED} and nanny.process.status == Status.running
        }
        if (
            len(nannies) == len(client.cluster.workers)
            and nannies.keys() == client.has_what().keys()
        ):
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


def test_the_digest_sees_values_and_not_how_they_are_stored():
    table = np.arange(6.0).reshape(2, 3)
    for array in table, np.empty((5, 0)), table[0, :0]:
        moved = distributed.protocol.deserialize(*distributed.protocol.serialize(array))
        twins = moved, pickle.loads(pickle.dumps(array)), np.asfortranarray(array)
        assert {_digest(twin) for twin in twins} == {_digest(array)}
    empty = np.lib.stride_tricks.as_strided(table, (5, 0), (24, 8))
    assert _digest(empty) == _digest(np.empty((5, 0)))
    others = table, table + 1e-9, table.reshape(3, 2), table.view(np.int64), empty, empty.T
    assert len(set(map(_digest, others))) == len(others)


@pytest.mark.slow
@pytest.mark.parametrize("spills", [False, True])
def test_workers_may_die_at_any_time(make_client, tmp_path, spills):
    """With no failure allowed, Dask gives up tasks as it does when many workers die at once."""
    target = 1e-9 if spills else False
    limits = {"target": target, "spill": False, "pause": False, "terminate": False}
    with dask.config.set({f"distributed.worker.memory.{k}": v for k, v in limits.items()}):
        client = make_client(
            n_workers=3,
            memory_limit="1GB",
            local_directory=tmp_path,
            scheduler={"allowed_failures": 0},
        )
        alone = ChainSoftmaxMarginTagger(C=0.1).fit(X, y)
        for seed in range(3):
            rng = np.random.default_rng([seed, spills])
            with pytest.MonkeyPatch.context() as patch:
                calls = set(rng.choice(np.arange(1, 7), 2).tolist())
                made = before_call(patch, "fetch", calls, lambda: kill_the_fullest_worker(client))
                model = ChainSoftmaxMarginTagger(C=0.1, random_state=seed)
                fit_sharded(model, cut(X, y, *range(10, 60, 10)), client=client)
            assert len(made) >= max(calls)
            assert_same_optimum(model, alone)
        running_workers(client)
        held = client.scatter(np.ones(1000), broadcast=True, hash=False)
        spilled = client.run(lambda dask_worker: len(getattr(dask_worker.data, "slow", ())))
        assert held.done() and any(spilled.values()) == spills


@pytest.mark.slow
def test_a_fit_waits_for_a_worker_when_none_is_left(make_client, monkeypatch):
    with dask.config.set({"distributed.comm.timeouts.connect": 0.3}):
        client = make_client(n_workers=1, processes=False)

    def replace_the_worker():
        client.cluster.scale(0)
        while client.nthreads():
            time.sleep(0.01)
        threading.Timer(5, client.cluster.scale, [1]).start()

    before_call(monkeypatch, "send", {3}, replace_the_worker)
    model = fit_sharded(ChainSoftmaxMarginTagger(C=0.1), cut(X, y, 30), client=client)
    assert_same_optimum(model, ChainSoftmaxMarginTagger(C=0.1).fit(X, y))


def test_a_fit_may_run_inside_a_task_that_holds_the_only_thread(make_client):
    def fit(passes_client):
        client = distributed.get_client() if passes_client else None
        return fit_sharded(ChainSoftmaxMarginTagger(C=0.01), cut(X, y, 30), client=client)

    client = make_client(n_workers=1, processes=False)
    alone = ChainSoftmaxMarginTagger(C=0.01).fit(X, y)
    for passes_client in False, True:
        assert_same_optimum(client.submit(fit, passes_client).result(timeout=300), alone)


@pytest.mark.slow
def test_a_shard_that_cannot_be_made_again_is_an_error(processes, monkeypatch):
    before_call(monkeypatch, "send", {3}, lambda: kill_the_fullest_worker(processes))
    shards = [dask.delayed(lambda: dicts(seed=None))() for _ in range(2)]
    with pytest.raises(ValueError, match="came out differently"):
        fit_sharded(ChainSoftmaxMarginTagger(), shards, client=processes)


@pytest.mark.slow
def test_scattered_data_that_is_lost_is_an_error(processes, monkeypatch):
    def kill_all():  # The shard may have been built away from its data.
        for nanny in running_workers(processes).values():
            KILLED.append(nanny.pid)
            os.kill(nanny.pid, signal.SIGTERM)

    running_workers(processes)
    before_call(monkeypatch, "send", {3}, kill_all)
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
