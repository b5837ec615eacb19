"""A task with partitions is one task to whoever sends to it or reads it."""

import asyncio
import csv
import io
import json
from zlib import crc32

import numpy as np
import pytest
import redis
from prometheus_client import CollectorRegistry

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema.partitions import partition_of
from hedgerow.schema.settings import make_settings
from hedgerow.schema.summary import Gain
from hedgerow.tables import ReadOptions
from hedgerow_console.cli import feed_files
from hedgerow_producer import AsyncProducer, ForecastsTrimmed, NoSuchTask, Producer, sender, tasks
from hedgerow_producer.admin import export
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.blocks import as_table, packed_blocks
from hedgerow_producer.feeds import follow
from hedgerow_producer.jobs import read_job, start_task_job
from hedgerow_producer.merging.summaries import merge_gains
from hedgerow_producer.routing import split_entry
from hedgerow_producer.streams import read_forecasts
from hedgerow_producer.tasks import create_task, delete_task, list_tasks
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.jobs.running import perform
from hedgerow_worker.metrics.exporter import TaskCollector
from hedgerow_worker.worker import Worker
from support import topologies
from support.helpers import BOTH, eventually, final_forecasts, predictions, working, xadd
from support.helpers import work_until_idle as work
from support.streams import assert_as_replayed, destination, learnt, lines_of, table_of

SERIES = ["", "south", "lake", "north", "é", "7"]  # In partitions 0, 1, 2, 0, ... of 3.
TASKS = {"one": 1, "three": 3}
ROUNDS = 40


def send_life(producer):
    """Half as events and half as a block, with two horizons and some context."""
    rng = np.random.default_rng(0)
    keys = [(t, name, h) for t in range(ROUNDS) for name in SERIES for h in ("1", "2")]
    outcomes = np.repeat(rng.normal(size=len(keys) // 2), 2)
    values = outcomes[:, None] + rng.normal(size=(len(keys), 3)) * [0.5, 1, 3]
    half = len(keys) // 2
    for (t, name, horizon), row, outcome in zip(keys[:half], values, outcomes, strict=False):
        given = dict(zip("abc", row.tolist(), strict=True))
        producer.predictions(t, given, series=name, horizon=horizon)
        if horizon == "2":
            producer.outcome(t, float(outcome), series=name)
    rounds, series, horizons = zip(*keys[half:], strict=True)
    keyed = {"series": series, "horizon": horizons, "context": {"x": outcomes[half:]}}
    producer.send_block(rounds, "abc", values[half:], outcomes[half:], **keyed)


def lived(client, url, **options):
    for task, partitions in TASKS.items():
        create_task(client, task, make_settings(partitions=partitions, **options))
        with Producer(task, url) as producer:
            send_life(producer)


@pytest.fixture
def both(client, url, worker):
    """The same life in one partition and in three, with a worker that has learnt it."""
    lived(client, url, rule="ewa", eta=0.5)
    eventually(lambda: not any(read_status(client, task).backlog for task in TASKS))


def by_key(client, task):
    return {(f.series, f.horizon, f.round): f for f in final_forecasts(client, task)}


def test_a_young_partition_holds_back_the_verdict_only_while_it_matters():
    judged, young = Gain(0.5, 0.1, "better"), Gain(0.0, None, "too early")
    assert merge_gains([(judged, 50, 100), (young, 1, 1)]).verdict == "better"
    assert merge_gains([(judged, 50, 100), (young, 100, 100)]) == Gain(0.25, None, "too early")
    assert merge_gains([(judged, 50, 100), (None, 70, 0)]).verdict == "no better"


def test_the_hash_is_as_documented():
    assert crc32(b"north") == 3693752514
    assert [partition_of(name, 4) for name in ("north", "south", "")] == [2, 0, 0]
    assert {partition_of(name, 3) for name in SERIES} == {0, 1, 2}


def test_settings_that_partitions_could_not_agree_on_are_refused():
    assert b"partitions" not in make_settings().as_json()  # A released client would refuse it.
    for options in ({"partitions": 0}, {"partitions": 65}, {"partitions": 2, "kind": "quantiles"}):
        with pytest.raises(InputError, match="partitions"):
            make_settings(**options)
    with pytest.raises(InputError, match="cannot name a task"):
        Producer("t@1")


@pytest.mark.parametrize("rule", ["mlpol", "fixed_share"])
def test_an_unpooled_rule_gives_the_same_forecasts_and_scores(client, url, rule):
    lived(client, url, rule=rule)
    work(Worker(client))
    ours, theirs = by_key(client, "three"), by_key(client, "one")
    assert len(theirs) == 2 * ROUNDS * len(SERIES)
    assert {key: f.value for key, f in ours.items()} == {key: f.value for key, f in theirs.items()}
    three, one = read_status(client, "three"), read_status(client, "one")
    assert [part.rounds > 0 for part in three.partitions] == [True] * 3
    for name in ("rounds", "steps", "loss", "mean_loss", "regret", "weights", "best_expert"):
        assert getattr(three, name) == pytest.approx(getattr(one, name)), name
    for name in ("against_mean", "against_best", "scale_free"):
        merged, exact = getattr(three, name), getattr(one, name)
        assert merged.gain == pytest.approx(exact.gain), name
        assert exact.margin / 2 < merged.margin < 2 * exact.margin, name  # Both are estimates.
        assert merged.verdict == exact.verdict, name
    for name, exact in one.experts.items():
        for field in ("rounds", "loss", "regret", "coverage", "relative_loss", "rank", "missed"):
            assert getattr(three.experts[name], field) == pytest.approx(getattr(exact, field))


def test_what_is_added_to_the_wrong_stream_is_rejected_and_can_be_sent_on(
    client, url, live, tmp_path
):
    create_task(client, "t", make_settings(partitions=3))
    events = [predictions("r", BOTH, series=name) for name in SERIES[:3]]
    xadd(client, "t", *events)
    for event in events[:2]:  # Short entries take another path.
        client.xadd(TaskKeys.of("t@2").events, {"json": json.dumps(event | {"round": "s"})})
    table = as_table("bbb", "ab", np.ones((3, 2)), None, SERIES[:3], None, {"kind": None})
    client.xadd(TaskKeys.of("t@1").events, {"block": next(packed_blocks(table))})
    learnt(client)
    assert sorted(by_key(client, "t")) == [("", "", "r"), ("south", "", "b")]
    listed = json.loads(live("rejected", "t", "--json"))
    assert [one["number"] for one in listed] == [1, 2, 3, 4, 5, 6]
    assert all("belongs to partition" in one["reason"] for one in listed)
    assert json.loads(live("rejected", "t", "--json", "--after=4")) == listed[4:]
    live("rejected", "t", "--out", tmp_path / "fix")
    with working(url):
        assert "none was rejected" in live("rejected", "t", "--send", tmp_path / "fix")
    assert len(by_key(client, "t")) == 8


def test_reading_by_any_means_shows_one_task(both, client, url, api, live):
    assert list_tasks(client) == api.get("/tasks").json() == ["one", "three"]
    assert api.get("/tasks/three@1").status_code == 422
    assert "3, with" in live("status", "three")
    lines = [sorted(live("forecasts", task).splitlines()) for task in TASKS]
    assert [line.split(",")[:4] for line in lines[0]] == [line.split(",")[:4] for line in lines[1]]
    with Producer("three", url) as three, Producer("one", url) as one:
        for name in SERIES:
            key = {"series": name, "horizon": "2"}
            assert three.forecast(3, **key).value == one.forecast(3, **key).value
            assert three.receipt(3, series=name).outcome == one.receipt(3, series=name).outcome
        for by, limit in (("series", 4), ("horizon", 1)):
            merged, exact = three.by(by, limit), one.by(by, limit)
            assert merged.total == exact.total
            for ours, theirs in zip(merged.groups, exact.groups, strict=True):
                assert (ours.name, ours.rounds) == (theirs.name, theirs.rounds)
                assert (ours.gain, ours.bias) == pytest.approx((theirs.gain, theirs.bias))

    def on_page(path):
        return [api.get(f"/dashboard/tasks/{task}/{path}").json() for task in TASKS]

    exact, merged = on_page("curves")
    for name in ("rounds", "loss", "over_mean", "over_best", "regret"):
        assert merged[name] == pytest.approx(exact[name]), name
    assert merged["weights"]["a"] == pytest.approx(exact["weights"]["a"])
    exact, merged = on_page("series?text=o")
    assert (sorted(merged["found"]), merged["total"]) == (sorted(exact["found"]), exact["total"])
    exact, merged = ([[g["name"] for g in by["groups"]] for by in one] for one in on_page("groups"))
    assert merged == exact
    exact, merged = on_page("track?series=lake&horizon=1")
    assert merged["forecasts"] == exact["forecasts"]


def test_http_routes_each_event_once(client, api, worker):
    assert api.put("/tasks/t", json={"partitions": 3}).status_code == 201
    events = [{"type": "outcome", "round": "r", "series": name, "value": 1} for name in SERIES]
    for _ in range(2):
        reply = api.post("/tasks/t/events", json=events, headers={"Idempotency-Key": "k"})
        assert (reply.json()["accepted"], len(reply.json()["entry"].split())) == (6, 3)
    assert api.post("/tasks/t/predict", json=predictions("p", BOTH, series=7)).json()["value"] == 2
    notes = api.get("/tasks/t/notes?kind=unmatched").json()
    assert sorted(note["series"] for note in notes) == sorted(SERIES)
    eventually(lambda: read_status(client, "t").repeats == 3)


def test_one_full_partition_refuses_the_whole_post(client, api):
    create_task(client, "t", make_settings(partitions=3, backlog_bytes=1024))
    api.post("/tasks/t/events", json=[predictions(n, BOTH, series="lake") for n in range(20)])
    reply = api.post("/tasks/t/events", json=[predictions(0, BOTH, series=s) for s in SERIES])
    assert (reply.status_code, read_status(client, "t").backlog) == (429, 1)


def test_any_stored_position_resumes_with_nothing_missed_or_repeated(both, client, url, api):
    with Producer("three", url) as producer:
        read = list(producer.forecasts())
        assert len(read) == 2 * ROUNDS * len(SERIES)
        everything = sorted(map(repr, (forecast for _, forecast in read)))
        for stop in (1, 130, 333, len(read)):
            resumed = read[:stop] + list(producer.forecasts(read[stop - 1].position))
            assert sorted(repr(forecast) for _, forecast in resumed) == everything
        page = api.get("/tasks/three/forecasts?limit=100").json()
        rest = api.get("/tasks/three/forecasts", params={"after": page["position"]}).json()
        assert len(page["forecasts"] + rest["forecasts"]) == len(read)

        producer.predictions("new", BOTH, series="lake")
        assert next(producer.forecasts(read[-1].position, follow=True)).forecast.round == "new"
        entries = read_forecasts(client, "three", follow=True)
        next(entry for entry in entries if entry[-1].round == "new")
        producer.predictions("newer", BOTH, series="south")
        assert next(entries)[0].round == "newer"

        client.xtrim(TaskKeys.of("three@2").forecasts, 1, approximate=False)
        for position in (read[0].position, read[0].position.split("_")[0]):
            with pytest.raises(ForecastsTrimmed):
                list(producer.forecasts(position))


def test_metrics_count_a_task_once_across_workers(client, url):
    lived(client, url)
    workers = [Worker(client, 600), Worker(client, 600)]
    for worker in workers:
        worker.leases.renew()
    for worker in workers:
        work(worker)
    assert [len(worker.leases.held) for worker in workers] == [2, 2]
    samples = []
    for worker in workers:
        (registry := CollectorRegistry()).register(TaskCollector(client, worker))
        samples += [sample for family in registry.collect() for sample in family.samples]
    assert {sample.labels.get("task") for sample in samples} == {None, *TASKS}
    settled = [sample.value for sample in samples if sample.name == "hedgerow_rounds_total"]
    assert settled == [2 * ROUNDS * len(SERIES)] * 2


def test_jobs_cover_every_partition(both, client):
    def results(kind, **options):
        jobs = [start_task_job(client, kind, task, options) for task in TASKS]
        for job in jobs:
            perform(client, job.id, "here")
        done = [read_job(client, job.id) for job in jobs]
        assert [(job.error, job.covered.rounds) for job in done] == [(None, 480)] * 2
        return [job.result for job in done]

    for options in ({}, {"rule": "mlpol"}):
        exact, merged = results("report", **options)
        assert merged["summary"]["loss"] == pytest.approx(exact["summary"]["loss"])
        assert merged["curves"]["over_best"][-1] == pytest.approx(exact["curves"]["over_best"][-1])
        assert len(merged["tracks"]) == merged["series"] == exact["series"]
    assert all(one["settings"]["rule"] == "mlpol" for one in results("rebuild", rule="mlpol"))
    assert read_status(client, "three").weights == pytest.approx(read_status(client, "one").weights)
    exact, merged = results("compare")
    assert merged["rules"]["boa"]["loss"] == pytest.approx(exact["rules"]["boa"]["loss"])
    assert merged["oracles"]["convex"]["loss"] <= exact["oracles"]["convex"]["loss"]


def test_export_import_and_delete_take_every_partition(client, url, live, tmp_path):
    lived(client, url, rule="ewa")
    work(worker := Worker(client))
    tables = []
    for task in TASKS:
        live("task", "export", task, tmp_path / "t.csv")
        rows = csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text()))
        tables.append(sorted((r["series"], r["round"], r["value"], r["blend"]) for r in rows))
    assert tables[0] == tables[1] != []
    with Producer("three", url) as producer:
        for name in SERIES:
            producer.predictions("unread", BOTH, series=name, horizon="1")
    live("task", "export", "three", tmp_path / "t.hedgerow")
    live("task", "import", tmp_path / "t.hedgerow", "--name=copy")
    work(worker)
    copied, original = by_key(client, "copy"), by_key(client, "three")
    assert copied == {key: one for key, one in original.items() if key[2] == "unread"} != {}
    assert read_status(client, "copy").loss == read_status(client, "three").loss
    for task in (*TASKS, "copy"):
        delete_task(client, task)
    assert client.keys("hedgerow:{*") == list(client.smembers("hedgerow:tasks")) == []


def test_a_creation_or_deletion_that_died_half_way_leaves_nothing_wrong(client, url, monkeypatch):
    lived(client, url)
    work(Worker(client))
    tasks.delete_partition(client, "three")  # As far as a deletion got.
    assert list_tasks(client) == ["one"]
    ensure = tasks._ensure

    async def dying(client, partition, *given):
        if partition == "three@2":
            raise redis.ConnectionError
        return await ensure(client, partition, *given)

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "_ensure", dying)
        with pytest.raises(redis.ConnectionError):
            create_task(client, "three", make_settings(partitions=3))
    assert "partition 2" in read_status(client, "three").error
    with Producer("three", url) as producer:
        producer.outcome("r", 1, series="lake")
    status = read_status(client, "three")
    assert (status.error, status.rounds, status.backlog) == (None, 0, 1)

    tasks.delete_partition(client, "three@2")  # A lost partition must not come back empty.
    with pytest.raises(NoSuchTask, match="three@2"):
        Producer("three", url, timeout=0).send_block("s", "a", [[1.0]], series="lake")


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1), (2, 3)])
def test_a_producer_follows_a_task_made_anew_with_other_partitions(client, url, before, after):
    create_task(client, "t", make_settings(partitions=before))
    with Producer("t", url) as producer:
        producer.send_block("rrrrrr", "a", np.ones((6, 1)), series=SERIES)
        delete_task(client, "t")
        create_task(client, "t", make_settings(partitions=after))
        producer.send_block("ssssss", "a", np.ones((6, 1)), series=SERIES)
        work(Worker(client))
        assert producer.wait(0)
    assert sorted(one.series for one in final_forecasts(client, "t")) == sorted(SERIES)


def test_a_feed_that_dies_between_partitions_loses_and_doubles_nothing(
    client, url, tmp_path, monkeypatch
):
    header, lines = lines_of("series")
    (log := tmp_path / "log.csv").write_text(header + "".join(lines))
    monkeypatch.setattr(follow, "QUIET_SECONDS", 0)
    to, acknowledged = destination(client, url, rule="mlpol", partitions=3), sender.acknowledged

    async def dying(client, key, *commands):
        if "@1" in key:
            raise SystemExit
        return await acknowledged(client, key, *commands)

    with monkeypatch.context() as patch:
        patch.setattr(sender, "acknowledged", dying)
        with pytest.raises(SystemExit):
            follow.Follower(to, log, None, ReadOptions()).step()
    assert [part.backlog for part in read_status(client, "t").partitions] == [1, 0, 0]
    follow.Follower(destination(client, url), log, None, ReadOptions()).step()
    assert assert_as_replayed(client, table_of(tmp_path, header, lines), rule="mlpol").repeats == 1


def test_a_file_read_in_pieces_gives_each_partition_every_expert_at_once(
    client, live, tmp_path, monkeypatch
):
    """One series, and one expert, first appear long after the first piece."""
    header = "round,series,expert,value,outcome\n"
    lines = [
        f"r{t},{name},{expert},{(t * 7 + ord(expert)) % 5},{t % 3}\n"
        for t in range(60)
        for name in ("north", "south")[: 1 + (t >= 20)]
        for expert in "abc"[: 2 + (t >= 40)]
    ]
    table = table_of(tmp_path, header, lines)
    for name in ("READ_WHOLE_BYTES", "PIECE_BYTES"):
        monkeypatch.setattr(feed_files, name, 400)
    create_task(client, "t", make_settings(rule="mlewa", partitions=3))
    live("feed", "t", tmp_path / "whole.txt")
    assert read_status(client, "t").backlog > 5
    assert_as_replayed(client, table, rule="mlewa")


def test_odd_json_is_routed_and_what_cannot_be_read_is_kept():
    text = b'[{"type":"tick"},{"series":"lake","value":NaN},5]'
    assert split_entry("json", text, 3) == {
        0: b'[{"type":"tick"},5]',
        1: b'[{"type":"tick"}]',
        2: b'[{"type":"tick"},{"series":"lake","value":NaN}]',
    }
    for field in ("json", "block", "unread"):
        assert split_entry(field, b"[{", 3) == {0: b"[{"}


def test_an_export_is_refused_if_a_feed_moves_meanwhile(client, monkeypatch):
    create_task(client, "t", make_settings(partitions=2))
    read = export._read_partition

    def feeding(client, name):
        client.hset(TaskKeys.of("t").task, "feed:x", name)
        return read(client, name)

    monkeypatch.setattr(export, "_read_partition", feeding)
    with pytest.raises(HedgerowError, match="stop it"):
        export.export_task(client, "t", io.BytesIO())


def test_undeclared_classes_are_rejected_rather_than_settled_apart(client, url):
    create_task(client, "t", make_settings(kind="probabilities", partitions=2))
    with Producer("t", url) as producer:
        producer.predictions("r", {"a": {"H": 0.5, "A": 0.5}})
        producer.predictions("r", {"a": 0.5}, series="lake")
    work(Worker(client))
    assert (read_status(client, "t").rejected, len(final_forecasts(client, "t"))) == (1, 1)


def test_four_partitions_use_two_workers_and_several_nodes(server_program, tmp_path):
    async def send(url):
        async with AsyncProducer("t", url) as producer:
            for number in range(20):
                await producer.predictions("r", BOTH, series=number)
                await producer.outcome("r", 1, series=number)
            assert await producer.wait(60)
            assert (await producer.by("series", 99, timeout=60)).total == 20
            return [forecast.series async for _, forecast in producer.forecasts()]

    with topologies.cluster(server_program, tmp_path) as cluster:
        client = connect(cluster.url)
        create_task(client, "t", make_settings(partitions=4))
        assert sum(bool(node.client.keys("hedgerow:{*")) for node in cluster.nodes) > 1
        with working(cluster.url) as first, working(cluster.url) as second:
            eventually(lambda: len(first.leases.held) == len(second.leases.held) == 2)
            assert sorted(map(int, asyncio.run(send(cluster.url)))) == list(range(20))
            assert read_status(client, "t").rounds == 20
