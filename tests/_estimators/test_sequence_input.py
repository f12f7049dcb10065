"""Streams of feature dicts, and the names of features."""

import io
import pickle
import weakref

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal
from pycrfsuite import ItemSequence
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.features import TokenFeatures

NUMBERS = np.random.default_rng(0).integers(300, size=(400, 10))
TAGS = (NUMBERS % 3).tolist()


def dicts(numbers):
    return [{"word": str(n), "size": {"large": n > 99, "value": n / 300}} for n in numbers.tolist()]


@pytest.mark.parametrize("dicts", [dicts, lambda numbers: [{"word": str(n)} for n in numbers]])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_generator_gives_the_model_of_a_list_and_is_not_kept(early_stopping, dicts):
    alive, most_alive = weakref.WeakValueDictionary(), []

    def stream():
        for index, numbers in enumerate(NUMBERS):
            tokens = dicts(numbers)
            tokens[0] = alive[index] = type("Token", (dict,), {})(tokens[0])
            most_alive.append(len(alive))
            yield tokens

    model = ChainSoftmaxMarginTagger(early_stopping=early_stopping, random_state=0)
    coef = model.fit(stream(), TAGS).coef_
    assert max(most_alive) < len(NUMBERS) / 2
    assert_array_equal(coef, model.fit(list(map(dicts, NUMBERS)), TAGS).coef_)


def test_an_error_in_a_generator_names_its_place():
    stream = ([{"x": np.nan if index == 300 else 1}] * 2 for index in range(400))
    with pytest.raises(ValueError, match="sequence 300, token 0, key 'x'"):
        ChainSoftmaxMarginTagger().fit(stream, [[0, 1]] * 400)


def test_item_sequences_are_read_as_their_dicts():
    X = list(map(dicts, NUMBERS[:20]))
    model = ChainSoftmaxMarginTagger(random_state=0).fit(list(map(ItemSequence, X)), TAGS[:20])
    expected = ChainSoftmaxMarginTagger(random_state=0).fit(X, TAGS[:20])
    assert_array_equal(model.coef_, expected.coef_)
    assert model.predict(map(ItemSequence, X)).tolist() == expected.predict(X).tolist()


def with_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return file.getvalue()


@pytest.mark.parametrize("dumps", [pickle.dumps, with_joblib])
def test_a_saved_pipeline_holds_each_name_once(dumps):
    X = [["unusual", "words"], ["are", "here"]]
    features = TokenFeatures(templates=["suffix5[0]", "suffix5[0]|shape[1]"])
    model = make_pipeline(features, ChainSoftmaxMarginTagger()).fit(X, [[0, 1], [1, 0]])
    names = features.get_feature_names_out()
    assert_array_equal(model[-1].feature_names_in_, names)
    loaded = joblib.load(io.BytesIO(dumps(model)))
    assert dumps(model).count(b"usual") == dumps(loaded).count(b"usual") == 1
    alone = skops.io.loads(skops.io.dumps(loaded[-1]), trusted=[ChainSoftmaxMarginTagger])
    assert_array_equal(alone.feature_names_in_, names)
    assert not hasattr(alone.fit([np.eye(2)], [[0, 1]]), "feature_names_in_")
