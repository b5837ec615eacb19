"""A task whose history is tiny, against one that keeps everything in memory."""

import json
import random
from io import BytesIO

import msgspec
import numpy as np
import polars as pl
import pytest

from faults.workload import as_entry, random_batch, random_settings
from hedgerow import Mixture
from hedgerow.errors import StateError
from hedgerow.ledger import checkpoint
from hedgerow.ledger.archive.index import FileIndex
from hedgerow.ledger.archive.life import life
from hedgerow.ledger.archive.past_forecasts import past_forecasts
from hedgerow.ledger.archive.sealed import LONGEST_MS
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.rule_catalog import KINDS
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.table import Table
from hedgerow.views.task import Viewer
from hedgerow_worker.entries import apply_entry
from support.helpers import BOTH, Bench, make_data, outcome, prediction, predictions, void
from support.stored import contents_of


def results(bench):
    summary = msgspec.structs.replace(bench.send(), archived=0, notices=[])
    return json.loads(msgspec.json.encode([summary, bench.finals]))


def readings(bench):
    """Rounds that were issued between the same two outcomes may come in either order."""
    contents = contents_of(bench.ledger)
    return sorted(map(str, contents["receipts"])), sorted(
        map(str, zip(*contents["order"], strict=True))
    )


def charted(bench, key):
    one = Viewer(bench.ledger).track(*key, 100)
    columns = one.rounds, one.states, *one.forecasts, one.lower, one.upper, one.outcomes
    return sorted(map(str, zip(*columns, strict=True)))


def rows_in(bench, kind="rounds"):
    files = (content for name, content in bench.archive.items() if name.startswith(kind))
    return pl.concat(pl.read_parquet(BytesIO(content)) for content in files)


def feed(bench, rounds, values, outcomes):
    for block, _ in in_blocks(Table(["a", "b"], list(map(str, rounds)), values, outcomes)):
        bench.ledger.add_block(block, 1000, "1-0")
    return bench.send()


def lived_twice(seed, length=40):
    rng, kind = random.Random(seed), KINDS[seed % len(KINDS)]
    options = msgspec.structs.asdict(random_settings(rng, kind))
    options = {name: value for name, value in options.items() if value not in (None, ())}
    options["max_open_rounds"] = rng.choice([2, 1000])
    whole = Bench(**options)
    small = Bench(archived=True, **options | {"history_bytes": rng.choice([2**14, 2**15])})
    for number in range(length):
        # Any round so far may be the subject, however long ago it was sealed.
        batch = random_batch(rng, kind, rng.choice([number // 2, rng.randint(0, number // 2)]), 5)
        field, payload = as_entry(batch)
        for bench in (whole, small):
            apply_entry(bench.ledger, b"%d-0" % (1 + 40 * number), {field.encode(): payload})
        if rng.random() < 0.3:
            small.commit()
            if rng.random() < 0.4:
                small.restart()
    return whole, small


@pytest.mark.parametrize("seed", range(24))
def test_an_archived_round_acts_and_reads_as_it_would_have_in_memory(seed):
    whole, small = lived_twice(seed)
    assert results(small) == results(whole)
    assert [each.reason for each in small.rejections] == [each.reason for each in whole.rejections]
    assert small.ledger.summary().archived > 10
    assert readings(small) == readings(whole)
    for key in whole.ledger.store.symbols.keys[1:]:
        assert charted(small, key) == charted(whole, key)

    def shown(value):  # The history gives a class that joined later a probability of 0.
        return str({"new": 0.0} | value if isinstance(value, dict) else value)

    def named(forecasts):
        return sorted((one.series, one.horizon, one.round, shown(one.value)) for one in forecasts)

    stored = checkpoint.restore_past(small.settings, small.parts, small.archive)
    past = [one for some in past_forecasts(stored) for one in some]
    assert past == [one for some in past_forecasts(small.ledger.store) for one in some]
    assert named(past) == named(small.finals)
    first = rows_in(small).filter(~pl.col("revision"))
    assert len(first) == first.n_unique(["series", "horizon", "round"]) == small.send().archived


@pytest.mark.parametrize("seed", range(12))
def test_a_rebuild_learns_from_the_archive_too(seed):
    summaries = []
    for bench in lived_twice(seed):
        bench.commit()
        loss = {"point": {"loss": "absolute"}, "probabilities": {"loss": "log"}}
        rule = "tsallis" if bench.settings.is_bandit else "ewa"
        changes = {"rule": rule} | loss.get(bench.settings.kind, {})
        store = bench.ledger.store
        swap_in(bench.ledger, Relearner(store, changed_settings(bench.settings, changes)).pack())
        summaries.append(bench.ledger.summary())
    whole, small = summaries
    assert small.weights == pytest.approx(whole.weights, abs=1e-12)
    assert (small.rounds, small.loss) == (whole.rounds, pytest.approx(whole.loss))


@pytest.mark.parametrize("archived", [True, False])
@pytest.mark.parametrize("ordered", [True, False])
def test_an_export_that_has_moved_on_by_a_row_adds_one_round(archived, ordered):
    bench, (values, outcomes) = Bench(archived=archived, history_bytes=2**17), make_data(9001, 2)
    ids = np.arange(9001) if ordered else np.random.default_rng(0).permutation(9001)
    assert feed(bench, ids[:-1], values[:-1], outcomes[:-1]).rounds == 9000
    bench.restart()
    summary = feed(bench, ids[1:], values[1:], outcomes[1:])
    assert (summary.rounds + summary.left_out, summary.rejected, summary.late) == (9001, 0, 0)
    assert len(bench.finals) == 9001
    assert (summary.archived if archived else summary.forgotten) > 8000


def waiting_then_settled(**options):
    bench = Bench(max_open_rounds=100, history_bytes=2**16, **options)
    bench.send(*(predictions(number, BOTH) for number in range(2000)))
    return bench, bench.send(*(outcome(number, 2.5) for number in range(2000)))


def test_every_late_outcome_is_scored_from_the_archive():
    _, summary = waiting_then_settled(archived=True)
    assert (summary.rounds, summary.unmatched, summary.rejected) == (2000, 0, 0)


def test_with_no_archive_an_outcome_that_is_too_late_is_rejected_and_pushes_out_nothing():
    bench, summary = waiting_then_settled()
    assert summary.rounds > 100
    assert (summary.rounds + summary.rejected, summary.unmatched) == (2000, 0)
    assert "HEDGEROW_ARCHIVE" in bench.rejections[0].reason


def test_a_forgotten_round_is_never_learnt_again():
    bench = Bench(history_bytes=2048)
    for number in range(60):
        bench.add(predictions(number, BOTH), outcome(number, 2), *[void(3)] * (number == 3))
    before = bench.send()
    bench.restart()
    again = predictions(0, BOTH), outcome(0, 2), prediction(1, "a", 7)
    changes = (
        outcome(0, 5),
        outcome(1, 5, revise=True),
        void(2),
        predictions(3, BOTH),
        outcome(3, 2),
    )
    after = bench.send(*again, *changes)
    assert (after.rounds, after.loss, after.weights) == (before.rounds, before.loss, before.weights)
    assert (after.repeats, after.rejected, after.open_rounds) == (3, 5, 0)


def test_a_row_has_what_the_manual_says():
    bench = Bench(archived=True, rule="ewa", eta=1)
    keys = {"series": "north", "horizon": "2"}
    bench.send(predictions("r", BOTH, context={"temp": 21.5, "sky": "clear"}, **keys), at=1000)
    bench.send(outcome("r", 1, series="north"), at=2000)
    bench.send(outcome("r", 3, series="north", revise=True), at=3000)
    assert not bench.archive
    bench.send(predictions("s", BOTH), at=2000 + LONGEST_MS)
    first, second = rows_in(bench).with_columns(pl.col(pl.Datetime).dt.epoch("ms")).to_dicts()
    code = receipt_of(bench.ledger, "north", "r").horizons[0].context["sky"]
    expected = {
        **keys,
        "round": "r",
        "forecast": 2.0,
        "outcome": 1.0,
        "experts": [
            {"name": name, "prediction": value, "weight": 0.5, "wild": False, "role": "active"}
            for name, value in BOTH.items()
        ],
        "context": [
            {"name": "temp", "number": 21.5, "category": None},
            {"name": "sky", "number": None, "category": int(code[1:], 16)},
        ],
        "issued_at": 1000,
        "settled_at": 2000,
        "recorded_at": 2000,
        "revision": False,
    }
    assert {name: first[name] for name in expected} == expected
    changed = {name: value for name, value in second.items() if value != first[name]}
    assert changed.pop("position") > first["position"]
    assert changed == {"outcome": 3.0, "recorded_at": 3000, "revision": True}
    [note] = rows_in(bench, "notes").filter(kind="revised")["note"]
    assert json.loads(note)["earlier_outcome"] == 1.0


def test_rounds_stay_in_the_state_until_their_file_is_stored():
    bench, (values, outcomes) = Bench(archived=True, history_bytes=2**14), make_data(400, 2)
    bench.archive.take_from = lambda _: None
    feed(bench, range(400), values, outcomes)
    names = [upload.name for upload in bench.ledger.store.uploads()]
    bench.restart()
    assert [upload.name for upload in bench.ledger.store.uploads()] == names
    assert bench.ledger.store.sealed.is_full
    assert bench.send(outcome(0, outcomes[0])).repeats == 1
    held = sum(len(part) for name, part in bench.parts.items() if name.startswith("history"))
    del bench.archive.take_from
    assert bench.send().archived > 370
    left = sum(len(part) for name, part in bench.parts.items() if name.startswith("history"))
    assert left < 2**13 < 2**15 < held


def test_a_task_that_gains_an_archive_moves_what_it_holds_there():
    bench, (values, outcomes) = Bench(history_bytes=2**17), make_data(400, 2)
    assert feed(bench, range(400), values, outcomes).forgotten == 0
    bench.archive = Bench(archived=True).archive
    bench.restart()
    bench.ledger.store.sealed.tidy(0)
    assert bench.send().archived == sum(rows_in(bench)["forecast"].is_not_null()) > 0


def test_a_missing_or_damaged_archive_is_named():
    bench, (values, outcomes) = Bench(archived=True, history_bytes=2**14), make_data(400, 2)
    feed(bench, range(400), values, outcomes)
    with pytest.raises(StateError, match="HEDGEROW_ARCHIVE"):
        receipt_of(checkpoint.restore(bench.settings, bench.parts), "", "0")
    bench.archive.update({name: b"junk" for name in bench.archive if name.endswith("parquet")})
    with pytest.raises(StateError, match="parquet in the archive is damaged"):
        bench.send(outcome(0, 1))


def test_a_rebuild_reads_the_same_windows_whichever_files_are_written_yet():
    bench = Bench(archived=True, history_bytes=2**14)
    for number in range(60):
        bench.add(predictions(number, BOTH), outcome(number, 1))
        bench.ledger.run_queue()
        if number % 7 == 0:
            bench.ledger.store.seal()  # So that a file has several pieces.
    before = [window["round"].to_list() for window in life(bench.ledger.store)]
    bench.commit()
    assert len(bench.ledger.store.sealed.files) > 1
    assert [window["round"].to_list() for window in life(bench.ledger.store)] == before


def test_every_limit_changes_at_once():
    bench = Bench(archived=True, max_series=1, max_experts=2)
    assert bench.send(predictions(0, BOTH), predictions(0, BOTH, series="b")).rejected == 1
    changes = {"max_series": 2, "max_experts": 3, "max_open_rounds": 2, "history_bytes": 1024}
    bench.set(**changes)
    events = predictions(0, BOTH, series="b"), predictions(1, {"c": 1}), outcome(0, 1)
    summary = bench.send(*events, outcome(0, 1))
    assert (summary.rejected, summary.expired, summary.rounds, summary.archived) == (1, 1, 1, 1)
    bench.set(max_open_rounds=1)
    assert bench.send().open_rounds == 1


def test_a_mixture_finds_its_sealed_rounds():
    mix, whole = Mixture(history_bytes=2**18), Mixture()
    for number in np.random.default_rng(0).permutation(900).tolist():
        for each in (mix, whole):
            each.predict(BOTH, round=number)
            each.update(number % 3, round=number)
    for each in (mix, whole):
        each.update(9.0, round=5, revise=True)
    assert len(mix._store.sealed.sieve.words)
    assert mix.summary() == whole.summary()


def test_the_index_finds_every_row_however_files_are_grouped():
    rng = np.random.default_rng(0)
    files = [rng.integers(0, 300, rng.integers(0, 20)) for _ in range(150)]
    index = FileIndex(files.__getitem__)
    for count in range(10, 151, 7):
        wanted, candidates = np.unique(rng.integers(0, 300, 5)), rng.random(count) < rng.random()
        found = index.find(wanted, candidates)
        for number in np.flatnonzero(candidates):
            expected = np.flatnonzero(np.isin(files[number], wanted)).tolist()
            assert list(found.get(number, ())) == expected
    assert any(len(group) == 64 for group in index._groups)
