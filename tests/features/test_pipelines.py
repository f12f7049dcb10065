import joblib
import numpy as np
import skops.io
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.features import TokenFeatures, Tokenwise


def after_a_title(n_sequences, seed):
    """Random words, of which the second after "dr" is a name."""
    rng = np.random.default_rng(seed)
    X = [list(map(str, rng.integers(10**6, size=5))) for _ in range(n_sequences)]
    y = [["O"] * 5 for _ in X]
    for words, tags, place in zip(X, y, rng.integers(3, size=n_sequences)):
        words[place], tags[place + 2] = "dr", "NAME"
    return X, y


def test_a_search_finds_the_window_and_its_model_can_be_saved(tmp_path):
    pipeline = make_pipeline(TokenFeatures(), ChainSoftmaxMarginTagger(random_state=0))
    search = GridSearchCV(pipeline, {"tokenfeatures__window": [0, 1]}, cv=2)
    best = search.fit(*after_a_title(60, seed=0)).best_estimator_
    assert search.best_params_ == {"tokenfeatures__window": 1}
    saved = skops.io.dumps(best)
    joblib.dump(best, tmp_path / "model")
    X, y = after_a_title(20, seed=1)
    for loaded in (
        skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ):
        assert loaded.predict(X).tolist() == y


def test_embeddings_tag_words_that_training_lacks():
    vectors = {"oslo": [1, 0], "lima": [0.9, 0.1], "rain": [0, 1], "snow": [0.1, 0.9]}
    features = TokenFeatures(window=0, embeddings=vectors)
    model = make_pipeline(features, ChainSoftmaxMarginTagger(random_state=0))
    model.fit([["oslo"], ["rain"]], [["LOC"], ["O"]])
    assert model.predict([["lima"], ["snow"]]).tolist() == [["LOC"], ["O"]]


def test_tokenwise_makes_a_tagger_non_linear():
    X = list(np.random.default_rng(0).choice([-1.0, 1.0], size=(30, 4, 2)))
    y = [(x[:, 0] == x[:, 1]).tolist() for x in X]
    model = make_pipeline(Tokenwise(PolynomialFeatures()), ChainSoftmaxMarginTagger(random_state=0))
    assert cross_val_score(model, X, y, cv=2).tolist() == [1, 1]
