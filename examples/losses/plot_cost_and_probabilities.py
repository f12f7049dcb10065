"""
What a cost does to probabilities
=================================

*I trained with a cost. Can I still believe the probabilities?*

A cost pushes the scores apart, and towards the class that is dear to miss, so their softmax is
biased. The classifier's ``predict_proba`` undoes that bias. At a large beta too little of the
probability is left in the scores, and it takes calibration on held-out data.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.metrics import brier_score_loss

from sksoftmargin import SoftmaxMarginClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(25_000, 3))
y = rng.binomial(1, expit(X @ [1.5, -1, 0.5]))
X, X_test, y, y_test = X[:5000], X[5000:], y[:5000], y[5000:]

# %%
# Missing class 1 costs 2, and a false alarm 1. A curve on the diagonal can be believed, and a lower
# Brier score is better.
_, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for ax, beta in zip(axes, [1, 10]):
    model = SoftmaxMarginClassifier(beta=beta, cost={1: {0: 2}}, random_state=0).fit(X, y)
    estimates = {
        "softmax of the scores": expit(beta * model.decision_function(X_test)),
        "predict_proba": model.predict_proba(X_test)[:, 1],
        "calibrated": CalibratedClassifierCV(model).fit(X, y).predict_proba(X_test)[:, 1],
    }
    for name, estimate in estimates.items():
        brier = brier_score_loss(y_test, estimate)
        print(f"beta = {beta:<3}{name:22} Brier score {brier:.3f}")
        CalibrationDisplay.from_predictions(y_test, estimate, n_bins=10, name=name, ax=ax)
    ax.set(title=f"beta = {beta}", xlabel="probability of class 1", ylabel="share of class 1")
    ax.legend(loc="upper left")
plt.show()
