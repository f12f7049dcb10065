"""How TextTagger trains: its temperature, its long texts and the tags that its data lacks."""

import math
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger, TextTagger, export, runtime
from sksoftmargin._core.schemes import find_spans
from sksoftmargin._meta.text_examples import Annotated, cut
from sksoftmargin.datasets import read_conll
from sksoftmargin.features import TokenFeatures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

THREE = ["We flew to Oslo.", "Lima is far.", "They moved to New York, by sea."]
THREE_SPANS = [[(11, 15, "LOC")], [(0, 4, "LOC")], [(14, 22, "LOC")]]


def chain(**params):
    return ChainSoftmaxMarginTagger(**{"constraints": "bioes", "random_state": 0} | params)


def few_features(tagger):
    return make_pipeline(TokenFeatures(templates=["word[0]", "word[-1]", "word[1]"]), tagger)


def noisy(n, seed):
    """After "to" a name is an entity nine times in ten, and after "at" seven."""
    rng, texts, spans = np.random.default_rng(seed), [], []
    for k in range(n):  # The shares are exact, so that no luck of the sample counts as an error.
        cue, tenths = [("to", 9), ("at", 7), ("of", 1)][k % 3]
        name = " ".join(f"N{j}" for j in rng.integers(3, size=rng.integers(1, 4)))
        texts.append(f"go {cue} {name} now")
        spans.append([(6, 6 + len(name), "X")] if k % 10 < tenths else [])
    return texts, spans


def places(n, lengths, seed):
    rng = np.random.default_rng(seed)
    names = [
        " ".join("".join(rng.choice(list("abdeiklmnorstu"), 5)).title() for _ in range(length))
        for length in rng.choice(lengths, n)
    ]
    return [f"we flew to {name} today" for name in names], [
        [(11, 11 + len(name), "LOC")] for name in names
    ]


def joined(texts, spans):
    starts = accumulate((len(text) + 1 for text in texts), initial=0)
    shifted = [(a + k, b + k, kind) for k, own in zip(starts, spans) for a, b, kind in own]
    return [" ".join(texts)], [shifted]


def overconfidence(model, texts, spans):
    found = zip(model.predict(texts), map(set, spans))
    gaps = [e.probability - ((e.start, e.stop, e.type) in own) for es, own in found for e in es]
    return np.mean(gaps)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"beta": 20},
        {"beta": math.inf, "tol": 0.01},
        {"beta": math.inf, "tol": 0.01, "decoder": "entities"},
        {"constraints": "bio", "cost": None},
    ],
)
def test_entities_are_as_probable_as_they_are_right(params):
    model = TextTagger(few_features(chain(**params))).fit(*noisy(900, 0))
    assert abs(overconfidence(model, *noisy(900, 1))) < 0.03


@pytest.mark.parametrize("n", [900, 7200])  # in halves, and with a fifth held out
def test_one_long_text_is_calibrated(n):
    model = TextTagger(few_features(chain(beta=5, tol=0.01))).fit(*joined(*noisy(n, 0)))
    assert abs(overconfidence(model, *joined(*noisy(900, 1)))) < 0.03


def test_the_temperature_weighs_texts():
    texts, spans = noisy(900, 0)
    weight = [1 if own else 0.2 for own in spans]
    model = TextTagger(few_features(chain())).fit(texts, spans, weight)
    stated = [e.probability for found in model.predict(texts) for e in found]
    right = 0.9 + 0.7, 0.2 * (0.1 + 0.3)  # of "to" and "at", by weight
    assert np.mean(stated) == pytest.approx(right[0] / sum(right), abs=0.03)


@pytest.mark.parametrize(
    "params",
    [{"beta": math.inf, "decoder": "entities"}, {"loss": "perceptron"}, {"n_hidden_states": 2}],
)
def test_three_texts_get_probabilities_that_the_runtime_shares(params, tmp_path):
    unfitted = TextTagger(chain(**params))
    assert hasattr(unfitted, "predict_spans")
    found = unfitted.fit(THREE, THREE_SPANS).predict(THREE)
    assert [[(e.start, e.stop, e.type) for e in own] for own in found] == THREE_SPANS
    assert all(0.5 < own[0].probability < 1 for own in found)
    export.save(unfitted, tmp_path / "model", dtype="float64")
    shipped = runtime.load(tmp_path / "model").predict(THREE)
    assert [own[0][3] for own in shipped] == pytest.approx([own[0][3] for own in found])


def test_the_winner_of_a_search_is_calibrated():
    search = GridSearchCV(few_features(chain(beta=20)), {"chainsoftmaxmargintagger__C": [1]}, cv=2)
    model = TextTagger(search).fit(*noisy(900, 0))
    assert abs(overconfidence(model, *noisy(900, 1))) < 0.03


def test_a_calibrated_tagger_is_not_calibrated_again():
    model = TextTagger(CalibratedTagger(chain(beta=math.inf), cv=2)).fit(*noisy(60, 0))
    assert not hasattr(model.estimator_[-1].estimator_, "predict_proba")


@pytest.mark.parametrize(
    ("scheme", "prefixes"), [("bioes", "BEIS"), ("bilou", "BILU"), ("bio", "BI"), ("iob1", "BI")]
)
@pytest.mark.parametrize("length", [1, 2, 4])
def test_every_type_has_every_tag(scheme, prefixes, length):
    texts, spans = places(3, [length], 0)
    model = TextTagger(chain(constraints=scheme)).fit([*texts, "Ada"], [*spans, [(0, 3, "PER")]])
    tags = [f"{prefix}-{kind}" for prefix in prefixes for kind in ("LOC", "PER")]
    assert model.classes_.tolist() == sorted([*tags, "O"])


@pytest.mark.parametrize(("seen", "unseen"), [([1, 2], [3]), ([1], [2, 3]), ([2, 3], [1])])
def test_entities_of_an_unseen_length_are_found(seen, unseen):
    model = TextTagger().fit(*places(60, seen, 0))
    assert model.score(*places(30, seen, 1)) == 1
    assert model.score(*places(30, unseen, 1)) > 0.8


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 70)), max_size=20))
def test_pieces_hold_every_word_and_every_entity_whole(runs):
    stops = list(accumulate(length for _, length in runs))
    spans = [("X", stop - n, stop) for (is_entity, n), stop in zip(runs, stops) if is_entity]
    whole = Annotated(list(map(str, range(max(stops, default=0)))), spans, 0)
    pieces = cut(whole)
    assert [word for piece in pieces for word in piece.words] == whole.words
    assert [tag for piece in pieces for tag in piece.tags("bioes")] == whole.tags("bioes")
    assert all(len(piece.words) <= 128 for piece in pieces)


def word_before(texts):
    return [[{"before": word} for word in ["", *words[:-1]]] for words in texts]


@pytest.mark.parametrize(
    "features", [TokenFeatures(templates=["word[-1]"]), FunctionTransformer(word_before)]
)
def test_features_see_across_the_cuts(features):
    # Only the word before tells a token's type, so the first of a piece must still see it.
    words = np.random.default_rng(0).choice(["a", "b"], 400).tolist()
    spans = [(2 * k + 2, 2 * k + 3, kind) for k, kind in enumerate(words[:-1])]
    pipeline = make_pipeline(features, chain())
    _, data, _ = TextTagger(pipeline)._prepare([" ".join(words)], [spans]).context
    n_pieces = sum(not piece.is_stand_in for piece in data.pieces)
    predicted = pipeline[-1].fit(data.X, data.y).predict(data.X)
    assert n_pieces > 8
    assert predicted.tolist()[1:n_pieces] == data.y[1:n_pieces]


def test_cuts_do_not_fall_in_step_with_regular_records():
    data = joined(["x"] + ["x " * 30 + "to x"] * 20, [[]] + [[(63, 64, "A")]] * 20)
    assert TextTagger(few_features(chain())).fit(*data).score(*data) == 1


def test_a_long_text_needs_no_more_passes_than_its_sentences():
    data = noisy(500, 0)
    apart, whole = (TextTagger().fit(*each).estimator_[-1] for each in (data, joined(*data)))
    assert whole.n_iter_ <= 3 * apart.n_iter_


@pytest.mark.slow
@pytest.mark.parametrize("beta", [1, math.inf])
def test_probabilities_on_news(data_dir, beta):
    def read(name, n):
        X, y = read_conll(data_dir / "conll2003" / name)
        texts, spans = [], []
        for tokens, tags in zip(X[:n], y):
            words = [token if isinstance(token, str) else token[0] for token in tokens]
            starts = list(accumulate((len(word) + 1 for word in words), initial=0))
            texts.append(" ".join(words))
            spans.append([(starts[a], starts[b] - 1, kind) for kind, a, b in find_spans(tags)])
        return texts, spans

    model = TextTagger(chain(beta=beta)).fit(*read("eng.train", 1500))
    assert abs(overconfidence(model, *read("eng.testa", None))) < 0.03
