"""
Trading precision for recall
============================

*My tagger misses too many entities. How do I make it find more?*

Raise the cost of a miss. Here the entities are the eights in smudged handwritten dates: they are
rare and look like other digits, so a CRF does best to overlook many of them.
"""

import matplotlib.pyplot as plt

from sksoftmargin import ChainSoftmaxMarginTagger, metrics
from sksoftmargin.costs import PrecisionRecall
from sksoftmargin.datasets import make_digit_dates


def make_eights(n_dates, subset, seed):
    X, dates = make_digit_dates(n_dates, subset=subset, noise=0.4, random_state=seed)
    return X, [["B-eight" if digit == 8 else "O" for digit in date] for date in dates]


X, y = make_eights(1000, "train", 0)
X_test, y_test = make_eights(2000, "test", 1)


def recall_and_precision(cost):
    tagger = ChainSoftmaxMarginTagger(cost=cost, random_state=0)
    predicted = tagger.fit(X, y).predict(X_test)
    return (
        metrics.span_recall_score(y_test, predicted),
        metrics.span_precision_score(y_test, predicted),
    )


# %%
# A cost only acts in training, so prediction is as quick as ever. To choose one by a score, search
# over ``cost__false_negative``.
costs = [1, 2, 3, 4, 6, 8]
points = [recall_and_precision(PrecisionRecall(false_negative=cost)) for cost in costs]

_, ax = plt.subplots(layout="constrained")
ax.plot(*zip(*points), "o-", label="softmax-margin, by the cost of a miss")
for cost, point in zip(costs, points):
    ax.annotate(cost, point, xytext=(6, 6), textcoords="offset points")
ax.plot(*recall_and_precision(None), "s", label="CRF")
ax.set(xlabel="recall", ylabel="precision", title="Finding the eights")
ax.margins(0.08)
ax.legend()
plt.show()
