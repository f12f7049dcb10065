"""
Shipping a small model
======================

*How much of my model can I throw away?*

``l1_ratio`` sets weights to exactly zero, and ``prune`` drops the features that have none left.
This tagger puts the spaces back into text, here the descriptions of scikit-learn's data sets.
"""

import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn import datasets
from sklearn.model_selection import train_test_split

from sksoftmargin import ChainSoftmaxMarginTagger, export, runtime
from sksoftmargin.metrics import span_f1_score

loaders = [datasets.load_iris, datasets.load_wine, datasets.load_digits]
loaders += [datasets.load_diabetes, datasets.load_breast_cancer, datasets.load_linnerud]
lines = {line.lower() for load in loaders for line in load().DESCR.splitlines()}
lines = [words for line in sorted(lines) if len(words := re.findall("[a-z]+", line)) > 2]


def describe(text):
    """Give each letter the runs of up to four letters around it."""
    padded = f"___{text}___"
    runs = [(start, size) for size in range(1, 5) for start in range(-min(size, 3), 1)]
    return [
        {f"{start}+{size}": padded[i + start : i + start + size] for start, size in runs}
        for i in range(3, len(text) + 3)
    ]


X = [describe("".join(words)) for words in lines]
y = [["I-w" if i else "B-w" for word in words for i in range(len(word))] for words in lines]
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

# %%
# A pruned model takes the same input and predicts the same. Here each is written to a portable
# file, from which the runtime predicts with numpy alone.
_, ax = plt.subplots(layout="constrained")
points = []
for l1_ratio in 0, 0.03, 0.1, 0.9:
    tagger = ChainSoftmaxMarginTagger(l1_ratio=l1_ratio, random_state=0).fit(X, y).prune()
    with tempfile.TemporaryDirectory() as folder:
        export.save(tagger, path := Path(folder, "spaces.model"))
        size, shipped = path.stat().st_size, runtime.load(path)
    points.append((size / 1000, span_f1_score(y_test, shipped.predict(X_test))))
    note = f"l1_ratio={l1_ratio}\n{tagger.n_features_in_:,} features"
    ax.annotate(note, points[-1], xytext=(0, 8), textcoords="offset points", ha="center", size=8)
ax.plot(*zip(*points), "o-")
ax.set(xlabel="size of the file, kB", ylabel="F1 of words", title="Size by l1_ratio")
ax.margins(0.15)
ax.set_ylim(0, 1)
plt.show()
