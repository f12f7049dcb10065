"""The migration page's own code, against the library that it replaces."""

import doctest
import runpy
from pathlib import Path

import numpy as np
import pytest
import sklearn_crfsuite
from sklearn.base import clone

from sksoftmargin.datasets import convert_tags, read_conll
from sksoftmargin.metrics import span_f1_score

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "doc" / "migration.rst"


@pytest.fixture(scope="module")
def page():
    """The names that the section on sklearn-crfsuite defines, and its model as ``peer``."""
    text = PAGE.read_text(encoding="utf-8").partition("\nFrom PyStruct\n")[0]
    examples = doctest.DocTestParser().get_doctest(text, {}, PAGE.name, str(PAGE), 0)
    assert not doctest.DocTestRunner().run(examples, clear_globs=False).failed
    (line,) = (line for line in text.splitlines() if "sklearn_crfsuite.CRF(" in line)
    before = {"sklearn_crfsuite": sklearn_crfsuite}
    exec(line.strip(), before)
    return {**examples.globs, "peer": before["crf"]}


def fit_both(page, X, y, **parameters):
    return clone(page["crf"]).set_params(**parameters).fit(X, y), page["peer"].fit(X, y)


def test_the_port_has_the_same_weights_and_marginals(page):
    X = page["X"]
    ours, peer = fit_both(page, X, page["y"], tol=1e-9)
    for name in "state_features", "transition_features":
        found, due = page[name](ours), getattr(peer, f"{name}_")
        assert max(abs(found.get(key, 0) - due.get(key, 0)) for key in found | due) < 5e-3
    for found, due in zip(page["predict_marginals"](ours, X), peer.predict_marginals(X)):
        assert found == [pytest.approx(token, abs=1e-3) for token in due]


def test_the_port_of_an_entity_tagger_gives_the_same_tags(page, data_dir):
    sentences, tags = read_conll(data_dir / "conll2003" / "eng.train")
    X = list(map(page["sentence_features"], sentences[:1000]))
    y = convert_tags(tags[:1000], "iob2")
    ours, peer = fit_both(page, X[:500], y[:500])
    found, due = ours.predict(X[500:]), peer.predict(X[500:])
    assert np.mean(np.concatenate(found) == np.concatenate(due)) > 0.995
    assert span_f1_score(y[500:], found) == pytest.approx(span_f1_score(y[500:], due), abs=0.01)


@pytest.mark.usefixtures("data_dir")
def test_the_mapped_penalties_reach_crfsuites_objective_on_a_slice_of_ner(page):
    X, y = runpy.run_path(str(ROOT / "examples" / "benchmarks" / "workloads.py"))["ner"]()
    ours, peer = fit_both(page, X[:150], y[:150])
    reached = peer.training_log_.last_iteration["loss"]
    assert ours.objective_ - ours.dual_gap_ <= reached
    assert ours.objective_ == pytest.approx(reached, rel=1e-3)
