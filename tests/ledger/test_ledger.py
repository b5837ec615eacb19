"""Each rule of docs/events.md, on a small example."""

import math

import pytest

from hedgerow.schema import limits
from support.helpers import BOTH, TICK, Bench, outcome, prediction, predictions, void

MANY = dict.fromkeys(map(str, range(200)), 1)


def test_a_provisional_forecast_is_published_once_a_commit():
    bench = Bench()
    bench.send(prediction("r", "a", 1), prediction("r", "b", 3))
    bench.send(prediction("r", "b", 5))
    bench.send(TICK)
    assert [(one.value, one.final) for one in bench.forecasts] == [(2, False), (3, False)]
    assert bench.forecasts[0].weights == {"a": 0.5, "b": 0.5}


def test_a_round_closes_when_the_declared_experts_have_answered():
    bench = Bench(experts=["a", "b"])
    bench.send(prediction("r", "a", 1), prediction("r", "guest", 3))
    assert not bench.finals
    bench.send(prediction("r", "b", None))
    assert [(one.value, one.weights) for one in bench.finals] == [(2, {"a": 0.5, "guest": 0.5})]


def test_before_the_deadline_the_last_word_counts_and_after_it_is_late():
    bench = Bench(deadline="5s")
    bench.send(prediction("r", "a", 5), at=1000)
    bench.send(prediction("r", "a", 6), at=5999)
    assert bench.ledger.next_deadline_ms() == 6000
    summary = bench.send(prediction("r", "a", 7), at=6000)
    assert [one.value for one in bench.finals] == [6]
    assert (summary.late, summary.experts["a"].late) == (1, 1)
    assert [(n.kind, '"value":7' in n.event) for n in summary.notices] == [("late", True)]
    assert bench.ledger.next_deadline_ms() is None


def test_nothing_learnt_after_the_last_prediction_enters_the_final_forecast():
    bench = Bench(rule="ewa", eta=1)
    bench.send(prediction("waits", "a", 1), prediction("waits", "b", 3))
    bench.send(predictions("other", BOTH), outcome("other", 1), prediction("waits", "b", 3))
    summary = bench.send(outcome("waits", 0))
    assert (bench.finals[-1].value, bench.finals[-1].weights) == (2, {"a": 0.5, "b": 0.5})
    assert summary.loss == 1 + 4


def test_an_outcome_settles_every_horizon_of_its_own_series():
    keys = [{"series": series, "horizon": horizon} for series in "xy" for horizon in (1, 2)]
    summary = Bench().send(
        *(predictions("r", BOTH, **key) for key in keys), outcome("r", 0, series="x")
    )
    assert (summary.rounds, summary.open_rounds, summary.loss) == (2, 2, 8)


def test_ids_are_text():
    summary = Bench().send(
        predictions("07", BOTH), outcome(7, 1), predictions(8, BOTH), outcome("8", 1)
    )
    assert (summary.rounds, summary.unmatched, summary.open_rounds) == (1, 1, 1)
    assert summary.notices[0].kind == "unmatched"


def test_a_prediction_after_the_outcome_is_not_learnt_from():
    bench = Bench()
    summary = bench.send(outcome("r", 1), predictions("r", BOTH), outcome("r", 1))
    assert (summary.rounds, summary.late, summary.unmatched, bench.forecasts) == (0, 1, 1, [])


def test_backfill_learns_from_predictions_that_follow_the_outcome():
    in_order = Bench(rule="ewa", eta=1).send(predictions("r", BOTH), outcome("r", 1))
    together = Bench(rule="ewa", eta=1, backfill=True).send(outcome("r", 1), predictions("r", BOTH))
    assert (together.loss, together.weights) == (in_order.loss, in_order.weights)
    one_by_one = Bench(rule="ewa", eta=1, backfill=True).send(
        outcome("r", 1), prediction("r", "a", 1), prediction("r", "b", 3)
    )
    assert one_by_one.weights == pytest.approx(in_order.weights)


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -math.inf, 1e200])
def test_an_unusable_prediction_is_asleep_and_counted(bad):
    bench = Bench()
    summary = bench.send(predictions("r", {"a": 1, "b": bad}), outcome("r", 2))
    assert (bench.finals[0].value, bench.finals[0].weights) == (1, {"a": 1})
    assert (summary.loss, summary.unusable, summary.experts["b"].rounds) == (1, 1, 0)


def test_a_round_with_nobody_awake_has_a_null_forecast_and_no_score():
    bench = Bench()
    summary = bench.send(predictions("r", {"a": None}), outcome("r", 2))
    assert [one.value for one in bench.finals] == [None]
    assert (summary.rounds, summary.unscored, summary.loss) == (0, 1, 0)


def test_repeats_have_no_second_effect():
    events = [predictions("r", BOTH), prediction("r", "a", 9), outcome("r", 0), outcome("lone", 1)]
    bench = Bench()
    once, twice = bench.send(*events), bench.send(*events)
    assert (once.rounds, once.late, once.unmatched, twice.repeats) == (1, 1, 1, 4)
    twice.repeats = once.repeats
    assert (twice, len(bench.forecasts)) == (once, 1)


def test_a_different_second_outcome_is_a_conflict():
    bench = Bench()
    summary = bench.send(predictions("r", BOTH), outcome("r", 100), outcome("r", 120))
    assert summary.loss == 98**2
    [rejection] = bench.rejections
    assert "revise" in rejection.reason
    assert b"120" in rejection.payload


def test_scores_follow_a_revision_but_weights_and_forecasts_stand():
    bench = Bench(rule="ewa", eta=0.001)
    before = bench.send(predictions("r", BOTH), outcome("r", 100))
    after = bench.send(outcome("r", 120, revise=True), outcome("r", 100))
    assert (after.rounds, after.loss, after.revised, after.rejected) == (1, 118**2, 1, 0)
    assert after.experts["b"].loss == 117**2
    assert (after.weights, len(bench.forecasts)) == (before.weights, 1)
    assert after.bound_terms.changes == after.regret - before.regret == 40


def test_a_wild_outcome_leaves_no_trace_in_the_scores_once_void():
    bench = Bench(rule="mean")
    bench.send(predictions("r", BOTH), outcome("r", 0.1), predictions("wild", BOTH))
    summary = bench.send(outcome("wild", 1e30), void("wild"), void("wild"), outcome("wild", 1e30))
    assert (summary.rounds, summary.voided, summary.loss) == (1, 1, (2 - 0.1) ** 2)
    assert summary.experts["a"].loss == (1 - 0.1) ** 2
    assert bench.send(outcome("wild", 2)).rounds == 2


def test_voiding_nothing_is_rejected():
    bench = Bench()
    bench.send(predictions("r", BOTH), void("r"))
    assert ["no outcome" in rejection.reason for rejection in bench.rejections] == [True]


def test_the_oldest_open_round_expires_but_is_still_scored():
    bench = Bench(max_open_rounds=2, rule="ewa", eta=1)
    summary = bench.send(*(prediction(round, name, BOTH[name]) for round in "xyz" for name in "ab"))
    assert (summary.open_rounds, summary.expired) == (2, 1)
    assert [one.round for one in bench.finals] == ["x"]
    summary = bench.send(outcome("x", 1))
    assert (summary.rounds, summary.loss, summary.unmatched) == (1, 1, 0)
    assert summary.weights["a"] == pytest.approx(1 / (1 + math.exp(-4)))


def test_open_rounds_times_experts_stays_within_table_bytes():
    bench = Bench(table_bytes=1024, rule="mean")
    summary = bench.send(
        *(predictions(number, BOTH) for number in range(10)), predictions(10, MANY)
    )
    assert (summary.open_rounds, summary.expired, summary.rejected) == (7, 3, 1)


def test_series_times_experts_stays_within_table_bytes():
    bench = Bench(table_bytes=1024, rule="mlpol")
    summary = bench.send(*(predictions("r", BOTH, series=number) for number in range(8)))
    assert (summary.open_rounds, summary.rejected) == (7, 1)
    assert "table_bytes" in bench.rejections[0].reason


def test_an_open_round_outlasts_the_history():
    bench = Bench(history_bytes=1024, rule="mean")
    bench.send(predictions("slow", BOTH))
    for number in range(100):
        bench.send(predictions(number, BOTH), outcome(number, 2))
    summary = bench.send(outcome("slow", 0), outcome(99, 2), outcome(0, 2))
    assert (summary.rounds, summary.loss, summary.repeats, summary.unmatched) == (101, 4, 2, 0)
    assert summary.forgotten > 50


@pytest.mark.parametrize(
    ("options", "event", "reason"),
    [
        ({"max_experts": 2}, predictions("n", {"a": 1, "c": 1}), "max_experts"),
        ({"max_series": 1}, predictions("n", BOTH, series="other"), "max_series"),
        ({"table_bytes": 2000}, predictions("n", MANY), "table_bytes"),
        ({}, predictions("n", {"": 1}), "empty"),
        ({}, predictions("n", {"x" * 257: 1}), "256"),
        ({}, predictions("a\0b", BOTH), "NUL"),
        ({}, predictions("n", BOTH, series="a\0"), "NUL"),
    ],
)
def test_an_event_past_a_limit_is_rejected_alone(options, event, reason):
    bench = Bench(**options)
    summary = bench.send(predictions("r", BOTH), event, outcome("r", 1))
    assert (summary.rounds, summary.rejected, list(summary.weights)) == (1, 1, ["a", "b"])
    assert reason in bench.rejections[0].reason


def test_the_limit_on_horizons():
    events = (predictions("r", BOTH, horizon=number) for number in range(limits.HORIZONS + 1))
    summary = Bench().send(*events, outcome("r", 1), outcome("r", 2, revise=True))
    assert (summary.rounds, summary.rejected, summary.loss) == (limits.HORIZONS, 1, 0)


def test_the_longest_and_oddest_names_come_back_whole():
    round, odd = "🌳" * limits.NAME_CHARACTERS, 'quote"\\\n'
    bench = Bench()
    bench.send(predictions(round, {odd: 1.0}, series=odd), outcome(round[:-1], 1, series=odd))
    assert [(f.round, f.series, f.weights) for f in bench.finals] == [(round, odd, {odd: 1})]
    assert bench.ledger.summary().unmatched == 1
