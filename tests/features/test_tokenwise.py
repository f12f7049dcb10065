import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from sksoftmargin import Sequences
from sksoftmargin.features import TokenFeatures, Tokenwise

LENGTHS = [4, 0, 5, 3]
ROWS = np.random.default_rng(0).normal(size=(12, 3))
X = np.split(ROWS, np.cumsum(LENGTHS)[:-1])


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        PCA(2),
        Nystroem(n_components=5, random_state=0),
        make_pipeline(FunctionTransformer(np.tanh), PCA(2)),
    ],
)
def test_equals_the_transformer_on_stacked_tokens(transformer):
    expected = clone(transformer).fit_transform(ROWS)
    tokenwise = Tokenwise(transformer)
    assert_allclose(tokenwise.fit_transform(X).matrix, expected)
    assert tokenwise.n_features_in_ == 3
    saved = skops.io.dumps(tokenwise)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for fitted in (loaded, pickle.loads(pickle.dumps(tokenwise))):
        result = fitted.transform(Sequences(ROWS, LENGTHS))
        assert_allclose(result.matrix, expected)
        assert result.lengths.tolist() == LENGTHS
        assert fitted.transform([[]]).shape == (1, expected.shape[1])


@pytest.mark.parametrize(
    ("y", "flat"),
    [
        ([list("abab"), [], list("aabba"), list("bba")], list("ababaabbabba")),
        (["yes", "no", "no", "yes"], np.repeat(["yes", "no", "no", "yes"], LENGTHS)),
        (np.array([0, 0, 1, 0]), np.repeat([0, 0, 1, 0], LENGTHS)),
    ],
)
def test_labels_of_tokens_and_of_bags(y, flat):
    result = Tokenwise(make_union(LinearDiscriminantAnalysis())).fit_transform(X, y)
    assert_allclose(result.matrix, LinearDiscriminantAnalysis().fit_transform(ROWS, flat))


def test_a_sequence_weighs_for_each_of_its_tokens():
    weighted = Tokenwise(StandardScaler()).fit(X, sample_weight=[2, 1, 1, 0])
    assert_allclose(weighted.transformer_.mean_, np.vstack([X[0], X[0], X[2]]).mean(axis=0))


def test_the_callers_data_stays():
    given = Sequences(ROWS.copy(), LENGTHS)
    Tokenwise(StandardScaler(copy=False)).fit_transform(given)
    assert_array_equal(given.matrix, ROWS)


def test_repeated_entries_add_up_first():
    given = Sequences(sp.csr_array(([1.0, 1.0, 1.0], [0, 0, 0], [0, 2, 3])), [2])
    assert_array_equal(Tokenwise(MaxAbsScaler()).fit_transform(given)[0].toarray(), [[1], [0.5]])
    assert given.matrix.nnz == 3


@pytest.mark.parametrize(
    ("transformer", "tokens", "expected"),
    [
        (DictVectorizer(sparse=False), [[{"a": 2}], [{"b": 3}]], [[2, 0], [0, 3]]),
        (CountVectorizer(analyzer="char"), [["aa"], ["ab"]], [[2, 0], [1, 1]]),
        (OneHotEncoder(), [[("a",)], [("b",)]], [[1, 0], [0, 1]]),
        (SimpleImputer(), [[[np.nan]], [[2]]], [[2], [2]]),
        (
            make_column_transformer((OneHotEncoder(), ["tag"])),
            [pd.DataFrame({"tag": ["a"]}), pd.DataFrame({"tag": ["b"]})],
            [[1, 0], [0, 1]],
        ),
    ],
)
def test_tokens_that_are_not_plain_numbers(transformer, tokens, expected):
    result = Tokenwise(transformer).fit_transform(tokens)
    assert_array_equal(sp.csr_array(result.matrix).toarray(), expected)


def test_names_pass_through():
    pipeline = make_pipeline(
        TokenFeatures(templates=["word[0]"]), Tokenwise(SelectKBest(chi2, k=1))
    )
    pipeline.fit([["a", "b", "b", "c", "c"]], [[0, 1, 1, 0, 0]])
    assert pipeline.get_feature_names_out().tolist() == ["word[0]=b"]
    assert pipeline.transform([["a"]]).feature_names.tolist() == ["word[0]=b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[], []]}, "no tokens"),
        ({"X": X, "y": [0]}, "4 sequences, but y has 1"),
        ({"X": X, "y": [[0]] * 4}, "Sequence 0 has 4 tokens, but 1 labels"),
        ({"X": X, "sample_weight": np.ones(12)}, "one number per sequence"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        Tokenwise(StandardScaler()).fit(**arguments)
