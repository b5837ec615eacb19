"""The archive as users meet it, through a worker."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from hedgerow.ledger.archive.manifest import paths_in
from hedgerow.schema.queries import SeriesTrack
from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.health import check_health
from hedgerow_producer.admin.snapshots import SnapshotReader
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.archive import ARCHIVE_VARIABLE, Archive
from hedgerow_producer.queries import ask
from hedgerow_producer.tasks import create_task, delete_task, partitions_of
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.sync import run as finish
from hedgerow_worker import archiver
from hedgerow_worker import worker as worker_module
from hedgerow_worker.jobs.rebuild import relearn
from support.helpers import eventually, make_data, working
from support.stored import dump_redis, load_redis

VALUES, OUTCOMES = make_data(1500, 2)
SMALL = {"history_bytes": 2**17, "forecast_bytes": 4096, "rule": "mlpol"}


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(archiver, "_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(worker_module, "_RETRY_STOPPED_SECONDS", 0.05)
    monkeypatch.setattr(worker_module, "_POLL_SECONDS", 0.02)
    return Archive(str(tmp_path / "archive"))


def send(url, start=0, stop=1500, task="t", wait=True):
    with Producer(task, url) as producer:
        for first in range(start, stop, 100):
            rows, ids = slice(first, first + 100), np.arange(first, first + 100)
            producer.send_block(ids, "ab", VALUES[rows], OUTCOMES[rows], series=ids % 3 * 2)
        assert not wait or producer.wait(60)


def at_rest(client, task="t"):
    """The status, once nothing waits for the worker or for the archive."""

    def status():
        if read_status(client, task).backlog:
            return None
        states = [SnapshotReader(client, name).take().parts for name in partitions_of(client, task)]
        waits = any(paths_in(parts, due=True) != paths_in(parts) for parts in states)
        return not waits and read_status(client, task)

    return eventually(status)


def archived_rounds(archive):
    names = (name for name in archive.names() if "/rounds/" in name and name.endswith(".parquet"))
    return [round for name in names for round in pl.read_parquet(archive.read(name))["round"]]


def printed_forecasts(live, task):
    return sorted(map(tuple, csv.reader(io.StringIO(live("forecasts", task)))))


@pytest.mark.parametrize("partitions", [1, 2])
def test_everything_sees_the_whole_life_of_a_task(url, client, live, archive, tmp_path, partitions):
    create_task(client, "t", make_settings(**SMALL, partitions=partitions))
    create_task(client, "whole", make_settings(rule="mlpol", partitions=partitions))
    with working(url, archive):
        for task in ("whole", "t"):
            send(url, task=task)
        status = at_rest(client)
        assert status.forecasts_trimmed
        on_disk = pl.scan_parquet(f"{archive.location}/t/*/rounds/*.parquet").collect()
        assert len(on_disk) == on_disk["round"].n_unique() == status.archived > 1000
        assert "in Parquet files" in live("status", "t")
        assert printed_forecasts(live, "t") == printed_forecasts(live, "whole")
        with Producer("t", url) as producer, Producer("whole", url) as other:
            first, expected = (each.receipt(4, series=2) for each in (producer, other))
            assert first == expected
            assert producer.forecast(4, series=2) == first.horizons[0].forecast
            assert sum(first.horizons[0].forecast.weights.values()) == pytest.approx(1)
        tracks = (finish(ask(client, t, SeriesTrack("2", "", 1000), 30)) for t in ("t", "whole"))
        assert len(set(map(bytes, tracks))) == 1

        for task in ("t", "whole"):
            live("task", "export", task, tmp_path / f"{task}.parquet")
        order = pl.col("known_at").rank("dense").over("series")  # Each task has times of its own.
        exported = (pl.read_parquet(tmp_path / f"{task}.parquet") for task in ("t", "whole"))
        assert pl.DataFrame.equals(*(one.drop("issued_at").with_columns(order) for one in exported))
        extents = [relearn(client, task, {}, lambda *_: None)[1] for task in ("t", "whole")]
        assert extents[0].rounds == extents[1].rounds >= 500

        live("task", "export", "t", tmp_path / "t.hedgerow")
        live("task", "delete", "t")
        assert not Path(archive.location, "t").exists()
        live("task", "import", tmp_path / "t.hedgerow", "--name", "moved")
        send(url, 0, 200, "moved")
        moved = read_status(client, "moved")
        assert (moved.rounds, moved.repeats, moved.loss) == (1500, 400, status.loss)
        assert printed_forecasts(live, "moved") == printed_forecasts(live, "whole")


def test_an_export_whose_archive_is_cut_short_imports_nothing(url, client, live, archive, tmp_path):
    create_task(client, "t", make_settings(**SMALL))
    with working(url, archive):
        send(url, 0, 600)
        at_rest(client)
    live("task", "export", "t", file := tmp_path / "t.hedgerow")
    file.write_bytes(file.read_bytes()[:-5])
    assert "cut short" in live("task", "import", file, "--name", "new", code=1)
    assert live("task", "list") == "t\n"
    assert not Path(archive.location, "new").exists()


def test_an_unwritable_archive_holds_the_task_back_and_loses_nothing(url, client, archive):
    create_task(client, "t", make_settings(**SMALL))
    Path(archive.location).touch()
    with working(url, archive):
        send(url, 0, 300)
        status = eventually(lambda: (one := read_status(client, "t")).archive_error and one)
        assert (status.rounds, status.error) == (300, None)
        assert "archive" in [each.kind for each in check_health(client, status, 0)]
        send(url, 300, 1400, wait=False)
        # A worker that reads those all at once is held back only by the next.
        eventually(lambda: (one := read_status(client, "t")).error or one.rounds == 1400)
        send(url, 1400, 1500, wait=False)
        status = eventually(lambda: (one := read_status(client, "t")).error and one)
        assert "held back" in status.error
        assert archive.location in status.error
        assert status.backlog
        Path(archive.location).unlink()
        status = at_rest(client)
    assert (status.rounds, status.archive_error, status.forgotten) == (1500, None, 0)
    assert sorted(map(int, archived_rounds(archive))) == list(range(status.archived))


@pytest.mark.parametrize("elsewhere", [True, False])
def test_a_worker_without_the_tasks_archive_stops_it(url, client, archive, tmp_path, elsewhere):
    create_task(client, "t", make_settings(**SMALL))
    with working(url, archive):
        send(url, 0, 600)
        at_rest(client)
    with working(url, Archive(str(tmp_path / "other")) if elsewhere else None):
        error = eventually(lambda: read_status(client, "t").error)
    assert ("is missing from" if elsewhere else ARCHIVE_VARIABLE) in error
    shutil.move(archive.location, tmp_path / "moved")
    with working(url, Archive(str(tmp_path / "moved"))):
        send(url, 0, 700)
    assert read_status(client, "t").rounds == 700


def test_after_redis_goes_back_in_time_no_row_is_in_two_files(url, client, archive):
    create_task(client, "t", make_settings(**SMALL))
    backups = []
    for stop in (600, 1500):
        with working(url, archive):
            send(url, 0, stop)
            at_rest(client)
        backups.append(dump_redis(client))
    client.flushall()
    load_redis(client, backups[0])
    with working(url, archive):
        send(url, 500, 1500)
        status = at_rest(client)
    assert sorted(map(int, archived_rounds(archive))) == list(range(status.archived))
    assert any("strays/" in name for name in archive.names())


def test_a_task_deleted_while_no_worker_ran_loses_its_archive_later(url, client, archive):
    for task in ("t", "kept"):
        create_task(client, task, make_settings(**SMALL))
    with working(url, archive):
        for task in ("t", "kept"):
            send(url, 0, 400, task)
            at_rest(client, task)
    kept = [name for name in archive.names() if name.startswith("kept/")]
    delete_task(client, "t")
    assert archive.names() != kept
    with working(url, archive):
        eventually(lambda: archive.names() == kept)


def test_status_says_while_there_is_no_archive(url, client, live, archive):
    create_task(client, "t", make_settings(**SMALL))
    with working(url):
        send(url, 0, 1200)
        send(url, 0, 1200)
    assert read_status(client, "t").rounds == 1200
    assert "NO ARCHIVE" in live("status", "t")
    with working(url, archive):
        send(url)
        assert at_rest(client).rounds == 1500
    assert "NO ARCHIVE" not in live("status", "t")


def test_a_task_lives_in_a_bucket(own_real_url, s3_location, archive, run, monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_URL", own_real_url)
    client, bucket = connect(own_real_url), Archive(s3_location)
    create_task(client, "t", make_settings(**SMALL))
    for start in (0, 100):  # The second worker knows the first one's rounds only from the bucket.
        with working(own_real_url, bucket):
            send(own_real_url, start, 1400 + start)
            status = at_rest(client)
    assert (status.rounds, status.repeats) == (1500, 2600)
    assert sorted(map(int, archived_rounds(bucket))) == list(range(status.archived))
    assert len(printed_forecasts(run, "t")) == 1501
    run("task", "delete", "t")
    assert bucket.names() == []
