"""The tagger with durations, against the enumeration of its labellings."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    TableTagger,
    export,
    runtime,
)
from sksoftmargin._core.schemes import find_all_spans
from sksoftmargin.costs import EntityErrors
from sksoftmargin.distributed._fit import _check_supported
from sksoftmargin.features import Tokenwise
from sksoftmargin.inspection import explain_prediction

BOUNDS = {"a": (2, 3), "b": (3, None)}
GRAMMAR = {"a": ["a", "b", "c"], "b": ["b", "c"], "c": ["a", "b", "c"]}
Y = [list(each) for each in ("abbbc", "caabbb", "bcaaa", "aaacb", "c", "ccaacb")]
X = [np.random.default_rng(n).normal(size=(len(y), 2)) for n, y in enumerate(Y)]
SETTINGS = {"durations": BOUNDS, "constraints": GRAMMAR, "random_state": 0}


def runs_of(labels):
    return [(label, len(list(run))) for label, run in itertools.groupby(labels)]


def keeps_to(bounds, labels):
    runs = runs_of(labels)
    for position, (label, length) in enumerate(runs):
        least, most = bounds.get(label, (1, None))
        if length > (most or np.inf) or (length < least and 0 < position < len(runs) - 1):
            return False
    return True


def enumerate_scores(model, x):
    """Return all allowed labellings, as indices, and their scores by the public attributes."""
    names, nodes = model.classes_.tolist(), x @ model.coef_.T + model.intercept_
    labellings, scores = [], []
    for path in itertools.product(range(len(names)), repeat=len(x)):
        labels = [names[k] for k in path]
        grammar = model.constraints or dict.fromkeys(names, names)
        if keeps_to(model.durations, labels) and all(
            after in grammar[before] for before, after in itertools.pairwise(labels)
        ):
            score = nodes[range(len(x)), path].sum() + model.transition_[path[:-1], path[1:]].sum()
            score += sum(model.duration_[k][:length][-1] for k, length in runs_of(path))
            labellings.append(path)
            scores.append(score + model.start_[path[0]] + model.end_[path[-1]])
    return np.array(labellings), np.array(scores)


def with_random_weights(model):
    rng = np.random.default_rng(0)
    for name in "coef_", "transition_", "start_", "end_", "duration_":
        setattr(model, name, rng.normal(size=getattr(model, name).shape))
    return model


@pytest.fixture(scope="module")
def fitted():
    return ChainSoftmaxMarginTagger(beta=0.7, **SETTINGS).fit(X, Y)


@pytest.fixture
def model(fitted):
    return with_random_weights(copy.deepcopy(fitted))


def saved(model, tmp_path):
    export.save(model, tmp_path / "model", dtype="float64")
    return runtime.load(tmp_path / "model")


def recordings(n, seed=0):
    """Pulses of 8 to 12 rows between pauses of any length, seen through noise."""
    rng, y = np.random.default_rng(seed), []
    for _ in range(n):
        sizes = np.column_stack([rng.geometric(0.1, 4), rng.integers(8, 13, 4)]).ravel()
        y.append(np.repeat(["off", "on"] * 4, sizes)[: -rng.integers(1, 8)].tolist())
    return [rng.normal(np.equal(each, "on"), 1.0)[:, np.newaxis] for each in y], y


@pytest.mark.parametrize("allowed", [None, [None, {"a", "b"}, None, None, "c", None]])
def test_every_prediction_matches_enumeration(model, allowed, tmp_path):
    labellings, scores = enumerate_scores(model, X[1])
    if allowed:
        fits = (labellings[:, 1] < 2) & (labellings[:, 4] == 2)
        labellings, scores = labellings[fits], scores[fits]
    order, masses = np.argsort(-scores), softmax(0.7 * scores)
    marks, ranked = np.eye(3)[labellings], model.classes_[labellings[order]].tolist()
    given = [X[4], X[1][:0], X[1]], allowed and [[None], [], allowed]

    for each in model, pickle.loads(pickle.dumps(model)), saved(model, tmp_path):
        assert each.predict(*given)[2] == ranked[0]
        assert_allclose(each.predict_proba(*given)[2], np.tensordot(masses, marks, 1), atol=1e-13)
    through = np.where(marks, scores[:, np.newaxis, np.newaxis], -np.inf).max(axis=0)
    assert_allclose(model.decision_function(*given)[2], through)
    pairs = np.einsum("l,lti,ltj->tij", masses, marks[:, :-1], marks[:, 1:])
    assert_allclose(model.predict_pairwise_proba(*given)[2], pairs, atol=1e-13)
    for n in 5, 1000:
        labels, values = zip(*model.predict_nbest(given[0], n, given[1])[2])
        assert list(labels) == ranked[:n]
        assert_allclose(values, scores[order][:n])

    model.set_params(decoder="min_cost")
    expected = np.einsum("tk,ltk->l", np.tensordot(masses, marks, 1), marks)
    for each in model, saved(model, tmp_path):
        assert each.predict(*given)[2] == model.classes_[labellings[expected.argmax()]].tolist()


def test_scores_of_given_labellings_match_enumeration(model):
    labellings, scores = enumerate_scores(model, X[1])
    y = model.classes_[labellings].tolist()
    logs = model.labelling_log_proba([X[1]] * (len(y) + 1), [*y, list("cacccc")])
    assert_allclose(logs, [*(0.7 * scores - logsumexp(0.7 * scores)), -np.inf])
    for labels, score in list(zip(y, scores))[::9]:
        assert_allclose(explain_prediction(model, X, 1, y=labels).score, score)
    loss = logsumexp(0.7 * (scores + (labellings != labellings[7]).sum(axis=1))) / 0.7 - scores[7]
    assert_allclose(model.example_losses([X[1]], [y[7]]), loss)


@pytest.mark.parametrize(("tags", "scheme"), [("abO", "runs"), (("B-x", "I-x", "O"), None)])
def test_probabilities_of_spans_match_enumeration(tags, scheme, tmp_path):
    y = [[tags["abc".index(label)] for label in each] for each in Y]
    bounds = {tags[0]: (2, 3), tags[1]: (3, None)}
    model = with_random_weights(ChainSoftmaxMarginTagger(durations=bounds).fit(X, y))
    for each in model, saved(model, tmp_path):
        for x, found in zip(X[:2], each.predict_spans(X[:2], min_probability=0, scheme=scheme)):
            (labellings, scores), expected = enumerate_scores(model, x), {}
            spans = find_all_spans(model.classes_[labellings].tolist(), "y", scheme)
            for own, mass in zip(spans, softmax(scores)):
                expected |= {span: expected.get(span, 0) + mass for span in own}
            assert {span[:3]: span.probability for span in found} == pytest.approx(expected)


def test_a_long_sequence_agrees_with_the_runtime(model, tmp_path):
    x = [20 * np.random.default_rng(0).normal(size=(1500, 2))]
    loaded, (labels,) = saved(model, tmp_path), model.predict(x)
    assert keeps_to(BOUNDS, labels)
    assert loaded.predict(x) == [labels]
    assert_allclose(loaded.predict_proba(x)[0], model.predict_proba(x)[0], atol=1e-10)


def streamed(model, x, lag, return_proba=False):
    stream = model.stream(lag, return_proba=return_proba)
    results = [*(stream.push(row) for row in x), stream.flush()]
    if return_proba:
        return np.vstack([probabilities for _, probabilities in results])
    return list(itertools.chain.from_iterable(results))


@pytest.mark.parametrize("decoder", ["map", "min_cost"])
def test_a_stream_keeps_to_the_bounds_and_with_a_long_lag_gives_predict(model, decoder, tmp_path):
    sequences = 2 * np.random.default_rng(1).normal(size=(4, 40, 2))
    for each in model.set_params(decoder=decoder), saved(model, tmp_path):
        for x in sequences:
            assert streamed(each, x, 40) == model.predict([x])[0]
            assert_allclose(streamed(each, x, 40, True), model.predict_proba([x])[0], atol=1e-12)
            for labels in (streamed(each, x, lag) for lag in (0, 1, 4)):
                assert keeps_to(BOUNDS, labels)
                assert ("b", "a") not in itertools.pairwise(labels)


@pytest.mark.parametrize("lag", [0, 2])
def test_a_stream_decides_each_row_from_its_prefix(model, lag):
    model.end_, n_compared = np.zeros(3), 0
    for x in 2 * np.random.default_rng(2).normal(size=(8, 5, 2)):
        prefixes = [x[: t + lag + 1] for t in range(5)]
        expected = [table[t] for t, table in enumerate(model.predict_proba(prefixes))]
        assert_allclose(streamed(model, x, lag, True), expected, atol=1e-12)
        labels = [each[t] for t, each in enumerate(model.predict(prefixes))]
        if model.labelling_log_proba([x], [labels]) > -np.inf:
            assert streamed(model, x, lag) == labels
            n_compared += 1
    assert n_compared


def design(model):
    """Return each sequence's features and costs of all labellings, less those of its own."""
    probe, names = copy.deepcopy(model), ("coef_", "transition_", "duration_")
    columns = []
    for name in names:
        for index in np.ndindex(getattr(model, name).shape):
            for each in names:
                setattr(probe, each, np.zeros(getattr(model, each).shape))
            if name != "duration_":
                getattr(probe, name)[index] = 1.0
            elif index[0] < 2:  # "c" has no durations. The manual gives this step.
                probe.duration_[index[0], index[1] :] = 2 / np.sqrt(index[1] + 4)
            columns.append([enumerate_scores(probe, x)[1] for x in X[:4:2]])
    for x, y, own in zip(X[:4:2], Y[:4:2], zip(*columns)):
        costs = (model.classes_[enumerate_scores(model, x)[0]] != y).sum(axis=1)
        features = np.transpose(own)
        yield features - features[costs.argmin()], costs


@pytest.fixture(scope="module")
def small_problem():
    model = ChainSoftmaxMarginTagger(fit_intercept=False, tol=1e-6, **SETTINGS)
    return model, list(design(model.fit(X[:4:2], Y[:4:2])))


@pytest.mark.parametrize(
    ("beta", "solver"), [(0.05, "auto"), (1, "lbfgs"), (1, "dual"), (50, "auto"), (np.inf, "auto")]
)
def test_the_fit_is_optimal_and_certified(small_problem, beta, solver):
    model, examples = small_problem
    model = clone(model).set_params(beta=beta, solver=solver).fit(X[:4:2], Y[:4:2])

    def losses(w):
        rows = [features @ w + costs for features, costs in examples]
        return [logsumexp(beta * row) / beta if beta < np.inf else row for row in rows]

    # The last two variables are bounds on the losses.
    best = minimize(
        lambda v: v[:-2] @ v[:-2] / 2 + v[-2:].sum(),
        np.zeros(examples[0][0].shape[1] + 2),
        constraints={
            "type": "ineq",
            "fun": lambda v: np.hstack([a - b for a, b in zip(v[-2:], losses(v[:-2]))]),
        },
        tol=1e-10,
    ).fun
    assert model.objective_ - model.dual_gap_ - 1e-7 <= best <= model.objective_ + 1e-7
    assert model.dual_gap_ <= 1e-5 * best
    assert not model.duration_[2].any()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("cacccc", r"y at sequence 1, token 2, which is \['c'\]. A run of 'a' lasts 2 to 3 tokens"),
        ("aaaacc", r"sequence 1, token 3, which is \['a'\]"),
        (["c", "b", None, "c", None, None], r"sequence 1, token 3.* 'b' lasts 3 or more"),
    ],
)
def test_labels_that_break_the_bounds_are_refused_by_place(fitted, labels, message):
    y = [Y[0], list(labels)]
    with pytest.raises(ValueError, match=message):
        clone(fitted).fit(X[:2], y)
    with pytest.raises(ValueError, match=message.replace("y at", "allowed at")):
        fitted.predict(X[:2], allowed=y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": "yes"}, "durations must be None, 'auto' or"),
        ({"durations": {"a": 3}}, r"durations\['a'\] must be \(least, most\)"),
        ({"durations": {"a": (0, 3)}}, r"durations\['a'\]\[0\] must be an integer"),
        ({"durations": {"a": (4, 3)}}, "least <= most"),
        ({"durations": {1: (1, 3)}}, "durations names the label 1"),
        ({"n_hidden_states": 2}, "durations cannot be combined with hidden states"),
        ({"transition_features": [0]}, "durations cannot be combined with transition_features"),
        ({"loss": "risk"}, "durations cannot be combined with loss='risk'"),
        ({"solver": "newton"}, "durations cannot be combined with solver='newton'"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ChainSoftmaxMarginTagger(**{"durations": "auto"} | options).fit(X, Y)


def test_other_pairings_are_refused(model, tmp_path):
    tagger = ChainSoftmaxMarginTagger(durations="auto", cost=EntityErrors(), constraints="bio")
    with pytest.raises(ValueError, match="durations cannot be combined with EntityErrors"):
        tagger.fit([[["a"], ["b"]]], [["O", "B-x"]])
    with pytest.raises(ValueError, match="fit_sharded does not support durations"):
        _check_supported(model)
    with pytest.raises(ValueError, match="CRFsuite has no durations"):
        export.write_crfsuite(model, tmp_path / "model")
    with pytest.raises(ValueError, match="durations cannot be turned on or off"):
        model.set_params(durations=None).partial_fit(X, Y)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("duration_", np.zeros((2, 3)), r"duration_ has shape \(2, 3\)"),
        ("duration_", np.full((3, 3), np.nan), "duration_ holds NaN"),
        ("duration_bounds_", [[3, 2]] * 3, "duration_bounds_ must hold"),
    ],
)
def test_assigned_arrays_are_checked(model, name, value, message):
    setattr(model, name, value)
    with pytest.raises(ValueError, match=message):
        model.predict(X)


def test_auto_bounds_what_has_a_usual_length_and_beats_the_plain_chain():
    (X, y), test = recordings(30), recordings(200, seed=1)
    model = ChainSoftmaxMarginTagger(durations="auto", random_state=0).fit(X, y)
    off, on = model.duration_bounds_
    assert_array_equal(off, [1, np.inf])
    assert 4 <= on[0] < 8
    assert 12 < on[1] <= 24
    assert np.isfinite(model.labelling_log_proba(*test)).all()
    assert model.score(*test) > clone(model).set_params(durations=None).fit(X, y).score(*test)
    assert_array_equal(clone(model).fit(X[:2], y[:2]).duration_bounds_, [[1, np.inf]] * 2)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "perceptron"},
        {"loss": "mira"},
        {"loss": "jensen_risk"},
        {"l1_ratio": 0.5, "n_jobs": 2},
        {"early_stopping": True},
        {"durations": {"on": np.array([8.0, 12.0]), "off": (None, np.inf)}},
    ],
    ids=str,
)
def test_other_ways_to_train_learn_and_keep_to_the_bounds(options):
    (X, y), (X_test, y_test) = recordings(12), recordings(20, seed=1)
    model = ChainSoftmaxMarginTagger(durations={"on": (8, 12)}, C=0.1, tol=0.01, random_state=0)
    assert model.set_params(**options).fit(X, y).score(X_test, y_test) > 0.7
    assert all(keeps_to({"on": (8, 12)}, labels) for labels in model.predict(X_test))


def test_a_table_of_one_recording_takes_durations(tmp_path):
    pd = pytest.importorskip("pandas")
    X, y = recordings(8)
    table, y = pd.DataFrame({"energy": 1000 * np.vstack(X)[:, 0]}), np.concatenate(y)
    chain = make_pipeline(Tokenwise(StandardScaler()), ChainSoftmaxMarginTagger(durations="auto"))
    model = TableTagger(chain, group=None).fit(table, y)
    assert model.score(table, y) > 0.8
    assert_array_equal(saved(model, tmp_path).predict(table), model.predict(table))


def test_auto_leaves_very_long_runs_unbounded():
    y = [np.repeat([0, 1] * 12, 300).tolist()]
    model = ChainSoftmaxMarginTagger(durations="auto").partial_fit([np.c_[y[0]]], y)
    assert_array_equal(model.duration_bounds_, [[128, np.inf]] * 2)
    assert model.duration_.shape == (2, 128)


def test_auto_gives_way_to_partial_labels_and_later_batches():
    X, y = recordings(10)
    odd = [np.zeros((5, 1))], [["off", "on", None, "off", "off"]]
    model = ChainSoftmaxMarginTagger(durations="auto", random_state=0)
    assert clone(model).fit(X + odd[0], y + odd[1]).duration_bounds_[1, 0] == 1
    assert model.partial_fit(X, y).partial_fit(X, y).duration_bounds_[1, 0] > 2
    assert np.isfinite(model.partial_fit(*odd).labelling_log_proba(*odd))


def test_partial_labels_give_the_marginal_likelihood():
    y = [[None if t % 2 else label for t, label in enumerate(each)] for each in Y]
    model = ChainSoftmaxMarginTagger(loss="log_likelihood", n_init=2, **SETTINGS).fit(X, y)
    labellings, scores = enumerate_scores(model, X[1])
    fits = (model.classes_[labellings[:, ::2]] == Y[1][::2]).all(axis=1)
    assert_allclose(model.example_losses(X, y)[1], logsumexp(scores) - logsumexp(scores[fits]))
    assert not model.duration_[2].any()


def test_warm_starts_reach_the_cold_optimum_also_when_the_bounds_change():
    warm = ChainSoftmaxMarginTagger(warm_start=True, solver="dual", tol=1e-5, **SETTINGS).fit(X, Y)
    for options in {"C": 2.0}, {"durations": {"a": (1, 3), "b": (3, None)}}, {"durations": None}:
        cold = clone(warm.set_params(**options)).fit(X, Y)
        assert_allclose(warm.fit(X, Y).objective_, cold.objective_, rtol=1e-4)
    assert not hasattr(warm, "duration_")


def test_searches_calibration_and_pruning_keep_the_durations():
    X, y = recordings(9)
    model = ChainSoftmaxMarginTagger(durations="auto", random_state=0)
    search = SoftmaxMarginSearchCV(model, {"beta": [1, np.inf], "C": [0.01, 0.1]}, cv=3)
    assert search.fit(X, y).best_score_ > 0.75
    calibrated = CalibratedTagger(clone(model).set_params(beta=np.inf, C=0.01), cv=3).fit(X, y)
    assert_allclose(calibrated.predict_proba(X)[0].sum(axis=1), 1)
    assert calibrated.labelling_log_proba([X[0][:3]], [["off", "on", "off"]]) == -np.inf
    X = [np.column_stack([x, 0 * x]) for x in X]
    before = model.fit(X, y).predict_proba(X)[0]
    assert_allclose(model.prune().predict_proba(X)[0], before)
    assert model.coef_.shape == (2, 1)
