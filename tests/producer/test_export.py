"""`task export` and `task import`."""

import csv
import io
import threading

import pytest
from typer.testing import CliRunner

from hedgerow.backtest.engine import replay_table
from hedgerow.errors import InputError
from hedgerow.ledger.task_file import read_task_file
from hedgerow.schema.settings import make_settings
from hedgerow.tables import read_table, settings_for
from hedgerow_console.cli import app
from hedgerow_producer import Producer
from hedgerow_producer.admin.export import export_task, import_task
from hedgerow_producer.admin.snapshots import SnapshotReader
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.jobs.sources import ledger_of
from hedgerow_worker.worker import Worker
from support.helpers import Bench, final_forecasts, make_data, work_until_idle, xadd
from support.lives import corrected, make_life

KEYS = TaskKeys.of("t")


def hedgerow(url, *arguments):
    return CliRunner().invoke(app, ["--redis", url, *map(str, arguments)], catch_exceptions=False)


def test_a_task_goes_on_identically_on_another_redis(client, url, own_real_url, tmp_path):
    life, other, worker = make_life("point", seed=4), connect(own_real_url), Worker(client)
    create_task(client, "t", make_settings(deadline=3600))
    future = 1000 * client.time()[0] + 10**6  # As if the other server's clock were behind.
    client.xadd(KEYS.events, {"json": "[]"}, future)
    xadd(client, "t", *life[:500], producer="p", seq=1)
    work_until_idle(worker)
    issued = len(final_forecasts(client, "t"))
    xadd(client, "t", *life[500:600])
    client.hset(KEYS.task, "feed:abc", "bookmark")

    hedgerow(url, "task", "export", "t", tmp_path / "t.hedgerow")
    hedgerow(own_real_url, "task", "import", tmp_path / "t.hedgerow")
    assert read_status(other, "t").backlog == 1
    for each, its_worker in ((client, worker), (other, Worker(other))):
        xadd(each, "t", *life[:500], producer="p", seq=1)
        xadd(each, "t", *life[600:])
        work_until_idle(its_worker)
    here, there = read_status(client, "t"), read_status(other, "t")
    here.worker, here.redis_warning = there.worker, there.redis_warning
    assert here == there
    assert final_forecasts(other, "t") == final_forecasts(client, "t")[issued:]
    assert other.hget(KEYS.task, "feed:abc") == b"bookmark"
    assert all(other.ttl(key) == -1 for key in (KEYS.task, KEYS.state, KEYS.events))


def test_snapshots_are_whole_while_a_worker_commits_and_trims(client, url, worker):
    create_task(client, "t", make_settings(history_bytes=2**19))
    values, outcomes = make_data(1000, 10)

    def feed():
        with Producer("t", url) as producer:
            for number in range(30):
                size = (1000, 150)[number % 2]
                rounds = [f"{number}-{row}" for row in range(size)]
                producer.send_block(rounds, list("abcdefghij"), values[:size], outcomes[:size])
                producer.flush()

    feeder = threading.Thread(target=feed)
    feeder.start()
    snapshots, rounds = SnapshotReader(client, "t"), 0
    while rounds < 15 * 1150:
        snapshot = snapshots.take(with_backlog=True)
        rounds = ledger_of(snapshot, None).summary().rounds
        consumed = int(snapshot.fields[b"consumed"])
        assert rounds == consumed // 2 * 1150 + consumed % 2 * 1000
        numbers = [int(fields[b"seq"]) for _, fields in snapshot.backlog]
        assert numbers == list(range(consumed + 1, consumed + 1 + len(numbers)))
    feeder.join()


def test_a_bad_file_or_a_taken_name_changes_nothing(client, url, tmp_path):
    create_task(client, "t", make_settings())
    xadd(client, "t", *make_life("point", seed=4)[:99])
    work_until_idle(Worker(client))
    content = export_task(client, "t", file := io.BytesIO())
    whole, keys = file.getvalue(), set(client.keys("*{*")) - {KEYS.lease.encode()}
    client.hdel(KEYS.state, "head")
    export_task(client, "t", headless := io.BytesIO())
    for data, reason in {
        whole[:-1]: "cut short",
        whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]: "damaged",
        whole.replace(b"format 2", b"format 3", 1): "format 3",
        headless.getvalue(): "damaged",
        b"round,outcome\n": "not a whole task",
    }.items():
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(InputError, match=reason):
            hedgerow(url, "task", "import", tmp_path / "bad", "--name=new")
    with pytest.raises(InputError, match="already exists"):
        import_task(client, "t", content, io.BytesIO())
    assert set(client.keys("*{*")) - {KEYS.lease.encode()} == keys
    import_task(client, "new", read_task_file(rest := io.BytesIO(whole)), rest)
    assert read_status(client, "new").weights == read_status(client, "t").weights


@pytest.mark.parametrize("kind", ["point", "probabilities", "quantiles", "actions"])
def test_replay_reads_the_exported_history(own_real_url, tmp_path, kind):
    client, life = connect(own_real_url), make_life(kind, seed=5, rounds=30)[:-9]
    create_task(client, "t", make_settings(kind=kind))
    xadd(client, "t", *life)
    work_until_idle(Worker(client))
    options = {"kind": kind, "rule": "mlpol"}
    expected = Bench(**options).send(*corrected(life))
    for name in ("t.parquet", "t.csv"):
        hedgerow(own_real_url, "task", "export", "t", tmp_path / name)
        table = read_table([tmp_path / name], None, options).table
        result = replay_table(table, settings_for(table, options))
        assert (result.rounds, result.loss) == (expected.rounds, pytest.approx(expected.loss))
        assert set(table.experts) <= set(expected.experts)  # An action may have had no loss.
        assert set(table.series or ()) == {event.get("series") for event in life} - {None}
    cells = {
        cell for line in csv.reader((tmp_path / name).read_text().splitlines()) for cell in line
    }
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)
