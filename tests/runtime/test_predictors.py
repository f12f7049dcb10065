"""The runtime predicts what the estimators do."""

import copy
import functools
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
    TextTagger,
    prune_pipeline,
)
from sksoftmargin.features import TokenFeatures
from tests._input.test_dicts import holds_itself

TAGS = [["O", "B-a", "I-a"], ["B-b", "I-b", "O"]]
WORDS = [["in", "Ab|a", "\\é"], ["B-1", "ab", "<EDGE>"]]
PIECES = ["in", "Ab", "ab", "|", "\\", "é", "e\u0301", "B-1", "<EDGE>", "a"]

words = st.sampled_from([*WORDS[0], *WORDS[1]]) | st.lists(st.sampled_from(PIECES)).map("".join)
numbers = st.floats(-3, 3)
pairs = st.tuples(numbers, numbers)
values = words | numbers | st.booleans() | st.none() | st.lists(words, max_size=2) | st.sets(words)
KEYS = st.sampled_from(["w", "x", "", "n", "n:w", "w:ab", "new"])
TOKENS = {
    "matrix": st.tuples(numbers, numbers, numbers),
    "dicts": st.lists(st.sampled_from(["x", "w:ab", ""]))
    | st.fixed_dictionaries(
        {}, optional={"w": values, "x": values, "": values, "v": pairs}
    ).flatmap(lambda own: st.sampled_from([own, own | {"n": own}])),
    "plain dicts": st.recursive(
        st.dictionaries(KEYS, words | numbers | st.booleans() | st.integers(0, 2) | st.none()),
        lambda inner: st.tuples(inner, inner).map(lambda pair: pair[0] | {"n": pair[1]}),
        max_leaves=3,
    ),
    "words": words,
    "columns": st.tuples(words, st.lists(st.sampled_from("NV"), max_size=2), st.none() | pairs),
}


def as_dict(word):
    own = {"w": word, "x": len(word) / 2, "": 1, "v": [len(word), 1]}
    return own | {"n": own}


@functools.cache
def fitted(kind, n_hidden, constraints):
    tagger = ChainSoftmaxMarginTagger(n_hidden_states=n_hidden, constraints=constraints, tol=0.1)
    if kind == "matrix":
        return tagger.fit([np.eye(3)] * 2, TAGS)
    if kind.endswith("dicts"):
        return tagger.fit([list(map(as_dict, sentence)) for sentence in WORDS], TAGS)
    if kind == "words":
        return make_pipeline(TokenFeatures(), tagger).fit(WORDS, TAGS)
    features = TokenFeatures(
        window=1,
        columns=["pos", "v"],
        word_lists={"list": ["ab", "in ab|a"]},
        functions={"size": len},
        embeddings={"ab": [1.0, 2.0], "é": np.float32([3, 4]), "Ab": None},
        extra_templates=["pos[-1..1]|ngram2[0]|word[1]"],
    )
    X = [[(word, ["N", "V"][: len(word) % 3], (1.0, 2.0)) for word in each] for each in WORDS]
    return make_pipeline(features, tagger).fit(X, TAGS)


def randomize(model, seed, beta):
    """Return a copy with random weights, and none for half of the features."""
    model, rng = copy.deepcopy(model), np.random.default_rng(seed)
    last = model[-1] if hasattr(model, "steps") else model
    for name in "coef_", "intercept_", "transition_", "start_", "end_":
        if name in vars(last):
            setattr(last, name, rng.standard_normal(getattr(last, name).shape))
    last.coef_ *= (rng.random(last.coef_.shape) < 0.7) * rng.integers(2, size=last.coef_.shape[1])
    last.beta = last._beta = beta
    return model, last


def assert_same_entities(found, expected):
    assert [[entity[:3] for entity in each] for each in found] == [
        [entity[:3] for entity in each] for each in expected
    ]
    assert_allclose(*([e.probability for each in x for e in each] for x in (found, expected)))


@pytest.mark.parametrize("kind", TOKENS)
@given(st.data(), st.integers(1, 2), st.sampled_from([None, "bio"]), st.integers(0, 999))
def test_a_tagger(shipped, kind, data, n_hidden, constraints, seed):
    X = data.draw(st.lists(st.lists(TOKENS[kind], max_size=5), max_size=3))
    beta = data.draw(st.sampled_from([0.3, 1.0, np.inf]))
    model, tagger = randomize(fitted(kind, n_hidden, constraints), seed, beta)
    if beta < np.inf:
        tagger.decoder = data.draw(st.sampled_from(["map", "min_cost", "entities"]))
    choices = st.sampled_from([None, None, "B-a", frozenset(["O", "I-b"])])
    allowed = data.draw(st.none() | st.tuples(*(st.tuples(*[choices] * len(x)) for x in X)))
    saved = prune_pipeline(model) if data.draw(st.booleans()) else model
    loaded = shipped(saved, functions={"size": len})
    encoded = X if model is tagger else model[0].transform(X)

    assert loaded.classes_.tolist() == tagger.classes_.tolist()
    assert loaded.predict(X, allowed) == tagger.predict(encoded, allowed).tolist()
    assert hasattr(loaded, "predict_proba") == hasattr(loaded, "predict_spans") == (beta < np.inf)
    if beta < np.inf:
        expected = tagger.predict_proba(encoded, allowed)
        for found, marginals in zip(loaded.predict_proba(X, allowed), expected, strict=True):
            assert_allclose(found, marginals, atol=1e-9)
        for options in {}, {"min_probability": 0.07}, {"scheme": "runs"}:
            assert_same_entities(
                loaded.predict_spans(X, allowed, **options),
                tagger.predict_spans(encoded, allowed, **options),
            )


@pytest.mark.parametrize("kind", ["matrix", "dicts", "words"])
def test_features_on_transitions_against_enumeration(shipped, kind):
    model, tagger = randomize(fitted(kind, 1, None), 0, 1.0)
    X = {"matrix": np.arange(9).reshape(3, 3) / 9, "dicts": list(map(as_dict, WORDS[1]))}
    X = [X.get(kind, WORDS[1])]
    encoded = X if kind == "matrix" else tagger.vocabulary_.encode(X) if kind == "dicts" else None
    x = sp.csr_array((model[0].transform(X) if encoded is None else encoded)[0]).toarray()
    chosen = tagger.transition_features_ = np.arange(0, x.shape[1], 2)
    tagger.transition_coef_ = np.random.default_rng(0).standard_normal((len(chosen), 5, 5))
    nodes = x @ tagger.coef_.T + tagger.intercept_
    steps = tagger.transition_ + np.tensordot(x[:, chosen], tagger.transition_coef_, 1)
    scores = np.zeros((5, 5, 5))
    for a, b, c in product(range(5), repeat=3):
        ends = tagger.start_[a] + tagger.end_[c]
        scores[a, b, c] = nodes[[0, 1, 2], [a, b, c]].sum() + steps[1, a, b] + steps[2, b, c] + ends
    joint = np.exp(scores) / np.exp(scores).sum()
    best = tagger.classes_[list(np.unravel_index(scores.argmax(), scores.shape))].tolist()
    for loaded in shipped(model), shipped(model if model is tagger else prune_pipeline(model)):
        assert loaded.predict(X) == [best]
        assert_allclose(
            loaded.predict_proba(X)[0], [joint.sum(a) for a in ((1, 2), (0, 2), (0, 1))]
        )


@given(
    st.sampled_from([[False, True], [-1, 2**70, 5], ["", "é\n", "\ud800"], [1.0, 2.0]]),
    st.integers(1, 2),
    st.sampled_from([0.5, 3.0, np.inf]),
    st.sampled_from(["hamming", None, lambda true, predicted: 2.0 * (true < predicted)]),
    st.sampled_from([np.asarray, sp.csc_matrix, np.ndarray.tolist]),
    st.integers(0, 999),
)
def test_a_classifier(shipped, labels, n_hidden, beta, cost, form, seed):
    X = np.random.default_rng(seed).standard_normal((12, 4))
    model = SoftmaxMarginClassifier(cost=cost, n_hidden_states=n_hidden, tol=0.1)
    model, _ = randomize(model.fit(X, (labels * 6)[:12]), seed, beta)
    model.decoder = "min_cost" if beta == 3 else "map"
    loaded = shipped(model.prune() if seed % 2 else model)
    assert repr(loaded.predict(form(X)).tolist()) == repr(model.predict(X).tolist())
    assert hasattr(loaded, "predict_proba") == (beta < np.inf)
    if beta < np.inf:
        assert_allclose(loaded.predict_proba(form(X)), model.predict_proba(X))


TEXTS = ["We flew to Oslo.", "Lima is far.", "They moved to New York, by sea.", "So it is."] * 2
SPANS = [[(11, 15, "LOC")], [(0, 4, "LOC")], [(14, 22, "LOC")], []] * 2
PERCEPTRON = ChainSoftmaxMarginTagger(loss="perceptron", random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        TextTagger(),
        TextTagger(tokenizer=re.compile("[a-z]+", re.IGNORECASE)),
        TextTagger(PERCEPTRON),
        TextTagger(CalibratedTagger(PERCEPTRON, cv=2)),
        TextTagger(CalibratedTagger(make_pipeline(TokenFeatures(window=1), PERCEPTRON), cv=2)),
        GridSearchCV(TextTagger(), {"estimator__C": [3]}, cv=2),
    ],
)
def test_raw_text(shipped, model):
    texts = ["", "From Oslo to New Delhi 🙂, by air", *TEXTS]
    expected = model.fit(TEXTS, SPANS).predict(texts)
    assert any(expected)
    for saved in model, prune_pipeline(model):
        assert_same_entities(shipped(saved).predict(texts), expected)
    if hasattr(model, "predict_spans"):
        assert_same_entities(
            shipped(model).predict_spans(texts, min_probability=0.01),
            model.predict_spans(texts, min_probability=0.01),
        )


def test_functions_are_asked_for_by_name(shipped):
    def split(text):
        return [match.span() for match in re.finditer(r"\w+", text)]

    given = {"functions": {"size": len}, "embeddings": lambda word: [len(word)]}
    estimator = make_pipeline(TokenFeatures(**given), ChainSoftmaxMarginTagger())
    model = TextTagger(estimator, tokenizer=split).fit(TEXTS, SPANS)
    given["tokenizer"] = split
    assert_same_entities(shipped(model, **given).predict(TEXTS), model.predict(TEXTS))
    for name in given:
        with pytest.raises(ValueError, match=f"needs the model's {name} again. Pass {name}="):
            shipped(model, **given | {name: None})


def test_single_precision_long_sequences_threads_and_pickle(shipped):
    model, _ = randomize(fitted("matrix", 1, "bio"), 0, 1.0)
    assert model.coef_.any()  # or labellings tie, and rounding picks among them
    X = [np.random.default_rng(0).standard_normal((3000, 3))]
    loaded = shipped(model, "float32")
    assert_allclose(loaded.predict_proba(X)[0], model.predict_proba(X)[0], atol=1e-5)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(loaded.predict, [X] * 3)) == [model.predict(X).tolist()] * 3
    assert pickle.loads(pickle.dumps(loaded)).predict(X) == loaded.predict(X)


@pytest.mark.parametrize(
    ("kind", "X", "message"),
    [
        ("dicts", "text", "list of sequences"),
        ("dicts", [{"w": "a"}], r"pass \[X\]"),
        ("dicts", [[], [{}, "word"]], "sequence 1, token 1; expected a feature dict"),
        ("dicts", [[{"n": {"x": np.nan}}]], "sequence 0, token 0, key 'n'.*NaN"),
        ("dicts", [[{"x": 10**400}]], "key 'x'.*out of range"),
        ("dicts", [[{3: "a"}]], "key 3.*strings"),
        ("dicts", [[holds_itself()]], "32 deep"),
        ("dicts", [[{"v": [1, 2, 3]}]], "3 numbers"),
        ("dicts", [pd.DataFrame({"w": ["a"]})], "is a table"),
        ("words", ["one", "sentence"], r"pass \[X\]"),
        ("words", [["a", None]], "token 1; expected a word"),
        ("words", [[("a", "N")]], "1 columns after the word"),
        ("matrix", [np.eye(2)], "expected rows of 3 features"),
        ("matrix", [np.eye(3), np.full((1, 3), np.nan)], "Sequence 1 of X holds NaN"),
        ("matrix", [[{"w": 1}]], "not a matrix of numbers"),
        ("matrix", [1j * np.eye(3)], "not a matrix of numbers"),
    ],
)
def test_bad_input_is_named(shipped, kind, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        shipped(fitted(kind, 1, None)).predict(X)


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        ([["I-a", None]], "no labelling of sequence 0"),
        ([["O", "x"]], "'x'"),
        ([[None]], "one entry"),
    ],
)
def test_bad_limits_are_named(shipped, allowed, message):
    loaded = shipped(fitted("words", 1, "bio"))
    for method in loaded.predict, loaded.predict_proba:
        with pytest.raises(ValueError, match=message):
            method([["a", "b"]], allowed)
