"""pandas, polars and Arrow give the same Python objects and arrays."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sksoftmargin._input import frames

FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "Table": pa.table}
FRAMES["RecordBatch"] = pa.record_batch
COLUMNS = {"pandas": pd.Series, "polars": pl.Series, "Array": pa.array}
COLUMNS["ChunkedArray"] = lambda values: pa.chunked_array([values])
every_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
every_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)


@every_column
@pytest.mark.parametrize("values", [["a", None], [1, 2], [0.5], [True, None], [["a"], [], ["b"]]])
def test_a_column_gives_python_objects(column, values):
    assert frames.is_column(column(values))
    assert not frames.is_frame(column(values))
    assert repr(frames.to_list(column(values))) == repr(values)
    assert frames.to_array(column(values)).tolist() == values


@every_frame
def test_a_frame_has_a_row_for_each_entry(frame):
    table = frame({"a": [1, 2, 3], "b": [0.5, None, 1.5], "c": [True, False, True]})
    assert frames.column_names(table) == ["a", "b", "c"]
    assert_array_equal(
        frames.to_array(table).astype(float), [[1, 0.5, 1], [2, np.nan, 0], [3, 1.5, 1]]
    )
    assert frames.to_columns(table, ["c", "a"]) == [[True, False, True], [1, 2, 3]]
    with pytest.raises(ValueError, match=r"one column, got a table of shape \(3, 3\)"):
        frames.to_list(table)


def test_what_only_pandas_has():
    twice = pd.DataFrame([[1, 2]], columns=["a", "a"])
    assert frames.column_names(twice) == ["a", "a"]
    assert frames.to_columns(twice) == [[1], [2]]
    assert frames.column_names(pd.DataFrame([[1, 2]])) is None
    nullable = pd.Series([1, None], dtype="Int64")
    assert frames.to_list(nullable) == [1, None]
    assert_array_equal(frames.to_array(nullable.to_frame()).astype(float), [[1], [np.nan]])
    assert frames.to_mapping(pd.Series({"a": 2}), "weights") == {"a": 2}


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="lazy frame"):
        frames.is_frame(pl.LazyFrame({"a": [1]}))


@every_frame
def test_frames_are_stacked_by_name(frame):
    parts = [{"a": [1], "b": ["x"]}, {"a": [], "b": []}, {"b": ["y"], "a": [0.5]}]
    stacked = frames.concat_frames(list(map(frame, parts)))
    assert frames.to_columns(stacked) == [[1, 0.5], ["x", "y"]]
    with pytest.raises(ValueError, match=r"Frame 1 .*\['a'\]"):
        frames.concat_frames([frame(parts[0]), frame({"a": [1]})])


def test_ordered_categories():
    order = ["low", "mid", "high"]
    ordered = pd.Categorical(["high", "low"], order, ordered=True)
    for y in (
        ordered,
        pd.Series(ordered),
        pa.array(ordered),
        pl.Series(["low"], dtype=pl.Enum(order)),
    ):
        assert frames.ordered_categories(y) == order
    unordered = ordered.as_unordered()
    for y in unordered, pa.array(unordered), pl.Series(order, dtype=pl.Categorical), order:
        assert frames.ordered_categories(y) is None


@every_frame
@pytest.mark.parametrize("labels", [("b", "a"), (7, 3)])
def test_the_rows_of_a_table_by_label(frame, labels):
    first, second = labels
    expected = {first: {first: 0, second: 5}, second: {first: 1, second: 0}}
    square = {str(first): [0, 1], str(second): [5, 0]}
    labelled = {str(first): [1, 0], str(second): [0, 5], "true": [second, first]}
    for columns in square, labelled:
        assert frames.to_nested_mapping(frame(columns), labels, "cost") == expected
    with pytest.raises(ValueError, match=r"cost is a table of shape \(2, 1\)"):
        frames.to_nested_mapping(frame({str(first): [0, 1]}), labels, "cost")
