"""Times the HTTP API beside the Producer, first send to last forecast, on a real Redis.

The client builds and encodes each event while it is timed, as the Producer does.
"""

import argparse
import http.client
import secrets
import statistics
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import urlsplit

import msgspec

from harness import as_dicts, fresh_redis, make_data, print_rates, server_version
from hedgerow_console.local.processes import dashboard_address, http_process
from service import EWA, events_of, service, time_calls

PRODUCER, BATCHED = "Producer calls", "HTTP, 2,000 events a post"


@contextmanager
def api(url):
    """Yields a function that makes one request about the task, over a kept connection."""
    token = secrets.token_hex()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    with http_process(url, "127.0.0.1", 0, token) as server:
        port = urlsplit(dashboard_address(server)).port
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

            def request(path, events=None):
                method, body = ("POST", msgspec.json.encode(events)) if events else ("GET", None)
                connection.request(method, f"/tasks/bench{path}", body, headers)
                reply = connection.getresponse()
                text = reply.read()
                assert reply.status < 300, text

            request("")
            yield request


def time_batches(url, names, predictions, outcomes, rounds_a_post):
    rows, known = as_dicts(names, predictions), outcomes.tolist()
    with service(url, predictions, outcomes, EWA), api(url) as request:
        start = time.perf_counter()
        for first in range(0, len(rows), rounds_a_post):
            batch = []
            for number in range(first, min(first + rounds_a_post, len(rows))):
                batch += events_of(number, rows[number], known[number])
            request("/events", batch)
        request("/predict?timeout=60", events_of("last", rows[0], None)[0])
        return time.perf_counter() - start


def print_latencies(url, names, predictions, outcomes):
    seconds = defaultdict(list)
    rows = zip(as_dicts(names, predictions), outcomes.tolist(), strict=True)
    with service(url, predictions, outcomes, EWA), api(url) as request:
        for number, (row, outcome) in enumerate(rows):
            asking, settling = events_of(number, row, outcome)
            for name, call in (
                ("predict and reply", ("/predict", asking)),
                ("post one event", ("/events", settling)),
                ("read a receipt", (f"/rounds/{number // 2}",)),
            ):
                time.sleep(0.003)  # Lets the worker finish with the last call.
                start = time.perf_counter()
                request(*call)
                seconds[name].append(time.perf_counter() - start)
    for name, taken in seconds.items():
        cuts = statistics.quantiles(taken, n=100)
        print(
            f"  {name:<34}{1000 * cuts[49]:>12.2f} ms at the median, {1000 * cuts[98]:.2f} at 99%"
        )


CASES = {
    PRODUCER: (time_calls, 200_000),
    BATCHED: (partial(time_batches, rounds_a_post=1000), 200_000),
    "HTTP, 200 events a post": (partial(time_batches, rounds_a_post=100), 50_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experts", type=int, default=10)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rounds")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    rates = defaultdict(list)
    for seed in range(options.runs):
        for name, (run, size) in CASES.items():
            rounds = round(size * options.scale)
            with fresh_redis(durable=True) as url:
                rates[name].append(rounds / run(url, *make_data(rounds, options.experts, seed)))
    title = f"{server_version()}, synced on every write; {options.experts} experts, ewa"
    print_rates(title, rates, PRODUCER, {BATCHED: 0.5})
    with fresh_redis(durable=True) as url:
        print_latencies(url, *make_data(400, options.experts))


if __name__ == "__main__":
    main()
