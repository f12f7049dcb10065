"""Each script runs on compat and on sklearn-crfsuite, and must give the same result on both."""

import gc
import importlib
import pickle
import pkgutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pycrfsuite
import pytest
import sklearn_crfsuite
import sklearn_crfsuite.scorers
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import compat
from tests.compat.test_crf import ALL_PAIRS, X, X_test, y, y_test

EVEN = [x[:3] for x in X_test if len(x) >= 3], [tags[:3] for tags in y_test if len(tags) >= 3]
LONG = [x for x in X_test if len(x) > 3]


def assert_alike(ours, theirs):
    if isinstance(theirs, float):
        assert ours == pytest.approx(theirs, abs=0.01, rel=0.01)
        return
    assert type(ours) is type(theirs)
    if isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_alike(ours.tolist(), theirs.tolist())
    elif isinstance(theirs, dict):
        assert_alike(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == theirs


@pytest.fixture
def on_both():
    return lambda script: assert_alike(script(compat), script(sklearn_crfsuite))


def fit(library, X=X, y=y, **options):
    return library.CRF(**ALL_PAIRS, **options).fit(X, y)


def test_it_has_the_peers_public_names():
    modules = {each.name for each in pkgutil.iter_modules(sklearn_crfsuite.__path__)}
    for name in modules - {"_fileresource", "compat", "trainer"}:
        ours, theirs = (
            importlib.import_module(f"{library.__name__}.{name}")
            for library in (compat, sklearn_crfsuite)
        )
        for key, value in vars(theirs).items():
            is_own = getattr(value, "__module__", None) == theirs.__name__
            if key[0] != "_" and (is_own or hasattr(value, "_score_func")):
                assert hasattr(ours, key) and getattr(compat, name) is ours
    assert {name for name in dir(sklearn_crfsuite.CRF()) if name[0] != "_"} <= {*dir(compat.CRF())}


@pytest.mark.parametrize("data", [X_test, EVEN[0], LONG[:1], [], [[]], [[], LONG[0]]])
def test_predictions_have_the_same_shapes_and_types(on_both, data):
    def script(library):
        crf = fit(library)
        singles = [(crf.predict_single(x), crf.predict_marginals_single(x)) for x in data]
        return crf.predict(data), crf.predict_marginals(iter(data)), singles

    on_both(script)


def test_overridden_methods_are_called(on_both):
    def script(library):
        class Lower(library.CRF):
            def predict_single(self, xseq):
                return [label.lower() for label in super().predict_single(xseq)]

            def predict_marginals_single(self, xseq):
                return [token["O"] for token in super().predict_marginals_single(xseq)]

        class Constant(library.CRF):
            def predict(self, X):
                return [["O"] * len(x) for x in X]

        lower, constant = (cls(**ALL_PAIRS).fit(X, y) for cls in (Lower, Constant))
        plain = fit(library)
        plain.predict_single = len
        found = lower.predict(LONG), lower.predict_marginals(LONG), plain.predict(LONG)
        return found, lower.score(X, y), constant.score(X, y), constant.predict_single(LONG[0])

    on_both(script)


def test_tagger_answers_about_the_last_sequence(on_both):
    def script(library):
        crf, x = fit(library), [dict(token) for token in LONG[0]]
        tags = crf.predict_single(x)
        x[0].clear()
        tagger = crf.tagger_
        found = [tagger.probability(tags), tagger.marginal("PER", 0)]
        found.append(tagger.probability(crf.predict_single(LONG[1])))
        found.append(tagger.probability(crf.predict(X_test + LONG)[-1]))
        crf.predict_marginals_single(LONG[2])
        found += [tagger.marginal("O", 1), tagger.tag(), tagger.tag(LONG[3]), tagger.tag()]
        return found, tagger.labels(), sorted(tagger.info().attributes)

    on_both(script)


def refilled(sequences):
    buffer = []
    for sequence in sequences:
        buffer[:] = sequence
        yield buffer
        buffer.clear()


def each_token(function, sequences):
    return [[function(token) for token in sequence] for sequence in sequences]


def names(token):
    return ["bias", token["w"]["id"], token["w"]["id"]]


FORMS = {
    "bytes as labels": lambda: (X, each_token(lambda label: f"{label}é".encode(), y)),
    "one label": lambda: (X, each_token(lambda label: "O", y)),
    "strings as tokens": lambda: (each_token(lambda token: "w" + token["w"]["id"], X), y),
    "strings as sequences": lambda: (
        ["".join(chr(65 + int(token["w"]["id"])) for token in x) for x in X],
        ["".join(label[0] for label in labels) for labels in y],
    ),
    "repeated names": lambda: (each_token(names, X), y),
    "keys": lambda: (each_token(lambda token: dict.fromkeys(names(token)).keys(), X), y),
    "tuples": lambda: (tuple(map(tuple, X)), tuple(map(tuple, y))),
    "series": lambda: (pd.Series(X, index=range(60, 0, -1)), pd.Series(y)),
    "tables": lambda: (np.array(EVEN[0], object), np.array(EVEN[1])),
    "item sequences": lambda: (list(map(pycrfsuite.ItemSequence, X)), y),
    "generators": lambda: (map(iter, X), map(iter, y)),
    "refilled lists": lambda: (refilled(X), refilled(y)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_input_is_accepted(on_both, form):
    def script(library):
        crf = pickle.loads(pickle.dumps(fit(library, *FORMS[form]())))
        found = crf.classes_, sorted(crf.attributes_), crf.predict(FORMS[form]()[0])
        if form == "generators":  # There the peer asks for the length of a sequence.
            return found
        return found, crf.predict_marginals(FORMS[form]()[0]), crf.tagger_.tag()

    on_both(script)


@pytest.mark.parametrize(
    "options", [{"max_iterations": 100.0}, {"max_iterations": "100", "c2": "0.5"}], ids=str
)
def test_the_same_options_are_accepted(on_both, options):
    on_both(lambda library: fit(library, **options).predict_marginals(LONG))


@pytest.mark.parametrize("keep", [False, True])
def test_modelfile_lasts_as_long_as_the_model(on_both, keep, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def script(library):
        crf = fit(library, keep_tempfiles=keep)
        path, twin = Path(crf.modelfile.name), pickle.loads(pickle.dumps(crf))
        found = [clone(crf).modelfile.name, path.suffix, crf.modelfile.name == str(path)]
        found.append(sklearn_crfsuite.CRF(model_filename=str(path)).predict(LONG))
        del crf
        gc.collect()
        found += [path.exists(), Path(twin.modelfile.name).stat().st_size == twin.size_]
        twin.fit(X, each_token(str.lower, y))
        found.append(sklearn_crfsuite.CRF(model_filename=twin.modelfile.name).classes_)
        named = fit(library, model_filename=str(tmp_path / "named"))
        joblib.dump(named, tmp_path / "dump")
        return found, named.modelfile.name, joblib.load(tmp_path / "dump").predict(LONG)

    on_both(script)


def test_the_log_describes_the_last_iteration(on_both):
    def script(library):
        last = library.CRF(**ALL_PAIRS).fit(X, y, X_test, y_test).training_log_.last_iteration
        keys = "loss", "feature_norm", "active_features", "item_accuracy", "instance_accuracy"
        scores = sorted((label, score._asdict()) for label, score in last["scores"].items())
        return [last[key] for key in (*keys, "avg_precision", "avg_recall", "avg_f1")], scores

    on_both(script)


@pytest.mark.parametrize(
    "y_true, y_pred",
    [
        ([["A"], [], ["A", "B"]], [["A"], [], ["B", "B"]]),
        ([("A",), ("A", "B")], [("B",), ("A", "B")]),
        (["AB", "BAA"], ["AB", "BAB"]),
        ([[1], [2, 3]], np.array([[1], [2, 2]], object)),
    ],
)
def test_the_accuracies_agree(on_both, y_true, y_pred):
    on_both(lambda library: library.metrics.flat_accuracy_score(y_true, y_pred))
    on_both(lambda library: library.metrics.sequence_accuracy_score(y_true, y_pred))
    on_both(lambda library: float(library.metrics.sequence_accuracy_score([], [])))
    on_both(lambda library: library.utils.flatten(iter(y_true)))


def test_sequences_of_one_length_are_counted_whole():
    """The peer counts their tokens, and gives 1.5."""
    y_pred = np.array([["A", "B"], ["A", "A"]], object)
    assert compat.metrics.sequence_accuracy_score([["A", "B"]] * 2, y_pred) == 0.5


def test_scikit_learn_treats_it_alike(on_both):
    def script(library):
        crf, scorers = library.CRF(**ALL_PAIRS), library.scorers
        scores = [
            cross_val_score(crf, X, y, cv=2, scoring=scoring)
            for scoring in (None, scorers.flat_accuracy, scorers.sequence_accuracy)
        ]
        predicted = cross_val_predict(crf, X, y, cv=2), cross_val_predict(crf, *EVEN, cv=2)
        pipeline = make_pipeline(FunctionTransformer(), crf).fit(X, y)
        return scores, predicted, is_classifier(crf), pipeline.classes_

    on_both(script)


def test_eli5_explains_it(on_both):
    eli5 = pytest.importorskip("eli5", exc_type=ImportError)  # It lags behind scikit-learn.

    def script(library):
        explanation = eli5.explain_weights(fit(library), top=3)
        assert "PER" in eli5.format_as_html(explanation)
        targets = [
            (each.target, {str(w.feature): float(w.weight) for w in each.feature_weights.pos})
            for each in explanation.targets
        ]
        return targets, explanation.transition_features.coef

    on_both(script)
