"""
From a CSV file to live tagging
===============================

*How do I train on a table of sensor readings, and then label new rows as they arrive?*

This example needs data: the table ``hapt/frames.csv.gz`` (see :doc:`/data`), in the folder that
``SKSOFTMARGIN_DATA`` names. It holds a phone's accelerometer, recorded and labelled by Reyes-Ortiz,
Oneto, Sama, Parra and Anguita (2015). The manual shows its output only when built with the data.
"""

import os
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, TableTagger, export, runtime
from sksoftmargin.features import Windows
from sksoftmargin.inspection import plot_segments
from sksoftmargin.metrics import segment_f1_score

if not os.environ.get("SKSOFTMARGIN_DATA"):
    raise SystemExit("Set SKSOFTMARGIN_DATA to the folder that holds hapt/frames.csv.gz.")
table = pd.read_csv(Path(os.environ["SKSOFTMARGIN_DATA"], "hapt", "frames.csv.gz"))
X, y = table.drop(columns=["subject", "activity"]), table["activity"].fillna("other").str.lower()
y = y.mask(y.str.contains("_to_"), "transition")

# %%
# Five people train the model. The table is scaled, and each row learns of the five up to it.
train = table["subject"] <= 5
tagger = make_pipeline(Windows(5), ChainSoftmaxMarginTagger(C=0.1, tol=1e-2, random_state=0))
model = TableTagger(tagger, group="recording", scale=True).fit(X[train], y[train])

# %%
# One small file holds the scaling, the windows and the weights. Reading it needs numpy alone.
with tempfile.TemporaryDirectory() as folder:
    export.save(model, path := Path(folder, "activities.model"))
    shipped = runtime.load(path)
    print(f"The file has {path.stat().st_size / 1000:.0f} kB.")

# %%
# A recording of another person arrives one row at a time. With no lag the labels flicker. A stream
# that may wait for ten more rows comes close to labelling the finished recording.
shown = table["recording"] == table["recording"][table["subject"] == 6].min()
labellings = {}
for lag in 0, 10:
    stream, labels = shipped.stream(lag), []
    for row in X[shown].to_dict("records"):
        labels += stream.push(row)
    labellings[f"live, with a lag of {lag}"] = labels + stream.flush()
labellings["afterwards"] = shipped.predict(X[shown])

_, axes = plt.subplots(3, figsize=(10, 6), sharex=True, layout="constrained")
for ax, (name, labels) in zip(axes, labellings.items()):
    accuracy, f1 = (y[shown] == labels).mean(), segment_f1_score(y[shown], labels)
    plot_segments(y[shown], labels, ax=ax).label_outer()
    ax.set_title(f"{name}: accuracy {accuracy:.2f}, segmental F1 {f1:.2f}")
for ax in axes[::2]:
    ax.get_legend().remove()
plt.show()
