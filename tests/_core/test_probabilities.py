"""Probabilities under a cost: when they cannot be had, and many classes."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from sksoftmargin import SoftmaxMarginClassifier
from sksoftmargin._core.probabilities import corrected_log_probabilities


def test_costs_in_money_warn_and_the_remedy_works():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 3)), (rng.random(400) < 0.02).astype(int)
    model = SoftmaxMarginClassifier(cost={0: {1: 81}, 1: {0: 1129}}, C=0.1, decoder="min_cost")
    with pytest.warns(UserWarning, match="largest cost is 1129, .* Divide the costs"):
        model.fit(X, y)
    with pytest.warns(UserWarning, match="too large for probabilities"):
        model.predict_proba(X)
    with warnings.catch_warnings(action="error"):
        model.set_params(cost={0: {1: 0.081}, 1: {0: 1.129}}, C=10).fit(X, y)
        assert model.predict(X).mean() < 0.1


@pytest.mark.parametrize("spread", [1, 40])
def test_a_thousand_classes_with_one_cost_are_stationary(spread):
    scores, cost = (
        spread * np.random.default_rng(0).standard_normal((2, 1000)),
        3 - 3 * np.eye(1000),
    )
    for row, p in zip(scores, np.exp(corrected_log_probabilities(scores, cost, 2.0))):
        assert_allclose(p @ softmax(2 * (row + cost), axis=1), p, rtol=1e-9, atol=1e-300)
