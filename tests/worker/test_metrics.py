import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from urllib.request import urlopen

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from hedgerow import HedgerowError
from hedgerow.schema.changes import Pause
from hedgerow.schema.events import encode
from hedgerow.schema.settings import make_settings
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.jobs.records import JOBS_URL_VARIABLE, job_counts
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import WORKERS, TaskKeys
from hedgerow_worker.metrics import scraping
from hedgerow_worker.metrics.definitions import EXPERTS_SHOWN, METRICS
from hedgerow_worker.metrics.exporter import serve_metrics
from hedgerow_worker.metrics.latency import BOUNDS_SECONDS, Latency
from hedgerow_worker.worker import Worker
from support import topologies
from support.helpers import outcome, prediction, predictions, void, work_until_idle, xadd

ODD = 'x"} 1\n<script>'


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        return reply.read().decode()


def samples(port):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(scrape(port))
        for sample in family.samples
    }


@pytest.fixture
def served(client):
    create_task(client, "t", make_settings(rule="ewa", eta=0.5))
    worker = Worker(client)
    xadd(client, "t", predictions("r", {"a": 1, ODD: 3}), outcome("r", 1))
    xadd(client, "t", prediction("r", "a", 2), outcome("x", 1), outcome("y", 1), 1, 2, 3)
    work_until_idle(worker)
    return worker, serve_metrics(client, worker, "127.0.0.1", 0)


def test_a_scrape_agrees_with_status(client, served):
    xadd(client, "t", void("r"))
    found, status = samples(served[1]), read_status(client, "t")
    expected = {
        "rounds_total": 1,
        "loss": 1,
        "regret": 1,
        "regret_bound": status.regret_bound,
        "backlog": 1,
        "late_total": 1,
        "unmatched_total": 2,
        "rejected_total": 3,
        "latency_seconds_count": 2,
    }
    assert {name: found[f"hedgerow_{name}", "t"] for name in expected} == expected
    assert found["hedgerow_expert_weight", ODD, "t"] == status.weights[ODD]
    assert found["hedgerow_expert_loss", ODD, "t"] == 4
    assert all(f"# HELP {metric.name} " in scrape(served[1]) for metric in METRICS)


def test_an_expert_who_is_not_active_has_its_state(client, served):
    client.xadd(TaskKeys.of("t").events, {"change": encode(Pause(ODD))})
    work_until_idle(served[0])
    states = {key for key in samples(served[1]) if key[0] == "hedgerow_expert_state"}
    assert states == {("hedgerow_expert_state", ODD, "paused", "t")}


def test_a_void_removes_the_bound_but_does_not_turn_the_counter_back(client, served):
    xadd(client, "t", void("r"))
    work_until_idle(served[0])
    found = samples(served[1])
    assert (found["hedgerow_rounds_total", "t"], found["hedgerow_loss", "t"]) == (1, 0)
    assert ("hedgerow_regret_bound", "t") not in found


def test_a_suspect_outcome_is_counted_as_settled_and_as_left_out(client, served):
    def counts():
        work_until_idle(served[0])
        found = samples(served[1])
        return [found[f"hedgerow_rounds_{name}", "u"] for name in ("total", "scored", "left_out")]

    create_task(client, "u", make_settings())
    for round in range(30):
        said = predictions(round, {"a": 9 + round % 2, "b": 11})
        xadd(client, "u", said, outcome(round, 1e6 if round in (15, 25) else 10 + round % 3 / 4))
    assert counts() == [30, 28, 2]
    xadd(client, "u", void(15), void(25), outcome(25, 1e6, revise=True))
    assert counts() == [31, 29, 0]


def test_only_the_weightiest_experts_are_exported(client, served):
    xadd(client, "t", predictions("s", {f"e{n}": n / 100 for n in range(200)}), outcome("s", 2))
    work_until_idle(served[0])
    shown = [key[1] for key in samples(served[1]) if key[0] == "hedgerow_expert_weight"]
    assert (len(shown), "e199" in shown, "e0" in shown) == (EXPERTS_SHOWN, True, False)


def test_a_scrape_names_absent_experts_and_unowned_tasks(client, served):
    for number in range(40):
        xadd(
            client,
            "t",
            predictions(number, {"a": 1}),
            prediction(number, "c", "?"),
            outcome(number, 1),
        )
    work_until_idle(served[0])
    create_task(client, "new", make_settings())
    found = {key for key in samples(served[1]) if "absent" in key[0] or "unowned" in key[0]}
    assert found == {
        ("hedgerow_expert_absent", "silent", ODD, "t"),
        ("hedgerow_expert_absent", "rejected", "c", "t"),
        ("hedgerow_task_unowned", "new"),
    }


def test_a_task_takes_its_values_to_another_worker(client, served):
    def of_task(port):
        passing = ("latency", "unowned", "prediction_age", "outcome_age", "rejection_age")
        return {
            k: v
            for k, v in samples(port).items()
            if "t" in k and not any(p in k[0] for p in passing)
        }

    before, other = of_task(served[1]), Worker(client)
    with served[0].leases.kept_alive():
        pass
    served[0].forget_everything()
    work_until_idle(other)
    assert not of_task(served[1])
    assert of_task(serve_metrics(client, other, "127.0.0.1", 0)) == before != {}


def test_a_scrape_does_not_grow_with_the_series(client, served):
    sizes = []
    for count in (3, 300):
        events = [predictions("r", {"a": 1, ODD: 2}, series=f"{count} {n}") for n in range(count)]
        xadd(client, "t", *events)
        work_until_idle(served[0])
        sizes.append(len(samples(served[1])))
    assert sizes[0] == sizes[1]


def test_a_scrapes_round_trips_do_not_grow_with_the_tasks(client, served, monkeypatch):
    sent, send = [], redis.connection.AbstractConnection.send_packed_command
    counts, names = [], (f"more{number}" for number in range(20))

    def counting(connection, command, **options):
        if "CLIENT" not in repr(command):  # A new connection's greeting.
            sent.append(command)
        send(connection, command, **options)

    for more in (1, 19):
        for task in islice(names, more):
            create_task(client, task, make_settings(rule="ewa", partitions=2))
            xadd(client, task, "nonsense")
        work_until_idle(served[0])
        xadd(client, task, outcome("waiting", 1))
        with monkeypatch.context() as patched:
            patched.setattr(redis.connection.AbstractConnection, "send_packed_command", counting)
            found = samples(served[1])
        counts.append(len(sent) - sum(counts))
    assert sum(key[0] == "hedgerow_rejection_age_seconds" for key in found) == 21
    assert 0 < counts[1] == counts[0] <= 12


def test_a_hung_redis_for_jobs_hides_only_the_jobs(served, own_real_url, monkeypatch):
    monkeypatch.setenv(JOBS_URL_VARIABLE, own_real_url)
    assert ("hedgerow_jobs_queued",) in samples(served[1])
    monkeypatch.setattr(scraping, "_PATIENCE_SECONDS", 1.0)
    connect(own_real_url).client_pause(20_000)
    found = samples(served[1])
    assert (found["hedgerow_redis_up",], found["hedgerow_loss", "t"]) == (1, 1)
    assert ("hedgerow_jobs_queued",) not in found


def test_the_trial_write_leaves_nothing(client, served):
    job_counts(client)  # The first count notes which server this is.
    before = set(client.keys())
    assert samples(served[1])["hedgerow_redis_refuses_writes",] == 0
    assert set(client.keys()) == before


def test_a_scrape_of_a_cluster_outlasts_a_moving_slot_and_finds_one_full_node(
    server_program, tmp_path
):
    with topologies.cluster(server_program, tmp_path) as cluster, ThreadPoolExecutor() as threads:
        client, key = connect(cluster.url), TaskKeys.of("t").task
        create_task(client, "t", make_settings(rule="ewa"))
        xadd(client, "t", predictions("r", {"a": 1, "b": 3}), outcome("r", 1))
        work_until_idle(worker := Worker(client))
        port = serve_metrics(client, worker, "127.0.0.1", 0)
        others = set(cluster.nodes) - {cluster.owner(key), cluster.owner(f"{WORKERS}:probe")}
        moving = threads.submit(cluster.move_slot, key, others.pop(), pause=0.02)
        while not moving.done():
            assert samples(port)["hedgerow_loss", "t"] == 1
        assert samples(port)["hedgerow_redis_refuses_writes",] == 0
        moving.result().client.config_set("maxmemory", 1)
        assert samples(port)["hedgerow_redis_refuses_writes",] == 1


def test_promtool_accepts_a_scrape(served):
    promtool = shutil.which("promtool") or pytest.skip("promtool is not installed")
    subprocess.run([promtool, "check", "metrics"], input=scrape(served[1]), text=True, check=True)


def test_a_scrape_says_when_redis_is_down_and_a_taken_port_is_explained():
    client = connect()
    port = serve_metrics(client, Worker(client), "127.0.0.1", 0)
    assert samples(port)["hedgerow_redis_up",] == 0
    with pytest.raises(HedgerowError, match=f"127.0.0.1:{port}"):
        serve_metrics(client, Worker(client), "127.0.0.1", port)


def test_latency_buckets():
    latency = Latency()
    latency.observe(10_000, [0, 9_980, 9_999])
    within, seconds = latency.totals
    assert dict(zip(BOUNDS_SECONDS, within, strict=False)).items() >= {
        (0.001, 1),
        (0.025, 2),
        (5, 2),
        (30, 3),
    }
    assert seconds == pytest.approx(10.021)
