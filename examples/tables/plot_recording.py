"""
Segments of a sensor recording
==============================

*What does a chain add to a classifier that labels each frame alone?*

This example needs data: the table ``hapt/frames.csv.gz`` (see :doc:`/data`), in the folder that
``SKSOFTMARGIN_DATA`` names. It holds a phone's accelerometer, recorded and labelled by Reyes-Ortiz,
Oneto, Sama, Parra and Anguita (2015). The manual shows its output only when built with the data.
"""

import os
from itertools import groupby
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.patches import Patch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, TableTagger
from sksoftmargin.features import Tokenwise

if not os.environ.get("SKSOFTMARGIN_DATA"):
    raise SystemExit("Set SKSOFTMARGIN_DATA to the folder that holds hapt/frames.csv.gz.")
table = pd.read_csv(Path(os.environ["SKSOFTMARGIN_DATA"], "hapt", "frames.csv.gz"))
X, y = table.drop(columns=["subject", "activity"]), table["activity"].fillna("other")
y = y.mask(y.str.contains("_to_", case=False), "transition")

# %%
# Five people train the model, and it labels a recording of another.
train, shown = (
    table["subject"] <= 5,
    table["recording"] == table["recording"][table["subject"] == 6].min(),
)
boosted = HistGradientBoostingClassifier(max_iter=30, l2_regularization=1, random_state=0)
chain = ChainSoftmaxMarginTagger(cost=None, C=0.01, tol=1e-2, random_state=0)
model = TableTagger(make_pipeline(Tokenwise(boosted, cv=5), chain), group="recording")
model.fit(X[train], y[train])
labellings = {
    "true": y[shown].to_numpy(),
    "boosted trees": model.estimator_[0].transformer_.predict(X[shown].drop(columns="recording")),
    "with a chain": model.predict(X[shown]),
}

# %%
# Alone, the trees flicker between activities. The chain has learnt that activities last.
_, (signal, bands) = plt.subplots(2, figsize=(10, 5), sharex=True, layout="constrained")
signal.plot(X.loc[shown, ["mean_x", "mean_y", "mean_z"]].to_numpy(), label=[*"xyz"], linewidth=1)
signal.set(ylabel="mean acceleration (g)")
signal.legend(loc="center left", bbox_to_anchor=(1, 0.5))

colours = dict(zip(model.classes_, plt.get_cmap("tab10").colors)) | {"other": "gainsboro"}
names = []
for row, (name, labels) in enumerate(labellings.items()):
    start, runs = 0, [(label, len(list(run))) for label, run in groupby(labels)]
    for label, length in runs:
        bands.barh(row, length, left=start, color=colours[label])
        start += length
    names.append(f"{name}\n{len(runs)} segments")
    print(f"{name}: {len(runs)} segments, {(labels == labellings['true']).mean():.1%} right")
bands.set(yticks=range(len(names)), yticklabels=names, xlabel="frame")
bands.invert_yaxis()
patches = [Patch(color=colour, label=label) for label, colour in colours.items()]
bands.legend(handles=patches, loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()
