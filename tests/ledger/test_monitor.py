"""The recent figures, as a worker keeps them."""

import numpy as np
import pytest

from hedgerow.ledger.monitoring.pace import Pace
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.schema.recent import Arrivals
from hedgerow.schema.settings import make_settings
from hedgerow_producer.merging.recent import merge_recent
from support.helpers import Bench, make_data, outcome, predictions

VALUES, OUTCOMES = make_data(400, 4)
VALUES, OUTCOMES = VALUES + 90, OUTCOMES + 90
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


class Watched(Bench):
    def commit(self):
        self.ledger.update_recent()
        return super().commit()

    def play(self, rounds, experts="abcd", at_once=1, truth=None, **stuck):
        """A round a day. Returns the recent figures."""
        for first in range(0, len(rounds), at_once):
            for n in rounds[first : first + at_once]:
                said = dict(zip(experts, VALUES[n].tolist(), strict=False)) | stuck
                self.add(predictions(n, said), outcome(n, truth or OUTCOMES[n]), at=DAY * (n + 1))
            self.commit()
        return self.ledger.summary().recent


def apart(recent):
    return {name for name, times in recent.disagreement.items() if times > 6}


@pytest.mark.parametrize("at_once", [1, 7, 200])
@pytest.mark.parametrize("archived", [False, True])  # With an archive, every day is sealed.
def test_the_sums_are_those_of_the_last_30_steps(at_once, archived):
    bench = Watched(archived=archived, rule="ewa")
    recent = bench.play(range(200), at_once=at_once)
    issued = np.array([each.value for each in bench.finals])
    ours, theirs = ((each - OUTCOMES[:200]) ** 2 for each in (issued, VALUES[:200].mean(axis=1)))
    assert (recent.steps, recent.rounds, recent.outcomes.last_ms) == (30, 30, 200 * DAY)
    assert (recent.loss, recent.mean_loss) == pytest.approx((ours[-30:].sum(), theirs[-30:].sum()))
    assert recent.gain == pytest.approx(1 - recent.loss / recent.mean_loss)
    usual = 30 * theirs[:-30].mean()
    assert recent.excess_loss == pytest.approx((recent.loss - recent.mean_loss) / usual, rel=0.25)
    ends = np.array([(each.lower, each.upper) for each in bench.finals[-100:]])
    inside = (ends[:, 0] <= OUTCOMES[100:200]) & (OUTCOMES[100:200] <= ends[:, 1])
    assert recent.coverage == pytest.approx(inside.mean(), abs=0.02)


def test_a_restart_changes_nothing_and_a_commit_does_not_grow():
    steady, restarted, sizes = Watched(), Watched(), []
    for first in range(0, 400, 50):
        expected = steady.play(range(first, first + 50), at_once=5)
        assert restarted.play(range(first, first + 50), at_once=5) == expected
        restarted.restart()
        assert restarted.ledger.summary().recent == expected
        sizes.append(len(steady.parts["monitor:state"]))
    assert max(sizes) < min(sizes) + 20


def test_repeats_revisions_and_unmatched_outcomes_are_not_news():
    bench = Watched(rule="ewa")
    before = bench.play(range(50))
    again = outcome(49, OUTCOMES[49]), outcome(48, 7.0, revise=True), outcome("other", 1.0)
    assert bench.send(*again, at=99 * DAY).recent == before


@pytest.mark.parametrize("experts", ["ab", "abc", "abcd"])
def test_a_stuck_expert_alone_is_blamed_until_it_is_mended(experts):
    bench = Watched(rule="ewa")
    assert not apart(bench.play(range(60), experts))
    assert apart(bench.play(range(60, 63), experts, a=0.0)) == {"a"}
    assert apart(bench.play(range(63, 380), experts, at_once=20, a=0.0)) == {"a"}
    assert not apart(bench.play(range(380, 386), experts))


def test_neither_one_wild_value_nor_an_expert_who_was_always_poor_is_blamed():
    bench = Watched(rule="ewa")
    assert not apart(bench.play(range(60), poor=0.0))
    assert not apart(bench.play(range(60, 61), poor=0.0, a=1e9))


def test_a_run_of_one_value_counts_against_the_experts_own_earlier_runs():
    bench = Watched(rule="ewa")
    for day in range(12):  # The same for each hour of a day.
        recent = bench.play(
            range(24 * day, 24 * day + 24), at_once=24, daily=day + 1, constant=100.0
        )
    assert recent.repetition == dict.fromkeys([*"abcd", "constant"], 0) | {"daily": 1}
    assert bench.play(range(288, 301), a=100.0).repetition["a"] == 4
    assert bench.play(range(301, 320), truth=100.0, a=100.0).repetition["a"] == 13 / 3
    assert bench.play(range(320, 321)).repetition["a"] == 0


def test_a_mistyped_outcome_does_not_hide_a_later_fault():
    bench = Watched(rule="ewa", eta=1e-30, prior={"a": 50})
    bench.play(range(60))
    bench.play(range(60, 61), truth=1e9)
    bench.play(range(61, 100))
    recent = bench.play(range(100, 103), a=0.0)
    assert (apart(recent), recent.excess_loss > 3) == ({"a"}, True)


def test_a_paused_expert_is_compared_with_no_one_and_has_no_part_in_the_mean():
    bench, without = Watched(rule="ewa"), Watched(rule="ewa")
    bench.pause("paused")
    ours, expected = bench.play(range(60), "ab", paused=0.0), without.play(range(60), "ab")
    assert ours.disagreement == expected.disagreement != {}
    assert ours.mean_loss == pytest.approx(expected.mean_loss)


def test_pausing_a_stuck_expert_clears_its_figures_at_once():
    bench = Watched(rule="ewa")
    bench.play(range(60))
    assert apart(bench.play(range(60, 80), a=0.0)) == {"a"}
    recent = bench.pause("a").recent
    assert (apart(recent), "a" in recent.repetition) == (set(), False)


def test_experts_keep_their_own_figures_as_others_come_and_go():
    bench = Watched(rule="ewa", max_experts=4)
    bench.play(range(20), "abcd")
    assert bench.play(range(20, 100), "bcd", d=0.0).disagreement.keys() == set("bcd")
    recent = bench.play(range(100, 101), "bcde", d=0.0)
    assert bench.ledger.summary().dropped_experts == 1
    assert (recent.disagreement.keys(), apart(recent)) == (set("bcd"), {"d"})


def test_a_rebuild_under_another_loss_starts_the_sums_again():
    bench = Watched(rule="ewa")
    bench.play(range(50))
    relearner = Relearner(bench.ledger.store, make_settings(rule="ewa", loss="absolute"))
    swap_in(bench.ledger, relearner.pack())
    recent = bench.play(range(50, 52))
    assert recent.mean_loss == pytest.approx(abs(VALUES.mean(axis=1) - OUTCOMES)[50:52].sum())
    assert (recent.excess_loss, recent.outcomes.usual_gap_ms) == (None, DAY)


def test_rewards_that_average_nothing_are_no_excess_loss():
    bench, rng = Watched(kind="actions", rule="ewa", eta=5), np.random.default_rng(0)
    for round in range(200):
        losses = dict(zip(map(str, range(50)), rng.normal(size=50).tolist(), strict=True))
        choice = {"type": "choose", "round": round, "actions": list(losses)}
        recent = bench.send(choice, {"type": "losses", "round": round, "values": losses}).recent
        assert (recent.excess_loss or 0) < 1
    assert recent.excess_loss is not None


def test_a_partition_that_has_fallen_silent_is_left_out():
    gone, live = Watched(rule="ewa"), Watched(rule="ewa")
    gone.play(range(60))
    broken, healthy = gone.play(range(60, 65), a=0.0), live.play(range(65))
    both = merge_recent([broken, healthy])
    assert (both.rounds, both.gain) == (60, pytest.approx(1 - both.loss / both.mean_loss))
    assert apart(both) == {"a"}
    later = live.play(range(65, 70))
    both = merge_recent([broken, later])
    assert (both.loss, apart(both), both.outcomes) == (later.loss, set(), later.outcomes)


def usual_gap(*gaps):
    pace = Pace()
    for time_ms in np.cumsum([1, *gaps]).tolist():
        pace.note(time_ms)
    return pace.arrivals().usual_gap_ms


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([1000] * 4000, 1000),
        ([1000] * 3000, None),
        ([10] * 100 + [10 * HOUR, DAY], None),  # A file, and then the first days.
        ([10] * 100 + [10 * HOUR, DAY, DAY, DAY], DAY),
        ([DAY, DAY, DAY, DAY, 3 * DAY] * 2, 3 * DAY),  # Weekends.
        ([MINUTE] * 3000 + [HOUR] + [MINUTE] * 10, MINUTE),  # An outage.
        ([DAY] * 30 + [HOUR] * 3000, HOUR),  # A new pace.
        ([7 * DAY] * 40 + [90 * DAY] + [7 * DAY] * 40, 90 * DAY),  # A close season.
    ],
)
def test_the_usual_gap(gaps, expected):
    assert usual_gap(*gaps) == expected


def test_a_daily_task_is_overdue_before_its_second_day_is_missed():
    daily = Arrivals(DAY, DAY)
    assert [daily.is_overdue(DAY + hours * HOUR) for hours in (25, 36, 37)] == [False, False, True]
