import contextlib
import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pycrfsuite import ItemSequence

from sksoftmargin import Vocabulary
from sksoftmargin._compile import cpython
from sksoftmargin._input import item_kernel
from sksoftmargin._input.dicts import holds_named_features
from sksoftmargin._input.item_kernel import SKIPPED, list_features
from sksoftmargin._input.sequences import list_sequences

# A small alphabet makes names collide, as in {"a": "b:a"} and {"a:b": "a"}.
texts = st.text("ab:é\n", max_size=3)
values = st.recursive(
    texts
    | st.booleans()
    | st.integers(-3, 3)
    | st.floats(-9, 9)
    | st.lists(texts, max_size=3)
    | st.sets(texts, max_size=3),
    lambda inner: st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
tokens = st.dictionaries(texts, values, max_size=4) | st.lists(texts, max_size=3)
data = st.lists(st.lists(tokens, max_size=3), max_size=3)


def by_name(X):
    """The non-zero features of each token."""
    rows = X.stacked().toarray()
    return [{X.feature_names[j]: row[j] for j in np.flatnonzero(row)} for row in rows]


def crfsuite_rows(sequences, names):
    rows = []
    for token in (token for sequence in sequences for token in sequence):
        # ItemSequence.items() keeps the last of two equal names, so give it one at a time.
        total = Counter()
        for part in single_features(token):
            total.update(ItemSequence([part]).items()[0])
        rows.append([total[name] for name in names])
    return np.reshape(rows, (len(rows), len(names)))


def single_features(value):
    if isinstance(value, dict):
        return [{key: part} for key, inner in value.items() for part in single_features(inner)]
    return [[name] for name in value] if isinstance(value, list | set) else [value]


@given(data, data)
def test_agrees_with_crfsuite(train, test):
    before = copy.deepcopy(train)
    vocabulary, X, _ = Vocabulary().extend(train)
    names = {name for x in train for token in ItemSequence(x).items() for name in token}
    assert sorted(vocabulary.names) == sorted(names)
    assert X.lengths.tolist() == list(map(len, train))
    assert X.matrix.indices.dtype == X.matrix.indptr.dtype == np.int32
    assert_allclose(X.matrix.toarray(), crfsuite_rows(train, vocabulary.names), atol=1e-12)
    encoded = vocabulary.encode(test).matrix.toarray()
    assert_allclose(encoded, crfsuite_rows(test, vocabulary.names), atol=1e-12)
    assert train == before


@given(data)
def test_the_kernel_and_plain_python_read_alike(sequences):
    wrapped = [[MappingProxyType(t) if isinstance(t, dict) else t for t in x] for x in sequences]
    (quick, X, _), (plain, expected, _) = map(Vocabulary().extend, [sequences, wrapped])
    assert quick.names.tolist() == plain.names.tolist()
    assert_array_equal(X.matrix.toarray(), expected.matrix.toarray())


@pytest.mark.skipif(not cpython.IS_AVAILABLE, reason="the JIT is off")
def test_the_kernel_reads_nested_dicts_and_numbers_and_keeps_no_reference():
    inner = {"é": np.float32(0.5), "n": -1, "none": None, "list": ["a", np.str_("b")]}
    tokens = [{"k": inner, "long": "x" * 100_000}, {"set": {"a"}}, ("a",), Counter("aa")]
    references = sys.getrefcount(inner), sys.getrefcount(Counter)
    features = list_features(tokens)
    assert (sys.getrefcount(inner), sys.getrefcount(Counter)) == references
    assert features.counts.tolist() == [5, SKIPPED, 1, 1]
    assert features.values.tolist() == [0.5, -1, 1, 1, 1, 1, 2]
    data, starts, stops = features.names
    names = [data[start:stop].tobytes().decode() for start, stop in zip(starts, stops)]
    assert names == ["k:é", "k:n", "k:list:a", "k:list:b", "long:" + "x" * 100_000, "a", "a"]


@pytest.mark.parametrize("depth", [32, 33])
def test_the_limit_of_nesting(depth):
    token = "v"
    for _ in range(depth):
        token = {"k": token}
    with pytest.raises(ValueError, match="32 deep") if depth > 32 else contextlib.nullcontext():
        assert Vocabulary().extend([[token]])[0].names.tolist() == ["k:" * depth + "v"]


def test_a_long_binary_matrix_is_an_ordinary_one():
    vocabulary, X, _ = Vocabulary().extend([[["a"]] * 2000])
    for matrix in X.matrix, vocabulary.encode([[["a"]] * 2000]).matrix:
        matrix *= 2
        assert matrix.sum() == 4000


def test_many_batches_of_mixed_tokens():
    sequence = [{"w": str(i % 7), "x": i / 8, "even": i % 2 == 0} for i in range(1500)]
    sequence[700] = {"w": ["1", "2"], "n": {"x": 3}}
    sequences = [sequence[:600], [], sequence[600:]]
    vocabulary, X, _ = Vocabulary().extend(sequences)
    assert_array_equal(X.matrix.toarray(), crfsuite_rows(sequences, vocabulary.names))


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ({"k": None, "a": {"b": None}}, {}),
        (MappingProxyType({"k": MappingProxyType({"a": 2})}), {"k:a": 2}),
        ({b"k": "é".encode(), np.str_("s"): np.str_("t")}, {"k:é": 1, "s:t": 1}),
        ({"a": np.float32(0.5), "b": np.True_, "c": np.array(3)}, {"a": 0.5, "b": 1, "c": 3}),
        ({"k": ("a", "a"), "s": np.array(["b"]), "e": []}, {"k:a": 2, "s:b": 1}),
        ({"v": (1, 2), "n": {"v": np.float32([3])}}, {"v:0": 1, "v:1": 2, "n:v:0": 3}),
        ({"\ud800": "a", "k": "\udfff"}, {"\ud800:a": 1, "k:\udfff": 1}),
        (frozenset("ab"), {"a": 1, "b": 1}),
    ],
)
def test_forms_beyond_crfsuite(token, expected):
    vocabulary, X, _ = Vocabulary().extend([[token]])
    assert by_name(X) == by_name(vocabulary.encode([[token]])) == [expected]
    assert {type(name) for name in vocabulary.names} <= {str}


def test_extend_keeps_the_old_features():
    old, X, _ = Vocabulary().extend([[{"a": 1, "v": [1, 2]}, {"b": 2}]])
    assert_array_equal(X.dense, [[1, 2], [0, 0]])
    new, X, columns = old.extend([[{"u": [5], "c": 3, "v": [3, 4]}]])
    assert old.names.tolist() == new.names[columns].tolist() == ["a", "b", "v:0", "v:1"]
    assert (new.n_sparse, len(new)) == (3, 6)
    assert by_name(X) == [{"c": 3, "u:0": 5, "v:0": 3, "v:1": 4}]


@given(st.lists(st.booleans(), min_size=7, max_size=7))
def test_select_drops_columns(mask):
    sequences = [[{"a": 1, "v:x": [2, 3, 4]}, {"b": 5, "u": [6, 7]}]]
    vocabulary, X, _ = Vocabulary().extend(sequences)
    selected = pickle.loads(pickle.dumps(vocabulary.select(mask)))
    assert_array_equal(selected.names, vocabulary.names[mask])
    assert_array_equal(selected.encode(sequences)[0].toarray(), X[0].toarray()[:, mask])


def holds_itself():
    token = {}
    token["again"] = token
    return token


@pytest.mark.parametrize(
    ("token", "error", "message"),
    [
        ({"k": np.nan}, ValueError, "key 'k'.*NaN"),
        ({"k": 10**400}, ValueError, "key 'k'.*larger"),
        ({"k": {"n": [1, np.inf]}}, ValueError, "key 'k'.*infinity"),
        ({"k": 2j}, TypeError, "key 'k'.*complex"),
        ({"k": object()}, TypeError, "key 'k'.*object"),
        ({"k": ["a", 1]}, TypeError, "key 'k'.*strings"),
        ({"k": [1, "a"]}, TypeError, "key 'k'.*all numbers"),
        ({"k": np.eye(2)}, TypeError, "key 'k'.*flat"),
        ({"v": [1, 2, 3]}, ValueError, "key 'v'.*3 numbers.*had 2"),
        ({3: "a"}, TypeError, "key 3.*strings"),
        (holds_itself(), ValueError, "key 'again'.*32 deep"),
        (["a", 1.0], TypeError, "expected a feature name"),
        ("word", ValueError, "TokenFeatures"),
    ],
)
def test_errors_name_the_place(token, error, message):
    vocabulary, _, _ = Vocabulary().extend([[{"v": [1, 2]}]])
    for read in (vocabulary.encode, vocabulary.extend):
        with pytest.raises(error, match=f"sequence 2, token 600.*{message}"):
            read([[{}], [], [{"a": "b"}] * 600 + [token]])


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([[], [{}]], True),
        ([[[], ("a",)]], True),
        ([[{"a"}]], True),
        ([np.array([["a", "b"]])], True),
        ([[[]]], True),
        ([["word"]], False),
        ([[[], [1.0]]], False),
        ([np.eye(2)], False),
        ([[]], False),
    ],
)
def test_holds_named_features(X, expected):
    assert holds_named_features(list_sequences(X)) is expected


@given(st.lists(st.text(st.characters() | st.sampled_from("\0\n\ud83d\ude00")), unique=True))
def test_any_string_survives_saving(names):
    vocabulary, X, _ = Vocabulary().extend([[names]])
    loaded = skops.io.loads(skops.io.dumps(vocabulary), trusted=[Vocabulary])
    assert loaded.names.tolist() == sorted(names)
    assert by_name(loaded.encode([[names]])) == by_name(X)


def test_columns_of_sets_are_the_same_in_another_process():
    code = "Vocabulary().extend([[set('abcdefg'), {'k': set('hijklmn')}]])[0].names.tolist()"
    command = [sys.executable, "-c", f"from sksoftmargin import Vocabulary; print({code})"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert printed.strip() == str(eval(code))


def test_encoding_remembers_nothing_unseen():
    vocabulary, _, _ = Vocabulary().extend([[{"w": "a", "x": 0.5}]])
    saved = pickle.dumps(vocabulary)
    tracemalloc.start()
    vocabulary.encode([[{"w": str(i), f"k{i}": 1, "x": i / 7} for i in range(5000)]])
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000
    assert pickle.dumps(vocabulary) == saved


def test_without_the_gil_the_kernel_reads_only_its_own_copies(monkeypatch):
    names, inner = ["a", "b"], OrderedDict(x=2.0)
    tokens = [{"k": "v"}, {"names": names, "inner": {"deep": inner}}, names]
    expected = by_name(Vocabulary().extend([tokens])[1])
    kernel = item_kernel._list_features

    def meddled_with(*arguments):
        for container in names, inner, *tokens:
            container.clear()
        return kernel(*arguments)

    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    monkeypatch.setattr(item_kernel, "_list_features", meddled_with)
    assert by_name(Vocabulary().extend([tokens])[1]) == expected


def test_threads_share_a_vocabulary():
    sequences = [[{"w": str(i), "x": i / 3} for i in range(3000)]]
    vocabulary, X, _ = Vocabulary().extend(sequences)
    with ThreadPoolExecutor(4) as pool:
        for encoded in pool.map(vocabulary.encode, [sequences] * 4):
            assert (encoded.matrix != X.matrix).nnz == 0
