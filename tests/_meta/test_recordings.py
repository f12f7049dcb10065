"""A table as it is loaded, and one recording that our tools split into blocks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    TableTagger,
    cross_val_marginals,
)
from sksoftmargin._meta.table_tagger import whole_sequences
from sksoftmargin.features import Tokenwise, Windows

RNG = np.random.default_rng(0)
# The labels go round in one order, so rows from two places cannot just be joined.
Y = (np.arange(60) % 4).repeat(RNG.integers(7, 15, 60))[:400]
IN_ORDER = {label: [label, (label + 1) % 4] for label in range(4)}
TABLE = pd.DataFrame(RNG.normal(2 * np.eye(4)[Y]), columns=list("abcd"))


def chain(**params):
    return ChainSoftmaxMarginTagger(**{"C": 0.1, "tol": 0.01, "random_state": 0} | params)


def test_one_recording_is_one_sequence():
    model, bare = TableTagger(chain(), group=None).fit(TABLE, Y), chain().fit([TABLE], [Y])
    assert_allclose(model.predict_proba(TABLE), bare.predict_proba([TABLE])[0])


def test_a_long_recording_of_categories_is_trained_in_blocks():
    y = np.tile(Y, 13)
    table = pd.DataFrame({"word": np.array(list("abcd"))[y]})
    model = TableTagger(chain(), group=None).fit(table, y, np.full(len(y), 2))
    blocks = np.split(np.array(table.to_dict("records")), 50), np.split(y, 50)
    assert_allclose(model.estimator_.coef_, chain().fit(*blocks, np.full(50, 2)).coef_)


def test_row_numbers_cut_it_at_gaps():
    resumed = 250 + np.argmax(Y[250:] == (Y[149] + 2) % 4)
    rows = np.r_[0:150, resumed:400]
    model = TableTagger(chain(constraints=IN_ORDER), group=None)
    with pytest.raises(ValueError, match="constraints"):
        model.fit(TABLE.iloc[rows], Y[rows])
    model.fit(TABLE.iloc[rows], Y[rows], row_numbers=rows)
    bare = chain(constraints=IN_ORDER).fit([TABLE[:150], TABLE[resumed:]], [Y[:150], Y[resumed:]])
    assert_allclose(model.estimator_.transition_, bare.transition_)


def test_the_parts_are_contiguous_blocks_or_the_given_groups():
    blocks = whole_sequences(TableTagger(group=None), TABLE, Y)
    assert blocks.tolist() == (np.arange(400) // 20).tolist()
    hours = whole_sequences(TableTagger(group=None), TABLE, Y, np.arange(400) // 7 + 5)
    assert hours.tolist() == (np.arange(400) // 7).tolist()


INSIDE = {
    "plain": chain(constraints=IN_ORDER),
    "durations": chain(durations={0: (7, 14), 1: (7, 14)}),
    "early stopping": chain(constraints=IN_ORDER, early_stopping=True),
    "stacking": make_pipeline(Windows(2), Tokenwise(LogisticRegression(), cv=3), chain()),
}


@pytest.mark.parametrize("name", INSIDE)
def test_our_tools_split_it(name):
    model = TableTagger(INSIDE[name], group=None)
    assert clone(model).fit(TABLE, Y).score(TABLE, Y) > 0.9
    marginals = cross_val_marginals(model, TABLE, Y, cv=3)
    assert np.mean(marginals.argmax(axis=1) == Y) > 0.85
    grid = {key: [0.1] for key in model.get_params() if key.endswith("__beta")}
    search = SoftmaxMarginSearchCV(model, grid, cv=3, error_score="raise")
    assert search.fit(TABLE, Y).best_score_ > 0.85


def test_stacking_on_a_recording_in_which_each_label_has_one_run():
    order = np.argsort(Y, kind="stable")
    X, y = TABLE.iloc[order], Y[order]
    features = Tokenwise(LogisticRegression()).fit_transform([X], [y])[0]
    assert np.mean(features.argmax(axis=1) == y) > 0.75
    assert not np.allclose(features, LogisticRegression().fit(X, y).predict_log_proba(X), 0.01)
    marginals = cross_val_marginals(TableTagger(INSIDE["stacking"], group=None), X, y, cv=2)
    assert np.mean(marginals.argmax(axis=1) == y) > 0.9


@pytest.mark.parametrize("is_routed", [False, True])
def test_calibration_and_searches_on_either_side(is_routed):
    def search(estimator, prefix=""):
        return SoftmaxMarginSearchCV(estimator, {f"{prefix}C": [0.1]}, cv=2, error_score="raise")

    tagger = chain(constraints=IN_ORDER)
    recording = TableTagger(tagger, group=None)
    for model in [
        CalibratedTagger(recording, cv=2),
        search(make_pipeline(FunctionTransformer(), recording), "tabletagger__estimator__"),
        search(CalibratedTagger(recording, cv=2), "estimator__estimator__"),
        TableTagger(CalibratedTagger(tagger, cv=2), group=None),
        TableTagger(search(tagger), group=None),
    ]:
        with config_context(enable_metadata_routing=is_routed):
            assert model.fit(TABLE, Y).score(TABLE, Y) > 0.9


def test_blocks_cut_no_entity():
    tags = ["O", "B-X", "I-X", "I-X", "I-X", "E-X", "S-X"] * 31
    tagger = chain(constraints="bioes", early_stopping=True)
    assert (
        tagger.fit([[{"tag": tag} for tag in tags]], [tags]).history_["validation_score"][-1] == 1
    )
    table = pd.DataFrame({"tag": tags})
    marginals = cross_val_marginals(TableTagger(tagger, group=None), table, tags, cv=2)
    assert np.unique(tags)[marginals.argmax(axis=1)].tolist() == tags


def test_early_stopping_does_not_train_on_what_it_scores():
    X, y = [[{"row": str(row)} for row in range(200)]], [RNG.integers(2, size=200)]
    tagger = chain(early_stopping=True, validation_fraction=0.2).fit(X, y)
    is_unseen = ~tagger.coef_.any(axis=0)
    rows = sorted(int(name[4:]) for name in tagger.feature_names_in_[is_unseen])
    assert len(rows) == 40
    assert np.count_nonzero(np.diff(rows) > 1) <= 1


def test_the_default_scales_numbers_and_marks_gaps():
    is_gap = RNG.random(400) < 0.1 + 0.3 * (Y == 1)
    raw = (TABLE * [1e6, 1e-6, 1, 1] + 1e3).assign(c=TABLE.c.mask(is_gap), same=0.1, none=np.nan)
    scaled = StandardScaler().fit_transform(raw[list("abcd")])
    by_hand = np.column_stack([np.nan_to_num(scaled), np.zeros((400, 2)), is_gap])
    expected = chain().fit([by_hand], [Y]).predict_proba([by_hand])[0]
    params = {"estimator__C": 0.1, "estimator__tol": 0.01}
    grid = {name: [value] for name, value in params.items()}
    for model in [
        clone(TableTagger(group=None).set_params(**params)),
        TableTagger(chain(), group=None, scale=True),
        SoftmaxMarginSearchCV(TableTagger(group=None), grid, cv=2),
    ]:
        assert_allclose(model.fit(raw, Y).predict_proba(raw), expected, atol=0.02)
    assert model.best_estimator_.estimator_.feature_names_in_[-1] == "c:missing"
    with pytest.raises(ValueError, match=r"column 'none'\. TableTagger\(scale=True\)"):
        TableTagger(chain(), group=None).fit(raw.drop(columns="c"), Y)


def test_a_column_of_objects_is_read_as_what_it_holds():
    flags = pd.Series(Y == 1, dtype=object).mask(np.arange(400) % 9 == 0)
    table = TABLE.assign(a=TABLE.a.astype(object) * 1000, flag=flags)
    model = TableTagger(group=None).set_params(estimator__tol=0.1)
    expected = clone(model).fit(table.astype(float), Y).predict_proba(table.astype(float))
    assert_allclose(model.fit(table, Y).predict_proba(table), expected)


def test_a_model_saved_before_scaling_predicts_unscaled():
    unscaled = TableTagger(group=None, scale=False).fit(TABLE + 5, Y)
    state = pickle.loads(pickle.dumps(unscaled.__getstate__()))
    del state["scale"]
    state["_schema"] = {
        key: state["_schema"][key] for key in ("columns", "keys", "kinds", "library")
    }
    old = object.__new__(TableTagger)
    old.__setstate__(state)
    assert_allclose(old.predict_proba(TABLE), unscaled.estimator_.predict_proba([TABLE])[0])


def test_early_stopping_goes_past_a_first_pass_that_fits_the_few_held_out_rows():
    def recording(seed):
        rng = np.random.RandomState(seed)
        y = rng.randint(0, 3, 30).repeat(20)
        return (37 + 0.3 * y + rng.normal(0, 0.25, 600))[:, np.newaxis], y

    model = TableTagger(group=None).set_params(estimator__early_stopping=True)
    assert min(model.fit(*recording(seed)).score(*recording(9)) for seed in range(4)) > 0.9
