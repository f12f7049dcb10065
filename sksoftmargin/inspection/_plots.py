"""Plots of a search, of the transitions, of convergence and of segments."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from sksoftmargin._core.parameters import check_option
from sksoftmargin._wrapped import unwrap
from sksoftmargin.inspection._names import find_chain
from sksoftmargin.metrics._segments import read_sequences
from sksoftmargin.metrics._targets import is_partial

# Without this, matplotlib reads a label such as $x$ as mathematics.
_AS_TEXT = {"parse_math": False, "usetex": False}
_MOST_STATES_WITH_NUMBERS = 12
_QUANTITIES = {
    "dual_gap": "duality gap",
    "objective": "objective",
    "validation_score": "validation score",
}


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `pip install matplotlib`."
        ) from error
    return pyplot


def _axes(ax: Any) -> Any:
    return _pyplot().subplots(layout="constrained")[1] if ax is None else ax


def plot_search(search: Any, *, metric: str | None = None, ax: Any = None) -> Any:
    """Plot the scores of a search against C, with a curve for each beta.

    Each beta may have its own values of C. If other parameters were searched too, a point is the
    best score over them. Fits that failed are left out. A candidate that
    :class:`~sksoftmargin.SoftmaxMarginSearchCV` dropped is a ring around its number of folds.

    Parameters
    ----------
    search : fitted search, or its ``cv_results_``
        Such as :class:`~sklearn.model_selection.GridSearchCV`, of an estimator or a pipeline.
    metric : str, default=None
        Which of several scorers to show. By default the one that ``refit`` names.
    ax : matplotlib Axes, default=None
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sksoftmargin import SoftmaxMarginClassifier
    >>> from sksoftmargin.inspection import plot_search
    >>> grid = {"beta": [1, float("inf")], "C": [0.01, 0.1]}
    >>> search = GridSearchCV(SoftmaxMarginClassifier(), grid, cv=2)
    >>> ax = plot_search(search.fit(*load_iris(return_X_y=True)))
    """
    results = getattr(search, "cv_results_", search)
    if not (hasattr(results, "keys") and "params" in results):
        raise TypeError(
            f"search must be a fitted search or its cv_results_, but this {type(search).__name__} "
            "has no results."
        )
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    if metric is None:
        refit = getattr(search, "refit", None)
        metric = refit if refit in metrics else metrics[0]
    scores = np.asarray(results[f"mean_test_{check_option(metric, 'metric', metrics)}"], float)
    n_folds = np.asarray(results.get("n_folds", np.ones(len(scores), int)))
    ranks = np.asarray(results[f"rank_test_{metric}"]) if "n_folds" in results else -scores

    # Of the candidates with one beta and C, the first in rank is shown.
    shown: dict[tuple[float, float], int] = {}
    candidates = list(results["params"])
    for index in sorted(np.flatnonzero(np.isfinite(scores)), key=lambda index: ranks[index]):
        beta, C = (_setting(name, candidates[index], search) for name in ("beta", "C"))
        shown.setdefault((beta, C), int(index))
    if not shown:
        raise ValueError("The search has no finite score to plot.")

    ax, betas = _axes(ax), sorted({beta for beta, _ in shown})
    for beta, colour in zip(betas, _pyplot().get_cmap("viridis")(np.linspace(0, 0.9, len(betas)))):
        Cs = np.array(sorted(C for own, C in shown if own == beta))
        rows = np.array([shown[beta, C] for C in Cs])
        ax.plot(Cs, scores[rows], "o-", color=colour, label=f"beta = {beta:g}")
        is_dropped = n_folds[rows] < n_folds.max()
        for C, row in zip(Cs[is_dropped], rows[is_dropped]):
            ring = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": colour}
            style = {"ha": "center", "va": "center", "fontsize": 7, "bbox": ring}
            ax.text(C, scores[row], str(n_folds[row]), **style)
    (_, C), best = next(iter(shown.items()))
    label = f"best: {scores[best]:.4g}"
    ax.plot(C, scores[best], "*", color="tab:red", markersize=15, label=label, zorder=4)
    ax.set(xscale="log", xlabel="C")
    ax.set_ylabel(f"held-out {metric}", **_AS_TEXT)
    ax.legend(title="in rings: folds until dropped" if np.ptp(n_folds) else None)
    return ax


def _setting(name: str, settings: Mapping[str, Any], search: Any) -> float:
    """Return a candidate's value of a parameter of the model, whether it was searched or not."""
    inner = unwrap(getattr(search, "estimator", None), fitted=False)
    keys = [key for key in settings if key.rpartition("__")[2] == name]
    if keys := [key for key in keys if len(keys) == 1 or key.endswith(inner.prefixes[-1] + name)]:
        return float(settings[keys[0]])
    if not hasattr(inner.core, name):
        raise ValueError(f"The search's candidate {settings!r:.200} has no value of {name}.")
    return float(getattr(inner.core, name))


def plot_transitions(estimator: Any, *, labels: Iterable[Any] | None = None, ax: Any = None) -> Any:
    """Plot a chain tagger's transition weights, with those of the start and the end.

    Transitions that the constraints forbid are grey.

    Parameters
    ----------
    estimator : estimator
        A fitted chain tagger, or a pipeline, search or wrapper that ends in one.
    labels : list of labels, default=None
        The labels to show, in this order; by default all.
    ax : matplotlib Axes, default=None
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.inspection import plot_transitions
    >>> tagger = ChainSoftmaxMarginTagger().fit([[["the"], ["boat"]]], [["DET", "NOUN"]])
    >>> ax = plot_transitions(tagger)
    """
    model = find_chain(estimator)
    classes = model.classes.tolist()
    labels = classes if labels is None else list(labels)
    if not labels or any(label not in classes for label in labels):
        raise ValueError(f"labels must be some of {classes!r:.200}, but is {labels!r:.200}.")
    by_label = model.by_label(np.arange(model.n_states))
    states = by_label[[classes.index(label) for label in labels]].ravel()
    weights = np.ma.masked_invalid(model.pair_weights() + model.transition_mask)[:, states]
    table = np.ma.masked_array(np.zeros((len(states) + 1,) * 2), mask=True)
    table[0, :-1], table[1:, :-1], table[1:, -1] = weights[-2], weights[states], weights[-1]

    ax = _axes(ax)
    limit = np.abs(table.filled(0)).max() or 1.0
    colours = _pyplot().get_cmap("RdBu_r").with_extremes(bad="0.6")
    image = ax.imshow(table, cmap=colours, vmin=-limit, vmax=limit)
    ax.figure.colorbar(image, ax=ax, label="weight")
    all_names = model.state_names()
    names = [str(all_names[state]) for state in states]
    style = {"fontsize": min(10, 240 / len(table)), **_AS_TEXT}
    ax.set_xticks(range(len(table)), [*names, "<end>"], rotation=90, **style)
    ax.set_yticks(range(len(table)), ["<start>", *names], **style)
    ax.set(xlabel="to", ylabel="from")
    if len(states) <= _MOST_STATES_WITH_NUMBERS:
        for (row, column), weight in zip(np.argwhere(~table.mask), table.compressed()):
            colour = "white" if abs(weight) > 0.6 * limit else "black"
            text = f"{weight:z.{1 if limit >= 1 else 2}f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    return ax


def plot_convergence(
    estimator: Any, *, quantity: str | None = None, label: str | None = None, ax: Any = None
) -> Any:
    """Plot a fit's progress, pass by pass, from its ``history_``.

    Dots mark exact values; the others are the solver's running estimates.

    Parameters
    ----------
    estimator : estimator
        A fitted tagger or classifier, or a pipeline, search or wrapper that ends in one.
    quantity : {"dual_gap", "objective", "validation_score"}, default=None
        What to plot. By default the duality gap if the fit has one, or else the objective.
    label : str, default=None
        A name for the legend, to compare several fits on one ``ax``.
    ax : matplotlib Axes, default=None
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksoftmargin import SoftmaxMarginClassifier
    >>> from sksoftmargin.inspection import plot_convergence
    >>> ax = plot_convergence(SoftmaxMarginClassifier().fit(*load_iris(return_X_y=True)))
    """
    history = unwrap(estimator).predictor().history_
    recorded = [name for name in _QUANTITIES if name in history]
    quantity = check_option(recorded[0] if quantity is None else quantity, "quantity", recorded)
    is_exact = history["is_exact"] | (quantity == "validation_score")

    ax = _axes(ax)
    passes = np.arange(1, len(is_exact) + 1)
    ax.plot(passes, history[quantity], ".-", markevery=is_exact.tolist(), label=label)
    ax.set(xlabel="pass", ylabel=_QUANTITIES[quantity])
    ax.locator_params(axis="x", integer=True)
    if quantity == "dual_gap":
        ax.set_yscale("log", nonpositive="mask")
    if label is not None:
        for text in ax.legend().get_texts():
            text.set(**_AS_TEXT)
    return ax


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
