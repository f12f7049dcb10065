"""Train an entity tagger for likelihood, on wrong tokens, and on false and missed entities.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/entity_errors.py [conll2003] [wnut17]

The taggers see the words alone, through the default TokenFeatures, and have BIO constraints. Each
walks a grid without bounds until the development F1 is lower one step away on both sides of every
axis, and only that model is scored on the test set. The data is by Tjong Kim Sang and De Meulder
(2003), and by Derczynski, Nichols, van Erp and Limsopatham (2017).
"""

import copy
import os
import sys
import time
from pathlib import Path

from grid_walk import walk
from sklearn.base import clone

from sksoftmargin import ChainSoftmaxMarginTagger, metrics
from sksoftmargin.costs import EntityErrors
from sksoftmargin.datasets import convert_tags, fetch_wnut17, read_conll
from sksoftmargin.features import TokenFeatures

FOLDER = os.environ["SKSOFTMARGIN_DATA"]
SCORES = metrics.span_precision_score, metrics.span_recall_score, metrics.span_f1_score
# Each method's cost, and where its walk starts. A step halves or doubles a cost, and quarters or
# quadruples C.
METHODS = {
    "CRF": (None, {"C": 4}),
    "Hamming": (None, {"C": 0.25, "cost": 8}),
    "EntityErrors": (
        EntityErrors(),
        {"C": 0.25, "cost__false_positive": 4, "cost__false_negative": 8},
    ),
}


def load(name):
    """Return the features and tags of the training, development and test sets."""
    if name == "wnut17":
        splits = [fetch_wnut17(part, data_home=FOLDER) for part in ("train", "dev", "test")]
    else:
        splits = [read_conll(Path(FOLDER, name, f"eng.{s}")) for s in ("train", "testa", "testb")]
    features = TokenFeatures().fit(splits[0][0])
    return [(features.transform(words), convert_tags(tags, "bio")) for words, tags in splits]


def search(tagger, start, train, dev):
    """Return the best development F1, its setting and its tagger."""

    def evaluate(setting):
        predicted = tagger.set_params(**setting).fit(*train).predict(dev[0])
        f1 = 100 * metrics.span_f1_score(dev[1], predicted)
        print(f"  dev F1 {f1:.2f}  {setting}", flush=True)
        return f1, copy.deepcopy(tagger)

    setting, (f1, best) = walk(evaluate, start, {name: 4 if name == "C" else 2 for name in start})
    return f1, setting, best


def seconds_to_fit(tagger, X, y):
    clone(tagger).set_params(tol=0.5).fit(X[:500], y[:500])  # Compile before the clock runs.
    began = time.process_time()
    clone(tagger).fit(X, y)
    return time.process_time() - began


for name in sys.argv[1:] or ["conll2003", "wnut17"]:
    train, dev, (X_test, y_test) = load(name)
    plain = ChainSoftmaxMarginTagger(constraints="bio", tol=1e-2, random_state=0)
    found = {
        method: search(clone(plain).set_params(cost=cost, warm_start=True), start, train, dev)
        for method, (cost, start) in METHODS.items()
    }
    predicted = {method: tagger.predict(X_test) for method, (_, _, tagger) in found.items()}
    print(f"{name:13} dev F1  precision  recall     F1       p")
    for method, (dev_f1, setting, _) in found.items():
        precision, recall, f1 = (100 * score(y_test, predicted[method]) for score in SCORES)
        pair = predicted[method], predicted["EntityErrors"]
        p = metrics.paired_bootstrap_test(y_test, *pair, random_state=0).pvalue
        print(
            f"{method:13} {dev_f1:6.2f} {precision:10.2f} {recall:7.2f} {f1:6.2f} {p:7.4f}", setting
        )
    hamming, entities = (
        seconds_to_fit(clone(plain).set_params(cost=cost), *train) for cost in (1, EntityErrors())
    )
    print(
        f"A fit at C=1 takes {hamming:.1f} CPU s with cost=1, {entities:.1f} with EntityErrors()\n"
    )
