import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier, prune_pipeline
from sksoftmargin.features import TokenFeatures
from sksoftmargin.inspection import top_features
from tests.released.cases import TAGS, WORDS

NEW = [["in", "New", "Delhi"], [], ["Ana", "won"]]


def fitted(**parameters):
    features = TokenFeatures(embeddings={"in": [1.0, 0.0], "Lima": [2.0, 0.0]})
    return make_pipeline(features, ChainSoftmaxMarginTagger(**parameters)).fit(WORDS, TAGS)


def test_a_pruned_copy_is_small_and_predicts_the_same():
    model = fitted(l1_ratio=0.9, C=3)
    before, used = pickle.dumps(model), model[-1].coef_.any(axis=0)
    pruned = pickle.loads(pickle.dumps(prune_pipeline(prune_pipeline(model))))
    assert pickle.dumps(model) == before
    assert len(pickle.dumps(pruned)) < len(before) / 2
    assert_array_equal(pruned[0].get_feature_names_out(), model[0].get_feature_names_out()[used])
    assert_array_equal(pruned[-1].feature_names_in_, pruned[0].get_feature_names_out())
    assert_array_equal(pruned[-1].coef_, model[-1].coef_[:, used])
    assert_allclose(*(np.vstack(each.predict_proba(NEW)) for each in (pruned, model)))
    assert top_features(pruned) == top_features(model)
    assert pruned.fit(WORDS, TAGS)[-1].n_features_in_ == len(used)


@pytest.mark.parametrize("threshold", [0.05, 1e9])
def test_small_weights_go(threshold):
    model = fitted()
    pruned, tagger = prune_pipeline(model, threshold=threshold), model[-1]
    tagger.coef_ = np.where(np.abs(tagger.coef_) > threshold, tagger.coef_, 0)
    assert pruned[-1].n_features_in_ == tagger.coef_.any(axis=0).sum() < tagger.n_features_in_
    assert_allclose(*(np.vstack(each.predict_proba(NEW)) for each in (pruned, model)))


def test_after_another_transformer_only_the_last_step_is_pruned():
    X, y = np.array([[0.0, 1], [1, 1]]), [0, 1]
    model = make_pipeline(StandardScaler(), SoftmaxMarginClassifier()).fit(X, y)
    assert prune_pipeline(model)[-1].kept_features_.tolist() == [0]
    with pytest.raises(TypeError, match="not LogisticRegression"):
        prune_pipeline(make_pipeline(StandardScaler(), LogisticRegression()))
    with pytest.raises(NotFittedError):
        prune_pipeline(make_pipeline(TokenFeatures(), ChainSoftmaxMarginTagger()))
    with pytest.raises(ValueError, match="threshold must be a number >= 0"):
        prune_pipeline(model, threshold=-1)
