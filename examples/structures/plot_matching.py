"""
A structure of your own: matchings
==================================

*Digits were torn in two and shuffled. Which halves belong together?*

The parts are the pairs of a top and a bottom half, and SciPy finds the best matching. Summing over
all matchings is intractable, but a structured SVM needs the ``argmax`` alone.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits

from sksoftmargin import StructuredSoftmaxMarginEstimator
from sksoftmargin.structures import Structure, check_structure


class Matching(Structure):
    """x is (tops, bottoms), and y has the index of each top's bottom."""

    def features(self, x):
        tops, bottoms = x  # Each pixel near one side of the tear, times each near the other.
        products = np.einsum("ia,jb->ijab", tops[:, -16:], bottoms[:, :16])
        return products.reshape(len(tops) * len(bottoms), -1)

    def encode(self, x, y):
        return np.eye(len(x[1]))[y].ravel()

    def decode(self, x, parts):
        return parts.reshape(len(x[0]), -1).argmax(axis=1)

    def argmax(self, x, scores):
        _, bottoms = linear_sum_assignment(scores.reshape(len(x[0]), -1), maximize=True)
        return self.encode(x, bottoms)


# %%
# A puzzle has ten digits. The default cost is 1 for each wrong pair.
rng = np.random.default_rng(0)
puzzles = rng.permutation(load_digits().data / 16)[:1790].reshape(-1, 10, 64)
y = [rng.permutation(10) for _ in puzzles]
X = [(digits[:, :32], digits[np.argsort(order), 32:]) for digits, order in zip(puzzles, y)]

check_structure(Matching(), X[:3], y[:3])
model = StructuredSoftmaxMarginEstimator(Matching(), beta=np.inf, tol=1e-2, random_state=0)
model.fit(X[:120], y[:120])

by_themselves = [row.reshape(10, 10).argmax(axis=1) for row in model.decision_function(X[120:])]
print(f"pairs right as a matching: {1 + model.score(X[120:], y[120:]) / 10:.1%}")
print(f"with each top taking its best bottom: {np.mean(np.equal(by_themselves, y[120:])):.1%}")

# %%
(tops, bottoms), (found,) = X[120], model.predict(X[120:121])
_, axes = plt.subplots(2, 10, figsize=(9, 2.4), layout="constrained")
for row, name, order in zip(axes, ("shuffled", "matched"), (np.arange(10), found)):
    for ax, top, bottom, is_right in zip(row, tops, bottoms[order], order == y[120]):
        ax.imshow(np.append(top, bottom).reshape(8, 8), cmap="Greys" if is_right else "Reds")
        ax.set(xticks=[], yticks=[])
    row[0].set_ylabel(name)
plt.suptitle("A new puzzle, with wrong pairs in red")
plt.show()
