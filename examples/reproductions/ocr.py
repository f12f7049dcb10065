"""Read handwritten words at each beta and C, after Pletscher, Ong and Buhmann (2010).

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/ocr.py [small] [large] [kernel]

"small" trains on each of the ten folds and tests on the other nine, "large" does the reverse, and
"kernel" is "small" on 1,000 Nystroem components. In each fold C moves by factors of 3 until the
error on a held-out quarter of the training words rises on both sides. The words were collected by
Rob Kassel and prepared by Ben Taskar.
"""

import functools
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from grid_walk import walk
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.datasets import load_ocr_letters
from sksoftmargin.features import Tokenwise

# Each model, and its first C. The best C falls as beta rises, since (beta, C, cost) is the model
# (1, beta * C, beta * cost).
MODELS = {
    "CRF": ({"cost": None}, 0.3),
    "beta = 1": ({"beta": 1}, 0.3),
    "beta = 3": ({"beta": 3}, 0.1),
    "beta = 10": ({"beta": 10}, 0.1),
    "beta = inf": ({"beta": np.inf}, 0.1),
}
KERNEL_MODELS = {"CRF": ({"cost": None}, 30), "beta = 3": ({"beta": 3}, 10)}


def read():
    path = Path(os.environ["SKSOFTMARGIN_DATA"], "ocr", "letter.data.gz")
    X, y, folds = load_ocr_letters(path, return_folds=True)
    return pd.Series(X), pd.Series(y), folds


def pixels(images):
    return FunctionTransformer()


def kernel(images):
    """Return an RBF kernel map, as wide as SVC's default on these images."""
    return Nystroem(gamma=1 / (images.shape[1] * images.var()), n_components=1000, random_state=0)


def evaluate(X_train, y_train, X_test, y_test, models):
    """Return each model's chosen C, and its test error."""
    X_fit, X_held, y_fit, y_held = train_test_split(X_train, y_train, random_state=0)

    def held_out_score(tagger, setting):
        return (tagger.set_params(**setting).fit(X_fit, y_fit).score(X_held, y_held),)

    chosen, held_out, test = {}, {}, {}
    for name, (parameters, C) in models.items():
        tagger = ChainSoftmaxMarginTagger(warm_start=True, random_state=0, **parameters)
        best, held_out[name] = walk(functools.partial(held_out_score, tagger), {"C": C}, {"C": 3})
        tagger.set_params(warm_start=False, **best).fit(X_train, y_train)
        chosen[name], test[name] = best["C"], 1 - tagger.score(X_test, y_test)
    test["all chosen"] = test[max(held_out, key=held_out.get)]
    return chosen, test


def run(name, trains_on_one_fold, make_transformer, models):
    results = []
    for fold in range(10):
        train = (folds == fold) == trains_on_one_fold
        features = Tokenwise(make_transformer(np.vstack(X[train])))
        X_train, X_test = features.fit_transform(X[train]), features.transform(X[~train])
        results.append(evaluate(X_train, list(y[train]), X_test, list(y[~train]), models))
        print(f"{name}, fold {fold}: {results[-1][1]['all chosen']:.2%}", flush=True)
    chosen, test = (pd.DataFrame(each) for each in zip(*results))
    table = (100 * test).agg(["mean", "std"]).T.assign(median_C=chosen.median())
    print(f"\nTest letter error (%)\n{table.round(2)}\n", flush=True)


EXPERIMENTS = {
    "small": (True, pixels, MODELS),
    "large": (False, pixels, MODELS),
    "kernel": (True, kernel, KERNEL_MODELS),
}
X, y, folds = read()
for name in sys.argv[1:] or EXPERIMENTS:
    run(name, *EXPERIMENTS[name])
