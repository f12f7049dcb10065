import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from sksoftmargin import metrics
from sksoftmargin._core.offsets import object_array

NAMES = ["span_precision", "span_recall", "span_f1", "token_accuracy", "sequence_accuracy"]
SCORERS = {name: getattr(metrics, f"{name}_scorer") for name in NAMES}


class ThresholdTagger(BaseEstimator):
    def __init__(self, threshold=0.5):
        self.threshold = threshold

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(np.concatenate(y))
        return self

    def predict(self, X):
        return object_array(["B-a" if x > self.threshold else "O" for x in xs] for xs in X)


@pytest.fixture(params=[[3] * 12, [1, 2, 5] * 4], ids=["equal", "ragged"])
def data(request):
    rng = np.random.default_rng(0)
    X = [rng.random(length).tolist() for length in request.param]
    return X, ThresholdTagger().predict(X).tolist(), rng.random(len(X))


def mean_over_halves(name, X, y, weights):
    metric, predicted = getattr(metrics, f"{name}_score"), ThresholdTagger(0.7).predict(X)
    halves = slice(6), slice(6, None)
    return np.mean([metric(y[h], predicted[h], sample_weight=weights[h]) for h in halves])


@pytest.mark.parametrize("routed", [False, True])
def test_pickled_scorers_in_a_search(data, routed):
    X, y, weights = data
    scoring = pickle.loads(pickle.dumps(SCORERS))
    with config_context(enable_metadata_routing=routed):
        tagger = ThresholdTagger()
        if routed:
            tagger.set_fit_request(sample_weight=False)
        search = GridSearchCV(
            tagger, {"threshold": [0.7, 0.5]}, scoring=scoring, refit="span_f1", cv=2
        )
        search.fit(X, y, **({"sample_weight": weights} if routed else {}))
    assert search.best_params_ == {"threshold": 0.5}
    for name in NAMES:
        expected = mean_over_halves(name, X, y, weights if routed else np.ones(12))
        assert search.cv_results_[f"mean_test_{name}"][0] == pytest.approx(expected)


def test_a_pipeline_and_direct_weights(data):
    X, y, weights = data
    model = make_pipeline(ThresholdTagger(0.7))
    scores = cross_val_score(model, X, y, scoring=metrics.span_f1_scorer, cv=2)
    assert scores.mean() == pytest.approx(mean_over_halves("span_f1", X, y, np.ones(12)))
    expected = metrics.span_f1_score(y, model.fit(X, y).predict(X), sample_weight=weights)
    assert metrics.span_f1_scorer(model, X, y, sample_weight=weights) == expected
