"""
Labels that go together
=======================

*My samples have several labels each. Does it pay to predict them jointly?*

A seven-segment display shows each handwritten digit with some of its seven bars. Independent
classifiers light bars that form no digit.
:class:`~sksoftmargin.MultiLabelSoftmaxMarginClassifier` also learns a weight for each pair of bars.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier

from sksoftmargin import MultiLabelSoftmaxMarginClassifier

BARS = ["top", "upper right", "lower right", "bottom", "lower left", "upper left", "middle"]
LIT = ["012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356"]
X, digits = load_digits(return_X_y=True)
X, y = X / 16, np.array([[str(bar) in bars for bar in range(7)] for bars in LIT], int)[digits]

Cs = [1, 10, 100]
searches = {
    "independent": GridSearchCV(
        OneVsRestClassifier(LogisticRegression(max_iter=1000)), {"estimator__C": Cs}, cv=2
    ),
    "Chow-Liu tree": GridSearchCV(
        MultiLabelSoftmaxMarginClassifier(graph="chow_liu", random_state=0), {"C": Cs}, cv=2
    ),
    "full graph": GridSearchCV(
        MultiLabelSoftmaxMarginClassifier(graph="full", random_state=0), {"C": Cs}, cv=2
    ),
}
scores = [search.fit(X[:600], y[:600]).score(X[600:], y[600:]) for search in searches.values()]

# %%
# On the right, red pairs of bars attract each other and blue ones repel.
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.bar_label(left.bar(list(searches), scores), fmt="%.2f")
left.set(ylabel="share of test digits with all bars right", ylim=(0, 1))
interaction = searches["full graph"].best_estimator_.interaction_
limit = np.abs(interaction).max()
figure.colorbar(right.imshow(interaction, cmap="RdBu_r", vmin=-limit, vmax=limit))
right.set_xticks(range(7), BARS, rotation=45, ha="right")
right.set_yticks(range(7), BARS)
right.set_title("interaction_")
plt.show()
