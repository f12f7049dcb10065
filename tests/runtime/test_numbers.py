"""Models of numbers as they come, saved with no settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier, export, runtime
from sksoftmargin.features import TokenFeatures
from sksoftmargin.runtime._file import unpack

VALUES = np.random.default_rng(0).normal(size=(20, 10))
Y = VALUES > 0.3
FORMS = {
    "matrix": (lambda x: [x], ()),
    "dicts": (lambda x: {"time": x}, ()),
    "words": (lambda x: ("a", x), (TokenFeatures(),)),
}


def saved(model, folder):
    export.save(model, folder / "model")
    return runtime.load(folder / "model")


@pytest.mark.parametrize("offset", [37, 1e4, 1.7e9])
@pytest.mark.parametrize(("token", "steps"), FORMS.values(), ids=FORMS)
def test_a_feature_far_from_zero_is_not_rounded_away(token, steps, offset, tmp_path):
    X = [list(map(token, row)) for row in (offset + VALUES).tolist()]
    model = make_pipeline(*steps, ChainSoftmaxMarginTagger(random_state=0)).fit(X, Y)
    assert model.score(X, Y) > 0.9
    expected = np.vstack(model.predict_proba(X))
    assert_allclose(np.vstack(saved(model, tmp_path).predict_proba(X)), expected, atol=1e-4)


def test_the_weights_of_words_are_single_precision(tmp_path):
    model = make_pipeline(TokenFeatures(), ChainSoftmaxMarginTagger()).fit([["a", "b"]], [[0, 1]])
    export.save(model, tmp_path / "model")
    with (tmp_path / "model").open("rb") as file:
        assert unpack(file, 1e6)[1]["weights"].dtype == np.float32


@pytest.mark.parametrize("steps", [(), (StandardScaler(),)], ids=["bare", "scaled"])
def test_a_classifier(steps, tmp_path):
    X = pd.DataFrame({"time": 1.7e9 + VALUES.ravel(), "noise": VALUES.T.ravel()})
    model = make_pipeline(*steps, SoftmaxMarginClassifier()).fit(X, Y.ravel())
    loaded = saved(model, tmp_path)
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match="'noise' in column 0"):
        loaded.predict(X[["noise", "time"]])
