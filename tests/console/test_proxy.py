"""A browser behind nginx, set up as the manual says, with TLS and a path prefix."""

# ruff: noqa: F401, F811 (the fixtures are imported)
import json
import re
import shutil
import socket
import ssl
from contextlib import suppress
from urllib.parse import quote, urlsplit

import httpx
import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import check_running, child
from hedgerow_producer.jobs import list_jobs
from hedgerow_producer.tasks import create_task
from hedgerow_worker.jobs.running import perform
from support.browsing import browser, expect
from support.certificates import self_signed
from support.helpers import BOTH, ROOT, eventually, outcome, predictions, xadd
from support.s3 import free_ports

pytestmark = pytest.mark.parametrize("_server", ["real"], indirect=True)

TOKEN = "a+b/c&d#sesame"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    {location}
    # Some proxies pass the bare prefix on, where nginx would add the slash.
    location = /hedgerow {{ proxy_pass {upstream}/; }}
    location / {{ return 200 "another application, given [$http_cookie]"; }}
  }}
}}
"""


@pytest.fixture
def address(serve, url, client, worker, tmp_path):
    """Of the dashboard, through the proxy. It has the task `load`."""
    program = shutil.which("nginx") or pytest.skip("nginx is not installed")
    create_task(client, "load", make_settings(rule="ewa"))
    self_signed(tmp_path)
    upstream, [port] = str(serve(url, TOKEN).base_url), free_ports(1)
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/http.md").read_text(), re.DOTALL)[1]
    location = location.replace("http://127.0.0.1:8642", upstream)
    text = CONFIGURATION.format(port=port, location=location, upstream=upstream)
    (tmp_path / "nginx.conf").write_text(text)

    def listening():
        check_running("nginx", nginx)
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with child([program, "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr"]) as nginx:
        eventually(listening)
        yield f"https://127.0.0.1:{port}/hedgerow/"


@pytest.fixture
def page(browser, address):
    with browser.new_page(ignore_https_errors=True) as page:
        yield page


def test_the_address_signs_in_and_nothing_leaves_the_prefix(page, address, client, tmp_path):
    xadd(client, "load", predictions("r", BOTH), outcome("r", 1))
    page.goto(f"{address}#/tasks/load?token={quote(TOKEN, safe='')}")
    expect(page.locator(".forecasts canvas")).to_be_visible()
    assert page.url == f"{address}#/tasks/load"
    [cookie] = page.context.cookies()
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/hedgerow", True, True)

    page.get_by_role("button", name="Make a report").click()
    perform(client, eventually(lambda: list_jobs(client, "load"))[0].id, "worker")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert 'id="report"' in download.value.path().read_text()

    first_event = """() => new Promise((done, fail) => {
      const source = new EventSource("tasks/load/forecasts");
      source.onmessage = ({ data }) => (source.close(), done(JSON.parse(data).round));
      source.onerror = fail;
      setTimeout(fail, 30000);
    })"""
    assert page.evaluate(first_event) == "r"  # A proxy that buffered would hold it back.

    page.get_by_role("link", name="API", exact=True).click()
    listing = page.locator("#operations-tasks-list_tasks")
    listing.locator(".opblock-summary-control").click()
    listing.get_by_role("button", name="Execute").click()
    expect(listing.locator(".request-url pre")).to_have_text(f"{address}tasks")
    expect(listing.locator(".live-responses-table")).to_contain_text('"load"')

    logged = (tmp_path / "access.log").read_text()
    assert "sesame" not in logged
    assert set(re.findall(r'"[A-Z]+ (/[^/ ]*)', logged)) == {"/hedgerow"}
    assert "given []" in page.goto(f"https://{urlsplit(address).netloc}/other").text()


def test_the_form_signs_in_at_the_bare_prefix_after_a_wrong_token(page, address):
    page.goto(f"{address.rstrip('/')}#/?token=wrong")
    page.get_by_label("Token").fill(TOKEN)
    assert page.url == f"{address}#/"
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".task h2")).to_have_text("load")

    page.context.clear_cookies()
    expect(page.locator(".state")).to_have_text("Signed out")
    page.goto(f"{address}#/?token={quote(TOKEN, safe='')}")  # Pasted into the open page.
    expect(page.locator(".task h2")).to_have_text("load")
    assert page.url == f"{address}#/"


def test_a_script_can_send_a_large_post_and_read_an_odd_round(address, tmp_path):
    trust = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
    with httpx.Client(base_url=address, verify=trust, trust_env=False, timeout=60) as http:
        assert http.get("tasks").status_code == 401
        http.headers.update(
            {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        )
        odd = "2024/01/02 10:00?#%é"
        body = json.dumps(predictions(odd, BOTH)) + " " * 2**21
        assert http.post("tasks/load/events", content=body).status_code == 202
        assert http.get(f"tasks/load/rounds/{quote(odd, safe='')}").json()["round"] == odd
        for path in ("tasks/", "docs/", "assets/api", "assets/swagger"):
            assert http.get(path).status_code == 404  # A redirect would miss the prefix.
