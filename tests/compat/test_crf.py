"""compat, against sklearn-crfsuite."""

import copy
import gc
import inspect
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.stats
import sklearn_crfsuite
import sklearn_crfsuite.metrics
import sklearn_crfsuite.scorers
import skops.io
import usaddress
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_predict

from sksoftmargin import ChainSoftmaxMarginTagger, compat
from sksoftmargin.compat import CRF
from sksoftmargin.datasets import convert_tags, read_conll
from sksoftmargin.export import read_crfsuite, write_crfsuite

ALL_PAIRS = {"all_possible_states": True, "all_possible_transitions": True}
FITTED = [name for name in dir(sklearn_crfsuite.CRF()) if name[-1] == "_" and name[0] != "_"]


def make_data(seed, n=60):
    """Tokens whose word hints at the label, and whose labels tend to repeat."""
    rng = np.random.default_rng(seed)
    X, y = [], []
    for length in rng.integers(1, 7, n):
        states = np.cumsum(rng.random(length) < 0.3) % 3
        words = 4 * states + rng.geometric(0.3, length)
        X.append([{"bias": 1.0, "w": {"id": str(w), "odd": w % 2 == 1}} for w in words.tolist()])
        y.append([["O", "PER", "LOC"][state] for state in states])
    return X, y


X, y = make_data(0)
X_test, y_test = make_data(1)


def assert_same_marginals(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours == [pytest.approx(token, abs=tolerance) for token in theirs]


def test_it_has_the_peers_parameters_in_order_and_its_attributes():
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(cls).parameters.values()]
        for cls in (CRF, sklearn_crfsuite.CRF)
    )
    assert ours == [*theirs, ("beta", 1.0), ("cost", None)]
    assert len(FITTED) == 8 and all(getattr(CRF(), name) is None for name in FITTED)
    crf = CRF().fit(X, y)
    assert all(getattr(crf, name) is not None for name in FITTED)
    with pytest.raises(NotFittedError):
        clone(crf).predict(X)


@pytest.mark.parametrize("penalty", [{}, {"c1": 0.3, "c2": 0.1}, {"c1": 1, "c2": 0}], ids=str)
def test_it_reaches_the_peers_model(penalty):
    ours, peer = (cls(**penalty, **ALL_PAIRS).fit(X, y) for cls in (CRF, sklearn_crfsuite.CRF))
    assert ours.classes_ == peer.classes_
    losses = [crf.training_log_.last_iteration["loss"] for crf in (ours, peer)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert_same_marginals(ours.predict_marginals(X_test), peer.predict_marginals(X_test), 0.01)
    assert ours.score(X_test, y_test) == pytest.approx(peer.score(X_test, y_test), abs=0.01)
    if penalty.get("c2") != 0:  # Otherwise the weights are not unique.
        for name in "state_features_", "transition_features_":
            found, expected = getattr(ours, name), getattr(peer, name)
            assert all(abs(found.get(k, 0) - expected.get(k, 0)) < 0.05 for k in found | expected)


@pytest.mark.parametrize(
    "options",
    [
        {"c1": 0, "c2": 0},
        {"algorithm": "l2sgd", "calibration_eta": 0.2, "period": 5},
        {"algorithm": "lbfgs", "linesearch": "Backtracking", "num_memories": 3, "delta": 1e-4},
        {"algorithm": "ap", "max_iterations": 10},
        {"algorithm": "pa", "c": 0.1},
        {"algorithm": "pa", "pa_type": 0},
        {"algorithm": "arow", "variance": 0.5},
    ],
    ids=str,
)
def test_every_algorithm_tags_as_well_and_has_crfsuites_marginals(options):
    ours, peer = (cls(**options).fit(X, y) for cls in (CRF, sklearn_crfsuite.CRF))
    assert ours.score(X_test, y_test) > peer.score(X_test, y_test) - 0.04
    x = max(X_test, key=len)
    assert ours.tagger_.tag(x) == ours.predict_single(x)
    expected = [{k: ours.tagger_.marginal(k, t) for k in ours.classes_} for t in range(len(x))]
    assert_same_marginals([ours.predict_marginals_single(x)], [expected], 1e-6)


@pytest.mark.parametrize("options", [{"beta": 3, "cost": {"PER": {"O": 2}}}, {"beta": np.inf}])
def test_beta_and_cost_reach_the_tagger(options):
    tagger = ChainSoftmaxMarginTagger(C=0.5, fit_intercept=False, **options).fit(X, y)
    crf = CRF(**options).fit(X, y)
    assert crf.estimator_.objective_ == pytest.approx(tagger.objective_, rel=2e-3)
    assert sum(crf.predict_marginals_single(X[0])[0].values()) == pytest.approx(1)


@pytest.mark.parametrize("min_freq", [2, 4.5, 10**6])
def test_min_freq_keeps_the_features_that_the_peer_keeps(min_freq):
    ours, peer = (cls(min_freq=min_freq).fit(X, y) for cls in (CRF, sklearn_crfsuite.CRF))
    assert set(ours.attributes_) == set(peer.attributes_) < set(CRF().fit(X, y).attributes_)
    assert list(pickle.loads(pickle.dumps(ours)).predict(X)) == list(ours.predict(X))


def test_min_freq_counts_occurrences_and_keeps_vectors():
    X = [[{"bias": 1, "x": x, "v": [0.1], f"rare{i}": 9}] for i, x in enumerate([-1, -5] * 3)]
    y = [["A"], ["B"]] * 3
    crf = CRF(min_freq=2, c2=0.01).fit(iter(X), iter(y))
    assert crf.attributes_ == ["bias", "x", "v:0"] and list(crf.predict(X)) == y


def test_held_out_data_is_scored_and_changes_nothing(capsys):
    crf = CRF(verbose=True).fit(X, y, X_dev=X_test, y_dev=y_test)
    assert crf.state_features_ == CRF().fit(X, y).state_features_
    peer = sklearn_crfsuite.CRF(**ALL_PAIRS).fit(X, y, X_test, y_test)
    found, expected = (model.training_log_.last_iteration for model in (crf, peer))
    for name in found.keys() - {"num", "loss", "scores"}:
        assert found[name] == pytest.approx(expected[name], abs=0.02)
    assert f"avg_f1={found['avg_f1']:.3f}" in capsys.readouterr().out


def test_model_filename_is_read_and_written_as_by_the_peer(tmp_path):
    for writer, reader in (CRF, sklearn_crfsuite.CRF), (sklearn_crfsuite.CRF, CRF):
        path = tmp_path / writer.__module__
        written = writer(c1=0.1, model_filename=str(path)).fit(X, y)
        read = reader(model_filename=str(path))
        assert read.classes_ == written.classes_
        assert sorted(read.attributes_) == sorted(written.attributes_)  # Ours are always sorted.
        assert read.num_attributes_ == written.num_attributes_
        assert written.size_ == path.stat().st_size == pytest.approx(read.size_, abs=8)
        assert read.state_features_ == pytest.approx(written.state_features_, abs=1e-6)
        assert read.transition_features_ == pytest.approx(written.transition_features_, abs=1e-6)
        assert list(read.predict(X_test)) == list(written.predict(X_test))
        assert_same_marginals(read.predict_marginals(X), written.predict_marginals(X), 1e-6)


def test_it_survives_saving_and_export(tmp_path):
    crf = CRF(c1=0.1).fit(X, y, X_test, y_test)
    peer = crf.tagger_
    saved = skops.io.dumps(crf)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for twin in loaded, pickle.loads(pickle.dumps(crf)), copy.deepcopy(crf):
        assert all(getattr(twin, n) == getattr(crf, n) for n in FITTED if n != "tagger_")
    write_crfsuite(crf, tmp_path / "model")
    assert list(read_crfsuite(tmp_path / "model").predict(X)) == list(crf.predict(X))
    del crf
    gc.collect()
    assert peer.tag(X[0]) == loaded.predict_single(X[0])


def test_empty_sequences_and_integer_labels():
    crf = CRF(algorithm="ap").fit([[["a"], ["b"]], []], [[10, 9], []])
    assert crf.classes_ == [10, 9] and crf.predict_single([]) == []
    assert crf.predict_marginals_single([]) == []
    (token,) = crf.predict_marginals_single([["a"]])
    assert token[10] > token[9]


@pytest.mark.parametrize(
    "options, arguments, message",
    [
        ({"algorithm": "adam"}, (X, y), "algorithm must be one of"),
        ({"c1": -1}, (X, y), "c1 must be"),
        ({"c2": np.nan}, (X, y), "c2 must be"),
        ({"max_iterations": -1}, (X, y), "max_iterations must be"),
        ({"min_freq": 2}, (X, y[1:]), "60 sequences, but y has 59"),
        ({"min_freq": 2}, ([], []), "nothing to learn from"),
        ({"min_freq": 2}, (np.ones((1, 2, 3)), [["A", "B"]]), "min_freq needs .* feature dicts"),
        ({}, (X, y, X), "X_dev and y_dev"),
        ({}, (X, y, X, y[1:]), "59"),
    ],
)
def test_a_refused_fit_keeps_the_model(options, arguments, message):
    crf = CRF().fit(X_test, y_test)
    before = crf.state_features_
    with pytest.raises(ValueError, match=message):
        crf.set_params(**options).fit(*arguments)
    assert crf.state_features_ == before
    assert crf.set_params(**CRF().get_params()).fit(X, y).state_features_ != before


def test_max_iterations_cuts_a_fit_short_without_a_warning():
    assert len(CRF(max_iterations=1).fit(X, y).training_log_.iterations) == 1


@pytest.mark.parametrize(("c1", "c2"), [(0.1, 0.1), (1, 0.001)])
def test_with_c1_a_large_corpus_takes_fewer_passes_to_a_lower_objective(c1, c2):
    rng = np.random.default_rng(0)
    words = (3000 ** rng.random((1000, 20, 6))).astype(int)
    tags = np.where(rng.random((1000, 20)) < 0.9, words[..., 0], words[..., 1]) % 4
    tokens = np.char.add(list("abcdef"), words.astype(str)).tolist()
    options = {"c1": c1, "c2": c2, "max_iterations": 50}
    ours, theirs = (
        library.CRF(**options).fit(tokens, tags.astype(str).tolist()).training_log_
        for library in (compat, sklearn_crfsuite)
    )
    assert len(ours.iterations) <= 25 < len(theirs.iterations)
    assert ours.last_iteration["loss"] <= theirs.last_iteration["loss"]


def test_searches_score_as_the_peer_does():
    scores = []
    for library in compat, sklearn_crfsuite:
        scorer = make_scorer(library.metrics.flat_f1_score, average="weighted", labels=["PER"])
        crf = library.CRF(max_iterations=100, **ALL_PAIRS)
        space = {"c1": scipy.stats.expon(scale=0.5), "c2": scipy.stats.expon(scale=0.05)}
        searches = (
            RandomizedSearchCV(crf, space, n_iter=2, cv=2, scoring=scorer, random_state=0),
            GridSearchCV(crf, {"c2": [0.1, 100]}, cv=2, scoring=library.scorers.flat_accuracy),
        )
        data = X + X_test, y + y_test  # enough that a tie at one token does not show
        scores.append([search.fit(*data).cv_results_["mean_test_score"] for search in searches])
    np.testing.assert_allclose(*scores, atol=0.02)
    assert list(map(len, cross_val_predict(CRF(), X, y, cv=2))) == list(map(len, y))


@pytest.mark.parametrize("name", compat.metrics.__all__)
def test_the_metrics_are_the_peers(name):
    options = {"labels": ["PER", "LOC"]} if "accuracy" not in name else {}
    options |= {"average": "macro"} if options and "score" in name else {}
    options |= {"beta": 2} if "fbeta" in name else {}
    predicted = CRF().fit(X, y).predict(X_test)
    found, expected = (
        getattr(library.metrics, name)(y_test, predicted, **options)
        for library in (compat, sklearn_crfsuite)
    )
    assert found == pytest.approx(expected)


def entities(data_dir):
    sentences, tags = read_conll(data_dir / "conll2003" / "eng.train")
    X = [
        [
            {"bias": 1.0, "lower": word.lower(), "end": word[-3:], "title": word.istitle()}
            | ({"-1:lower": words[i - 1].lower()} if i else {"BOS": True})
            for i, word in enumerate(words)
        ]
        for words in sentences[:1000]
    ]
    return X, convert_tags(tags[:1000], "iob2")


def addresses(data_dir):
    root = ElementTree.parse(data_dir / "addresses" / "labeled.xml").getroot()[::5]
    X = [usaddress.tokens2features([part.text for part in address]) for address in root]
    return X, [[part.tag for part in address] for address in root]


@pytest.mark.parametrize("load", [entities, addresses])
def test_real_data_gets_the_peers_tags(load, data_dir):
    X, y = load(data_dir)
    found, expected = (
        np.concatenate(cls(c1=0.1, c2=0.1, **ALL_PAIRS).fit(X[::2], y[::2]).predict(X[1::2]))
        for cls in (CRF, sklearn_crfsuite.CRF)
    )
    assert np.mean(found == expected) > 0.995


@pytest.mark.parametrize("options", [{}, {"c1": 1}, {"min_freq": 2}, {"algorithm": "ap"}], ids=str)
def test_a_pickle_holds_only_the_names_of_features_with_weights(options):
    planted = [{"bias": 1.0, "Smithers": False, "card": "4417"}, {"bias": 1.0, "has": "Zoster"}]
    crf = CRF(**options).fit([*X, planted], [*y, ["O", "O"]], [[{"dev": "Quigley"}]], [["Quux"]])
    crf.predict_single([{"asked": "Xanadu"}])
    saved = pickle.dumps(crf)
    for word in "Smithers", "card:4417", "has:Zoster", "Quigley", "Quux", "Xanadu":
        assert (word.encode() in saved) == (word in crf.attributes_)
    assert "Smithers" not in crf.attributes_


def test_the_order_of_the_features_tells_nothing_of_the_text():
    forwards, backwards = (CRF().fit(X[::step], y[::step]) for step in (1, -1))
    assert forwards.attributes_ == backwards.attributes_


@pytest.mark.parametrize("algorithm", ["lbfgs", "ap"])
@pytest.mark.parametrize("wrap", [lambda row: {"v": row, "absent": None}, list])
def test_vectors_and_matrices_reach_the_marginals_and_tagger_(algorithm, wrap):
    rows = np.random.default_rng(0).normal(size=(20, 3, 2))
    X = [[wrap(row) for row in x] for x in rows]
    crf = CRF(algorithm=algorithm).fit(X, np.where(rows[..., 1] > 0, "up", "down"))
    peer = crf.tagger_
    found = crf.predict_marginals_single(X[0])
    for _ in range(2):
        expected = [{k: peer.marginal(k, t) for k in crf.classes_} for t in range(3)]
        assert_same_marginals([found], [expected], 1e-6)
        peer.set([dict(zip(crf.attributes_, row)) for row in rows[0]])
