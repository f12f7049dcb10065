"""Odd input gives the ordinary result; bad input gives an error with its cause and place."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    Sequences,
    SoftmaxMarginClassifier,
)
from tests._estimators.enumeration import KINDS, make_data, random_model, weights_of

every_kind = pytest.mark.parametrize("kind", KINDS)


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def with_long_indices(array):
    matrix = sp.csr_array(array)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_repeated_indices(array):
    matrix = sp.csr_array(array)
    parts = matrix.data.repeat(2) / 2, matrix.indices.repeat(2), 2 * matrix.indptr
    return sp.csr_array(parts, shape=matrix.shape)


MATRICES = {
    "lists": np.ndarray.tolist,
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "int": lambda x: x.astype(np.int8),
    "bool": lambda x: x.astype(bool),
    "object": lambda x: x.astype(object),
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda x: x.repeat(2, axis=1)[:, ::2],
    "DataFrame": pd.DataFrame,
    "CSR": sp.csr_matrix,
    "CSC": sp.csc_array,
    "COO": sp.coo_array,
    "LIL": sp.lil_array,
    "int64 indices": with_long_indices,
    "repeated indices": with_repeated_indices,
}
CONTAINERS = {
    "generator": lambda items: (item for item in items),
    "tuple": tuple,
    "Series": lambda items: pd.Series(list(items), index=range(len(items), 0, -1)),
}


@every_kind
@pytest.mark.parametrize("convert", MATRICES.values(), ids=MATRICES)
def test_forms_of_a_matrix_give_the_same_model_and_stay_unchanged(kind, convert):
    X, y = make_data(kind)
    X = 1.0 * (X > 0) if kind == "classifier" else [1.0 * (x > 0) for x in X]
    converted = convert(X) if kind == "classifier" else list(map(convert, X))
    weight = np.linspace(1, 2, len(y))
    before = copy.deepcopy((converted, y, weight))
    expected = KINDS[kind](tol=1e-12).fit(X, y, weight)
    model = KINDS[kind](tol=1e-12).fit(converted, y, weight)
    assert_allclose(weights_of(model), weights_of(expected), atol=1e-4)
    assert model.predict(converted).tolist() == expected.predict(X).tolist()
    assert pickle.dumps(contents((converted, y, weight))) == pickle.dumps(contents(before))


def contents(data):
    if isinstance(data, list | tuple):
        return list(map(contents, data))
    if sp.issparse(data):
        return repr((data.nnz, data.copy().toarray().tolist()))
    return repr(np.asarray(data).tolist())


@every_kind
@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_give_the_same_model(kind, contain):
    X, y = make_data(kind)
    weight = np.linspace(1, 2, len(y))
    expected = KINDS[kind](random_state=0).fit(X, y, weight)

    def examples():
        if kind == "classifier":
            return X if contain is CONTAINERS["Series"] else contain(X)
        return contain([contain(x) for x in X])

    def labels():
        return contain([contain(each) for each in y] if kind == "tagger" else y)

    model = KINDS[kind](random_state=0).fit(examples(), labels(), contain(weight))
    assert_array_equal(weights_of(model), weights_of(expected))
    assert model.score(examples(), labels()) == expected.score(X, y)


def test_forms_of_sequences_give_the_same_model():
    rng = np.random.default_rng(0)
    X, y = 1.0 * (rng.random((8, 3, 3)) < 0.6), rng.integers(3, size=(8, 3))
    X[0, 0], X[1, 1] = 1, 0
    rows, lengths = X.reshape(-1, 3), [3] * 8
    expected = ChainSoftmaxMarginTagger(tol=1e-12).fit(list(X), y.tolist())
    for form in (
        X,
        Sequences(rows, lengths),
        Sequences(sp.csr_array(rows[:, :1]), lengths, dense=rows[:, 1:]),
        [[dict(zip("abc", token)) for token in x] for x in X],
        [[{"a": token[0], "vector": token[1:]} for token in x] for x in X],
        [[[name for name, on in zip("abc", token) if on] for token in x] for x in X],
    ):
        model = ChainSoftmaxMarginTagger(tol=1e-12).fit(form, y)
        assert_allclose(weights_of(model), weights_of(expected), atol=1e-4)
        assert model.predict(form).tolist() == expected.predict(X).tolist()


@pytest.mark.parametrize("lengths", [[], [2], [0], [0, 0], [2, 2, 2], [3, 3, 3], [1, 0, 3]])
def test_output_types_do_not_depend_on_the_lengths(lengths):
    model = random_model("tagger", 0, labels=["B-a", "I-a", "O"])
    X = [np.ones((length, 3)) for length in lengths]
    outputs = {
        "labels": model.predict(X),
        "states": model.predict_states(X),
        "spans": model.predict_spans(X),
        "nbest": model.predict_nbest(X, 2),
        "marginals": model.predict_proba(X),
        "max-marginals": model.decision_function(X),
        "posterior": model.posterior(X, [["O"] * length for length in lengths]),
        "pairs": model.predict_pairwise_proba(X),
    }
    for output in outputs.values():
        assert (output.dtype, output.shape) == (object, (len(X),))
    for length, labels, states, spans, nbest, *tables, pairs in zip(lengths, *outputs.values()):
        assert {type(labels), type(states), type(spans), type(nbest)} == {list}
        assert len(labels) == length
        assert nbest[0][0] == labels
        assert {table.shape for table in tables} == {(length, 3)}
        assert pairs.shape == (max(length - 1, 0), 3, 3)


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_empty_sequences_and_unseen_features_are_ignored(solver):
    X, y = [[{"w": "a"}, {}], [{"w": "b"}]], [["A", "B"], ["B"]]
    expected = ChainSoftmaxMarginTagger(tol=1e-12).fit(X, y)
    model = ChainSoftmaxMarginTagger(tol=1e-12, solver=solver).fit([[], *X, []], [[], *y, []])
    assert_allclose(weights_of(model), weights_of(expected), atol=1e-5)
    assert model.predict([[], X[0]]).tolist() == [[], y[0]]
    assert_array_equal(*model.predict_proba([[{"w": "new", "x": 3}], [{}]]))


def test_a_tagger_without_any_feature_learns_the_transitions():
    model = ChainSoftmaxMarginTagger().fit([[{}] * 4], [list("abab")])
    assert model.predict([[{}] * 6])[0] == list("ababab")


def test_negative_features_are_learnt():
    X = [[{"x": -1}], [{"x": -5}]] * 5
    model = ChainSoftmaxMarginTagger(C=10).fit(X, [["A"], ["B"]] * 5)
    assert model.predict(X[:2]).tolist() == [["A"], ["B"]]


@every_kind
@pytest.mark.parametrize(
    "labels", [(1001, 1002), ("é\n", "名詞"), (False, True), (1.0, 2.0), (-1, 2**70), ("", " ")]
)
def test_labels_come_back_with_their_type(kind, labels):
    X, codes = make_data(kind, labels=(0, 1))
    y = [[labels[k] for k in each] if kind == "tagger" else labels[each] for each in codes]
    model = KINDS[kind]().fit(X, y)
    predicted = model.predict(X).tolist()
    predicted = [label for each in predicted for label in each] if kind == "tagger" else predicted
    assert model.classes_.tolist() == list(labels)
    assert {(label, type(label)) for label in predicted} == {(k, type(k)) for k in labels}


@every_kind
@pytest.mark.parametrize("beta", [1e-6, 1, 1e6])
def test_probabilities_far_from_the_training_data(kind, beta):
    X, y = make_data(kind)
    far = 1e4 * X if kind == "classifier" else [1e4 * x for x in X]
    model = KINDS[kind](beta=beta, cost={0: {1: 2}}, random_state=0).fit(X, y)
    assert_allclose(np.vstack(list(model.predict_proba(far))).sum(axis=1), 1)


@pytest.mark.parametrize("beta", [1e-6, 1, 1e6])
def test_a_sequence_of_100_000_tokens(beta):
    model = random_model("tagger", 0, beta=beta)
    for name in "transition_", "start_", "end_":
        getattr(model, name)[:] = 0  # The tokens are then independent.
    x = np.random.default_rng(0).standard_normal((100_000, 3))
    scores = x @ model.coef_.T + model.intercept_
    odds = np.exp(beta * (scores - scores.max(axis=1, keepdims=True)))
    assert_array_equal(model.predict([x])[0], scores.argmax(axis=1))
    assert_allclose(model.predict_proba([x])[0], odds / odds.sum(axis=1)[:, None], atol=1e-8)
    assert_allclose(
        model.labelling_log_proba([x], [scores.argmax(axis=1)]),
        -np.log(odds.sum(axis=1)).sum(),
        atol=1e-8 * beta,
    )


@pytest.mark.parametrize("beta", [1, np.inf])
def test_training_on_one_sequence_of_100_000_tokens(beta):
    y = np.random.default_rng(0).integers(2, size=100_000)
    X = [np.eye(2)[y]]
    model = ChainSoftmaxMarginTagger(beta=beta, C=1e-3, random_state=0).fit(X, [y])
    assert model.score(X, [y]) == 1


x, ab = np.eye(2), ["a", "b"]


def corrupt_matrix():
    matrix = sp.csr_array(x)
    matrix.indices[1] = 7
    return matrix


def corrupt_sequences():
    sequences = Sequences(x, [2])
    sequences.lengths[0] = 9
    return sequences


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "nothing to learn"),
        (["in Oslo"], [["O", "B"]], "Split text into tokens"),
        ([[], []], [[], []], "nothing to learn"),
        ([x], [["a", "a"]], "one class only, 'a'"),
        ([x], None, "requires y"),
        (None, [ab], "X must be a list of sequences"),
        ([x] * 150, [ab] * 3, "150 sequences, but y has 3"),
        ([x, np.ones((11, 2))], [ab, ab * 5], "Sequence 1 has 11 tokens in X, but 10 labels"),
        ([{"w": "a"}, {"w": "b"}], ab, r"pass \[X\]"),
        (x, ab, r"pass \[X\]"),
        (sp.csr_array(x), ab, r"Sequences\(X, lengths\)"),
        ([x, x], ab, r"y\[0\] is 'a'"),
        ([["the", "cat"]], [ab], "TokenFeatures"),
        ([x, np.ones((2, 3))], [ab, ab], "Sequence 1 of X has 3 features"),
        ([x, [{"w": 1}, {"w": 2}]], [ab, ab], "Sequence 1 of X"),
        ([x * 1j], [ab], "real numbers"),
        ([x, x], [ab, ["a", 1]], "mix strings and numbers.* 1 at sequence 1, token 1"),
        ([x, x], [[0, 1], [np.nan, 1]], "nan at sequence 1, token 0"),
        ([x, x], [ab, ["a", pd.NA]], "sequence 1, token 1"),
        ([x], [[0.5, 1]], "0.5 at sequence 0, token 0"),
        ([x], [["a", ab]], "sequence 0, token 1.* set"),
        ([x], [["a", set()]], "sequence 0, token 1: an empty set"),
        ([x], [[None, None]], "no known label"),
        ([x, [[0, 0], [np.nan, 0]]], [ab, ab], "nan at sequence 1, token 1, feature 0"),
        ([sp.csr_array([[0, 0], [0, np.inf]])], [ab], "inf at sequence 0, token 1, feature 1"),
        ([[{"v": 1}, {"v": np.nan}]], [ab], "sequence 0, token 1"),
        ([1e200 * x], [ab], "larger than"),
        ([corrupt_matrix()], [ab], "index 7"),
        (corrupt_sequences(), [ab], "lengths add up to 9"),
    ],
)
def test_bad_sequences(X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ChainSoftmaxMarginTagger().fit(X, y)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.empty((0, 2)), [], "0 sample"),
        (x, ["a", "a"], "one class only"),
        (x, ["a", "b", "a"], "2 samples, but y has 3"),
        (x, ["a", 1], "mix strings and numbers.* 1 at sample 1"),
        (x, np.array(["a", 1], object), "mix strings and numbers"),
        (x, ["a", None], "None at sample 1"),
        (x, ["a", np.nan], "nan at sample 1"),
        (x, [0, np.nan], "NaN"),
        (x, [0.5, 1], "continuous"),
        ([[0, 0], [0, np.inf]], ab, "inf at sample 1, feature 1"),
        (corrupt_matrix(), ab, "index 7"),
    ],
)
def test_bad_tables(X, y, message):
    with pytest.raises(ValueError, match=message):
        SoftmaxMarginClassifier().fit(X, y)


def test_an_empty_bag():
    with pytest.raises(ValueError, match="bag 1 has no instances"):
        MultiInstanceSoftmaxMarginClassifier().fit([x, []], ab)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, np.nan], "nan for sequence 1"),
        ([np.inf, 1], "inf for sequence 0"),
        ([1, -1], "-1.0 for sequence 1"),
        ([0, 0], "zero for every sequence"),
        ([1, 1, 1], "one weight per sequence.* use cost"),
        ([[1, 1], [1]], "one weight per sequence.* use cost"),
    ],
)
def test_bad_weights(weight, message):
    with pytest.raises(ValueError, match=message):
        ChainSoftmaxMarginTagger().fit([x, x[:1]], [ab, ["a"]], weight)


@pytest.mark.parametrize(
    ("constraints", "labels", "message"),
    [
        ("bio", ["O", "I-a"], "sequence 1, token 1.*convert_tags"),
        ("bio", ["I-a", "O"], "sequence 1, token 0.*convert_tags"),
        ("bio", [{"O", "B-b"}, {"I-a"}], "sequence 1, token 1"),
        ("bioes", [None, "B-a"], "sequence 1, token 1"),
        ("bio", ["O", "NOUN"], "'NOUN' is not a span tag"),
        ("iob", ["O", "B-a"], "'bio' or 'bioes'"),
        (np.ones((3, 3)), ["O", "B-a"], "2 x 2 array"),
        ([(0, 1)], ["O", "B-a"], "another type"),
        ({"O": "B-a"}, ["O", "B-a"], "must be a list of labels"),
        (iter([("O", "O")]), ["O", "B-a"], "iterator"),
    ],
)
def test_bad_constraints(constraints, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ChainSoftmaxMarginTagger(constraints=constraints).fit([x, x], [["O", "O"], labels])


def test_bad_questions_to_a_tagger():
    with pytest.raises(NotFittedError):
        ChainSoftmaxMarginTagger().predict([x])
    model = ChainSoftmaxMarginTagger(constraints=[("a", "b")]).fit([x], [ab])
    for message, ask in {
        "3 features, but .* expecting 2": lambda: model.predict([np.eye(3)]),
        "fitted on matrices": lambda: model.predict([[{"w": 1}]]),
        "nan at sequence 0": lambda: model.predict([np.nan * x]),
        "no labelling of sequence 1": lambda: model.predict([x, np.ones((3, 2))]),
        "no labelling of sequence 0": lambda: model.labelling_log_proba(
            [np.ones((3, 2))], [[None] * 3]
        ),
        "allowed at sequence 0, token 1": lambda: model.predict([x], allowed=[["b", None]]),
        "'c' is not one of the classes": lambda: model.predict([x], allowed=[["c", None]]),
        "1 labels in allowed": lambda: model.predict([x], allowed=[["a"]]),
        "not a span tag": lambda: model.predict_spans([x]),
        "n must be an integer >= 1": lambda: model.predict_nbest([x], 0),
        "<= 10,000": lambda: model.predict_nbest([x], 10_001),
    }.items():
        with pytest.raises(ValueError, match=message):
            ask()


@pytest.mark.parametrize("name", ["coef_", "intercept_", "transition_", "start_"])
def test_fitted_arrays_of_the_wrong_shape_reach_no_kernel(name):
    model = random_model("tagger", 0)
    setattr(model, name, getattr(model, name)[..., :2])
    for ask in model.score, model.example_losses, model.set_params(loss="mira").partial_fit:
        with pytest.raises(ValueError, match=r"columns|shape|dimension"):
            ask([np.eye(3)], [[0, 1, 2]])


def test_too_many_labels():
    with pytest.raises(ValueError, match="300,000 distinct labels; the limit is 5,000"):
        ChainSoftmaxMarginTagger().fit([np.ones((300_000, 1))], [range(300_000)])
    with pytest.raises(ValueError, match="n_hidden_states may be at most 5,000"):
        ChainSoftmaxMarginTagger(n_hidden_states=10**9).fit([x], [ab])


def test_a_model_that_cannot_fit_in_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"GB of memory.* fewer features"):
        SoftmaxMarginClassifier().fit(sp.csr_array((1000, 2**31 - 1)), range(1000))


def test_solver_state_and_answers_that_cannot_fit_in_memory_are_refused(monkeypatch):
    X, y = np.ones((500, 2, 1)), np.arange(1000).reshape(500, 2) % 20
    monkeypatch.setattr("sksoftmargin._core.memory._memory_limit", lambda: 1e6)
    with pytest.raises(ValueError, match=r"GB of memory.*lbfgs"):
        ChainSoftmaxMarginTagger(solver="dual").fit(X, y)
    model = ChainSoftmaxMarginTagger(solver="lbfgs").fit(X, y)
    with pytest.raises(ValueError, match=r"GB of memory.* lower n"):
        model.predict_nbest(X, 10_000)
    with pytest.raises(ValueError, match=r"GB of memory.* fewer sequences"):
        model.predict_pairwise_proba(X)


def test_frames_name_the_features_and_must_agree_on_them():
    frames, y = [pd.DataFrame(np.eye(2), columns=["a", "b"])] * 2, [[0, 1]] * 2
    swapped = frames[0][["b", "a"]]
    model = ChainSoftmaxMarginTagger().fit(frames, y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.predict([np.eye(2), frames[0]]).tolist() == y
    for X in [swapped], Sequences(swapped, [2]):
        with pytest.raises(ValueError, match="'b' in column 0, but the training data had 'a'"):
            model.predict(X)
    with pytest.raises(ValueError, match="Sequence 1 of X has the feature 'b' in column 0"):
        model.fit([frames[0], swapped], y)
