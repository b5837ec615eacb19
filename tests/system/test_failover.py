"""Planned and forced failovers of Sentinel and of a cluster, on URLs with no options."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, takewhile
from unittest.mock import patch

import pytest
import redis

from faults.world import Clock
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer import AsyncProducer, Producer, Unreachable
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.jobs import read_job, records, start_task_job
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport import durability, replicas
from hedgerow_producer.transport.connection import connect, outlasting_outages
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.leases import Leases
from support import topologies
from support.helpers import (
    BOTH,
    HEDGEROW,
    eventually,
    final_forecasts,
    outcome,
    predictions,
    working,
)

JOB_TASK = "d"  # In a cluster, it is on the same node as "t".


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(durability, "_WAIT_MS", 200)


@pytest.fixture(scope="module", params=["sentinel", "cluster"])
def _servers(request, server_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "sentinel":
        made = topologies.sentinel_set(server_program, folder, replicas=2)
    else:
        made = topologies.replicated_cluster(server_program, folder, TaskKeys.of("t").task)
    with made as servers:
        yield servers


@pytest.fixture
def servers(_servers, own_real_url, monkeypatch):
    """A primary with two replicas, so the one that confirms first may not be promoted."""
    for server in _servers.servers:
        if server.process.poll() is not None:
            server.start()
    _servers.wait_until_ready()
    _servers.primary().client.flushall()
    if isinstance(_servers, topologies.Cluster):
        assert _servers.owner(TaskKeys.of(JOB_TASK).task) is _servers.primary()
        monkeypatch.setenv(records.JOBS_URL_VARIABLE, own_real_url)
    return _servers


class Traffic:
    """Three senders, each of which notes a round once it is acknowledged, and a consumer."""

    def __init__(self, url, http):
        self._url, self._http, self._stop = url, http, threading.Event()
        self.acknowledged = {"blocking": [], "asyncio": [], "http": []}
        self.consumed = []

    def __enter__(self):
        self._threads = ThreadPoolExecutor()
        parts = self._send, lambda: asyncio.run(self._send_async()), self._post, self._consume
        self._running = [self._threads.submit(part) for part in parts]
        return self

    def __exit__(self, *_exception):
        self._stop.set()
        try:
            for sender in self._running[:-1]:
                sender.result()
        finally:
            with Producer("t", self._url) as producer:
                producer.predictions("last", BOTH)
        self._running[-1].result()

    def wait_for_more(self):
        lists = [*self.acknowledged.values(), self.consumed]
        goals = [len(each) + 10 for each in lists]
        for rounds, goal, part in zip(lists, goals, self._running, strict=True):
            eventually(lambda: len(rounds) >= goal or (part.done() and part.result()))  # noqa: B023

    def _rounds(self, sender):
        for number in takewhile(lambda _: not self._stop.wait(0.01), count()):
            yield f"{sender}{number}"
            self.acknowledged[sender].append(f"{sender}{number}")

    def _send(self):
        with Producer("t", self._url) as producer:
            for round in self._rounds("blocking"):
                producer.predictions(round, BOTH)
                producer.outcome(round, 1)
                producer.flush()

    async def _send_async(self):
        async with AsyncProducer("t", self._url) as producer:
            for round in self._rounds("asyncio"):
                await producer.predictions(round, BOTH)
                await producer.outcome(round, 1)
                await producer.flush()

    def _post(self):
        for round in self._rounds("http"):
            body, key = [predictions(round, BOTH), outcome(round, 1)], {"Idempotency-Key": round}
            post = partial(self._http.post, "/tasks/t/events", json=body, headers=key)
            eventually(lambda post=post: post().is_success)

    def _consume(self):
        with Producer("t", self._url) as producer:
            for _, forecast in producer.forecasts(follow=True):
                if forecast.round == "last":
                    return
                if forecast.final:
                    self.consumed.append(forecast)


@pytest.mark.parametrize("how", ["planned", "forced"])
def test_nothing_acknowledged_is_lost(servers, serve, how):
    url, client = servers.url, connect(servers.url)
    for task in ("t", JOB_TASK):
        outlasting_outages(partial(create_task, client, task, make_settings()))
    with ExitStack() as stack:
        # A rebuild waits for as long as its task is held by a worker that does nothing.
        idler, idling = Leases(client), stack.enter_context(ExitStack())
        idling.enter_context(idler.kept_alive())
        idler.renew()
        assert idler.acquire({JOB_TASK: None})
        stack.enter_context(child([*HEDGEROW, "jobs", "--redis", url]))
        job = outlasting_outages(
            partial(start_task_job, client, "rebuild", JOB_TASK, {"rule": "ewa"})
        )
        stack.enter_context(working(url))
        eventually(lambda: read_job(client, job.id).state == "waiting")
        with Traffic(url, serve(url)) as traffic:
            traffic.wait_for_more()
            if how == "planned":
                servers.hand_over()
            else:
                topologies.kill_primary(servers)
            traffic.wait_for_more()
            idling.close()
        client = connect(url)
        eventually(lambda: read_job(client, job.id).ended_ms)
        assert (read_job(client, job.id).error, read_status(client, JOB_TASK).settings["rule"]) == (
            None,
            "ewa",
        )
    sent = sorted(round for rounds in traffic.acknowledged.values() for round in rounds)
    assert read_status(client, "t").rounds == len(sent)
    assert sorted(forecast.round for forecast in traffic.consumed) == sent
    assert traffic.consumed == final_forecasts(client, "t")[:-1]


def test_writes_go_on_without_one_replica_of_two(servers, monkeypatch):
    monkeypatch.setattr(replicas, "_FRESH_SECONDS", 1000)  # Only a failed write makes it ask.
    with Producer("t", servers.url) as producer:
        producer.send_block(["before"], ["a"], [[1.0]])
        dead, living = (each for each in servers.servers if each is not servers.primary())
        dead.kill()
        producer.send_block(["after"], ["a"], [[1.0]])
    primary = servers.primary().client.info("replication")
    assert [primary["connected_slaves"], primary["slave0"]["port"]] == [1, living.port]


@pytest.fixture(scope="module")
def _pair(server_program, tmp_path_factory):
    with topologies.sentinel_set(server_program, tmp_path_factory.mktemp("pair")) as pair:
        yield pair


@pytest.fixture
def pair(_pair):
    """A Sentinel set with one replica."""
    _pair.wait_until_ready()
    return _pair


def send(url, timeout=30):
    with Producer("t", url, timeout=timeout) as producer:
        producer.predictions("r", BOTH)


def test_nothing_is_acknowledged_with_no_replica_unless_the_url_says_so(pair, serve):
    [replica], http = pair.replicas(), serve(pair.url)
    send(pair.url)
    with replica.frozen():
        eventually(lambda: pair.sentinel.client.sentinel_slaves(pair.SERVICE)[0]["is_sdown"])
        with pytest.raises(Unreachable, match=r"only 0 of 1 replicas.*\?replicas=0"):
            send(pair.url, timeout=0)
        assert http.get("/ready").status_code == 503
        send(f"{pair.url}?replicas=0", timeout=0)
    eventually(lambda: http.get("/ready").is_success)


def test_a_sentinels_client_does_not_resend_a_write(pair):
    topologies.assert_a_write_is_not_resent(pair.url)


def test_a_dead_sentinel_is_tried_once(pair):
    [dead], tried = topologies.free_ports(1), []
    open_socket = redis.Connection._connect

    def counted(connection):
        tried.append(connection.port)
        return open_socket(connection)

    with patch.object(redis.Connection, "_connect", counted):
        connect(pair.url.replace("//", f"//127.0.0.1:{dead},")).ping()
    assert tried.count(dead) == 1


def test_a_producer_goes_on_while_the_sentinels_are_silent(pair):
    with Producer("t", pair.url) as producer:
        producer.send_block(["a"], ["a"], [[1.0]])
        with pair.sentinel.frozen(), patch.object(replicas, "time", Clock()):
            producer.send_block(["b"], ["a"], [[1.0]])
    assert (
        pair.replicas()[0].client.xrevrange(TaskKeys.of("t").events, count=1)[0][1][b"seq"] == b"2"
    )
