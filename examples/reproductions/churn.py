"""Decide which TV subscribers get an offer to stay, where each has their own costs.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/churn.py

The data is from Correa Bahnsen, Aouada and Ottersten (2015): churn/churn.csv.gz. Each method
chooses C, and any beta, by the money saved in two inner folds; five outer folds give the figures.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from sksoftmargin import SoftmaxMarginClassifier

table = pd.read_csv(Path(os.environ["SKSOFTMARGIN_DATA"], "churn", "churn.csv.gz"))
X, y = table.filter(regex=r"^x\d+$").to_numpy(float), table["target"].to_numpy(int)
# What a wrong decision costs beyond the right one: [a wasted offer, a customer lost].
stakes = np.column_stack([table.C_FP - table.C_TN, table.C_FN - table.C_TP])
regret = stakes[np.arange(len(y)), y]
sample_cost = regret[:, np.newaxis] * (y[:, np.newaxis] != [0, 1])
UNIT = 1000  # of money, so that beta times a cost is moderate


def by_sample_cost(model, X, train, test):
    return model.fit(X[train], y[train], sample_cost=sample_cost[train] / UNIT).predict(X[test])


def by_sample_weight(model, X, train, test):
    return model.fit(X[train], y[train], regret[train] / regret[train].mean()).predict(X[test])


def by_mean_costs(model, X, train, test):
    return by_sample_cost(model.set_params(decoder="min_cost"), X, train, test)


def by_own_costs(model, X, train, test):
    """Decide by the probabilities and each new customer's own stakes."""
    if isinstance(model, SoftmaxMarginClassifier):
        model.fit(X[train], y[train], sample_cost=sample_cost[train] / UNIT)
    else:
        model.fit(X[train], y[train])
    return (model.predict_proba(X[test]) * stakes[test]).argmax(axis=1)


OURS = SoftmaxMarginClassifier(random_state=0)
LOGISTIC = LogisticRegression(solver="newton-cholesky")
C = {"C": [1e-3, 1e-2, 0.1, 1]}
METHODS = {
    "sample_cost": (by_sample_cost, OURS, C | {"beta": [1, 10]}),
    "sample_cost, decoder='min_cost'": (by_mean_costs, OURS, C),
    "sample_cost, probabilities and own costs": (by_own_costs, OURS, C),
    "sample_weight": (by_sample_weight, OURS, C | {"cost": [None]}),
    "logistic regression, probabilities and own costs": (by_own_costs, LOGISTIC, C),
}


def money_saved(method, model, rows, n_folds, grid=None):
    """Return, for each fold, what its decisions save over making no offer."""
    saved = []
    for split in StratifiedKFold(n_folds, shuffle=True, random_state=0).split(rows, y[rows]):
        train, test = (rows[part] for part in split)
        candidates = [clone(model).set_params(**each) for each in ParameterGrid(grid or {})]
        best = candidates[0]
        if grid:
            best = max(candidates, key=lambda each: sum(money_saved(method, each, train, 2)))
        offers = method(best, StandardScaler().fit(X[train]).transform(X), train, test)
        saved.append(np.sum(sample_cost[test, 0] - sample_cost[test, offers]))
    return saved


if __name__ == "__main__":
    print(f"With no offers, the {len(y):,} customers cost {table.C_FN[y == 1].sum():,.0f}. Saved:")
    for name, (method, model, grid) in METHODS.items():
        saved = money_saved(method, model, np.arange(len(y)), 5, grid)
        print(f"{name:50} {sum(saved):8,.0f} +- {np.std(saved, ddof=1) * 5**0.5:,.0f}")
