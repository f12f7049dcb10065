"""A fitted model is a value, which training returns and an estimator shows."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score

import sksoftmargin as sm
from sksoftmargin._estimators.base import adopt
from sksoftmargin._estimators.objective import read_data
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._estimators.training import train
from sksoftmargin.structures import Candidates
from tests.released.cases import CASES, as_lists

BARE = ["classifier", "bags", "chain", "transition features", "graph", "multi-label", "candidates"]


@pytest.mark.parametrize("name", BARE)
def test_training_changes_no_estimator_and_its_record_is_the_whole_model(name):
    given, X, y = CASES[name]
    estimator = clone(given)
    before = pickle.dumps(estimator)
    solution = train(estimator, check_settings(estimator), read_data(estimator, X, y))
    assert pickle.dumps(estimator) == before

    fitted, other = clone(given).fit(X, y), clone(given)
    assert_array_equal(adopt(estimator, solution).coef_, fitted.coef_)
    other.model_, other.columns_ = fitted.model_, fitted.columns_
    assert as_lists(other.predict_proba(X)) == as_lists(fitted.predict_proba(X))


def test_the_order_of_tied_candidates_does_not_matter():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 8, 2))
    errors = 1.0 * (X[..., 1] < 0)  # Column 0 is useless, and about half of each list is best.

    def fit(orders, container=np.asarray):
        lists = [container(x[order]) for x, order in zip(X, orders)]
        model = sm.StructuredSoftmaxMarginEstimator(Candidates(), tol=1e-9)
        return model.fit(lists, np.take_along_axis(errors, orders, 1)).coef_

    by_useless_score = fit(np.argsort(-X[..., 0]))
    assert abs(by_useless_score[0]) < 0.2 * by_useless_score[1]
    assert_allclose(fit(np.argsort(rng.random((200, 8))), sp.csr_array), by_useless_score, 1e-3)


@pytest.mark.parametrize("n_labels", [1, 2, 3])
def test_scorers_read_any_number_of_labels_the_right_way_round(n_labels):
    X = np.random.default_rng(0).standard_normal((80, 3))
    y = (X[:, :n_labels] > 0).astype(int)
    model = sm.MultiLabelSoftmaxMarginClassifier().fit(X, y)
    assert get_scorer("roc_auc")(model, X, y) == roc_auc_score(y, model.decision_function(X)) > 0.95


@pytest.mark.parametrize("false", [False, np.False_])
def test_boolean_keys_survive_skops(false):
    skops = pytest.importorskip("skops.io")
    options = {"class_weight": {false: 9}, "cost": {True: {false: 2}, false: {True: 5}}}
    search = sm.SoftmaxMarginSearchCV(
        sm.SoftmaxMarginClassifier(**options), [{"class_weight": [{false: 3, True: 1}]}]
    )
    saved = skops.dumps(search)
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert {name: loaded.estimator.get_params()[name] for name in options} == options
    assert loaded.param_grid == search.param_grid == [{"class_weight": [{False: 3, True: 1}]}]


@pytest.mark.parametrize("name", ["hidden chain", "graph", "multi-label", "classifier"])
def test_a_decoder_that_is_set_later_warns_as_in_fit(name):
    given, X, y = CASES[name]
    model = clone(given).set_params(cost=500, C=1e-3, tol=0.1).fit(X, y)
    with warnings.catch_warnings(action="error"):
        model.predict(X)
    with pytest.warns(UserWarning, match="too large for probabilities"):
        model.set_params(decoder="min_cost").predict(X)
