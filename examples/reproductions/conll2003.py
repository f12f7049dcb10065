"""Compare seven ways to train one entity tagger on CoNLL-2003, after Gimpel and Smith (2010).

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/conll2003.py

Every setting learns from eng.train. The one with the best F1 on eng.testa stands for its method,
and only those seven are scored on eng.testb. The data is by Tjong Kim Sang and De Meulder (2003).
"""

import copy
import time
import warnings
from typing import NamedTuple

from conll2003_features import load, make_features
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.metrics import paired_bootstrap_test, span_f1_score

# A number as the cost multiplies the Hamming cost. For MIRA, max-margin and risk that is the same
# as changing C, so one axis covers both.
GRIDS = {
    "softmax_margin": {"C": [0.1, 0.5], "cost": [1, 4, 16]},
    "log_likelihood": {"C": [0.5, 2, 8]},
    "max_margin": {"C": [0.01, 0.03, 0.1]},
    "perceptron": {"max_iter": [5, 10, 20]},
    "mira": {"C": [0.003, 0.03], "max_iter": [5, 15]},
    "jensen_risk": {"C": [0.5], "cost": [1, 4, 16], "max_iter": [15]},
    "risk": {"C": [1, 8], "max_iter": [15]},
}
NOT_CONVEX = "jensen_risk", "risk"


class Trial(NamedTuple):
    tagger: ChainSoftmaxMarginTagger
    setting: dict
    dev_f1: float
    seconds: float


def train(loss, setting, start=None):
    """Fit one setting from zero weights, or from the trial ``start``, whose time counts too."""
    if start is None:
        tagger = ChainSoftmaxMarginTagger(constraints="bioes", tol=1e-2, random_state=0)
    else:
        tagger = copy.deepcopy(start.tagger).set_params(warm_start=True)
    began = time.process_time()
    with warnings.catch_warnings():
        if "max_iter" in setting:  # Stopping there is the intention.
            warnings.simplefilter("ignore", ConvergenceWarning)
        tagger.set_params(loss=loss, **setting).fit(X, y)
    seconds = time.process_time() - began + (start.seconds if start else 0)
    dev_f1 = 100 * span_f1_score(y_dev, tagger.predict(X_dev))
    print(f"{loss:15} testa {dev_f1:.2f} {seconds:5.1f} s  {setting}", flush=True)
    return Trial(tagger, setting, dev_f1, seconds)


(tokens, y), (tokens_dev, y_dev) = load("train"), load("testa")
features = make_features()
X = features.fit_transform(tokens)
X_dev = features.transform(tokens_dev)
print(f"{X.shape[1]:,} features", flush=True)

best = {}
for loss, grid in GRIDS.items():
    # Load or compile the kernels before the clock runs.
    ChainSoftmaxMarginTagger(loss=loss, constraints="bioes", tol=0.5).fit(X[:20], y[:20])
    start = best["log_likelihood"] if loss in NOT_CONVEX else None
    trials = (train(loss, setting, start) for setting in ParameterGrid(grid))
    best[loss] = max(trials, key=lambda trial: trial.dev_f1)

tokens_test, y_test = load("testb")
X_test = features.transform(tokens_test)
predicted = {loss: trial.tagger.predict(X_test) for loss, trial in best.items()}
print(f"\n{'':15} testa  testb      p  CPU s  setting")
for loss, trial in best.items():
    test = paired_bootstrap_test(
        y_test, predicted[loss], predicted["softmax_margin"], random_state=0
    )
    figures = f"{trial.dev_f1:.2f}  {100 * test.score_a:.2f} {test.pvalue:.4f} {trial.seconds:6.1f}"
    print(f"{loss:15} {figures}  {trial.setting}")
