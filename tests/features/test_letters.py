"""Sequences that come as strings, with a letter for each token."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    cross_val_marginals,
    metrics,
)
from sksoftmargin.features import TokenFeatures, Tokenwise

X = ["MKVL", "KKLLVK", "LVVKM", "MKLLL", "VLKK", "KMVVLK"]
Y = ["iiMM", "iiMMMi", "MMMii", "iiMMM", "MMii", "iiMMMi"]
LETTERS, LABELS = list(map(list, X)), list(map(list, Y))
MODEL = make_pipeline(TokenFeatures(window=0), ChainSoftmaxMarginTagger(random_state=0))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series])
def test_strings_are_sequences(convert):
    model = pickle.loads(pickle.dumps(clone(MODEL).fit(convert(X), convert(Y))))
    assert_allclose(model[-1].coef_, clone(MODEL).fit(LETTERS, LABELS)[-1].coef_)
    assert list(model.predict(convert(["KVVM"]))) == [list("iMMi")]
    assert model.score(convert(X), convert(Y)) == model.score(LETTERS, LABELS) == 1


def test_through_our_splitters():
    stacked = make_pipeline(MODEL[0], Tokenwise(LogisticRegression(), cv=2), MODEL[1])
    marginals = (cross_val_marginals(stacked, *data, cv=2) for data in [(X, Y), (LETTERS, LABELS)])
    assert_allclose(*map(np.vstack, marginals))
    search = SoftmaxMarginSearchCV(MODEL, {}, scoring=metrics.make_token_scorer("f1_macro"), cv=2)
    assert search.fit(X, Y).best_score_ == 1


def test_metrics():
    true, predicted = ["iiMM", "oo"], ["iiMo", "oo"]
    for pair in (true, predicted), (true, map(list, predicted)), (map(list, true), predicted):
        assert metrics.token_accuracy_score(*pair) == 5 / 6
    assert metrics.span_recall_score(true, predicted, scheme="runs") == 2 / 3
    with pytest.raises(ValueError, match=r"pass \[y_true\]"):
        metrics.token_accuracy_score(["NN", "VB"], ["NN", "DT"])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Sequence 5 has 6 tokens in X, but 2 labels"):
        clone(MODEL).fit(X, [*Y[:5], "ii"])
    with pytest.raises(ValueError, match=r"list\(each\) for each in X.*TokenFeatures"):
        ChainSoftmaxMarginTagger().fit(X, Y)
    with pytest.raises(ValueError, match=r"pass \[X\]"):
        clone(MODEL).fit([["in", "Oslo"]], [["O", "B"]]).predict(["in", "Oslo"])
