"""A real small model, by name, against direct calls of it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksoftmargin import TextTagger, export, runtime
from sksoftmargin.features import Encoder, TokenFeatures

pytestmark = pytest.mark.torch

NAME = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def bert():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch").set_num_threads(1)
    kinds = transformers.AutoTokenizer, transformers.AutoModel
    return [kind.from_pretrained(NAME) for kind in kinds]


def states(model, ids):
    layers = model(pytest.importorskip("torch").tensor([ids]), output_hidden_states=True)
    upper = layers.hidden_states[model.config.num_hidden_layers // 2 + 1 :]
    return np.mean([layer[0].detach().numpy() for layer in upper], axis=0)


def direct(tokenizer, model, words):
    pieces = tokenizer(words, is_split_into_words=True, split_special_tokens=True)
    vectors, owners = states(model, pieces["input_ids"]), np.array(pieces.word_ids())
    rows = [owners == k for k in range(len(words))]
    rows = [own if own.any() else np.not_equal(owners, None) for own in rows]
    return np.array([vectors[own].mean(axis=0) for own in rows])


def test_any_words_in_one_batch(bert):
    X = [
        ["Tromsø", "is", "unpronounceable", "."],
        ["我", "在", "北", "京", "。", "Москва", "القاهرة", "दिल्ली"],
        ["👩‍👩‍👧", "🇳🇴", "ok", "e\u0301"],
        ["\u200b", "no", "", "pieces", "\xad"],
        ["[SEP]", "is", "text", "New York"],
        ["a"],
    ]
    found = Encoder(NAME).encode_words(X)
    assert found.dtype == np.float32
    assert_allclose(found, np.vstack([direct(*bert, words) for words in X]), atol=1e-4)
    assert np.isfinite(Encoder(NAME).encode_words([["\u200b"], ["\ud800", "a"], []])).all()


def test_a_text_longer_than_the_window(bert):
    tokenizer, model = bert
    words = np.random.default_rng(0).choice(["the", "cat", "saw", "a", "river"], 1000).tolist()
    found = Encoder(NAME).encode_words([words])
    for start, kept in (0, slice(0, 447)), (384, slice(447, 831)), (490, slice(831, 1000)):
        window = states(model, tokenizer(" ".join(words[start : start + 510]))["input_ids"])
        assert_allclose(found[kept], window[1:][kept.start - start : kept.stop - start], atol=1e-4)


def test_a_tagger_knows_names_that_it_has_not_seen(bert, tmp_path):
    def examples(places, people):
        names = [(name, "LOC") for name in places.split()] + [(n, "PER") for n in people.split()]
        return [f"I like {name} a lot." for name, _ in names], [
            [(7, 7 + len(name), kind)] for name, kind in names
        ]

    train = examples("Oslo Lima Berlin Tokyo Cairo", "Mary John Peter Susan David")
    texts, spans = examples("Madrid Nairobi Moscow", "Robert Linda Michael")
    model = TextTagger(features=TokenFeatures(embeddings=Encoder(NAME))).fit(*train)
    assert model.score(texts, spans) == 1 > TextTagger().fit(*train).score(texts, spans)
    assert len(model.estimator_[0].encoder_revision_) == 40

    export.save(model, tmp_path / "file")
    assert (tmp_path / "file").stat().st_size < 100_000
    for part in bert:
        part.save_pretrained(tmp_path / "copy")
    for source in NAME, tmp_path / "copy":
        found = runtime.load(tmp_path / "file", embeddings=Encoder(source)).predict(texts)
        for [entity], [expected] in zip(found, model.predict(texts)):
            assert entity == pytest.approx(expected, abs=1e-4)


def test_pieces_of_bytes_and_a_folder_that_changes(bert, tmp_path):
    tokenizers, transformers = map(pytest.importorskip, ["tokenizers", "transformers"])
    pieces = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    words = ["Oslo", "😀", "Tromsø", "is", "far"]
    pieces.train_from_iterator([" ".join(words)] * 2, vocab_size=268, show_progress=False)
    pieces.save(str(tmp_path / "pieces.json"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tmp_path / "pieces.json"))
    tokenizer.save_pretrained(tmp_path)
    config = transformers.GPT2Config(vocab_size=300, n_embd=8, n_layer=2, n_head=1)
    for seed in range(2):
        transformers.set_seed(seed)
        model = transformers.GPT2Model(config).eval()
        model.save_pretrained(tmp_path)
        encoding = pieces.encode(words, is_pretokenized=True)
        vectors, is_space = states(model, encoding.ids), np.equal(encoding.tokens, "Ġ")
        rows = [np.equal(encoding.word_ids, k) & ~is_space for k in range(len(words))]
        expected = [vectors[own].mean(axis=0) for own in rows]
        assert_allclose(Encoder(tmp_path).encode_words([words]), expected, atol=1e-5)


def test_a_model_that_is_missing_or_brings_code_is_refused(bert, tmp_path):
    with pytest.raises(ValueError, match=r"Cannot load the encoder.*save_pretrained"):
        Encoder(tmp_path / "nowhere").encode_words([["a"]])
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ValueError, match="its own code is refused"):
        Encoder(tmp_path).encode_words([["a"]])
    assert not (tmp_path / "ran").exists()
