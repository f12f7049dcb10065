"""
Knowing when to trust a prediction
==================================

*Which predictions can I accept without checking them?*

A tagger that was trained for a wide margin is surer of itself than it should be.
:class:`~sksoftmargin.CalibratedTagger` corrects that with one temperature, fitted on held-out data.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.frozen import FrozenEstimator

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger
from sksoftmargin.datasets import make_digit_dates

tagger = ChainSoftmaxMarginTagger(beta=10, C=0.1, random_state=0)
tagger.fit(*make_digit_dates(400, random_state=0))
held_out = make_digit_dates(300, subset="test", random_state=1)
calibrated = CalibratedTagger(FrozenEstimator(tagger)).fit(*held_out)
print(f"temperature: {1 / tagger.beta:.2f} in training, {calibrated.temperature_:.2f} calibrated")

# %%
# On the left, a digit's probability is set against how often such digits are right. On the right,
# a whole date is accepted if its probability passes a threshold: the calibrated tagger delivers at
# least the accuracy that the threshold promises.
X, y = make_digit_dates(2000, subset="test", random_state=2)
_, (by_digit, by_date) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
thresholds = np.linspace(0, 0.9, 10)
for name, model in ("beta = 10", tagger), ("calibrated", calibrated):
    marginals = np.vstack(model.predict_proba(X))
    is_right = marginals.argmax(axis=1) == np.concatenate(y)
    share, confidence = calibration_curve(is_right, marginals.max(axis=1), n_bins=8)
    by_digit.plot(confidence, share, "o-", label=name)

    dates = model.predict(X)
    is_right = np.array([date == truth for date, truth in zip(dates, y)])
    confidence = np.exp(model.labelling_log_proba(X, dates))
    by_date.plot(thresholds, [is_right[confidence >= each].mean() for each in thresholds], "o-")

by_digit.set(title="Digits", xlabel="probability", ylabel="share that is right")
by_date.set(title="Whole dates", xlabel="threshold", ylabel="share of the accepted that is right")
for ax in by_digit, by_date:
    ax.plot([0, 1], [0, 1], ":", color="grey")
by_digit.legend()
plt.show()
