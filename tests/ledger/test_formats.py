"""Every released format must still open whole, and go on learning."""

import gzip
import json

import msgspec
import polars as pl
import pytest

from hedgerow import Mixture
from hedgerow.errors import InputError
from hedgerow.ledger import checkpoint
from hedgerow.ledger.archive.life import life
from hedgerow.ledger.history import segments
from hedgerow.ledger.latest_forecasts import latest_forecasts
from hedgerow.ledger.migration import format_1
from hedgerow.ledger.rebuild import relearn
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.rules.custom_loss import split_loss
from hedgerow.schema.arrays import float_fields
from hedgerow.schema.context import TIME
from hedgerow.schema.forecasts import decode_entry
from hedgerow.schema.rule_catalog import KINDS
from hedgerow.schema.settings import make_settings
from hedgerow.storage import row_table
from hedgerow.storage.envelope import FORMAT, format_of
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.archive import Archive
from hedgerow_producer.tasks import list_tasks, task_settings
from hedgerow_producer.transport.keys import ARCHIVE, TaskKeys
from hedgerow_worker.commit import read_parts
from hedgerow_worker.worker import Worker
from support import exported
from support.helpers import ROOT, eventually, work_until_idle, working
from support.stored import contents_of, forecasts_after, go_on, load_redis, results_of, scores_of

FIXTURES = ROOT / "tests" / "fixtures"
_COUNTS = ("rounds", "open_rounds", "late", "rejected", "repeats", "revised")


def unzipped(path):
    return gzip.decompress(path.read_bytes())


def unpacked(path):
    return msgspec.msgpack.decode(unzipped(path))


LEDGERS = {
    f"{path.name.partition('.')[0]}: {name}": ledger
    for path in sorted(FIXTURES.glob("ledgers-*"))
    for name, ledger in unpacked(path).items()
}


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def close_to(value):
    if isinstance(value, dict):
        return {name: close_to(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(close_to, value))
    return pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value


def relearns(name, settings):
    """Of a fixture whose name has its format."""
    return "-1" in name and settings.rule == "auto"


def goes_on_otherwise(name, settings):
    """These fixtures have sleepers, with whom `ewa` now tunes its rate in another way."""
    return relearns(name, settings) or (
        "-1" in name and settings.rule == "ewa" and not settings.eta
    )


def check(found, expected, relearnt, *also):
    """After relearning only the counts, and what is named, must be as they were."""
    names = [*_COUNTS, *also] if relearnt else expected
    assert {name: found[name] for name in names} == close_to({n: expected[n] for n in names})


def unused_keys(client, keys):
    apart = [name.decode() for name, part in client.hgetall(keys.state).items() if not part]
    return {key.decode() for key in client.keys(keys.large_part("*"))} - {
        *map(keys.large_part, apart)
    }


def test_tasks_in_redis(client, folder, expected):
    load_redis(client, unpacked(folder / "redis.msgpack.gz"))
    tasks = {task: task_settings(client, task) for task in list_tasks(client)}
    assert {each.kind for each in tasks.values()} == set(KINDS)
    for task, settings in tasks.items():
        ledger = checkpoint.restore(settings, read_parts(client, TaskKeys.of(task)))
        for summary in (read_status(client, task), ledger.summary()):
            relearnt = relearns(folder.name, settings)
            check(scores_of(summary), expected[task]["saved"], relearnt, "loss", "regret")
    unused = {task: unused_keys(client, TaskKeys.of(task)) for task in tasks}
    work_until_idle(Worker(client))
    for task, settings in tasks.items():
        later = expected[task]["later"]
        check(results_of(client, task), later, goes_on_otherwise(folder.name, settings))
        parts = read_parts(client, keys := TaskKeys.of(task))
        assert format_of(parts["head"]) == FORMAT
        reopened = checkpoint.restore(settings, parts).summary()
        assert scores_of(reopened) == scores_of(read_status(client, task))
        assert unused_keys(client, keys) <= unused[task]


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_mixture(folder, expected, kind, tmp_path):
    Mixture.load(folder / f"{kind}.mixture").save(tmp_path / "again")
    mix = Mixture.load(tmp_path / "again")
    relearnt = relearns(folder.name, mix.settings)
    check(scores_of(mix.summary()), expected[kind]["saved"], relearnt, "loss", "regret")
    forecasts = go_on(mix, range(30, 34))
    later = {"forecasts": forecasts, **scores_of(mix.summary())}
    check(later, expected[kind]["later"], relearnt)

    always_new = Mixture(**msgspec.structs.asdict(mix.settings))
    go_on(always_new, range(30))
    assert forecasts == close_to(go_on(always_new, range(30, 34)))


def test_an_export(url, client, live, folder, tmp_path):
    """That of format 2 has partitions, archived rounds, dropped experts and parked series."""
    (path := tmp_path / "t.hedgerow").write_bytes(unzipped(folder / "task.hedgerow.gz"))
    with working(url, Archive(str(tmp_path))):
        eventually(lambda: client.exists(ARCHIVE))
        live("task", "import", path)
        found = exported.read_and_go_on(url, live)
    assert found == close_to(json.loads(unzipped(folder / "task.json.gz")))


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_ledgers_are_whole_before_and_after_they_are_saved_again(format, monkeypatch):
    monkeypatch.setattr(segments, "_MOST_CHUNK_WORDS", 100)
    monkeypatch.setattr(row_table, "_SEGMENT_BYTES", 1000)
    monkeypatch.setattr(relearn, "_MOST_BYTES", 0)  # No task may be too large to open.
    names = [name for name in LEDGERS if name.startswith(f"ledgers-{format}:")]
    assert names
    for name in names:
        check_ledger(name, LEDGERS[name])


def check_ledger(name, stored):
    settings, parts = make_settings(**stored["settings"]), dict(stored["parts"])
    ledger = checkpoint.restore(settings, parts)
    assert contents_of(ledger) == close_to(stored["contents"])
    assert ledger.store.counts["rebuilds"] == ("rebuilt" in name)

    checkpoint.merge(parts, checkpoint.changes(ledger))
    ledger = checkpoint.restore(settings, parts)
    assert contents_of(ledger) == close_to(stored["contents"])
    forecasts = forecasts_after(ledger, stored["entries"])
    if settings.rule == "ewa" and settings.forget == 1:
        summary = ledger.summary()
        assert 0 <= summary.regret_bound >= summary.regret
    if goes_on_otherwise(name, settings):
        assert [round for round, *_ in forecasts] == [round for round, *_ in stored["forecasts"]]
    else:
        assert forecasts == close_to(stored["forecasts"])


def test_a_migrated_bound_is_the_one_that_the_task_would_have_had():
    migrated = Mixture.load(FIXTURES / "format-1" / "actions.mixture")
    new = Mixture(**msgspec.structs.asdict(migrated.settings))
    go_on(new, range(30))
    assert migrated.summary().bound_terms.changes == 0
    assert migrated.summary().regret_bound == pytest.approx(new.summary().regret_bound)


def test_auto_relearns_under_a_loss_of_your_own():
    stored = LEDGERS["ledgers-1: auto"]
    settings = msgspec.structs.replace(make_settings(**stored["settings"]), loss="custom")
    _, own = split_loss((lambda z, y: (z - y) ** 2, lambda z, y: 2 * (z - y)))
    assert checkpoint.restore(settings, stored["parts"], own).store.learners.totals["learnt"]


def test_each_series_and_horizon_gains_its_latest_forecast():
    stored = LEDGERS["ledgers-1: auto"]
    store = checkpoint.restore(make_settings(**stored["settings"]), stored["parts"]).store
    issued = pl.concat(life(store)).select("series", "horizon", "round").rows()
    last = {(series, horizon): round for series, horizon, round in issued}
    found = [one for series in store.symbols.series for one in latest_forecasts(store, series)]
    assert {(one.series, one.horizon): one.round for one in found} == last != {}


def test_no_chunk_of_history_takes_an_old_one_s_name():
    stored = LEDGERS["ledgers-1: auto"]
    ledger = checkpoint.restore(make_settings(**stored["settings"]), stored["parts"])
    changes = checkpoint.changes(ledger)
    assert {changes[name] for name in stored["parts"] if name.startswith("history")} == {None}


def test_open_rounds_and_their_shadows_gain_their_times():
    stored = LEDGERS["ledgers-1: ewa, rebuilt"]
    state = checkpoint.restore(make_settings(**stored["settings"]), stored["parts"]).store.state
    [row] = state.open.rows[state.open.rounds.context[:, TIME] == 16091]
    assert state.shadows.rounds.context[row["shadow"] - 1, TIME] == 16091


def test_fields_are_matched_by_name(monkeypatch):
    """As if format 1 had had its first two sums the other way round, and one since dropped."""
    stored = LEDGERS["ledgers-1: ewa, rebuilt"]

    def points():
        ledger = checkpoint.restore(make_settings(**stored["settings"]), stored["parts"])
        return ledger.store.state.learning.timeline.points

    before, names = points(), ("loss", "rounds", "dropped", *format_1.POINT.names[3:])
    monkeypatch.setattr(format_1, "POINT", float_fields(*names))
    after = points()
    assert after["loss"].tolist() == before["rounds"].tolist()
    assert before["mean_loss"].any()
    assert not after["mean_loss"].any()


def test_published_blocks_read_as_they_did():
    blocks = [block for stored in LEDGERS.values() for block in stored["blocks"]]
    assert any("upper" in forecast for _, forecasts in blocks for forecast in forecasts)
    for payload, forecasts in blocks:
        assert msgspec.to_builtins(list(decode_entry({b"block": payload}))) == forecasts


def test_a_rebuild_by_an_earlier_version_is_refused():
    stored = LEDGERS["ledgers-1: auto"]
    ledger = checkpoint.restore(make_settings(**stored["settings"]), stored["parts"])
    with pytest.raises(InputError, match=r"earlier version.*run it again"):
        swap_in(ledger, stored["rebuild"])
