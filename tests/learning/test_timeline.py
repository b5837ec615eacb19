import numpy as np
import pytest
from msgspec.structs import asdict

from hedgerow import Mixture, replay
from hedgerow.learning.metrics.timeline import POINTS
from hedgerow.views.curves import NAMED_EXPERTS
from hedgerow.views.task import Viewer
from support.helpers import Bench, make_data, outcome, predictions, void


def events_of(values, outcomes):
    for round, (row, happened) in enumerate(zip(values.tolist(), outcomes.tolist(), strict=True)):
        yield predictions(round, {str(place): x for place, x in enumerate(row) if x == x})
        yield outcome(round, happened)


def assert_alike(curves, expected, skip=()):
    for name, curve in asdict(expected).items():
        if name == "weights" and name not in skip:
            assert curves.weights.keys() == curve.keys()
            for expert, weights in curve.items():
                assert curves.weights[expert] == pytest.approx(weights, abs=1e-9)
        elif name not in skip:
            assert getattr(curves, name) == pytest.approx(curve, abs=1e-8), name


@pytest.mark.parametrize("rounds", [1, POINTS, POINTS + 1, 5000])
def test_the_curves_are_the_running_sums_of_the_losses(rounds):
    values, outcomes = make_data(rounds, 4, asleep=0.3)
    values[: rounds // 2, 3] = np.nan
    values[:, 0] = outcomes + 3
    result = replay(values, outcomes, rule="mlpol")
    curves, ours = result.curves, (result.forecasts - outcomes) ** 2
    ends = np.array(curves.rounds) - 1
    assert min(rounds, POINTS // 2) <= len(ends) <= POINTS
    assert ends[-1] == rounds - 1
    regrets = np.nancumsum(ours[:, None] - (values - outcomes[:, None]) ** 2, axis=0)
    of_mean = (np.nanmean(values, axis=1) - outcomes) ** 2
    started = np.cumsum(~np.isnan(values), axis=0) > 0
    assert curves.loss == pytest.approx(ours.cumsum()[ends])
    assert curves.over_mean == pytest.approx((of_mean - ours).cumsum()[ends], abs=1e-9)
    assert curves.over_best == pytest.approx(-regrets[ends, int(result.summary.best_expert)])
    assert curves.regret == pytest.approx(np.where(started, regrets, -np.inf).max(axis=1)[ends])


def test_the_weights_are_those_that_were_issued():
    values, outcomes = make_data(600, 3)
    mix, issued = Mixture(), []
    for row, happened in zip(values, outcomes, strict=True):
        issued.append(mix.forecast(row).weights["0"])
        mix.update(happened)
    assert mix.curves().weights["0"] == pytest.approx(np.reshape(issued, (-1, 4)).mean(axis=1))


@pytest.mark.parametrize("eta", [None, 0.05])
def test_the_bound_is_the_one_that_the_summary_gave_at_the_time(eta):
    values, outcomes = make_data(700, 3)
    curves = replay(values, outcomes, rule="ewa", eta=eta).curves
    for point in (0, 50, -1):
        rounds = curves.rounds[point]
        then = replay(values[:rounds], outcomes[:rounds], rule="ewa", eta=eta).summary
        assert curves.bound[point] == pytest.approx(then.regret_bound)
    assert replay(values, outcomes, rule="ewa", eta=eta, forget=0.9).curves.bound is None


@pytest.mark.parametrize("seed", range(3))
def test_every_interface_agrees_whatever_the_batches_and_restarts(seed):
    values, outcomes = make_data(1100, 12, seed, asleep=0.2)
    values[0] = outcomes[0] + np.arange(12)
    expected, rng = replay(values, outcomes), np.random.default_rng(seed)
    bench, events = Bench(), list(events_of(values, outcomes))
    while events:
        size = rng.integers(1, 200)
        bench.send(*events[:size])
        del events[:size]
        if rng.random() < 0.5:
            bench.restart()
    assert_alike(Viewer(bench.ledger).curves(), expected.curves)
    mix = Mixture()
    for row, happened in zip(values, outcomes, strict=True):
        mix.predict(row)
        mix.update(happened)
    assert_alike(mix.curves(), expected.curves)


def test_a_revision_changes_the_point_of_its_round():
    values, outcomes = make_data(600, 3)
    bench, wrong = Bench(rule="mean"), outcomes.copy()
    wrong[40] += 50
    bench.send(*events_of(values, wrong), outcome(40, outcomes[40], revise=True))
    assert_alike(Viewer(bench.ledger).curves(), replay(values, outcomes, rule="mean").curves)


def test_a_huge_loss_that_is_withdrawn_takes_no_other_with_it():
    values, outcomes = make_data(600, 3)
    outcomes[41] = 3e30
    bench = Bench(rule="mean")
    summary = bench.send(*events_of(values, outcomes), void(41))
    curves = Viewer(bench.ledger).curves()
    assert curves.rounds[-1] == 599
    assert (curves.loss[-1], curves.regret[-1]) == pytest.approx((summary.loss, summary.regret))
    assert (np.diff(curves.loss) > 0).all()


def test_many_experts_are_drawn_as_a_few_and_the_rest():
    values, outcomes = make_data(300, 300)
    values[:, 200] = outcomes
    curves = replay(values, outcomes, rule="ewa").curves
    assert len(curves.weights) == NAMED_EXPERTS
    assert curves.weights["200"][-1] > 0.9
    assert np.sum([*curves.weights.values(), curves.other_weights], axis=0) == pytest.approx(1)


def test_a_commit_writes_one_point():
    events, bench = list(events_of(*make_data(200, 300))), Bench()
    bench.send(*events[:-2])
    before = set(bench.parts)
    bench.send(*events[-2:])
    (part,) = (bench.parts[name] for name in bench.parts.keys() - before if "timeline" in name)
    assert len(part) < 20 * 300


def test_steps_missed_are_counted_from_the_last_that_an_expert_took_part_in():
    bench = Bench()
    for round in range(30):
        awake = ["a", *["b"] * (round < 10), *["c"] * (20 <= round < 25)]
        summary = bench.send(predictions(round, dict.fromkeys(awake, 1.0)), outcome(round, 1.5))
        bench.restart()
    assert {name: each.missed for name, each in summary.experts.items()} == {
        "a": 0,
        "b": 20,
        "c": 5,
    }
