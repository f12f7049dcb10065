"""
Streams and early stopping
==========================

*My data comes in batches, or a full fit takes too long. What do I lose by learning as I go?*

``partial_fit`` sees each batch once and keeps none. Early stopping ends a fit when the score on
held-out data has stopped rising, and keeps the best weights.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.datasets import make_digit_dates

X, y = make_digit_dates(1000, random_state=0)
X_val, y_val = make_digit_dates(300, subset="test", random_state=1)

# %%
# In a stream, ``C`` means what it would in ``fit`` on all batches so far.
seen = np.arange(50, len(X) + 1, 50)
streams = {}
for loss in "softmax_margin", "mira", "perceptron":
    tagger = ChainSoftmaxMarginTagger(loss=loss, C=0.1)
    streams[loss] = []
    for stop in seen:
        tagger.partial_fit(X[stop - 50 : stop], y[stop - 50 : stop], classes=range(10))
        streams[loss].append(tagger.score(X_val, y_val))
at_once = ChainSoftmaxMarginTagger(C=0.1, random_state=0).fit(X, y).score(X_val, y_val)

# %%
# With few dates and a ``C`` that is far too large, the optimum overfits. Early stopping does not
# wait for it. The score of the best pass flatters a little, since that pass was chosen by it.
loose = {"C": 100, "solver": "lbfgs", "random_state": 0}
converged = ChainSoftmaxMarginTagger(**loose).fit(X[:200], y[:200])
stopped = ChainSoftmaxMarginTagger(**loose, n_iter_no_change=10)
stopped.fit(X[:200], y[:200], X_val=X_val, y_val=y_val)
scores = stopped.history_["validation_score"]

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for loss, accuracies in streams.items():
    left.plot(seen, accuracies, label=f"partial_fit, {loss}")
left.axhline(at_once, color="gray", linestyle="--", label="fit on all, softmax_margin")
left.set(xlabel="dates seen", ylabel="held-out accuracy", title="One pass over a stream")
left.legend()
right.plot(np.arange(1, len(scores) + 1), scores, label="each step")
right.plot(scores.argmax() + 1, scores.max(), "*", color="tab:red", markersize=15, label="kept")
label = f"converged, after {converged.n_iter_} steps"
right.axhline(converged.score(X_val, y_val), color="gray", linestyle="--", label=label)
right.set(xlabel="step", title="Early stopping")
right.legend()
plt.show()
