import pytest
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.features import TokenFeatures


@pytest.fixture
def sentences():
    words = [["in", "New", "York"], ["York", "won"], ["New", "ideas", "won"], ["in", "Oslo"]]
    return words, [["O", "B-L", "I-L"], ["B-L", "O"], ["O", "O", "O"], ["O", "B-L"]]


@pytest.fixture
def fit_pipeline(sentences):
    def fit(**parameters):
        features = TokenFeatures(embeddings=lambda word: [len(word) / 4, 0.0])
        tagger = ChainSoftmaxMarginTagger(constraints="bio", random_state=0, **parameters)
        return make_pipeline(features, tagger).fit(*sentences)

    return fit
