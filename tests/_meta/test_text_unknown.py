"""TextTagger's features, and its stretches whose entities are not known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    TextTagger,
    cross_val_marginals,
)
from sksoftmargin.features import Encoder, TokenFeatures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["Oslo", "Lima", "Bern", "Riga", "Baku", "Doha"]
TEXTS = [f"we flew to {a} and then to {b} by air" for a in NAMES for b in NAMES[:4]]
FULL = [[(11, 15, "LOC"), (28, 32, "LOC")]] * len(TEXTS)
HALF = [[(11, 15, "LOC"), (28, 32, None)]] * len(TEXTS)


def tags(text, spans):
    return TextTagger()._read([text], [spans])[0][0].tags("bioes")


def test_features_are_searched_while_they_are_none():
    model = TextTagger()
    assert model.get_params()["features__window"] == 2 and model.features is None
    assert clone(model).set_params(features=None, features__window=0).features.window == 0
    search = SoftmaxMarginSearchCV(model, {"features__max_affix": [1]}, cv=2).fit(TEXTS, FULL)
    templates = search.best_estimator_.estimator_[0].templates_
    assert "suffix1[0]" in templates and "suffix2[0]" not in templates
    assert model.features is None


def test_a_word_list_is_one_argument():
    features = TokenFeatures(word_lists={"city": [*NAMES, "air"]}, templates=["city[0]"])
    model = TextTagger(features=features).fit([text[:-7] for text in TEXTS], FULL)
    assert [entity[:3] for entity in model.predict(["by air or Sea"])[0]] == [("LOC", 3, 6)]
    assert not hasattr(features, "templates_")


def test_features_that_would_be_ignored_are_refused():
    pipeline = make_pipeline(TokenFeatures(), ChainSoftmaxMarginTagger())
    with pytest.raises(ValueError, match="TokenFeatures of its own"):
        TextTagger(pipeline).set_params(features__window=1).fit(TEXTS, FULL)
    with pytest.raises(TypeError, match=r"TokenFeatures\(embeddings=Encoder"):
        TextTagger(features=Encoder("name")).fit(TEXTS, FULL)


def test_which_tokens_are_unknown():
    assert tags("aa bb cc dd", [(4, 7, None)]) == ["O", None, None, "O"]
    assert tags("aa bb cc dd", [(3, 99, None), (6, 8, "X")]) == ["O", None, "S-X", None]
    assert tags("aa bb", [(2, 3, None), (1, 1, None), (5, 5, None)]) == ["O", "O"]
    with pytest.warns(UserWarning, match="outside the text"):
        tags("aa bb", [(7, 9, None)])


def test_an_unknown_stretch_is_not_taken_for_no_entity():
    model = TextTagger().fit(TEXTS, HALF)
    assert model.score(TEXTS, FULL) == model.score(TEXTS, HALF) == 1
    assert min(own[0].probability for own in model.predict(TEXTS)) > 0.85  # and not a half
    assert TextTagger().fit(TEXTS, [own[:1] for own in HALF]).score(TEXTS, FULL) < 0.7


def test_a_text_that_is_all_unknown_changes_nothing():
    more = TextTagger().fit(["far Qom", *TEXTS], [[(0, 7, None)], *FULL], np.arange(25.0))
    plain = TextTagger().fit(TEXTS, FULL, np.arange(1.0, 25))
    assert_allclose(*(each.predict_proba(["to far Qom"])[0] for each in (more, plain)))


def test_a_long_text_that_is_annotated_halfway():
    text, step = " ".join(TEXTS * 2), len(TEXTS[0]) + 1
    spans = [(a + k * step, b + k * step, kind) for k in range(48) for a, b, kind in FULL[0]]
    model = TextTagger().fit([text], [[*spans[:30], (15 * step, len(text), None)]])
    assert model.score([text], [spans]) == 1


def test_the_tagger_gets_only_the_known_tags_with_their_context():
    model = TextTagger(features=TokenFeatures(templates=["word[-1]"]))
    X, y, *_ = model._prepare(["a b c d e f"], [[(2, 7, None), (4, 5, "X")]])
    assert y[:3] == [["O"], ["S-X"], ["O", "O"]]
    assert X.feature_names[X[2].indices].tolist() == ["word[-1]=d", "word[-1]=e"]


def test_calibration_and_folds():
    y = [*HALF[:10], *FULL[10:20], *[[(0, 99, None)]] * 4]
    assert CalibratedTagger(TextTagger(), cv=2).fit(TEXTS, y).score(TEXTS, FULL) == 1
    assert cross_val_marginals(TextTagger(), TEXTS, y, cv=2)[-1].shape == (10, 5)


def test_a_warning_if_no_token_is_known_to_be_outside():
    with pytest.warns(UserWarning, match="surely no entity"):
        TextTagger().fit(TEXTS[:2], [[(11, 15, "LOC"), (0, 99, None)]] * 2)
