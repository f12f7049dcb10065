"""Features on a chain's transitions, against enumeration and against the graph tagger."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    Template,
    export,
    prune_pipeline,
    runtime,
)
from sksoftmargin._core.schemes import find_spans
from sksoftmargin._estimators.objective import fitted_problem, from_table
from sksoftmargin.features import TokenFeatures
from sksoftmargin.inspection import explain_prediction, top_transition_features
from tests._estimators.enumeration import (
    distribution,
    enumerate_labellings,
    make_data,
    objective,
    random_model,
    set_weights,
    total_loss,
    weights_of,
)

TAGS = "B-A", "I-A", "O"
WORDS = [s.split() for s in ["a b , c d", "b , a", "c", "d a , b , c", "a , , d", "", "c b a"]]


def fields_of(sentences):
    """The label changes just after each comma, which only a transition can know."""
    return [
        ["xy"[(words[:t].count(",") + (words[0] < "c")) % 2] for t in range(len(words))]
        for words in sentences
    ]


FIELDS = fields_of(WORDS)
MANY = np.random.default_rng(0).choice(list("abcd,,"), (60, 9)).tolist()


def tagger(chosen=(0, 2), **parameters):
    return ChainSoftmaxMarginTagger(transition_features=chosen, random_state=0, **parameters)


def data(**options):
    """Return sequences in which some tokens agree in the chosen columns, and some lack them."""
    X, y = make_data("tagger", **options)
    return [np.round(x / 1.5) * 0.7 for x in X], y


def dicts(sentences=WORDS):
    return [
        [
            {"word": word, "previous": {"word": before}, "wordy": 0.5, "vector": [len(word), t / 4]}
            for t, (word, before) in enumerate(zip(words, ["^", *words]))
        ]
        for words in sentences
    ]


def assert_same_scores(model, other, X):
    assert_allclose(*(np.vstack(each.predict_proba(X)) for each in (model, other)), atol=1e-12)


@pytest.mark.parametrize("n_hidden_states", [1, 2])
@pytest.mark.parametrize("constraints", [None, "bio"])
def test_every_prediction_equals_enumeration(constraints, n_hidden_states):
    parameters = {"constraints": constraints, "n_hidden_states": n_hidden_states, "beta": 0.7}
    model = random_model("tagger", 3, labels=TAGS, transition_features=[2, 0], **parameters)
    X = [np.empty((0, 3)), *data(seed=1, n=6)[0]]
    methods = "predict", "predict_proba", "decision_function", "predict_pairwise_proba"
    results = [getattr(model, name)(X) for name in methods]
    results += model.predict_nbest(X, 4), model.predict_spans(X, min_probability=0)
    results.append(model.set_params(decoder="min_cost").predict(X))
    for x, best, marginals, highest, pairwise, nbest, spans, safest in list(zip(X, *results))[1:]:
        of = enumerate_labellings(model, x)
        if constraints:
            before = np.c_[np.full(len(of.codes), 2), of.codes[:, :-1]]
            of = of.where(~((before == 2) & (of.codes == 1)).any(axis=1))
        p, has = distribution(of.scores, 0.7), of.indicators()
        tags = model.classes_[of.codes].tolist()
        assert best == tags[of.scores.argmax()]
        assert_allclose(marginals, of.marginals(p), atol=1e-12)
        assert_allclose(highest, np.where(has, of.scores[:, None, None], -np.inf).max(axis=0))
        assert_allclose(pairwise, np.einsum("l,lti,ltj->tij", p, has[:, :-1], has[:, 1:]))
        ranked = {}
        for index in np.argsort(-of.scores):
            ranked.setdefault(tuple(tags[index]), of.scores[index])
        assert [tuple(labels) for labels, _ in nbest] == list(ranked)[:4]
        assert_allclose([score for _, score in nbest], list(ranked.values())[:4])
        found = list(map(find_spans, tags))
        for *span, probability in spans:
            assert_allclose(probability, p @ [tuple(span) in each for each in found])
        assert safest == tags[(has * marginals).sum(axis=(1, 2)).argmax()]
        explanation = explain_prediction(model, [x], y=best)
        assert_allclose(explanation.score, of.scores.max())


@pytest.mark.parametrize("loss", ["softmax_margin", "max_margin", "jensen_risk", "risk"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_losses_and_gradients_equal_enumeration(loss, form):
    X, y = data()
    model = random_model("tagger", 0, transition_features=[0, 2], loss=loss, beta=2)
    value, gradient = total_loss(model, X, y)
    problem, table = fitted_problem(model, list(map(form, X)), y, None)
    evaluation = problem.evaluate(table, problem.beta)
    model.model_ = from_table(model, model.model_, problem, evaluation.gradient)
    assert_allclose(evaluation.loss, value)
    assert_allclose(weights_of(model), gradient, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"solver": "dual", "beta": 0.1},
        {"solver": "dual", "beta": 3, "l1_ratio": 0.5},
        {"solver": "newton"},
        {"solver": "lbfgs"},
        {"solver": "online", "tol": 0.05},
        {"beta": np.inf, "C": 0.3},
    ],
    ids=str,
)
def test_it_reaches_the_graph_taggers_optimum(parameters):
    X, y = data()
    graphs = []
    for x in X:
        t = np.arange(len(x))
        steps = Template(np.c_[t[:-1], t[1:]], np.c_[np.ones(len(x)), x[:, [0, 2]]][1:])
        graphs.append(FactorGraph(x, {"next": steps, "start": [[0]], "end": [[t[-1]]]}))
    model = tagger(**{"tol": 1e-7} | parameters).fit(list(map(sp.csr_array, X)), y)
    graph = GraphSoftmaxMarginTagger(**parameters | {"solver": "auto", "tol": 1e-8}).fit(graphs, y)
    assert_allclose(model.objective_, objective(model, X, y), rtol=1e-10)
    assert model.objective_ - model.dual_gap_ <= graph.objective_ * (1 + 1e-12)
    assert_allclose(model.objective_, graph.objective_, rtol=2 * model.tol)
    if model.tol < 1e-6:
        assert_allclose(model.transition_coef_, graph.template_tables_["next"][1:], atol=5e-3)


@pytest.mark.parametrize(
    ("chosen", "names"),
    [
        ("word", ["word:,", "word:a", "word:b", "word:c", "word:d"]),
        (["previous:word:,", "wordy"], ["previous:word:,", "wordy"]),
        (("vector", np.int64(0), 0), ["previous:word:,", "vector:0", "vector:1"]),
        ([], []),
        (None, []),
    ],
)
def test_choosing_from_dicts(chosen, names):
    model = tagger(chosen).fit(dicts(), FIELDS)
    assert model.feature_names_in_[model.transition_features_].tolist() == names
    assert model.transition_coef_.shape == (len(names), 2, 2)


def pipeline(**parameters):
    features = TokenFeatures(templates=["word[0]", "word[-1]", "word[-1]|word[0]"])
    return make_pipeline(features, tagger(["word[-01]"], **parameters))


def test_a_template_learns_what_nodes_cannot():
    model = pipeline(C=10).fit(MANY, fields_of(MANY))
    names = model[0].get_feature_names_out()[model[-1].transition_features_]
    assert {name.partition("=")[0] for name in names} == {"word[-1]"}
    words = ["a", ",", "b", ",", "a", ",", "b", ",", "a", ",", "b"]
    assert "".join(model.predict([words])[0]) == "yyxxyyxxyyx"
    top = {each[:3] for each in top_transition_features(model, 2)}
    assert top == {("word[-1]=,", "x", "y"), ("word[-1]=,", "y", "x")}
    terms = explain_prediction(model, [words]).contributions
    assert "<after y> word[-1]=," in [term.feature for term in terms if term.position == 2]


@pytest.mark.parametrize("threshold", [0, 0.3])
@pytest.mark.parametrize("form", ["words", "dicts", "matrices"])
def test_pruning_saving_and_the_runtime(form, threshold, tmp_path):
    X, model = dicts(), tagger(["previous", "vector"], l1_ratio=1, C=3)
    if form == "words":
        X, model = WORDS, pipeline(l1_ratio=1, C=3)
    elif form == "matrices":
        X = [
            x.toarray()
            for x in TokenFeatures(templates=["word[0]", "word[-1]"]).fit_transform(WORDS)
        ]
        model.set_params(transition_features=range(3, X[0].shape[1]))
    model.fit(X, FIELDS)
    pruned = prune_pipeline(model, threshold)
    last, pruned_last = (each[-1] if form == "words" else each for each in (model, pruned))
    assert 0 < len(pruned_last.transition_coef_) < len(last.transition_coef_)
    for weights in last.coef_, last.transition_coef_:
        weights[np.abs(weights) <= threshold] = 0.0
    assert top_transition_features(pruned, None) == top_transition_features(model, None)
    saved = skops.io.dumps(pruned)
    copies = [skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))]
    for each in model, pruned:
        export.save(each, tmp_path / "model", dtype="float64")
        copies += runtime.load(tmp_path / "model"), pickle.loads(pickle.dumps(each))
    for other in copies:
        assert_same_scores(model, other, X)
        assert list(other.predict(X)) == list(model.predict(X))
    pruned_last.partial_fit(pruned[0].transform(X) if form == "words" else X, FIELDS)


@pytest.mark.parametrize("loss", ["softmax_margin", "perceptron"])
def test_a_stream_may_bring_new_features(loss):
    chosen, batches = ["word", "vector"], [slice(2, 3), slice(1, 2), slice(0, 7)]
    X = dicts()
    growing, fixed = tagger(chosen, loss=loss), tagger(chosen, loss=loss)
    for batch in batches:
        growing.partial_fit(X[batch], FIELDS[batch], classes=["x", "y"])
    for batch in batches:
        fixed.partial_fit(growing.vocabulary_.encode(X[batch]), FIELDS[batch], classes=["x", "y"])
    assert_array_equal(growing.transition_features_, fixed.transition_features_)
    assert len(growing.transition_features_) == 7 and growing.transition_coef_.any()
    assert_allclose(weights_of(growing), weights_of(fixed), atol=1e-12)


def test_warm_starts_follow_the_choice_and_the_vocabulary():
    X, model = dicts(), tagger(None, warm_start=True, tol=1e-6, solver="dual")
    for chosen, stop in (None, 2), (["word", "vector"], 2), (["word", "vector"], 7), ("vector", 7):
        model.set_params(transition_features=chosen).fit(X[:stop], FIELDS[:stop])
        cold = clone(model).fit(X[:stop], FIELDS[:stop])
        assert_allclose(model.objective_, cold.objective_, rtol=2e-6)
        # The last proof may stem from a mean of the dual variables, which is not kept.
        first_gap = model.fit(X[:stop], FIELDS[:stop]).history_["dual_gap"][0]
        assert first_gap < 2 * model.tol * model.objective_


def test_search_calibration_and_early_stopping():
    X, y, name = MANY, fields_of(MANY), "chainsoftmaxmargintagger__"
    grid = {f"{name}transition_features": [None, ["word[-1]"]], f"{name}C": [1, 10]}
    search = SoftmaxMarginSearchCV(pipeline(), grid, cv=KFold(3)).fit(X, y)
    assert search.best_params_[f"{name}transition_features"] == ["word[-1]"]
    assert_allclose(search.best_score_, cross_val_score(search.best_estimator_, X, y, cv=3).mean())
    calibrated = CalibratedTagger(pipeline(beta=np.inf), cv=3).fit(X, y)
    twin = copy.deepcopy(calibrated.estimator_)
    twin[-1]._beta = 1 / calibrated.temperature_
    assert_same_scores(calibrated, twin, WORDS)
    assert pipeline(C=10, early_stopping=True).fit(X, y)[-1].transition_coef_.any()


@pytest.mark.parametrize("X", [[], [[]], [[], []]])
def test_no_tokens(X):
    model = random_model("tagger", 0, labels=TAGS, transition_features=[0, 2])
    assert list(model.predict(X)) == list(model.predict_spans(X)) == X
    assert len(model.predict_nbest(X, 2)) == len(model.decision_function(X)) == len(X)


def test_a_step_holds_only_the_features_of_its_sequence():
    X = [[{"word": str(n)}, {"word": str(n + 1)}, {"word": str(n + 1)}] for n in range(100)]
    model = tagger("word").partial_fit(X, [["x", "y", "y"]] * 100)
    scorer = fitted_problem(model, X, [["x", "y", "y"]] * 100, None)[0].examples.scorer
    direction = scorer.new_direction()
    assert len(model.transition_coef_) == 101 and scorer.most_parts == (3, 4)
    assert len(direction.sparse.values) + len(direction.tail) + len(direction.pairs.values) < 15


@pytest.mark.parametrize(
    ("chosen", "error", "message"),
    [
        (["wor"], ValueError, "names 'wor', which is no key.*'previous', 'word'"),
        ([99], ValueError, "the column 99"),
        ([-1], ValueError, "the column -1"),
        ([True, False], TypeError, "has True"),
        ([0.5], TypeError, "has 0.5"),
        (iter([0]), TypeError, "must be None, or a list"),
    ],
)
def test_refuses_a_bad_choice(chosen, error, message):
    model = tagger(chosen)
    with pytest.raises(error, match=message):
        model.fit(dicts(), FIELDS)
    assert not hasattr(model, "transition_features_")


def test_refuses_names_without_names_and_edited_arrays():
    X, y = data()
    with pytest.raises(ValueError, match="have no names"):
        tagger(["word"]).fit(X, y)
    model = tagger().fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        set_weights(model, np.append(weights_of(model)[:-1], np.nan)).predict(X)
    model.transition_coef_ = np.zeros((1, 3, 3))
    with pytest.raises(ValueError, match="transition_coef_ has shape"):
        model.predict(X)
    model.transition_features_ = np.array([3])
    with pytest.raises(ValueError, match="must be columns of X"):
        model.predict(X)
