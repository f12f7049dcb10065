"""Buy recall on WNUT-17 with a cost on missed entities, against a tuned CRF.

    python examples/reproductions/wnut17_recall.py [picture.png]

The entities of the test set are new by design, so a CRF finds few of them. All settings are chosen
on the development set. The data, by Derczynski, Nichols, van Erp and Limsopatham (2017), is read
from the folder that SKSOFTMARGIN_DATA names, or else downloaded.
"""

import os
import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from sksoftmargin import ChainSoftmaxMarginTagger, metrics
from sksoftmargin.costs import PrecisionRecall
from sksoftmargin.datasets import fetch_wnut17
from sksoftmargin.features import TokenFeatures

FALSE_NEGATIVES = [1, 2, 5, 10, 20, 40]
SCORES = metrics.span_precision_score, metrics.span_recall_score, metrics.span_f1_score

folder = os.environ.get("SKSOFTMARGIN_DATA") or None
(words, y), (words_dev, y_dev), (words_test, y_test) = (
    fetch_wnut17(subset, data_home=folder, download_if_missing=folder is None)
    for subset in ("train", "dev", "test")
)
features = TokenFeatures().fit(words)
X_both, X_test = features.transform(words + words_dev), features.transform(words_test)
X = X_both[: len(y)]
train_then_dev = PredefinedSplit([-1] * len(y) + [0] * len(y_dev))


def tune(tagger, grid):
    """Return a search that trains on the training set and scores the development set."""
    search = GridSearchCV(
        tagger, grid, scoring=metrics.span_f1_scorer, cv=train_then_dev, refit=False
    )
    return search.fit(X_both, y + y_dev)


def score_on_test(tagger, settings):
    predicted = clone(tagger).set_params(**settings).fit(X, y).predict(X_test)
    return [100 * score(y_test, predicted) for score in SCORES]


crf = ChainSoftmaxMarginTagger(cost=None, constraints="bio", tol=1e-2, random_state=0)
with_cost = clone(crf).set_params(cost=PrecisionRecall())
searches = {
    "CRF": tune(crf, {"C": [0.1, 1, 10, 100, 1000]}),
    "softmax-margin": tune(
        with_cost, {"C": [0.03, 0.1, 0.3, 1], "cost__false_negative": FALSE_NEGATIVES}
    ),
}

_, ax = plt.subplots(layout="constrained")
print(f"{'':15} dev F1  precision  recall    F1")
for (name, search), marker in zip(searches.items(), "s*"):
    precision, recall, f1 = score_on_test(search.estimator, search.best_params_)
    dev = 100 * search.best_score_
    print(f"{name:15} {dev:6.1f} {precision:10.1f} {recall:7.1f} {f1:5.1f}  {search.best_params_}")
    ax.plot(recall, precision, marker, markersize=13, label=f"tuned {name}: F1 {f1:.1f}")

C = searches["softmax-margin"].best_params_["C"]
curve = [score_on_test(with_cost, {"C": C, "cost__false_negative": c}) for c in FALSE_NEGATIVES]
precisions, recalls, _ = np.transpose(curve)
ax.plot(recalls, precisions, ".-", color="black", label=f"by false_negative, at C = {C}")
for cost, point in zip(FALSE_NEGATIVES, zip(recalls, precisions)):
    ax.annotate(cost, point, xytext=(7, 7), textcoords="offset points")
ax.set(xlabel="recall, %", ylabel="precision, %", title="Entities of the WNUT-17 test set")
ax.margins(0.08)
ax.legend()
if len(sys.argv) > 1:
    plt.savefig(sys.argv[1])
else:
    plt.show()
