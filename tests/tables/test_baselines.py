from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from hedgerow.schema.table import Table
from hedgerow.tables.baselines import Baselines, with_baselines
from hedgerow.tables.frequency import frequency_of, instant_of, instants_of, next_round
from hedgerow.tables.slices import rows_of


def bare(values, rounds=None, **more):
    rounds = rounds or [f"r{t}" for t in range(len(values))]
    return Table([], rounds, np.empty((len(values), 0)), np.array(values, float), **more)


def column(table, name):
    return table.predictions[:, table.experts.index(name)]


def test_each_baseline_is_what_its_name_says():
    values = np.random.default_rng(0).normal(size=40)
    table = with_baselines(bare(values), [7])
    smooth = values[0]
    for value in values[1:-1]:
        smooth += 0.1 * (value - smooth)
    assert dict(zip(table.experts, table.predictions[-1], strict=True)) == pytest.approx(
        {
            "last": values[-2],
            "mean_4": values[-5:-1].mean(),
            "mean_16": values[-17:-1].mean(),
            "smooth_0.5": np.average(values[:-1], weights=0.5 ** np.arange(39)[::-1]),
            "smooth_0.1": smooth,
            "drift": values[-2] + (values[-2] - values[-18]) / 16,
            "season_7": values[-8],
            "season_7_change": values[-2] + values[-8] - values[-9],
        }
    )


@pytest.mark.parametrize("delay", [None, 1, 3, 9])
@pytest.mark.parametrize("seed", range(3))
def test_no_baseline_sees_an_outcome_before_it_is_known(delay, seed):
    rng = np.random.default_rng(seed)
    steps = np.repeat(np.arange(40.0), 2)
    values = np.where(rng.random(80) < 0.1, np.nan, rng.normal(size=80))
    times = {"issued_at": steps, "known_at": steps + delay} if delay else {}
    table = bare(values, [f"r{t:g}" for t in steps], series=["a", "b"] * 40, **times)
    changed = replace(table, outcomes=np.where(steps == 20, 1e6, values))
    before, after = (with_baselines(each, [7]).predictions for each in (table, changed))
    same = np.isclose(before, after, equal_nan=True).all(axis=1)
    assert steps[~same].min() == 20 + (delay or 1)


def test_series_are_kept_apart():
    table = with_baselines(
        bare([1, 100, 2, 200, 3, 300], list("xxyyzz"), series=["a", "b"] * 3), ()
    )
    np.testing.assert_array_equal(column(table, "last"), [np.nan, np.nan, 1, 100, 2, 200])


def test_newest_first_is_turned_round_and_the_next_round_is_added():
    table = with_baselines(bare([3, 2, 1], ["2024-03", "2024-02", "2024-01"]), ())
    assert list(table.rounds) == ["2024-01", "2024-02", "2024-03", "2024-04"]
    np.testing.assert_array_equal(column(table, "last"), [np.nan, 1, 2, 3])


@pytest.mark.parametrize(
    ("rounds", "following", "seasons"),
    [
        (["2024-02-27", "2024-02-28", "2024-02-29"], "2024-03-01", (7,)),
        (["2024-01-01 22:00", "2024-01-01 23:00"], "2024-01-02 00:00", (24, 168)),
        (["2024-01-01T00:00:00Z", "2024-01-01T00:30:00Z"], "2024-01-01T01:00:00Z", (2, 48, 336)),
        (["2023-07-01", "2023-10-01"], "2024-01-01", (4,)),
        (["08", "09"], "10", (7, 12, 24)),
        (["1", "2", "4"], None, (7, 12, 24)),
        (["10", "20", "30", "70"], "80", (7, 12, 24)),
        (["2024-01", "2024-02", "2024-03", "2024-07"], "2024-08", (12,)),
        (["2023-11-30", "2023-12-31", "2024-01-31"], "2024-02-29", (12,)),
        (["2024-01-01", "2024-01-29", "2024-02-26"], "2024-03-25", (13,)),
        ([f"2024-01-{day:02}" for day in (3, 4, 5, 8, 9, 11, 12)], "2024-01-15", (5,)),
        ([f"2024-01-01 {hour:02}:00" for hour in (0, 3, 4, 5, 9)], "2024-01-01 10:00", (24, 168)),
        (
            ["2024-10-27T02:00+02:00", "2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00"],
            "2024-10-27T02:30+01:00",
            (2, 48, 336),
        ),
        ([f"2024-01-01 00:{minute:02}" for minute in (0, 7, 18, 31, 48)], None, ()),
    ],
)
def test_ids_tell_the_next_round_and_the_seasons(rounds, following, seasons):
    assert (next_round(rounds), frequency_of(rounds).seasons) == (following, seasons)


def times(step, count=90, zone=UTC, since=datetime(2024, 10, 24, tzinfo=UTC)):
    return [(since + t * step).astimezone(zone).isoformat() for t in range(count)]


HOUR, PARIS = timedelta(hours=1), ZoneInfo("Europe/Paris")
DAYS = np.arange("2024-01-01", "2024-06-01", dtype="M8[D]")
MONTHS = np.arange("2000-01", "2030-01", dtype="M8[M]")
CALENDARS = {
    "counter": (range(0, 900, 10), 12),
    "hours": (times(HOUR), 24),
    "fractions": ([time.replace("+00:00", ".000Z") for time in times(HOUR)], 24),
    "zone changed": (times(HOUR)[:50] + times(HOUR, zone=ZoneInfo("Asia/Tokyo"))[50:], 24),
    "clocks go back": (times(HOUR / 4, zone=PARIS, since=datetime(2024, 10, 26, 9, tzinfo=UTC)), 4),
    "days": (DAYS, 7),
    "local days": (times(24 * HOUR, zone=PARIS, since=datetime(2024, 9, 1, tzinfo=PARIS)), 7),
    "weekdays": (DAYS[np.is_busday(DAYS)], 5),
    "months": (MONTHS, 12),
    "last working days": (
        np.busday_offset(MONTHS.astype("M8[D]") - np.timedelta64(1, "D"), 0, "backward"),
        12,
    ),
    "quarters' ends": (MONTHS[::3].astype("M8[D]") - np.timedelta64(1, "D"), 4),
}
PRESENT = np.delete(np.arange(90), [3, 30, 41, 42, 43, 70])


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_gap_shifts_no_season_and_no_drift(calendar):
    ids, season = CALENDARS[calendar]
    table = with_baselines(bare(PRESENT, [str(ids[t]) for t in PRESENT]), ())
    seasonal, change, drift = (
        column(table, name)[: len(PRESENT)]
        for name in (f"season_{season}", f"season_{season}_change", "drift")
    )
    known = np.isin(PRESENT - season, PRESENT)
    np.testing.assert_array_equal(seasonal[:-1], np.where(known, PRESENT - season, np.nan)[:-1])
    awake = ~np.isnan(change)
    assert awake.sum() > 50
    np.testing.assert_array_equal(change[awake], PRESENT[awake])
    np.testing.assert_allclose(drift[17:], PRESENT[17:])


def test_a_missing_row_is_as_an_empty_one():
    values, ids = np.random.default_rng(0).normal(size=90), times(HOUR)
    empty = bare(np.where(np.isin(np.arange(90), PRESENT), values, np.nan), ids)
    np.testing.assert_array_equal(
        with_baselines(rows_of(empty, PRESENT), ()).predictions[:-1],
        with_baselines(empty, ()).predictions[PRESENT],
    )


def test_a_counter_may_start_again():
    table = with_baselines(bare(range(60), [str(t) for t in np.r_[100:130, :30]]), [7])
    np.testing.assert_array_equal(column(table, "season_7")[37:60], range(30, 53))


def test_a_day_follows_the_local_clock():
    ids = times(HOUR, 120, PARIS)
    hours = [int(round[11:13]) for round in ids]
    table = with_baselines(bare(hours, ids), ())
    np.testing.assert_array_equal(column(table, "season_24")[24:120], hours[24:])


@pytest.mark.parametrize(
    ("ids", "season"),
    [
        ([f"{year}{month:02}" for year in range(2020, 2025) for month in range(1, 13)], 12),
        ([times(t * t * HOUR / 3600 + HOUR, 2)[1] for t in range(60)], 5),
        ([time for time in times(HOUR, 200) if "09" <= time[11:13] < "17"], 8),
    ],
    ids=["packed months", "irregular", "opening hours"],
)
def test_rows_are_counted_where_the_jumps_are_not_gaps(ids, season):
    table = with_baselines(bare(range(len(ids)), ids), [season])
    np.testing.assert_array_equal(column(table, f"season_{season}")[24:60] + season, range(24, 60))


@pytest.mark.parametrize("size", [41, 300])
def test_pieces_and_restarts_change_nothing(size):
    rng = np.random.default_rng(0)
    steps = np.repeat(np.r_[:700, 1200:1300], 2)  # The gap is longer than the memory.
    ids = times(24 * HOUR, 1300)
    table = bare(rng.normal(size=1600), [ids[t] for t in steps], series=["b", "a"] * 800)
    table = rows_of(table, np.flatnonzero(rng.random(1600) < 0.8))
    whole, memory, made = with_baselines(table, ()), b"", {}
    for start in range(0, len(table.rounds), size):
        baselines = Baselines((), memory)
        piece = rows_of(table, np.arange(len(table.rounds))[start : start + size])
        for part in (baselines.add_to(piece), baselines.upcoming()):
            for *key, row in zip(part.series, part.rounds, part.predictions, strict=True):
                assert part.experts == whole.experts
                made.setdefault(tuple(key), row)
        memory = baselines.memory()
    in_pieces = [made[key] for key in zip(whole.series, whole.rounds, strict=True)]
    np.testing.assert_allclose(in_pieces, whole.predictions, atol=1e-12)


def test_a_round_that_comes_in_another_spelling_is_not_forecast_again():
    baselines = Baselines()
    baselines.add_to(bare([1, 2], ["2024-10-27T01:00+02:00", "2024-10-27T02:00+02:00"]))
    assert list(baselines.upcoming().rounds) == ["2024-10-27T03:00+02:00"]
    table = baselines.add_to(bare([3], ["2024-10-27T02:00+01:00"]))
    assert np.isnan(table.predictions).all()
    assert table.outcomes[0] == 3


def test_the_memory_of_an_earlier_release_opens():
    past = {"series": "", "round": times(HOUR, 30), "value": np.arange(30.0), "forecast": True}
    past = pl.DataFrame(past).insert_column(3, pl.lit(None, pl.Float64).alias("known_at"))
    baselines = Baselines((), past.write_ipc(None, compression="zstd").getvalue())
    assert column(baselines.add_to(bare([35], times(HOUR)[35:36])), "season_24") == [11]


def test_a_column_of_ids_is_read_as_each_is_alone():
    ids = ["2024-02", "2024-02-29Z", "1960-01-01 10:30-03:30", "2024-01-01T10:30:05.25+00:45"]
    ids += ["2024-02-30", "2024", "r1", "", "2024-01-01T10", "2024-01-01T10:00-00:30"]
    alone = [(one := instant_of(round)) and one.timestamp() * 1e6 for round in ids]
    assert instants_of(pl.Series(ids))["instant"].to_list() == alone
    assert alone.count(None) == 5
    for some in (slice(None), slice(5, 8)):  # Long columns of few ids are read another way.
        assert instants_of(pl.Series(ids[some] * 999))["instant"].to_list() == alone[some] * 999
