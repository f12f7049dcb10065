"""
Searching beta and C
====================

*Should my tagger be a CRF, a structured SVM, or something between?*

Let cross-validation say. A small ``beta`` gives a CRF and ``inf`` a structured SVM. Lowering
``beta`` also regularises harder, so each ``beta`` needs its own ``C``.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin.datasets import make_digit_dates
from sksoftmargin.inspection import plot_search

X, y = make_digit_dates(200, noise=0.3, random_state=0)
X_test, y_test = make_digit_dates(500, subset="test", noise=0.3, random_state=1)

grid = [
    {"beta": [beta], "C": max(1 / beta, 0.1) * np.logspace(-1.5, 1, 6)}
    for beta in (0.01, 0.1, 1, np.inf)
]
search = GridSearchCV(ChainSoftmaxMarginTagger(tol=1e-2, random_state=0), grid, cv=3).fit(X, y)
print("best: beta={beta:g}, C={C:.3g}".format(**search.best_params_))

# %%
# The test dates are written with other images. A classifier reads them one digit at a time, and
# gets no help from the neighbours.
alone = GridSearchCV(SoftmaxMarginClassifier(), {"C": np.logspace(-1.5, 1, 6)}, cv=3)
alone.fit(np.vstack(X), np.concatenate(y))
accuracy_alone = alone.score(np.vstack(X_test), np.concatenate(y_test))
print(f"test accuracy: {search.score(X_test, y_test):.3f} as a chain, {accuracy_alone:.3f} alone")

# %%
# Each curve peaks at its own ``C``, and here the peaks are about equally high. At one fixed ``C``,
# a search over ``beta`` would mostly compare amounts of regularisation.
_, axes = plt.subplot_mosaic(
    "as\nbs\ncs", width_ratios=[2, 3], figsize=(9, 3.6), layout="constrained"
)
dates = [index for index, date in enumerate(y_test) if len(date) == 8][:3]
for index, panel in zip(dates, "abc"):
    (read,) = search.predict([X_test[index]])
    spaced = np.pad(X_test[index].reshape(-1, 8, 8), [(0, 0), (0, 0), (1, 1)])
    axes[panel].imshow(np.hstack(spaced), cmap="gray_r", interpolation="bicubic", vmin=0.2)
    axes[panel].set_xticks(10 * np.arange(8) + 4.5, read, size=12)
    axes[panel].tick_params(length=0, labelleft=False)
    axes[panel].set_frame_on(False)
    for label, digit, true in zip(axes[panel].get_xticklabels(), read, y_test[index]):
        label.set_color("black" if digit == true else "tab:red")
axes["a"].set_title("Dates as read, mistakes in red")
plot_search(search, ax=axes["s"]).set(
    title="From CRF to structured SVM", ylabel="held-out accuracy"
)
plt.show()
