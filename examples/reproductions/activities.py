"""Recognise activities in one long table of a phone's accelerometer.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/activities.py [experiment ...]

Every third subject is for testing. The data are by Reyes-Ortiz, Oneto, Sama, Parra and Anguita
(2015). In "search" and "stacking", frames without an activity are unknown labels, and no score
counts them. "search" chooses beta and C on folds of whole subjects, from pandas and from polars.
"stacking" sets boosted trees beside the same trees with a chain on top. "segments" gives those
frames the label "other", and scores windows, durations and streams at several lags.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginSearchCV, TableTagger
from sksoftmargin.features import Tokenwise, Windows
from sksoftmargin.metrics import edit_score, segment_f1_score

PATH = Path(os.environ["SKSOFTMARGIN_DATA"], "hapt", "frames.csv.gz")
CHAIN = ChainSoftmaxMarginTagger(random_state=0)


def read(library):
    """Return X, y and the subjects, for training and for testing."""
    table = library.read_csv(PATH)
    names = [name for name in table.columns if name not in ("subject", "activity")]
    is_test = table["subject"] % 3 == 0
    parts = [table[mask] if library is pd else table.filter(mask) for mask in (~is_test, is_test)]
    return [(part[names], part["activity"], part["subject"].to_numpy()) for part in parts]


def report(name, y, predicted, started):
    known = pd.notna(y.to_numpy())
    pair = y.to_numpy()[known], predicted[known]
    print(
        f"{name}: test accuracy {accuracy_score(*pair):.3f}, macro F1 "
        f"{f1_score(*pair, average='macro'):.3f} ({time.perf_counter() - started:.0f} s)",
        flush=True,
    )


def search():
    model = TableTagger(make_pipeline(Tokenwise(StandardScaler()), CHAIN), group="recording")
    prefix = "estimator__chainsoftmaxmargintagger__"
    grid = {f"{prefix}beta": [0.25, 1], f"{prefix}C": [0.1, 1]}
    scores = []
    for library in pd, pl:
        (X, y, subjects), (X_test, y_test, _) = read(library)
        started = time.perf_counter()
        found = SoftmaxMarginSearchCV(model, grid, scoring="f1_macro", cv=GroupKFold(3), n_jobs=-1)
        scores.append(found.fit(X, y, groups=subjects).cv_results_["mean_test_score"])
        best = {name.removeprefix(prefix): value for name, value in found.best_params_.items()}
        print(f"{library.__name__}: held-out macro F1 {scores[-1].round(3)}")
        report(f"{library.__name__}, {best}", y_test, found.predict(X_test), started)
    print(f"largest difference between the two: {np.abs(np.subtract(*scores)).max():.1e}")


def stacking():
    (X, y, _), (X_test, y_test, _) = read(pd)
    boosted = HistGradientBoostingClassifier(l2_regularization=1, random_state=0)
    model = TableTagger(make_pipeline(Tokenwise(boosted, cv=5), CHAIN), group="recording")

    started = time.perf_counter()
    boosted.fit(X[y.notna()].drop(columns="recording"), y.dropna())
    report("boosted trees", y_test, boosted.predict(X_test.drop(columns="recording")), started)
    started = time.perf_counter()
    report("with a chain on top", y_test, model.fit(X, y).predict(X_test), started)


def live(model, X, lag):
    """Label each recording with a stream of its own."""
    labels = pd.Series(index=X.index, dtype=object)
    for _, rows in X.groupby("recording"):
        stream = model.stream(lag)
        labels[rows.index] = stream.push(rows) + stream.flush()
    return labels


def segments():
    (X, y, _), (X_test, y_test, _) = read(pd)
    y, y_test = y.fillna("other"), y_test.fillna("other")

    def chain(**params):
        return ChainSoftmaxMarginTagger(C=0.1, tol=1e-2, random_state=0, **params)

    def show(name, predicted):
        pair, groups = (y_test, predicted), X_test["recording"]
        f1, edit = (metric(*pair, groups=groups) for metric in (segment_f1_score, edit_score))
        print(f"{name:<30}{np.mean(y_test == predicted):>9.3f}{f1:>9.3f}{edit:>9.3f}", flush=True)

    print(f"{'':<30}{'accuracy':>9}{'F1@0.5':>9}{'edit':>9}")
    for name, tagger, lags in [
        ("plain", chain(), [0, 2, 5, 10, 20, 50]),
        ("windows", make_pipeline(Windows([5, 15]), chain()), [0, 2, 5, 10, 20, 50]),
        ("durations", chain(durations="auto"), []),
    ]:
        model = TableTagger(tagger, group="recording", scale=True).fit(X, y)
        show(name, model.predict(X_test))
        for lag in lags:
            show(f"  as a stream, lag {lag}", live(model, X_test, lag))


EXPERIMENTS = {"search": search, "stacking": stacking, "segments": segments}
if __name__ == "__main__":
    for name in sys.argv[1:] or EXPERIMENTS:
        EXPERIMENTS[name]()
