"""
Hidden states
=============

*What if one label covers several different things?*

``n_hidden_states`` gives each label several states with weights of their own. Nobody labels the
states: training finds them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.inspection import DecisionBoundaryDisplay

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier

rng = np.random.default_rng(0)


# %%
# No line separates the classes of XOR. With two states a class, each state takes one cluster. The
# colour of a point is its state, and that of the ground is the predicted class.
def make_xor(n):
    corners = rng.choice([-1, 1], (n, 2))
    return corners + rng.normal(scale=0.35, size=(n, 2)), corners.prod(axis=1)


(X, y), (X_test, y_test) = make_xor(400), make_xor(400)
_, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for ax, n_states in zip(axes, [1, 2]):
    model = SoftmaxMarginClassifier(n_hidden_states=n_states, n_init=3, random_state=0).fit(X, y)
    DecisionBoundaryDisplay.from_estimator(
        model, X_test, response_method="predict", cmap="Greys", alpha=0.2, ax=ax
    )
    ax.scatter(*X_test.T, c=model.predict_states(X_test), cmap="Paired", vmin=0, vmax=11, s=12)
    ax.set_title(f"n_hidden_states={n_states}: {model.score(X_test, y_test):.1%} right")
    print("XOR,", ax.get_title())


# %%
# A lamp is on for three ticks and off for three, and is seen through heavy noise. A plain chain
# knows only the label before, so it cannot count. Three states a label learn to.
def make_blinks(n, length=30):
    is_on = (rng.integers(6, size=(n, 1)) + np.arange(length)) // 3 % 2
    return rng.normal(is_on - 0.5, 0.8)[..., np.newaxis], is_on.tolist()


(X, y), (X_test, y_test) = make_blinks(200), make_blinks(200)
_, axes = plt.subplots(2, figsize=(8, 4.5), sharex=True, layout="constrained")
for ax, n_states in zip(axes, [1, 3]):
    tagger = ChainSoftmaxMarginTagger(n_hidden_states=n_states, n_init=5, random_state=0).fit(X, y)
    ticks = np.arange(len(y_test[0]))
    ax.fill_between(ticks, y_test[0], step="mid", color="lightgrey", label="lamp is on")
    ax.plot(ticks, tagger.predict_proba(X_test)[0][:, 1], "o-", label="probability")
    for tick, state in enumerate(tagger.predict_states(X_test)[0]):
        ax.text(tick, 1.08, state, ha="center")
    ax.set_title(f"n_hidden_states={n_states}: {tagger.score(X_test, y_test):.1%} right")
    ax.set_ylim(-0.05, 1.25)
    print("Lamp,", ax.get_title())
axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1))
axes[1].set_xlabel("tick, with its decoded state above")
plt.show()
