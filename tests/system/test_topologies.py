"""The service on a cluster, over TLS and as a restricted user, and its URLs."""

import asyncio
import re
import threading

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from hedgerow import HedgerowError, replay
from hedgerow.errors import InputError
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer import AsyncProducer, NoForecast, Producer, Unreachable
from hedgerow_producer.admin.status import read_status, read_statuses
from hedgerow_producer.jobs import read_job, start_task_job
from hedgerow_producer.streams import wait_until_committed
from hedgerow_producer.tasks import create_task, delete_task, list_tasks
from hedgerow_producer.transport import sync
from hedgerow_producer.transport.connection import address, connect, servers
from hedgerow_producer.transport.keys import WORKERS, TaskKeys
from hedgerow_worker.metrics.exporter import TaskCollector
from hedgerow_worker.server_checks import check_server
from support import topologies
from support.certificates import self_signed
from support.helpers import (
    BOTH,
    HEDGEROW,
    ROOT,
    eventually,
    final_forecasts,
    make_data,
    outcome,
    predictions,
    run_cli,
    working,
    xadd,
)
from support.topologies import assert_a_write_is_not_resent


def scraped(url, worker):
    registry = CollectorRegistry()
    registry.register(TaskCollector(connect(url), worker))
    return generate_latest(registry).decode()


@pytest.fixture(scope="module")
def _cluster(server_program, tmp_path_factory):
    with topologies.cluster(server_program, tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster):
    for node in _cluster.nodes:
        node.client.flushall()
    return _cluster


def test_two_workers_share_the_tasks_of_a_cluster(cluster):
    client, tasks = connect(cluster.url), [f"t{number}" for number in range(20)]
    for task in tasks:
        create_task(client, task, make_settings(rule="ewa", deadline="20ms"))
    assert all(server.dbsize() for server in servers(client))
    with working(cluster.url) as first, working(cluster.url) as second:
        eventually(lambda: len(first.leases.held) == len(second.leases.held) == 10)
        for task in tasks:
            xadd(client, task, predictions("r", BOTH), outcome("r", 1))
        eventually(lambda: all(status.loss == 1 for status in read_statuses(client, tasks)))
        with Producer("t3", cluster.url) as producer:
            producer.predict("timed", "a", 5)
            assert producer.forecast("timed", final=True, timeout=60).value == 5
            assert producer.receipt("r", timeout=60).outcome == 1
        for task in tasks:
            delete_task(client, task)
    assert list_tasks(client) == []
    assert [server.keys("hedgerow:{*") for server in servers(client)] == [[], [], []]


def test_a_task_loses_nothing_while_its_slot_moves(cluster):
    values, outcomes = make_data(24_000, 10)
    client, keys = connect(cluster.url), TaskKeys.of("t")
    with working(cluster.url), Producer("t", cluster.url) as producer:
        for first in range(0, len(outcomes), 4000):
            rows = slice(first, first + 4000)
            moving = threading.Thread(target=lambda: cluster.move_slot(keys.task, pause=0.005))
            moving.start()
            producer.send_block(range(24_000)[rows], "abcdefghij", values[rows], outcomes[rows])
            moving.join()
        assert producer.wait(60)
        cluster.move_slot(keys.task)  # With the worker idle, and listening to the old node.
        producer.predictions("last", BOTH)
        assert producer.wait(60)
    expected = replay(values, outcomes)
    assert [one.value for one in final_forecasts(client, "t")[:-1]] == expected.forecasts.tolist()
    assert read_status(client, "t").loss == expected.loss


def test_a_worker_hears_of_events_after_its_connections_are_cut(cluster):
    client = connect(cluster.url)
    with working(cluster.url), Producer("t", cluster.url) as producer:
        for number, kind in enumerate(("pubsub", "normal")):
            producer.predictions(number, BOTH)
            assert producer.wait(60)
            cluster.owner(TaskKeys.of("t").task).client.client_kill_filter(_type=kind)
            producer.outcome(number, 1)
            assert producer.wait(60)
    assert read_status(client, "t").rounds == 2


def test_asyncio_and_http_work_on_a_cluster(cluster, serve):
    async def use():
        async with AsyncProducer("t", cluster.url) as producer:
            await producer.predictions("r", BOTH)
            return await producer.forecast("r", timeout=60)

    with working(cluster.url) as worker:
        assert asyncio.run(use()).value == 2
        http = serve(cluster.url)
        assert http.post("/tasks/t/events", json=[outcome("r", 1)]).is_success
        eventually(lambda: http.get("/tasks/t").json()["loss"] == 1)
        assert http.get("/ready").is_success
        assert 'hedgerow_loss{task="t"} 1.0' in scraped(cluster.url, worker)


def test_a_task_can_be_exported_from_a_cluster_and_imported_into_it(cluster, tmp_path):
    with working(cluster.url), Producer("t", cluster.url) as producer:
        producer.send_block(range(5000), "abcdefghij", *make_data(5000, 10))
        assert producer.wait(60)
        run_cli("--redis", cluster.url, "task", "export", "t", tmp_path / "t.hedgerow")
        run_cli("--redis", cluster.url, "task", "import", tmp_path / "t.hedgerow", "--name", "u")
        assert Producer("u", cluster.url).receipt(4999, timeout=60).settled


def test_a_node_that_is_down_stops_only_its_own_tasks(cluster):
    client, tasks = connect(cluster.url), [f"t{number}" for number in range(12)]
    down = cluster.owner(WORKERS)
    spared = [task for task in tasks if cluster.owner(f"{{{task}}}") is not down]
    for task in tasks:
        create_task(client, task, make_settings())

    def answered(task):
        entry = xadd(client, task, predictions("r", BOTH))
        return wait_until_committed(client, TaskKeys.of(task), entry, 60)

    with working(cluster.url):
        assert all(map(answered, tasks))
        down.client.save()
        down.kill()
        assert all(map(answered, spared))
        down.start()
        cluster.wait_until_ready()
        assert all(map(answered, tasks))


def test_no_client_resends_a_write(cluster, own_real_url):
    assert_a_write_is_not_resent(cluster.url)
    assert_a_write_is_not_resent(own_real_url)


def test_a_wait_may_outlast_the_socket_timeout(own_real_url, monkeypatch):
    monkeypatch.setattr(sync, "_LONGEST_BLOCK_SECONDS", 0.01)
    with Producer("t", f"{own_real_url}?socket_timeout=0.5") as producer:
        producer.predictions("r", BOTH)
        assert not producer.wait(0.6)


def test_a_plain_url_for_a_cluster_says_what_to_use(cluster):
    elsewhere = next(node for node in cluster.nodes if node is not cluster.owner("{t}"))
    url = f"redis://{elsewhere.address}"
    with pytest.raises(HedgerowError, match=r"redis\+cluster://"):
        check_server(connect(url))
    with pytest.raises(Unreachable, match=r"redis\+cluster://"):
        Producer("t", url).send_block(["r"], ["a"], [[1.0]])


def test_a_cluster_that_bars_what_managed_services_do_is_enough(server_program, tmp_path):
    barred = "CLIENT CONFIG ACL DEBUG MONITOR KEYS SAVE BGSAVE REPLICAOF MIGRATE SUBSCRIBE"
    lines = [f'rename-command {name} ""' for name in barred.split()]
    with topologies.cluster(server_program, tmp_path, lines=lines) as cluster, working(cluster.url):
        check_server(connect(cluster.url))
        for task in "abc":  # One for each node.
            with Producer(task, cluster.url) as producer:
                for number in range(3):
                    producer.predictions(number, BOTH)
                    assert producer.receipt(number, timeout=60).horizons[0].forecast.value == 2
                assert len(list(producer.forecasts())) == 3


@pytest.mark.parametrize(
    "option",
    [
        "decode_responses=true",
        "protocol=3",
        "legacy_responses=false",
        "encoding=utf-16",
        "retry_on_timeout=true&retry_on_error=ConnectionError",
        "max_connections=1",
        "socket_timeout=0.01",
        "health_check_interval=1&client_name=mine",
    ],
)
def test_options_meant_for_another_program_do_no_harm(own_real_url, option):
    url = f"{own_real_url}?{option}"
    assert_a_write_is_not_resent(url)
    with working(url), Producer("t", url) as producer:
        producer.predictions("é", BOTH)
        assert producer.forecast("é", timeout=60).value == 2
        with pytest.raises(NoForecast):
            producer.forecast("other", timeout=0.1)


PASSWORD = "s3cret/@#"
ENCODED = "s3cret%2F%40%23"


@pytest.fixture(scope="module")
def guarded(server_program, tmp_path_factory):
    """The URL, less its login, of a server with TLS and the access list that the docs give."""
    folder, (plain, secure) = tmp_path_factory.mktemp("tls"), topologies.free_ports(2)
    key, certificate = self_signed(folder)
    rights = re.search(
        r"ACL SETUSER hedgerow on >PASSWORD (.*)", (ROOT / "docs/service.md").read_text()
    )
    lines = [f"tls-port {secure}", f"tls-cert-file {certificate}", f"tls-key-file {key}"]
    lines += ["tls-auth-clients no", f'user hedgerow on ">{PASSWORD}" {rights[1]}']
    with topologies.Server(server_program, folder / "redis", plain, lines):
        yield f"127.0.0.1:{secure}?ssl_ca_certs={certificate}"


def test_tls_and_the_documented_access_list_are_enough(guarded):
    url = f"rediss://hedgerow:{ENCODED}@{guarded}"
    client, tasks = connect(url), [f"t{number}" for number in range(10)]
    check_server(client)
    for task in tasks:
        create_task(client, task, make_settings())
    with working(url), Producer("t0", url) as producer:
        producer.send_block(range(5000), "abcdefghij", *make_data(5000, 10))
        assert producer.receipt(4999, timeout=60).settled
    assert "appendonly off" in read_status(client, "t0").redis_warning
    with child([*HEDGEROW, "jobs", "--redis", url]):
        job = start_task_job(client, "report", "t0", {})
        eventually(lambda: read_job(client, job.id).ended_ms)
    assert read_job(client, job.id).state == "done"
    delete_task(client, "t0")
    assert connect(f"rediss://{guarded}").acl_log() == []


def test_a_refusal_never_shows_the_password(guarded, serve, caplog):
    wrong = f"rediss://hedgerow:wrong-{ENCODED}@{guarded}"
    untrusted = f"rediss://hedgerow:{ENCODED}@{guarded.partition('?')[0]}"
    for url, why in ((wrong, "invalid username-password"), (untrusted, "certificate verify")):
        with pytest.raises(Unreachable) as raised:
            Producer("t", url, timeout=0).send_block(["r"], ["a"], [[1.0]])
        shown = [str(raised.value), serve(url).get("/tasks").text]
        shown.append(run_cli("status", "--redis", url, code=1).stderr)
        assert all(why in text and "s3cret" not in text for text in shown)
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://user:s3cret@host/2", "host:6379"),
        ("rediss+cluster://:s3cret@a,b:7001?replicas=1", "a:6379,b:7001"),
        (
            "redis+sentinel://:s3cret@a,[::1]:1/main/3?sentinel_password=s3cret",
            "a:26379,::1:1/main",
        ),
        ("unix://user:s3cret@/run/redis.sock?db=1", "/run/redis.sock"),
    ],
)
def test_an_address_leaves_out_the_login(url, shown):
    assert address(connect(url)) == shown


@pytest.mark.parametrize(
    "url",
    [
        *(f"redis://:4242{mark}s3cret@host" for mark in "/?#"),
        "redis://user:s3cret",
        "redis://:s3cret@a,b",
        "redis://:s3cret@host?replica=1",
        "redis://:s3cret@host?replicas=some",
        "redis://:s3cret@host?replicas=-1",
        "redis://:s3cret@host?parser_class=plain",
        "redis://:s3cret@host?redis_connect_func=f",
        "redis://:s3cret@host?socket_timeout=0",
        "redis://:s3cret@host?socket_connect_timeout=nan",
        "redis://:s3cret@host/first",
        "redis+sentinel://:s3cret@host",
        "redis+cluster://:s3cret@host/1",
        "http://:s3cret@host",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="must look like") as raised:
        connect(url)
    assert not re.search("s3cret|4242", str(raised.value))
