"""Exact-match accuracy on scene (Boutell et al. 2004) and yeast (Elisseeff and Weston 2001).

The splits are Mulan's. Each model's C is chosen by three-fold cross-validation of exact-match
accuracy on the training set.
"""

import gzip
import os
from pathlib import Path

import numpy as np
from scipy.io import arff
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, hamming_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import StandardScaler

from sksoftmargin import MultiLabelSoftmaxMarginClassifier

N_LABELS = {"scene": 6, "yeast": 14}


def load(name, part):
    path = Path(os.environ["SKSOFTMARGIN_DATA"], "multilabel", f"{name}-{part}.arff.gz")
    with gzip.open(path, "rt") as file:
        table = np.array(arff.loadarff(file)[0].tolist(), float)
    return table[:, : -N_LABELS[name]], table[:, -N_LABELS[name] :].astype(int)


def candidates():
    logistic = LogisticRegression(max_iter=5000)
    logistic_grid = {"estimator__C": np.logspace(-3, 2, 11)}
    yield "independent", OneVsRestClassifier(logistic), logistic_grid
    yield "chain", ClassifierChain(logistic), logistic_grid
    for graph in "chow_liu", "full":
        model = MultiLabelSoftmaxMarginClassifier(graph=graph, cost=None, random_state=0)
        yield graph, model, {"C": np.logspace(-2, -0.5, 4)}


if __name__ == "__main__":
    for name in N_LABELS:
        (X, y), (X_test, y_test) = load(name, "train"), load(name, "test")
        scaler, folds = StandardScaler().fit(X), KFold(3, shuffle=True, random_state=0)
        for label, model, grid in candidates():
            search = GridSearchCV(model, grid, scoring="accuracy", cv=folds)
            predicted = search.fit(scaler.transform(X), y).predict(scaler.transform(X_test))
            (C,) = search.best_params_.values()
            print(
                f"{name} {label:<12} C {C:<7.2g} exact match "
                f"{accuracy_score(y_test, predicted):.3f}  Hamming loss "
                f"{hamming_loss(y_test, predicted):.3f}  fit {search.refit_time_:.1f} s",
                flush=True,
            )
