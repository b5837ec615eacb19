"""What a task of actions does with the losses of only some, with and without bandit feedback."""

import pickle
import random

import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, Mixture, compare, replay
from hedgerow.backtest.from_history import history_table, long_frames
from hedgerow.ledger.archive.life import life
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.settings import make_settings
from support.helpers import Bench, outcome, void
from support.stored import scores_of

MEANS = {"c": 0.2, "a": 0.5, "b": 0.8}


def choose(round, **keys):
    return {"type": "choose", "round": round, **keys}


def losses(round, values, **keys):
    return {"type": "losses", "round": round, "values": values, **keys}


def bandit(**options):
    return Bench(feedback="bandit", experts=list(MEANS), **options)


def drawn(bench, round, **keys):
    bench.send(choose(round, **keys))
    return bench.finals[-1]


def test_a_loss_of_zero_counts_for_any_action():
    for action in "ab":
        mix = Mixture(kind="actions", experts=["a", "b"])
        mix.choose()
        mix.update({action: 0.0})
        assert mix.summary().experts[action].rounds == 1


@pytest.mark.parametrize("feedback", [None, "full"])
def test_the_weights_are_what_a_choice_draws_from(feedback):
    mix = Mixture(kind="actions", experts=["a", "b"], feedback=feedback)
    mix.choose()
    mix.update({"a": 1.0})
    assert mix.weights == mix.choose().probabilities == {"a": 0.5, "b": 0.5}


def test_a_task_that_gets_only_the_drawn_loss_refuses_it_until_told_to_go_on():
    bench = Bench(kind="actions", experts="a,b")
    for number in range(13):
        summary = bench.send(losses(number, {drawn(bench, number).value: 1.0}))
        bench.restart()
    assert (summary.rounds, summary.open_rounds, summary.rejected) == (10, 3, 3)
    assert "feedback=bandit" in bench.rejections[0].reason
    bench.set(feedback="full")
    assert bench.send(losses(12, {"a": 1.0})).rounds == 11
    with pytest.raises(InputError, match="create another"):
        bench.set(feedback="bandit")


def test_a_lone_loss_is_no_fault_now_and_then_or_when_there_was_no_choice():
    mix = Mixture(kind="actions", experts="a,b")
    for number in range(90):
        mix.choose(["a"] if number > 60 else None)
        mix.update({"a": 1.0} if number % 8 else {"a": 1.0, "b": 2.0})
    assert mix.summary().rounds == 90


def test_a_log_of_lone_losses_is_not_replayed_as_if_it_taught_anything():
    logged = np.where(np.eye(2)[np.arange(40) % 2], 1.0, np.nan)
    with pytest.raises(InputError, match="only one action's loss"):
        replay(logged, kind="actions")
    assert replay(logged, kind="actions", feedback="full").summary.rounds == 40


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"feedback": "bandit", "kind": "point"}, "setting of kind actions"),
        ({"feedback": "bandit", "rule": "ewa"}, "does not suit bandit feedback"),
        ({"feedback": "bandit", "eta": 1}, "eta is a setting of rule"),
        ({"kind": "actions", "rule": "tsallis"}, "needs feedback=bandit"),
        ({"feedback": "some"}, "choose from full, bandit"),
    ],
)
def test_settings_that_do_not_suit(options, words):
    with pytest.raises(InputError, match=words):
        make_settings(**options)


def test_what_needs_every_loss_says_so():
    with pytest.raises(InputError, match="every action's loss"):
        compare(np.ones((5, 2)), feedback="bandit")
    with pytest.raises(InputError, match="feedback=bandit"):
        Mixture(kind="actions", experts="a,b").update(0.5)


def test_the_loss_must_be_the_drawn_action_s_in_whichever_form():
    bench = bandit()
    action = drawn(bench, "r").value
    other = next(name for name in MEANS if name != action)
    assert bench.send(losses("r", {other: 1.0}), losses("r", {action: None})).rejected == 2
    assert "the action that was drawn" in bench.rejections[0].reason
    summary = bench.send(losses("r", {other: 5.0, action: 0.0}))
    assert (summary.rounds, summary.loss, summary.best_expert) == (1, 0, action)
    again = bench.send(outcome("r", 0), losses("r", {action: 0}), outcome("r", 1), choose("r"))
    assert (again.rounds, again.repeats, again.rejected) == (1, 3, 3)


def test_a_revision_or_withdrawal_leaves_the_scores_as_if_it_had_come_first():
    benches = bandit(), bandit(), bandit()
    for bench in benches:
        for number in range(60):
            bench.send(outcome(number, MEANS[drawn(bench, number).value]))
        drawn(bench, "last")
    untouched = benches[2].send()
    benches[0].send(outcome("last", 1e9))
    revised, direct = (bench.send(outcome("last", 0.3, revise=True)) for bench in benches[:2])
    withdrawn = benches[1].send(void("last"))
    for found, expected in ((revised, direct), (withdrawn, untouched)):
        assert found.loss == pytest.approx(expected.loss)
        for name, record in expected.experts.items():
            assert found.experts[name].loss == pytest.approx(record.loss)


def live_through(bench, seed, between=lambda: None):
    """With late losses, new actions, and pins. Every loss names the action that was published."""
    rng, waiting = random.Random(seed), []
    for number in range(150):
        offered = rng.sample([*MEANS, *["z", "new"] * (number > 50)], 3)
        series = rng.choice(["", "eu"])
        waiting.append(drawn(bench, f"r{number}", actions=offered, series=series))
        while len(waiting) > rng.randrange(8):
            one = waiting.pop(rng.randrange(len(waiting)))
            loss = rng.gauss(MEANS.get(one.value, 0.4), 0.1)
            bench.send(losses(one.round, {one.value: loss}, series=one.series))
        if change := {70: lambda: bench.pin("b", 0.3), 90: lambda: bench.pause("a")}.get(number):
            change()
        between()
    assert bench.send().rejected == 0
    return [(one.value, one.weights) for one in bench.finals]


@pytest.mark.parametrize("seed", range(3))
def test_restarts_sealing_and_rebuilds_change_nothing(seed):
    plain, restarted, rebuilt = bandit(), bandit(archived=True, history_bytes=4096), bandit()
    expected, turns = live_through(plain, seed), iter(range(150))
    assert live_through(restarted, seed, restarted.restart) == expected
    found = live_through(rebuilt, seed, lambda: next(turns) % 40 == 39 and rebuilt.rebuild())
    assert found == [(action, pytest.approx(weights)) for action, weights in expected]
    assert scores_of(restarted.send()) == scores_of(plain.send())
    assert rebuilt.send().regret == pytest.approx(plain.send().regret)


def test_the_loss_of_the_mean_is_not_given_where_it_is_not_estimated():
    bench = bandit()
    drawn(bench, 1, series="s")
    bench.send(outcome(1, 0.5, series="s"))
    bench.ledger.update_recent()
    [group], recent = bench.ledger.store.key_sums().by("series").groups, bench.send().recent
    for scores in (group, recent):
        assert (scores.loss, scores.mean_loss, scores.gain) == (0.5, None, None)
    assert bench.pause("a").since_change.mean_loss is None


def test_a_choice_that_has_expired_is_learnt_as_one_that_waited():
    waited, expired = bandit(), bandit(max_open_rounds=1)
    for bench in (waited, expired):
        for first in range(0, 100, 5):
            for one in [drawn(bench, number) for number in range(first, first + 5)]:
                bench.send(losses(one.round, {one.value: MEANS[one.value]}))
    assert expired.send().expired == 80
    # Only the rate differs, since an expired round always counts as late.
    assert waited.send().weights == pytest.approx(expired.send().weights, abs=1e-4)
    assert waited.send().weights["c"] > 0.7


def test_a_rename_changes_no_draw():
    bench = bandit()
    before = [drawn(bench, number).value for number in range(10)]
    bench.rename("a", "zebra")
    after = [drawn(bench, number).value for number in range(10, 30)]
    names = [{"a": "zebra"}.get(name, name) for name in before] + after
    summary = bench.send(*(losses(number, {name: 1.0}) for number, name in enumerate(names)))
    assert (summary.rounds, summary.rejected) == (30, 0)


def test_the_history_has_what_is_needed_to_judge_another_policy():
    bench = bandit(archived=True)
    for number in range(400):
        bench.send(outcome(number, MEANS[drawn(bench, number).value]))
    lines = pl.concat(long_frames(history_table(bench.ledger.store)))
    issued = [chance for one in bench.finals for chance in one.weights.values()]
    assert lines["probability"].to_list() == issued
    seen = lines.drop_nulls("value")
    assert seen["expert"].to_list() == [one.value for one in bench.finals]
    assert pl.concat(life(bench.ledger.store))["outcome"].to_list() == seen["value"].to_list()
    shares = receipt_of(bench.ledger, "", "7").horizons[0].experts
    action = bench.finals[7].value
    assert {name: one.value for name, one in shares.items() if one.value} == {action: MEANS[action]}


@pytest.mark.parametrize("named", [False, True])
def test_a_mixture_learns_the_action_that_it_returned_and_goes_on_after_saving(named):
    def go(mix, numbers):
        for number in numbers:
            round = {"round": number} if named else {}
            choice = mix.choose(**round)
            mix.update({choice.action: 1 + number % 2}, **round)  # An int takes no short cut.
            yield choice

    mix = Mixture(feedback="bandit", experts=list(MEANS))
    assert {choice.action for choice in go(mix, range(50))} == set(MEANS)
    copy = pickle.loads(pickle.dumps(mix))
    assert list(go(copy, range(50, 99))) == list(go(mix, range(50, 99)))


def test_a_choice_is_a_pair_that_does_not_change():
    mix = Mixture(kind="actions", experts="a,b")
    choice = mix.choose()
    mix.update({"a": 0.0, "b": 1.0})
    assert mix.choose(["a", "c"]).probabilities.keys() == {"a", "c"}
    assert choice == (choice[0], {"a": 0.5, "b": 0.5}) == pickle.loads(pickle.dumps(choice))
    assert repr(choice) == f"Choice(action={choice.action!r}, probabilities={choice[1]})"
