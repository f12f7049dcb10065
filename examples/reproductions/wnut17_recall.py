"""Buy recall on WNUT-17 with a cost on missed entities, or with a threshold on a CRF's entities.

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
from sklearn.model_selection import PredefinedSplit

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginSearchCV, metrics
from sksoftmargin.costs import PrecisionRecall
from sksoftmargin.datasets import fetch_wnut17
from sksoftmargin.features import TokenFeatures

FALSE_NEGATIVES = [1, 2, 5, 10, 20, 40]
THRESHOLDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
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
    search = SoftmaxMarginSearchCV(
        tagger, grid, scoring=metrics.span_f1_scorer, cv=train_then_dev, refit=False
    )
    return search.fit(X_both, y + y_dev)


def fit(tagger, settings):
    return clone(tagger).set_params(**settings).fit(X, y)


def score_on_test(tagger):
    predicted = tagger.predict(X_test)
    return [100 * score(y_test, predicted) for score in SCORES]


def draw_curve(taggers, values, color, label):
    precisions, recalls, _ = np.transpose(list(map(score_on_test, taggers)))
    ax.plot(recalls, precisions, ".-", color=color, label=label)
    for value, point in zip(values, zip(recalls, precisions)):
        ax.annotate(value, point, xytext=(7, 7), textcoords="offset points", color=color)


crf = ChainSoftmaxMarginTagger(cost=None, constraints="bio", tol=1e-2, random_state=0)
by_threshold = clone(crf).set_params(decoder="entities")
with_cost = clone(crf).set_params(cost=PrecisionRecall())
searches = {
    "CRF": tune(crf, {"C": [0.1, 1, 10, 100, 1000]}),
    "CRF, threshold": tune(by_threshold, {"C": [0.1, 0.3, 1, 3, 10], "threshold": THRESHOLDS}),
    "softmax-margin": tune(
        with_cost, {"C": [0.03, 0.1, 0.3, 1], "cost__false_negative": FALSE_NEGATIVES}
    ),
}
best = {name: fit(search.estimator, search.best_params_) for name, search in searches.items()}

_, ax = plt.subplots(layout="constrained")
print(f"{'':15} dev F1  precision  recall    F1")
for (name, search), marker in zip(searches.items(), "so*"):
    precision, recall, f1 = score_on_test(best[name])
    dev = 100 * search.best_score_
    print(f"{name:15} {dev:6.1f} {precision:10.1f} {recall:7.1f} {f1:5.1f}  {search.best_params_}")
    ax.plot(recall, precision, marker, markersize=13, label=f"tuned {name}: F1 {f1:.1f}")
predictions = (best[name].predict(X_test) for name in ("softmax-margin", "CRF, threshold"))
test = metrics.paired_bootstrap_test(y_test, *predictions, random_state=0)
print(f"The cost against the threshold: p = {test.pvalue:.2f}")

C = best["softmax-margin"].C
taggers = (fit(with_cost, {"C": C, "cost__false_negative": cost}) for cost in FALSE_NEGATIVES)
draw_curve(taggers, FALSE_NEGATIVES, "black", f"by false_negative, at C = {C}")
tagger = best["CRF, threshold"]
taggers = (tagger.set_params(threshold=threshold) for threshold in THRESHOLDS)
draw_curve(taggers, THRESHOLDS, "grey", f"by threshold, at C = {tagger.C}")
ax.set(xlabel="recall, %", ylabel="precision, %", title="Entities of the WNUT-17 test set")
ax.margins(0.08)
ax.legend()
if len(sys.argv) > 1:
    plt.savefig(sys.argv[1])
else:
    plt.show()
