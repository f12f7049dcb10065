import pickle
import subprocess
import sys

import dask
import dask.bag
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    GraphSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
    costs,
)
from sksoftmargin.datasets import read_conll
from sksoftmargin.distributed import fit_sharded
from sksoftmargin.distributed._cluster import Cluster
from sksoftmargin.features import TokenFeatures
from tests.distributed.corpus import (
    as_shards,
    assert_same_optimum,
    cut,
    dicts,
    objective,
    sentences,
)

X, y = dicts()
IRIS = scale(load_iris().data), load_iris().target_names[load_iris().target]


def tagger(**parameters):
    return ChainSoftmaxMarginTagger(**{"C": 0.1, "random_state": 0} | parameters)


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "log_likelihood", "fit_intercept": False},
        {"beta": 3, "cost": {"B-LOC": {"O": 3}}, "constraints": "bio"},
        {"beta": np.inf, "tol": 0.01},
        {"l1_ratio": 0.5},
        {"solver": "lbfgs"},
        pytest.param({"cost": costs.EntityErrors(), "constraints": "bio"}, id="entities"),
        {"loss": "max_margin", "l1_ratio": 0.5},
        pytest.param({"l1_ratio": 1.0, "C": 1}, marks=pytest.mark.slow),
        pytest.param({"beta": 100}, marks=pytest.mark.slow),
        pytest.param({"beta": 1e6}, marks=pytest.mark.slow),
        pytest.param({"C": 30, "tol": 1e-6}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_uneven_shards_that_lack_labels_give_the_optimum_of_one_fit(inline, parameters):
    model, alone = tagger(**parameters), tagger(**parameters).fit(X, y)
    shards = [*cut(X, y, 1, 1, 25), *as_shards(([[]], [[]]))]
    assert fit_sharded(model, shards) is model
    assert_same_optimum(model, alone)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)
    assert model.feature_names_in_.tolist() == alone.feature_names_in_.tolist()
    assert vars(model).keys() == vars(alone).keys()


@pytest.mark.parametrize(
    ("form", "parameters"),
    [
        (np.asarray, {"class_weight": {"setosa": 0, "virginica": 3}}),
        (sp.csr_array, {"class_weight": "balanced"}),
        (lambda X: pd.DataFrame(X, columns=list("abcd")), {"beta": np.inf, "tol": 0.01}),
    ],
)
def test_the_classifier(inline, form, parameters):
    X, y = form(IRIS[0][:130]), IRIS[1][:130]
    alone = SoftmaxMarginClassifier(C=0.1, random_state=0, **parameters).fit(X, y)
    model = fit_sharded(clone(alone), cut(X, y, 40, 40, 90))
    assert_same_optimum(model, alone)
    assert vars(model).keys() == vars(alone).keys()
    assert model.classes_.dtype == alone.classes_.dtype
    assert np.mean(model.predict(X) == alone.predict(X)) > 0.95


@pytest.mark.parametrize(("solver", "C"), [("dual", 0.1), ("dual", 1), ("lbfgs", 0.1)])
def test_shards_centre_a_column_that_one_of_them_lacks(inline, solver, C):
    X, y = dicts()
    X[5:] = [[token | {"age": 9 + len(x)} for token in x] for x in X[5:]]
    model = fit_sharded(tagger(solver=solver, C=C, max_iter=500), cut(X, y, 5, 30))
    assert_same_optimum(model, tagger(C=C).fit(X, y))
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "most_rounds"), [(1, 60), (np.inf, 130)])
def test_real_text_takes_few_rounds(inline, data_dir, beta, most_rounds):
    words, tags = (part[:3000] for part in read_conll(data_dir / "conll2003" / "eng.train"))
    model = make_pipeline(TokenFeatures(), tagger(beta=beta, C=max(1 / beta, 0.1)))
    alone = clone(model).fit(words, tags)
    fit_sharded(model, cut(words, tags, *range(375, 3000, 375)))
    assert_same_optimum(model[-1], alone[-1])
    assert model[-1].n_iter_ <= most_rounds


def test_ordered_labels_keep_their_order(inline):
    y = pd.Series(pd.Categorical(IRIS[1], ["virginica", "setosa", "versicolor"], ordered=True))
    alone = SoftmaxMarginClassifier(cost=costs.Ordinal(), C=0.01).fit(IRIS[0], y)
    model = fit_sharded(clone(alone), cut(IRIS[0], y, 50))
    np.testing.assert_array_equal(model.cost_, alone.cost_)


def test_vectors_that_only_some_shards_have(inline):
    X = [[{"a": "x", "u": [1.0, 2.0]}], [{"v": [3.0], "a": "y"}], [{"v": [1.0], "u": [0.0, 1.0]}]]
    y = [[0], [1], [2]]
    model, alone = fit_sharded(tagger(), cut(X, y, 1, 2)), tagger().fit(X, y)
    assert model.feature_names_in_.tolist() == alone.feature_names_in_.tolist()
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)


def test_a_pipeline_has_the_features_of_one_fit(inline):
    words, y = sentences()
    features = TokenFeatures(
        min_count=2,
        extra_templates=["lower[-1]|size[0]|suffix1[1..2]"],
        functions={"size": len},
        embeddings={"rose": [1.0, 0.0], "the": [0.5, 2.0]},
    )
    alone = make_pipeline(features, tagger(C=0.001)).fit(words, y)
    # More shards than are joined in one step.
    model = fit_sharded(clone(alone), cut(words, y, 0, 1, 2, 3, 4, 5, 6, 7, 30))
    assert model[0].get_feature_names_out().tolist() == alone[0].get_feature_names_out().tolist()
    np.testing.assert_equal(*(each[0].__getstate__()["_index"] for each in (model, alone)))
    assert model[1].feature_names_in_.tolist() == model[0].get_feature_names_out().tolist()
    assert_same_optimum(model[1], alone[1])
    model = pickle.loads(pickle.dumps(model))
    assert model[1].objective_ == pytest.approx(objective(model[1], model[0].transform(words), y))


def test_sequences_may_be_strings_of_letters(inline):
    X, y = ["MKVL", "KKLLVK", "LVVKM"], ["iiMM", "iiMMMi", "MMMii"]
    model = make_pipeline(TokenFeatures(), tagger())
    alone = clone(model).fit(X, y)
    fit_sharded(model, cut(X, y, 1))
    assert_same_optimum(model[-1], alone[-1])
    assert model.predict(X).tolist() == alone.predict(X).tolist()


def test_futures_bring_their_client_and_stay_usable(client):
    futures = client.compute(cut(X, y, 30))
    assert_same_optimum(fit_sharded(tagger(tol=0.05), futures), tagger().fit(X, y))
    assert futures[1].result() == (X[30:], y[30:])


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (tagger(tol=0.05), X, y),
        (SoftmaxMarginClassifier(tol=0.05), sp.csr_matrix(IRIS[0]), IRIS[1]),
    ],
)
def test_a_bag_of_examples(client, model, X, y):
    bag = dask.bag.from_sequence(zip(X, y), npartitions=2)
    assert_same_optimum(fit_sharded(clone(model), bag, client=client), clone(model).fit(X, y))


@pytest.mark.parametrize("solver", ["dual", "lbfgs"])
def test_n_iter_counts_every_exchange(client, monkeypatch, capsys, solver):
    sent, send = [], Cluster.send
    monkeypatch.setattr(Cluster, "send", lambda *given: sent.append(1) or send(*given))
    model = tagger(solver=solver, C=100, tol=1e-9, max_iter=7, verbose=1)
    with pytest.warns(ConvergenceWarning, match="after 7 iterations"):
        fit_sharded(model, cut(X, y, 30), client=client)
    assert model.n_iter_ == len(sent) == len(model.history_["objective"]) == 7
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert "pass 7" in capsys.readouterr().err


def test_a_second_fit_forgets_the_first(inline):
    model = fit_sharded(tagger(tol=0.1).fit(X, y), cut([np.eye(2)], [[0, 1]]))
    assert not hasattr(model, "vocabulary_")
    assert model.predict([np.eye(2)])[0] == [0, 1]


def test_zero_weights_may_be_the_optimum(inline):
    model = fit_sharded(tagger(l1_ratio=1, C=1e-4, solver="lbfgs"), cut(X, y, 9))
    assert not model.coef_.any()


GOOD = X[:5], y[:5]


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (([[{}], [{}, {"a": np.nan}]], [["O"], ["O", "O"]]), ValueError, "Shard 1: .* 1, token 1"),
        (([[{}]], [["O", "O"]]), ValueError, "Shard 1: Sequence 0 has 1 tokens"),
        (([[{}, {}]], [["O", None]]), ValueError, "Shard 1: .* 0, token 1, .* partial labels"),
        (([[{}, {}]], [["O", "I-PER"]]), ValueError, "Shard 1: No labelling .* 0, token 1"),
        (([[{}]], [[3]]), ValueError, "mix strings and numbers.* 3 at shard 1"),
        (([np.eye(2)], [["O", "O"]]), ValueError, "Shard 1 has 2 features .* 0 has feature dicts"),
        (([], [["O"]]), ValueError, "Shard 1: "),
        (X[:3], TypeError, r"Shard 1 gives .*expected a pair \(X, y\)"),
    ],
)
def test_bad_data_is_named_with_its_shard(client, bad, error, message):
    model = tagger(constraints="bio")
    with pytest.raises(error, match=message):
        fit_sharded(model, as_shards(GOOD, bad), client=client)
    assert vars(model) == vars(tagger(constraints="bio"))


@pytest.mark.parametrize(
    ("model", "shards", "message"),
    [
        (tagger(), as_shards(([], []), ([[]], [[]])), "Every shard is empty"),
        (tagger(), as_shards(([[{}]], [["O"]])), "one class only"),
        (tagger(), [], "shards is empty"),
        (tagger(), [GOOD], "Shard 0 is a tuple"),
        (tagger(), dask.delayed(GOOD), "shards must be a list"),
        (tagger(), dask.bag.from_sequence([1]), r"Shard 0: item 0 is 1; expected \(x, y\)"),
        (tagger(), as_shards(*[([[{"v": [1.0] * n}]], [[n]]) for n in (1, 2)]), "1: The vector"),
        (tagger(loss="risk"), [], "loss='risk'"),
        (tagger(loss="perceptron"), [], "loss='perceptron'"),
        (tagger(solver="newton"), [], "solver='newton'"),
        (tagger(n_hidden_states=2), [], "n_hidden_states=2"),
        (tagger(early_stopping=True), [], "early_stopping"),
        (tagger(warm_start=True), [], "warm_start"),
        (tagger(transition_features=["word"]), [], "transition_features"),
        (tagger(C=-1), [], "C"),
        (GraphSoftmaxMarginTagger(), [], "cannot fit GraphSoftmaxMarginTagger"),
        (make_pipeline(StandardScaler(), SoftmaxMarginClassifier()), [], "StandardScaler"),
        (
            make_pipeline(TokenFeatures(), tagger()),
            as_shards(([["a"]], [[0]]), ([[("b", "NN")]], [[1]])),
            "tokens of shard 1 have the columns",
        ),
        (
            make_pipeline(TokenFeatures(), tagger()),
            as_shards(([["a"]], [[0]]), ([["b", 3]], [[1, 1]])),
            "Shard 1: X has 3 at sequence 0, token 1",
        ),
    ],
)
def test_refusals(inline, model, shards, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_sharded(model, shards)


@pytest.mark.slow
def test_only_fitting_needs_dask():
    code = (
        "import sys; sys.modules.update(dask=None, distributed=None)\n"
        "from sksoftmargin.distributed import fit_sharded\n"
        "fit_sharded(None, [])"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError: fit_sharded needs Dask" in errors
