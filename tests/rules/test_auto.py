"""The default rule: its accuracy, its correction and its guard."""

import numpy as np
import pytest

from hedgerow import Mixture, replay
from support.helpers import Bench, make_data, outcome, predictions


def test_it_stays_close_to_the_mean_where_nothing_beats_it():
    ours = of_mean = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        signal = 100 + 5 * rng.normal(size=(100, 1))
        summary = replay(
            signal + rng.normal(size=(100, 6)), signal[:, 0] + rng.normal(size=100)
        ).summary
        ours, of_mean = ours + summary.loss, of_mean + summary.mean_loss
    assert ours < 1.01 * of_mean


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
        assert mix.forecast([1, 2, 3], series="new").weights["0"] > 0.6
        return issued

    np.testing.assert_allclose(forecasts(1e6), forecasts(1), rtol=1e-9)


@pytest.mark.parametrize("factor", [1000, 1e40])
@pytest.mark.parametrize("row", [0, 1, 5, 200])
@pytest.mark.parametrize("experts", [2, 5])
def test_one_wild_value_is_flagged_and_does_no_harm(experts, row, factor):
    values, outcomes = make_data(400, experts)
    for wild, flags in (("prediction", (1, 0)), ("outcome", (0, 1))):
        said, known = values.copy(), outcomes.copy()
        column = said[:, 0] if wild == "prediction" else known
        original, column[row] = column[row], np.nan
        without = replay(said, known).forecasts
        column[row] = original * factor
        result = replay(said, known)
        # It costs no more than if the value had never come.
        assert np.sum((result.forecasts - outcomes) ** 2) < 1.005 * np.sum(
            (without - outcomes) ** 2
        )
        assert (result.summary.wild_predictions, result.summary.wild_outcomes) == flags
        assert (result.rounds, result.summary.left_out) == (400 - flags[1], flags[1])
        assert result.summary.coverage == pytest.approx(0.9, abs=0.02)


def test_a_wild_value_is_named_and_kept_and_only_an_outcome_is_left_out():
    values, outcomes = make_data(200, 3)
    bench = Bench()
    for row, known in enumerate(outcomes):
        bench.add(predictions(row, dict(zip("abc", values[row], strict=True))), outcome(row, known))
    before = bench.send()
    summary = bench.send(
        predictions("x", {"a": 10, "b": 11, "c": 10_000}),
        outcome("x", 10),
        predictions("y", {"a": 10, "b": 11, "c": 12}),
        outcome("y", 10_000),
    )
    forecast = bench.finals[-2]
    assert (forecast.wild, forecast.weights["c"], bench.finals[-1].wild) == (["c"], 0, None)
    assert [record.wild for record in summary.experts.values()] == [0, 0, 1]
    assert [(notice.kind, '"y"' in notice.event) for notice in summary.notices] == [
        ("wild", False),
        ("wild", True),
    ]
    assert (summary.left_out, summary.mean_loss > 1e7, summary.loss < 1e3) == (1, True, True)
    revised = bench.send(outcome("y", 10, revise=True))
    assert (revised.rounds, revised.loss) == (202, pytest.approx(before.loss, rel=0.05))


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_true_shift_of_level_is_followed(factor):
    values, outcomes = make_data(400, 4)
    scale = np.where(np.arange(400) < 200, 1, factor)
    result = replay(values * scale[:, None], outcomes * scale)
    errors = result.forecasts / scale - outcomes
    assert np.mean(errors[205:] ** 2) < 1.5 * np.mean(errors[:200] ** 2)
    widths = result.upper - result.lower
    assert np.median(widths[220:260]) / factor == pytest.approx(widths[199], rel=0.6)


def test_a_shift_that_no_expert_sees_is_followed_too():
    values, outcomes = make_data(300, 4)
    outcomes[200:] += 10_000
    assert np.abs(replay(values, outcomes).forecasts - outcomes)[215:].max() < 500


def test_an_expert_who_rightly_calls_a_spike_is_believed_next_time():
    values, outcomes = make_data(400, 5)
    values[99::100, 0] = outcomes[99::100] = 5000
    result = replay(values, outcomes)
    assert result.forecasts[99] < 20 < 1000 < result.forecasts[199]
    assert (result.summary.wild_predictions, result.summary.wild_outcomes) == (0, 0)


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_data_never_breaks_it(seed):
    rng = np.random.default_rng(seed)
    pool = rng.choice([0, 0, 1, -1, 3, 1e-200, 1e-30, 1e30, -1e50, np.nan], rng.integers(2, 6))
    values, outcomes = rng.choice(pool, (60, rng.integers(1, 5))), rng.choice(pool, 60)
    loss = rng.choice(["square", "absolute", "percentage", "pinball"])
    result = replay(values, outcomes, loss=str(loss))
    assert (np.isfinite(result.forecasts) == ~np.isnan(values).all(axis=1)).all()
    assert sum(result.weights.values()) == pytest.approx(1)
