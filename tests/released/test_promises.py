"""What a release saved still opens, and what it exported can still be called."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from packaging.version import parse as parse_version
from sklearn.base import clone

from tests.released.cases import CASES, answers, as_lists, signatures

HERE = Path(__file__).parent
PICKLES = sorted(HERE.glob("format_*/*.pickle"))
SIGNATURES = sorted(HERE.glob("format_*/signatures.json"))
# Answers that were wrong when they were frozen. Each has a test of its own below.
MENDED = {("compat_perceptron", "predict_marginals")}
# Defaults that have changed since a release, as the changelog says.
NEW_DEFAULTS = {("sksoftmargin.export.save", "dtype"): "None"}
# Only runtime.load can make these, for their constructors take private objects.
LOADED = {f"sksoftmargin.runtime.{name}" for name in ("Classifier", "Tagger", "TextTagger")}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load(path):
    version = parse_version(sklearn.__version__).release[:2]
    if "search" in path.stem and version < (1, 9):
        pytest.skip("It holds a scorer of scikit-learn 1.9, which earlier versions cannot open")
    if path.stem == "stacked" and version != (1, 9):
        pytest.skip("It holds a LogisticRegression, which only scikit-learn 1.9 can use")
    return pickle.loads(path.read_bytes())


def assert_same(found, expected, place):
    if isinstance(expected, list):
        assert len(found) == len(expected), place
        for one, other in zip(found, expected):
            assert_same(one, other, place)
    elif isinstance(expected, float):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9, err_msg=place)
    else:
        assert (found, type(found)) == (expected, type(expected)), place


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.parametrize("saves_again", [False, True])
def test_a_saved_object_answers_as_it_did(path, saves_again):
    model = load(path)
    if saves_again:
        model = pickle.loads(pickle.dumps(model))
    found = answers(path.stem.replace("_", " "), model)
    for question, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if (path.stem, question) not in MENDED:
            assert_same(found[question], expected, question)


def test_the_marginals_of_a_saved_perceptron_change_only_by_counting_its_vectors():
    path = HERE / "format_2" / "compat_perceptron.pickle"
    X = [[token | {"vector": None} for token in x] for x in CASES["compat perceptron"][1]]
    expected = json.loads(path.with_suffix(".json").read_text())["predict_marginals"]
    assert_same(as_lists(load(path).predict_marginals(X)), expected, "predict_marginals")


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_object_can_be_shown_cloned_and_fitted_again(path):
    model = load(path)
    unfitted, X, y = CASES[path.stem.replace("_", " ")]
    assert clone(model).get_params().keys() == unfitted.get_params().keys()
    assert repr(model).startswith(type(unfitted).__name__)
    assert np.isfinite(model.fit(X, y).score(X, y))


@pytest.mark.parametrize("path", SIGNATURES, ids=lambda path: path.parent.name)
def test_every_released_call_is_still_valid(path):
    present = signatures()
    for name, released in json.loads(path.read_text()).items():
        now = present[name]
        if name in LOADED:
            continue
        positional = [each for each in released if each[1].startswith("POSITIONAL")]
        assert [each[:2] for each in now[: len(positional)]] == [each[:2] for each in positional]
        defaults = {parameter: default for parameter, _, default in now}
        for parameter, _, default in released:
            expected = NEW_DEFAULTS.get((name, parameter), default)
            assert expected in (None, defaults.pop(parameter)), f"{name}: {parameter}"
        required = [each for each in now if each[2] is None and not each[1].startswith("VAR")]
        assert not [each for each in required if each[0] in defaults], name
