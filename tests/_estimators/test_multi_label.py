"""The multi-label classifier against logistic regression and enumeration."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from sksoftmargin import MultiLabelSoftmaxMarginClassifier as Classifier
from sksoftmargin import SoftmaxMarginSearchCV

X, Y = make_multilabel_classification(60, 5, n_classes=4, length=10, random_state=0)
X = X - 2
NO_EDGES = np.empty((0, 2), int)


def test_without_edges_it_is_a_logistic_regression_for_each_label():
    model = Classifier(cost=None, graph=NO_EDGES, fit_intercept=False, tol=1e-12).fit(X, Y)
    for label in range(4):
        peer = LogisticRegression(C=2, fit_intercept=False, tol=1e-10).fit(X, Y[:, label])
        assert_allclose(model.coef_[label], peer.coef_[0], atol=1e-5)
        assert_allclose(model.predict_proba(X)[:, label], peer.predict_proba(X)[:, 1], atol=1e-5)


@pytest.mark.parametrize("graph, n_edges", [("full", 6), ("chow_liu", 3), ([(3, 0), (0, 3)], 1)])
def test_predictions_equal_enumeration(graph, n_edges):
    model = Classifier(graph=graph, beta=2).fit(X, Y)
    assert len(model.edges_) == n_edges == np.count_nonzero(model.interaction_) // 2
    sets = np.array(list(itertools.product([0, 1], repeat=4)))
    scores = (X @ model.coef_.T + model.intercept_) @ sets.T
    scores += np.einsum("si,ij,sj->s", sets, model.interaction_, sets) / 2
    marginals = softmax(2 * scores, axis=1) @ sets
    assert_array_equal(model.predict(X), sets[scores.argmax(axis=1)])
    assert_allclose(model.predict_proba(X), marginals)
    margins = [scores[:, has].max(axis=1) - scores[:, ~has].max(axis=1) for has in sets.T == 1]
    assert_allclose(model.decision_function(X).T, margins)
    assert_array_equal(model.set_params(decoder="min_cost").predict(X), marginals > 0.5)


def test_chow_liu_finds_the_tree_behind_the_labels():
    rng, parents = np.random.default_rng(0), {3: 0, 1: 3, 4: 3, 2: 4}
    labels = rng.random((500, 5)) < 0.5
    for child, parent in parents.items():
        labels[:, child] = labels[:, parent] ^ (rng.random(500) < (0.85 if child == 1 else 0.15))
    model = Classifier(graph="chow_liu").fit(np.ones((500, 1)), labels)
    assert model.edges_.tolist() == sorted(map(sorted, parents.items()))
    assert model.interaction_[1, 3] < 0 < model.interaction_[0, 3]
    assert model.predict([[1]]).dtype == bool


def test_many_labels_that_exclude_each_other_get_belief_propagation():
    labels = np.eye(17, dtype=int)
    model = Classifier(graph="full", loss="max_margin", C=0.1, tol=0.05).fit(labels, labels)
    assert model.inference_ == "belief_propagation" and not model.gap_is_proof_
    assert model.interaction_.sum() < 0


def test_weights_sparse_input_and_frames_give_the_same_model():
    weight = np.random.default_rng(0).integers(3, size=len(X))
    model = Classifier(graph="chow_liu", tol=1e-11)
    expected = model.fit(X.repeat(weight, axis=0), Y.repeat(weight, axis=0)).predict_proba(X)
    frame = pd.DataFrame(X, columns=list("abcde"))
    for features, labels in (sp.coo_array(X), sp.csr_array(Y)), (frame, pd.DataFrame(Y)):
        copy = pickle.loads(pickle.dumps(model.fit(features, labels, weight)))
        assert_allclose(copy.predict_proba(features), expected, atol=1e-4)
    assert model.feature_names_in_.tolist() == list("abcde")


@pytest.mark.parametrize("dtype", ["Int64", "boolean", {0: bool}], ids=str)
def test_frames_of_nullable_or_mixed_labels_can_be_scored(dtype):
    model = Classifier(random_state=0)
    expected = model.fit(iter(X), iter(Y)).score(X, Y)
    assert model.fit(X, pd.DataFrame(Y).astype(dtype)).score(X, Y) == expected


def test_it_works_inside_scikit_learn():
    pipeline = make_pipeline(StandardScaler(), Classifier())
    assert cross_val_predict(pipeline, X, Y, cv=2, method="predict_proba").shape == Y.shape
    assert cross_val_score(pipeline, X, Y, cv=2, scoring="roc_auc").min() > 0.55
    assert not hasattr(Classifier(beta=np.inf), "predict_proba")


def test_a_grid_search_without_edges_scores_as_logistic_regressions_do():
    model = Classifier(cost=None, graph=NO_EDGES, fit_intercept=False, tol=1e-10)
    peer = OneVsRestClassifier(LogisticRegression(fit_intercept=False, tol=1e-10))
    ours, theirs = (
        GridSearchCV(each, grid, cv=2, scoring="f1_micro").fit(X, Y).cv_results_["mean_test_score"]
        for each, grid in [(model, {"C": [0.01, 1]}), (peer, {"estimator__C": [0.02, 2]})]
    )
    assert_allclose(ours, theirs, equal_nan=False)


def test_the_warm_search_has_the_scores_of_a_grid_search():
    model, options = Classifier(tol=1e-8), {"cv": 2, "scoring": "f1_micro", "error_score": "raise"}
    grid = {"beta": [0.5, 2.0], "C": [0.01, 1.0], "graph": ["full", "chow_liu"]}
    warm, cold = (
        search(model, grid, **options).fit(X, Y).cv_results_["mean_test_score"]
        for search in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert_allclose(warm, cold)


# Most of scikit-learn's other checks for classifiers pass a y that is not a matrix of 0 and 1.
@pytest.mark.parametrize(
    "check",
    [
        "check_classifiers_multilabel_output_format_decision_function",
        "check_classifiers_multilabel_output_format_predict",
        "check_classifiers_multilabel_output_format_predict_proba",
        "check_classifiers_multilabel_representation_invariance",
        "check_estimators_nan_inf",
        "check_estimators_pickle",
        "check_estimators_unfitted",
        "check_fit_idempotent",
        "check_methods_subset_invariance",
        "check_n_features_in_after_fitting",
        "check_no_attributes_set_in_init",
        "check_set_params",
    ],
)
def test_scikit_learns_checks(check):
    if sklearn.__version__.startswith("1.6.") and check.endswith(("pickle", "subset_invariance")):
        pytest.skip("In scikit-learn 1.6 this check passes the labels 1 and 2")
    getattr(estimator_checks, check)("MultiLabelSoftmaxMarginClassifier", Classifier())


def test_a_warm_start_goes_on_and_a_failed_fit_changes_nothing():
    model = Classifier(warm_start=True, solver="lbfgs").fit(X, Y)
    n_cold, predicted = model.n_iter_, model.predict(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], 0 * Y)
    assert_array_equal(model.predict(X), predicted)
    assert model.fit(X, Y).n_iter_ < n_cold / 2


@pytest.mark.parametrize(
    "parameters, y, message",
    [
        ({}, Y[:, 0], "MultiLabelBinarizer"),
        ({}, [np.flatnonzero(row).tolist() for row in Y], "MultiLabelBinarizer"),
        ({}, np.where(np.arange(4) == 3, np.array(pd.NA), Y), "has <NA> at sample 0, label 3"),
        ({}, Y[1:], "X has 60, but y has 59"),
        ({}, np.where(np.arange(4) == 3, 2, Y), "has 2 at sample 0, label 3"),
        ({"graph": "tree"}, Y, "graph must be one of"),
        ({"graph": [(0, 4)]}, Y, "graph has node 4"),
        ({"inference": "graph_cut"}, Y, "inference must be one of"),
    ],
)
def test_bad_input_is_refused(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**parameters).fit(X, y)
