"""Time SoftmaxMarginSearchCV against GridSearchCV, on the same estimator, grid and folds.

    SKSOFTMARGIN_DATA=<folder> python examples/benchmarks/search.py [dicts] [words] [recordings]

The times are of the processor, on one thread. "dicts" and "words" are 900 sentences of CoNLL-2003,
as feature dicts and through TokenFeatures; "recordings" are nine of the activity recordings.
"""

import sys
import time

import numpy as np
import workloads
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginSearchCV
from sksoftmargin.features import TokenFeatures

TEXT_GRID = {"tagger__beta": [0.1, 1, 3, 10, np.inf], "tagger__C": [0.03, 0.1, 0.3, 1]}
RECORDING_GRID = {"tagger__beta": [0.1, 0.3, 1], "tagger__C": [0.03, 0.1, 0.3, 1]}
CASES = {
    "dicts": (workloads.ner, 900, "passthrough", TEXT_GRID),
    "words": (workloads.ner_words, 900, TokenFeatures(), TEXT_GRID),
    "recordings": (workloads.hapt, 9, "passthrough", RECORDING_GRID),
}


def compare(name, load, n_examples, features, grid):
    X, y = (part[:n_examples] for part in load())
    model = Pipeline([("features", features), ("tagger", ChainSoftmaxMarginTagger(random_state=0))])
    few = n_examples // 3
    for beta in grid["tagger__beta"]:  # so that neither search pays for loading the kernels
        clone(model).set_params(tagger__beta=beta, tagger__C=0.1).fit(X[:few], y[:few]).predict(X)
    seconds, scores = [], []
    for kind in SoftmaxMarginSearchCV, GridSearchCV:
        started = time.process_time()
        search = kind(model, grid, cv=KFold(3), refit=False, error_score="raise").fit(X, y)
        seconds.append(time.process_time() - started)
        scores.append(search.cv_results_["mean_test_score"])
    print(
        f"{name:<11} {seconds[0]:5.1f} s against {seconds[1]:5.1f} s: {seconds[1] / seconds[0]:.2f}"
        f"x; mean scores differ by at most {np.abs(np.subtract(*scores)).max():.1e}",
        flush=True,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or CASES:
            compare(name, *CASES[name])
