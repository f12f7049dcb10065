"""The default search. Most scorers here are known functions of beta and C."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import SoftmaxMarginClassifier, SoftmaxMarginSearchCV
from sksoftmargin._meta import search_path, search_trials

IRIS = load_iris(return_X_y=True)
# The first value of a held-out part is the number of its fold.
X, Y = np.column_stack([np.arange(20) // 4, np.arange(20) % 2]), np.arange(20) % 2


def race(score, model=None, **options):
    def scoring(model, X, y):
        return score(model.beta, np.log10(model.C / max(1 / model.beta, 0.1)), int(X[0, 0]))

    options = {"scoring": scoring, "cv": KFold(5)} | options
    return SoftmaxMarginSearchCV(model or SoftmaxMarginClassifier(), **options).fit(X, Y)


def peak(best_beta, best_step):
    return lambda beta, step, fold: (
        -abs(np.log(min(beta, 30) / min(best_beta, 30))) - abs(step - best_step)
    )


def test_only_the_contenders_get_more_folds_and_a_tighter_tolerance():
    tols = []

    class Noting(SoftmaxMarginClassifier):
        def fit(self, X, y):
            tols.append(self.tol)
            return super().fit(X, y)

    search = race(peak(4, 0), Noting(tol=1e-5))
    results = search.cv_results_
    assert search.best_params_ == {"beta": 4, "C": 0.25}
    assert tols == [0.05] * 14 + [0.02] * 12 + [1e-5]
    assert sorted(zip(results["rank_test_score"], results["n_folds"], results["tol"])) == [
        (rank, *reached)
        for rank, reached in enumerate([(5, 0.02)] * 2 + [(2, 0.02)] + [(1, 0.05)] * 11, 1)
    ]


def test_means_can_be_compared_although_folds_differ():
    def score(beta, step, fold):
        return peak(1, 0)(beta, step, fold) - 10 * fold

    search = race(score, return_train_score=True)
    results = search.cv_results_
    splits = np.transpose([results[f"split{fold}_test_score"] for fold in range(5)])
    assert np.array_equal(np.isfinite(splits), np.arange(5) < results["n_folds"][:, np.newaxis])
    np.testing.assert_allclose(results["mean_test_score"], splits[:, 0] - 20)
    np.testing.assert_allclose(results["std_test_score"], np.nanstd(splits, axis=1))
    assert np.array_equal(np.isnan(results["split4_train_score"]), results["n_folds"] < 5)
    assert search.best_score_ == -20


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("beta", "step"), [(1, -4), (10, 3), (np.inf, 1)])
def test_it_walks_on_until_the_winner_is_inside(beta, step):
    search = race(peak(beta, step))
    C = max(1 / beta, 0.1) * 10.0**step
    assert search.best_params_ == pytest.approx({"beta": beta, "C": C})
    tried = [each["C"] for each in search.cv_results_["params"] if each["beta"] == beta]
    assert min(tried) < C / 2 < 2 * C < max(tried)


def test_later_folds_can_move_the_winner_beyond_the_grid():
    search = race(lambda beta, step, fold: peak(1, 3 if fold else 0.4)(beta, step, fold))
    assert search.best_params_ == {"beta": 1, "C": 1000}


@pytest.mark.parametrize(("lead", "C"), [([0.1, -0.1] * 3, 1), ([0.01] * 5, 10)])
def test_a_larger_C_wins_only_by_a_clear_lead(lead, C):
    def score(beta, step, fold):
        return 1 - abs(np.log(min(beta, 30))) - abs(step - 0.5) + (step == 1) * lead[fold]

    assert race(score).best_params_ == {"beta": 1, "C": C}


def test_given_values_of_C_are_the_only_ones():
    search = race(lambda beta, step, fold: step, extra_grid={"beta": [1], "C": [1, 2, 3]})
    assert (list(search.cv_results_["param_C"]), search.best_index_) == ([1, 2, 3], 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_features_of_any_size_get_their_C(scale, scoring):
    X, y = IRIS[0][20:] * scale, IRIS[1][20:]
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), scoring=scoring).fit(X, y)
    assert np.mean(search.predict(X) == y) > 0.93
    expected = cross_val_score(search.best_estimator_, X, y, scoring=scoring).mean()
    assert search.best_score_ == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("lead", "beta"),
    [([0] * 5, 1), ([1e-5] * 5, 1), ([0.1, -0.09] * 3, 1), ([0.01] * 5, np.inf)],
    ids=["tie", "tiny", "noise", "clear"],
)
def test_a_hard_margin_wins_only_by_a_clear_lead(lead, beta):
    search = race(lambda beta, step, fold: 1 - abs(step) + (beta == np.inf) * lead[fold])
    assert search.best_params_ == {"beta": beta, "C": max(1 / beta, 0.1)}
    assert hasattr(search, "predict_proba") == (beta < np.inf)


@pytest.mark.parametrize("refit", ["a", "b", False])
def test_each_scorer_that_may_decide_keeps_its_contenders(refit):
    peaks = {"a": peak(1, -1), "b": peak(10, 1)}
    search = race(lambda *place: {name: own(*place) for name, own in peaks.items()}, refit=refit)
    results, best = search.cv_results_, {"a": {"beta": 1, "C": 0.1}, "b": {"beta": 10, "C": 1}}
    for name in [refit] if refit else best:
        index = results[f"rank_test_{name}"].argmin()
        assert (results["params"][index], results["n_folds"][index]) == (best[name], 5)
        assert not refit or search.best_index_ == index


def test_one_split_is_enough():
    search = race(peak(4, -1), cv=[(np.arange(4, 20), np.arange(4))])
    assert search.best_params_ == {"beta": 4, "C": 0.025}
    assert search.cv_results_["tol"][search.best_index_] == 0.02


def test_a_failed_fit_never_wins():
    with pytest.warns(FitFailedWarning):
        search = race(peak(1, 0), extra_grid={"beta": [1], "l1_ratio": [7, 0]}, error_score=1)
    assert search.best_params_ == {"beta": 1, "C": 1, "l1_ratio": 0}
    with pytest.raises(ValueError, match=r"All the .* fits failed"):
        race(peak(1, 0), extra_grid={"beta": [1], "l1_ratio": [7]})


def test_a_fold_that_no_candidate_can_score_decides_nothing():
    with pytest.warns(UserWarning, match="non-finite"):
        search = race(lambda *place: peak(10, 1)(*place) if place[2] else np.nan)
    assert search.best_params_ == {"beta": 10, "C": 1}


@pytest.mark.parametrize("has_room", [True, False])
def test_folds_are_kept_between_rounds_while_there_is_room(has_room, monkeypatch, capsys):
    if not has_room:
        monkeypatch.setattr(search_trials, "_MOST_BYTES_KEPT", 1)
    sizes = []
    noting = FunctionTransformer(lambda X: sizes.append(len(X)) or X)
    model = make_pipeline(noting, SoftmaxMarginClassifier())
    SoftmaxMarginSearchCV(model, cv=3, refit=False, verbose=1).fit(*IRIS)
    assert (sizes == [100, 50] * 3) == has_room
    printed = capsys.readouterr().out
    assert printed.startswith("Fitting 1 of 3 folds for each of 14 candidates")
    assert "Best score in round 3: {" in printed


def test_the_winner_reaches_the_full_tolerance_or_warns(monkeypatch):
    monkeypatch.setattr(search_path, "_ROUGH_PASSES", 1)
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(tol=1e-6), cv=2)
    best = search.fit(*IRIS).best_estimator_
    assert best.n_iter_ > 1 and best.dual_gap_ <= 1e-6 * best.objective_
    with pytest.warns(ConvergenceWarning) as caught:
        search.set_params(estimator__max_iter=1).fit(*IRIS)
    assert len(caught) == 1
