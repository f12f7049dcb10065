"""Decide on German credit applications, where calling a bad one good costs 5 and the reverse 1.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/german_credit.py

The data is Hofmann's, from the UCI repository: german/german.data-numeric, with a line of column
names in front. No setting is tuned.
"""

import os
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import SoftmaxMarginClassifier

COST = {"bad": {"good": 5}, "good": {"bad": 1}}


def cost_per_case(folder, **parameters):
    """Return the mean cost of the decisions, over ten folds."""
    table = np.loadtxt(Path(folder, "german", "german.data-numeric"), skiprows=1)
    X, y = table[:, :-1], np.where(table[:, -1] == 1, "good", "bad")
    model = make_pipeline(StandardScaler(), SoftmaxMarginClassifier(random_state=0, **parameters))
    decisions = cross_val_predict(model, X, y, cv=StratifiedKFold(10, shuffle=True, random_state=0))
    return np.mean([COST[true].get(decided, 0) for true, decided in zip(y, decisions)])


if __name__ == "__main__":
    print("loss            decoder   cost a case")
    for loss in "log_likelihood", "softmax_margin":
        for decoder in "map", "min_cost":
            cost = cost_per_case(
                os.environ["SKSOFTMARGIN_DATA"], cost=COST, loss=loss, decoder=decoder
            )
            print(f"{loss:15} {decoder:9} {cost:.3f}")
