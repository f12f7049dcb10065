"""Every tool takes every model for which it makes sense, and finds the same tagger inside."""

import copy
import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sksoftmargin as sm
from sksoftmargin import export, inspection, runtime
from sksoftmargin.features import TokenFeatures

PLACES = ["Oslo", "New York", "Lima", "San Luis Potosi", "Accra", "Cape Town"]
FRAMES = ["we flew to {} today", "{} is far", "they met Ada near {}", "rain in {}"]
TEXTS = [frame.format(place) for frame in FRAMES for place in PLACES]
SPANS = [[(t.index(p), t.index(p) + len(p), "LOC")] for t, p in zip(TEXTS, PLACES * 4)]
WORDS = [text.split() for text in TEXTS]
TAGS = [
    ["O" if w not in p.split() else "B-LOC" if p.startswith(w) else "I-LOC" for w in words]
    for words, p in zip(WORDS, PLACES * 4)
]
DICTS = [[{"word": word, "title": word.istitle()} for word in words] for words in WORDS]
TABLE = pd.DataFrame(
    [(n, w) for n, words in enumerate(WORDS) for w in words], columns=["n", "word"]
)
TITLES = TABLE.assign(title=TABLE.word.str.istitle())
ROWS = [tag for tags in TAGS for tag in tags]


def chain():
    return sm.ChainSoftmaxMarginTagger(constraints="bio", C=0.1, random_state=0)


def words():
    return make_pipeline(TokenFeatures(window=1, max_affix=1), chain())


def search(estimator):
    (name,) = [name for name in estimator.get_params() if name.rpartition("__")[2] == "C"]
    return sm.SoftmaxMarginSearchCV(estimator, {name: [0.1, 0.2]}, cv=2)


def calibrated(estimator):
    return sm.CalibratedTagger(estimator, cv=2)


def text(estimator):
    return sm.TextTagger(estimator)


def table(estimator):
    return sm.TableTagger(estimator, group="n")


MODELS = {
    "bare": (chain(), DICTS, TAGS),
    "pipeline": (words(), WORDS, TAGS),
    "search": (search(words()), WORDS, TAGS),
    "calibration": (calibrated(words()), WORDS, TAGS),
    "search of a calibration": (search(calibrated(chain())), DICTS, TAGS),
    "text": (text(chain()), TEXTS, SPANS),
    "text around a search": (text(search(words())), TEXTS, SPANS),
    "text around a calibration": (text(calibrated(chain())), TEXTS, SPANS),
    "search of text": (search(text(words())), TEXTS, SPANS),
    "calibration of text": (calibrated(text(chain())), TEXTS, SPANS),
    "table": (table(chain()), TITLES, ROWS),
    "table of words": (table(words()), TABLE, ROWS),
    "search of a table": (search(table(chain())), TITLES, ROWS),
    "calibration of a table": (calibrated(table(words())), TABLE, ROWS),
}
pytestmark = pytest.mark.parametrize("name", MODELS)


@functools.cache
def fitted(name):
    estimator, X, y = MODELS[name]
    return clone(estimator).fit(X, y), X, y


def tags_of(predictions):
    """Return the tags of all tokens in one list, from tags, rows or entities."""
    if len(predictions) == len(ROWS):
        return list(predictions)
    tags = []
    for predicted, sentence in zip(predictions, TEXTS):
        if len(predicted) and isinstance(predicted[0], str):
            tags += predicted
            continue
        starts = np.cumsum([0, *(len(word) + 1 for word in sentence.split())])[:-1]
        inside = {i: e for e in predicted for i in starts if e.start <= i < e.stop}
        tags += [("IB"[int(inside[i].start == i)] + "-LOC") if i in inside else "O" for i in starts]
    return tags


def stacked(probabilities):
    return np.vstack(list(probabilities))


def test_inspection(name):
    model, X, _ = fitted(name)
    assert inspection.top_features(model, 3).keys() == {"B-LOC", "I-LOC", "O"}
    assert ("O", "I-LOC") not in [each[:2] for each in inspection.top_transitions(model, None)]
    assert inspection.top_transition_features(model) == []
    explanation = inspection.explain_prediction(FrozenEstimator(model), X, 1)
    assert explanation.prediction == tags_of(model.predict(X))[5:11]
    assert any("New" in term.feature or "new" in term.feature for term in explanation.contributions)


def test_plots(name):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model, _, _ = fitted(name)
    assert inspection.plot_transitions(model).images[0].get_array().shape == (4, 4)
    assert len(inspection.plot_convergence(model).lines[0].get_ydata())
    pyplot.close("all")


def test_pruning(name):
    model, X, _ = fitted(name)
    median = np.median([abs(weight) for _, weight in inspection.top_features(model, None)["O"]])
    same, small = sm.prune_pipeline(model), sm.prune_pipeline(model, threshold=median)
    assert_allclose(stacked(same.predict_proba(X)), stacked(model.predict_proba(X)))
    sizes = [len(inspection.top_features(each, None)["O"]) for each in (small, model)]
    assert 0 < sizes[0] < sizes[1]


def test_export(name, tmp_path):
    model, X, _ = fitted(name)
    export.save(model, tmp_path / "model", dtype="float64")
    shipped = runtime.load(tmp_path / "model")
    assert tags_of(shipped.predict(X)) == tags_of(model.predict(X))
    if X is TEXTS:
        ours, theirs = (
            [e.probability for es in m.predict(X) for e in es] for m in (model, shipped)
        )
        assert_allclose(theirs, ours, atol=1e-9)
    else:
        assert_allclose(stacked(shipped.predict_proba(X)), stacked(model.predict_proba(X)), 0, 1e-9)


def test_out_of_fold_marginals(name):
    estimator, X, y = MODELS[name]
    marginals = stacked(sm.cross_val_marginals(estimator, X, y, cv=2))
    assert_allclose(marginals.sum(axis=1), 1)
    assert np.mean(np.array(["B-LOC", "I-LOC", "O"])[marginals.argmax(axis=1)] == ROWS) > 0.7


def test_calibration_keeps_the_labels_and_changes_the_probabilities(name):
    model, X, y = fitted(name)
    again = sm.CalibratedTagger(FrozenEstimator(model)).fit(X, y)
    assert tags_of(again.predict(X)) == tags_of(model.predict(X))
    assert not np.allclose(stacked(again.predict_proba(X)), stacked(model.predict_proba(X)))


def test_the_decoder_and_threshold_change_with_no_new_fit(name):
    model, X, _ = fitted(name)
    before = tags_of(model.predict(X))
    assert "B-LOC" in before
    for key in [key for key in model.get_params() if key.rpartition("__")[2] == "decoder"]:
        changed, threshold = copy.deepcopy(model), key.replace("decoder", "threshold")
        changed.set_params(**{key: "entities", threshold: 1.0})
        assert set(tags_of(changed.predict(X))) == {"O"}
        changed.set_params(**{threshold: 0.0})
        assert tags_of(changed.predict(X)).count("O") < before.count("O")
        assert tags_of(changed.set_params(**{key: "map"}).predict(X)) == before
