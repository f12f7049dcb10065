"""
Learning from partial labels
============================

*Only some of my tokens are labelled. Can I train on them?*

Write None where a label is unknown, or a set where it is one of several. The tagger sums over
every labelling that agrees with what is known.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.datasets import make_digit_dates

X, y = make_digit_dates(500, random_state=0)
X_test, y_test = make_digit_dates(1000, subset="test", random_state=1)
rng = np.random.default_rng(0)
draws = [rng.random(len(date)) for date in y]


def hide(share, stand_in):
    """Keep this share of the labels, and put ``stand_in(digit)`` for the others."""
    return [
        [digit if draw < share else stand_in(digit) for digit, draw in zip(date, of_date)]
        for date, of_date in zip(y, draws)
    ]


def cut_out(share):
    """Drop the digits without a label, which makes false neighbours of the others."""
    kept = [of_date < share for of_date in draws]
    images = [date[keep] for date, keep in zip(X, kept)]
    return images, [np.array(date)[keep].tolist() for date, keep in zip(y, kept)]


def parity(digit):
    return set(range(digit % 2, 10, 2))


WAYS = {
    "the others are known to be odd or even": lambda share: (X, hide(share, parity)),
    "the others are None": lambda share: (X, hide(share, lambda digit: None)),
    "the others are cut out": cut_out,
}

# %%
# Unknown labels keep the dates whole, so the tagger still learns which digit follows which.
shares = np.array([0.1, 0.2, 0.35, 0.5, 0.75, 1])
_, ax = plt.subplots(layout="constrained")
for name, make in WAYS.items():
    tagger = ChainSoftmaxMarginTagger(C=0.1, random_state=0)
    accuracy = [100 * tagger.fit(*make(share)).score(X_test, y_test) for share in shares]
    print(f"{name:39}", np.round(accuracy, 1))
    ax.plot(100 * shares, accuracy, "o-", label=name)
ax.set(xlabel="digits with a label (%)", ylabel="test accuracy (%)")
ax.legend()
plt.show()
