"""What `auto` sets aside, what it does not, and how it follows a series that has shifted."""

import numpy as np
import pytest

from hedgerow import Mixture, replay
from support.helpers import Bench, make_data, outcome, predictions
from support.series import hourly_load


def with_delay(values, outcomes, delay=24):
    mix = Mixture()
    issued = []
    for row in range(len(outcomes)):
        issued.append(mix.forecast(values[row], round=row))
        if row >= delay:
            mix.update(outcomes[row - delay], round=row - delay)
    return np.array([(each.value, each.lower, each.upper) for each in issued], float).T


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
        assert result.summary.coverage == pytest.approx(0.9, abs=0.035)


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


@pytest.mark.parametrize("shift", [10_000, -10_000])
def test_a_shift_that_no_expert_sees_is_followed_too(shift):
    values, outcomes = make_data(300, 4)
    outcomes[200:] += shift
    assert np.abs(replay(values, outcomes).forecasts - outcomes)[215:].max() < 500


def test_an_expert_who_rightly_calls_a_spike_is_believed_next_time():
    values, outcomes = make_data(400, 5)
    values[99::100, 0] = outcomes[99::100] = 5000
    result = replay(values, outcomes)
    assert result.forecasts[99] < 20 < 1000 < result.forecasts[199]
    assert (result.summary.wild_predictions, result.summary.wild_outcomes) == (0, 0)


@pytest.mark.parametrize("factor", [0, 0.001, 3])
@pytest.mark.parametrize("experts", [3, 5])
def test_the_most_trusted_expert_is_caught_in_the_first_round_that_it_breaks(experts, factor):
    values, outcomes = hourly_load(700, experts)
    clean = replay(values, outcomes)
    assert clean.weights["0"] > 0.6
    values[500:668, 0] *= factor
    result = replay(values, outcomes)
    assert (clean.summary.wild_predictions, result.summary.experts["0"].wild) == (0, 168)
    assert result.forecasts[500] == pytest.approx(outcomes[500], rel=0.05)
    others = np.abs(values[500:668, 1:].mean(axis=1) - outcomes[500:668]).mean()
    assert np.abs(result.forecasts - outcomes)[500:668].mean() < 1.1 * others
    assert np.abs(result.forecasts - clean.forecasts)[668:].mean() < 0.3 * others


@pytest.mark.parametrize("delay", [0, 24])
@pytest.mark.parametrize("reading", ["zero", "near zero", "zero, in noisy data"])
def test_it_recovers_within_days_from_a_week_of_dead_meter_readings(reading, delay):
    values, outcomes = hourly_load(1100, 4, noise=600 if "noisy" in reading else 100)
    read = outcomes.copy()
    read[700:868] = np.random.default_rng(0).random(168) if reading == "near zero" else 0

    def error(known):
        issued = with_delay(values, known, delay)[0]
        return np.abs(issued - outcomes)[868 + delay + 2 : 868 + delay + 170].mean()

    assert error(read) < (1.05 if reading == "zero" else 1.4) * error(outcomes)


@pytest.mark.parametrize("row", [0, 1, 3])
@pytest.mark.parametrize("factors", [(50, 50), (1000, 100)])
def test_two_wild_experts_among_seven_are_caught_in_a_young_series(row, factors):
    values, outcomes = hourly_load(row + 1, 7)
    values[row, :2] *= factors
    result = replay(values, outcomes)
    assert [record.wild for record in result.summary.experts.values()] == [1, 1, 0, 0, 0, 0, 0]
    assert result.forecasts[row] == pytest.approx(outcomes[row], rel=0.1)


@pytest.mark.parametrize(
    ("values", "known"), [([1, 2], 0.01), ([0.70, 0.705, 0.71, 1.4, 1.1, 0], 0), ([0, 0, 1], 1)]
)
def test_a_first_round_of_small_counts_is_ordinary(values, known):
    summary = replay([values], [known]).summary
    assert (summary.wild_predictions, summary.wild_outcomes) == (0, 0)


@pytest.mark.parametrize("rate", [0.05, 0.5, 3])
def test_small_counts_are_seldom_flagged(rate):
    flagged = 0
    for seed in range(30):
        counts = np.random.default_rng(seed).poisson(rate, 112).astype(float)
        past = np.lib.stride_tricks.sliding_window_view(counts[:-1], 12)
        models = past[:, -1], past[:, 0], past.mean(axis=1), past[:, -3:].mean(axis=1)
        summary = replay(np.column_stack(models), counts[12:]).summary
        flagged += summary.wild_predictions + summary.wild_outcomes
    assert flagged <= 3


def test_an_outcome_that_keeps_coming_is_believed():
    values, outcomes = hourly_load(700, 3)
    outcomes[6::7] = 0  # A shop that shuts once a week, unknown to every model.
    summary = replay(values, outcomes).summary
    assert summary.wild_outcomes <= 3


def test_a_zero_is_caught_while_the_others_disagree_and_after_one_got_through():
    values, outcomes = hourly_load(600, 4)
    values[3, 0] = 0  # Too early to tell.
    values[100::50] *= [0, 1.1, 0.8, 1.1]
    result = replay(values, outcomes)
    assert result.summary.experts["0"].wild >= 9
    assert result.forecasts[150::50] == pytest.approx(outcomes[150::50], rel=0.2)


@pytest.mark.parametrize(
    "fault", ["every expert says 0", "all in other units", "the outcomes in other units"]
)
def test_a_passing_fault_leaves_no_trace_a_few_days_later(fault):
    values, outcomes = hourly_load(1000, 4)
    said, read = values.copy(), outcomes.copy()
    said[500:668] *= {"every expert says 0": 0, "all in other units": 1000}.get(fault, 1)
    read[500:668] *= 1000 if "units" in fault else 1
    clean, spoilt = (with_delay(*given)[:, 740:] for given in ((values, outcomes), (said, read)))
    errors = [np.abs(each[0] - outcomes[740:]).mean() for each in (clean, spoilt)]
    assert errors[1] < 1.2 * errors[0]
    assert np.mean(spoilt[2] - spoilt[1]) < 1.5 * np.mean(clean[2] - clean[1])


def test_a_constant_outcome_that_no_expert_follows_is_believed_in_the_end():
    values, outcomes = hourly_load(600, 3)
    outcomes[200:] = 0
    result = replay(values, outcomes)
    assert result.summary.left_out == 200
    assert result.forecasts[-100:].mean() < 0.1 * values.mean()


def test_an_expert_who_calls_rare_spikes_is_remembered():
    values, outcomes = make_data(3000, 4)
    values[499::500, 0] = outcomes[499::500] = 200
    assert replay(values, outcomes).forecasts[999::500].min() > 50
