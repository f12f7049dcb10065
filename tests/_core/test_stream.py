"""Streams of the estimator and of the runtime, against enumeration over prefixes."""

import copy
import functools
import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger, export, runtime
from sksoftmargin.features import TokenFeatures, Tokenwise, Windows

TAGS = ["B-X", "I-X", "O"]
RNG = np.random.default_rng(0)
X = list(RNG.normal(size=(6, 5, 3)))
Y = [["O", "B-X", "I-X", "O", "O"], ["B-X", "O", "O", "B-X", "I-X"]] * 3
COST = np.array([[0, 1, 3], [1, 0, 2], [0.5, 0.5, 0]])
OPTIONS = {
    "plain": {"beta": 0.7},
    "constraints": {"constraints": "bio"},
    "hidden": {"n_hidden_states": 2},
    "transition features": {"transition_features": [0, 2]},
    "inf": {"beta": np.inf},
    "min_cost": {"decoder": "min_cost", "cost": COST},
    "all": {
        "decoder": "min_cost",
        "constraints": "bio",
        "n_hidden_states": 2,
        "transition_features": [1],
    },
}


def with_random_weights(tagger):
    rng = np.random.default_rng(1)
    for name in "coef_", "intercept_", "transition_", "start_", "end_", "transition_coef_":
        setattr(tagger, name, rng.normal(size=getattr(tagger, name).shape))
    return tagger


@functools.cache
def fitted(name):
    tagger = ChainSoftmaxMarginTagger(tol=0.5, random_state=0, **OPTIONS[name])
    return with_random_weights(tagger.fit(X, Y))


@pytest.fixture(params=["estimator", "runtime"])
def served(request, tmp_path):
    def serve(model):
        if request.param == "estimator":
            return model
        export.save(model, tmp_path / "model", dtype="float64")
        return runtime.load(tmp_path / "model")

    return serve


def run(model, rows, lag, sizes=(1,), return_proba=False):
    """Push chunks of these sizes in turn, checking that each row comes out on time."""
    stream, results, start = model.stream(lag, return_proba=return_proba), [], 0
    n_rows = rows.shape[0] if sp.issparse(rows) else len(rows)
    sizes = itertools.cycle(sizes)
    while start < n_rows:
        size = next(sizes)
        results.append(stream.push(rows[start : start + size]))
        start = min(start + size, n_rows)
        assert sum(len(r[0] if return_proba else r) for r in results) == max(start - lag, 0)
    results.append(stream.flush())
    if return_proba:
        return [x for labels, _ in results for x in labels], np.vstack([p for _, p in results])
    return list(itertools.chain.from_iterable(results))


def enumerate_prefix(tagger, x, has_ended):
    """Return the labels of all paths through the rows, and their scores."""
    paths = np.array(list(itertools.product(range(len(tagger.coef_)), repeat=len(x))))
    steps = tagger.transition_ + np.tensordot(
        x[:, tagger.transition_features_], tagger.transition_coef_, 1
    )
    t = np.arange(len(x))
    scores = (x @ tagger.coef_.T + tagger.intercept_)[t, paths].sum(axis=1)
    scores += tagger.start_[paths[:, 0]] + has_ended * tagger.end_[paths[:, -1]]
    scores += steps[t[1:], paths[:, :-1], paths[:, 1:]].sum(axis=1)
    labels = paths // tagger.n_hidden_states
    if tagger.constraints:
        before = np.column_stack([np.full(len(paths), 2), labels[:, :-1]])
        scores[((before == 2) & (labels == 1)).any(axis=1)] = -np.inf
    return labels, scores


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("lag", [0, 1, 3])
def test_each_row_is_decided_from_its_prefix(name, lag, served):
    tagger = fitted(name)
    model, has_proba = served(tagger), name != "inf"
    for x in X:
        expected, marginals = [], []
        for t in range(len(x)):
            labels, scores = enumerate_prefix(tagger, x[: t + lag + 1], t + lag >= len(x))
            label = labels[scores.argmax(), t]
            if has_proba:
                marginals.append(np.bincount(labels[:, t], softmax(tagger.beta * scores), 3))
            if tagger.decoder == "min_cost":
                label = (marginals[-1] @ tagger.cost_).argmin()
            expected.append(TAGS[label])
        found = run(model, x, lag)
        if not tagger.constraints or ("O", "I-X") not in itertools.pairwise(["O", *expected]):
            assert found == expected
        assert run(model, x, lag, (2, 0, 3)) == found
        if has_proba:
            labels, probabilities = run(model, x, lag, (3, 1), return_proba=True)
            assert labels == found
            assert_allclose(probabilities, marginals, atol=1e-10)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_lag_as_long_as_the_sequence_gives_predict(name, served):
    tagger, x = fitted(name), np.random.default_rng(2).normal(size=(60, 3))
    assert run(served(tagger), x, 60) == tagger.predict([x])[0]
    assert run(served(tagger), sp.csr_array(x), 10**9, (7,)) == tagger.predict([x])[0]
    if name != "inf":
        _, probabilities = run(served(tagger), x, 60, return_proba=True)
        assert_allclose(probabilities, tagger.predict_proba([x])[0], atol=1e-10)


@pytest.mark.parametrize("decoder", ["map", "min_cost"])
@pytest.mark.parametrize("lag", [0, 1, 2])
def test_the_labels_keep_to_the_constraints(decoder, lag):
    y = [["O", "B-X", "I-X", "E-X", "S-X"]] * len(X)
    tagger = ChainSoftmaxMarginTagger(constraints="bioes", decoder=decoder, tol=0.5).fit(X, y)
    for x in 2 * np.random.default_rng(3).normal(size=(20, 12, 3)):
        labels = run(with_random_weights(tagger), x, lag)
        is_open = [False, *(label[0] in "BI" for label in labels)]
        assert [label[0] in "IE" for label in labels] == is_open[:-1]
        assert not (lag and is_open[-1])


def test_a_stream_that_has_fallen_behind_catches_up_through_the_grammar():
    cycle = {label: [label, (label + 1) % 4] for label in range(4)}
    tagger = ChainSoftmaxMarginTagger(constraints=cycle).fit([np.eye(4)], [range(4)])
    tagger.coef_, tagger.transition_ = np.eye(4), np.zeros((4, 4))
    tagger.intercept_ = tagger.start_ = np.zeros(4)
    # The second row shows that the first was in 2, but by then it has been called 0.
    x = np.array([[1, 0, 0.9, 0], *[[0, -1, 0, 5]] * 4])
    assert run(tagger, x, 0) == [0, 1, 2, 3, 3]
    assert run(tagger, x, 1) == [2, 3, 3, 3, 3]


def test_feature_dicts(served):
    dicts = [[{"a": a, "sign": str(b > 0)} for a, b, _ in x.tolist()] for x in X]
    tagger = ChainSoftmaxMarginTagger(transition_features=["sign"], tol=0.5).fit(dicts, Y)
    model = served(with_random_weights(tagger))
    for rows in dicts:
        labels, probabilities = run(model, rows, 5, (1, 2), return_proba=True)
        assert labels == tagger.predict([rows])[0]
        assert_allclose(probabilities, tagger.predict_proba([rows])[0], atol=1e-10)
        assert list(map(model.stream().push, rows[:1])) == [run(model, rows, 0)[:1]]


WORDS = [list("abCab"), list("CbaCa")] * 3


@pytest.mark.parametrize(
    ("steps", "data", "ahead"),
    [
        ([Windows([2, 4]), Tokenwise(StandardScaler())], X, 0),
        ([Tokenwise(StandardScaler()), Windows(3, center=True), Windows(5, center=True)], X, 3),
        ([TokenFeatures(window=1)], WORDS, 2),
    ],
)
def test_a_calibrated_pipeline_whose_features_need_neighbours(steps, data, ahead, served):
    model = CalibratedTagger(make_pipeline(*steps, ChainSoftmaxMarginTagger()), cv=2).fit(data, Y)
    rows = np.vstack(data) if data is X else list(itertools.chain(*data))
    labels, probabilities = run(served(model), rows, len(rows), (1, 1, 4), return_proba=True)
    assert labels == model.predict([rows])[0]
    assert_allclose(probabilities, model.predict_proba([rows])[0], atol=1e-9)
    singly, at_once = (run(served(model), rows, ahead + 1, (n,), True) for n in (1, 30))
    assert singly[0] == at_once[0]
    assert_allclose(singly[1], at_once[1], atol=1e-9)
    if ahead:
        with pytest.raises(ValueError, match=f"lag must be at least {ahead}"):
            served(model).stream(ahead - 1)


def test_calibration_gives_probabilities_to_a_stream_at_infinite_beta(served):
    with pytest.raises(ValueError, match="CalibratedTagger"):
        served(fitted("inf")).stream(return_proba=True)
    model = CalibratedTagger(fitted("inf"), cv="prefit", decoder="min_cost").fit(X, Y)
    labels, probabilities = run(served(model), X[0], 5, return_proba=True)
    assert labels == model.predict(X[:1])[0]
    assert_allclose(probabilities, model.predict_proba(X[:1])[0], atol=1e-10)


def test_what_cannot_stream_is_refused_by_name(served):
    with pytest.raises(ValueError, match="decoder='entities'"):
        served(copy.copy(fitted("constraints")).set_params(decoder="entities")).stream()
    for lag in -1, 1.5, True:
        with pytest.raises(ValueError, match="lag must be an integer"):
            served(fitted("plain")).stream(lag)
    for step, data, message in [
        (FunctionTransformer(), X, "step FunctionTransformer"),
        (TokenFeatures(word_lists={"pairs": ["a b"]}), WORDS, "word_lists"),
    ]:
        model = CalibratedTagger(make_pipeline(step, ChainSoftmaxMarginTagger()), cv=2)
        with pytest.raises((TypeError, ValueError), match=message):
            served(model.fit(data, Y)).stream(9)


def test_refused_rows_leave_the_stream_as_it_was(served):
    pipeline = make_pipeline(Windows(3), ChainSoftmaxMarginTagger()).fit(X, Y)
    model = served(CalibratedTagger(pipeline, cv="prefit").fit(X, Y))
    stream, buffer, found = model.stream(1, return_proba=True), np.empty(3), []
    for buffer[:] in X[0]:  # One vector stands for a row, and may be refilled.
        for bad in [[0, 0, 0], [1, np.nan, 2]], [[1, 2]], "row":
            with pytest.raises((TypeError, ValueError)):
                stream.push(bad)
        found.append(stream.push(buffer)[1])
    assert_allclose(np.vstack([*found, stream.flush()[1]]), run(model, X[0], 1, (5,), True)[1])
    assert stream.flush()[0] == []
    with pytest.raises(ValueError, match="flush has ended"):
        stream.push(X[0])


def test_a_new_fit_does_not_reach_an_open_stream():
    tagger = copy.deepcopy(fitted("plain"))
    stream, expected = tagger.stream(), run(tagger, X[0], 0)
    tagger.fit([x[:, :2] for x in X], Y)
    assert stream.push(X[0]) == expected


def test_memory_does_not_grow(served):
    stream, sizes = served(fitted("plain")).stream(3, return_proba=True), []
    tracemalloc.start()
    for _ in range(4):
        stream.push(np.ones((150, 3)))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 15_000  # 300 rows that were kept would take ten times that
