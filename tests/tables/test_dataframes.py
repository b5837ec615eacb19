"""Data frames go through the same reader as files, and come back in their own library."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow import InputError, compare, replay
from hedgerow.tables.dataframes import read_frame

DAYS = [date(2024, 1, day) for day in (1, 2, 3)]
EXPERTS = {"a": [1.0, 1.0, None], "b": [3, 3, 3]}
both = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


@both
def test_a_wide_frame_comes_back_with_its_own_keys(make):
    frame = make({"Round": DAYS, "series": [6, 6, 6], "outcome": [1, 1, None], **EXPERTS})
    out = replay(frame, rule="mlpol").frame
    assert type(out) is make
    assert " ".join(out.columns) == "Round series forecast lower upper correction outcome"
    assert (out["Round"].to_list(), out["series"].dtype) == (DAYS, frame["series"].dtype)
    assert out["forecast"].to_list() == [2, 1, 3]


@both
def test_a_long_frame_with_outcomes_apart(make):
    frame = make(
        {
            "round": [7] * 4,
            "issued_at": [datetime(2024, 1, 1, tzinfo=UTC)] * 4,
            "expert": list("aabb"),
            "quantile": np.array([0.9, 0.1] * 2, np.float32),
            "value": [3, 1, 9, 3],
        }
    )
    outcomes = make({"round": ["7"], "known_at": DAYS[1:2], "outcome": [5]})
    out = replay(frame, outcomes, rule="mean").frame
    assert list(out.columns) == ["round", "issued_at", "quantile", "forecast", "outcome"]
    out = out[["round", "quantile", "forecast", "outcome"]]
    assert out.to_numpy().tolist() == [[7, 0.1, 2, 5], [7, 0.9, 6, 5]]


@both
@pytest.mark.parametrize("classes", [["H", "A"], [1, 0], [True, False]])
def test_classes_of_any_type(make, classes):
    lines = {"round": ["r"] * 2, "expert": ["a"] * 2, "class": classes, "value": [0.25, 0.75]}
    result = replay(make(lines | {"outcome": [classes[1], None]}), rule="mean")
    assert result.loss == 2 * 0.25**2
    assert result.frame["outcome"].to_list() == [str(classes[1])] * 2


@both
def test_a_frame_of_losses_keeps_a_row_with_no_action(make):
    out = replay(make({"a": [0.2, None, None], "b": [None, None, 0.5]}), kind="actions").frame
    assert out["forecast"].to_list()[::2] == ["a", "b"]
    np.testing.assert_allclose(out["expected_loss"].to_numpy(), [0.2, np.nan, 0.5])


@both
@pytest.mark.parametrize("keys", [{}, {"round": DAYS}])
@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series])
def test_outcomes_may_be_one_value_for_each_line(make, keys, column):
    result = replay(make(keys | EXPERTS), column([1.0, 1.0, 1.0]), rule="mlpol")
    assert result.forecasts.tolist() == result.frame["forecast"].to_list() == [2, 1, 3]
    assert list(result.weights) == ["a", "b"]


@both
def test_keys_become_the_text_that_a_producer_sends(make):
    moments = [datetime(2024, 1, 1, 6), datetime(2024, 1, 2)]
    keys = {"round": moments, "series": ["06", None], "horizon": DAYS[:2]}
    keys |= {"issued_at": [1, 2], "known_at": [2, 3]}
    table = read_frame(make(keys | {"outcome": [1, 2], "a": [1, 2]})).source.table
    assert table.rounds == ["2024-01-01T06:00:00", "2024-01-02T00:00:00"]
    assert (table.series, table.horizons) == (["06", ""], ["2024-01-01", "2024-01-02"])


@both
def test_a_date_column_is_the_round_and_never_an_expert(make):
    result = replay(make({"date": DAYS, "row_id": [7, 8, 9], **EXPERTS}), [1, 1, 1], rule="mlpol")
    assert (list(result.weights), result.frame["date"].to_list()) == (["a", "b"], DAYS)


@both
@pytest.mark.parametrize("at", [int, lambda day: datetime(2024, 1, day)], ids=["steps", "dates"])
def test_nixtlas_cross_validation(make, at):
    windows = {"cutoff": [at(day) for day in (1, 1, 3, 3)], "ds": [at(day) for day in (2, 3, 4, 5)]}
    models = {"ETS": 1.0, "ETS-lo-90": 0.5, "ETS-hi-90": 1.5, "Naive": 3.0}
    result = replay(make({"unique_id": ["H1"] * 4, **windows, "y": 1.0, **models}), rule="mlpol")
    assert (list(result.weights), result.forecasts.tolist()) == (["ETS", "Naive"], [2, 2, 1, 1])
    assert list(result.frame.columns[:4]) == ["ds", "unique_id", "horizon", "cutoff"]
    assert {name: result.frame[name].to_list() for name in windows} == windows
    assert result.frame["horizon"].to_list() == ["1", "2", "1", "2"]


def test_a_pandas_index_is_the_round():
    index = pd.date_range("2024-01-01", periods=3, name="when")
    frame, outcomes = pd.DataFrame(EXPERTS, index), pd.Series([1, 1, 2], index)
    for result in (
        replay(frame.assign(outcome=outcomes), rule="mlpol"),
        replay(frame, outcomes, rule="mlpol"),
        replay(frame, outcomes[::-1], rule="mlpol"),
        replay(frame, outcomes[::-1].to_frame("outcome"), rule="mlpol"),
    ):
        assert result.frame["when"].tolist() == index.tolist()
        assert result.forecasts.tolist() == [2, 1, 3]


def test_named_index_levels_are_keys_and_a_filtered_index_is_not():
    frame = pd.DataFrame({"series": list("xyx"), "round": [1, 1, 2], "outcome": 1, **EXPERTS})
    table = read_frame(frame.set_index(["series", "round"])).source.table
    assert (table.series, table.rounds) == (list("xyx"), ["1", "1", "2"])
    assert read_frame(frame[frame.series == "x"]).source.table.rounds == ["1", "2"]


def test_a_long_frames_index_is_the_round_only_if_it_repeats():
    frame = pd.DataFrame({"expert": list("abcabc"), "value": range(6)})
    assert read_frame(frame.set_axis([5, 5, 5, 7, 7, 7])).source.table.rounds == ["5", "7"]
    filtered = read_frame(frame[frame.expert != "c"]).source.table
    assert filtered.predictions.tolist() == [[0, 1], [3, 4]]


def test_pandas_extension_types():
    frame = pd.DataFrame({"round": list("rst"), "outcome": [1, None, 0], **EXPERTS})
    table = read_frame(frame.convert_dtypes().astype({"round": "category"})).source.table
    assert table.rounds == list("rst")
    np.testing.assert_equal(table.outcomes, [1, np.nan, 0])
    np.testing.assert_equal(table.predictions[2], [np.nan, 3])


@pytest.mark.parametrize("keys", [{}, {"round": DAYS}])
@pytest.mark.parametrize("fill", [np.nan, 1.0])
def test_a_sparse_column_is_read_as_a_dense_one(keys, fill):
    frame = pd.DataFrame(keys | EXPERTS).astype({"a": pd.SparseDtype(float, fill)})
    frame = frame.astype({"b": pd.SparseDtype(int, 3)}) if keys else frame
    outcomes = pd.Series([1, 1, 1], dtype="Sparse[int]")
    assert replay(frame, outcomes, rule="mlpol").forecasts.tolist() == [2, 1, 3]


@both
def test_the_reading_flags_are_keywords(make):
    columns = {"shop": ["s"] * 3, "day": DAYS, "sales": [1, 1, 1], "note": [5.5, 6, 7], **EXPERTS}
    how = {"columns": {"series": "shop", "outcome": "sales"}, "rule": "mlpol"}
    for chosen in ({"ignore": "note"}, {"experts": ["a", "b"]}):
        assert replay(make(columns), **how, **chosen).forecasts.tolist() == [2, 1, 3]
    for delay in (2, "2d", timedelta(days=2)):
        result = replay(make(columns), **how, ignore=["note"], delay=delay)
        assert result.forecasts.tolist() == [2, 2, 3]
    with pytest.raises(InputError, match=r'name it with columns=\{"outcome": "NAME"}'):
        replay(make(columns))
    with pytest.raises(InputError, match="delay is for data frames and files"):
        compare([[1, 2]], [1], delay=2)


@both
@pytest.mark.parametrize(
    ("columns", "outcomes", "message"),
    [
        ({"outcome": [1, 2], "a": ["1", "x"]}, None, "row 1, column a: 'x' is not a number"),
        ({"outcome": [1], "a": DAYS[:1]}, None, "no column holds an expert's predictions"),
        ({"round": [1, None], "outcome": [1, 2], "a": [1, 2]}, None, "row 1, column round"),
        ({"a": [1]}, None, "no column is named outcome"),
        ({"outcome": [1], "a": [1]}, [1], "given twice"),
        ({"round": [1], "a": [1]}, [1, 2], "1 rows of predictions but"),
    ],
)
def test_a_bad_frame_is_explained(make, columns, outcomes, message):
    with pytest.raises(InputError, match=message):
        replay(make(columns), outcomes)
