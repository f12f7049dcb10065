import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sksoftmargin import ChainSoftmaxMarginTagger, FactorGraph, GraphSoftmaxMarginTagger
from sksoftmargin.features import Tokenwise

RNG = np.random.RandomState(0)
X = [RNG.normal(size=(length, 3)) for length in (9, 0, 12, 7, 10, 8)]
Y = [["abc"[k] for k in tokens.argmax(axis=1)] for tokens in X]


def fit_by_hand(y, indices, weights):
    tokens = [(*each, weights[i]) for i in indices for each in zip(X[i], y[i])]
    rows, labels, weights = zip(*(each for each in tokens if isinstance(each[1], str)))
    return LogisticRegression().fit(rows, labels, np.array(weights, float))


def test_training_sequences_get_features_from_the_other_folds():
    y = [[None, {"a", "b"}, *labels[2:]] if labels else [] for labels in Y]
    groups, weights = np.array([0, 1, 1, 0, 2, 2]), np.arange(1, 7)
    stack = Tokenwise(LogisticRegression(), cv=GroupKFold(3))
    features = stack.fit_transform(X, y, groups=groups, sample_weight=weights)
    for index in 0, 2, 5:
        others = fit_by_hand(y, np.flatnonzero(groups != groups[index]), weights)
        assert_allclose(features[index], others.predict_log_proba(X[index]))
    restored = pickle.loads(pickle.dumps(stack))
    expected = fit_by_hand(y, range(6), weights).predict_log_proba(X[0])
    assert_allclose(restored.transform(X)[0], expected)
    assert restored.get_feature_names_out().tolist() == [f"log_proba:{each}" for each in "abc"]


def test_a_fold_may_lack_a_label_and_zeros_stay_finite():
    y = [["0"] * 9, *Y[1:]]
    features = Tokenwise(DecisionTreeClassifier(random_state=0), cv=3).fit_transform(X, y)
    assert_allclose(features[0][:, 0], np.log(1e-10))
    assert_allclose(np.exp(features.matrix).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_classifier_with_transform_is_fitted_out_of_fold(voting):
    rng = np.random.RandomState(0)
    noise, y = rng.normal(size=(20, 10, 2)), rng.randint(2, size=(20, 10))
    memoriser = VotingClassifier([("tree", DecisionTreeClassifier(random_state=0))], voting=voting)
    stack = Tokenwise(memoriser)
    assert np.mean(stack.fit_transform(noise, y).matrix.argmax(axis=1) == y.ravel()) < 0.65
    assert np.mean(stack.transform(noise).matrix.argmax(axis=1) == y.ravel()) == 1


def test_classifiers_and_selectors_are_told_apart():
    assert Tokenwise(LinearDiscriminantAnalysis()).fit_transform(X, Y).shape == (6, 3)
    selector = RFE(LogisticRegression(), n_features_to_select=1)
    assert Tokenwise(selector).fit_transform(X, Y).shape == (6, 1)


def test_recordings_that_are_sorted_by_activity():
    rng, activities = np.random.RandomState(0), np.arange(5).repeat(12)
    train, test = 3 * np.eye(5)[activities, np.newaxis] + rng.normal(size=(2, 60, 8, 5))
    y = activities[:, np.newaxis].repeat(8, axis=1)
    model = make_pipeline(Tokenwise(LogisticRegression()), ChainSoftmaxMarginTagger())
    assert model.fit(train, y).score(test, y) > 0.97


def test_groups_need_no_splitter():
    rng, groups = np.random.RandomState(0), np.tile(np.arange(10), 4)
    twins, y = rng.normal(size=(10, 20, 2))[groups], rng.randint(2, size=(10, 20))[groups]
    features = Tokenwise(DecisionTreeClassifier(random_state=0)).fit_transform(
        twins, y, groups=groups
    )
    assert np.mean(features.matrix.argmax(axis=1) == y.ravel()) < 0.65


@pytest.mark.parametrize("inner", [StandardScaler(), LogisticRegression()])
def test_graphs_keep_their_factors(inner):
    graphs = [FactorGraph(x, [(i - 1, i) for i in range(1, len(x))]) for x in X]
    expected = Tokenwise(inner).fit_transform(X, Y)
    for graph, old, rows in zip(Tokenwise(inner).fit_transform(iter(graphs), Y), graphs, expected):
        assert_allclose(graph.features, rows)
        assert graph.templates == old.templates
    model = make_pipeline(Tokenwise(inner), GraphSoftmaxMarginTagger()).fit(graphs, Y)
    assert model.score(graphs, Y) > 0.8


@pytest.mark.parametrize(
    ("stack", "y", "message"),
    [
        (Tokenwise(StandardScaler(), cv=2), Y, "predict_proba"),
        (Tokenwise(LogisticRegression()), None, "requires y"),
        (Tokenwise(LogisticRegression()), [None] * 6, "no known label"),
        (Tokenwise(LogisticRegression(), cv=ShuffleSplit(2)), Y, "exactly once"),
    ],
)
def test_bad_input(stack, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        stack.fit_transform(X, y)
    assert not hasattr(stack, "transformer_")
