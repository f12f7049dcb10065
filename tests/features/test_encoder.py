"""The cache, the scaling and the files of an encoder, with a stand-in for the network."""

import os
import pickle
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skops.io
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import StandardScaler

from sksoftmargin import (
    CalibratedTagger,
    SoftmaxMarginSearchCV,
    TextTagger,
    export,
    prune_pipeline,
    runtime,
)
from sksoftmargin._core.words.lexicon import Lexicon
from sksoftmargin._input.node_features import pack_features
from sksoftmargin.features import Encoder, TokenFeatures, _merging, _vector_cache
from sksoftmargin.features._network import average_pieces, cut_windows, join_words
from sksoftmargin.features._shared_folder import shared_folder
from tests.features.stand_in import SIZE, Hub, vectors_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["Oslo", "New York", "Rio de Janeiro"]
TEXTS = [f"on day {k} to {NAMES[k % 3]} by sea" for k in range(10, 28)]
SPANS = [[(13, len(text) - 7, "LOC")] for text in TEXTS]
WORDS = [text.split() for text in TEXTS]


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path)


def tagger(hub, **params):
    return TextTagger(features=TokenFeatures(embeddings=hub.encoder(), **params))


def raw(sequences, commit="a" * 40):
    return np.vstack([vectors_of(words, commit) for words in sequences])


def test_vectors_come_in_the_order_of_the_words(hub):
    X = [WORDS[2], [], WORDS[0], WORDS[2], ["on day"], ["on", "day"], ["\ud800"]]
    for _ in range(2):
        assert_array_equal(hub.encoder().encode_words(X), raw(X))
    assert len(hub.encoded()) == 5
    assert hub.encoder().encode_words([[]]).shape == (0, SIZE)


def test_the_scale_is_learnt_from_the_training_words_alone(hub):
    hub.encoder().encode_words(WORDS)  # The cache knows more.
    features = TokenFeatures(embeddings=hub.encoder())
    scaler, factor = StandardScaler().fit(raw(WORDS[:4])), 10 / np.sqrt(SIZE)
    for X, words in (
        (features.fit_transform(WORDS[:4]), WORDS[:4]),
        (features.transform(WORDS), WORDS),
    ):
        assert_allclose(X.dense, scaler.transform(raw(words)) * factor, atol=1e-4)
    assert np.abs(features.fit([["one"]]).transform(WORDS).dense).max() < 1000


def test_shards_learn_the_scale_of_all_words(hub):
    features = TokenFeatures(embeddings=hub.encoder())
    a, b, c = (
        _merging.count_features(features, shard, None, Lexicon(), None)
        for shard in (WORDS[:1], WORDS[1:5], WORDS[5:])
    )
    merged = _merging.finish(_merging.merge({0: _merging.merge({0: a, 1: b}), 2: c}))
    assert_allclose(merged.transform(WORDS).dense, features.fit_transform(WORDS).dense, atol=1e-4)


def test_vectors_stay_float32_beside_any_features(hub):
    X = [[(word, 0.1) for word in ["la", "lalala", "la", "la", "la", "la"]]] * 2
    X = TokenFeatures(embeddings=hub.encoder()).fit_transform(X)[[1, 0]]
    assert pack_features(X.matrix, X.dense).dense.dtype == np.float32


@pytest.mark.parametrize(
    "run",
    [
        lambda model: cross_val_score(model, TEXTS, SPANS, cv=2),
        lambda model: CalibratedTagger(model, cv=2).fit(TEXTS, SPANS),
        lambda model: GridSearchCV(model, {"features__window": [0, 1]}, cv=2).fit(TEXTS, SPANS),
        lambda model: SoftmaxMarginSearchCV(model, {"estimator__C": [1, 2]}, cv=2).fit(
            TEXTS, SPANS
        ),
    ],
)
def test_each_text_is_encoded_once(hub, run):
    run(tagger(hub))
    assert sorted(hub.encoded()) == sorted([("Ada", "saw", "Oslo"), *map(tuple, WORDS)])


def test_threads_share_the_work(hub):
    X = [["slow", str(k)] for k in range(6)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(hub.encoder().encode_words, [X[:4], X[2:], X]))
    assert_array_equal(np.vstack(found), raw(X[:4] + X[2:] + X))
    assert len(hub.encoded()) == len(X)


@pytest.mark.slow
def test_worker_processes_share_the_cache(hub):
    X = [["slow", str(k)] for k in range(8)]
    encode = hub.encoder().encode_words
    encode(X[:2])
    found = Parallel(n_jobs=2)(delayed(encode)(part) for part in (X[:6], X[1:]))
    assert_array_equal(np.vstack([*found, encode(X)]), raw(X[:6] + X[1:] + X))
    assert len(hub.encoded()) == len(X)


@pytest.mark.slow
def test_the_cache_goes_when_the_program_ends(tmp_path):
    code = "from sksoftmargin.features._shared_folder import *; assert shared_folder().is_dir()"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True
    )
    assert not list(tmp_path.glob("sksoftmargin-vectors-*"))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_the_cache_is_bounded_private_and_without_text(hub, own_cache):
    X = [[f"secret{k}"] * 500 for k in range(20)]  # 16 kB each
    for _ in range(2):
        assert_array_equal(hub.encoder(cache_size=0.15).encode_words(X), raw(X))
    assert 30 <= len(hub.encoded()) < 35
    [file] = shared_folder().iterdir()
    assert file.stat().st_size < 0.18 * 2**20
    assert b"secret" not in file.read_bytes()
    assert os.name != "posix" or file.parent.stat().st_mode & 0o077 == 0


def test_abandoned_caches_are_removed(tmp_path, own_cache):
    old, recent = (tmp_path / f"sksoftmargin-vectors-{digit * 24}" for digit in "01")
    old.mkdir(), recent.mkdir(), os.utime(old, (0, 0))
    shared_folder()
    assert recent.exists() and not old.exists()


def test_encoding_goes_on_without_a_cache(hub, tmp_path, own_cache):
    assert_array_equal(hub.encoder(cache_size=0).encode_words(WORDS), raw(WORDS))
    assert not list(tmp_path.glob("sksoftmargin-*"))
    (shared_folder() / "vectors.sqlite").write_text("damaged" * 100)
    with pytest.warns(UserWarning, match="cache failed"):
        assert_array_equal(hub.encoder().encode_words(WORDS), raw(WORDS))


def test_no_claim_outlives_a_failure_or_a_dead_process(hub, own_cache):
    with pytest.raises(RuntimeError, match="out of memory"):
        hub.encoder().encode_words([["fail"]])
    store = sqlite3.connect(shared_folder() / "vectors.sqlite")
    assert store.execute("SELECT * FROM claims").fetchall() == []
    with store:
        store.execute("INSERT INTO claims VALUES (?, 0)", [b"key"])
    store.close()
    assert list(_vector_cache.fetch([b"key"], list, lambda keys: [keys], 1e6)) == [(b"key", b"key")]


def test_files_keep_to_the_revision_and_hold_no_vectors(hub, tmp_path):
    model = tagger(hub).fit(TEXTS, SPANS)
    new, size = ["to Qzxwv or Oslo by air", ""], len(pickle.dumps(model))
    expected = model.predict_proba(new)[0]
    assert len(pickle.dumps(model)) == size
    assert model.estimator_[0].encoder_revision_ == "a" * 40

    hub.push("b" * 40)
    saved = skops.io.dumps(model)
    export.save(model, tmp_path / "file", dtype="float64")
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)),
        prune_pipeline(model),
    ):
        assert_allclose(loaded.predict_proba(new)[0], expected)
    assert clone(model).fit(TEXTS, SPANS).estimator_[0].encoder_revision_ == "b" * 40

    [found, none] = runtime.load(tmp_path / "file", embeddings=hub.encoder()).predict(
        [TEXTS[0], ""]
    )
    assert found[0] == pytest.approx(model.predict(TEXTS[:1])[0][0]) and not none
    for wrong in None, {"Oslo": np.ones(SIZE)}:
        with pytest.raises(ValueError, match=r"Pass embeddings=Encoder\(.*model', revision='aaa"):
            runtime.load(tmp_path / "file", embeddings=wrong)


def test_a_copy_of_the_model_serves_and_another_model_does_not(hub, tmp_path):
    features = TokenFeatures(embeddings=hub.encoder())
    expected = features.fit_transform(WORDS).dense
    (tmp_path / "other").mkdir()
    other = Hub(tmp_path / "other")
    assert_array_equal(
        features.set_params(embeddings=other.encoder()).transform(WORDS).dense, expected
    )
    other.push("c" * 40)
    with pytest.raises(ValueError, match="gives other vectors"):
        features.transform(WORDS)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"pip install .sksoftmargin\[encoder\]"):
        TokenFeatures(embeddings=Encoder("any/name")).fit(WORDS)


@pytest.mark.parametrize("size", [1, 8, 30])
def test_windows_keep_each_piece_once_with_context(size):
    for n in range(100):
        windows = list(cut_windows(0, n, size))
        assert [piece for window in windows for piece in window.kept] == list(range(n))
        for _, seen, kept in windows:
            assert len(seen) == min(size, n)
            assert seen.start <= max(kept.start - size // 8, 0)
            assert n >= seen.stop >= min(kept.stop + size // 8, n)


def test_pieces_go_to_every_word_that_they_touch():
    text, words = join_words(["in", "東", "京", "\u200b", "ab"])
    assert text == " in 東京 \u200b ab"
    pieces = np.array([[0, 3], [4, 4], [4, 6], [9, 10], [10, 11]])
    found = average_pieces(np.float32([[1], [20], [3], [4], [7]]), pieces, words)
    assert found.ravel().tolist() == [1, 3, 3, 7, 5.5]
