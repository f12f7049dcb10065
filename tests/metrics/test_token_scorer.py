"""scikit-learn's metrics over tokens: as scorers, and in the bootstrap test."""

import functools
import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.metrics import f1_score, log_loss, make_scorer, matthews_corrcoef, roc_auc_score
from sklearn.model_selection import GridSearchCV

from sksoftmargin import ChainSoftmaxMarginTagger, metrics
from sksoftmargin.metrics import make_token_scorer, paired_bootstrap_test

RNG = np.random.RandomState(0)
LENGTHS = [0, *RNG.randint(1, 9, 19)]
X = [RNG.normal(size=(length, 3)) for length in LENGTHS]
Y, A, B = (
    [["abc"[k] for k in (x + RNG.normal(0, noise, x.shape)).argmax(axis=1)] for x in X]
    for noise in (0.5, 0.3, 1)
)
WEIGHTS = RNG.rand(20)
MACRO = functools.partial(f1_score, average="macro")


def flat(y):
    return np.concatenate([each for each in y if len(each)])


@pytest.mark.parametrize(
    ("scoring", "method", "metric"),
    [
        ("f1_macro", "predict", MACRO),
        (make_scorer(matthews_corrcoef), "predict", matthews_corrcoef),
        ("neg_log_loss", "predict_proba", lambda *both, **options: -log_loss(*both, **options)),
    ],
)
def test_it_scores_the_known_tokens_with_their_sequences_weight(scoring, method, metric):
    tagger = ChainSoftmaxMarginTagger().fit(X, Y)
    y = [[[None, {"a", "b"}][len(labels) % 2], *labels[1:]] if labels else [] for labels in Y]
    known = flat([np.arange(length) > 0 for length in LENGTHS])
    results, weights = flat(getattr(tagger, method)(X))[known], WEIGHTS.repeat(LENGTHS)[known]
    scorer = pickle.loads(pickle.dumps(make_token_scorer(scoring)))
    expected = metric(flat(Y)[known], results, sample_weight=weights)
    assert scorer(tagger, X, y, sample_weight=WEIGHTS) == pytest.approx(expected)


def test_two_classes_have_one_decision_value():
    y = [[label == "a" for label in labels] for labels in Y]
    tagger = ChainSoftmaxMarginTagger(beta=np.inf).fit(X, y)
    expected = roc_auc_score(flat(y), flat(tagger.decision_function(X)) @ [-1, 1])
    assert make_token_scorer("roc_auc")(tagger, X, y) == pytest.approx(expected)


def test_routed_weights_reach_it_and_skops_saves_it():
    io = pytest.importorskip("skops.io")
    scoring = {"theirs": make_token_scorer("accuracy"), "ours": metrics.token_accuracy_scorer}
    with config_context(enable_metadata_routing=True):
        tagger = ChainSoftmaxMarginTagger().set_fit_request(sample_weight=True)
        search = GridSearchCV(tagger, {"C": [1]}, scoring=scoring, refit="theirs", cv=2)
        results = search.fit(X, Y, sample_weight=WEIGHTS).cv_results_
    assert results["mean_test_theirs"] == pytest.approx(results["mean_test_ours"])
    saved = io.dumps(scoring)
    restored = io.loads(saved, trusted=io.get_untrusted_types(data=saved))
    assert restored["theirs"](search, X, Y) == search.score(X, Y)


def test_bad_arguments():
    with pytest.raises(ValueError, match="not a valid scoring value"):
        make_token_scorer("f1_makro")
    with pytest.raises(TypeError, match="make_scorer"):
        make_token_scorer(f1_score)
    with pytest.raises(ValueError, match="differ in length"):
        make_token_scorer("accuracy")(ChainSoftmaxMarginTagger().fit(X, Y), X, Y[::-1])
    with pytest.raises(ValueError, match="with no probabilities"):
        paired_bootstrap_test(Y, A, B, metric="neg_log_loss")


@pytest.mark.parametrize("metric", ["f1_macro", MACRO, make_token_scorer("f1_macro")])
def test_the_bootstrap_equals_scoring_each_resample(metric):
    def difference(counts):
        drawn = np.repeat(np.arange(20), counts)
        true, a, b = (flat([y[index] for index in drawn]) for y in (Y, A, B))
        weights = WEIGHTS[drawn].repeat(np.take(LENGTHS, drawn))
        return MACRO(true, a, sample_weight=weights) - MACRO(true, b, sample_weight=weights)

    options = {"sample_weight": WEIGHTS, "n_resamples": 20, "random_state": 0}
    result = paired_bootstrap_test(Y, A, B, metric=metric, **options)
    draws = np.random.RandomState(0).multinomial(20, [1 / 20] * 20, 20)
    assert result.difference == pytest.approx(difference(1))
    expected = np.quantile(list(map(difference, draws)), [0.025, 0.975])
    assert result.confidence_interval == pytest.approx(expected)


def test_the_bootstrap_takes_runs_and_spans():
    result = paired_bootstrap_test(Y, A, B, scheme="runs", n_resamples=9)
    assert result.score_a == pytest.approx(metrics.span_f1_score(Y, A, scheme="runs"))
    true = [[(0, 4, "LOC")], [(2, 5, "PER")]]
    result = paired_bootstrap_test(true, true, [true[0], []], n_resamples=9)
    assert (result.score_a, result.score_b) == pytest.approx((1, 2 / 3))
