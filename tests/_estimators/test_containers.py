"""Every entry point takes pandas, polars and Arrow as it takes lists and arrays."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksoftmargin as sm
from sksoftmargin import costs, export, metrics, runtime
from sksoftmargin.features import TokenFeatures, Tokenwise


class Library(NamedTuple):
    frame: Any  # from a dict of columns
    column: Any

    def table(self, rows, names="ab"):
        return self.frame(dict(zip(names, map(list, zip(*rows)))))

    def tables(self, sequences, names="ab"):
        return [self.table(rows, names) for rows in sequences]


PLAIN = Library(lambda columns: np.array(list(zip(*columns.values()))), list)
LIBRARIES = {
    "pandas": Library(pd.DataFrame, lambda values: pd.Series(values, range(len(values), 0, -1))),
    "polars": Library(pl.DataFrame, pl.Series),
    "Arrow table": Library(pa.table, lambda values: pa.chunked_array([values])),
    "Arrow batch": Library(pa.record_batch, pa.array),
}
every_library = pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)

ROWS = np.random.default_rng(0).standard_normal((12, 2)).round(2).tolist()
CLASSES = ["low", "mid", "high", "mid"] * 3
SEQUENCES = [ROWS[:5], ROWS[5:7], ROWS[7:10], ROWS[10:]]
TAGS = [["O", "B-a", "I-a", "O", "O"], ["B-a", "O"], ["O", "B-a", "I-a"], ["O", "O"]]
TOKENS = [[(f"w{round(a)}", "NV"[b > 0]) for a, b in rows] for rows in SEQUENCES]
WORDS = [[word for word, _ in tokens] for tokens in TOKENS]
WEIGHTS = [1.0, 2.0, 0.5, 1.0]


def outcome(model, X, y, *weights):
    last = model[-1] if hasattr(model, "steps") else model
    last.set_params(random_state=0)
    return [*np.ravel(model.fit(X, y, *weights) and last.coef_), model.score(X, y, *weights)]


def chain(X, y=TAGS, *weights, **parameters):
    return outcome(sm.ChainSoftmaxMarginTagger(**parameters), X, y, *weights)


def after(transformer, X, y=TAGS):
    return outcome(make_pipeline(transformer, sm.ChainSoftmaxMarginTagger()), X, y)


def classifier(X=ROWS, y=CLASSES, *weights, **parameters):
    return outcome(sm.SoftmaxMarginClassifier(**parameters), X, y, *weights)


def by_label(library, labels, rows):
    if library is PLAIN:
        return np.array(rows)
    return library.table([(label, *row) for label, row in zip(labels, rows)][::-1], ["", *labels])


def graphs(library):
    def template(rows):
        nodes = library.table([(i, i + 1) for i in range(len(rows) - 1)])
        return {"edges": sm.Template(nodes, library.table(rows[1:]))}

    return [sm.FactorGraph(library.table(rows), template(rows)) for rows in SEQUENCES]


ENTRY_POINTS = {
    "rows": lambda to: classifier(to.table(ROWS), to.column(CLASSES), to.column(WEIGHTS * 3)),
    "held-out rows": lambda to: classifier(to.table(ROWS), to.column(CLASSES), early_stopping=True),
    "cost": lambda to: classifier(
        cost=by_label(to, ["high", "low", "mid"], [[0, 1, 2], [3, 0, 4], [5, 6, 0]])
    ),
    "class_weight": lambda to: classifier(
        class_weight={"low": 3} if to is PLAIN else to.table([("low", 3)])
    ),
    "order": lambda to: classifier(cost=costs.Ordinal(to.column(["low", "mid", "high"]))),
    "constraints": lambda to: chain(
        SEQUENCES, constraints=by_label(to, ["B-a", "I-a", "O"], [[0, 1, 1], [0, 1, 1], [1, 0, 1]])
    ),
    "sequences": lambda to: chain(
        to.tables(SEQUENCES), [*map(to.column, TAGS)], to.column(WEIGHTS)
    ),
    "list columns": lambda to: chain(to.column(SEQUENCES), to.column(TAGS)),
    "unknown labels": lambda to: chain(SEQUENCES, [to.column([*y[:-1], None]) for y in TAGS]),
    "dicts": lambda to: chain(to.column([[{"w": word} for word in words] for words in WORDS])),
    "Sequences": lambda to: chain(
        sm.Sequences(
            to.table(ROWS),
            to.column([5, 2, 3, 2]),
            dense=to.table(ROWS[::-1]),
            feature_names=to.column(list("abcd")),
        )
    ),
    "words": lambda to: after(TokenFeatures(), to.column(WORDS)),
    "columns of words": lambda to: after(TokenFeatures(), list(map(to.column, WORDS))),
    "tokens": lambda to: after(TokenFeatures(), to.tables(TOKENS)),
    "Tokenwise": lambda to: after(
        Tokenwise(StandardScaler()), to.tables(SEQUENCES), to.column(TAGS)
    ),
    "bags": lambda to: outcome(
        sm.MultiInstanceSoftmaxMarginClassifier(), to.tables(SEQUENCES), to.column([0, 1, 1, 0])
    ),
    "graphs": lambda to: outcome(sm.GraphSoftmaxMarginTagger(), graphs(to), to.column(TAGS)),
    "multi-label": lambda to: outcome(
        sm.MultiLabelSoftmaxMarginClassifier(graph=to.table([(0, 1)])),
        to.table(ROWS),
        to.table([(a > 0, b > 0) for a, b in ROWS]),
    ),
    "metrics": lambda to: [
        metric(
            to.column(TAGS), [to.column(y[::-1]) for y in TAGS], sample_weight=to.column(WEIGHTS)
        )
        for metric in (metrics.span_f1_score, metrics.token_accuracy_score)
    ],
}


@every_library
@pytest.mark.parametrize("run", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_every_container_gives_the_same(run, library):
    assert_allclose(run(library), run(PLAIN), atol=1e-12)


@every_library
@pytest.mark.parametrize("kind", ["rows", "sequences", "bags"])
def test_columns_in_another_order_are_refused(library, kind, tmp_path):
    model, X, y = {
        "rows": (sm.SoftmaxMarginClassifier(), ROWS, CLASSES),
        "sequences": (sm.ChainSoftmaxMarginTagger(), SEQUENCES, TAGS),
        "bags": (sm.MultiInstanceSoftmaxMarginClassifier(), SEQUENCES, [0, 1, 1, 0]),
    }[kind]
    convert = library.table if kind == "rows" else library.tables
    assert model.fit(convert(X), y).feature_names_in_.tolist() == ["a", "b"]
    predictors = [model]
    if kind != "bags":
        export.save(model, tmp_path / "model")
        predictors.append(runtime.load(tmp_path / "model"))
    for predictor in predictors:
        assert list(predictor.predict(convert(X))) == list(model.predict(convert(X)))
        with pytest.raises(ValueError, match=r"same order|'b' in column 0"):
            predictor.predict(convert(X, "ba"))


@every_library
@pytest.mark.parametrize("columns", [["pos"], None])
def test_the_columns_of_tokens_are_found_by_name(library, columns, tmp_path):
    X = library.tables(TOKENS, ["word", "pos"])
    swapped = library.tables([[token[::-1] for token in x] for x in TOKENS], ["pos", "word"])
    expected = TokenFeatures(columns=columns).fit_transform(TOKENS).matrix.toarray()
    model = make_pipeline(TokenFeatures(columns=columns), sm.ChainSoftmaxMarginTagger())
    model.fit(swapped if columns else X, TAGS)
    export.save(model, tmp_path / "model", dtype="float64")
    shipped = runtime.load(tmp_path / "model")
    for form in X, swapped, [X[0], *swapped[1:]], TOKENS:
        assert_array_equal(model[0].transform(form).matrix.toarray(), expected)
        assert_allclose(shipped.predict_proba(form)[1], model.predict_proba(X)[1])
    for predictor in model, shipped:
        with pytest.raises(ValueError, match=r"\['word', 'tag'\]; expected \['word', 'pos'\]"):
            predictor.predict(library.tables(TOKENS, ["word", "tag"]))


@every_library
def test_a_table_is_never_taken_for_a_list(library):
    table = library.table(ROWS[:2])
    with pytest.raises(ValueError, match="X is one table"):
        chain(table, TAGS[:2])
    with pytest.raises(ValueError, match=r"y\[0\] is a table"):
        chain([table], [table])
    with pytest.raises(ValueError, match=r"X\[1\] is of type"):
        chain([[{"a": 1}], table], TAGS[:2])
    with pytest.raises(ValueError, match="nan at sequence 0, token 1, feature 0"):
        chain([library.table([(1.0, 2.0), (None, 3.0)])], [[0, 1]])


ORDER = ["low", "mid", "high"]
ORDERED = {
    "Categorical": lambda y: pd.Categorical(y, ORDER, ordered=True),
    "Series": lambda y: pd.Series(pd.Categorical(y, ORDER, ordered=True)),
    "Enum": lambda y: pl.Series(y, dtype=pl.Enum(ORDER)),
    "Arrow": lambda y: pa.array(pd.Categorical(y, ORDER, ordered=True)),
}


@pytest.mark.parametrize("ordered", ORDERED.values(), ids=ORDERED)
def test_ordinal_costs_follow_an_ordered_categorical(ordered):
    expected = [[0, 2, 1], [2, 0, 1], [1, 1, 0]]  # high, low, mid
    model = sm.SoftmaxMarginClassifier(cost=costs.Ordinal()).fit(ROWS, ordered(CLASSES))
    assert model.cost_.tolist() == model.partial_fit(ROWS, CLASSES).cost_.tolist() == expected
    assert model.fit(ROWS, CLASSES).cost_[0].tolist() == [0, 1, 2]
    tagger = sm.ChainSoftmaxMarginTagger(cost=costs.Ordinal())
    for y in [ordered(CLASSES)], pl.Series([CLASSES], dtype=pl.List(pl.Enum(ORDER))):
        assert tagger.fit([ROWS], y).cost_.tolist() == expected


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: classifier(cost={"lwo": {"mid": 5}}), r"cost names .*\['lwo'\]"),
        (lambda: classifier(cost={"low": {"mdi": 5}}), r"cost names .*\['mdi'\]"),
        (lambda: classifier(class_weight={"lwo": 5}), r"class_weight names .*\['lwo'\]"),
        (
            lambda: chain([ROWS[:2]], [["a", "b"]], constraints={"a": ["b", "B"]}),
            r"constraints names .*\['B'\]",
        ),
        (lambda: chain([ROWS[:3]], [[0, -100, 1]]), "-100 at sequence 0, token 1.*write None"),
    ],
)
def test_a_label_that_looks_like_a_mistake_gives_a_warning(fit, message):
    with pytest.warns(UserWarning, match=message):
        fit()
