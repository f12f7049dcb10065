"""Measure fit_sharded on two worker processes, and fit on a generator.

    python examples/benchmarks/shards.py [rounds] [hard] [large] [generator]

All of it takes about five minutes. Memory is resident memory, which needs Linux or macOS.
"""

import argparse
import contextlib
import resource
import sys
import tracemalloc

import dask
import numpy as np
import scipy.sparse as sp
import workloads
from dask.distributed import Client, LocalCluster, WorkerPlugin

from sksoftmargin import ChainSoftmaxMarginTagger, Sequences
from sksoftmargin.datasets import read_conll
from sksoftmargin.distributed import fit_sharded

CRF = {"cost": 0, "fit_intercept": False, "random_state": 0}
SVM = {"beta": np.inf, "C": 0.1, "fit_intercept": False, "random_state": 0}


@contextlib.contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        yield client


def ner_columns():
    """Return the words, parts of speech and entity tags of CoNLL-2003."""
    sentences, tags = workloads.ner_words()
    return sentences, read_conll(workloads.path_of("conll2003/eng.train"), label=1)[1], tags


def ner_shard(columns, index, n_shards):
    start, stop = (len(columns[0]) * i // n_shards for i in (index, index + 1))
    sentences, parts_of_speech, tags = (column[start:stop] for column in columns)
    return list(map(workloads.template, sentences, parts_of_speech)), tags


class Traffic(WorkerPlugin):
    """Adds up the rows of weights that go to the shards, and the sums that come from them."""

    name, n_bytes = "traffic", 0

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and key.startswith(("take_rows", "getitem")):
            self.n_bytes += self.worker.state.tasks[key].nbytes


def report_fit(client, parameters, n_shards):
    columns = dask.delayed(ner_columns)()
    shards = [dask.delayed(ner_shard)(columns, index, n_shards) for index in range(n_shards)]
    client.register_plugin(Traffic())
    model = fit_sharded(ChainSoftmaxMarginTagger(**parameters), shards)
    by_worker = client.run(lambda dask_worker: dask_worker.plugins["traffic"].n_bytes)
    megabytes = sum(by_worker.values()) / model.n_iter_ / 1e6
    print(
        f"beta={model.beta}, {n_shards} shards: {model.n_iter_} rounds, {megabytes:.0f} MB a round "
        f"({model.coef_.nbytes / 1e6:.1f} MB of weights), F = {model.objective_:.2f} "
        f"with a gap of {model.dual_gap_:.2f}",
        flush=True,
    )


def benchmark_rounds():
    with two_workers() as client:
        for n_shards in 8, 2, 32:
            report_fit(client, CRF, n_shards)


def benchmark_hard():
    with two_workers() as client:
        report_fit(client, SVM, 8)


def synthetic_shard(seed, n_tokens, length=25, n_words=50_000):
    """Return words by Zipf's law, whose three tags follow from them and their neighbours."""
    rng = np.random.default_rng(seed)
    words = (n_words ** rng.random(n_tokens)).astype(np.int32) - 1
    tags = np.where(words % 7 == 0, np.roll(words, 1), words) % 3
    tags = np.where(rng.random(n_tokens) < 0.1, rng.integers(3, size=n_tokens), tags)
    columns = np.column_stack([words, n_words + np.roll(words, 1)]).ravel()
    rows = np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)
    matrix = sp.csr_array(rows, shape=(n_tokens, 2 * n_words))
    return Sequences(matrix, [length] * (n_tokens // length)), tags.reshape(-1, length).tolist()


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)


def benchmark_large():
    """The sizes grow, so that each peak is that of the last fit. The first loads the kernels."""
    with two_workers() as client:
        for n_shards, n_tokens in (2, 5_000), (10, 500_000), (20, 500_000):
            shards = [dask.delayed(synthetic_shard)(seed, n_tokens) for seed in range(n_shards)]
            model = ChainSoftmaxMarginTagger(C=0.01, tol=0.05, random_state=0)
            fit_sharded(model, shards)
            print(
                f"{n_shards * n_tokens:,} tokens: {model.n_iter_} rounds, peaks of "
                f"{peak_megabytes()} MB on the client and "
                f"{sorted(client.run(peak_megabytes).values())} MB on the workers",
                flush=True,
            )


def benchmark_generator():
    """Compare what tracemalloc sees, the dicts included."""
    *columns, tags = ner_columns()
    few = map(workloads.template, columns[0][:100])  # to load the kernels
    ChainSoftmaxMarginTagger(**CRF, solver="dual").fit(few, tags[:100])
    for name, collect in ("a generator", iter), ("a list", list):
        tracemalloc.start()
        X = collect(map(workloads.template, *columns))
        ChainSoftmaxMarginTagger(**CRF).fit(X, tags)
        print(f"From {name}: a peak of {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


BENCHMARKS = {
    "large": benchmark_large,  # First, while this process has held nothing else.
    "rounds": benchmark_rounds,
    "hard": benchmark_hard,
    "generator": benchmark_generator,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}")
    for name in parser.parse_args().names or BENCHMARKS:
        BENCHMARKS[name]()
