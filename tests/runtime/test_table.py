"""A shipped TableTagger predicts and streams as the estimator does."""

import functools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger, TableTagger, export
from sksoftmargin.features import TokenFeatures, Tokenwise, Windows

RNG = np.random.default_rng(0)
Y = np.tile(np.repeat(["rest", "walk", "run"], 8), 3)
FULL = pd.DataFrame(
    {
        "day": np.arange(72) % 3,
        "pulse": 70 + 20 * (Y == "run") + RNG.normal(0, 9, 72),
        "steps": RNG.poisson(1 + 3 * (Y != "rest")),
        "place": np.where(RNG.random(72) < 0.3 + 0.4 * (Y == "rest"), "home", "park"),
    }
)
GAPS = FULL.assign(pulse=FULL.pulse.mask(RNG.random(72) < 0.2), place=FULL.place.shift())
NUMBERS = FULL.drop(columns="place")


def table(*steps, group="day", **options):
    tagger = make_pipeline(*steps, ChainSoftmaxMarginTagger(C=0.1))
    return TableTagger(tagger, group=group, **options)


CASES = {
    "default": (TableTagger(group="day"), GAPS),
    "numbers": (TableTagger(group="day"), GAPS.drop(columns="place")),
    "array": (TableTagger(group=0), NUMBERS.to_numpy()),
    "one recording": (TableTagger(group=None), GAPS),
    "unscaled": (TableTagger(ChainSoftmaxMarginTagger(C=0.01), group="day"), FULL),
    "transition features": (
        TableTagger(group="day").set_params(estimator__transition_features=["place", "steps"]),
        GAPS,
    ),
    "windows": (table(Windows([2, 5]), scale=True), GAPS),
    "centred windows": (table(Windows(3, center=True), Tokenwise(StandardScaler())), FULL),
    "scaler": (table(Tokenwise(StandardScaler()), Windows(3)), NUMBERS),
    "words": (table(TokenFeatures(window=1, columns=["steps"])), FULL[["steps", "day", "place"]]),
    "calibrated": (CalibratedTagger(table(Windows(3), scale=True), cv=3), GAPS),
}


@functools.cache
def fitted(name):
    estimator, X = CASES[name]
    return clone(estimator).fit(X, Y), X


@pytest.mark.parametrize("name", CASES)
def test_predictions(name, shipped):
    model, X = fitted(name)
    loaded, forms = shipped(model), [X]
    if name != "array":
        columns = X[X.columns[::-1]].to_dict("list")
        forms += [columns, X.to_dict("records"), X.to_numpy(), X.convert_dtypes()]
        forms += [pytest.importorskip("pyarrow").Table.from_pandas(X)]
        forms += [pytest.importorskip("polars").from_pandas(X)]
    for form in forms:
        assert_array_equal(loaded.predict(form), model.predict(X))
        assert_allclose(loaded.predict_proba(form), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_streams(name, shipped):
    model, X = fitted(name)
    X = X[:30:3]
    rows = list(X) if name == "array" else X.to_dict("records")
    chunks = [X[:4], X[:0], X[4:]]
    for served in model, shipped(model):
        for pieces in rows, chunks:
            stream = served.stream(len(X), return_proba=True)
            assert not any(stream.push(piece)[0] for piece in pieces)
            labels, probabilities = stream.flush()
            assert labels == model.predict(X).tolist()
            assert_allclose(probabilities, model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("name", ["default", "scaler"])
def test_a_stream_needs_no_group_but_refuses_a_second(name, shipped):
    model, X = fitted(name)
    for served in model, shipped(model):
        stream = served.stream()
        assert len(stream.push(X[:2].drop(columns="day")) + stream.push(X[:1])) == 3
        assert len(stream.push(X.iloc[3]) + stream.push(next(X.itertuples()))) == 2
        with pytest.raises(ValueError, match="one sequence"):
            stream.push(X[1:2])


def test_new_categories_and_new_gaps(shipped):
    for name in "default", "windows":
        model, X = fitted(name)
        X = X.assign(place="moon", steps=None)
        assert_allclose(shipped(model).predict_proba(X), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pulse": [1.0, "?"]}, r"'pulse' .* '\?' in row 1"),
        ({"pulse": [1.0, np.inf]}, "inf at row 1, column 'pulse'"),
        ({"pulse": [1.0]}, "'pulse' of X does not have 2 rows"),
        ({"pulse": np.array([0, 1], "datetime64[ns]")}, "'pulse' of X must hold numbers"),
        ({"day": [1, None]}, "Row 1 of X has no group"),
        ({"place": [7, 8]}, "same type both times"),
    ],
)
def test_bad_tables(change, message, shipped):
    loaded = shipped(fitted("default")[0])
    with pytest.raises(ValueError, match=message):
        loaded.predict(FULL[:2].to_dict("list") | change)
    with pytest.raises(ValueError, match=r"lacks columns .*'place'"):
        loaded.predict(NUMBERS)


def test_another_step_is_refused_by_name(shipped):
    with pytest.raises(TypeError, match=r"Tokenwise\(MinMaxScaler\)"):
        shipped(table(Tokenwise(MinMaxScaler())).fit(NUMBERS, Y))


def test_numpy_is_enough(tmp_path):
    export.save(fitted("windows")[0], tmp_path / "model")
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["sklearn", "scipy", "numba", "pandas", "narwhals"]))
from sksoftmargin import runtime
model = runtime.load({str(tmp_path / "model")!r})
row = dict(day=0, pulse=None, steps=0, place="home")
print(len(model.predict([row, row])), len(model.stream().push(row)))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout == "2 1\n", output.stderr
