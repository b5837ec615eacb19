import os
import socket
import sys
from contextlib import closing
from email.utils import formatdate

import pytest

from hedgerow.errors import InputError
from hedgerow_producer.feeds import http
from hedgerow_producer.feeds.http import FetchFailed, Source


class Clock:
    """Stands in for the `time` module. Only sleeping moves it."""

    def __init__(self):
        self.now, self.slept = 1.7e9, []
        self.time = self.monotonic = lambda: self.now

    def sleep(self, seconds):
        self.now += seconds
        self.slept.append(seconds)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(http, "time", clock := Clock())
    return clock


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("status", "after", "slept"),
    [
        (429, "7", [7]),
        (503, formatdate(1.7e9 + 90, usegmt=True), [90]),
        (503, formatdate(1.7e9 - 90, usegmt=True), []),
        (429, "86400", [600]),
    ],
)
def test_a_busy_source_is_asked_again_when_it_says(status, after, slept, site, clock):
    site.replies += [(status, "", ("Retry-After", after)), "rows"]
    with closing(Source(site.url, 10)) as source:
        assert (source.fetch(), clock.slept) == (b"rows", slept)


def test_the_last_pause_holds_for_the_next_poll(site, clock):
    site.replies += [(429, "", ("Retry-After", "5"))] * 3 + [(429, "", ("Retry-After", "soon"))]
    with closing(Source(site.url, 10)) as source:
        for slept in ([5, 5], [5, 5, 5]):
            with pytest.raises(FetchFailed, match="HTTP 429"):
                source.fetch()
            assert clock.slept == slept


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks4://me:hunter2@{address}"),
        ("https_proxy", "http://me:hunter2@{address}x"),
        ("HTTP_PROXY", "http://me:hunter2/@{address}"),
        ("NO_PROXY", "localhost,[::1]"),
        ("no_proxy", "::1/128"),
        ("SSL_CERT_FILE", "{folder}/missing.pem"),
        ("SSL_CERT_FILE", __file__),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(name, value, site, monkeypatch, tmp_path):
    address = f"127.0.0.1:{site.server_port}"
    monkeypatch.setenv("http_proxy", address)  # A good one is not blamed.
    if name == "HTTP_PROXY":
        monkeypatch.delenv("http_proxy")
    monkeypatch.setenv(name, value.format(address=address, folder=tmp_path))
    with pytest.raises(InputError, match=f"^{name} ") as raised:
        Source(site.url, 10)
    assert "hunter" not in str(raised.value)


def test_a_socks_proxy_names_the_package_it_needs(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{site.server_port}")
    with pytest.raises(InputError, match=r"ALL_PROXY .*httpx\[socks\]"):
        Source(site.url, 10)


def test_a_proxy_that_is_down_is_suspected(site, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}")
        with closing(Source(site.url, 10)) as source, pytest.raises(FetchFailed) as raised:
            source.fetch()
    assert "HTTP_PROXY" in str(raised.value)
    assert "hunter" not in str(raised.value)
