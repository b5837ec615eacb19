"""Times a task's page in Chromium, and what watching or scraping costs a worker that is behind.

The browser, the server, Redis and the producer share the worker's machine, so their load counts.
The rate by the worker's own processor time, read from Linux's /proc, leaves that load out.
"""

import argparse
import multiprocessing
import secrets
import shutil
import socket
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count

import httpx
from playwright.sync_api import sync_playwright

from harness import HEDGEROW, fresh_redis, make_data, print_rates, processor_seconds
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import (
    child,
    dashboard_address,
    http_process,
    stopping_on_signals,
)
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect

TASK = "bench"
TOKEN = secrets.token_hex()
CHUNK = 100_000
ALONE, WATCHED, SCRAPED = "alone", "with the page open", "scraped every second"
# Rounds, series and experts.
SHAPES = {
    "one-series": (1_000_000, 1, 10),
    "many-series": (1_000_000, 100_000, 10),
    "many-experts": (100_000, 1, 300),
}
DRAWN = """() => new Promise((done) => {
  const has = (part) => document.querySelector(part);
  const check = () => has(".breakdown table") && has(".regret canvas")
    ? requestAnimationFrame(() => done(performance.now() / 1000)) : requestAnimationFrame(check);
  check();
})"""
SET_HIDDEN = """(value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def feed(url, series, experts, rounds=None):
    """Without `rounds`, it goes on for as long as it is let."""
    names, predictions, outcomes = make_data(CHUNK, experts)
    keys = [f"s{row % series}" for row in range(CHUNK)] if series > 1 else None
    with Producer(TASK, url) as producer:
        for start in range(0, rounds, CHUNK) if rounds else count(0, CHUNK):
            ids = [str(row // series) for row in range(start, start + CHUNK)]
            producer.send_block(ids, names, predictions, outcomes, series=keys)


@contextmanager
def service():
    """Yields the Redis, the task's page, the worker's metrics and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with fresh_redis(durable=False) as url:
        create_task(connect(url), TASK, make_settings(backlog_bytes=64 * 2**20))
        worker = [*HEDGEROW, "worker", "--redis", url, f"--metrics-port={port}"]
        with (
            child(worker, stderr=subprocess.DEVNULL) as process,
            http_process(url, "127.0.0.1", 0, TOKEN) as server,
        ):
            page = f"{dashboard_address(server)}#/tasks/{TASK}?token={TOKEN}"
            yield url, page, f"http://127.0.0.1:{port}/metrics", process.pid


def wait_for(client, rounds):
    while read_status(client, TASK).rounds < rounds:
        time.sleep(0.1)


def time_page(browser, rounds, series, experts):
    with service() as (url, address, *_):
        feed(url, series, experts, rounds)
        wait_for(connect(url), rounds)
        seconds = []
        for _ in range(6):
            with browser.new_page() as page:
                page.goto(address)
                seconds.append(page.evaluate(DRAWN))
    print(
        f"  {rounds:,} rounds, {series:,} series, {experts} experts: {seconds[0]:.2f} s the first"
        f" time, then {statistics.median(seconds[1:]):.2f} s;"
        f" target 1 s {'met' if max(seconds) <= 1 else 'MISSED'}"
    )


def time_cost(browser, series, experts, turns, seconds):
    """The cases take turns on one worker, which never catches up with its feed."""
    rates, own_rates = defaultdict(list), defaultdict(list)
    with (
        service() as (url, address, metrics, pid),
        browser.new_page() as page,
        httpx.Client() as http,
    ):
        client = connect(url)
        feeder = multiprocessing.get_context("spawn").Process(
            target=feed, args=(url, series, experts)
        )
        feeder.start()
        try:
            wait_for(client, 2 * series)
            time.sleep(seconds)
            page.goto(address)
            page.evaluate(DRAWN)
            for case in (ALONE, WATCHED, SCRAPED) * turns:
                began, before = time.perf_counter(), read_status(client, TASK).rounds
                used = processor_seconds(pid)
                page.evaluate(SET_HIDDEN, case != WATCHED)
                for second in range(1, seconds + 1):
                    if case == SCRAPED:
                        http.get(metrics).raise_for_status()
                    time.sleep(max(0, began + second - time.perf_counter()))
                status = read_status(client, TASK)
                assert status.backlog, "the feed is slower than the worker"
                rates[case].append((status.rounds - before) / (time.perf_counter() - began))
                own_rates[case].append((status.rounds - before) / (processor_seconds(pid) - used))
        finally:
            feeder.terminate()
    for clock, measured in (("the clock", rates), ("its processor time", own_rates)):
        title = f"The worker's rate by {clock}: {series:,} series, {experts} experts, auto"
        print_rates(title, measured, ALONE, dict.fromkeys((WATCHED, SCRAPED), 0.95))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--only", choices=["page", "cost"])
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4, help="the length of a turn")
    options = parser.parse_args()
    shapes = [SHAPES[name] for name in options.shapes]
    with stopping_on_signals(), sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        if options.only != "cost":
            print("From opening a task's address to every chart drawn")
            for shape in shapes:
                time_page(browser, *shape)
        if options.only != "page":
            for _, series, experts in shapes:
                time_cost(browser, series, experts, options.turns, options.seconds)


if __name__ == "__main__":
    main()
