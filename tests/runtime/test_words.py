import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, TextTagger
from sksoftmargin.features import TokenFeatures


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["N", None]),
        pd.Series(["N", np.nan], dtype=object),
        pd.Series(["N", None], dtype="string"),
        pd.Series(["N", None], dtype="category"),
        pd.Series([1, None], dtype="Int64"),
        pd.Series([1, None], dtype="Float64"),
        pd.Series([True, None], dtype="boolean"),
    ],
)
def test_a_missing_entry_of_a_frame_gives_no_feature(shipped, column):
    X = [pd.DataFrame({"word": ["a", "a"], "tag": column})]
    model = make_pipeline(TokenFeatures(columns=["tag"]), ChainSoftmaxMarginTagger())
    expected = model.fit(X, [[0, 1]]).predict_proba([[("a", column.tolist()[0]), ("a", None)]])
    for predictor in model, shipped(model):
        assert_allclose(predictor.predict_proba(X)[0], expected[0])


def test_a_column_of_categories_may_be_all_missing_in_one_frame(shipped):
    X = [pd.DataFrame({"word": ["a"], "tag": [tag]}) for tag in (np.nan, "N")]
    model = make_pipeline(TokenFeatures(columns=["tag"]), ChainSoftmaxMarginTagger(C=10))
    assert shipped(model.fit(X, [[0], [1]])).predict(X) == [[0], [1]]


@pytest.mark.parametrize("tokenizer", [None, r"\S+", r"\w+", r"\S"])
def test_word_lists_find_entries_in_raw_text(shipped, tokenizer):
    brands = ["Dr. Martens", "Coca-Cola", "St. Ives", "Rolls-Royce"]
    features = TokenFeatures(templates=["brand[0]"], word_lists={"brand": brands})
    model = TextTagger(make_pipeline(features, ChainSoftmaxMarginTagger(C=10)), tokenizer=tokenizer)
    texts = [f"we buy {brand} now" for brand in brands]
    spans = [[(7, 7 + len(brand), "BRAND")] for brand in brands]
    model.fit(texts[:2], spans[:2])
    for predictor in model, shipped(model):
        found = predictor.predict([*texts[2:], "we buy No-Name now"])
        assert [[(e.start, e.stop, e.type) for e in each] for each in found] == [*spans[2:], []]


def test_a_sequence_may_be_a_string_if_it_was_in_training(shipped):
    model = make_pipeline(TokenFeatures(window=0), ChainSoftmaxMarginTagger())
    loaded = shipped(model.fit(["MKVL", "LVKM"], ["iiMM", "MMii"]))
    for X in ["KVVM", ""], np.array(["KVVM", ""]), pd.Series(["KVVM", ""]), [list("KVVM"), []]:
        assert loaded.predict(X) == [list("iMMi"), []]
    with pytest.raises(ValueError, match=r"pass \[X\]"):
        shipped(model.fit([["in", "Oslo"]], [["O", "B"]])).predict(["in", "Oslo"])
