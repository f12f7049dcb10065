"""Classify the bags of musk1, elephant and tiger, in ten folds with settings chosen inside each.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/multiple_instance.py [name ...]

musk1 is by Dietterich, Lathrop and Lozano-Perez (1997), and the other two are by Andrews,
Tsochantaridis and Hofmann (2002).
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sksoftmargin import MultiInstanceSoftmaxMarginClassifier
from sksoftmargin.features import Tokenwise

BETAS = 0.1, 1, np.inf
CS = np.array([0.001, 0.01, 0.1, 1])


class InheritedLabels(ClassifierMixin, BaseEstimator):
    """Logistic regression on instances that take their bag's label, pooled over each bag."""

    def __init__(self, C=1.0, pool=np.mean):
        self.C = C
        self.pool = pool

    def fit(self, bags, y):
        labels = np.repeat(y, [len(bag) for bag in bags])
        self.model_ = LogisticRegression(C=self.C, max_iter=1000).fit(np.vstack(list(bags)), labels)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, bags):
        by_instance = self.model_.predict_proba(np.vstack(list(bags)))[:, 1]
        by_bag = np.split(by_instance, np.cumsum([len(bag) for bag in bags])[:-1])
        return self.classes_[[int(self.pool(each) > 0.5) for each in by_bag]]


def read(name):
    rows = np.loadtxt(Path(os.environ["SKSOFTMARGIN_DATA"], "mil", f"{name}.csv.gz"), delimiter=",")
    bags = [rows[rows[:, 1] == bag] for bag in np.unique(rows[:, 1])]
    return [bag[:, 2:] for bag in bags], np.array([int(bag[0, 0]) for bag in bags])


def bag_means(bags):
    return np.array([bag.mean(axis=0) for bag in bags])


def make_searches():
    """Return a search for each row of the table. All see the same inner folds."""
    ours = MultiInstanceSoftmaxMarginClassifier(tol=1e-2, random_state=0)
    # Below beta = 1, it is beta * C that sets the strength of the penalty.
    candidates = {
        f"beta = {beta}": (clone(ours).set_params(beta=beta), {"C": CS / min(beta, 1)})
        for beta in BETAS
    }
    on_means = make_pipeline(FunctionTransformer(bag_means), LogisticRegression(max_iter=1000))
    candidates["bag means"] = on_means, {"logisticregression__C": CS}
    candidates["inherited labels"] = InheritedLabels(), {"C": CS, "pool": [np.mean, np.max]}
    inner = StratifiedKFold(3, shuffle=True, random_state=0)
    return {
        row: GridSearchCV(model, grid, cv=inner, error_score="raise")
        for row, (model, grid) in candidates.items()
    }


def evaluate(name):
    """Return the accuracy (%) of each row in each outer fold."""
    bags, y = read(name)
    accuracies = []
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(bags, y):
        scaler = Tokenwise(StandardScaler()).fit([bags[i] for i in train])
        X, searches = scaler.transform(bags), make_searches()
        accuracy = {
            row: 100 * search.fit(X[train], y[train]).score(X[test], y[test])
            for row, search in searches.items()
        }
        best = max((f"beta = {beta}" for beta in BETAS), key=lambda row: searches[row].best_score_)
        accuracies.append({"beta tuned": accuracy[best], **accuracy})
        print(f"{name}, fold {len(accuracies)}: {best}, {accuracy[best]:.0f}%", flush=True)
    return pd.DataFrame(accuracies)


for name in sys.argv[1:] or ["musk1", "elephant", "tiger"]:
    print(f"\n{evaluate(name).agg(['mean', 'sem']).T.round(1)}\n", flush=True)
