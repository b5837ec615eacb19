import msgspec
import numpy as np
import pytest

from hedgerow.errors import StateError
from hedgerow.ledger.producers import Producers
from hedgerow.schema import limits
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from support.helpers import BOTH, Bench, make_data, outcome, predictions


def send_rows(bench, rounds, series=None, settled=True):
    values, outcomes = make_data(len(rounds), 2)
    known = outcomes if settled else np.full(len(rounds), np.nan)
    for block, _ in in_blocks(Table(["a", "b"], list(map(str, rounds)), values, known, series)):
        bench.ledger.add_block(block, 0, "")
    return bench.commit()


def test_a_commit_follows_the_batch_not_the_task():
    small, large = Bench(), Bench()
    for bench, count in ((small, 10), (large, 100_000)):
        series = [f"s{number}" for number in range(count)]
        send_rows(bench, [0] * count, series)
        send_rows(bench, [1] * count, series, settled=False)
        bench.add(outcome(1, 1, series="s3"), predictions(2, BOTH, series="s3"))
    assert large.commit() < 1.1 * small.commit() < 8800


def test_what_is_stored_and_held_levels_off():
    rng = np.random.default_rng(0)
    bench = Bench(archived=True, history_bytes=100_000, rule="mlpol")
    sizes = []
    for step in range(900):
        series = [f"s{number}" for number in rng.choice(500, 40, replace=False)]
        send_rows(bench, [step] * 40, series)
        history = bench.ledger.store.history.history
        sizes.append((sum(map(len, bench.parts.values())), len(history.words), len(history.slots)))
    assert (np.max(sizes[600:], axis=0) <= 1.1 * np.max(sizes[300:600], axis=0)).all()
    # The history, a chunk of it that is partly forgotten, and five copies of each row.
    assert sizes[-1][0] < 100_000 + 2**16 + 5 * (512 * 360 + 17 * 600)
    before = bench.ledger.summary()
    bench.restart()
    assert bench.ledger.summary() == before


def test_with_no_archive_a_forgotten_round_keeps_sixteen_bytes():
    bench = Bench(history_bytes=100_000, rule="mlpol")
    for start in range(0, 5000, 500):
        send_rows(bench, range(start, start + 500))
    kept = [len(part) for name, part in bench.parts.items() if name.startswith("forgotten")]
    assert sum(kept) == 16 * bench.ledger.summary().forgotten + 8 * len(kept) > 60_000
    assert sum(len(part) for name, part in bench.parts.items() if "history" in name) < 100_000


def test_a_slow_feed_is_stored_in_few_parts_and_recognised_after_a_restart():
    bench = Bench()
    for number in range(2500):
        bench.add(predictions(number, BOTH), outcome(number, 1))
        bench.commit()
    assert len(bench.parts) < 1100
    bench.restart()
    summary = bench.send(*(outcome(number, 1) for number in range(2500)))
    assert (summary.rounds, summary.repeats, summary.unmatched) == (2500, 2500, 0)


def test_a_later_format_is_refused():
    bench = Bench()
    bench.send(predictions("r", BOTH))
    bench.parts["head"] = msgspec.msgpack.encode({"format": 99})
    with pytest.raises(StateError, match="format 99"):
        bench.restart()


@pytest.mark.parametrize("group", ["head", "history", "names", "learners", "open"])
def test_a_missing_part_is_noticed(group):
    bench = Bench()
    bench.send(predictions("r", BOTH), outcome("r", 1), predictions("open", BOTH))
    bench.parts = {name: part for name, part in bench.parts.items() if not name.startswith(group)}
    with pytest.raises(StateError):
        bench.restart()


def test_the_longest_silent_producer_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(limits, "PRODUCERS", 2)
    first, second = Producers(), Producers()
    for name, seq in (("a", 1), ("b", 1), ("a", 2)):
        first.record(name, seq)
    second.restore(first.changes())
    second.record("c", 1)
    assert [second.has_seen(name, 1) for name in "abc"] == [True, False, True]
    assert not second.has_seen("a", 3)
    assert second.changes()["b"] is None


def test_a_state_opens_whole_even_if_it_has_outgrown_table_bytes():
    bench, series = Bench(), [f"s{number}" for number in range(50)]
    send_rows(bench, [0] * 50, series)
    before = bench.ledger.summary()
    bench.settings = make_settings(table_bytes=4096)
    bench.restart()
    assert bench.ledger.summary() == before
    after = bench.send(predictions(1, BOTH, series="s7"), predictions(1, BOTH, series="new"))
    assert (after.open_rounds, after.rejected) == (1, 1)
