"""One moment is one round, however it is spelt. Other ids stay text."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from hedgerow import Mixture, replay
from hedgerow.backtest.from_history import history_table
from hedgerow.ledger.receipts import receipt_of
from hedgerow.ledger.round_hash import identify
from hedgerow.tables.parse.dates import moments
from hedgerow_producer import Producer
from support.helpers import ROOT, Bench, make_data, outcome, predictions, void

BOTH = {"a": 1.0, "b": 3.0}
SAME = [
    ("2008-07-01", "2008-07-01T00:00:00"),
    ("2008-07-01T00", "2008-07-01 00:00"),
    ("2008-07-01T02:00:00+02:00", "2008-07-01T00:00:00Z"),
    ("2008-06-30 19:00:00.000-0500", "2008-07-01T05:30+05:30"),
    ("2008-07-01T00:00:00.5", "2008-07-01 00:00:00.500000000 +00"),
]
DIFFERENT = [
    ("06", "6"),
    ("20080701", "2008-07-01"),
    ("2008-07", "2008-07-01"),
    ("2008-07-01 00", "2008-07-01"),
    ("2008-07-01 24", "2008-07-02 0"),
    ("2008-07-01 11:00-12:00", "2008-07-01 23:00-00:00"),
    ("2008-07-01T00:00:00.000000001", "2008-07-01T00:00:00.000000002"),
    ("2008-07-01T00:00:00", "2008-07-01T00:00:00+01:00"),
    ("2008-07-01 north", "2008-07-01"),
    ("2008-02-30", "2008-03-01"),
]


def spell(moment, rng):
    zone = rng.choice([None, UTC, timezone(timedelta(minutes=15 * rng.randint(-48, 56)))])
    text = (moment.astimezone(zone) if zone else moment.replace(tzinfo=None)).isoformat(
        rng.choice("T "), rng.choice(["auto", "microseconds"])
    )
    return text.replace("+00:00", rng.choice(["Z", "+00:00"])).removesuffix("T00:00:00")


@pytest.mark.parametrize(
    ("pairs", "rounds"), [(SAME, 1), (DIFFERENT, 0)], ids=["same", "different"]
)
def test_an_outcome_finds_its_moment_and_no_other_round(pairs, rounds):
    for first, second in pairs:
        assert Bench().send(predictions(first, BOTH), outcome(second, 1)).rounds == rounds, first
        frames = pl.DataFrame({"round": first, **BOTH}), pl.DataFrame({"round": second, "y": 1})
        assert replay(*frames).rounds == rounds, first


def test_the_ledger_and_the_reader_agree_with_pythons_clock():
    rng, start = random.Random(1), datetime(1900, 1, 1, tzinfo=UTC)
    times = [
        start + timedelta(days=rng.randrange(70_000), hours=rng.randrange(2)) for _ in range(200)
    ]
    times = rng.choices(times + [time + timedelta(microseconds=1) for time in times], k=2000)
    ids = [spell(time, rng) for time in times]
    hashes, ranks = identify([""] * len(ids), ids)
    for keys in (hashes.tolist(), moments(pl.Series(ids)).to_list()):
        assert len(set(zip(keys, times, strict=True))) == len(set(keys)) == len(set(times))
    assert (np.diff(ranks[np.argsort(times)]) >= 0).all()


@pytest.mark.parametrize("archived", [False, True])
def test_respelling_changes_nothing_at_any_age(archived):
    rng, (values, outcomes) = random.Random(2), make_data(150, 2)
    start = datetime(2024, 3, 28, tzinfo=UTC)
    times = [start + timedelta(hours=hour) for hour in range(150)]
    paris = [time.astimezone(ZoneInfo("Europe/Paris")).isoformat() for time in times]
    limit = {"history_bytes": 16384} if archived else {}
    plain, varied = Bench(), Bench(archived=archived, **limit)
    for bench, name in ((plain, paris.__getitem__), (varied, lambda row: spell(times[row], rng))):
        for row, (a, b) in enumerate(values.tolist()):
            bench.add(predictions(paris[row], {"a": a, "b": b}, horizon=1))
            bench.add(predictions(name(row), {"a": b, "b": a}, horizon=2))
            bench.send(outcome(name(row), outcomes[row]))
        bench.restart()
        for row in range(0, 150, 7):
            bench.add(outcome(name(row), outcomes[row]), outcome(name(row + 1), 9, revise=True))
            bench.send(void(name(row + 2)), predictions(name(row), BOTH, horizon=1))
    expected, found = plain.ledger.summary(), varied.ledger.summary()
    assert (found.rounds, found.repeats, found.revised, found.late) == (256, 22, 22, 22)
    assert (found.loss, found.weights) == (expected.loss, expected.weights)
    assert bool(found.archived) == archived
    assert varied.finals == plain.finals
    assert (
        history_table(varied.ledger.store).table.rounds
        == history_table(plain.ledger.store).table.rounds
    )
    assert receipt_of(varied.ledger, "", times[8].isoformat()) == receipt_of(
        plain.ledger, "", paris[8]
    )


def test_a_choice_is_the_same_under_any_spelling():
    mix = Mixture(kind="actions", experts=list("abcdefgh"))
    for day in range(1, 9):
        first = mix.choose(round=f"2024-01-0{day}")
        assert mix.choose(round=datetime(2024, 1, day, tzinfo=UTC)) == first


def test_format_1_joins_the_spellings_that_it_kept_apart():
    mix = Mixture.load(ROOT / "tests/fixtures/format-1/spellings.mixture")
    summary = mix.summary()
    assert (summary.rounds, summary.open_rounds, summary.repeats, summary.expired) == (2, 3, 2, 0)
    assert summary.loss == (2 - 1.0) ** 2 + (2 - 1.5) ** 2
    for day, value in (("01", 1.0), ("02", 1.5), ("03", 2.0), ("04", 2.0)):
        mix.update(value, round=f"2008-07-{day}T02:00+02:00")
    assert (mix.summary().rounds, mix.summary().open_rounds) == (4, 1)


def test_a_frame_fed_as_parquet_and_then_as_csv_settles_once(live, worker, tmp_path):
    values, outcomes = make_data(48, 2)
    days = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 2, 17), "1d", eager=True)
    frame = pl.DataFrame(values, ["a", "b"]).with_columns(y=outcomes).cast(pl.Float32)
    frame.with_columns(ds=days).write_parquet(tmp_path / "f.parquet")
    frame.with_columns(ds=days.dt.date()).write_csv(tmp_path / "f.csv")
    assert "48 new rounds settled" in live("feed", "t", tmp_path / "f.parquet", "--wait")
    assert "0 new rounds settled, repeats" in live("feed", "t", tmp_path / "f.csv", "--wait")


def test_a_whole_number_is_never_taken_for_its_float32():
    summary = Bench().send(predictions("r", BOTH), outcome("r", 2**24), outcome("r", 2**24 + 1))
    assert summary.rejected == 1


def test_a_producer_and_http_find_a_round_by_any_spelling(url, worker, api):
    with Producer("t", url) as producer:
        producer.predictions(datetime(2024, 7, 1, 2, tzinfo=ZoneInfo("Europe/Paris")), BOTH)
        forecast = producer.forecast("2024-07-01")
        assert (forecast.round, forecast.value) == ("2024-07-01T02:00:00+02:00", 2)
    api.post("/tasks/t/events", json=outcome("2024-07-01T00:00:00Z", 1)).raise_for_status()
    reply = api.post("/tasks/t/predict", json=predictions("2024-07-01 00:00", BOTH))
    assert reply.json()["value"] == 2
    assert json.loads(api.get("/tasks/t/rounds/2024-07-01").text)["outcome"] == 1
