"""Saved files hold no word that the model can do without, and nothing in the order of the text."""

import io
import pickle
import random
import unicodedata
import zipfile
import zlib
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    TextTagger,
    Vocabulary,
    export,
    prune_pipeline,
    runtime,
)
from sksoftmargin._core.strings import unpack_strings
from sksoftmargin.compat import CRF
from sksoftmargin.features import TokenFeatures
from sksoftmargin.runtime._file import unpack

SECRETS = ["4417123456789113", "qzxwvkjq", "Zürchwyß", "jq4417zz"]
PLACES = ["Oslo", "Lima", "Accra", "Nice"]
WORDS = [["we", verb, "in", place, "."] for verb in ("met", "live", "nice") for place in PLACES] * 3
WORDS += [["we", secret, "in", "Oslo", "."] for secret in SECRETS]
TAGS = [["O", "O", "O", "B-LOC", "O"]] * len(WORDS)
DICTS = [
    [{"w": word, "BOS": word == "we", "EOS": word == "."} for word in words] for words in WORDS
]
NEW = [["Qzxwvkjq", "Met", "in", "Nice", "Quito"]]


def tagger(**parameters):
    return ChainSoftmaxMarginTagger(random_state=0, **parameters)


def saved_files(model, folder, portable=True):
    """Every kind of file, decompressed."""
    yield pickle.dumps(model)
    joblib.dump(model, folder / "joblib")
    yield (folder / "joblib").read_bytes()
    with zipfile.ZipFile(io.BytesIO(skops.io.dumps(model))) as archive:
        yield b"".join(map(archive.read, archive.namelist()))
    if portable:
        export.save(model, folder / "portable")
        yield zlib.decompress((folder / "portable").read_bytes()[32:])


def secrets_in(files):
    encodings = "utf-8", "utf-16-le", "utf-32-le", "unicode_escape"
    return [
        {
            secret
            for secret in SECRETS
            for part in (secret[:4], secret[-4:], secret[:4].lower())
            for encoding in encodings
            # Short runs of digits turn up in any file.
            if (secret if part.isdigit() else part).encode(encoding) in file
        }
        for file in files
    ]


def test_the_search_finds_what_is_there(tmp_path):
    model = make_pipeline(TokenFeatures(), tagger()).fit(WORDS, TAGS)
    assert secrets_in(saved_files(model, tmp_path)) == [set(SECRETS)] * 4


def fit_text(pipeline):
    texts = list(map(" ".join, WORDS))
    spans = [[(text.index(" in ") + 4, len(text) - 2, "LOC")] for text in texts]
    return TextTagger(pipeline).fit(texts, spans)


WRAPPERS = {
    "pipeline": lambda pipeline: pipeline.fit(WORDS, TAGS),
    "nested": lambda pipeline: make_pipeline(pipeline[:-1], pipeline[-1]).fit(WORDS, TAGS),
    "text": fit_text,
    "calibrated": lambda pipeline: CalibratedTagger(pipeline, cv=2).fit(WORDS, TAGS),
    "frozen": lambda pipeline: CalibratedTagger(FrozenEstimator(pipeline.fit(WORDS, TAGS))).fit(
        WORDS, TAGS
    ),
    "search": lambda pipeline: SoftmaxMarginSearchCV(
        pipeline, {"chainsoftmaxmargintagger__C": [0.5, 1]}, cv=2
    ).fit(WORDS, TAGS),
}


@pytest.mark.parametrize("fit", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("remedy", ["min_count", "l1"])
def test_a_word_that_names_no_feature_is_in_no_file(fit, remedy, tmp_path):
    if remedy == "min_count":
        model = fit(make_pipeline(TokenFeatures(min_count=5), tagger()))
    else:
        model = prune_pipeline(fit(make_pipeline(TokenFeatures(), tagger(l1_ratio=0.9))))
    assert not any(secrets_in(saved_files(model, tmp_path)))


def test_a_tagger_that_was_pruned_by_itself_ships_no_such_word(tmp_path):
    model = make_pipeline(TokenFeatures(), tagger(l1_ratio=0.9)).fit(WORDS, TAGS)
    model[-1].prune()
    *_, portable = saved_files(model, tmp_path)
    assert not any(secrets_in([portable, *saved_files(prune_pipeline(model), tmp_path)]))


def test_lower_seen_outlives_the_words(tmp_path):
    features = TokenFeatures(templates=["lower_seen[0]"])
    model = make_pipeline(features, tagger()).fit(WORDS, TAGS)
    pruned = pickle.loads(pickle.dumps(prune_pipeline(model)))
    assert not any(secrets_in(saved_files(pruned, tmp_path)))
    X = pruned[0].transform(NEW)
    seen = [name.endswith("True") for name in X.feature_names[X.matrix.indices]]
    assert seen == [True, True, True, False]
    for other in pruned, runtime.load(tmp_path / "portable"):
        assert_allclose(other.predict_proba(NEW)[0], model.predict_proba(NEW)[0], atol=1e-6)
    assert unpack(io.BytesIO((tmp_path / "portable").read_bytes()), 1e9)[0]["input"]["unicode"] == (
        unicodedata.unidata_version
    )


def test_a_word_rarer_than_min_count_leaves_no_trace():
    other = [[word.replace("qzxwvkjq", "pbhfgyyp") for word in words] for words in WORDS]
    first, second = (TokenFeatures(min_count=5).fit(X) for X in (WORDS, other))
    assert pickle.dumps(first) == pickle.dumps(second)


def test_models_of_feature_dicts(tmp_path):
    pruned = tagger(l1_ratio=0.9, fit_intercept=False).fit(DICTS, TAGS).prune()
    export.write_crfsuite(pruned, tmp_path / "crfsuite")
    files = [*saved_files(pruned, tmp_path), (tmp_path / "crfsuite").read_bytes()]
    files.append(pickle.dumps(CRF(min_freq=2).fit(DICTS, TAGS)))
    assert not any(secrets_in(files))


def shuffled(X, seed):
    return random.Random(seed).sample(X, len(X))


@pytest.mark.parametrize("min_count", [1, 2])
def test_the_order_of_the_sentences_leaves_no_trace(min_count):
    rng = random.Random(0)
    words = ["".join(rng.choices("abAé1-", k=rng.randrange(9))) for _ in range(600)]
    X = [[(word, {word[:1], "x"}) for word in rng.choices(words, k=6)] for _ in range(200)]
    features = TokenFeatures(
        min_count=min_count, functions={"size": len}, word_lists={"some": words[:50]}
    )
    assert len({pickle.dumps(clone(features).fit(shuffled(X, seed))) for seed in range(3)}) == 1


def test_a_vocabulary_does_not_depend_on_the_order_or_the_batches():
    X = [*DICTS, [{"v": [1, 2], "z": 1}], [{"b": 1, "u": [3]}]]
    whole = Vocabulary().extend(X)[0]
    assert whole.names[: whole.n_sparse].tolist() == sorted(whole.names[: whole.n_sparse])
    for seed in range(3):
        vocabulary = Vocabulary()
        for sequence in shuffled(X, seed):
            old, (vocabulary, encoded, columns) = vocabulary, vocabulary.extend([sequence])
            assert vocabulary.names[columns].tolist() == old.names.tolist()
            assert (encoded[0] != vocabulary.encode([sequence])[0]).nnz == 0
        assert pickle.dumps(vocabulary) == pickle.dumps(whole)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_released_model_forgets_its_lexicon_when_saved_again():
    saved = (Path(__file__).parent / "released/format_2/shrunk_words.pickle").read_bytes()
    model = pickle.loads(saved)
    assert b"lexicon" in saved
    assert b"lexicon" not in pickle.dumps(model) + pickle.dumps(pickle.loads(saved)[-1])
    names = "\n".join(model[0].get_feature_names_out())
    for packed in model[0].__getstate__()["_index"]["symbols"]["indexes"].values():
        assert np.all([symbol in names for symbol in unpack_strings(packed)[1:]])
