"""Read handwritten words at each beta and C, after Pletscher, Ong and Buhmann (2010).

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/ocr.py [small] [large] [kernel]

"small" trains on each of the ten folds and tests on the other nine, "large" does the reverse, and
"kernel" is "small" on 1,000 Nystroem components. Settings are chosen on a quarter of the training
words, held out. The words were collected by Rob Kassel and prepared by Ben Taskar.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.datasets import load_ocr_letters
from sksoftmargin.features import Tokenwise

# The best C falls as beta rises, since (beta, C, cost) is the model (1, beta * C, beta * cost).
GRID = {
    "CRF": ({"cost": None}, [0.1, 0.3, 1]),
    "beta = 1": ({"beta": 1}, [0.1, 0.3, 1]),
    "beta = 3": ({"beta": 3}, [0.03, 0.1, 0.3]),
    "beta = 10": ({"beta": 10}, [0.03, 0.1, 0.3]),
    "beta = inf": ({"beta": np.inf}, [0.03, 0.1, 0.3]),
}
KERNEL_GRID = {
    "CRF": ({"cost": None}, [10, 30, 100]),
    "beta = 3": ({"beta": 3}, [1, 3, 10]),
}


def read():
    path = Path(os.environ["SKSOFTMARGIN_DATA"], "ocr", "letter.data.gz")
    X, y, folds = load_ocr_letters(path, return_folds=True)
    return pd.Series(X), pd.Series(y), folds


def pixels(images):
    return FunctionTransformer()


def kernel(images):
    """Return an RBF kernel map, as wide as SVC's default on these images."""
    return Nystroem(gamma=1 / (images.shape[1] * images.var()), n_components=1000, random_state=0)


def evaluate(X_train, y_train, X_test, y_test, grid):
    """Return each setting's held-out error, and each row's test error at its chosen C."""
    X_fit, X_held, y_fit, y_held = train_test_split(X_train, y_train, random_state=0)
    held_out, test = {}, {}
    for name, (setting, Cs) in grid.items():
        tagger = ChainSoftmaxMarginTagger(tol=1e-2, warm_start=True, random_state=0, **setting)
        for C in Cs:
            held_out[name, C] = 1 - tagger.set_params(C=C).fit(X_fit, y_fit).score(X_held, y_held)
        tagger.set_params(C=min(Cs, key=lambda C: held_out[name, C]), warm_start=False)
        test[name] = 1 - tagger.fit(X_train, y_train).score(X_test, y_test)
    test["all chosen"] = test[min(held_out, key=held_out.get)[0]]
    return held_out, test


def run(name, trains_on_one_fold, make_transformer, grid):
    results = []
    for fold in range(10):
        train = (folds == fold) == trains_on_one_fold
        features = Tokenwise(make_transformer(np.vstack(X[train])))
        X_train, X_test = features.fit_transform(X[train]), features.transform(X[~train])
        results.append(evaluate(X_train, list(y[train]), X_test, list(y[~train]), grid))
        print(f"{name}, fold {fold}: {results[-1][1]['all chosen']:.2%}", flush=True)
    held_out, test = (100 * pd.DataFrame(errors) for errors in zip(*results))
    by_C = pd.Series(held_out.mean().to_dict()).unstack().loc[list(grid)]
    print(f"\nHeld-out letter error (%) against C\n{by_C.round(2).to_string(na_rep='')}")
    print(f"\nTest letter error (%)\n{test.agg(['mean', 'std']).T.round(2)}\n", flush=True)


EXPERIMENTS = {
    "small": (True, pixels, GRID),
    "large": (False, pixels, GRID),
    "kernel": (True, kernel, KERNEL_GRID),
}
X, y, folds = read()
for name in sys.argv[1:] or EXPERIMENTS:
    run(name, *EXPERIMENTS[name])
