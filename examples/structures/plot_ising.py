"""
Denoising with the Ising model
==============================

*How do I write a model with exactly the weights that I choose, and what does beta do to it?*

The Ising model has two weights. One counts the pixels that differ from the input, and one counts
the neighbours that differ from each other. Each is a :class:`~sksoftmargin.Template`.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from sksoftmargin import FactorGraph, GraphSoftmaxMarginTagger, Template, grid_graph


def ising(image, with_neighbors=True):
    pixels = np.arange(image.size)[:, np.newaxis]
    # Rows are the input's value and columns the label: weight 0 where they differ.
    templates = {"input": Template(pixels, np.eye(2)[image.ravel()], tying=[[-1, 0], [0, -1]])}
    if with_neighbors:
        templates["neighbors"] = grid_graph(image, tying="potts").templates["edges"]
    return FactorGraph(image.size, templates)


rng = np.random.default_rng(0)
clean = (gaussian_filter(rng.standard_normal((9, 40, 40)), (0, 4, 4)) > 0).astype(int)
noisy = clean ^ (rng.random(clean.shape) < 0.15)

# %%
# Three images train and six test. A finite beta is trained by belief propagation, and an infinite
# one by graph cuts. Without its neighbours a pixel can do no better than keep its input.
results = {"truth": clean[3:], "input": noisy[3:]}
for name, beta, with_neighbors in [
    ("per pixel", 1, False),
    ("Ising, beta = 0.1", 0.1, True),
    ("Ising, beta = 1", 1, True),
    ("Ising, beta = inf", np.inf, True),
]:
    X = [ising(image, with_neighbors) for image in noisy]
    tagger = GraphSoftmaxMarginTagger(beta=beta, fit_intercept=False).fit(X[:3], clean[:3])
    results[name] = np.reshape(tagger.predict(X[3:]).tolist(), clean[3:].shape)
    weights = {key: round(weight.item(), 2) for key, weight in tagger.template_weights_.items()}
    print(f"{name:<18} {tagger.inference_:<19} {weights}")

# %%
# The best labelling depends only on the ratio of the two weights.
_, axes = plt.subplots(2, len(results), figsize=(11, 4.2), layout="constrained")
for column, (name, images) in zip(axes.T, results.items()):
    column[0].set_title(f"{name}\n{np.mean(images != clean[3:]):.1%} wrong")
    for ax, image in zip(column, images):
        ax.imshow(image, cmap="gray")
        ax.set(xticks=[], yticks=[])
plt.show()
