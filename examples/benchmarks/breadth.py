"""Time ``solver="auto"`` beside each named solver, on data of many kinds, at every beta and l1.

    python examples/benchmarks/breadth.py [--solvers auto ...] [--n-jobs N] [data ...]

All fits stop on the default gap. A fit is given up (">") at 30 times the l2 CRF on the same data,
counted as at least 0.2 s, and a named solver once it can no longer be twice as fast as "auto".
"""

import argparse
import signal
import time
import warnings

import numpy as np
import workloads
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    GraphSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
)
from sksoftmargin.features import Tokenwise

SOLVERS = "auto", "dual", "newton", "lbfgs"


def first(count, data):
    return [part[:count] for part in data]


def wide():
    X, y = workloads.ocr([0])
    return Tokenwise(Nystroem(gamma=0.02, n_components=1000, random_state=0)).fit_transform(X), y


DATA = {
    "text": (ChainSoftmaxMarginTagger, lambda: first(3000, workloads.ner())),
    "nested": (ChainSoftmaxMarginTagger, workloads.nested_citations),
    "recordings": (ChainSoftmaxMarginTagger, workloads.hapt),
    "ocr": (ChainSoftmaxMarginTagger, lambda: workloads.ocr([0])),
    "wide": (ChainSoftmaxMarginTagger, wide),
    "wine": (SoftmaxMarginClassifier, lambda: load_wine(return_X_y=True)),
    "cancer": (SoftmaxMarginClassifier, lambda: load_breast_cancer(return_X_y=True)),
    "digits": (SoftmaxMarginClassifier, lambda: load_digits(return_X_y=True)),
    "czech": (ChainSoftmaxMarginTagger, lambda: first(100, workloads.czech())),
    "snakes": (GraphSoftmaxMarginTagger, lambda: first(40, workloads.snakes())),
}


def give_up(*_):
    raise TimeoutError


def seconds(model, X, y, most):
    """Return the time of a fit: inf if it warns or takes too long, and NaN if it is refused."""
    started = time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, most)
    try:
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            model.fit(X, y)
        return time.perf_counter() - started
    except (TimeoutError, ConvergenceWarning):
        return np.inf
    except ValueError:
        return np.nan
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def load_kernels(model, X, y):
    """Try every solver, since "auto" may turn to any of them."""
    with warnings.catch_warnings(action="ignore"):
        for solver in SOLVERS:
            for beta in 1, np.inf:
                seconds(clone(model).set_params(solver=solver, beta=beta, max_iter=1), X, y, 0)


def run(name, solvers, n_jobs):
    estimator, load = DATA[name]
    model, (X, y) = estimator(n_jobs=n_jobs, random_state=0), load()
    load_kernels(model, X, y)
    unit = max(seconds(clone(model).set_params(cost=0), X, y, 0), 0.2)
    for beta in 1, 10, np.inf:
        for l1_ratio in 0, 0.5, 1:
            model.set_params(beta=beta, C=max(1 / beta, 0.1), l1_ratio=l1_ratio)
            most, cells = 30 * unit, []
            for solver in solvers:
                taken = seconds(clone(model).set_params(solver=solver), X, y, most)
                cells.append(
                    "-" if np.isnan(taken) else f">{most:.2f}" if taken > most else f"{taken:.2f}"
                )
                most = min(most, taken) / 2 if solver == "auto" else most
            print_row(name, f"{unit:.2f}", beta, l1_ratio, *cells)


def print_row(name, *cells):
    print(f"{name:<11}", *(f"{cell:>8}" for cell in cells), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help=f"any of {', '.join(DATA)}; by default all")
    parser.add_argument("--solvers", nargs="+", default=SOLVERS)
    parser.add_argument("--n-jobs", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, give_up)
    print_row("seconds", "l2 CRF", "beta", "l1_ratio", *options.solvers)
    for name in options.data or DATA:
        run(name, options.solvers, options.n_jobs)
