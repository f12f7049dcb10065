import copy
import pickle
import re
import unicodedata
from collections import Counter
from itertools import pairwise, product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sksoftmargin._core.words.spelling import compose
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import keep_features


def by_name(X):
    """The non-zero features of each token."""
    rows = X.stacked().toarray()
    return [{X.feature_names[j]: row[j] for j in np.flatnonzero(row)} for row in rows]


def attribute(name, token, lexicon):
    word, tags = token
    lower, n = word.lower(), int(re.sub(r"\D", "", name) or 0)
    long_shape = word.translate(str.maketrans("abA1", "xxXd"))
    return {
        "word": [word],
        "lower": [lower],
        "long_shape": [long_shape],
        "shape": [re.sub(r"(.)\1+", r"\1", long_shape)],
        "prefix": [lower[:n]],
        "suffix": [lower[-n:]],
        "ngram": [f"<{lower}>"[i : i + n] for i in range(len(lower) + 3 - n)],
        "lower_seen": [str(lower in lexicon)] if "A" in word else [],
        "tags": tags,
    }[name.rstrip("0123456789")]


def spelt_out(templates, X, train, min_count=1):
    """Apply the templates to one token at a time."""
    counts = Counter(word for sequence in train for word, _ in sequence)
    lexicon = {word for word in counts if counts[word] >= min_count}
    rows = []
    for sequence in X:
        for t in range(len(sequence)):
            rows.append(Counter())
            for template in templates:
                choices = []
                for name, first, last in re.findall(r"(\w+)\[(-?\d+)\.*(-?\d+)?\]", template):
                    places = range(t + int(first), t + int(last or first) + 1)
                    inside = [sequence[p] for p in places if 0 <= p < len(sequence)]
                    values = [
                        value for token in inside for value in attribute(name, token, lexicon)
                    ]
                    choices.append(values if inside or last else ["<EDGE>"])
                rows[-1].update(f"{template}={'|'.join(path)}" for path in product(*choices))
    return rows


tokens = st.tuples(st.text("abA1-", max_size=5), st.lists(st.sampled_from("NV"), max_size=2))
corpora = st.lists(st.lists(tokens, max_size=5), max_size=4)
EXTRA = ["ngram2[-1..1]|tags[0]|suffix1[1..9]", "tags[-3..-2]", "word[7]|prefix9[0]"]


@given(corpora, corpora, st.integers(0, 2), st.integers(1, 3))
def test_features_are_the_templates_spelt_out(train, test, window, min_count):
    train = [*train, [("a", ["N"])] * 3]
    before = copy.deepcopy(train)
    features = TokenFeatures(
        window=window, extra_templates=EXTRA, columns=["tags"], min_count=min_count
    )
    fitted = features.fit_transform(train)
    counts = sum(spelt_out(features.templates_, train, train, min_count), Counter())
    kept = {name for name, count in counts.items() if count >= min_count}
    assert sorted(features.get_feature_names_out()) == sorted(kept)
    loaded = pickle.loads(pickle.dumps(features))
    for X, raw in [
        (fitted, train),
        (features.transform(test), test),
        (loaded.transform(test), test),
    ]:
        rows = spelt_out(features.templates_, raw, train, min_count)
        assert by_name(X) == [{name: row[name] for name in kept & set(row)} for row in rows]
        assert X.lengths.tolist() == list(map(len, raw))
    assert train == before


@given(corpora, corpora, st.integers(1, 3), st.integers(2, 5))
def test_threads_change_nothing(train, test, min_count, n_jobs):
    """Here they also cut sequences in two, and some get no token."""
    train = [*train, [("a", ["N"])] * 3]
    one = TokenFeatures(extra_templates=EXTRA, columns=["tags"], min_count=min_count)
    many = clone(one).set_params(n_jobs=n_jobs)
    with mock.patch("sksoftmargin.features._index.useful_threads", lambda n_threads, _: n_threads):
        results = [[each.fit_transform(train), each.transform(test)] for each in (one, many)]
    assert_array_equal(many.get_feature_names_out(), one.get_feature_names_out())
    for expected, found in zip(*results):
        assert_array_equal(found.matrix.indptr, expected.matrix.indptr)
        assert_array_equal(found.matrix.indices, expected.matrix.indices)
        assert_array_equal(found.matrix.data, expected.matrix.data)


def test_repeated_words_have_the_features_of_single_ones():
    sentences = [[("Aab", ["N"]), ("b-1", []), ("aab", ["N", "V"])], [("b", ["V"])]]
    features = TokenFeatures(columns=["tags"]).fit(sentences[:1])
    assert (
        by_name(features.transform(sentences * 999)) == by_name(features.transform(sentences)) * 999
    )


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_buffers_grow_with_many_conjunctions(n_jobs, monkeypatch):
    monkeypatch.setattr("sksoftmargin._compile.threads._WORK_PER_THREAD", 1)
    rng = np.random.default_rng(0)
    X = [[("".join(rng.choice(list("ab1-"), 9)), []) for _ in range(6000)]]
    templates = ["ngram5[0]|ngram5[1]"]
    result = TokenFeatures(templates=templates, n_jobs=n_jobs).fit_transform(X)
    rows = np.split(result.feature_names[result.matrix.indices], result.matrix.indptr[1:-1])
    assert list(map(Counter, rows)) == spelt_out(templates, X, X)


@pytest.mark.parametrize(
    ("word", "shape"),
    [
        ("McLaren-12", "XxXx-d"),
        ("Ελλάδα", "Xx"),
        ("ČSSD", "X"),
        ("٢٠٢٤", "d"),
        ("€5,3", "$d,d"),
        ("हिन्दी", "(devanagari)"),
        ("東京タワーへ", "(cjk)(katakana)(hiragana)"),
        ("🙂🙃", "(symbol)"),
        ("a\n\n\ud800", "x\n\ud800"),
        ("", ""),
    ],
)
def test_shapes_in_any_script(word, shape):
    features = TokenFeatures(templates=["shape[0]"]).fit([[word]])
    assert features.get_feature_names_out().tolist() == [f"shape[0]={shape}"]


def test_both_spellings_of_an_accent_are_one_word():
    features = TokenFeatures().fit([["Čáslav"]])
    decomposed = unicodedata.normalize("NFD", "Čáslav")
    assert by_name(features.transform([[decomposed]])) == by_name(features.transform([["Čáslav"]]))


def test_names_of_conjunctions_are_distinct():
    features = TokenFeatures(templates=["word[0]|word[1]"]).fit([["a|b", "c"], ["a", "b|c"]])
    assert len(set(features.get_feature_names_out())) == 4


def test_word_lists_match_the_longest_phrase_within_a_sequence():
    places = ["new york", "New York City", ("Los", "Angeles"), "york"]
    features = TokenFeatures(templates=["place[0]"], word_lists={"place": places})
    X = [["NEW", "York", "City", "York", "los", "angeles", "new"], [], ["york", "New York"]]
    found = ["".join(row).removeprefix("place[0]=") for row in by_name(features.fit_transform(X))]
    assert found == ["first", "inner", "last", "single", "first", "last", "", "single", "single"]


@pytest.mark.parametrize(
    ("entry", "tokens", "expected"),
    [
        ("Dr. Martens", "my Dr . Martens .", "-fil-"),
        ("Dr. Martens", "my Dr. Martens.", "-fl"),
        ("Dr. Martens", "Dr.Martens Dr Martens", "sfl"),
        ("Coca - Cola", 'Coca-Cola ("coca-cola"), Coca -Cola', "ssfl"),
        ("Coca-Cola", "C o c a - C o l a s", "fiiiiiiil-"),
        (("B", "52"), "B52 B 52 B520", "sfl-"),
        ("東京", "東 京 東京 東京都", "fls-"),
        ("C++", "C + + C C++", "fil-s"),
        ("Togo", "to go Togo-based anti-Togo Togolese", "-----"),
    ],
)
def test_word_lists_match_however_the_text_was_cut(entry, tokens, expected):
    features = TokenFeatures(templates=["g[0]"], word_lists={"g": [entry, "x"]})
    features = pickle.loads(pickle.dumps(features.fit([["x"], tokens.split()])))
    rows = by_name(features.transform([[], tokens.split(), [""]]))
    assert "".join("".join(row)[5:6] or "-" for row in rows) == expected + "-"


def test_a_word_list_of_release_0_1_matches_as_it_did():
    features = TokenFeatures(templates=["g[0]"], word_lists={"g": ["Coca-Cola", "a b c"]})
    state = features.fit([["Coca-Cola", "a", "b", "c"]]).__getstate__() | {"_format_version": 2}
    del state["_match_pieces"]
    features.__setstate__(state)
    for model in features, pickle.loads(pickle.dumps(features)):
        rows = by_name(model.transform([["Coca", "-", "Cola", "Coca-Cola", "a b c"]]))
        assert rows == [{}, {}, {}, {"g[0]=single": 1}, {"g[0]=single": 1}]


@given(st.text("aeΣ\u0301\u0323\u0344\u0f73\u1100\u1161\u11a8ǖ\ud800", max_size=9))
def test_long_words_are_composed_exactly(text):
    assert compose([text * 100]) == [unicodedata.normalize("NFC", text * 100)]


def test_marks_reach_normalize_in_order(monkeypatch):
    """It sorts them by insertion, so its time is linear in the length plus the inversions."""
    normalize, n_descents = unicodedata.normalize, []

    def counting(form, text):
        classes = [unicodedata.combining(c) for each in text for c in normalize("NFD", each)]
        n_descents.append(sum(a > b > 0 for a, b in pairwise(classes)))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", counting)
    TokenFeatures().fit([["a" + "\u0301\u0323\u0f73" * 500]])
    assert set(n_descents) == {0}


def test_functions_are_called_once_a_word():
    calls = []

    def parts(word):
        calls.append(word)
        return set(word.split("-"))

    features = TokenFeatures(
        templates=["parts[0]", "title[0]", "size[0]"],
        functions={"parts": parts, "title": str.istitle, "size": len},
    )
    assert by_name(features.fit_transform([["a-b", "C", "C"]]))[:2] == [
        {"parts[0]=a": 1, "parts[0]=b": 1, "size[0]=3": 1},
        {"parts[0]=C": 1, "title[0]=True": 1, "size[0]=1": 1},
    ]
    assert calls == ["a-b", "C"]


@pytest.mark.parametrize("as_function", [False, True])
def test_embeddings_and_columns_of_numbers_stay_dense(as_function):
    table = {"oslo": [1, 2], "is": np.array([3.0, 4.0])}
    embeddings = (lambda word: table.get(word.lower())) if as_function else table
    features = TokenFeatures(embeddings=embeddings, columns=["x", "v"])
    X = features.fit_transform([[("Oslo", 0.5, [5, 6]), ("is", 2, None), ("cold", None, (7, 8))]])
    assert_array_equal(X.dense, [[0.5, 5, 6, 1, 2], [2, 0, 0, 3, 4], [0, 7, 8, 0, 0]])
    assert X.feature_names[-5:].tolist() == ["x:0", "v:0", "v:1", "embedding:0", "embedding:1"]
    assert_array_equal(features.transform([[("new", 1, None)]]).dense, [[1, 0, 0, 0, 0]])
    assert features.transform([[]]).shape == (1, X.shape[1])


ROWS = [("Oslo", "N"), ("is", "V")]


@pytest.mark.parametrize(
    "X",
    [
        (iter(ROWS) for _ in range(1)),
        pd.Series([ROWS]),
        [pd.DataFrame(ROWS)],
        np.array([ROWS]),
        [list(map(list, ROWS))],
        [list(np.array(ROWS))],
    ],
)
def test_every_container_gives_the_same(X):
    with config_context(transform_output="pandas"):
        result = TokenFeatures().fit_transform(X)
    assert by_name(result) == by_name(TokenFeatures().fit_transform([ROWS]))


def test_skops_and_clone():
    features = TokenFeatures(word_lists={"city": ["oslo"]}, embeddings={"is": np.ones(2)})
    expected = by_name(features.fit_transform([ROWS]))
    loaded = skops.io.loads(skops.io.dumps(features), trusted=[TokenFeatures])
    assert by_name(loaded.transform([ROWS])) == expected
    assert by_name(clone(features).fit_transform([ROWS])) == expected
    with pytest.raises(NotFittedError):
        clone(features).transform([ROWS])


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, ["one", "sentence"], r"pass \[X\]"),
        ({}, [[], []], "no tokens"),
        ({}, [["a"], ["b", None]], "sequence 1, token 1; expected a word"),
        ({}, [[{"word": "a"}]], "sequence 0, token 0; expected a word"),
        ({}, [[("a", "N"), ("b",)]], "token 1; expected a tuple of 2"),
        ({}, [[("a", "N"), ("b", 0.5)]], "'column1' is 0.5 at sequence 0, token 1"),
        ({}, [[("a", 0.5), ("b", np.nan)]], "NaN.*token 1"),
        ({}, [[("a", [1, 2]), ("b", [1])]], "token 1; expected a vector of 2"),
        ({}, [[("a", [1, 2]), ("b", [1, [2]])]], "token 1; expected a vector of 2"),
        ({"embeddings": {"a": [1], "b": [np.inf]}}, [["a", "a", "b"]], "infinity.*token 2"),
        ({"embeddings": {"b": [1]}}, [["a"]], "no vector for any word"),
        ({"embeddings": "vectors.txt"}, [["a"]], "mapping or a function"),
        ({"columns": ["pos"]}, [["a"]], "1 names.*0 columns"),
        ({"columns": ["lower"]}, [[("a", "b")]], "is taken"),
        ({"functions": {"a|b": len}}, [["a"]], "cannot name"),
        ({"functions": {"f": 1}}, [["a"]], "not callable"),
        ({"word_lists": {"city": "oslo"}}, [["a"]], "list of words"),
        ({"word_lists": {"city": iter(["oslo"])}}, [["a"]], "only once"),
        ({"templates": "word[0]"}, [["a"]], "list of strings"),
        ({"templates": ["word[2..1]"]}, [["a"]], "not a template"),
        ({"templates": ["pos[0]"]}, [["a"]], "uses 'pos'"),
        ({"templates": []}, [["a"]], "No feature is left"),
        ({"templates": ["|".join(["ngram1[0]"] * 8)]}, [["a" * 30]], "more than 10,000,000"),
        ({"min_count": 9}, [["a"]], "No feature is left"),
        ({"window": -1}, [["a"]], "window"),
        ({"ngram_range": (3, 2)}, [["a"]], "ngram_range"),
    ],
)
def test_bad_input_is_named_and_leaves_the_fit_as_it_was(parameters, X, message):
    features = TokenFeatures()
    expected = by_name(features.fit_transform([ROWS]))
    with pytest.raises((TypeError, ValueError), match=message):
        features.set_params(**parameters).fit(X)
    assert by_name(features.transform([ROWS])) == expected


def test_columns_must_be_those_of_training():
    with pytest.raises(ValueError, match=r"0 columns.*had 1"):
        TokenFeatures().fit([ROWS]).transform([["Oslo"]])


def test_a_huge_word_has_few_features():
    X = TokenFeatures().fit_transform([["ab" * 100_000]])
    assert X.matrix.nnz < 300
    assert by_name(X)[0]["suffix2[0]=ab"] == 1


@given(corpora, corpora, st.integers(0, 99), st.sampled_from([0, 0.05, 0.5, 1]))
def test_a_selection_makes_those_columns_and_no_other(train, test, seed, share):
    features = TokenFeatures(extra_templates=EXTRA, columns=["tags"], embeddings={"a": [1, 2, 3]})
    features.fit([*train, [("a", ["N"])]])
    for _ in range(2):
        X = features.transform(train + test)
        mask = np.random.default_rng(seed).random(X.shape[1]) < share
        keep_features(features, mask)
        for selector in features, pickle.loads(pickle.dumps(features)):
            selected = selector.transform(train + test)
            assert_array_equal(selected.feature_names, X.feature_names[mask])
            assert_array_equal(selected.stacked().toarray(), X.stacked().toarray()[:, mask])
