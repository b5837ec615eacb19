"""The live page in a browser, against a real Redis and a worker."""

# ruff: noqa: F401, F811 (the fixtures are imported)
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from hedgerow.schema.settings import Settings, make_settings
from hedgerow_producer import Producer
from hedgerow_producer.jobs import list_jobs, start_task_job
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_worker.jobs.running import perform, send_heartbeat
from support.browsing import HOSTILE, browser, expect, page, painted, soon
from support.helpers import make_data, outcome, prediction, predictions, working, xadd


def test_a_task_appears_and_its_page_follows_the_feed(page, soon, own_real_url, serve):
    client = connect(own_real_url)
    page.goto(str(serve(own_real_url).base_url))
    soon(".welcome h2").to_have_text("There are no tasks yet")
    create_task(client, "löad", make_settings(rule="ewa"))
    soon(".task .finding").to_contain_text("No worker has this task")
    page.get_by_role("link", name="löad").click()
    soon(".verdict h2").to_have_text("No verdict yet")
    soon(".weights .empty").to_contain_text("needs the task\N{RIGHT SINGLE QUOTATION MARK}s worker")

    values, outcomes = make_data(200, len(HOSTILE))
    with working(own_real_url), Producer("löad", own_real_url) as producer:
        soon(".forecasts .empty").to_contain_text("as predictions arrive")
        producer.send_block([f"r{number}" for number in range(200)], HOSTILE, values, outcomes)
        producer.flush()
        soon(".breakdown h2").to_have_text("Round r199")
        soon(".verdict h2 >> nth=0").to_have_text("Better than the plain mean")
        soon(".experts td.name").to_have_text(HOSTILE)
        soon(".breakdown tbody tr >> nth=0").to_contain_text([HOSTILE[0]])
        soon(".breakdown th >> nth=2").to_have_text("Weight")
        soon(".regret .legend li").to_have_text(["regret", "bound"])
        assert painted(page, "weights", "c0") > 1000
        assert min(painted(page, card, "ours") for card in ("forecasts", "gains", "regret")) > 100

        page.locator(".forecasts .u-over").click(position={"x": 3, "y": 50})
        soon(".breakdown h2").to_have_text("Round r100")
        xadd(client, "löad", prediction("r5", "=1+1", 3.0), outcome("<b>lost</b>", 1.0))
        xadd(client, "löad", prediction("r200", "<u>", "high"), predictions("r200", {"=1+1": 9}))
        soon(".notices .pill").to_have_text(["rejected", "late", "unmatched"])
        soon(".notices li >> nth=2").to_contain_text(["<b>lost</b>"])
        soon(".notes .finding").to_contain_text("Events from “<u>” are rejected")
        soon(".breakdown h2").to_have_text("Round r100")
        assert page.locator("main script, main img, main u").count() == 0
    soon(".notes .finding >> nth=0").to_contain_text("No worker has this task")
    assert painted(page, "weights", "c0") > 1000


def test_one_series_is_found_among_100_000(page, soon, own_real_url, serve):
    count, address = 100_000, serve(own_real_url).base_url
    numbers = np.arange(count, dtype=float)
    with working(own_real_url), Producer("stores", own_real_url) as producer:
        series = [f"store/{number}" for number in range(count)]
        producer.send_block(["w1"] * count, ["a"], numbers[:, None], numbers, series=series)
        producer.forecast("w1", series=series[-1], timeout=60)
        page.goto(f"{address}/#/tasks/stores")
        soon(".picker input").to_have_attribute("placeholder", "Search 100,000 series")
        held = []  # Enter comes while the search is still on its way.
        page.route("**/series?text=E*", lambda route: held.append(route), times=1)
        with page.expect_request("**/series?text=E*"):
            page.locator(".picker input").fill("E/98765")
        page.keyboard.press("Enter")
        soon(".breakdown dd >> nth=1").to_have_text("98,765")
        held[0].abort()
        page.reload()
        soon(".picker input").to_have_value("store/98765")
        page.locator(".picker input").fill("nothing")
        soon(".options li").to_have_text(["No series has that in its name."])


def test_jobs_are_started_and_followed_from_a_tasks_page(page, soon, own_real_url, serve):
    client = connect(own_real_url)
    create_task(client, "load", make_settings())

    def run(button):
        page.get_by_role("button", name=button).click()
        soon(".jobs .pill >> nth=0").to_have_text("queued")
        with ThreadPoolExecutor() as pool:
            job = pool.submit(perform, client, list_jobs(client, "load")[0].id, "here")
            while wait([job], 1).not_done:  # Compiling can outlast a job worker's silence.
                send_heartbeat(client, "here")
            job.result()

    with working(own_real_url), Producer("load", own_real_url) as producer:
        page.goto(f"{serve(own_real_url).base_url}/#/tasks/load")
        soon(".jobs").to_contain_text("No job worker is running")
        run("Compare rules")
        soon(".jobs .pill").to_have_text("failed")
        [failed] = list_jobs(client, "load")
        soon(".jobs li .problem").to_have_text(failed.error)
        page.goto(page.url.replace("tasks/load", f"jobs/{failed.id}"))
        soon(".welcome .problem").to_have_text(failed.error)
        page.get_by_role("link", name="Back to load").click()

        producer.send_block(list(map(str, range(60))), ["a", "b"], *make_data(60, 2))
        producer.forecast("59", timeout=60)
        page.get_by_label("Settings").fill("forget=7")
        page.get_by_role("button", name="Make a report").click()
        soon(".jobs p.problem").to_contain_text("forget")
        page.get_by_label("Settings").fill("forget=0.9")
        page.get_by_label("Rule", exact=True).select_option("mlpol")
        page.get_by_role("button", name="Rebuild…").click()
        assert len(list_jobs(client, "load")) == 1
        run("Rebuild now")
        soon(".facts li >> nth=0").to_have_text("rule mlpol")
        soon(".breakdown h2").to_have_text("Round 59")

        soon(".facts li >> nth=1").to_have_text("forget=0.9")
        soon(".since h3").to_contain_text("rebuilt with rule=mlpol")

        for button, settings, part, said in (
            ("Compare rules", "switches=3, eta=0.1", ".race", "task has rule=mlpol forget=0.9"),
            ("Make a report", "prior=a:3,b:1 forget = 1", ".forecasts", "prior=a:3,b:1 forget=1"),
        ):
            page.get_by_label("Settings").fill(settings)
            run(button)
            soon(".jobs .pill >> nth=0").to_have_text("done")
            page.get_by_role("link", name="View").first.click()
            soon("h1").to_contain_text("of load")
            soon(f"{part} canvas").to_be_visible()
            soon("main").to_contain_text(said)
            page.get_by_role("link", name="Back to load").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").first.click()
        assert 'id="report"' in download.value.path().read_text()


def test_a_double_click_starts_one_job_and_all_are_listed_and_can_be_cancelled(
    page, soon, own_real_url, serve
):
    create_task(client := connect(own_real_url), "load", make_settings())
    for _ in range(19):
        start_task_job(client, "report", "load", {})
    page.goto(f"{serve(own_real_url).base_url}/#/tasks/load")
    page.get_by_role("button", name="Compare rules").dblclick(delay=60)
    soon(".jobs li >> nth=0").to_contain_text("Comparison")
    page.get_by_role("button", name="Cancel job").first.click()
    soon(".jobs .pill").to_have_text(["cancelled"] + ["queued"] * 19)
    assert [job.kind for job in list_jobs(client, "load")].count("compare") == 1


def test_signing_out_of_one_server_leaves_another_on_the_same_host(page, soon, own_real_url, serve):
    first, second = (serve(own_real_url, "sesame").base_url for _ in range(2))
    for address in (first, second):
        page.goto(f"{address}/#/?token=sesame")
        soon(".welcome h2").to_have_text("There are no tasks yet")
    page.get_by_role("button", name="Sign out").click()
    soon(".welcome h2").to_have_text("This server needs its token")
    page.reload()
    soon(".state").to_have_text("Signed out")
    page.goto(str(first))
    soon(".welcome h2").to_have_text("There are no tasks yet")


def test_the_api_page_describes_each_setting(page, own_real_url, serve):
    page.goto(f"{serve(own_real_url).base_url}/docs")
    schemas = page.request.get(page.url.replace("/docs", "/openapi.json")).json()["components"]
    settings = schemas["schemas"]["NewTask"]["properties"]
    assert {name for name in settings if settings[name]["description"]} == set(
        Settings.__struct_fields__
    )
    page.get_by_text("Create a task.", exact=True).click()
    for name in ("forget", "max_series"):
        expect(page.locator(".opblock.is-open")).to_contain_text(settings[name]["description"])


def test_the_page_asks_for_the_token_and_outlasts_an_outage(page, soon, own_real_url, serve):
    create_task(connect(own_real_url), "load", make_settings())
    http = serve(own_real_url, "sesame")
    assert http.get("/dashboard/tasks").status_code == 401
    page.goto(f"{http.base_url}/#/tasks/missing")
    for token, heading in (("wrong", "This server needs its token"), ("sesame", "Not found")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        soon(".welcome h2").to_have_text(heading)
        soon(".problem:visible").to_have_count(int(token == "wrong"))
    page.get_by_role("link", name="See all tasks").click()
    soon(".task h2").to_have_text("load")

    page.context.set_offline(True)
    soon(".state").to_have_text("Disconnected")
    soon(".banner").to_contain_text(
        "The server does not answer. Trying again. What you see is from"
    )
    soon(".task h2").to_have_text("load")
    page.context.set_offline(False)
    soon(".state").to_have_text("Live")
    soon(".banner").to_be_empty()
