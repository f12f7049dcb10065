"""What the migration page says, against the libraries that it replaces."""

import doctest
import runpy
from pathlib import Path

import numpy as np
import pytest
import sklearn_crfsuite
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from sklearn.svm import LinearSVC

from sksoftmargin import MultiLabelSoftmaxMarginClassifier, SoftmaxMarginClassifier

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "doc" / "migration.rst"
ALL_PAIRS = {"all_possible_states": True, "all_possible_transitions": True}
SVM = {"beta": np.inf, "fit_intercept": False, "tol": 1e-6}


@pytest.fixture(scope="module")
def page():
    """The names that the page defines."""
    text = PAGE.read_text(encoding="utf-8")
    examples = doctest.DocTestParser().get_doctest(text, {}, PAGE.name, str(PAGE), 0)
    assert not doctest.DocTestRunner().run(examples, clear_globs=False).failed
    return examples.globs


def fit_both(page, X, y):
    """Return the page's tagger, and the objective that CRFsuite reaches."""
    peer = sklearn_crfsuite.CRF(c1=page["c1"], c2=page["c2"], **ALL_PAIRS).fit(X, y)
    return clone(page["tagger"]).fit(X, y), peer.training_log_.last_iteration["loss"]


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_the_mapped_penalties_reach_crfsuites_objective_on_a_slice_of_ner(page):
    X, y = runpy.run_path(str(ROOT / "examples" / "benchmarks" / "workloads.py"))["ner"]()
    ours, reached = fit_both(page, X[:150], y[:150])
    assert ours.objective_ - ours.dual_gap_ <= reached
    assert ours.objective_ == pytest.approx(reached, rel=1e-3)


def test_crfsuite_has_another_objective_where_values_sum_below_zero(page):
    y = [["A", "B"], ["B", "A"], ["A", "A"]]
    for sign, is_same in (1, True), (-1, False):
        X = [[{label: sign} for label in labels] for labels in y]
        ours, reached = fit_both(page, X, y)
        assert (ours.objective_ == pytest.approx(reached, rel=1e-2)) == is_same


def hinge_weights(X, y, C):
    """Minimise |w|^2 / 2 + C sum max(0, 1 - y w.x)."""
    svm = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6)
    return svm.fit(X, y).coef_[0]


def test_binaryclf_needs_half_its_c():
    # PyStruct's joint feature is y x / 2, so its margin is y w.x.
    X, y = make_multilabel_classification(60, 5, random_state=0)
    ours = SoftmaxMarginClassifier(C=0.001 / 2, **SVM).fit(X, y[:, 0])
    expected = X @ hinge_weights(X, y[:, 0], 0.001)
    np.testing.assert_allclose(ours.decision_function(X), expected, atol=1e-2)


def test_multilabelclf_without_edges_needs_twice_its_c():
    # PyStruct's joint feature is y x for each label, so its margin is y w.(2 x).
    X, y = make_multilabel_classification(60, 5, n_classes=3, random_state=0)
    ours = MultiLabelSoftmaxMarginClassifier(C=2 * 0.001, graph=[], **SVM).fit(X, y)
    expected = [2 * hinge_weights(2 * X, column, 0.001) for column in y.T]
    np.testing.assert_allclose(ours.coef_, expected, atol=1e-3)


def test_a_pair_of_features_and_edges_gets_graphcrfs_weights(page):
    rng = np.random.default_rng(0)
    X = [page["graph"](rng.normal(size=(3, 2)), np.array([[0, 1], [1, 2]])) for _ in range(6)]
    ssvm = clone(page["ssvm"]).fit(X, [[0, 1, 2]] * 6)
    (table,) = ssvm.template_tables_["edges"]
    assert ssvm.template_weights_["edges"].size == 3 * 4 // 2
    assert table.any() and np.array_equal(table, table.T)


def test_a_latent_node_carries_evidence_between_its_neighbours(page):
    y = [[label] * 4 for label in (0, 1) * 5]
    star = [(node, 4) for node in range(4)]
    X = [page["latent_graph"](np.eye(4, 1) * (2 * labels[0] - 1), star, 1) for labels in y]
    ssvm = clone(page["ssvm"]).fit(X, [[*labels, page["hidden"]] for labels in y])
    found = ssvm.predict(X, allowed=[[page["visible"]] * 4 + [page["hidden"]]] * 10)
    assert [labels[:4] for labels in found] == y
    assert {labels[4] for labels in found} == page["hidden"]
