"""Pausing, pinning, retiring and renaming experts, and changing settings, in a ledger."""

from io import BytesIO

import msgspec
import numpy as np
import polars as pl
import pytest

from hedgerow.errors import InputError
from hedgerow.ledger.archive.past_forecasts import past_forecasts
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.changes import Pause, Pin, Rebuild, Set
from support.helpers import BOTH, TICK, Bench, outcome, prediction, predictions
from support.lives import corrected, make_life
from support.problems import FULL_RULES

CASES = [(rule, kind) for rule, listing in FULL_RULES.items() for kind in listing.kinds]
EVERYONE = [f"e{number}" for number in range(12)]


def without(life, name):
    """The same life, had this expert never answered."""
    events = []
    for event in life:
        event = dict(event)
        if "values" in event:
            event["values"] = {key: one for key, one in event["values"].items() if key != name}
        if "actions" in event:
            event["actions"] = [key for key in event["actions"] if key != name]
        events += [event] * (event.get("expert") != name)
    return events


def pair(rule, kind, **options):
    """Some rules depend on the count of experts, so both tasks know them all from the start."""
    return (Bench(rule=rule, kind=kind, experts=EVERYONE, **options) for _ in range(2))


def by_round(forecasts):
    return {(one.round, one.series, one.horizon): one for one in forecasts}


def numbers(value):
    return list(value.values()) if isinstance(value, dict) else value


def learnt(bench):
    learners = bench.ledger.store.learners
    return np.array([list(learners.weights(key).values()) for key in range(1, learners.count)])


@pytest.mark.parametrize(("rule", "kind"), CASES)
def test_a_paused_expert_changes_no_forecast_or_verdict_and_is_still_scored(rule, kind):
    life, (paused, absent) = make_life(kind, 1, 27), pair(rule, kind)
    paused.pause("e1")
    ours, theirs = paused.send(*life), absent.send(*without(life, "e1"))
    expected = by_round(absent.finals)
    assert by_round(paused.finals).keys() == expected.keys()
    for key, forecast in by_round(paused.finals).items():
        assert forecast.weights.pop("e1", 0.0) == 0.0
        assert forecast == expected[key]
    assert (ours.loss, ours.mean_loss) == pytest.approx((theirs.loss, theirs.mean_loss))
    assert ours.weights == pytest.approx(theirs.weights)
    unpaused = Bench(rule=rule, kind=kind).send(*life).experts["e1"]
    record = ours.experts["e1"]
    assert (record.state, record.rounds) == ("paused", unpaused.rounds)
    assert record.loss == pytest.approx(unpaused.loss)


@pytest.mark.parametrize("weight", [0.3, 1.0])
@pytest.mark.parametrize(("rule", "kind"), CASES)
def test_a_pinned_expert_takes_its_weight_and_the_rule_blends_the_rest(rule, kind, weight):
    life, (pinned, absent) = corrected(make_life(kind, 2, 27)), pair(rule, kind)
    life = [event for event in life if event["type"] != "prediction"]
    pinned.pin("e1", weight)
    pinned.send(*life), absent.send(*without(life, "e1"))
    asked = [event for event in life if event["type"] in ("predictions", "choose")]
    for event, ours, theirs in zip(asked, pinned.finals, absent.finals, strict=True):
        share = weight * ("e1" in event.get("values", event.get("actions")))
        rest = {name: (1 - share) * one for name, one in theirs.weights.items()}
        assert ours.weights == pytest.approx(rest | ({"e1": weight} if share else {}))
        if share and kind != "actions":
            own, others = (np.array(numbers(one)) for one in (event["values"]["e1"], theirs.value))
            assert numbers(ours.value) == pytest.approx(share * own + (1 - share) * others)
    assert pinned.send().experts["e1"].pinned_weight == weight


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(("rule", "kind"), CASES)
def test_changes_survive_restarts_and_a_rebuild_learns_the_same(rule, kind, archived):
    options = {"rule": rule, "kind": kind, "archived": archived}
    options |= {"history_bytes": 2**15} if archived else {}
    steady, shaken = Bench(**options), Bench(**options)
    script = [
        ("pause", "e1"),
        ("pin", "e2", 0.4),
        ("rename", "e2", "second"),
        ("retire", "e3"),
        ("resume", "e1"),
        ("rename", "e0", "first"),
        ("unpin", "second"),
        ("pin", "first", 0.25),
    ]
    life = corrected(make_life(kind, 3, 27))
    for events, (call, *arguments) in zip(np.array_split(life, 8), script, strict=True):
        for bench in (steady, shaken):
            bench.send(*events)
            getattr(bench, call)(*arguments)
        shaken.restart()
    assert shaken.finals == steady.finals
    before = steady.send()
    assert msgspec.json.encode(shaken.send()) == msgspec.json.encode(before)
    assert (before.rejected, len(before.changes)) == (0, len(script))
    after = shaken.rebuild()
    assert learnt(shaken) == pytest.approx(learnt(steady), abs=1e-9)
    assert (after.experts, after.loss) == (before.experts, before.loss)
    assert (after.weights["first"], after.weights["e3"]) == (pytest.approx(0.25), 0)
    assert after.changes[-1].change == Rebuild({})


def test_a_pause_reaches_the_rounds_that_have_not_closed_and_no_others():
    bench = Bench(rule="mean", experts="a,b,c")
    bench.send(predictions(1, BOTH), *(prediction(2, name, BOTH[name]) for name in "ab"))
    bench.pause("b")
    assert (bench.forecasts[-1].value, bench.forecasts[-1].final) == (1.0, False)
    bench.retire("c")  # Round 2 was waiting for it alone.
    assert [(one.round, one.value) for one in bench.finals] == [("1", 2.0), ("2", 1.0)]
    summary = bench.send(outcome(1, 0), outcome(2, 0))
    assert (summary.loss, summary.mean_loss, summary.experts["b"].loss) == (5, 5, 18)
    bench.resume("c")
    bench.send(prediction(3, "a", 1))
    assert len(bench.finals) == 2


def test_a_model_on_trial_may_come_early_or_late_and_starts_no_deadline():
    bench = Bench(rule="mean", experts="a", deadline=1)
    bench.pause("new")
    bench.send(predictions(1, {"new": 7}), at=1000)
    bench.send(TICK, at=9000)
    assert bench.forecasts == []
    bench.restart()
    bench.send(prediction(1, "b", 3), prediction(2, "a", 1), prediction(2, "new", 5), at=9500)
    assert [one.round for one in bench.finals] == ["2"]
    bench.send(TICK, prediction(2, "new", 6), at=10_500)
    summary = bench.send(outcome(1, 0), outcome(2, 0))
    assert [one.value for one in bench.finals] == [1, 3]
    assert (summary.experts["new"].loss, summary.late, summary.weights["new"]) == (74, 1, 0)
    share = receipt_of(bench.ledger, "", "2").horizons[0].experts["new"]
    assert (share.status, share.value, share.weight) == ("paused", 5, 0)


def test_resuming_begins_the_rounds_that_only_the_paused_expert_has_answered():
    bench = Bench(rule="mean", experts="a")
    bench.pause("a")
    bench.send(prediction(1, "a", 4))
    bench.resume("a")
    assert [one.value for one in bench.finals] == [4]


def test_a_revision_or_a_new_loss_keeps_a_paused_expert_out_of_the_mean():
    bench = Bench(rule="mean", archived=True, history_bytes=1024)
    bench.pause("b")
    for number in range(20):
        bench.send(predictions(number, BOTH), outcome(number, 0))
    bench.resume("b")
    summary = bench.send(outcome(0, 3, revise=True), predictions(0, BOTH))
    assert (summary.mean_loss, summary.experts["b"].loss, summary.repeats) == (23, 171, 1)
    assert bench.rebuild(loss="absolute").mean_loss == 21


def test_a_paused_straggler_is_scored_and_not_learnt_from():
    bench = Bench(rule="ewa", eta=1, backfill=True)
    bench.pause("b")
    summary = bench.send(predictions(1, {"a": 1}), outcome(1, 0), prediction(1, "b", 9))
    assert (summary.experts["b"].loss, summary.mean_loss) == (81, 1)
    bench.resume("b")
    bench.send(predictions(2, BOTH))
    assert bench.finals[-1].weights == {"a": 0.5, "b": 0.5}


def test_the_pinned_share_all_when_nobody_else_is_awake_and_keep_to_the_bounds():
    bench = Bench(experts="a,b,c", floor=2)
    bench.pin("a", 0.1), bench.pin("b", 0.3)
    assert bench.send().weights == pytest.approx({"a": 0.1, "b": 0.3, "c": 0.6})
    bench.send(predictions(1, BOTH), predictions(2, {"a": 1.0}))
    assert [one.value for one in bench.finals] == pytest.approx([2.5, 2])
    assert bench.finals[1].correction == 1


def test_an_interval_covers_the_pinned_forecast():
    bench, rng = Bench(experts="good,bad"), np.random.default_rng(0)
    bench.pin("bad", 0.8)
    for number, (truth, good, bad) in enumerate(rng.normal(size=(1500, 3)).tolist()):
        values = {"good": truth + 0.1 * good, "bad": truth + 3 * bad}
        bench.add(predictions(number, values), outcome(number, truth))
    assert bench.send().coverage == pytest.approx(0.9, abs=0.03)


def test_a_renamed_expert_keeps_its_record_its_settings_and_its_past():
    bench = Bench(rule="ewa", experts="a,b", prior="a:3", archived=True, history_bytes=1024)
    rounds = [(predictions(n, BOTH), outcome(n, 1.5), prediction(n, "a", 0)) for n in range(20)]
    for events in rounds:
        before = bench.send(*events)
    after = bench.rename("a", "z")
    assert (bench.settings.experts, bench.settings.prior) == (("z", "b"), {"z": 3})
    assert (after.experts["z"], after.weights["z"]) == (before.experts["a"], before.weights["a"])
    bench.restart()
    again = bench.send(*(event for events in rounds for event in events))
    assert (list(again.experts), again.repeats, again.late) == (["z", "b"], 60, before.late)
    assert list(receipt_of(bench.ledger, "", "0").horizons[0].experts) == ["z", "b"]
    assert {*next(past_forecasts(bench.ledger.store))[0].weights} == {"z", "b"}
    bench.send(predictions(20, {"a": 1, "z": 2}))
    assert "'a' was renamed to 'z'" in bench.rejections[-1].reason
    bench.rename("b", "a")
    assert bench.rebuild().weights == pytest.approx(
        {"z": after.weights["z"], "a": after.weights["b"]}
    )


def test_a_rename_changes_no_draw_of_an_action():
    plain, renamed = (
        Bench(kind="actions", experts="a,b", archived=True, history_bytes=1024) for _ in range(2)
    )
    for number in range(40):
        for bench in (plain, renamed):
            bench.send(
                {"type": "choose", "round": number},
                {"type": "losses", "round": number, "values": {"a": 1, "b": 1}},
            )
        if number == 19:
            renamed.rename("a", "z")
    drawn = "".join(one.value for one in plain.finals)
    as_issued = drawn[:20] + drawn[20:].replace("a", "z")
    assert "".join(one.value for one in renamed.finals) == as_issued
    past = (one.value for some in past_forecasts(renamed.ledger.store) for one in some)
    assert "".join(past) == drawn.replace("a", "z")
    files = [
        BytesIO(content) for name, content in renamed.archive.items() if name.startswith("rounds")
    ]
    archived = "".join(pl.read_parquet(files)["action"])
    assert len(archived) > 30
    assert as_issued.startswith(archived)


def test_a_rebuild_keeps_what_changed_while_it_ran_unless_its_past_did():
    bench = Bench(rule="ewa")
    bench.send(predictions(1, BOTH), outcome(1, 1))
    relearner = Relearner(bench.ledger.store, bench.settings)
    relearner.catch_up(bench.ledger.store)
    bench.set(deadline="5s", experts="b"), bench.pause("a")
    bench.send(predictions(2, BOTH), outcome(2, 1))
    swap_in(bench.ledger, relearner.pack())
    assert bench.ledger.store.settings == bench.settings
    assert bench.send().weights == {"a": 0, "b": 1}
    bench.rename("a", "z")
    with pytest.raises(InputError, match="renamed"):
        swap_in(bench.ledger, relearner.pack())


def test_new_settings_reach_the_rounds_that_are_waiting():
    bench = Bench(rule="mean", experts="gone,a")
    bench.send(prediction(1, "a", 1), prediction(2, "b", 3), at=1000)
    bench.set(experts="a")
    assert [one.round for one in bench.finals] == ["1"]
    bench.set(deadline="1s", backfill=True, experts="c,a")
    bench.restart()
    bench.send(TICK, outcome(3, 0), predictions(3, BOTH), at=2000)
    assert [one.round for one in bench.finals] == ["1", "2", "3"]
    summary = bench.set(deadline=None, experts=None)
    assert (list(summary.experts), summary.late) == (["gone", "a", "b", "c"], 0)
    assert summary.changes[-1].change == Set({"deadline": None, "experts": []})
    assert (summary.changes[-1].time_ms, summary.changes[-1].rounds) == (2000, 1)


def test_a_new_floor_holds_from_the_next_forecast():
    bench = Bench()
    bench.set(floor=10)
    bench.send(predictions(1, BOTH))
    assert bench.finals[0].value == 10


@pytest.mark.parametrize(
    ("call", "arguments", "reason"),
    [
        ("resume", ["x"], "no expert 'x'; its experts are a, b"),
        ("retire", ["x"], "no expert 'x'"),
        ("pin", ["b", 0.5], "at most 0.4 is left"),
        ("rename", ["a", "b"], "already has an expert 'b'"),
        ("pause", ["c"], "max_experts"),
    ],
)
def test_a_change_that_does_not_suit_is_refused_and_leaves_no_trace(call, arguments, reason):
    bench = Bench(experts="a,b", max_experts=2)
    before = bench.pin("a", 0.6)
    with pytest.raises(InputError, match=reason):
        getattr(bench, call)(*arguments)
    assert bench.send() == before


def test_the_same_change_again_does_nothing():
    bench = Bench(experts="a,b")
    for _ in range(2):
        bench.pause("a"), bench.pin("b", 0.5), bench.set(deadline=1), bench.unpin("a")
    made = [one.change for one in bench.send().changes]
    assert made == [Pause("a"), Pin("b", 0.5), Set({"deadline": 1.0})]
    assert bench.rename("a", "z") == bench.rename("a", "z")


def test_what_a_pause_costs_is_added_to_the_regret_bound():
    bench = Bench(rule="ewa")
    before = bench.send(predictions(1, BOTH), outcome(1, 1)).bound_terms
    bench.pause("a")
    after = bench.send(predictions(2, BOTH), outcome(2, 1))
    assert (before.changes, after.bound_terms.changes, after.regret) == (0, 4, 5)
    assert after.regret_bound == pytest.approx(before.total + 4)


def test_declaring_an_expert_in_a_full_task_takes_the_place_of_one_long_gone():
    bench = Bench(max_experts=2)
    bench.send(predictions(0, BOTH), outcome(0, 1))
    for round in range(1, 80):
        bench.send(predictions(round, {"a": 1}), outcome(round, 1))
    summary = bench.set(experts=["a", "c"])
    assert (list(summary.experts), summary.dropped_experts) == (["a", "c"], 1)
