import copy
import json
import math
import pickle
from html.parser import HTMLParser

import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    Entity,
    SoftmaxMarginSearchCV,
    TextTagger,
)
from sksoftmargin._meta.entity_lists import EntityList
from sksoftmargin.datasets import read_spans
from sksoftmargin.features import TokenFeatures
from sksoftmargin.metrics import span_f1_scorer, span_recall_scorer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAMES = ["We flew to _.", "👩🏽‍🚒 (_) is cold", "我在_住", "Cafe\u0301s of\r\n_, too"]
PLACES = ["Oslo", "New York", "北京", "San Jose\u0301"]
TEXTS = [frame.replace("_", place) for place in PLACES for frame in FRAMES] + ["", " ", "No."]
SPANS = [
    [(frame.index("_"), frame.index("_") + len(place), "LOC")]
    for place in PLACES
    for frame in FRAMES
] + [[], [], []]


def tagger(**params):
    return ChainSoftmaxMarginTagger(C=10, random_state=0, **params)


def offsets(entities):
    return [[(each.start, each.stop, each.type) for each in of_text] for of_text in entities]


@pytest.fixture(scope="module")
def model():
    return TextTagger().fit(TEXTS, SPANS)


def test_entities_come_back_in_characters_as_lists(model):
    predicted = model.predict(TEXTS)
    assert offsets(predicted) == SPANS
    assert isinstance(predicted, list)
    assert predicted == [list(entities) for entities in predicted] == model.predict_spans(TEXTS)
    assert json.loads(json.dumps(predicted))[0][0][:3] == ["LOC", 11, 15]
    assert all(0.5 < entity.probability < 1 for entities in predicted for entity in entities)
    assert model.classes_.tolist() == ["B-LOC", "E-LOC", "I-LOC", "O", "S-LOC"]
    assert (model.predict([]), model.predict([""]), model.misaligned_spans_) == ([], [[]], [])


def test_score_is_f1_on_the_spans_as_given(model):
    truth = [[(11, 15, "LOC"), (11, 14, "LOC")], [(0, 1, "X")]]
    assert model.score(TEXTS[:2], truth) == pytest.approx(2 / 5)
    assert model.score(TEXTS[:2], truth, sample_weight=[1, 0]) == pytest.approx(2 / 3)
    assert span_recall_scorer(model, TEXTS[:2], truth) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "estimator",
    [
        tagger(),
        tagger(constraints="BMES"),
        make_pipeline(TokenFeatures(window=1), tagger(constraints="bilou")),
        make_pipeline(TokenFeatures(), GridSearchCV(tagger(), {"C": [3, 10]}, cv=2)),
        CalibratedTagger(tagger(beta=math.inf, constraints="bio"), cv=2),
    ],
)
def test_kinds_of_estimator(estimator):
    predicted = TextTagger(estimator).fit(TEXTS, SPANS).predict(TEXTS)
    assert offsets(predicted) == SPANS
    assert 0 < predicted[0][0].probability <= 1


def test_a_tagger_that_was_fitted_on_words(model):
    frozen = TextTagger(FrozenEstimator(model.estimator_)).fit(TEXTS[:1], SPANS[:1])
    assert frozen.predict(TEXTS) == model.predict(TEXTS)


def test_a_frozen_tagger_without_probabilities():
    words = make_pipeline(TokenFeatures(), tagger(beta=math.inf))
    words.fit([["to", "Oslo"], ["No", "."]], [["O", "B-LOC"], ["O", "O"]])
    svm = TextTagger(FrozenEstimator(words)).fit(TEXTS, SPANS)
    assert offsets(svm.predict(["to Oslo"])) == [[(3, 7, "LOC")]]
    assert math.isnan(svm.predict(["to Oslo"])[0][0].probability)
    assert "nan" not in svm.predict(["to Oslo"])[0]._repr_html_()
    assert not hasattr(svm, "predict_spans")


def test_spacy_dicts_stand_for_lists_of_spans(model):
    dicts = [{"entities": spans, "cats": {}} for spans in SPANS]
    assert TextTagger().fit(TEXTS, pd.Series(dicts)).predict(TEXTS) == model.predict(TEXTS)
    assert model.score(TEXTS, iter(dicts)) == 1
    with pytest.raises(ValueError, match=r"y\[1\] is \{'cats'.*as 'entities'"):
        model.score(TEXTS[:2], [dicts[0], {"cats": {}}])


@pytest.mark.parametrize("container", [tuple, iter, pd.Series])
def test_containers_and_entities_as_spans(model, container):
    again = TextTagger().fit(container(TEXTS), container(model.predict(TEXTS)))
    assert again.predict(pl.Series(TEXTS)) == model.predict(TEXTS)


def test_a_weight_of_zero_leaves_a_text_out():
    wrong = [[(0, 2, "LOC")]] * 9
    fitted = TextTagger().fit(TEXTS + TEXTS[:1] * 9, SPANS + wrong, [1] * len(TEXTS) + [0] * 9)
    assert offsets(fitted.predict(TEXTS)) == SPANS


def test_spans_that_do_not_fit_are_counted_with_their_places():
    spans = [[(11, 14, "LOC"), (12, 13, "X"), (20, 30, "X")], *SPANS[1:]]
    with pytest.warns(UserWarning, match="3 of 18 spans") as caught:
        fitted = TextTagger().fit(TEXTS, spans)
    assert "cuts a token (1; widened to whole tokens): text 0 [11:14] 'Osl'" in str(
        caught[0].message
    )
    assert fitted.misaligned_spans_ == [
        (0, 11, 14, "LOC", "cuts a token"),
        (0, 12, 13, "X", "overlaps another"),
        (0, 20, 30, "X", "is outside the text"),
    ]
    assert b"Osl" not in pickle.dumps(vars(fitted) | {"estimator_": None})
    assert TextTagger(tokenizer="(?s).").fit(TEXTS[:1], [spans[0][:1]]).misaligned_spans_ == []


@pytest.mark.parametrize(
    ("texts", "spans", "message"),
    [
        (TEXTS, SPANS[1:], "19 texts, but 18 lists"),
        (TEXTS[0], SPANS[0], r"pass \[text\]"),
        (TEXTS[:1], SPANS[0], r"y\[0\] holds 11.*one list for each text"),
        ([["a"]], [["O"]], "Expected a string as text 0"),
        (pd.DataFrame({"text": TEXTS}), SPANS, "one column"),
        (["a"], [[]], "no span"),
        (TEXTS, None, "requires y"),
        (TEXTS, [*SPANS[1:], None], r"y\[18\] is None. Leave out"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(model, texts, spans, message):
    before = dict(vars(model))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(texts, spans)
    assert vars(model) == before
    with pytest.raises(NotFittedError):
        clone(model).predict(TEXTS)


def test_both_searches_agree():
    # Two labellings nearly tie, so a warm and a cold start agree only close to the optimum.
    grid = {"estimator__C": [1e-3, 10], "estimator__tol": [1e-6], "tokenizer": [None, r"\w|\S"]}
    theirs = GridSearchCV(TextTagger(), grid, cv=KFold(2)).fit(TEXTS, SPANS)
    ours = SoftmaxMarginSearchCV(TextTagger(), grid, cv=KFold(2), scoring=span_f1_scorer).fit(
        TEXTS, SPANS
    )
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == theirs.best_score_ > 0
    assert offsets(ours.predict(TEXTS)) == SPANS


def test_saving(model):
    saved = skops.io.dumps(model)
    by_skops = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for loaded in by_skops, pickle.loads(pickle.dumps(model)):
        assert loaded.predict(TEXTS) == model.predict(TEXTS)
    entities = model.predict(TEXTS)[0]
    for twin in pickle.loads(pickle.dumps(entities)), copy.deepcopy(entities):
        assert (type(twin), twin) == (list, entities)


@settings(max_examples=15)
@given(
    st.text(st.characters() | st.sampled_from("\0\ud800\u200d\u0301 中"), min_size=1).filter(
        str.strip
    )
)
def test_any_text_can_be_an_entity(name):
    name = name.strip()
    texts, spans = [f"to {name} now", "to now"], [[(3, 3 + len(name), "X")], []]
    assert offsets(TextTagger(tagger(tol=0.1)).fit(texts, spans).predict(texts)) == spans


def test_a_long_document(model):
    text = " ".join(["We flew to Oslo. No."] * 10_000)
    assert offsets(model.predict([text])) == [
        [(k + 11, k + 15, "LOC") for k in range(0, len(text), 21)]
    ]


def test_html_shows_the_text_and_types_as_text():
    text = "<script>a</script> & $b$"
    entities = [Entity("<i>", 0, 9, 0.25), Entity("X", 8, 9, 0.5), Entity("Y", 21, 24, 0.125)]
    parser, tags, data = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), data.append
    parser.feed(EntityList(entities, text)._repr_html_())
    assert tags == {"div", "mark", "small", "b", "br"}
    assert "".join(data) == "<script>a X 0.50</script> & $b$ Y 0.12Overlapping: <script>a <i> 0.25"


def test_fashion_brands_with_no_settings(data_dir):
    fitted = TextTagger().fit(*read_spans(data_dir / "fashion" / "training.jsonl.gz"))
    assert fitted.score(*read_spans(data_dir / "fashion" / "eval.jsonl.gz")) > 0.62


def test_types_that_differ_in_case_or_spaces_are_named():
    with pytest.warns(UserWarning, match="differ only in case or spaces.*'LOC', 'loc '"):
        TextTagger().fit(["To Oslo", "To Lima"], [[(3, 7, "LOC")], [(3, 7, "loc ")]])


@pytest.mark.parametrize(("stop", "n_jobs"), [(16, None), (None, None), (None, 2)])
def test_cross_val_predict_gives_each_text_its_entities(stop, n_jobs):
    texts, spans, model = TEXTS[:stop], SPANS[:stop], TextTagger(tagger())
    half = len(texts) - len(texts) // 2
    found = cross_val_predict(model, texts, spans, cv=KFold(2), n_jobs=n_jobs)
    assert found.shape == (len(texts),)
    assert found[half:].tolist() == model.fit(texts[:half], spans[:half]).predict(texts[half:])
