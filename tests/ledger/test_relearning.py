"""A rebuild, without Redis, against a ledger that was fed the corrected events all along."""

import random

import msgspec
import numpy as np
import pytest

from hedgerow.backtest.engine import replay_table
from hedgerow.backtest.from_history import history_table
from hedgerow.errors import InputError
from hedgerow.ledger import checkpoint
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.settings import make_settings
from support.helpers import Bench, outcome, prediction, predictions, void
from support.lives import corrected, make_life
from support.problems import FULL_RULES
from support.random_logs import random_log


def relearnt(bench, relearner=None, **changes):
    """A pass of the job, which reads only what is saved."""
    store = checkpoint.restore(bench.settings, bench.parts, archive=bench.archive).store
    relearner = relearner or Relearner(store, changed_settings(bench.settings, changes))
    relearner.catch_up(store)
    return relearner


def swap(bench, relearner):
    swap_in(bench.ledger, relearner.pack())
    bench.settings = bench.ledger.store.settings
    bench.commit()


def all_weights(ledger):
    learners = ledger.store.learners
    return [
        list(learners.weights(lane).values()) for lane in range(1, len(ledger.store.symbols.keys))
    ]


CASES = [("point", "auto", {"rule": rule}) for rule in FULL_RULES] + [
    ("point", "ewa", {"rule": "auto"}),
    ("point", "mlpol", {"rule": "ewa", "pool": True, "eta": 0.1}),
    ("point", "ridge", {"rule": "boa", "loss": "absolute", "forget": 0.99}),
    ("probabilities", "auto", {"loss": "log"}),
    ("probabilities", "mean", {"rule": "fixed_share"}),
    ("quantiles", "mlpol", {"rule": "auto"}),
    ("actions", "ewa", {}),
    ("actions", "ewa", {"rule": "mlpol"}),
]


@pytest.mark.parametrize(("kind", "rule", "changes"), CASES)
def test_a_rebuild_ends_with_the_weights_of_the_corrected_history(kind, rule, changes):
    life = make_life(kind, seed=len(str(changes)))
    live, untouched = Bench(kind=kind, rule=rule), Bench(kind=kind, rule=rule)
    first, second, third = (len(life) * tenths // 10 for tenths in (6, 7, 8))
    live.send(*life[:first])
    relearner = relearnt(live, **changes)
    live.send(*life[first:second])
    relearnt(live, relearner)
    live.add(*life[second:third])
    swap(live, relearner)

    before = untouched.send(*life[:third])
    assert live.finals == untouched.finals
    assert live.ledger.store.counts["shadowed"] == before.open_rounds > 0
    if "loss" not in changes:
        assert (live.ledger.summary().loss, live.ledger.summary().rounds) == (
            before.loss,
            before.rounds,
        )
    live.restart()
    summary = live.send(*life[third:])
    live.restart()

    ideal = Bench(**msgspec.structs.asdict(live.settings))
    expected = ideal.send(*corrected(life))
    np.testing.assert_allclose(all_weights(live.ledger), all_weights(ideal.ledger), atol=1e-12)
    assert summary.rounds == expected.rounds
    last, ideal_last = live.finals[-1], ideal.finals[-1]
    assert last.value == pytest.approx(ideal_last.value)
    assert last.upper == pytest.approx(ideal_last.upper)
    assert not any(name.startswith("shadows:") for name in live.parts)


@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_the_scores_are_those_of_the_forecasts_that_were_issued(loss):
    life, live = make_life("point", seed=3), Bench(rule="auto")
    live.send(*life[: len(life) // 3])  # Some corrections come only after this.
    relearner = relearnt(live, rule="mean", loss=loss)
    live.send(*life[len(life) // 3 : len(life) // 2])
    swap(live, relearner)
    live.restart()
    summary = live.send(*life[len(life) // 2 :])
    known = {
        (e["series"], e["round"]): e["value"] for e in corrected(life) if e["type"] == "outcome"
    }
    errors = np.array(
        [f.value - known[key] for f in live.finals if (key := (f.series, f.round)) in known]
    )
    assert summary.rounds == len(errors)
    assert summary.loss == pytest.approx((abs(errors) ** (2 if loss == "square" else 1)).sum())
    assert sum(each.rounds for each in summary.experts.values()) == sum(
        each.rounds for each in Bench().send(*life).experts.values()
    )


@pytest.mark.parametrize("seed", range(len(FULL_RULES)))
def test_with_nothing_to_correct_a_rebuild_changes_nothing(seed):
    rng = random.Random(seed)
    options = {
        "rule": list(FULL_RULES)[seed],
        "pool": seed % 3 == 0,
        "deadline": rng.choice([None, 0.1]),
    }
    log = [(e, at) for e, at in random_log(rng) if e["type"] != "void" and not e.get("revise")]
    live, untouched, relearner = Bench(**options), Bench(**options), None
    for event, at in log:
        for bench in (live, untouched):
            bench.add(event, at=at)
        if (draw := rng.random()) < 0.05:
            live.commit()
            relearner = relearnt(live, relearner)
        elif draw < 0.08 and relearner:
            swap(live, relearner)
            live.restart()
            relearner = None
    summary, expected = live.send(), untouched.send()
    assert live.ledger.store.counts["rebuilds"]
    np.testing.assert_allclose(all_weights(live.ledger), all_weights(untouched.ledger), atol=1e-12)
    assert (summary.rounds, summary.loss) == (expected.rounds, pytest.approx(expected.loss))
    assert [f.value for f in live.finals] == pytest.approx([f.value for f in untouched.finals])


@pytest.mark.parametrize("seed", range(4))
def test_scores_come_back_when_the_loss_does(seed):
    log, bench = random_log(random.Random(seed)), Bench(backfill=True, max_open_rounds=9)
    bench.send(*(event for event, _ in log[:200]))
    relearner = relearnt(bench, loss="absolute")
    before = bench.send(*(event for event, _ in log[200:]))
    swap(bench, relearner)
    caught_up = bench.ledger.summary()
    swap(bench, relearnt(bench, loss="square"))
    after = bench.ledger.summary()
    swap(bench, relearnt(bench, loss="absolute"))
    for one, other in ((before, after), (caught_up, bench.ledger.summary())):
        assert (one.rounds, one.unscored) == (other.rounds, other.unscored)
        assert [one.loss, one.regret] == pytest.approx([other.loss, other.regret])
    assert caught_up.loss != pytest.approx(before.loss)


def test_a_voided_outcome_is_as_if_it_never_came():
    bench = Bench(rule="ewa", eta=0.5)
    bench.send(predictions("1", {"a": 1, "b": 3}), outcome("1", 9999), void("1"))
    assert bench.ledger.summary().weights["b"] > 0.99
    swap(bench, relearnt(bench))
    assert bench.ledger.summary().weights == {"a": 0.5, "b": 0.5}
    assert [one.value for one in bench.finals] == [2.0]


def test_a_provisional_forecast_stands_until_its_next_prediction():
    bench = Bench(rule="mean")
    bench.send(predictions("0", {"a": 1, "b": 3}), outcome("0", 1))
    bench.send(*(prediction(r, e, v) for r in "12" for e, v in (("a", 1), ("b", 3))))
    swap(bench, relearnt(bench, rule="ewa", eta=100))
    summary = bench.send(prediction("2", "b", 5), outcome("1", 1), outcome("2", 1))
    assert [one.value for one in bench.finals] == pytest.approx([2, 2, 1])
    assert summary.loss == pytest.approx(2)
    assert summary.regret <= summary.regret_bound


def test_expired_and_backfilled_rounds_are_relearnt():
    bench = Bench(rule="ewa", eta=1, max_open_rounds=1, backfill=True)
    bench.send(predictions("1", {"a": 1, "b": 2}), predictions("2", {"a": 1, "b": 2}))
    assert bench.send(outcome("1", 1), outcome("2", 1), prediction("2", "c", 3)).expired == 1
    swap(bench, relearnt(bench))
    ideal = Bench(rule="ewa", eta=1)
    ideal.send(predictions("1", {"a": 1, "b": 2}), predictions("2", {"a": 1, "b": 2, "c": 3}))
    assert bench.ledger.summary().weights == pytest.approx(
        ideal.send(outcome("1", 1), outcome("2", 1)).weights
    )


def test_a_task_with_no_past_can_change_its_rule():
    bench = Bench(kind="quantiles")
    relearner = relearnt(bench, rule="ewa")
    events = predictions("1", {"a": {"0.5": 1}, "b": {"0.5": 2}}), outcome("1", 1)
    bench.send(*events)
    swap(bench, relearner)
    assert (
        bench.ledger.summary().weights == Bench(kind="quantiles", rule="ewa").send(*events).weights
    )


def test_what_does_not_fit_is_refused_and_changes_nothing(monkeypatch):
    life = make_life("point", seed=1)
    bench, other = Bench(history_bytes=4096), Bench(history_bytes=4096)
    bench.send(*life[:200])
    stale = relearnt(bench, rule="boa").pack()
    bench.send(*life[200:])
    other.send(*make_life("point", seed=2))
    overtaken = relearnt(bench, rule="boa").pack()
    foreign = relearnt(other, rule="mlpol").pack()
    swap(bench, relearnt(bench, rule="mlpol"))
    summary = bench.ledger.summary()
    refused = {
        overtaken: "changed the settings",
        foreign: "replaced",
        b"\1": "not a valid",
        foreign[:-9]: "not a valid",
    }
    for document, reason in refused.items():
        with pytest.raises(InputError, match=reason):
            swap_in(bench.ledger, document)
    with pytest.raises(InputError, match="whole history"):
        swap_in(other.ledger, stale)
    with pytest.raises(InputError, match="max_experts"):
        relearnt(bench, max_experts=2)
    document = relearnt(bench).pack()
    monkeypatch.setattr("hedgerow.ledger.rebuild.relearn._MOST_BYTES", 100)
    with pytest.raises(InputError, match="swaps in at most"):
        swap_in(bench.ledger, document)
    assert bench.ledger.summary() == summary


@pytest.mark.parametrize("kind", ["point", "probabilities", "quantiles", "actions"])
def test_the_history_replays_as_a_table(kind):
    life, bench = make_life(kind, seed=2)[:-20], Bench(kind=kind, rule="mlpol")
    bench.send(*life)
    result = replay_table(history_table(bench.ledger.store).table, bench.settings)
    expected = Bench(kind=kind, rule="mlpol").send(*corrected(life))
    assert (result.rounds, result.loss) == (expected.rounds, pytest.approx(expected.loss))


def test_the_old_rules_settings_go_with_it():
    old = make_settings(rule="ewa", eta=2, loss="pinball", level=0.9, forget=0.9, deadline=5)
    kept = {"forget": 0.9, "deadline": 5}
    assert changed_settings(old, {}) == old
    assert changed_settings(old, {"rule": "ridge", "loss": "square"}) == make_settings(
        rule="ridge", **kept
    )
    assert changed_settings(old, {"eta": "default"}).eta is None
    with pytest.raises(InputError, match="kind cannot be changed"):
        changed_settings(old, {"kind": "quantiles"})
