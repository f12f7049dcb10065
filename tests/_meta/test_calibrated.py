import pickle
from itertools import product

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin.datasets import make_digit_dates
from sksoftmargin.features import TokenFeatures, Tokenwise

X, y = make_digit_dates(90, random_state=0)
X_new, y_new = make_digit_dates(150, subset="test", random_state=1)


def tagger(**parameters):
    return ChainSoftmaxMarginTagger(**{"tol": 1e-2, "random_state": 0, **parameters})


def token_log_loss(model, X, y):
    digits = np.concatenate(y)
    return -np.log(np.vstack(model.predict_proba(X))[np.arange(len(digits)), digits]).mean()


def platt_loss(marginals, is_right):
    right, wrong = (marginals * is_right).sum(axis=1), (marginals * (1 - is_right)).sum(axis=1)
    return -((len(right) + 1) * np.log(right) + np.log(wrong)).sum()


@pytest.fixture(scope="module")
def svm():
    return tagger(beta=np.inf, C=0.1).fit(X, y)


def temperature(estimator, *data):
    return CalibratedTagger(FrozenEstimator(estimator)).fit(*data).temperature_


def test_lowers_the_log_loss_of_new_tokens_at_beta_10():
    calibrated = CalibratedTagger(tagger(beta=10), cv=3).fit(X, y)
    plain = calibrated.estimator_
    assert token_log_loss(calibrated, X_new, y_new) < 0.6 * token_log_loss(plain, X_new, y_new)
    assert calibrated.predict(X_new).tolist() == plain.predict(X_new).tolist()
    assert calibrated.score(X_new, y_new) == plain.score(X_new, y_new)


@pytest.mark.parametrize("parameters", [{"beta": np.inf, "C": 0.1}, {"loss": "perceptron"}])
def test_gives_probabilities_to_a_tagger_without_any(parameters):
    X_more, y_more = make_digit_dates(150, subset="test", random_state=2)
    plain = tagger(**parameters).fit(X, y)
    calibrated = CalibratedTagger(plain, cv="prefit").fit(X_more, y_more)
    marginals = np.vstack(calibrated.predict_proba(X_new))
    accuracy = np.mean(marginals.argmax(axis=1) == np.concatenate(y_new))
    assert marginals.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert not hasattr(plain, "predict_proba")


def test_the_temperature_minimises_the_log_loss_of_all_folds_together():
    found = CalibratedTagger(tagger(beta=10), cv=KFold(2)).fit(X, y).temperature_
    halves = slice(0, 45), slice(45, 90)
    models = [tagger(beta=10).fit(X[half], y[half]) for half in reversed(halves)]

    def loss_at(temperature):
        marginals = []
        for model, half in zip(models, halves):
            scaled = pickle.loads(pickle.dumps(model))
            for name in "coef_", "intercept_", "transition_", "start_", "end_":
                setattr(scaled, name, getattr(model, name) / (10 * temperature))
            marginals += list(scaled.predict_proba(X[half]))
        return platt_loss(np.vstack(marginals), np.eye(10)[np.concatenate(y)])

    assert all(loss_at(found) < loss_at(found * factor) for factor in (0.1, 0.99, 1.01, 10))


def test_every_probability_matches_enumeration():
    words = [["in", "New", "York"], ["York", "won"], ["New", "ideas", "won"], ["in", "Oslo"]]
    tags = [["O", "B-L", "I-L"], ["B-L", "O"], ["O", "O", "O"], ["O", "B-L"]]
    pipeline = make_pipeline(TokenFeatures(), tagger(beta=np.inf)).fit(words, tags)
    model = CalibratedTagger(FrozenEstimator(pipeline)).fit(words[:2], [["O", "O", "B-L"], tags[1]])
    labellings, scores = zip(*model.predict_nbest(words[:1], 100)[0])
    p, table = softmax(np.array(scores) / model.temperature_), np.array(labellings)

    assert_allclose(np.exp(model.labelling_log_proba(words[:1] * 27, labellings)), p)
    pairs = model.predict_pairwise_proba(words[:1])[0]
    for (i, first), (j, second) in product(enumerate(model.classes_), repeat=2):
        assert_allclose(pairs[1, i, j], p[(table[:, 1] == first) & (table[:, 2] == second)].sum())
    assert_allclose(model.predict_proba(words[:1])[0][1:], [pairs[1].sum(1), pairs[1].sum(0)])
    starts = (table[:, 1] == "B-L") | ((table[:, 1] == "I-L") & (table[:, 0] == "O"))
    (entity,) = model.predict_spans(words[:1])[0]
    assert_allclose(entity.probability, p[starts & (table[:, 2] == "I-L")].sum())
    assert model.predict(words[:1], allowed=[["B-L", None, None]])[0][0] == "B-L"


def test_data_without_a_mistake_leaves_some_doubt():
    words, tags = [["a"], ["b"]] * 4, [["A"], ["B"]] * 4
    pipeline = make_pipeline(TokenFeatures(), tagger(beta=np.inf, tol=1e-8))
    model = CalibratedTagger(pipeline, cv=2).fit(map(iter, words), tags)
    assert_allclose(model.predict_proba(words)[0], [[0.9, 0.1]], atol=1e-3)


def test_min_cost_decodes_the_calibrated_marginals():
    cost = {3: dict.fromkeys({*range(10)} - {3}, 5)}
    model = CalibratedTagger(tagger(loss="mira", cost=cost), cv=2, decoder="min_cost").fit(X, y)
    cheapest = (np.vstack(model.predict_proba(X_new)) @ model.estimator_.cost_).argmin(axis=1)
    assert np.concatenate(model.predict(X_new)).tolist() == cheapest.tolist()
    assert np.concatenate(model.set_params(decoder="map").predict(X_new)).tolist() != list(cheapest)


def test_a_weight_repeats_a_sequence(svm):
    weight = np.arange(20) % 3
    repeated = ([part[i] for i in np.arange(20).repeat(weight)] for part in (X_new, y_new))
    weighted = temperature(svm, X_new[:20], y_new[:20], weight)
    assert weighted == pytest.approx(temperature(svm, *repeated), rel=1e-3)
    assert weighted != pytest.approx(temperature(svm, X_new[:20], y_new[:20]), rel=1e-2)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_tagger_of_a_pipeline(routing):
    weight, scaled = np.arange(90) % 3, Tokenwise(StandardScaler()).fit(X)
    with config_context(enable_metadata_routing=routing):
        last = tagger().set_fit_request(sample_weight=True) if routing else tagger()
        pipeline = make_pipeline(FrozenEstimator(scaled), "passthrough", last)
        model = CalibratedTagger(pipeline, cv=GroupKFold(2))
        model.fit(iter(X), iter(y), weight, groups=np.arange(90) % 4)
    assert_allclose(model.estimator_[-1].coef_, tagger().fit(scaled.transform(X), y, weight).coef_)


@pytest.mark.parametrize("silent", [None, 77, frozenset(range(10))])
def test_labels_that_say_nothing_do_not_count(svm, silent):
    blanked = y_new[:20] + [[silent] * len(labels) for labels in y_new[20:40]]
    expected = temperature(svm, X_new[:20], y_new[:20])
    assert temperature(svm, X_new[:40], blanked) == pytest.approx(expected, rel=1e-3)


def test_a_set_counts_with_its_total_probability_over_hidden_states():
    hidden = tagger(n_hidden_states=2, C=0.1).fit(X[:30], y[:30])
    sets = [[{label, (label + 1) % 10} for label in labels] for labels in y_new]
    model = CalibratedTagger(FrozenEstimator(hidden)).fit(X_new, sets)
    found, labels = model.temperature_, np.concatenate(y_new)

    def loss_at(temperature):
        model.temperature_ = temperature
        is_right = np.eye(10)[labels] + np.eye(10)[(labels + 1) % 10]
        return platt_loss(np.vstack(model.predict_proba(X_new)), is_right)

    assert loss_at(found) < min(loss_at(0.99 * found), loss_at(1.01 * found))


def test_a_fold_may_lack_a_label():
    rare = [[77, *y[0][1:]], *y[1:]]
    model = CalibratedTagger(tagger(), cv=KFold(3)).fit(X, rare)
    assert model.predict_proba(X)[0].shape == (6, 11)
    usual = CalibratedTagger(tagger(), cv=3).fit(X, y)
    assert model.temperature_ == pytest.approx(usual.temperature_, rel=0.05)


def test_wraps_a_search_and_can_be_searched():
    search = GridSearchCV(tagger(), {"C": [1e-4, 0.1]}, cv=2).fit(X, y)
    assert temperature(search, X_new, y_new) == temperature(search.best_estimator_, X_new, y_new)
    outer = GridSearchCV(CalibratedTagger(tagger(), cv=2), {"estimator__C": [1e-4, 0.1]}, cv=2)
    assert_allclose(
        outer.fit(X, y).cv_results_["mean_test_score"], search.cv_results_["mean_test_score"]
    )


def test_survives_saving(svm):
    model = CalibratedTagger(svm, cv="prefit").fit(X_new, y_new)
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert "sksoftmargin.CalibratedTagger" in trusted
    for loaded in pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted=trusted):
        assert_allclose(loaded.predict_proba(X)[0], model.predict_proba(X)[0])
    assert not hasattr(clone(model), "temperature_")


def test_refusals(svm):
    with pytest.raises(TypeError, match="CalibratedClassifierCV"):
        CalibratedTagger(SoftmaxMarginClassifier()).fit(X, y)
    with pytest.raises(ValueError, match="decoder must be"):
        CalibratedTagger(svm, decoder="best").fit(X, y)
    with pytest.raises(NotFittedError):
        CalibratedTagger(svm).predict(X)
    with pytest.raises(NotFittedError):
        CalibratedTagger(tagger(), cv="prefit").fit(X, y)
    with pytest.raises(ValueError, match="nothing to calibrate on"):
        temperature(svm, X, [list(map(str, labels)) for labels in y])
    with pytest.raises(ValueError, match="Sequence 89 has"):
        CalibratedTagger(svm).fit(X, [*y[:-1], [1]])
