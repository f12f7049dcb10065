"""A generator may fill one container again and again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger, export, runtime
from sksoftmargin._core.snapshots import snapshot
from sksoftmargin.compat import CRF
from sksoftmargin.features import TokenFeatures, Tokenwise
from sksoftmargin.metrics import token_accuracy_score

WORDS = [["in", "Oslo"], ["Lima", "won"], ["to", "Accra"]]
TAGS = [["O", "LOC"], ["LOC", "O"], ["O", "LOC"]]
DICTS = [[{"w": {"is": w}, "v": np.array([len(w), 1.0])} for w in words] for words in WORDS]
ARRAYS = [np.array([[len(w), w.istitle()] for w in words], float) for words in WORDS]


def refill(buffer, content):
    """Overwrite a container, and those within it, in place."""
    for key in content if isinstance(content, dict) else range(len(content)):
        if isinstance(content[key], dict | list | np.ndarray):
            refill(buffer[key], content[key])
        else:
            buffer[key] = content[key]


def reusing(items):
    buffer = snapshot(items[0])
    for item in items:
        refill(buffer, item)
        yield buffer
    if isinstance(buffer, list | dict):
        buffer.clear()


@pytest.mark.parametrize("X", [WORDS, DICTS, ARRAYS, [[[w, "N"] for w in s] for s in WORDS]])
@pytest.mark.parametrize("reuses_tokens", [False, True])
def test_each_sequence_counts_as_it_was_yielded(X, reuses_tokens, tmp_path):
    def stream():
        return list(map(reusing, X)) if reuses_tokens and X is not WORDS else reusing(X)

    model = ChainSoftmaxMarginTagger(random_state=0)
    if X is not DICTS and X is not ARRAYS:
        model = make_pipeline(TokenFeatures(), model)
    expected = np.vstack(clone(model).fit(X, TAGS).predict_proba(X))
    export.save(model.fit(stream(), reusing(TAGS)), tmp_path / "model", dtype="float64")
    for predictor in model, runtime.load(tmp_path / "model"):
        assert_allclose(np.vstack(predictor.predict_proba(stream())), expected)


def test_compat_and_metrics():
    crf = CRF(c2=0.01).fit(reusing(DICTS), reusing(TAGS))
    assert list(map(list, crf.predict(reusing(DICTS)))) == TAGS
    assert token_accuracy_score(reusing(TAGS), [["O", "LOC"]] * 3) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedTagger(ChainSoftmaxMarginTagger(random_state=0), cv=3),
        make_pipeline(Tokenwise(StandardScaler()), ChainSoftmaxMarginTagger(random_state=0)),
    ],
)
def test_wrappers(model):
    expected = np.vstack(clone(model).fit(ARRAYS, TAGS).predict_proba(ARRAYS))
    fitted = clone(model).fit(reusing(ARRAYS), TAGS)
    assert_allclose(np.vstack(fitted.predict_proba(reusing(ARRAYS))), expected)


def test_a_dict_that_holds_itself_is_still_refused():
    token = {}
    token.update(a=token, b=token)
    with pytest.raises(ValueError, match="hold itself"):
        ChainSoftmaxMarginTagger().fit(iter([[token, token]]), [["a", "b"]])
