"""Find the helices of membrane proteins, with and without durations.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/proteins.py [durations] [search]

Each residue is inside the cell (i), outside it (o), or in a helix that leaves the inside (Mi) or
the outside (Mo). A topology is right if the predicted and the true helices pair off, each pair in
one direction and sharing five residues. All scores are from four shuffled folds. "durations"
compares CRFs, and "search" chooses beta and C inside each training part. The 160 proteins are by
Sonnhammer, von Heijne and Krogh (1998).
"""

import os
import sys
import time
from itertools import groupby
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import Pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginSearchCV
from sksoftmargin.features import TokenFeatures

PATH = Path(os.environ["SKSOFTMARGIN_DATA"], "proteins", "set160.labels")
TEMPLATES = ["word[0]", "word[-2..2]", "word[-10..-3]", "word[3..10]"]
GRAMMAR = {"i": ["i", "Mi"], "Mi": ["Mi", "o"], "o": ["o", "Mo"], "Mo": ["Mo", "i"]}
# The penalty acts through beta * C.
GRID = [{"chain__beta": [beta], "chain__C": [0.01 / beta, 0.1 / beta]} for beta in (0.1, 1)]


def runs(labels):
    """Yield the label, the start and the stop of each run."""
    stop = 0
    for label, run in groupby(labels):
        start, stop = stop, stop + len(list(run))
        yield label, start, stop


def with_directions(labels):
    """Name each helix after the side that it leaves."""
    side = {"i": "o", "o": "i"}[labels.lstrip("M")[0]]  # for a protein that starts in a helix
    named = []
    for label in labels:
        side = side if label == "M" else label
        named.append(f"M{side}" if label == "M" else label)
    return named


def read():
    lines = [line.strip() for line in PATH.read_text().splitlines()]
    X = [list(line) for line in lines if line[:1].isalpha()]
    return X, [with_directions(line[1:].strip()) for line in lines if line.startswith("#")]


def is_right(true, predicted):
    first, second = ([run for run in runs(y) if run[0][0] == "M"] for y in (true, predicted))
    return len(first) == len(second) and all(
        a[0] == b[0] and min(a[2], b[2]) - max(a[1], b[1]) >= 5 for a, b in zip(first, second)
    )


def topology_score(y_true, y_pred):
    return np.mean(list(map(is_right, y_true, y_pred)))


def make_model(**parameters):
    chain = ChainSoftmaxMarginTagger(constraints=GRAMMAR, random_state=0, **parameters)
    return Pipeline([("features", TokenFeatures(templates=TEMPLATES)), ("chain", chain)])


def report(name, model):
    """Print the cross-validated score, and return the model of each fold."""
    (X, y), scores, models, started = read(), [], [], time.process_time()
    for train, test in KFold(4, shuffle=True, random_state=0).split(X):
        models.append(clone(model).fit([X[n] for n in train], [y[n] for n in train]))
        predicted = models[-1].predict([X[n] for n in test])
        scores.append(topology_score([y[n] for n in test], predicted))
    seconds = time.process_time() - started
    print(f"{name}: {np.mean(scores):.1%} of topologies ({seconds:.1f} s of CPU)", flush=True)
    return models


def durations():
    X, y = read()
    for name, choice in ("plain chain", None), ("durations", "auto"):
        model = make_model(loss="log_likelihood", C=0.1, durations=choice)
        for solver in "dual", "lbfgs":  # Compiling is not timed.
            rough = clone(model).set_params(chain__solver=solver, chain__tol=0.5)
            rough.fit(X[:8], y[:8]).predict(X[:1])
        models = report(name, model)
    chain = models[0]["chain"]
    print(dict(zip(chain.classes_.tolist(), chain.duration_bounds_.tolist())))


def search():
    scoring, cv = make_scorer(topology_score), ShuffleSplit(1, test_size=1 / 3, random_state=0)
    model = make_model(durations="auto", tol=0.02)
    model = SoftmaxMarginSearchCV(model, GRID, scoring=scoring, cv=cv)
    print([each.best_params_ for each in report("durations, searched", model)])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["durations", "search"]:
        {"durations": durations, "search": search}[part]()
