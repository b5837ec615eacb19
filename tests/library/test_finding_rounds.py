"""What a page can find in a task's past: any round, each change, and its calibration."""

from datetime import date, timedelta

import numpy as np
import pytest

from hedgerow import Mixture, compare
from hedgerow.ledger.controlling import apply_change
from hedgerow.schema.changes import Pause, Rename
from hedgerow.views.task import Viewer
from hedgerow.views.wording import recipes
from support.helpers import BOTH, Bench, outcome, predictions, void

DAYS = [str(date(2020, 1, 1) + timedelta(2 * n)) for n in range(900)]


@pytest.fixture(scope="module", params=[False, True], ids=["in memory", "archived"])
def viewer(request):
    """Every other day in two series, with outcomes five rounds late. The first is revised."""
    small = {"archived": True, "history_bytes": 2**16} if request.param else {}
    bench = Bench(rule="ewa", **small)
    for place, day in enumerate(DAYS):
        for series in ("north", "south"):
            bench.add(predictions(day, {"a": place, "b": place + 2}, series=series, horizon="1"))
            if place >= 5:
                bench.add(outcome(DAYS[place - 5], place - 5, series=series))
        if place % 50 == 0:
            bench.commit()
        if place == 400:
            apply_change(bench.ledger, Pause("b"), 0)
    bench.send(outcome(DAYS[0], -7.0, series="north", revise=True))
    bench.restart()
    assert len(bench.ledger.store.sealed.files) > 10 or not request.param
    return Viewer(bench.ledger)


@pytest.mark.parametrize("place", [0, 3, 137, 500, 893, 899])
def test_any_round_comes_with_its_neighbours_in_order(viewer, place):
    track, first = viewer.track("north", "1", 30, DAYS[place]), min(max(place - 15, 0), 870)
    assert (track.found, track.rounds) == (DAYS[place], DAYS[first : first + 30])
    outcomes = [-7.0, *range(1, 895), *[np.nan] * 5]
    np.testing.assert_equal(track.outcomes, outcomes[first : first + 30])
    assert sum(viewer.round("north", "1", DAYS[place]).breakdowns[0].weights) == pytest.approx(1)


def test_a_date_finds_the_first_round_from_then_on(viewer):
    for text, found in {
        "2020-01-02": "2020-01-03",
        "2020-01-03T00:00:00Z": "2020-01-03",
        "2021-06": "2021-06-02",
        "2022": "2022-01-02",
        "1999-01-01": DAYS[0],
        "2099-01-01": DAYS[-1],
    }.items():
        assert viewer.track("south", "1", 30, text).found == found
    assert viewer.track("south", "1", 30, "tomorrow") is None


def test_rounds_that_are_no_times_are_found_by_when_they_were_forecast():
    bench = Bench()
    for day in range(1, 9):
        bench.send(predictions(f"r{day}", BOTH), outcome(f"r{day}", 1), at=day * 86_400_000)
    viewer = Viewer(bench.ledger)
    assert viewer.track("", "", 4, "1970-01-04").found == "r3"
    assert viewer.track("", "", 4, "1970") is None


def test_a_change_is_marked_at_the_first_round_that_was_issued_after_it(viewer):
    track = viewer.track("north", "1", 30, DAYS[400])
    [(place, what)] = track.marks
    assert (track.rounds[place], what) == (DAYS[401], "paused b")
    assert not viewer.track("north", "1", 30).marks


def test_a_series_is_found_by_the_name_that_the_page_shows(viewer):
    for text in ("south · horizon 1", "SOUTH · hor", "south 1"):
        assert viewer.search(text).found == [("south", "1")]
    assert len(viewer.search("horizon 1").found) == 2


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_since_a_change_are_those_of_the_later_rounds(seed):
    rng, bench = np.random.default_rng(seed), Bench(rule="mean")
    before, outcomes = 20 + 300 * seed, rng.normal(1, 1, 1000).tolist()
    for round, value in enumerate(outcomes):
        if round == before:
            apply_change(bench.ledger, Pause("b"), 0)
        bench.add(predictions(round, {"a": 1.0, "b": 3.0}), outcome(round, value))
    bench.add(outcome(999, 1e30, revise=True), outcome(0, 1e9, revise=True), void(999))
    apply_change(bench.ledger, Rename("a", "c"), 0)
    bench.send()
    bench.restart()
    since = bench.send().since_change
    assert (since.changed.change, since.rounds) == (Pause("b"), 999 - before)
    assert since.loss == pytest.approx(sum((np.array(outcomes[before:999]) - 1) ** 2))


def test_a_change_for_the_better_has_its_own_verdict():
    mix, rng = Mixture(rule="ewa"), np.random.default_rng(0)
    mix.predict({"good": 0.0, "bad": 4.0})
    mix.pin("bad", 1.0)
    for round in range(800):
        if round == 700:
            mix.unpin("bad")
        mix.predict({"good": 0.0, "bad": 4.0})
        mix.update(rng.normal())
    summary = mix.summary()
    verdicts = summary.against_mean.verdict, summary.since_change.against_mean.verdict
    assert (*verdicts, summary.since_change.rounds) == ("worse", "better", 100)


@pytest.mark.parametrize("archived", [False, True])
def test_calibration_counts_each_round_once_as_it_was_last_corrected(archived):
    small = {"archived": True, "history_bytes": 2**16} if archived else {}
    levels = Bench(rule="mean", levels=[0.2, 0.9], **small)
    classes, given = Bench(rule="mean", kind="probabilities", **small), {"a": {"0.2": 2, "0.9": 6}}
    for round in range(1000):
        levels.send(predictions(round, given), outcome(round, round % 10))
        chances = {"a": {"H": 0.75, "A": 0.25}}
        classes.send(predictions(round, chances), outcome(round, "HA"[round % 2]))
    levels.send(void(0), outcome(9, 0, revise=True), predictions("open", given))
    found = Viewer(levels.ledger).calibration()
    assert (found.rounds, found.below, found.came) == (999, [200, 600], [300, 700])
    assert found.stated == pytest.approx([0.2 * 999, 0.9 * 999])
    found = Viewer(classes.ledger).calibration()
    assert [(n, found.stated[n], found.came[n]) for n in range(10) if found.cases[n]] == [
        (2, 250, 500),
        (7, 750, 500),
    ]


def test_the_calibration_of_intervals_is_the_summarys_coverage(viewer):
    found, summary = viewer.calibration(), viewer._ledger.summary()
    assert (found.came[1] - found.below[0]) / found.rounds == pytest.approx(summary.coverage)


def test_a_best_blend_is_made_of_those_who_carry_it():
    outcomes = np.random.default_rng(0).normal(size=100)
    values = outcomes[:, None] + [0.0, 1.0, -1.0]
    values[10:, 0] = np.nan
    values[:10, 1:] += 5
    found = compare(values, outcomes, experts=["rare", "high", "low"])
    assert found.oracles["convex"].weights["rare"] > 0.99
    assert found.oracles["convex"].shares == pytest.approx(
        {"rare": 0.1, "high": 0.45, "low": 0.45}, abs=0.01
    )
    assert recipes(found)["convex"].endswith("rare 0.10")
    assert recipes(found)["expert"] == "rare, or the plain mean where it is absent"
