"""Keeping a model, and making it small."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

from sksoftmargin import ChainSoftmaxMarginTagger, FactorGraph, Sequences, SoftmaxMarginClassifier
from sksoftmargin.costs import PrecisionRecall
from tests._estimators.enumeration import ALL_KINDS, make_data, weights_of


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops.io.dump(model, path)
    types = skops.io.get_untrusted_types(file=path)
    assert not [name for name in types if "._" in name or not name.startswith("sksoftmargin.")]
    return skops.io.load(path, trusted=types)


def as_dicts(X):
    return [[{"bin\n": f"é{round(a)}", "b": b, "vector": rest} for a, b, *rest in x] for x in X]


def stacked(X, **arguments):
    return Sequences(np.vstack(X), list(map(len, X)), **arguments)


def with_named_features(X):
    return [FactorGraph(as_dicts([graph.features])[0], graph.templates) for graph in X]


def scores_of(model, X):
    return np.vstack(list(model.decision_function(X)))


@pytest.mark.parametrize("round_trip", [through_pickle, through_joblib, through_skops])
@pytest.mark.parametrize(
    ("kind", "convert", "parameters"),
    [
        ("classifier", lambda X: pd.DataFrame(X, columns=list("abc")), {"cost": {"O": {"B-a": 2}}}),
        (
            "tagger",
            as_dicts,
            {"constraints": "bio", "cost": PrecisionRecall(2), "warm_start": True},
        ),
        ("tagger", lambda X: stacked(X, feature_names=list("abc")), {"loss": "mira"}),
        ("bags", as_dicts, {"n_hidden_states": 2, "beta": np.inf}),
        ("graph", with_named_features, {"beta": np.inf}),
        ("label sets", lambda X: pd.DataFrame(X, columns=list("abc")), {"graph": [(0, 2)]}),
    ],
)
def test_a_saved_model_predicts_and_learns_as_before(
    round_trip, kind, convert, parameters, tmp_path
):
    X, y = make_data(kind, labels=["B-a", "B-b", "O"])
    X = convert(X)
    model = ALL_KINDS[kind](random_state=0, **parameters).fit(X, y)
    loaded = round_trip(model, tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert_array_equal(scores_of(loaded, X), scores_of(model, X))
    assert_array_equal(loaded.feature_names_in_, model.feature_names_in_)
    assert_array_equal(weights_of(loaded.partial_fit(X, y)), weights_of(model.partial_fit(X, y)))
    assert_array_equal(weights_of(loaded.fit(X, y)), weights_of(model.fit(X, y)))


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("parameters", [{"solver": "dual", "warm_start": True}, {"loss": "mira"}])
def test_nothing_is_saved_per_example(kind, parameters):
    sizes = []
    for n in 12, 600:
        model = ALL_KINDS[kind](C=0.01, random_state=0, **parameters).fit(*make_data(kind, n=n))
        sizes.append(len(pickle.dumps(model)) - len(pickle.dumps(model.history_)))
    assert sizes[1] - sizes[0] < 50


def test_numbers_are_not_feature_names():
    X, y = make_data("tagger")
    model = ChainSoftmaxMarginTagger().fit(stacked(X, feature_names=[1, 2, 3]), y)
    assert not hasattr(pickle.loads(pickle.dumps(model)), "feature_names_in_")


def test_a_saved_model_names_only_public_classes():
    found = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(module)
            return super().find_class(module, name)

    X, y = make_data("tagger")
    Spy(io.BytesIO(pickle.dumps(ChainSoftmaxMarginTagger().fit(as_dicts(X), y)))).load()
    assert {module for module in found if not module.startswith("numpy")} == {"sksoftmargin"}


def test_later_formats_are_refused_and_later_parameters_take_their_defaults():
    state = SoftmaxMarginClassifier(n_init=7).__getstate__()
    del state["n_init"]
    model = object.__new__(SoftmaxMarginClassifier)
    model.__setstate__(state)
    assert model.n_init == 1
    with pytest.raises(ValueError, match="saved in format 99"):
        model.__setstate__(state | {"_format_version": 99})


@pytest.mark.parametrize(
    ("kind", "convert"),
    [
        ("classifier", np.asarray),
        ("classifier", sp.csr_array),
        ("tagger", list),
        ("tagger", as_dicts),
        ("bags", as_dicts),
        ("graph", list),
        ("label sets", sp.csr_array),
        ("tagger", lambda X: stacked([x[:, :9] for x in X], dense=np.vstack(X)[:, 9:])),
    ],
)
@pytest.mark.parametrize("labels", [(0, 1), (0, 1, 2)])
@pytest.mark.parametrize("C", [0.4, 1e-6])
def test_pruning_drops_columns_and_changes_no_answer(kind, convert, labels, C):
    X, y = make_data(kind, n_features=20, labels=labels)
    X = convert(X)
    model = ALL_KINDS[kind](l1_ratio=0.9, C=C, random_state=0).fit(X, y)
    used, scores, losses = model.coef_.any(axis=0), scores_of(model, X), model.example_losses(X, y)
    assert not used.all()
    model = pickle.loads(pickle.dumps(model.prune().prune()))
    assert model.coef_.shape[1] == used.sum()
    assert_allclose(scores_of(model, X), scores, atol=1e-12)
    assert_allclose(model.example_losses(X, y), losses, atol=1e-12)
    assert model.partial_fit(X, y).coef_.shape[1] >= used.sum()
    assert model.set_params(warm_start=True).prune().fit(X, y).coef_.shape[1] == len(used)
