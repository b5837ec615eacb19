from dataclasses import replace

import numpy as np
import pytest

from hedgerow.schema.table import Table
from hedgerow.tables.baselines import with_baselines
from hedgerow.tables.frequency import next_round, seasons_of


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
    ],
)
def test_ids_tell_the_next_round_and_the_seasons(rounds, following, seasons):
    assert (next_round(rounds), seasons_of(rounds)) == (following, seasons)
