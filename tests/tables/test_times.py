"""When a table's outcomes were known: leads, spans of time, time zones and partitioned folders."""

import json
from datetime import datetime, timedelta

import pandas as pd
import polars as pl
import pytest

from hedgerow import InputError, compare, replay
from hedgerow.tables import Cells, ReadOptions, read_pieces, read_table
from support.reading import read, write

PARIS = {"timezone": "Europe/Paris"}


def spaced(name, hours):
    times = (datetime(2024, 1, 1) + row * timedelta(hours=hours) for row in range(4))
    return "|".join([f"time,actual,{name}", *(f"{time},10,11" for time in times)])


@pytest.mark.parametrize(
    ("name", "hours", "enough"),
    [
        ("Day-ahead Total Load Forecast [MW]", 0.25, "24h"),
        ("DayAhead", 1, "24h"),
        ("gfs_48h_ahead", 24, "48h"),
        ("two weeks ahead", 168, "336h"),
        ("Prévision J-1", 0.5, "24h"),
        ("next_day", 1, "24h"),
        ("3_steps_ahead", 1, "3"),
    ],
)
def test_a_lead_longer_than_the_rows_spacing_needs_a_delay(name, hours, enough, tmp_path):
    with pytest.raises(InputError, match=f"give --delay, which is at least {enough}$"):
        read(tmp_path, spaced(name, hours))
    assert read(tmp_path, spaced(name, hours), delay=enough).table.issued_at is not None


@pytest.mark.parametrize(
    ("name", "hours"),
    [("Day-ahead", 24), ("month ahead", 24 * 30), ("mean_24h", 1), ("lookahead", 1), ("d_1", 1)],
)
def test_any_other_untimed_table_states_the_delay_that_it_assumed(name, hours, tmp_path):
    assert "known before the next round" in read(tmp_path, spaced(name, hours)).timing


def test_the_library_asks_too():
    index = pd.date_range("2024-01-01", periods=4, freq="h")
    with pytest.raises(InputError, match="give delay=, which is at least 24h"):
        replay(pd.DataFrame({"day_ahead": 11.0}, index), [10] * 4)


def test_reports_and_results_state_the_assumed_delay(run, tmp_path):
    path, page = write(tmp_path, {"t.csv": spaced("a", 1)}) / "t.csv", tmp_path / "page.html"
    said = "each outcome counts as known before the next round"
    for command in ("replay", "compare"):
        run(command, path, "--report", page)
        assert said in page.read_text()
    assert said in json.loads(run("compare", path, "--json"))["notes"][0]
    for result in (replay(path), compare(path), replay([[1, 2]], [1])):
        assert said in result._repr_html_()
    assert "known 2h after" in replay(path, delay="2h").notes[0]


@pytest.mark.parametrize(
    "span",
    [
        "31.01.2024 {0:02}:00 - 31.01.2024 {1:02}:00",
        "31/01/2024 {0:02}:00:00 (CET) \u2013 31/01/2024 {1:02}:00:00 (CET)",
        "31.01.2024 {0:02}:00 - {1:02}:00",
        "2024-01-31 {0:02}:00-{1:02}:00",
        "2024-01-31T{0:02}:00Z/2024-01-31T{1:02}:00Z",
    ],
)
def test_a_span_of_time_is_its_start(span, tmp_path):
    text = "|".join(["MTU,actual,a", *(f"{span.format(h, h + 1)},1,2" for h in (11, 12))])
    times = (
        read(tmp_path, text, delay="1h").table.issued_at - pd.Timestamp("2024-01-31").timestamp()
    )
    assert times.tolist() == [11 * 3600, 12 * 3600]


def test_the_notes_of_a_result_name_no_folder(tmp_path):
    write(tmp_path, {"a.csv": "round,y,a|1,2,3", "b.csv": "round,y,a", "c.zip": ""})
    assert replay(tmp_path).notes[1:] == [
        "Left out files in other formats: c.zip.",
        "These have no rows: b.csv.",
    ]


def test_an_offset_is_no_span(tmp_path):
    text = "time,y,a|2024-01-31 04:00-05:00,1,2|2024-01-31 05:00-05:00,1,2"
    times = (
        read(tmp_path, text, delay="1h").table.issued_at - pd.Timestamp("2024-01-31").timestamp()
    )
    assert times.tolist() == [9 * 3600, 10 * 3600]


HOURS = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
LOCAL = {
    "wide": ["time,y,a", *(f"27.10.2024 {at},{n},{n}.5" for n, at in enumerate(HOURS))],
    "named": ["round,y,a", *(f"2024-10-27T{at},{n},{n}.5" for n, at in enumerate(HOURS))],
    "long": [
        "time,store,expert,value,y",
        *(
            f"2024-10-27 {at}:00,{store},{expert},{n},{n}"
            for store in "ns"
            for n, at in enumerate(HOURS)
            for expert in "ab"
        ),
    ],
}


@pytest.mark.parametrize("shape", LOCAL)
def test_the_hour_that_comes_twice(shape, tmp_path):
    text = "|".join(LOCAL[shape])
    for delay in (None, "1d"):
        with pytest.raises(InputError, match=r"line \d+.*if the clocks went back, give --timezone"):
            read(tmp_path, text, delay=delay)
    table = read(tmp_path, text, **PARIS).table
    in_utc = pd.date_range("2024-10-26 23:30", periods=6, freq="30min", tz="UTC")
    assert list(map(pd.Timestamp, table.rounds[:6])) == in_utc.tolist()
    assert table.outcomes[:6].tolist() == list(range(6))
    whole, pieces = (
        Cells.concat(list(read_pieces(tmp_path / "t.csv", ReadOptions(**PARIS), size)))
        for size in (2**20, 1)
    )
    assert pieces["round"].equals(whole["round"])


def test_the_repeated_hour_of_a_table_that_runs_backwards(tmp_path):
    header, *lines = LOCAL["wide"]
    table = read(tmp_path, "|".join([header, *lines[::-1]]), delay="0s", **PARIS).table
    assert table.outcomes[table.issued_at.argsort()].tolist() == list(range(6))


def test_the_hour_that_never_comes(tmp_path):
    text = "time,y,a|2024-03-31 01:00,1,2|2024-03-31 02:00,{}|2024-03-31 03:00,1,2"
    assert len(read(tmp_path, text.format(","), **PARIS).table.rounds) == 2
    with pytest.raises(InputError, match=r"line 3.*is no time in Europe/Paris"):
        read(tmp_path, text.format("1,2"), **PARIS)
    with pytest.raises(InputError, match="--timezone takes a name such as"):
        read(tmp_path, text, timezone="Paris")


def test_local_predictions_find_outcomes_in_utc():
    predictions = pl.DataFrame({"time": [datetime(2024, 7, 1, 14)], "a": 1.0})
    outcomes = pl.DataFrame({"time": ["2024-07-01T12:00Z"], "y": 3.0})
    assert replay(predictions, outcomes, **PARIS).loss == 4


def test_a_partition_is_a_column(tmp_path):
    frame = pl.DataFrame({"store": ["a b", "c/d"], "batch": 7, "round": 1, "y": [1, 5], "m": 2.0})
    frame.write_parquet(folder := tmp_path / "run=3" / "sales", partition_by=["store", "batch"])
    for given in (folder, sorted(folder.rglob("*.parquet"))):
        table = read_table(given).table
        assert (table.series, table.experts) == (["a b", "c/d"], ["m"])
    write(
        folder := tmp_path / "long", {f"model={name}/0.csv": "round,value,y|1,2,3" for name in "ab"}
    )
    assert read_table(folder).table.experts == ["a", "b"]


def test_outcomes_partitioned_by_as_of_are_learnt_no_sooner(tmp_path):
    days = [f"2024-01-0{day}" for day in range(1, 5)]
    write(tmp_path, {"p.csv": "|".join(["date,a,b", *(f"{day},1,3" for day in days)])})
    write(tmp_path, {"truth/as_of=2024-01-04/0.csv": "date,y|2024-01-01,1|2024-01-02,1"})
    result = replay(tmp_path / "p.csv", tmp_path / "truth", rule="mlpol")
    assert result.forecasts.tolist() == [2, 2, 2, 1]


def test_forecasts_partitioned_by_as_of_were_issued_then(tmp_path):
    for day in (1, 2):
        write(tmp_path, {f"p/as_of=2024-01-0{day}/0.csv": f"date,a,b|2024-01-0{day + 3},1,3"})
    write(tmp_path, {"y.csv": "date,y|2024-01-04,1|2024-01-05,1"})
    assert replay(tmp_path / "p", tmp_path / "y.csv", rule="mlpol", delay="0s").loss == 2


@pytest.mark.parametrize(
    ("cutoff", "more"),
    [
        ("cutoff", {}),
        ("cutoff", {"known_at": "day"}),
        ("made", {"issued_at": "made", "known_at": "day"}),
    ],
)
def test_a_backtest_with_its_own_column_names(cutoff, more, tmp_path):
    lines = (f"s,2024-01-0{c + h},2024-01-0{c},1,1,3" for c in (1, 2) for h in (1, 2))
    path = write(tmp_path, {"t.csv": "|".join([f"shop,day,{cutoff},sales,A,B", *lines])}) / "t.csv"
    columns = {"series": "shop", "round": "day", "outcome": "sales"} | more
    out = replay(path, columns=columns, rule="mlpol").frame
    assert out.columns[:4] == ["day", "shop", "horizon", cutoff]
    assert (out["horizon"].to_list(), out["forecast"].to_list()) == (list("1212"), [2, 2, 1, 2])


def test_a_backtest_by_months():
    months = pd.period_range("2024-11", periods=3, freq="M")
    frame = pd.DataFrame({"ds": months[1:], "cutoff": months[:2], "y": 1, "a": 1, "b": 3})
    assert replay(frame, rule="mlpol").forecasts.tolist() == [2, 1]
