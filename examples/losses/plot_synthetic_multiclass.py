"""
Likelihood, margin, or something between
========================================

*Is beta worth tuning?*

Pletscher, Ong and Buhmann (2010) show three data sets: one where the CRF wins, one where a margin
wins, and one where a middle beta beats both. Their poster does not define them, so these three are
our own, made to give those outcomes. They show what can happen, not how often it does.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from sksoftmargin import SoftmaxMarginClassifier


# %%
# Each function returns points and the true probabilities of their four classes.
def no_majority(n, rng):
    """No class reaches one half, and there the SVM's loss is least when the scores are tied."""
    X = rng.uniform(-1, 1, (n, 2))
    return X, softmax(0.6 * np.c_[X, -X] + [0.3, 0, 0, 0], axis=1)


def noisy_bands(n, rng):
    """Sharp borders and 10% random labels, which likelihood explains by moving the borders."""
    X = rng.uniform(-1, 1, (n, 2))
    return X, 0.9 * np.eye(4)[np.digitize(X[:, 0], [-0.5, 0, 0.5])] + 0.1 / 4


def half_of_each(n, rng):
    """Points of both kinds, each kind with its own features and intercept."""
    points, probabilities = zip(no_majority(n // 2, rng), noisy_bands(n // 2, rng))
    return block_diag(*(np.c_[X, np.ones(len(X))] for X in points)), np.vstack(probabilities)


MODELS = {
    "CRF": {"cost": None},
    "beta = 5": {"beta": 5},
    "beta = inf": {"beta": np.inf},
}


def errors(make, seed):
    """Return each model's expected error (%) on new points."""
    rng = np.random.default_rng(seed)
    (X, p), (X_test, p_test) = make(8000, rng), make(20_000, rng)
    y = rng.multinomial(1, p).argmax(axis=1)
    for setting in MODELS.values():
        model = SoftmaxMarginClassifier(random_state=0, **setting).fit(X, y)
        yield 100 * (1 - p_test[np.arange(len(p_test)), model.predict(X_test)].mean())


# %%
# A grey line is one of ten draws of the data, and the blue line is their mean.
_, axes = plt.subplots(1, 3, figsize=(10, 3.5), layout="constrained")
for ax, make in zip(axes, [no_majority, noisy_bands, half_of_each]):
    table = np.array([list(errors(make, seed)) for seed in range(10)])
    title, wins = make.__name__.replace("_", " "), np.bincount(table.argmin(axis=1), minlength=3)
    print(title)
    for name, column, count in zip(MODELS, table.T, wins):
        print(f"  {name:11}{column.mean():6.2f} +- {column.std():.2f}, best in {count} of 10")
    ax.plot(list(MODELS), table.T, color="lightgrey")
    ax.plot(list(MODELS), table.mean(axis=0), "o-")
    ax.set_title(title)
axes[0].set_ylabel("error (%)")
plt.show()
