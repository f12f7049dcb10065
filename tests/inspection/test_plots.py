import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin.inspection import plot_convergence, plot_search, plot_transitions

BAD_MATHEMATICS = r"$\frac$"  # Drawing fails if this is read as a formula.


@pytest.fixture
def ax():
    return Figure().subplots()


def curves(ax):
    return {line.get_label(): line.get_xydata().tolist() for line in ax.lines}


def test_search_has_a_curve_for_each_beta_with_its_own_Cs(ax):
    rows = [(np.inf, 1, 0.5), (np.inf, 0.1, 0.6), (1, 10, 0.9), (1, 10, 0.7), (1, 100, np.nan)]
    results = {
        "params": [{"tag__beta": beta, "tag__C": C} for beta, C, _ in rows],
        f"mean_test_{BAD_MATHEMATICS}": [score for *_, score in rows],
    }
    assert curves(plot_search(pd.DataFrame(results), ax=ax)) == {
        "beta = 1": [[10, 0.9]],
        "beta = inf": [[0.1, 0.6], [1, 0.5]],
        "best: 0.9": [[10, 0.9]],
    }
    ax.figure.draw_without_rendering()


def test_search_shows_how_far_each_candidate_got_and_stars_the_winner(ax):
    results = {
        "params": [{"beta": 1, "C": C} for C in (0.1, 1, 10, 100)],
        "mean_test_score": [0.5, 0.8, 0.81, 0.7],
        "rank_test_score": [4, 1, 2, 3],
        "n_folds": [1, 5, 5, 2],
    }
    assert curves(plot_search(pd.DataFrame(results), ax=ax))["best: 0.8"] == [[1, 0.8]]
    rings = {text.get_position(): text.get_text() for text in ax.texts}
    assert rings == {(0.1, 0.5): "1", (100, 0.7): "2"}
    ax.figure.draw_without_rendering()


def test_search_takes_the_refit_metric_and_unsearched_values_from_the_estimator(ax):
    pipeline, grid = Pipeline([("last", SoftmaxMarginClassifier(beta=3))]), {"last__C": [0.01, 1]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring=["accuracy", "r2"], refit="r2")
    with pytest.raises(TypeError, match="no results"):
        plot_search(search)
    scores = search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_r2"]
    assert curves(plot_search(search, ax=ax))["beta = 3"] == [[0.01, scores[0]], [1, scores[1]]]
    with pytest.raises(ValueError, match="metric must be one of 'accuracy', 'r2'"):
        plot_search(search, metric="f1")
    with pytest.raises(ValueError, match="no value of beta"):
        plot_search(search.cv_results_)


def test_transitions_show_the_chosen_labels_and_hide_the_forbidden(fit_pipeline, ax):
    pipeline = fit_pipeline()
    plot_transitions(pipeline, labels=["O", "I-L"], ax=ax)
    start, transition, end = (
        vars(pipeline[-1])[name] for name in ("start_", "transition_", "end_")
    )
    expected = [
        [start[2], np.nan, np.nan],
        [transition[2, 2], np.nan, end[2]],
        [transition[1, 2], transition[1, 1], end[1]],
    ]
    assert_array_equal(ax.images[0].get_array().filled(np.nan), expected)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["<start>", "O", "I-L"]
    with pytest.raises(ValueError, match="labels must be some of"):
        plot_transitions(pipeline, labels=["B-X"])


def test_labels_stay_text(ax):
    tagger = ChainSoftmaxMarginTagger().fit([[["a"], ["b"]]], [["O", BAD_MATHEMATICS]])
    plot_transitions(tagger, ax=ax).figure.draw_without_rendering()
    assert ax.get_xticklabels()[0].get_text() == BAD_MATHEMATICS
    other = plot_convergence(tagger, label=BAD_MATHEMATICS, ax=Figure().subplots())
    other.figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("loss", "quantity"), [("softmax_margin", "dual_gap"), ("jensen_risk", "objective")]
)
def test_convergence_shows_the_gap_if_there_is_one(fit_pipeline, ax, loss, quantity):
    pipeline = fit_pipeline(loss=loss)
    (line,) = plot_convergence(pipeline, ax=ax).lines
    assert_array_equal(line.get_ydata(), pipeline[-1].history_[quantity])
    ax.figure.draw_without_rendering()
    with pytest.raises(ValueError, match="quantity must be"):
        plot_convergence(pipeline, quantity="validation_score")


@pytest.mark.slow
def test_without_matplotlib_only_plots_fail():
    script = """
import sys
sys.modules["matplotlib"] = None
from sksoftmargin.inspection import plot_search
plot_search({"params": [{"beta": 1, "C": 1}], "mean_test_score": [1]})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: Plots need matplotlib" in run.stderr
