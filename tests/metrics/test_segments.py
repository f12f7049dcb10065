import functools
import pickle
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginSearchCV, TableTagger
from sksoftmargin.metrics import edit_score, segment_f1_score, segment_f1_scorer


def segments(labels):
    runs = groupby(range(len(labels)), labels.__getitem__)
    return [(label, set(rows)) for label, rows in runs]


def f1_of_sets(true, predicted, overlap):
    true, predicted, found = segments(true), segments(predicted), set()
    for label, rows in predicted:
        ratios = [(own == label) * len(rows & its) / len(rows | its) for own, its in true]
        found |= {np.argmax(ratios)} if max(ratios) >= overlap else set()
    return 2 * len(found) / (len(true) + len(predicted))


@functools.cache
def distance(a, b):
    if not (a and b):
        return len(a + b)
    changed = distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(changed, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)


def test_against_the_definitions():
    rng = np.random.default_rng(0)
    true, predicted = (
        [rng.integers(3, size=30).repeat(rng.integers(1, 6, 30))[:n].tolist() for n in range(1, 31)]
        for _ in range(2)
    )
    weights, edits = rng.random(30), []
    for overlap in 0.1, 0.25, 0.5, 1:
        expected = [f1_of_sets(*pair, overlap) for pair in zip(true, predicted)]
        found = segment_f1_score(true, predicted, overlap=overlap, sample_weight=weights)
        assert found == pytest.approx(np.average(expected, weights=weights))
    for pair in zip(true, predicted):
        a, b = (tuple(label for label, _ in groupby(labels)) for labels in pair)
        edits.append(1 - distance(a, b) / max(len(a), len(b)))
    assert edit_score(true, predicted) == pytest.approx(np.mean(edits))


@pytest.mark.parametrize("metric", [segment_f1_score, edit_score])
def test_forms_of_input(metric):
    true, predicted = ["aaaabb", "bbbbba"], ["aababb", "bbbbbb"]
    expected = metric(list(map(list, true)), list(map(list, predicted)))
    assert 0 < expected < 1
    assert metric(true, predicted) == expected
    names = {"a": "fall", "b": "toss"}  # which could pass for labels by the letter
    rows = [pd.Series([names[x] for pair in zip(*y) for x in pair]) for y in (true, predicted)]
    assert metric(*rows, groups=[7, 3] * 6) == expected
    assert metric(rows[0][::2], rows[1][::2].to_numpy()) == metric(true[:1], predicted[:1])
    assert metric([1.0, np.nan, 1.0, 2.0], [1, 2, 1, 2]) == 1
    assert metric([[None], ["a", {"a", "b"}, "a"]], [["a"], ["a", "b", "a"]]) == 1


@pytest.mark.parametrize(
    ("y_true", "options", "message"),
    [
        ([1], {}, "1 rows, but y_pred has 2"),
        ([1, 2], {"groups": [1]}, "groups has 1"),
        ([1, 2], {"overlap": 50}, "overlap must be"),
        (["a", "b"], {}, "mix strings and numbers"),
        ([None, None], {}, "no known label"),
    ],
)
def test_bad_input(y_true, options, message):
    with pytest.raises(ValueError, match=message):
        segment_f1_score(y_true, [1, 2], **options)


def test_the_scorer_takes_taggers_and_tables():
    y = np.tile(np.repeat([0.0, 1.0], 15), 4)
    table = pd.DataFrame({"day": np.arange(120) % 3, "x": np.random.default_rng(0).normal(y)})
    y[::7] = np.nan
    rename = FunctionTransformer(lambda frame: frame.rename(columns={"day": "g"}))
    model = make_pipeline(rename, TableTagger(group="g"))
    grid, scorer = {"tabletagger__estimator__C": [1]}, pickle.loads(pickle.dumps(segment_f1_scorer))
    search = SoftmaxMarginSearchCV(model, grid, scoring=scorer, cv=3, error_score="raise")
    predicted = search.fit(table, y).predict(table)
    assert 0 < search.best_score_ < 1
    assert search.score(table, y) == segment_f1_score(y, predicted, groups=table.day)
    assert search.score(table, y) != segment_f1_score(y, predicted)

    X, y = [table[["x"]][:40], table[["x"]][40:]], [predicted[:40], predicted[40:]]
    tagger = ChainSoftmaxMarginTagger(C=0.01).fit(X, y)
    assert scorer(tagger, X, y) == segment_f1_score(y, tagger.predict(X))
