"""A plot of true and predicted segments."""

from itertools import groupby
from typing import Any

import numpy as np

from sksoftmargin.inspection._plots import _AS_TEXT, _pyplot
from sksoftmargin.metrics._segments import read_sequences
from sksoftmargin.metrics._targets import is_partial


def plot_segments(y_true: Any, y_pred: Any, *, ax: Any = None) -> Any:
    """Draw one sequence's true and predicted runs as two bands, with a colour for each label.

    Rows whose true label is unknown or a set stay blank in the upper band.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        The predicted labels.
    ax : matplotlib Axes, default=None
        Where to draw; by default in a new figure. Row t covers the interval from t to t + 1.

    Returns
    -------
    matplotlib Axes
        The axes.

    Examples
    --------
    >>> from sksoftmargin.inspection import plot_segments
    >>> ax = plot_segments(["sit"] * 5 + ["run"] * 5, ["sit"] * 6 + ["run"] * 4)
    """
    true, predicted, _ = read_sequences(y_true, y_pred)
    if len(true) != 1:
        raise ValueError(f"plot_segments draws one sequence, but y_true has {len(true)}.")
    bands = _runs(true[0]), _runs(predicted[0])
    # The true labels come first, so that plots of several predictions share their colours.
    labels = [*sorted(bands[0]), *sorted(bands[1].keys() - bands[0].keys())]
    pyplot = _pyplot()
    colours = pyplot.get_cmap("tab20")(np.r_[0:20:2, 1:20:2])
    if len(labels) > len(colours):
        colours = pyplot.get_cmap("turbo")(np.linspace(0, 1, len(labels)))
    if ax is None:
        ax = pyplot.subplots(figsize=(10, 2.8), layout="constrained")[1]
    handles = []
    for label, colour in zip(labels, colours):
        for bottom, runs in zip((0.6, -0.4), bands):
            bars = ax.broken_barh(runs.get(label, []), (bottom, 0.8), color=colour, linewidth=0)
        handles.append(bars)
    ax.set(xlim=(0, max(len(true[0]), 1)), ylim=(-0.5, 1.5), xlabel="row")
    ax.set_yticks([1, 0], ["true", "predicted"])
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": 1 + len(labels) // 11}
    # A legend would drop a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(handles, ["label"] * len(labels), frameon=False, fontsize="small", **place)
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=str(label), **_AS_TEXT)
    return ax


def _runs(labels: list[Any]) -> dict[Any, list[tuple[int, int]]]:
    """Return the start and the length of each label's runs."""
    runs: dict[Any, list[tuple[int, int]]] = {}
    start = 0
    for label, run in groupby(labels):
        length = len(list(run))
        if not is_partial(label):
            runs.setdefault(label, []).append((start, length))
        start += length
    return runs
