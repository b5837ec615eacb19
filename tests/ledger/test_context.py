"""A rule must see the same context, however it came and however long ago."""

import json
import math
from datetime import datetime, timedelta

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow import Mixture, compare, replay
from hedgerow.backtest.engine import Replayer, replay_table
from hedgerow.backtest.from_history import history_table, long_frames
from hedgerow.errors import InputError
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.ledger.round_time import times_of
from hedgerow.schema.blocks import unpack
from hedgerow.schema.context import CATEGORY_UNIT, stored_value
from hedgerow.schema.ids import join_ids
from hedgerow.schema.rule_catalog import RULES, Listing
from hedgerow.schema.settings import make_settings
from hedgerow.tables import ReadOptions, read_table, settings_for
from hedgerow.tables.baselines import with_baselines
from hedgerow_producer import Producer
from hedgerow_producer.feeds import follow
from hedgerow_producer.feeds.sink import Destination
from hedgerow_producer.tasks import create_task
from hedgerow_worker.worker import Worker
from support.helpers import (
    BOTH,
    Bench,
    final_forecasts,
    outcome,
    prediction,
    predictions,
    work_until_idle,
)
from support.telltale import digest

TELLTALE = {"rule": "telltale"}
HASH = 0x81AFDBAB6AFF  # Of the sky being clear.
EPOCH = datetime(1970, 1, 1)
MOMENTS = [datetime(2014, 1, 21, 18) + timedelta(hours=5 * row) for row in range(6)]
ROUNDS = [moment.isoformat() for moment in MOMENTS]
COLUMNS = {
    "temp": [21.5, None, -3.0, 0.0, 7.0, 8.0],
    "sky": [None, "clear", "rain", "clear", None, "fog"],
    "holiday": [True, False, None, False, True, False],
}
CONTEXTS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
WIDE = pl.DataFrame({"round": ROUNDS, **COLUMNS}).with_columns(outcome=2.0, **BOTH)
LONG = WIDE.unpivot(list(BOTH), index=["round", "outcome", *COLUMNS], variable_name="expert")
NIXTLA = WIDE.rename({"round": "ds", "outcome": "y"}).with_columns(
    unique_id=pl.lit("s"), cutoff=pl.col("ds").shift(fill_value="2014-01-21T13:00:00")
)


@pytest.fixture(autouse=True)
def _telltale(monkeypatch):
    monkeypatch.setitem(RULES, "telltale", Listing("support.telltale"))


def told(*, timed=True):
    """What the rule must forecast for the rows above."""
    digests = [
        digest(
            [(moment - EPOCH) / timedelta(days=1) if timed else math.nan]
            + [stored_value(name, value) for name, value in context.items()]
        )
        for moment, context in zip(MOMENTS, CONTEXTS, strict=True)
    ]
    return pytest.approx([now + sum(digests[:row]) / 8 for row, now in enumerate(digests)], 1e-12)


def events():
    for round, context in zip(ROUNDS, CONTEXTS, strict=True):
        yield predictions(round, BOTH, context=context)
        yield outcome(round, 2.0)


def values_of(forecasts):
    return [forecast.value for forecast in forecasts]


def test_a_round_s_time_is_on_its_own_clock():
    rng = np.random.default_rng(0)
    moments = [EPOCH + timedelta(seconds=int(at)) for at in rng.integers(-2e10, 2e10, 300)]
    evening = datetime(2014, 1, 21, 18)
    cases = {moment.isoformat(): moment for moment in moments} | {
        "2014-01": datetime(2014, 1, 1),
        "2000-02-29": datetime(2000, 2, 29),
        "2014-12-31": datetime(2014, 12, 31),
        "2014-01-21 5": evening.replace(hour=5),
        "2014-01-21T18:00:01.25Z": evening + timedelta(seconds=1.25),
        **{
            f"2014-01-21{end}": evening for end in ("T18", "T18:00", " 18:00:00", "T18:00:00+11:00")
        },
        "2014-01-21 18:00 -0330": evening,
    }
    days = [(moment - EPOCH) / timedelta(days=1) for moment in cases.values()]
    assert times_of(join_ids([*cases]), len(cases)) == pytest.approx(days, abs=1e-9)
    others = ["7", "2014", "2014-", "2014-13", "2014-1-21", "1900-02-29", "2014-04-31", "abcd-01"]
    others += [f"2014-01-21{end}" for end in ("x", "T", "T25:00", "T18:60", "T18:", " 18:00 pm")]
    assert np.isnan(times_of(join_ids(others), len(others))).all()


def test_a_category_s_number_never_changes():
    assert stored_value("sky", "clear") == CATEGORY_UNIT * HASH
    assert stored_value("sea", "clear") != stored_value("sky", "clear")


def test_a_mixture_keeps_context_through_saving(tmp_path):
    mix, forecasts = Mixture(**TELLTALE), []
    for round, context in zip(ROUNDS, CONTEXTS, strict=True):
        forecasts.append(mix.forecast(BOTH, round=round, context=context).value)
        mix.save(tmp_path / "mix")
        mix = Mixture.load(tmp_path / "mix")
        mix.update(2.0, round=round)
    assert forecasts == told()


def test_a_call_does_not_inherit_the_last_one_s_context():
    mix = Mixture(**TELLTALE)
    assert [mix.predict(BOTH, context={"x": 5}), mix.predict(BOTH)] == [10, 0]
    assert mix.predict(BOTH, context={"y": np.float32(1), "x": math.nan}) == 3


@pytest.mark.parametrize("restarting", [False, True])
def test_events(restarting):
    bench = Bench(**TELLTALE)
    for event in events():
        bench.add(event)
        if restarting:
            bench.commit()
            bench.restart()
    bench.commit()
    assert values_of(bench.finals) == told()


def test_later_values_replace_earlier_ones_until_the_round_closes():
    bench = Bench(**TELLTALE, experts="a,b")
    bench.send(prediction("r", "a", 1, context={"x": 1, "y": 10}))
    bench.send(prediction("r", "a", 1, context={"x": 2}))
    assert bench.send(prediction("r", "a", 1, context={"x": 2})).repeats == 1
    bench.send(prediction("r", "b", 1, context={"y": None, "z": 100}))
    bench.send(prediction("r", "b", 2, context={"x": 9}), outcome("r", 1))
    assert values_of(bench.forecasts) == [32, 34, 434]
    assert receipt_of(bench.ledger, "", "r").horizons[0].context == {"x": 2, "y": 10, "z": 100}


def test_an_expired_round_is_learnt_with_its_context():
    bench = Bench(**TELLTALE, max_open_rounds=1)
    bench.send(predictions("1970-01-09", BOTH, context={"x": 4}), predictions("r", BOTH))
    bench.send(predictions("s", BOTH, context={"later": 1}))
    bench.restart()
    assert bench.send(outcome("1970-01-09", 1), predictions("t", BOTH)).expired == 3
    assert bench.finals[-1].value == (8 + 2 * 4) / 8


def test_a_rebuild_sees_the_context_of_settled_and_open_rounds():
    bench, log = Bench(rule="mean"), list(events())
    bench.send(*log[:3])
    relearner = Relearner(bench.ledger.store, make_settings(**TELLTALE))
    relearner.catch_up(bench.ledger.store)
    bench.send(*log[3:7])
    swap_in(bench.ledger, relearner.pack())
    bench.settings = relearner.settings
    bench.commit()
    bench.restart()
    bench.send(*log[7:])
    assert values_of(bench.finals[4:]) == pytest.approx(told().expected[4:], 1e-12)
    shown = receipt_of(bench.ledger, "", ROUNDS[3]).horizons[0].context
    assert shown == {"temp": 0, "sky": f"#{HASH - 1:012x}", "holiday": 0}


def test_the_history_and_its_export_replay_alike(tmp_path):
    bench = Bench(rule="mean")
    bench.send(*events())
    past = history_table(bench.ledger.store)
    pl.concat(long_frames(past)).write_csv(tmp_path / "past.csv")
    reading = ReadOptions(context=tuple(f"context_{name}" for name in COLUMNS))
    for table in (past.table, read_table(tmp_path / "past.csv", read_options=reading).table):
        assert replay_table(table, make_settings(**TELLTALE)).forecasts == told()


def test_the_history_pays_a_word_for_each_name_and_none_for_the_time():
    def words(round, **context):
        bench = Bench(rule="mean")
        bench.send(predictions(round, BOTH, context=context), outcome(round, 1))
        return bench.ledger.store.history.log["head"]

    assert words("2014-01") == words("january") == words("january", x=1, y="z") - 2


@pytest.mark.parametrize(
    ("context", "reason"),
    [
        ({"one too many": 1}, "at most 32"),
        (dict.fromkeys(map(str, range(33))), "at most 32"),
        ({"0": {"nested": 1}}, "'0' must be a number or text"),
        ({"0": [1]}, "'0' must be a number or text"),
        ({"0": math.inf}, "'0' must be a finite number"),
        ({"0": -(10**400)}, "'0' must be a finite number"),
        ({"0": 1e51}, "'0' must be a finite number"),
        ({"0": "x" * 257}, "'0' is longer"),
        ({"": 1}, "must not be empty"),
        ([1], "by name"),
    ],
)
def test_bad_context_is_refused_and_costs_nothing_else(context, reason):
    full = {str(number): number == 31 for number in range(32)}
    bench, mix = Bench(**TELLTALE), Mixture(**TELLTALE)
    bench.send(*(predictions(n, BOTH, context=one) for n, one in enumerate([full, context, full])))
    assert values_of(bench.finals) == [33, 33]
    [rejection] = bench.rejections
    assert reason in rejection.reason
    mix.predict(BOTH, context=full)
    with pytest.raises(InputError, match=reason):
        mix.predict(BOTH, context=context)
    mix.update(1.0)
    assert mix.predict(BOTH) == 33 / 8


def packed_block(**changes):
    """As a program in another language would write it."""
    fields = {
        "experts": list(BOTH),
        "rounds": join_ids(ROUNDS),
        "predictions": np.ones((6, 2)).tobytes(),
        "outcomes": np.ones(6).tobytes(),
        "context": COLUMNS | {"temp": np.array(COLUMNS["temp"], float).tobytes()} | changes,
    }
    return msgspec.msgpack.encode(fields)


def test_a_block():
    bench = Bench(**TELLTALE)
    bench.ledger.add_block(unpack(packed_block()), 0, "")
    bench.commit()
    assert values_of(bench.finals) == told()
    for bad in (b"12345678", ["a"], [[1]] * 6, [math.inf] * 6, np.full(6, 1e60).tobytes()):
        with pytest.raises(InputError, match=r"temp|context"):
            unpack(packed_block(temp=bad))


@pytest.mark.parametrize("frame", [WIDE, LONG, NIXTLA], ids=["wide", "long", "nixtla"])
def test_files_and_frames(frame, tmp_path):
    frame.write_csv(tmp_path / "in.csv")
    frame.write_ndjson(tmp_path / "in.jsonl")
    for path in tmp_path.iterdir():
        table = read_table(path, read_options=ReadOptions(context=tuple(COLUMNS))).table
        assert table.experts == list(BOTH)
        for engine in (lambda table, settings: Replayer(table).replay(settings), replay_table):
            assert engine(table, settings_for(table, TELLTALE)).forecasts == told()
    for given in (frame, pd.DataFrame(frame.to_dict(as_series=False))):
        assert replay(given, context=list(COLUMNS), **TELLTALE).forecasts == told()
    apart = frame.drop(COLUMNS), None
    assert replay(*apart, context=frame[list(COLUMNS)], **TELLTALE).forecasts == told()


def test_arrays_and_a_frame_s_index():
    values, outcomes = np.ones((6, 2)), np.ones(6)
    assert replay(values, outcomes, context=COLUMNS, **TELLTALE).forecasts == told(timed=False)
    index = pd.DatetimeIndex(MOMENTS).tz_localize("+11:00")
    frame = pd.DataFrame(BOTH | COLUMNS, index).astype({"sky": "category", "holiday": "boolean"})
    for given in ((frame, outcomes), (frame.assign(outcome=1.0),)):
        assert replay(*given, context=list(COLUMNS), **TELLTALE).forecasts == told()
    for bad, reason in (({"x": [1]}, "6 rows"), (["x"], "a column for each name")):
        with pytest.raises(InputError, match=reason):
            replay(values, outcomes, context=bad)
    with pytest.raises(InputError, match="no column is named 'x'"):
        replay(frame, outcomes, context=["x"])


def test_compare_passes_context_on():
    loss = ((np.array(told().expected) - 2) ** 2).sum()
    indexed = pd.DataFrame(BOTH | COLUMNS, pd.DatetimeIndex(MOMENTS)), np.full(6, 2.0)
    for given in ((WIDE,), indexed):
        assert compare(*given, context=list(COLUMNS)).rules["telltale"].loss == pytest.approx(loss)


def read(tmp_path, text, *names, **options):
    (path := tmp_path / "in.csv").write_text(text)
    return read_table(path, read_options=ReadOptions(context=names, **options)).table


def test_a_key_may_be_context_too(tmp_path):
    table = read(tmp_path, "date,hour,store,a,y\n2024-01-01,5,x,1,1\n", "hour", "store")
    assert (table.rounds, table.series, table.experts) == (["2024-01-01 5"], ["x"], ["a"])
    assert {name: list(one) for name, one in table.context.items()} == {"hour": [5], "store": ["x"]}
    assert len(read(tmp_path, "hour,a,y\n1,1,1\n2,2,1\n1,3,1\n", "hour").rounds) == 3


def test_context_follows_the_table_s_decimal_mark_and_its_baselines(tmp_path):
    text = "round;Air Temp;y\n1;1,5;1\n2;NA;2\n3;hot;3\n"
    table = with_baselines(read(tmp_path, text, "air_temp", bare=True), [])
    assert list(table.context["air_temp"]) == [1.5, None, "hot", None]


def test_a_long_table_s_later_line_replaces_context(tmp_path):
    lines = ["r,a,1,1,5,old", "r,b,1,2,5,new", "r,c,1,3,5,", "r,d,1,7,5,late"]
    text = "round,expert,value,issued_at,known_at,sky,y\n" + "".join(f"{x},1\n" for x in lines)
    assert list(read(tmp_path, text, "sky").context["sky"]) == ["new"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("round,a,y\n1,1,1\n", "no column is named 'x'; the columns are round, a, y"),
        ("round,a,y,x\n1,1,1,inf\n", "line 2, column x: 'inf' is out of range"),
        ("round,expert,value,y,x\n1,a,1,1,5\n1,b,1,1,6\n", "line 3.*different x on line 2"),
        ("round,expert,value,y,x\n1,a,1,1,5\n1,b,1,1,hot\n", "line 3.*different x on line 2"),
    ],
)
def test_a_table_s_bad_context(tmp_path, text, reason):
    with pytest.raises(InputError, match=reason):
        read(tmp_path, text, "x")


def test_the_outcome_cannot_be_context(tmp_path):
    with pytest.raises(InputError, match="not known in time"):
        read(tmp_path, "round,a,outcome\n1,1,1\n", "outcome")


def test_every_way_into_the_service(client, url, api, live, tmp_path, monkeypatch):
    tasks = "events", "single", "block", "fed", "followed", "http"
    for task in tasks:
        create_task(client, task, make_settings(**TELLTALE))
    with Producer("events", url) as together, Producer("single", url) as single:
        for round, context in zip(ROUNDS, CONTEXTS, strict=True):
            together.predictions(round, BOTH, context=context)
            single.predict(round, "a", 1.0, context=context)
            for producer in (together, single):
                producer.outcome(round, 2.0)
        with pytest.raises(InputError, match="finite"):
            together.predictions("r", BOTH, context={"x": math.inf})
    with Producer("block", url) as producer:
        producer.send_block(ROUNDS, BOTH, np.ones((6, 2)), np.ones(6), context=COLUMNS)

    LONG.sort("round").write_csv(path := tmp_path / "long.csv")
    live("feed", "fed", path, "--context", ",".join(COLUMNS))
    with Producer("followed", url) as producer:
        reading = ReadOptions(context=tuple(COLUMNS))
        monkeypatch.setattr(follow, "QUIET_SECONDS", 0)
        follow.Follower(Destination(client, producer), path, None, reading).step()

    assert api.post("/tasks/http/events", json=list(events())).status_code == 202
    for bad in (math.inf, {"nested": 1}):
        body = json.dumps(predictions("r", BOTH, context={"x": bad}))
        reply = api.post(
            "/tasks/http/events", content=body, headers={"content-type": "application/json"}
        )
        assert (reply.status_code, "context 'x' must be" in reply.text) == (422, True)

    work_until_idle(Worker(client))
    for task in tasks:
        assert values_of(final_forecasts(client, task)) == told(), task
