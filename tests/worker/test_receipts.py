"""Receipts and notes: from a ledger, and through a worker."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from hedgerow import HedgerowError, InputError
from hedgerow.ledger.notes import recent_notes
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.blocks import pack, unpack
from hedgerow.schema.queries import RecentNotes, RoundReceipt
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from hedgerow_producer import NoAnswer, NoSuchTask, Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.queries import ask
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import run
from hedgerow_worker import queries
from hedgerow_worker.worker import Worker
from support.helpers import (
    BOTH,
    Bench,
    eventually,
    make_data,
    outcome,
    prediction,
    predictions,
    void,
    work_until_idle,
    xadd,
)
from support.random_logs import random_log, random_policy

KEYS = TaskKeys.of("t")


def receipt(bench, round, series=""):
    return receipt_of(bench.ledger, series, round)


def test_a_receipt_tells_a_rounds_whole_story_after_a_restart():
    bench, north = Bench(), {"series": "north"}
    bench.send(prediction("r", "a", 9, **north), prediction("r", "c", None, **north), at=1)
    assert not receipt(bench, "r", "north").horizons[0].forecast.final
    for at, event in enumerate(
        [
            predictions("r", BOTH, **north),
            prediction("r", "d", 7, **north),
            prediction("r", "d", ["high"], **north),
            outcome("r", 2, **north),
            outcome("r", 4, **north),
            outcome("r", 5, revise=True, **north),
            void("r", **north),
            outcome("r", 6, **north),
            prediction("r", "a", "another series'"),
        ],
        2,
    ):
        bench.send(event, at=at)
    bench.restart()
    found = receipt(bench, "r", "north")
    [blend] = found.horizons
    assert (found.settled, found.outcome, blend.forecast) == (True, 6, bench.finals[0])
    assert {
        name: (s.status, s.value, s.weight, s.contribution) for name, s in blend.experts.items()
    } == {
        "a": ("used", 1, 0.5, 0.5),
        "b": ("used", 3, 0.5, 1.5),
        "c": ("unusable", None, None, None),
    }
    assert [(n.kind, n.time_ms, n.values, n.outcome, n.earlier_outcome) for n in found.notes] == [
        ("replaced", 2, {"a": 9}, None, None),
        ("late", 3, {"d": 7}, None, None),
        ("rejected", 4, None, None, None),
        ("rejected", 6, None, 4, None),
        ("revised", 7, None, 5, 2),
        ("voided", 8, None, None, 5),
    ]
    assert "$.value" in found.notes[2].reason
    assert "high" in found.notes[2].event
    assert receipt(bench, "other", "north") is receipt(bench, "r", "south") is None


@pytest.mark.parametrize("seed", range(12))
def test_receipts_agree_with_what_was_published_and_reading_them_changes_nothing(seed):
    rng = random.Random(seed)
    options = {"max_open_rounds": rng.choice([3, 1000]), **random_policy(rng)}
    asked, quiet = Bench(**options), Bench(**options)
    for event, now in random_log(rng):
        quiet.add(event, at=now)
        asked.add(event, at=now)
        if rng.random() < 0.1:
            asked.commit()
            receipt(asked, event.get("round", "none"), event.get("series", ""))
    summary = asked.send()
    assert (summary, asked.finals) == (quiet.send(), quiet.finals)
    asked.restart()
    for (series, round, horizon), last in {
        (f.series, f.round, f.horizon): f for f in asked.forecasts
    }.items():
        found = receipt(asked, round, series)
        assert found == receipt(quiet, round, series)
        [blend] = [one for one in found.horizons if one.forecast.horizon == horizon]
        assert blend.forecast == last
        total = sum(share.contribution or 0 for share in blend.experts.values())
        assert total + last.correction == pytest.approx(last.value or 0)
    for kind in ("late", "unmatched", "rejected"):
        assert len(recent_notes(asked.ledger.store, kind, 1000)) == getattr(summary, kind) > 0


def test_classes_and_actions_are_shown_by_name():
    match = Bench(kind="probabilities")
    given = {"a": {"H": 0.5, "A": 0.5}, "b": {"H": 1.0, "A": 0.0}}
    match.send(
        predictions("m", given),
        outcome("m", "A"),
        outcome("m", "H"),
        predictions("m", {"c": given["a"]}),
    )
    found = receipt(match, "m")
    assert (found.outcome, found.notes[0].outcome, found.notes[1].values) == (
        "A",
        "H",
        {"c": given["a"]},
    )
    assert found.horizons[0].experts["a"].contribution == {"H": 0.25, "A": 0.25}

    hedge = Bench(kind="actions", experts=["x", "y"])
    hedge.send({"type": "choose", "round": "r"})
    assert receipt(hedge, "r").horizons[0].experts["x"].value is None
    hedge.send({"type": "losses", "round": "r", "values": {"x": 0.2, "y": 1}})
    found = receipt(hedge, "r")
    assert (found.settled, found.outcome, found.horizons[0].forecast) == (
        True,
        None,
        hedge.finals[0],
    )
    assert found.horizons[0].experts["x"].contribution == 0.1


def test_wild_and_backfilled_predictions_are_marked():
    bench = Bench(backfill=True)
    for number, (row, known) in enumerate(zip(*make_data(200, 3), strict=True)):
        bench.add(predictions(number, dict(zip("abc", row, strict=True))), outcome(number, known))
    bench.send(
        predictions("r", {"a": 10, "b": 10, "c": 1e9}), outcome("r", 10), prediction("r", "d", 9)
    )
    shares = receipt(bench, "r").horizons[0].experts
    assert [share.status for share in shares.values()] == ["used", "used", "wild", "backfilled"]


def test_a_blocks_round_has_its_predictions_and_weights_until_it_leaves_the_history():
    bench, (values, outcomes) = Bench(history_bytes=2**16), make_data(2000, 2)
    for block, _ in in_blocks(Table(["a", "b"], list(map(str, range(2000))), values, outcomes)):
        bench.ledger.add_block(unpack(pack(block)), 0, "1-0")
    bench.commit()
    [blend] = receipt(bench, "1900").horizons
    assert [share.value for share in blend.experts.values()] == values[1900].tolist()
    blended = sum(share.contribution for share in blend.experts.values())
    assert blended + blend.forecast.correction == pytest.approx(blend.forecast.value)
    assert blend.forecast.value == bench.finals[1900].value
    assert receipt(bench, "0") is None


@pytest.mark.parametrize(
    "useless", [lambda n: prediction("open", "a", n), lambda n: prediction(n, "a", "text")]
)
def test_a_flood_of_notes_does_not_push_rounds_out_of_the_history(useless):
    bench = Bench(history_bytes=2**14)
    bench.send(predictions("r", BOTH), outcome("r", 1), *map(useless, range(2000)))
    found = receipt(bench, "r")
    assert (found.outcome, found.notes_skipped > 1900) == (1, True)
    for number in range(30):
        bench.add(predictions(f"new{number}", BOTH), outcome(f"new{number}", 1))
    bench.send(prediction("new29", "c", 5))
    assert [note.kind for note in receipt(bench, "new29").notes] == ["late"]


def test_a_question_is_no_event(url, client, worker):
    with Producer("t", url) as producer:
        producer.predict("r", "a", 1, series=7)
        assert producer.receipt("r", series=7, timeout=60).horizons[0].forecast.value == 1
        before = read_status(client, "t"), client.hgetall(KEYS.task), client.hgetall(KEYS.state)
        client.xadd(KEYS.questions, {"question": "rubbish", "after": "rubbish"})
        assert producer.receipt("r") is None
        with pytest.raises(InputError, match="NUL"):
            producer.receipt("r\0", series=7)
    assert (
        read_status(client, "t"),
        client.hgetall(KEYS.task),
        client.hgetall(KEYS.state),
    ) == before
    assert client.xlen(KEYS.questions) == 0
    assert all(client.ttl(key) > 0 for key in client.keys(KEYS.answer("*")))


def test_a_question_waits_for_the_events_before_it(url, client, worker, monkeypatch):
    monkeypatch.setattr(queries, "_BACKLOG_WAIT_SECONDS", 60)
    with Producer("t", url) as producer:
        producer.send_block(range(30_000), "abcdefghij", *make_data(30_000, 10))
    assert run(ask(client, "t", RoundReceipt("29999"), 60)).settled


def test_a_question_that_cannot_be_answered_says_why_and_stops_nothing(
    client, request, monkeypatch
):
    question = RecentNotes("unmatched")
    with pytest.raises(NoSuchTask):
        run(ask(client, "t", question, 0.01))
    create_task(client, "t", make_settings())
    with pytest.raises(NoAnswer, match="worker"):
        run(ask(client, "t", question, 0.01))
    request.getfixturevalue("worker")
    xadd(client, "t", outcome("r", 1))
    monkeypatch.setattr(queries, "receipt_of", lambda *_: 1 / 0)
    with pytest.raises(HedgerowError, match="division"):
        run(ask(client, "t", RoundReceipt("r"), 60))
    assert [note.outcome for note in run(ask(client, "t", question, 60))] == [1]


def test_only_the_owner_answers(client):
    create_task(client, "t", make_settings())
    old = Worker(client)
    old.rebalance()
    client.delete(KEYS.lease)
    Worker(client).rebalance()
    client.xadd(KEYS.questions, {"asker": "x", "question": "{}"})
    old.work(0)
    assert (old.leases.held, client.xlen(KEYS.questions)) == ({}, 1)


def test_a_full_redis_still_answers(own_real_url):
    client, worker = connect(own_real_url), Worker(connect(own_real_url))
    create_task(client, "t", make_settings())
    xadd(client, "t", outcome("r", 1))
    client.config_set("maxmemory", 1)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(run, ask(client, "t", RoundReceipt("r"), 10))
        eventually(lambda: work_until_idle(worker) or asking.done())
    assert asking.result().outcome == 1
