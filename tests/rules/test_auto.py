"""The default rule: its accuracy, bounds and calibration."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from hedgerow import Mixture, replay
from hedgerow.backtest.engine import replay_table
from hedgerow.errors import InputError
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from support.helpers import make_data
from support.series import hourly_load, solar_output


def test_it_stays_close_to_the_mean_where_nothing_beats_it():
    ours = of_mean = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        signal = 100 + 5 * rng.normal(size=(100, 1))
        summary = replay(
            signal + rng.normal(size=(100, 6)), signal[:, 0] + rng.normal(size=100)
        ).summary
        ours, of_mean = ours + summary.loss, of_mean + summary.mean_loss
    assert ours < 1.03 * of_mean


@pytest.mark.parametrize("experts", [10, 1000])
def test_it_finds_the_one_good_expert(experts):
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=1000)
    values = outcomes[:, None] + rng.normal(size=(1000, 1)) + rng.normal(size=(1000, experts))
    values[:, 0] = outcomes + 0.3 * rng.normal(size=1000)
    result = replay(values, outcomes)
    assert result.weights["0"] > 0.8
    assert np.mean((result.forecasts - outcomes)[500:] ** 2) < 1.15 * 0.3**2


def test_it_corrects_bias_and_reports_that_apart():
    values, outcomes = make_data(400, 4)
    result, convex = (replay(values, outcomes + 5, convex=convex) for convex in (False, True))
    assert result.corrections[-100:].mean() == pytest.approx(5, abs=0.3)
    assert result.summary.correction == pytest.approx(5, abs=0.5)
    assert result.loss < 0.1 * convex.loss
    assert not convex.corrections.any()


def test_under_the_pinball_loss_the_correction_finds_the_level():
    values, outcomes = make_data(3000, 4)
    forecasts = replay(values, outcomes, loss="pinball", level=0.9).forecasts
    assert np.mean((outcomes <= forecasts)[500:]) == pytest.approx(0.9, abs=0.02)


def test_series_count_alike_whatever_their_size_and_share_what_they_learn():
    def forecasts(scale):
        mix, issued = Mixture(), []
        (small, known), (large, also) = make_data(200, 3), make_data(200, 3, seed=1)
        for row in range(200):
            issued.append(mix.predict(small[row], series="small"))
            mix.predict(large[row] * scale, series="large")
            mix.update(known[row], series="small")
            mix.update(also[row] * scale, series="large")
        assert mix.forecast([1, 2, 3], series="new").weights["0"] > 0.55
        return issued

    np.testing.assert_allclose(forecasts(1e6), forecasts(1), rtol=1e-9)


@pytest.mark.parametrize("convex", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_seventy_copies_of_a_series_teach_about_what_one_does(seed, convex):
    values, outcomes = make_data(30, 4, seed)
    values[:, 0] += 1

    def forecasts(copies):
        rounds = np.repeat(np.arange(30), copies)
        names, series = list(map(str, rounds)), list(map(str, range(copies))) * 30
        table = Table(list("abcd"), names, values[rounds], outcomes[rounds], series)
        return replay_table(table, make_settings(convex=convex)).forecasts[::copies]

    one, many = forecasts(1), forecasts(70)
    assert np.abs(many - one).mean() < 0.35 * np.abs(values.mean(axis=1) - one).mean()


def test_seventy_copies_of_two_lucky_rounds_do_not_crown_an_expert():
    def third_forecast(copies):
        mix = Mixture(convex=True)
        for round, (others, lucky, known) in enumerate([(8, 10, 10), (10, 12, 12), (12, 20, 12)]):
            issued = [
                mix.predict([others] * 3 + [lucky], round=round, series=each)
                for each in range(copies)
            ]
            for each in range(copies):
                mix.update(known, round=round, series=each)
        return issued[-1]

    assert third_forecast(70) == pytest.approx(third_forecast(1), abs=0.5)


@pytest.mark.parametrize("bias", [-2, 2])
def test_what_was_learnt_at_a_high_level_is_not_applied_at_zero(bias):
    result = replay([[12, 14]] * 30 + [[0, 0]], [13 + bias] * 30 + [0])
    assert result.forecasts[-2] == pytest.approx(13 + bias, abs=0.5)
    assert (result.forecasts[-1], result.lower[-1]) == (0, 0)


def test_solar_output_is_zero_at_night_and_never_below():
    values, outcomes, _ = solar_output(40)
    result = replay(values, outcomes)
    assert not result.forecasts[outcomes == 0].any()
    assert np.nanmin(result.lower) == 0
    assert result.loss < 0.75 * result.summary.mean_loss


def test_the_floor_of_zero_holds_for_each_series_until_it_has_been_negative():
    mix = Mixture()
    for known in (3, 1, 2, 0, 3):
        for series in ("count", "balance"):
            mix.predict([1, 2], series=series)
            mix.update(known - (series == "balance"), series=series)
    assert mix.forecast([0, 0.2], series="count").lower == 0
    assert mix.forecast([-0.1, 0.2], series="count").lower < 0
    assert mix.forecast([0, 0.2], series="balance").lower < 0


def test_other_bounds_or_none_can_be_set():
    values, outcomes = make_data(100, 3)
    bounded = replay(values, outcomes, floor=9.5, ceiling="11")
    assert (bounded.forecasts.min(), bounded.forecasts.max()) == (9.5, 11)
    assert (np.nanmin(bounded.lower), np.nanmax(bounded.upper)) == (9.5, 11)
    small = np.abs(values - 10), np.abs(outcomes - 10)
    assert np.nanmin(replay(*small, floor="none").lower) < 0 == np.nanmin(replay(*small).lower)
    for options, words in [
        ({"floor": 2, "ceiling": 1}, "floor is above the ceiling"),
        ({"floor": "low"}, "a number or none"),
        ({"floor": 0, "rule": "ewa"}, "setting of rule auto"),
        ({"floor": 0, "kind": "probabilities"}, "do not suit"),
    ]:
        with pytest.raises(InputError, match=words):
            Mixture(**options)


@pytest.mark.parametrize("width", [0.4, 1, 3])
def test_quantiles_are_recalibrated_and_never_cross(width):
    rng, levels = np.random.default_rng(0), [0.05, 0.25, 0.5, 0.75, 0.95]
    signal = 50 + 5 * rng.normal(size=1500)
    values = signal[:, None, None] + 0.2 * rng.normal(size=(1500, 3, 1)) + width * norm.ppf(levels)
    outcomes = signal + rng.normal(size=1500)
    result = replay(values, outcomes, levels=levels)
    below = (outcomes[:, None] <= result.forecasts)[300:].mean(axis=0)
    assert below == pytest.approx(levels, abs=0.035)
    assert (np.diff(result.forecasts) >= 0).all()
    assert result.loss < (1.01 if width == 1 else 0.9) * result.summary.mean_loss


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("sureness", [0.4, 1, 2.5])
def test_probabilities_are_recalibrated(sureness, classes):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3000, 1, classes))
    true = softmax(scores[:, 0], axis=1)
    values = softmax(sureness * (scores + 0.1 * rng.normal(size=(3000, 3, classes))), axis=2)
    outcomes = (rng.random((3000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    if classes == 2:
        values, true = values[..., 1], true[:, 1]
    result = replay(values, outcomes, kind="probabilities")
    assert np.abs(result.forecasts - true)[1000:].mean() < 0.025


def test_a_rare_event_never_gets_a_probability_of_zero():
    rng = np.random.default_rng(0)
    chances = 0.0005 * rng.lognormal(size=(5000, 1))
    result = replay(5 * chances * [0.8, 1.2], rng.random(5000) < chances[:, 0], loss="log")
    assert result.forecasts.min() > 0
    assert result.loss < result.summary.mean_loss


def test_a_regression_cannot_run_far_beyond_the_experts():
    values, outcomes = make_data(1000, 1)
    twins = values + 0.1 * (outcomes[:, None] - values) * [0, 1]
    twins[-1] = 10, 12
    result = replay(twins, outcomes)
    assert np.abs(result.forecasts - outcomes)[-200:-1].mean() < 0.3  # It has learnt to go beyond.
    assert 12 < result.forecasts[-1] < 14.5


def test_a_far_quantile_does_not_overshoot_when_outcomes_are_late():
    values, outcomes = hourly_load(3000, 3)
    errors = np.repeat(np.random.default_rng(0).normal(0, 200, 125), 24)
    times = np.arange(3000) // 24 * 1.0
    rounds = list(map(str, range(3000)))
    table = Table(list("abc"), rounds, values, outcomes + errors, None, None, times, times + 2)
    result = replay_table(table, make_settings(loss="pinball", level=0.02))
    assert 300 < np.mean(outcomes - result.forecasts) < 700


def test_day_ahead_copies_sorted_by_series_teach_about_what_one_does():
    values, outcomes = hourly_load(480, 4, noise=300)

    def gain(copies):
        rows = np.arange(480).reshape(20, 1, 24).repeat(copies, axis=1).ravel()
        series = list(map(str, np.arange(len(rows)) // 24 % copies))
        given = (
            list(map(str, rows)),
            values[rows],
            outcomes[rows] + 300 * np.sin(rows // 24),
            series,
        )
        table = Table(list("abcd"), *given, None, rows // 24 * 1.0, rows // 24 + 1.0)
        return replay_table(table, make_settings()).summary.against_mean.gain

    assert gain(30) == pytest.approx(gain(1), abs=0.05)


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_data_never_breaks_it(seed):
    rng = np.random.default_rng(seed)
    pool = rng.choice([0, 0, 1, -1, 3, 1e-200, 1e-30, 1e30, -1e50, np.nan], rng.integers(2, 6))
    values, outcomes = rng.choice(pool, (60, rng.integers(1, 5))), rng.choice(pool, 60)
    loss = rng.choice(["square", "absolute", "percentage", "pinball"])
    result = replay(values, outcomes, loss=str(loss))
    assert (np.isfinite(result.forecasts) == ~np.isnan(values).all(axis=1)).all()
    assert sum(result.weights.values()) == pytest.approx(1)
