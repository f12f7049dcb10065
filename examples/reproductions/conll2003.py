"""Compare seven ways to train one entity tagger on CoNLL-2003, after Gimpel and Smith (2010).

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/conll2003.py

Every setting learns from eng.train. Each method walks a grid until the F1 on eng.testa falls on
both sides of every axis, and only those seven models are scored on eng.testb. The data is by Tjong
Kim Sang and De Meulder (2003).
"""

import copy
import functools
import time

from conll2003_features import load, make_features
from grid_walk import walk

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.metrics import paired_bootstrap_test, span_f1_score

# A number as the cost multiplies the Hamming cost. For MIRA, max-margin and risk that is the same
# as changing C, so one axis covers both.
STARTS = {
    "softmax_margin": {"C": 0.5, "cost": 16},
    "log_likelihood": {"C": 2},
    "max_margin": {"C": 0.03},
    "perceptron": {"max_iter": 20},
    "mira": {"C": 0.003, "max_iter": 16},
    "jensen_risk": {"C": 0.5, "cost": 1},
    "risk": {"C": 8},
}
FACTORS = {"C": 4, "cost": 2, "max_iter": 2}
NOT_CONVEX = "jensen_risk", "risk"


def train(loss, start, setting):
    """Fit one setting, from zero weights or from a tagger; return its F1 on testa, and itself."""
    if start is None:
        tagger = ChainSoftmaxMarginTagger(constraints="bioes", random_state=0)
    else:
        tagger = copy.deepcopy(start).set_params(warm_start=True)
    began = time.process_time()
    tagger.set_params(loss=loss, **setting).fit(X, y)
    dev_f1 = 100 * span_f1_score(y_dev, tagger.predict(X_dev))
    work = f"{tagger.n_iter_:4} passes {time.process_time() - began:5.1f} s"
    print(f"{loss:15} testa {dev_f1:.2f} {work}  {setting}", flush=True)
    return dev_f1, tagger


(tokens, y), (tokens_dev, y_dev) = load("train"), load("testa")
features = make_features()
X = features.fit_transform(tokens)
X_dev = features.transform(tokens_dev)
print(f"{X.shape[1]:,} features", flush=True)

settings, dev_f1, taggers = {}, {}, {}
for loss, first in STARTS.items():
    start = taggers["log_likelihood"] if loss in NOT_CONVEX else None
    evaluate = functools.partial(train, loss, start)
    settings[loss], (dev_f1[loss], taggers[loss]) = walk(evaluate, first, FACTORS)

tokens_test, y_test = load("testb")
X_test = features.transform(tokens_test)
predicted = {loss: tagger.predict(X_test) for loss, tagger in taggers.items()}
print(f"\n{'':15} testa  testb      p  setting")
for loss, own in predicted.items():
    test = paired_bootstrap_test(y_test, own, predicted["softmax_margin"], random_state=0)
    figures = f"{dev_f1[loss]:.2f}  {100 * test.score_a:.2f} {test.pvalue:.4f}"
    print(f"{loss:15} {figures}  {settings[loss]}")
