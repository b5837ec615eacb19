"""Experts and series that come and go."""

import random

import msgspec
import numpy as np
import pytest

from hedgerow import Mixture
from hedgerow.backtest.from_history import HistoryTables
from hedgerow.errors import InputError
from hedgerow.ledger import dropping
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema import limits
from hedgerow.schema.blocks import pack, unpack
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.table import Table
from hedgerow.views.task import Viewer
from support.helpers import BOTH, Bench, outcome, predictions
from support.problems import FULL_RULES


@pytest.fixture
def hasty(monkeypatch):
    """Lets a short log drop and park."""
    for name, value in {
        "_SMALL_WIDTH": 8,
        "_FEWEST_SERIES": 6,
        "_SILENT_TURNS": 8,
        "_SERIES_SILENT_TURNS": 8,
        "_SILENT_STEPS": 3,
    }.items():
        monkeypatch.setattr(dropping, name, value)


def passing_experts(rounds, seed=0):
    """Five are live, and one is replaced in each round."""
    rng = random.Random(seed)
    for number in range(rounds):
        values = {f"v{each}": rng.gauss(5, 1 + each % 3) for each in range(number, number + 5)}
        yield from (predictions(number, values), outcome(number, rng.gauss(5, 1)))


def passing_series(count, seed=0):
    """Each has a few rounds, and now and then an old one comes back."""
    rng, rounds = random.Random(seed), {}
    for number in range(count):
        for series in [number] * 3 + [rng.randrange(number + 1)] * (number % 4 == 0):
            round = rounds[series] = rounds.get(series, 0) + 1
            for horizon in "12":
                values = {"a": rng.gauss(series, 1), "b": rng.gauss(series, 3)}
                yield predictions(round, values, series=series, horizon=horizon)
            yield outcome(round, series + rng.random(), series=series)
        if number % 5 == 4:
            old = rng.randrange(number)
            yield outcome(1, old + 2.0, series=old, revise=True)


def rebuilt(bench, **changes):
    store = bench.ledger.store
    swap_in(bench.ledger, Relearner(store, changed_settings(bench.settings, changes)).pack())
    bench.settings = store.settings
    bench.commit()
    bench.restart()
    return bench.ledger.summary()


def test_experts_who_are_replaced_free_their_places():
    bench, events = Bench(archived=True), list(passing_experts(2200))
    for start in range(0, len(events), 400):
        summary = bench.send(*events[start : start + 400])
    assert (summary.rounds + summary.left_out, summary.rejected) == (2200, 0)
    assert len(summary.experts) + summary.dropped_experts == 2204
    assert bench.ledger.store.learners.width <= 112
    shares = receipt_of(bench.ledger, "", "7").horizons[0].experts
    assert {name: share.weight for name, share in shares.items()} == bench.finals[7].weights


@pytest.mark.parametrize("rule", ["ewa", "mlpol", "mean"])
def test_dropping_changes_no_forecast_of_a_rule_that_does_not_count_sleepers(rule, hasty):
    events = list(passing_experts(60))
    events += [outcome(3, 9.0, revise=True), events[8], events[9], outcome(20, 0.0)]
    kept, bench = Bench(rule=rule, experts=[f"v{n}" for n in range(64)]), Bench(rule=rule)
    expected, summary = kept.send(*events), bench.send(*events)
    assert summary.dropped_experts > 40
    assert [f.value for f in bench.finals] == pytest.approx([f.value for f in kept.finals])
    for name in ("rounds", "loss", "mean_loss", "repeats", "revised", "rejected"):
        assert getattr(summary, name) == pytest.approx(getattr(expected, name)), name


@pytest.mark.parametrize("seed", range(len(FULL_RULES)))
def test_batches_and_restarts_change_nothing_under_churn(seed, hasty):
    rng = random.Random(seed)
    options = {"rule": list(FULL_RULES)[seed], "pool": seed % 4 == 3, "archived": seed % 3 > 0}
    options |= {"history_bytes": 2**15, "max_series": rng.choice([9, 1000])}
    whole, cut, sent = Bench(**options), Bench(**options), []
    for number, event in enumerate(passing_experts(90, seed)):
        sent.append(event | {"series": rng.choice([0, 0, 0, 0, 0, number // 6, 100 + number])})
        for each in [sent[-1], *rng.sample(sent, rng.random() < 0.15)]:
            whole.add(each)
            cut.add(each)
        if rng.random() < 0.15:
            cut.commit()
            if rng.random() < 0.4:
                cut.restart()
    ours, theirs = cut.send(), whole.send()
    assert ours.dropped_experts
    assert ours.weights == pytest.approx(theirs.weights)
    for name in set(ours.__struct_fields__) - {"weights", "notices"}:
        assert getattr(ours, name) == getattr(theirs, name), name
    assert cut.finals == whole.finals


def test_an_expert_whose_series_is_quiet_stays(hasty):
    bench = Bench(rule="ewa")
    bench.send(predictions(0, BOTH, series="quiet"), outcome(0, 1, series="quiet"))
    assert bench.send(*passing_experts(60)).experts.keys() >= BOTH.keys()


def test_a_round_that_waits_for_a_dropped_expert_is_still_scored(hasty):
    bench = Bench(rule="mean")
    bench.send(predictions(0, BOTH), outcome(0, 2), predictions("slow", BOTH))
    before = bench.send(*list(passing_experts(60))[2:])
    assert ("a" in before.experts, before.expired) == (False, 1)
    after = bench.send(outcome("slow", 0))
    assert (after.rounds, after.loss) == (before.rounds + 1, pytest.approx(before.loss + 4))


@pytest.mark.parametrize("options", [{}, {"rule": "ridge"}, {"rule": "ewa", "pool": True}])
def test_a_parked_series_goes_on_as_if_it_had_stayed(options, hasty):
    kept, bench = Bench(**options), Bench(archived=True, **options)
    events = list(passing_series(40))
    expected = kept.send(*events)
    for start in range(0, len(events), 50):
        summary = bench.send(*events[start : start + 50])
        bench.restart()
    assert (expected.parked_series, bench.finals) == (0, kept.finals)
    assert summary.parked_series + len(bench.ledger.store.symbols.series_numbers) == 40
    assert len(bench.ledger.store.symbols.keys) < 40
    assert (summary.loss, summary.scale_free) == (expected.loss, expected.scale_free)
    ours, theirs = Viewer(bench.ledger), Viewer(kept.ledger)
    for one, other in zip(ours.by("horizon").groups, theirs.by("horizon").groups, strict=True):
        assert (one.rounds, one.loss) == (other.rounds, pytest.approx(other.loss))
    parked = next(str(n) for n in range(40) if not bench.ledger.store.symbols.key_of(str(n), "1"))
    assert ours.search(parked).found[:2] == [(parked, "1"), (parked, "2")]
    assert len({msgspec.json.encode(each.track(parked, "2", 9)) for each in (ours, theirs)}) == 1


def test_a_rebuild_and_an_export_see_those_who_have_gone(hasty):
    events = [*passing_series(30), *passing_experts(60)]
    kept = Bench(experts=["a", "b", *(f"v{n}" for n in range(64))], rule="mean")
    bench = Bench(archived=True, history_bytes=2**15, rule="mean")
    kept.send(*events)
    assert bench.send(*events).parked_series
    lines = [
        sum(np.isfinite(one.table.predictions).sum() for one in HistoryTables(store).pieces())
        for store in (bench.ledger.store, kept.ledger.store)
    ]
    assert lines[0] == lines[1] > 500
    ours, theirs = (rebuilt(each, rule="ewa", loss="absolute") for each in (bench, kept))
    assert (ours.rounds, ours.loss) == (theirs.rounds, pytest.approx(theirs.loss))
    for each in (bench, kept):
        each.send(
            predictions(99, {"v61": 1, "v62": 2, "v63": 4}),
            predictions(99, BOTH, series=29, horizon="1"),
        )
        each.send(predictions(99, BOTH, series=3, horizon="1"))
    assert [f.value for f in bench.finals[-3:-1]] == pytest.approx(
        [f.value for f in kept.finals[-3:-1]]
    )
    assert bench.finals[-1].value == 2  # A series that was parked starts afresh.


def test_unmatched_outcomes_crowd_out_no_series(hasty):
    bench = Bench(max_series=2)
    bench.send(predictions(0, BOTH, series="first"))
    summary = bench.send(*(outcome(0, 1, series=number) for number in range(100)))
    assert (summary.unmatched, len(bench.ledger.store.symbols.series)) == (
        100,
        pytest.approx(6, abs=2),
    )
    events = (
        predictions(0, BOTH, series="second"),
        outcome(0, 1, series="first"),
        outcome(0, 1, series=7),
    )
    summary = bench.send(*events)
    assert (summary.rounds, summary.open_rounds, summary.rejected, summary.repeats) == (1, 1, 0, 1)


def test_at_a_limit_those_who_are_gone_make_way():
    bench = Bench(max_experts=60, max_series=20)
    events = [event | {"series": event["round"] // 4} for event in passing_experts(400)]
    summary = bench.send(*events)
    assert (summary.rounds + summary.left_out, summary.rejected) == (400, 0)
    assert summary.parked_series >= 80


def test_a_task_whose_every_scored_expert_was_dropped_still_has_a_summary(hasty):
    bench = Bench(max_experts=2, rule="ewa")
    bench.send(predictions(0, BOTH), outcome(0, 1), *(outcome(n, 1) for n in range(1, 20)))
    summary = bench.send(predictions(20, {"c": 1, "d": 2}))
    assert (summary.rounds, list(summary.experts), summary.regret) == (1, ["c", "d"], 0)
    assert Viewer(bench.ledger).curves().loss == [1]


def test_a_mixture_drops_experts_too(hasty):
    mix, bench, forecasts = Mixture("ewa"), Bench(rule="ewa"), []
    for event in passing_experts(60):
        bench.add(event)
        if "values" in event:
            forecasts.append(mix.predict(event["values"], round=event["round"]))
        else:
            mix.update(event["value"], round=event["round"])
    assert mix.summary().dropped_experts == bench.send().dropped_experts > 0
    assert forecasts == [one.value for one in bench.finals]


def test_a_table_may_have_more_experts_than_a_task_holds_at_once():
    values = np.full((400, 404), np.nan)
    for row in range(400):
        values[row, row : row + 5] = 1.0
    table = Table([f"v{n}" for n in range(404)], list(map(str, range(400))), values, np.ones(400))
    bench = Bench(max_experts=150)
    for block, _ in in_blocks(table):
        bench.ledger.add_block(block, 0, "")
    summary = bench.send()
    assert (summary.rounds, summary.rejected, len(bench.finals)) == (400, 0, 400)


@pytest.mark.parametrize(
    ("round", "series", "reason"),
    [
        ("", "a", "length >= 1"),
        ("x" * 257, "a", "256"),
        ("r", "x" * 257, "256"),
        ("r", "b", "max_series"),
    ],
)
def test_one_bad_row_does_not_reject_its_block(round, series, reason):
    table = Table(
        ["a"], ["1", round, "3"], np.ones((3, 1)), np.array([1, np.nan, 1]), ["a", series, "a"]
    )
    bench, [(block, _)] = Bench(max_series=1), in_blocks(table)
    bench.ledger.add_block(unpack(pack(block)), 0, "")
    summary = bench.send()
    assert (summary.rounds, summary.rejected) == (2, 1)
    assert reason in bench.rejections[0].reason


def test_a_rejected_row_is_learnt_when_it_is_sent_again():
    table = Table(["a"], ["1", "1"], np.ones((2, 1)), np.zeros(2), ["a", "b"])
    bench, [(block, _)] = Bench(max_series=1), in_blocks(table)
    for most, expected in ((1, (1, 2)), (2, (2, 2))):
        bench.set(max_series=most)
        bench.ledger.add_block(block, 0, "")
        summary = bench.send()
        assert (summary.rounds, summary.rejected, summary.late) == (*expected, 0)


def test_a_short_entry_that_would_swell_is_refused_whole():
    bench, actions = Bench(kind="actions"), list(map(str, range(2000)))
    rounds = limits.ENTRY_NUMBERS // 2000 + 1
    chosen = [{"type": "choose", "round": number} for number in range(rounds)]
    with pytest.raises(InputError, match="split it"):
        bench.add(chosen[0] | {"actions": actions}, *chosen[1:])
    assert bench.send().experts == {}
    assert bench.send(chosen[0] | {"actions": actions[:2]}, *chosen[1:]).open_rounds == rounds
