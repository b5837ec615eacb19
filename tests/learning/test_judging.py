"""Intervals, the verdict, and the ranking of experts."""

import numpy as np
import pytest
from scipy.signal import lfilter

from hedgerow import Mixture, replay
from hedgerow.backtest.engine import replay_table
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from support.helpers import make_data
from support.series import solar_output


def panel(errors, delay, **options):
    """Replay one expert whose errors are [times, series]."""
    times, series = np.indices(errors.shape).reshape(2, -1)
    table = Table(
        ["a"],
        list(map(str, times)),
        np.zeros((errors.size, 1)),
        errors.ravel(),
        list(map(str, series)),
        issued_at=times.astype(float),
        known_at=times + float(delay),
    )
    return replay_table(table, make_settings(rule="mean", **options))


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("noise", ["normal", "heavy", "skewed", "growing", "bursts"])
def test_intervals_cover_what_was_asked(noise, coverage):
    rng = np.random.default_rng(0)
    errors = {
        "normal": rng.normal(size=3000),
        "heavy": rng.standard_t(2, 3000),
        "skewed": rng.lognormal(size=3000),
        "growing": rng.normal(size=3000) * np.geomspace(1, 1000, 3000),
        "bursts": rng.normal(size=3000) * np.repeat(rng.choice([1, 8], 30), 100),
    }[noise]
    result = replay(np.zeros((3000, 1)), errors, rule="mean", coverage=coverage)
    covered = ((result.lower <= errors) & (errors <= result.upper))[1:].mean()
    assert covered == result.summary.coverage == pytest.approx(coverage, abs=0.015)
    assert np.isnan(result.lower[0])
    assert result.summary.coverage_asked == coverage


@pytest.mark.parametrize("pool", [False, True])
def test_each_series_has_intervals_of_its_own_size_even_with_many_outcomes_in_flight(pool):
    rng, scales = np.random.default_rng(0), np.geomspace(1, 1e6, 300)
    errors = (rng.standard_t(4, (60, 300)) + rng.normal(size=(60, 1))) * scales
    covered = covered_by(panel(errors, 3, pool=pool), errors.ravel()).reshape(60, 300)[3:]
    assert covered[:, :50].mean() == pytest.approx(0.9, abs=0.03)
    assert covered[:, -50:].mean() == pytest.approx(0.9, abs=0.03)


def covered_by(result, outcomes):
    return (result.lower <= outcomes) & (outcomes <= result.upper)


@pytest.mark.parametrize("rule", ["auto", "mean"])
def test_intervals_follow_the_level(rule):
    values, outcomes, hours = solar_output(100)
    result = replay(values, outcomes, rule=rule)
    covered, widths = covered_by(result, outcomes), result.upper - result.lower
    assert 0.85 < covered[hours == 12].mean() < 0.96
    assert widths[hours == 7][10:].mean() < 0.4 * widths[hours == 12][10:].mean()


@pytest.mark.parametrize("sign", ["spread", "context"])
def test_intervals_widen_where_errors_are_large(sign):
    rng = np.random.default_rng(0)
    hard = rng.random(3000) < 0.15
    sizes = np.where(hard, 4.0, 1.0)
    spreads = sizes[:, None] if sign == "spread" else 1
    values, outcomes = 50 + spreads * np.array([-1, 1]) * np.ones((3000, 1)), rng.normal(50, sizes)
    result = replay(values, outcomes, context={"hard": hard} if sign == "context" else None)
    covered = covered_by(result, outcomes)
    assert covered[hard][100:].mean() > 0.83
    assert covered[~hard].mean() < 0.93


def test_the_two_sides_of_an_interval_differ():
    outcomes = 10 + np.random.default_rng(0).lognormal(size=3000)
    result = replay(np.full((3000, 1), 11), outcomes, rule="mean")
    assert np.mean(outcomes < result.lower) == pytest.approx(0.05, abs=0.015)
    assert (result.upper - 11)[-500:].mean() > 3 * (11 - result.lower)[-500:].mean()


@pytest.mark.parametrize("earlier", [0, 100])
def test_a_spell_of_zeros_does_not_shrink_the_next_intervals(earlier):
    values, outcomes = make_data(earlier + 550, 2)
    values[earlier:-50] = outcomes[earlier:-50] = 0
    assert covered_by(replay(values, outcomes), outcomes)[-50:].sum() >= 42


def test_intervals_can_be_turned_off_and_coverage_follows_a_revision():
    assert np.isnan(replay(*make_data(20, 2), coverage=0).upper).all()
    mix = Mixture("mean")
    for round, outcome in enumerate([1, 1]):
        forecast = mix.forecast([0], round=round)
        mix.update(outcome, round=round)
    assert mix.forecast([0], round=1).upper == forecast.upper > 1
    assert mix.summary().coverage == 1
    mix.update(100, round=1, revise=True)
    assert mix.summary().coverage == 0


def verdict_between(first, second):
    """The forecast is all but the first expert, and the plain mean has the second's errors."""
    values = np.column_stack([first, 2 * second - first])
    return replay(values, np.zeros(len(first)), rule="mean", prior=[1e12, 1]).summary.against_mean


@pytest.mark.parametrize("rounds", [100, 1000])
@pytest.mark.parametrize("memory", [0, 0.9])
def test_equals_are_seldom_told_apart_even_when_errors_persist(rounds, memory):
    noise = np.random.default_rng(0).normal(size=(200, 2, rounds + 50))
    pairs = lfilter([1], [1, -memory], noise)[..., 50:]
    wrong = np.mean([verdict_between(*pair).verdict != "no better" for pair in pairs])
    assert 0 < wrong < (0.15 if memory and rounds == 100 else 0.07)


def test_a_real_difference_is_found():
    first, second = np.random.default_rng(0).normal(size=(2, 2000))
    better, worse = verdict_between(0.85 * first, second), verdict_between(first, 0.85 * second)
    assert (better.verdict, worse.verdict) == ("better", "worse")
    assert abs(better.gain - (1 - 0.85**2)) < better.margin < 0.15


def test_many_series_on_a_few_days_are_not_much_evidence():
    mix, rng = Mixture(), np.random.default_rng(0)
    for day in range(5):
        for series in range(200):
            mix.predict({"a": rng.normal(), "b": 5}, round=day, series=series)
            mix.update(0, round=day, series=series)
    gain = mix.summary().against_mean
    assert (gain.gain > 0.3, gain.margin, gain.verdict) == (True, None, "too early")


def test_a_withdrawn_outcome_leaves_the_verdict_as_if_it_had_been_ordinary():
    values, outcomes = make_data(300, 3)
    mixes = [Mixture("median"), Mixture("median")]
    for mix, odd in zip(mixes, (10, 1e9), strict=True):
        for round, known in enumerate(outcomes):
            mix.predict(values[round], round=round)
            mix.update(odd if round == 7 else known, round=round)
        mix.void(7)
    first, second = (mix.summary().against_best for mix in mixes)
    assert (second.gain, second.margin) == pytest.approx((first.gain, first.margin))


def test_experts_are_ranked_against_the_others_of_their_own_rounds():
    values, outcomes = make_data(400, 4)
    errors = (values - outcomes[:, None]) * np.repeat([1, 10], 200)[:, None]
    errors[:200, 0] = errors[200:, 2] = np.nan  # The best takes only the hard rounds.
    lucky = np.where(np.arange(400) < 3, 0, np.nan)
    summary = replay(np.column_stack([errors, lucky]), np.zeros(400)).summary
    assert [record.rank for record in summary.experts.values()] == [1, 2, 3, 4, 5]
    assert (summary.best_expert, summary.experts["0"].coverage) == ("0", 0.5)
    assert summary.experts["0"].loss > summary.experts["2"].loss
