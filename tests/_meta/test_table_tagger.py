import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    TableTagger,
    cross_val_marginals,
)
from sksoftmargin.costs import Ordinal
from sksoftmargin.features import TokenFeatures, Tokenwise
from sksoftmargin.metrics import make_token_scorer

RNG = np.random.RandomState(0)
DAYS = RNG.choice(["tue", "mon", "thu", "wed"], 120)  # interleaved, and not first seen in order
Y = np.array(["sit", "run", "walk"])[np.arange(120) // 10 % 3]
NUMBERS = {"speed": (Y == "run") + RNG.normal(0, 0.5, 120), "steps": RNG.poisson(1 + (Y == "walk"))}
PLACES = np.where((Y == "sit") ^ (RNG.rand(120) < 0.2), "in", "out")
TABLE = pd.DataFrame({"day": DAYS, **NUMBERS}, index=RNG.permutation(120))
ROWS = [np.flatnonzero(day == DAYS) for day in dict.fromkeys(DAYS)]
CHAIN = ChainSoftmaxMarginTagger(random_state=0)


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def make_table(request):
    library = pytest.importorskip(request.param, exc_type=ImportError)
    make = getattr(library, "table" if request.param == "pyarrow" else "DataFrame")
    return lambda **columns: make(
        {name: list(np.asarray(v).tolist()) for name, v in columns.items()}
    )


def by_sequence(column):
    return [[column[row] for row in rows] for rows in ROWS]


def assert_as_by_hand(model, table, tagger, X, y=Y, **params):
    tagger = clone(tagger).fit(X, by_sequence(y), **params)
    for method in "predict", "predict_proba", "decision_function":
        found = getattr(model, method)(table)
        for rows, expected in zip(ROWS, getattr(tagger, method)(X)):
            (assert_array_equal if method == "predict" else assert_allclose)(found[rows], expected)


def test_numbers_are_cut_into_sequences_by_group(make_table):
    table = make_table(day=DAYS, **NUMBERS)
    model = TableTagger(CHAIN, group="day").fit(table, make_table(y=Y)["y"])
    assert_as_by_hand(model, table, CHAIN, by_sequence(np.column_stack([*NUMBERS.values()])))
    assert model.estimator_.feature_names_in_.tolist() == ["speed", "steps"]
    assert model.feature_names_in_.tolist() == ["day", "speed", "steps"]
    reordered = make_table(steps=NUMBERS["steps"], speed=NUMBERS["speed"], day=DAYS)
    assert_array_equal(model.predict(reordered), model.predict(table))


def test_words_become_features_and_missing_labels_are_unknown(make_table):
    places = [None if row % 9 == 0 else place for row, place in enumerate(PLACES.tolist())]
    y = [None if row % 4 == 0 else label for row, label in enumerate(Y.tolist())]
    table, labels = make_table(day=DAYS, speed=NUMBERS["speed"], place=places), make_table(y=y)["y"]
    model = TableTagger(CHAIN, group="day").fit(table, labels)
    tokens = [{"speed": speed, "place": place} for speed, place in zip(NUMBERS["speed"], places)]
    assert_as_by_hand(model, table, CHAIN, by_sequence(tokens), y)
    is_right = model.predict(table) == Y
    assert model.score(table, labels) == pytest.approx(is_right[np.arange(120) % 4 > 0].mean())


def test_a_pipeline_gets_frames(make_table):
    table, words = make_table(day=DAYS, word=PLACES), make_pipeline(TokenFeatures(), CHAIN)
    model = TableTagger(words, group="day").fit(table, Y)
    assert_as_by_hand(model, table, words, by_sequence(PLACES.tolist()))


def test_columns_by_name_in_a_pipeline_with_weights():
    table = TABLE.assign(place=pd.Categorical(PLACES))
    columns = make_column_transformer((StandardScaler(), ["speed"]), (OneHotEncoder(), ["place"]))
    pipeline, weights = make_pipeline(Tokenwise(columns), CHAIN), np.zeros(120)
    for weight, rows in enumerate(ROWS):
        weights[rows] = weight
    model = TableTagger(pipeline, group="day").fit(table, Y, weights)
    frames = [table.iloc[rows] for rows in ROWS]
    assert_as_by_hand(
        model, table, pipeline, frames, chainsoftmaxmargintagger__sample_weight=range(4)
    )


def test_categories_of_numbers_several_keys_and_arrays():
    table = TABLE.assign(steps=TABLE["steps"].astype("category"))
    names = TableTagger(group="day").fit(table, Y).estimator_.feature_names_in_
    assert {"speed", "steps:0", "steps:1"} <= set(names)

    expected = TableTagger(group="day").fit(TABLE, Y).predict_proba(TABLE)
    codes = pd.factorize(DAYS)[0]
    two_keys = TABLE.assign(day=codes % 2, week=codes // 2)
    array = np.column_stack([*NUMBERS.values(), codes])
    for X, group in (two_keys, ["week", "day"]), (array, 2), (pd.DataFrame(array), 2):
        assert_allclose(TableTagger(group=group).fit(X, Y).predict_proba(X), expected)


@pytest.mark.parametrize("dtype", ["float64", "Int64", object])
def test_whole_numbers_with_gaps_are_labels(dtype):
    y = pd.Series(pd.factorize(Y)[0], dtype="Int64").mask(np.arange(120) % 5 == 0).astype(dtype)
    for labels in y, y.to_numpy(), y.array:
        assert TableTagger(group="day").fit(TABLE, labels).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_scikit_learns_tools(library):
    columns = {"day": DAYS, **NUMBERS, "place": PLACES}
    table, model = pytest.importorskip(library).DataFrame(columns), TableTagger(group="day")
    assert is_classifier(model)
    folds = {"groups": DAYS, "cv": GroupKFold(2)}
    marginals = cross_val_predict(model, table, Y, method="predict_proba", **folds)
    assert np.mean(np.unique(Y)[marginals.argmax(axis=1)] == Y) > 0.6
    assert get_scorer("roc_auc")(model.fit(table, Y == "run"), table, Y == "run") > 0.8
    importance = permutation_importance(model, table, Y == "run", n_repeats=2, random_state=0)
    assert importance.importances_mean.argmax() == 1


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_search_scores_the_rows_that_have_labels(library):
    is_known = np.arange(120) % 4 > 0
    library, folds = pytest.importorskip(library), GroupKFold(2)
    table = library.DataFrame({"day": DAYS, **NUMBERS})
    y = library.Series(np.where(is_known, Y, None).tolist())
    grid = {"estimator__beta": [1, 2], "estimator__C": [0.1]}
    ours, theirs = (
        kind(TableTagger(group="day"), grid, scoring=scoring, cv=folds).fit(table, y, groups=DAYS)
        for kind, scoring in [
            (SoftmaxMarginSearchCV, "f1_macro"),
            (GridSearchCV, make_token_scorer("f1_macro")),
        ]
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    expected = f1_score(Y[is_known], ours.predict(table)[is_known], average="macro")
    assert ours.score(table, y) == pytest.approx(expected)
    assert ours.estimator.estimator is None


def test_a_search_shares_work_through_it():
    fits = []

    class Scaler(StandardScaler):
        def fit(self, X, y=None):
            fits.append(len(X))
            return super().fit(X)

    model = TableTagger(make_pipeline(Tokenwise(Scaler()), CHAIN), group="day")
    search = SoftmaxMarginSearchCV(model, cv=GroupKFold(2), scoring=lambda *_: 0, refit=False)
    assert len(search.fit(TABLE, Y, groups=DAYS).cv_results_["params"]) >= 15
    assert len(fits) == 2


def test_probabilities_follow_the_tagger():
    svm = TableTagger(group="day").set_params(estimator__beta=np.inf, estimator__C=0.1)
    assert not hasattr(svm, "predict_proba")
    calibrated = TableTagger(CalibratedTagger(svm.estimator, cv=2), group="day").fit(TABLE, Y)
    assert_allclose(calibrated.predict_proba(TABLE).sum(axis=1), 1)


def test_it_is_saved():
    io, table = pytest.importorskip("skops.io"), TABLE.assign(place=PLACES)
    model = TableTagger(group="day").fit(table, Y)
    saved = io.dumps(model)
    for copy in (
        pickle.loads(pickle.dumps(model)),
        io.loads(saved, io.get_untrusted_types(data=saved)),
    ):
        assert_array_equal(copy.predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": TABLE.drop(columns="day")}, "group='day' is not among"),
        ({"X": TABLE[["day"]]}, "no features"),
        ({"X": TABLE[:0]}, "no rows"),
        ({"X": [TABLE]}, "must be one table"),
        ({"X": TABLE.assign(day=[None, *DAYS[1:]])}, "Row 0 of X has no group"),
        ({"X": TABLE.assign(speed=[0] * 7 + [np.inf] * 113)}, "row 7, column 'speed'"),
        ({"X": TABLE.assign(time=pd.Timestamp(0))}, "Column 'time' of X holds times"),
        ({"y": Y[1:]}, "120 rows, but y has 119"),
        ({"y": [None] * 120}, "no known label"),
        ({"y": None}, "requires y"),
        ({"sample_weight": np.arange(120)}, "same for all rows of a group"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    model = TableTagger(group="day").fit(TABLE, Y)
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"X": TABLE, "y": Y} | change)
    assert all(vars(model)[name] is value for name, value in before.items())


def test_ordered_labels_keep_their_order():
    y = pd.Series(pd.Categorical(Y, ["sit", "walk", "run"], ordered=True))
    model = TableTagger(group="day").set_params(estimator__cost=Ordinal()).fit(TABLE[:30], y[:30])
    assert model.estimator_.cost_[0].tolist() == [0, 2, 1]  # from run to run, sit and walk


def test_a_classifier_goes_in_front_of_a_tagger(make_table):
    table, classifier = make_table(day=DAYS, **NUMBERS), LogisticRegression()
    with pytest.raises(TypeError, match="Tokenwise"):
        TableTagger(classifier, group="day").fit(table, Y)
    stack = make_pipeline(Tokenwise(classifier, cv=2), clone(CHAIN).set_params(tol=0.1))
    model = TableTagger(stack, group="day").fit(table, Y)
    assert_as_by_hand(model, table, stack, by_sequence(np.column_stack([*NUMBERS.values()])))


def test_later_tables_must_agree():
    model = TableTagger(group="day").fit(TABLE, Y)
    with pytest.raises(ValueError, match=r"lacks columns .*'steps'"):
        model.predict(TABLE.drop(columns="steps"))
    with pytest.raises(ValueError, match="Column 'steps' of X"):
        model.predict(TABLE.assign(steps="many"))


def memorable_table():
    """Return recordings whose label only their user gives away. A user has two, far apart."""
    recording = np.arange(40).repeat(6)
    y = np.array(["sit", "run"], object)[recording % 2]
    y[::5] = np.nan
    users = [f"user{number}" for number in recording % 20]
    return pd.DataFrame({"g": recording, "user": users}), y


@pytest.mark.parametrize("shape", ["bare", "pipeline", "calibrated"])
def test_a_search_keeps_sequences_and_groups_whole(shape):
    table, y = memorable_table()
    rename = FunctionTransformer(lambda X: X.rename(columns={"g": "h"}))
    model = {
        "bare": TableTagger(group="g"),
        "pipeline": make_pipeline(rename, TableTagger(group="h")),
        "calibrated": CalibratedTagger(TableTagger(group="g"), cv=2),
    }[shape]
    search = SoftmaxMarginSearchCV(model, {}, scoring="accuracy", refit=False, error_score="raise")
    assert search.fit(table[:120], y[:120]).best_score_ < 0.6
    assert search.fit(table, y, groups=table["user"]).best_score_ < 0.6
    assert search.fit(table, y).best_score_ > 0.9


def test_marginals_of_a_table_with_missing_labels():
    table, y = memorable_table()
    model = TableTagger(group="g")
    marginals = cross_val_marginals(model, table, y, groups=table["user"])
    assert_allclose(marginals, 0.5, atol=0.1)
    marginals = cross_val_marginals(model, table, pd.DataFrame({"y": y}))
    assert_array_equal(marginals.argmax(axis=1), 1 - table["g"] % 2)


@pytest.mark.parametrize("inner", [CHAIN, make_pipeline(Tokenwise(StandardScaler()), CHAIN)])
def test_calibration_outside_is_calibration_inside(make_table, inner):
    table, y = make_table(day=DAYS, **NUMBERS), np.where(np.arange(120) % 4, Y, None)
    params = {
        "sample_weight": 1 + (DAYS == "mon"),
        "sample_cost": 2.0 * (y[:, None] != np.unique(Y)),
    }
    params["sample_cost"][::4] = 0
    folds = GroupKFold(4)
    inside = TableTagger(CalibratedTagger(inner), group="day").fit(table, y, **params)
    for cv in None, folds:
        outside = CalibratedTagger(TableTagger(inner, group="day"), cv=cv)
        outside.fit(table, y, groups=cv and DAYS, **params)
        assert_allclose(outside.predict_proba(table), inside.predict_proba(table), atol=1e-3)
    assert outside.score(table, y) == inside.score(table, y)
    assert_array_equal(outside.predict(table), inside.predict(table))
    assert not hasattr(outside, "predict_nbest")
    assert CalibratedTagger(FrozenEstimator(outside.estimator_)).fit(table, y).temperature_ > 0


def test_early_stopping_holds_out_whole_sequences():
    table, y = memorable_table()
    tagger = clone(CHAIN).set_params(early_stopping=True, validation_fraction=0.4)
    model = TableTagger(tagger, group="g").fit(table[:120], y[:120])
    assert max(model.estimator_.history_["validation_score"]) < 0.7


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.25", "?"], r"the text '\?' in row 2. Correct"),
        (["?", "?", "1"], r"the text '\?' in row 0"),
        (["1", "2", "oops"], "'oops' in row 2"),
        (["1", "2,5", "-0,25"], "'2,5' in row 1. Read the file with its decimal mark"),
        (["999", "1,200", "1,300,000.5"], "'1,200' in row 1"),
        (["1 200", "1.300,5", "12"], "'1 200' in row 0"),
        (["12%", "$3", "1.5 kg"], "units"),
        (["1.5", "2", None], "numbers as text, such as '1.5' in row 0"),
        (["2024-01-05", "2024-01-06T10:00:00Z", "?"], "times as text, such as '2024-01-05'"),
        (["5/1/24", "06.01.2024 10:00", "7 Jan 2024"], "times as text"),
        (["10:00", "10:01:30", "9:15 pm"], "times as text"),
    ],
)
def test_a_mistyped_column_does_not_become_categories(make_table, cells, message):
    table = make_table(day=DAYS, word=PLACES, reading=cells * 40)
    for inner in None, make_pipeline(TokenFeatures(columns=["reading"]), CHAIN):
        with pytest.raises(ValueError, match=f"Column 'reading' of X .*{message}.*categorical"):
            TableTagger(inner, group="day").fit(table, Y)


def test_a_column_of_numbers_and_text_mixed():
    with pytest.raises(ValueError, match=r"'\?' in row 119"):
        TableTagger(group="day").fit(TABLE.assign(speed=[*NUMBERS["speed"][1:], "?"]), Y)


def test_true_categories_are_kept(make_table):
    columns = {"code": ["007", "012", "100"], "word": ["May", "3rd", "12"], "tag": ["A1", "-", "?"]}
    table = make_table(day=DAYS, **{name: cells * 40 for name, cells in columns.items()})
    names = TableTagger(group="day").fit(table, Y).estimator_.feature_names_in_
    assert set(names) == {f"{name}:{cell}" for name in columns for cell in columns[name]}
    words = TableTagger(make_pipeline(TokenFeatures(), CHAIN), group="day")
    assert words.fit(make_table(day=DAYS, word=["1", "2"] * 60), [0, 1] * 60).classes_.size == 2


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_declared_categories_may_be_numbers(library):
    table = pd.DataFrame({"day": DAYS, "zip": pd.Categorical(["10001", "94110"] * 60)})
    y, module = [0, 1] * 60, pytest.importorskip(library, exc_type=ImportError)
    pytest.importorskip("pyarrow", exc_type=ImportError)
    convert = getattr(module, "table" if library == "pyarrow" else "DataFrame")
    model = TableTagger(group="day").fit(convert(table), y)
    assert model.score(convert(table.astype({"zip": int})), y) == 1
    with pytest.raises(ValueError, match="the text '010001' in row 0"):
        model.predict(convert(table.assign(zip="010001")))


def test_codes_must_not_come_back_as_numbers(make_table):
    model = TableTagger(group="day").fit(make_table(day=DAYS, code=["007", "12"] * 60), Y)
    with pytest.raises(ValueError, match=r"'code' of X has the number 7 in row 0.*same type"):
        model.predict(make_table(day=DAYS, code=[7, 12] * 60))


def test_labels_as_people_type_them(make_table):
    table, y = make_table(day=DAYS, **NUMBERS), ["walk", "Walk", "walk ", "", " ", "sit"] * 20
    with pytest.warns(UserWarning, match=r"case or spaces: \[\['Walk', 'walk', 'walk '\]\]"):
        model = TableTagger(group="day").fit(table, make_table(label=y))
    assert model.classes_.tolist() == ["Walk", "sit", "walk", "walk "]
    is_right = (model.predict(table) == y)[np.char.strip(y) != ""]
    for column in make_table(label=y), np.array(y)[:, np.newaxis]:
        assert model.score(table, column) == pytest.approx(is_right.mean())
    with pytest.raises(ValueError, match="one column of labels"):
        model.fit(table, table)
