"""Finding rounds and series on a live task's page, and changing its experts from there."""

# ruff: noqa: F401, F811 (the fixtures are imported)
from datetime import date, timedelta

import numpy as np
import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.connection import connect
from support.browsing import browser, expect, page, painted, pick_series, soon
from support.helpers import outcome, predictions, working, xadd

DAYS = [str(date(2015, 1, 1) + timedelta(day)) for day in range(1500)]
LONG = "a-very-long-name-" * 8


@pytest.fixture
def live(page, own_real_url, serve):
    """A task with two series and two horizons, whose outcomes are the day's number or minus it."""
    client = connect(own_real_url)
    create_task(client, "t", make_settings(rule="ewa"))
    with working(own_real_url), Producer("t", own_real_url) as producer:
        outcomes = np.repeat(np.arange(1500.0), 4) * np.tile([1, 1, -1, -1], 1500)
        keys = {"series": ["up", "up", "down", "down"] * 1500, "horizon": ["1", "2"] * 3000}
        values, rounds = outcomes[:, None] + [1, -3], np.repeat(DAYS, 4)
        producer.send_block(rounds, "ab", values, outcomes, **keys)
        producer.wait(60)
        page.goto(f"{serve(own_real_url).base_url}/#/tasks/t")
        yield client


def figure(place):
    return f".breakdown dd >> nth={place}"


def test_any_round_is_reached_by_date_and_by_steps_and_the_address_keeps_it(page, soon, live):
    finder = page.get_by_label("Go to a round or date")
    finder.fill("2015-02")
    finder.press("Enter")
    soon(".breakdown h2").to_have_text("Round 2015-02-01")
    page.reload()
    soon(".breakdown h2").to_have_text("Round 2015-02-01")
    soon(figure(1)).to_have_text("31.000")
    soon(".breakdown th >> nth=2").to_have_text("Weight")
    finder.fill("nonsense")
    finder.press("Enter")
    soon(".breakdown .problem").to_contain_text("no round 'nonsense'")
    soon(".breakdown h2").to_have_text("Round 2015-02-01")

    page.get_by_role("button", name="Latest").click()
    soon(".breakdown h2").to_have_text(f"Round {DAYS[-1]}")
    assert "round=" not in page.url
    page.locator(".forecasts .u-over").click(position={"x": 2, "y": 50})
    for day in (-100, -101, -102):  # The chart begins at the first of these.
        soon(".breakdown h2").to_have_text(f"Round {DAYS[day]}")
        page.get_by_role("button", name="Earlier round").click()


def test_a_series_picked_while_the_network_is_down_never_shows_anothers_numbers(page, soon, live):
    soon(figure(1)).to_have_text("1,499.0")
    page.route("**/track?*", lambda route: route.abort())
    pick_series(page, "down · horizon 2")
    soon(".forecasts .empty").to_contain_text("does not answer")
    soon(".breakdown dd").to_have_count(0)
    page.unroute("**/track?*")
    soon(figure(1)).to_have_text("\N{MINUS SIGN}1,499.0")
    soon(".picker input").to_have_value("down · horizon 2")


def test_a_score_by_series_or_horizon_is_a_click_from_its_chart(page, soon, live):
    soon(".picker input").to_have_value("up · horizon 1")
    for name, shown in (("2", "up · horizon 2"), ("down", "down · horizon 2")):
        page.locator(".groups").get_by_role("button", name=name, exact=True).click()
        soon(".picker input").to_have_value(shown)
    soon(figure(1)).to_have_text("\N{MINUS SIGN}1,499.0")
    soon(".verdict .lately").to_contain_text("Last 30 steps: loss")
    soon(".calibration tbody tr >> nth=1").to_contain_text("90.0%")


def test_an_expert_is_changed_from_its_row_and_the_charts_and_verdict_follow(page, soon, live):
    def change(how, weight=None):
        page.get_by_role("button", name="Change a", exact=True).click()
        page.get_by_role("button", name=how, exact=True).click()
        if weight:
            page.get_by_label("Weight", exact=False).last.fill(weight)
        page.get_by_role("button", name=f"{how} now").click()
        soon("dialog").to_have_count(0)
        return read_status(live, "t").experts["a"]

    page.get_by_role("button", name="Change a", exact=True).click()
    page.locator("dialog").get_by_role("button", name="Cancel").click()
    assert not read_status(live, "t").changes
    assert change("Pin", "30").pinned_weight == 0.3
    for how, before, state in (
        ("Retire", "pinned at 30%", "retired"),
        ("Resume", "retired", "active"),
        ("Pause", None, "paused"),
    ):
        soon(".experts .pill").to_have_text([before] if before else [])
        assert change(how).state == state
    soon(".since h2").to_have_text("No round has been settled since")
    for round in range(40):
        given = {"a": 1.0, "b": -3.0}
        xadd(
            live,
            "t",
            predictions(round, given, series="up", horizon="1"),
            outcome(round, 0, series="up"),
        )
    soon(".since p").to_contain_text("over 40 rounds")
    soon(".stat .value >> nth=0").to_have_text("6,040")
    soon(".since h3").to_have_text("Since the last change: paused a")
    soon(".legend .marks").to_have_count(4)
    assert min(painted(page, card, "warn") for card in ("forecasts", "weights", "regret")) > 50


def test_a_task_that_is_made_again_as_another_kind_is_drawn_afresh(page, soon, live):
    soon(figure(1)).to_have_text("1,499.0")
    for settings, value, happened in (
        ({"kind": "probabilities"}, {"H": 0.6, "A": 0.4}, "A"),
        ({"kind": "quantiles"}, {"0.1": 1, "0.5": 2, "0.9": 3}, 7),
    ):
        delete_task(live, "t")
        create_task(live, "t", make_settings(**settings))
        xadd(live, "t", predictions("new", {"c": value}), outcome("new", happened))
        soon(figure(1)).to_contain_text(str(happened))
        soon(".experts td.name").to_have_text(["c"])


def test_long_names_and_billions_fit_a_phone(page, soon, own_real_url, serve):
    page.set_viewport_size({"width": 360, "height": 700})
    rng, names = np.random.default_rng(0), [LONG + "first", LONG + "second"]
    outcomes = 7e9 + 1e8 * rng.normal(size=80)
    values, series = (
        outcomes[:, None] + 1e8 * rng.normal(size=(80, 2)),
        [LONG + "n", LONG + "s"] * 40,
    )
    with working(own_real_url), Producer("t", own_real_url) as producer:
        producer.send_block(np.arange(80) // 2, names, values, outcomes, series=series)
        producer.wait(60)
        page.goto(f"{serve(own_real_url).base_url}/#/tasks/t")
        soon(figure(1)).to_have_text(f"{outcomes[-2] / 1e9:.4f}B")
        soon(".groups td.name").to_have_count(2)
    overflowing = """(nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth + 1)
        .map((node) => node.parentNode.parentNode.className + node.className)"""
    assert page.locator("html, .scroller, table bdi").evaluate_all(overflowing) == []
