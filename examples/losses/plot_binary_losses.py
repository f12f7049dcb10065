"""
The losses as curves
====================

*How do the training methods differ, and what does beta do?*

With two classes a loss depends only on the margin, the true class's score less the other's. These
curves are the library's own values, from ``example_losses``.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksoftmargin import SoftmaxMarginClassifier

# With a weight of one and no intercept, the only feature is the margin of class 1.
model = SoftmaxMarginClassifier(fit_intercept=False).fit([[-1], [1]], [0, 1])
model.coef_ = np.ones((1, 1))
margins = np.linspace(-3, 4, 281)
X, y = margins[:, np.newaxis], np.ones(len(margins), int)

# %%
# Softmax-margin is the sum of log-likelihood and Jensen risk, and lies above all the others. The
# two risks level off, so a hopeless example stops pulling at the weights, but they are not convex.
# MIRA's curve is that of max-margin. On the right, a rising beta turns softmax-margin into it.
_, (by_loss, by_beta) = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for loss in "softmax_margin", "max_margin", "log_likelihood", "perceptron", "jensen_risk", "risk":
    by_loss.plot(margins, model.example_losses(X, y, loss=loss), label=loss)
for beta in 0.5, 1, 3, np.inf:
    by_beta.plot(margins, model.set_params(beta=beta).example_losses(X, y), label=f"beta = {beta}")

by_loss.set(title="Each loss at beta = 1", ylabel="loss")
by_beta.set(title="Softmax-margin")
for ax in by_loss, by_beta:
    ax.plot(margins, margins < 0, ":", color="grey", label="cost of the decision")
    ax.set_xlabel("margin")
    ax.legend()
plt.show()
