"""Check that ``solver="auto"`` reaches known optima, and converges where the problem is hard.

python examples/benchmarks/optima.py [known] [hard]
"""

import functools
import sys
import time

import numpy as np
import workloads

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier

DATA = {
    "ner": workloads.ner,
    "pos": workloads.pos,
    "ocr fold 0": lambda: workloads.with_markers(*workloads.ocr([0])),
    "ocr folds 1-9": lambda: workloads.with_markers(*workloads.ocr(range(1, 10))),
    "letter": workloads.letter,
    "news": workloads.news,
}

# Data, beta, C, cost, and the least F that other implementations found.
KNOWN = [
    ("ner", 1, 1, 0, 4216.33),
    ("ner", 1, 1, 3, 13822.21),
    ("ner", 10, 0.1, 1, 6306.00),
    ("ner", np.inf, 0.1, 1, 5363.6),
    ("pos", 1, 1, 0, 9467.26),
    ("ocr fold 0", 1, 1, 0, 1666.86),
    ("ocr fold 0", 1, 1 / 3, 1, 3945.51),
    ("ocr folds 1-9", 1, 1, 0, 15251.91),
    ("ocr folds 1-9", np.inf, 0.1, 1, 16719.6),
    ("letter", 1, 1, 0, 13676.63),
    ("letter", np.inf, 1, 1, 9095.97),
    ("news", 1, 1, 0, 12413.92),
    ("news", np.inf, 1, 1, 4509.12),
]


@functools.lru_cache(maxsize=1)
def load(name):
    return DATA[name]()


def fit(name, **parameters):
    kind = SoftmaxMarginClassifier if name in ("letter", "news") else ChainSoftmaxMarginTagger
    model = kind(fit_intercept=False, random_state=0, **parameters)
    data, started = load(name), time.process_time()
    model.fit(*data)
    print(
        f"{name:<14} beta={model.beta:<6g} C={model.C:<6.3g} tol={model.tol:<7g}"
        f"{model.objective_ - model.dual_gap_:.7g} <= min F <= {model.objective_:.7g}"
        f"  {model.n_iter_} passes, {time.process_time() - started:.1f} s",
        flush=True,
    )
    return model


def check_known():
    for name, beta, C, cost, known in KNOWN:
        model = fit(name, beta=beta, C=C, cost=cost, tol=1e-4 if beta == np.inf else 1e-6)
        print(f"    known: {known}, relative difference {model.objective_ / known - 1:+.1e}")


def check_hard():
    """Nearly separable data at C = 100: does the default fit predict as a tighter one?"""
    X, _ = workloads.with_markers(*workloads.ocr([1]))
    for beta in 0.01, 0.1, 1, 10, 100, 1e6, np.inf:
        fits = [fit("ocr fold 0", beta=beta, C=100, tol=tol) for tol in (1e-3, 1e-4)]
        default, tight = (np.concatenate(model.predict(X)) for model in fits)
        print(f"    the two agree on {np.mean(default == tight):.2%} of another fold's letters")


if __name__ == "__main__":
    for check in sys.argv[1:] or ["known", "hard"]:
        {"known": check_known, "hard": check_hard}[check]()
