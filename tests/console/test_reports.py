"""Reports as files, opened in a browser."""

# ruff: noqa: F401, F811 (the fixtures are imported)
import json

import numpy as np
import polars as pl
import pytest

from hedgerow import replay
from hedgerow.backtest.engine import replay_in
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.table import Table
from hedgerow.tables import settings_for
from hedgerow.views.report import report_of
from hedgerow_console.web.report import write_report
from support.browsing import HOSTILE, browser, expect, page, painted, pick_series
from support.helpers import make_data, run_cli


@pytest.fixture
def show(page, tmp_path):
    def show(table, **options):
        result = replay_in(ledger := Ledger(settings_for(table, options)), table)
        write_report(tmp_path / "report.html", "a report", report_of(ledger))
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".breakdown h2")).to_contain_text("Round")
        return result

    return show


def table_of(values, outcomes, **more):
    experts = [f"e{number}" for number in range(values.shape[1])]
    return Table(experts, [f"r{number}" for number in range(len(values))], values, outcomes, **more)


@pytest.fixture
def hostile_file(tmp_path):
    values, outcomes = make_data(400, len(HOSTILE))
    keys = {"round": np.arange(400) // 2, "series": ["</script><!--", "south"] * 200}
    frame = pl.DataFrame(keys | {"outcome": outcomes} | dict(zip(HOSTILE, values.T, strict=True)))
    frame.write_csv(tmp_path / "a&b<i>.csv")
    return tmp_path / "a&b<i>.csv", frame


def test_a_replays_report_opens_offline_with_names_as_text(page, hostile_file, tmp_path):
    (file, frame), fetched = hostile_file, []
    run_cli("replay", file, "--report", tmp_path / "report.html")
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(file.name)
    expect(page.locator(".verdict h2").first).to_have_text("Better than the plain mean")
    assert sorted(page.locator(".experts td.name").all_text_contents()) == sorted(HOSTILE)
    assert sorted(page.locator(".groups td.name").all_text_contents()) == ["</script><!--", "south"]
    expect(page.locator(".verdict p").first).to_contain_text("every series counting alike, better")
    assert page.locator("main script, main img, main i").count() == 0
    assert fetched == [page.url]

    expect(page.get_by_role("combobox", name="Series")).to_have_value("</script><!--")
    pick_series(page, "SOU")
    forecasts = replay(frame).forecasts
    expect(page.locator(".breakdown dd").first).to_have_text(f"{forecasts[-1]:#.5g}")
    page.get_by_role("button", name="Earlier round").click()
    expect(page.locator(".breakdown h2")).to_have_text("Round 198")
    expect(page.locator(".breakdown dd").first).to_have_text(f"{forecasts[-3]:#.5g}")
    added = page.locator(".breakdown tbody td:nth-child(4)").all_text_contents()
    total = sum(float(text.replace("\N{MINUS SIGN}", "-")) for text in added)
    assert total == pytest.approx(forecasts[-3], abs=0.005)


def test_a_comparisons_report_ranks_the_rules(page, run, hostile_file, tmp_path):
    printed = run("compare", hostile_file[0], "--json", "--report", tmp_path / "report.html")
    rules = json.loads(printed)["rules"]
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".rules td.name")).to_have_text(
        sorted(rules, key=lambda r: rules[r]["loss"])
    )
    expect(page.locator(".oracles td.prose").first).to_have_text(HOSTILE[0])
    assert painted(page, "race", "c1") > 100


def test_a_report_is_refused_before_the_work_if_it_would_do_harm(hostile_file, tmp_path):
    file = hostile_file[0]
    before = file.read_bytes()
    assert "would overwrite" in run_cli("compare", file, "--report", file, code=1).stderr
    assert file.read_bytes() == before


def test_quantiles_classes_and_actions_each_get_their_own_chart(page, show):
    values, outcomes = make_data(60, 3)
    spread = values[..., None] + [-1, 0, 1]
    result = show(table_of(spread, outcomes, kind="quantiles", labels=["0.1", "0.5", "0.9"]))
    expect(page.locator(".forecasts .legend li")).to_have_text(["0.1 to 0.9", "median", "outcome"])
    page.get_by_label("Class or level").select_option("level 0.9")
    expect(page.locator(".breakdown dd").first).to_have_text(f"{result.forecasts[-1, 2]:#.5g}")

    chances = np.random.default_rng(0).dirichlet([1, 1], (60, 3))
    result = show(table_of(chances, np.arange(60.0) % 2, kind="probabilities", labels=["H", "A"]))
    expect(page.locator(".breakdown dd")).to_have_text([f"{result.forecasts[-1, 1]:.1%}", "A"])
    assert min(painted(page, "forecasts", colour) for colour in ("pale0", "pale1", "ink")) > 100

    result = show(table_of(values / 20, np.zeros(60), kind="actions"))
    expect(page.locator(".breakdown dd").first).to_have_text(result.actions[-1])
    expect(page.locator(".regret .legend li")).to_have_text(["regret", "bound"])


def test_300_experts_fit_a_narrow_dark_screen(page, show):
    page.set_viewport_size({"width": 360, "height": 700})
    show(table_of(*make_data(40, 300, asleep=0.5)))
    light = painted(page, "weights", "rest")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert painted(page, "weights", "rest") == pytest.approx(light, rel=0.1)
    assert light > 1000
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator(".weights .legend li")).to_have_count(9)
    expect(page.locator(".experts tbody tr")).to_have_count(12)
    page.get_by_label("Filter by name").fill("e299")
    expect(page.locator(".experts td.name")).to_have_text(["e299"])


def test_a_report_finds_a_round_by_date_and_shows_its_calibration(page, show):
    rng = np.random.default_rng(0)
    days = [str(day) for day in np.datetime64("2020-01-01") + np.arange(600)]
    chances = rng.random((600, 1))
    outcomes = 1.0 * (rng.random(600) < chances[:, 0])
    show(Table(["a"], days, chances, outcomes, kind="probabilities"))
    page.get_by_label("Go to a round or date").fill("2020-03")
    page.keyboard.press("Enter")
    expect(page.locator(".breakdown h2")).to_have_text("Round 2020-03-01")
    page.reload()
    expect(page.locator(".breakdown h2")).to_have_text("Round 2020-03-01")
    expect(page.locator(".calibration .about")).to_contain_text("last 600 rounds")
    assert painted(page, "calibration", "ours") > 100


@pytest.mark.parametrize("rule", ["auto", "mlpol"])
def test_with_a_wild_outcome_the_verdict_the_table_and_the_regret_agree(page, show, rule):
    values, outcomes = make_data(400, 3)
    outcomes[200] = 1e6
    summary = (result := show(table_of(values, outcomes), rule=rule)).summary
    best = summary.experts[summary.best_expert]
    expect(page.locator(".experts tbody tr").first).to_contain_text(summary.best_expert)
    assert summary.against_best.gain == pytest.approx(-best.regret / best.loss)
    assert result.curves.over_best[-1] == pytest.approx(-best.regret)
    assert result.curves.regret[-1] == pytest.approx(summary.regret)
    ahead = "lower" in page.locator(".verdict p b").nth(1).inner_text()
    beside = page.locator(".experts tbody tr").first.locator("td").nth(5).inner_text()
    assert beside.startswith("+") == ahead or beside == "0.00%"


def test_regret_names_whom_it_is_to(page, show):
    values, outcomes = make_data(400, 3)
    values[:390, 2], values[390:, 2] = np.nan, outcomes[390:]
    values[390:, :2] += 30
    show(table_of(values, outcomes), rule="mean")
    expect(page.locator(".regret .about")).to_contain_text("That is now e2, ranked 3 of 3.")


@pytest.mark.parametrize("command", ["replay", "compare"])
def test_a_report_tells_of_bad_rows_and_missing_horizons(page, run, tmp_path, command):
    lines = "".join(f"{n // 2},{n % 2},1.{n // 2},1,{'2' * (n % 2)}\n" for n in range(40))
    (file := tmp_path / "in.csv").write_text(f"round,horizon,outcome,a,b\n{lines}20,1,what,1,2\n")
    run(command, file, "--skip-bad-rows", "--delay=1", "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".notes")).to_contain_text("Skipped 1 bad row, as in in.csv: line 42")
    expect(page.locator(".notes")).to_contain_text("never give some horizons: b (0)")
