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
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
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
    model, options = Classifier(tol=1e-8), {"cv": KFold(2), "scoring": "f1_micro"}
    grid = {"beta": [0.5, 2.0], "C": [0.01, 1.0], "graph": ["full", "chow_liu"]}
    warm, cold = (
        search(model, grid, error_score="raise", **options).fit(X, Y).cv_results_["mean_test_score"]
        for search in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert_allclose(warm, cold)


class AnyLabels(Classifier):
    """Reads a column of any labels as one label, which is present where y is odd."""

    def _read_y(self, y, inputs, classes, sample_cost):
        if y is not None and not sp.issparse(y) and np.shape(np.asarray(y))[1:] in [(), (1,)]:
            y = np.asarray(y).reshape(-1, 1)
            if not np.iscomplexobj(y) and np.isfinite(y.astype(float)).all():
                y, classes = y.astype(int) % 2, classes and (None, classes[1])
        return super()._read_y(y, inputs, classes, sample_cost)

    def predict_proba(self, X):
        present = super().predict_proba(X)
        return np.hstack([1 - present, present]) if present.shape[1] == 1 else present


# Whatever the tags say, these checks pass labels other than 0 and 1, or a y of one axis.
PASS_OTHER_LABELS = {
    "check_classifier_data_not_an_array",
    "check_classifiers_one_label",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_estimators_dtypes",
    "check_fit2d_1feature",
    "check_sample_weights_not_an_array",
    "check_sample_weights_not_overwritten",
    "check_sample_weights_pandas_series",
    "check_sample_weights_shape",
}
CANNOT_APPLY = {
    "check_classifier_multioutput": "With interactions, marginals rank unlike max-marginals",
    "check_classifier_not_supporting_multiclass": "It expects the error of a binary classifier",
    "check_classifiers_classes": "classes_ numbers the columns of y, whatever they stand for",
    "check_classifiers_one_label_sample_weights": "It expects one class for each sample",
    "check_classifiers_regression_target": "A y of one axis is refused for its shape",
    "check_classifiers_train": "It expects one class for each sample",
    "check_decision_proba_consistency": "It expects one score for each sample",
}


@estimator_checks.parametrize_with_checks([Classifier()])
def test_scikit_learns_checks(estimator, check):
    name = check.func.__name__
    if name in CANNOT_APPLY:
        pytest.skip(CANNOT_APPLY[name])
    if "equivalence" in name and sklearn.__version__[:4] == "1.6.":
        pytest.skip("scikit-learn 1.6 gives the weighted and the repeated rows other binary labels")
    # In scikit-learn 1.6 most checks pass the labels 1 and 2.
    check(
        AnyLabels() if name in PASS_OTHER_LABELS or sklearn.__version__[:4] == "1.6." else estimator
    )


def test_column_names_are_checked():
    model = Classifier().fit(pd.DataFrame(X, columns=list("abcde")), Y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(X, columns=list("edcba")))


def test_half_precision_gives_the_same_model():
    expected = Classifier(random_state=0).fit(X, Y)
    model = Classifier(random_state=0).fit(X.astype(np.float16), Y)
    assert_allclose(model.predict_proba(X.astype(np.float16)), expected.predict_proba(X))


@pytest.mark.parametrize("classes", [None, range(4), [0, 1], [np.arange(2)] * 4], ids=str)
def test_a_stream_of_batches_comes_near_the_optimum(classes):
    model = Classifier()
    for rows in np.split(np.arange(60), 3) * 10:
        model.partial_fit(X[rows], Y[rows], classes=classes)
    best = Classifier(C=10).fit(X, Y).example_losses(X, Y).sum()
    assert model.example_losses(X, Y).sum() < 1.1 * best


def test_a_stream_keeps_to_its_labels():
    model = Classifier().partial_fit(X[:1], np.zeros((1, 4)), classes=range(4))
    assert not model.predict(X[:1]).any()
    with pytest.raises(ValueError, match="y has 3 labels, but the model has 4"):
        model.partial_fit(X, Y[:, :3])
    with pytest.raises(ValueError, match="classes must number the 4 columns"):
        model.partial_fit(X, Y, classes=list("abcd"))


def test_held_out_data_picks_the_best_pass():
    model = Classifier(solver="lbfgs").fit(X[:40], Y[:40], X_val=X[40:], y_val=Y[40:])
    assert model.score(X[40:], Y[40:]) == model.history_["validation_score"].max()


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
        ({"graph": None}, Y, r"\(\[\] for none\), not None"),
        ({"graph": [(0, 4)]}, Y, "graph has node 4"),
        ({"inference": "graph_cut"}, Y, "inference must be one of"),
    ],
)
def test_bad_input_is_refused(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**parameters).fit(X, y)
