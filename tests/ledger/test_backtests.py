"""Adding experts to a task's past."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, Mixture
from hedgerow.ledger import dropping
from hedgerow.ledger.archive.past_forecasts import past_forecasts
from hedgerow.ledger.backtests import add_backtest
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.changes import Add
from hedgerow.schema.schedule import prediction_blocks
from hedgerow.schema.table import Table
from support.helpers import BOTH, Bench, make_data, outcome, predictions
from support.lives import corrected, make_life
from support.problems import FULL_RULES

CASES = [
    (rule, kind) for rule, own in FULL_RULES.items() for kind in own.kinds if kind != "actions"
]


def add(bench, table):
    added = [add_backtest(bench.ledger, block, 0, "one") for block in prediction_blocks(table)]
    bench.commit()
    return added


def table_of(events, name, kind, labels):
    given = [one for one in events if name in one.get("values", ())]
    values = [one["values"][name] for one in given]
    values = [[value[label] for label in labels] for value in values] if labels else values
    rounds, series, horizons = (
        [one[key] for one in given] for key in ("round", "series", "horizon")
    )
    unknown = np.full(len(given), np.nan)
    return Table(
        [name],
        rounds,
        np.array(values)[:, None],
        unknown,
        series,
        horizons,
        kind=kind,
        labels=labels,
    )


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(("rule", "kind"), CASES)
def test_the_task_learns_as_if_the_expert_had_been_there_and_its_scores_stand(rule, kind, archived):
    life = [one for one in corrected(make_life(kind, 4, 24)) if one["type"] != "prediction"]
    past, future = life[:-12], life[-12:]  # Some rounds are still open.
    options = {"rule": rule, "kind": kind, "experts": [f"e{n}" for n in range(11)]}
    always = Bench(**options)
    added = Bench(**options, archived=archived, history_bytes=2**14 if archived else 2**24)
    always.send(*past)
    lacking = [
        one | {"values": {k: v for k, v in one["values"].items() if k != "e1"}}
        if "values" in one
        else one
        for one in past
    ]
    before = added.send(*lacking)
    issued = [one for some in past_forecasts(added.ledger.store) for one in some]
    table = table_of(past, "e1", kind, before.labels)
    for _ in range(2):
        assert add(added, table) == [Add(["e1"], len(table.rounds), 0)]
        added.restart()
    after = added.rebuild()
    assert [one for some in past_forecasts(added.ledger.store) for one in some] == issued
    assert (after.rounds, after.late, after.coverage) == (before.rounds, 0, before.coverage)
    assert (after.loss, after.mean_loss) == pytest.approx((before.loss, before.mean_loss))
    ours, theirs = added.send(*future), always.send(*future)
    assert ours.weights == pytest.approx(theirs.weights, abs=1e-9)
    assert ours.experts["e1"].missed == theirs.experts["e1"].missed


def test_rows_that_match_no_round_add_nothing():
    bench = Bench()
    before = bench.send(predictions(1, BOTH, series="s"), outcome(1, 0, series="s"))
    table = Table(["c"], ["2", "1"], np.ones((2, 1)), np.zeros(2), ["s", "other"])
    assert add(bench, table) == [Add([], 0, 2)]
    assert (bench.send().experts, bench.ledger.store.symbols.series) == (before.experts, ["s"])
    assert add(
        bench, replace(table, experts=["a"], series=["s", "s"], predictions=np.zeros((2, 1)))
    )
    assert bench.send().experts == before.experts  # A prediction that was made stands.


def test_a_backtest_reaches_a_parked_series(monkeypatch):
    monkeypatch.setattr(dropping, "_SILENT_TURNS", 0)
    bench = Bench(archived=True, max_series=2)
    for series in "xyxz":
        summary = bench.send(predictions(1, BOTH, series=series), outcome(1, 0, series=series))
    assert summary.parked_series == 1
    assert add(bench, Table(["c"], ["1"], np.ones((1, 1)), np.zeros(1), ["y"])) == [
        Add(["c"], 1, 0)
    ]
    share = receipt_of(bench.ledger, "y", "1").horizons[0].experts["c"]
    assert (share.status, share.value, share.weight) == ("backtest", 1, None)


BY_HORIZON = {"round": [2, 3, 3], "series": "s", "horizon": [1, 2, 1]}
CUTOFFS = {"unique_id": "s", "ds": [2, 3, 3], "cutoff": [1, 1, 2]}


@pytest.mark.parametrize(
    "columns",
    [
        BY_HORIZON | {"c": [5, 6, 7]},
        BY_HORIZON | {"c": [5, 6, 7], "issued_at": [1, 1, 2], "outcome": 9},
        BY_HORIZON | {"c": [5, 6, 7], "known_at": [2, 3, 3], "outcome": [9, 8, 7]},
        BY_HORIZON | {"expert": "c", "prediction": [5, 6, 7]},
        CUTOFFS | {"c": [5, 6, 7]},
        CUTOFFS | {"c": [5, 6, 7], "y": 9},
    ],
)
def test_a_backtest_of_several_horizons_needs_no_times(columns):
    mix, keys = Mixture(), [(2, 1), (3, 2), (3, 1)]
    for round, horizon in keys:
        mix.predict(BOTH, round=round, series="s", horizon=horizon)
    for round in (2, 3):
        mix.update(6.0, round=round, series="s")
    assert mix.add_experts(pl.DataFrame(columns)) == Add(["c"], 3, 0)
    assert mix.summary().experts["c"].loss == 1 + 0 + 1


def test_a_mixture_takes_a_frame_or_a_file(tmp_path):
    values, outcomes = make_data(200, 3)
    frame = pl.DataFrame({"round": range(200), "best": values[:, 0]})
    frame.write_csv(path := tmp_path / "best.csv")
    for backtest in (frame, path):
        mix = Mixture()
        for number, (row, truth) in enumerate(zip(values.tolist(), outcomes.tolist(), strict=True)):
            mix.predict({"a": row[1], "b": row[2]}, round=number)
            mix.update(truth, round=number)
        loss = mix.loss
        assert mix.add_experts(backtest) == Add(["best"], 200, 0)
        assert (mix.weights["best"] > 0.6, mix.loss) == (True, pytest.approx(loss))
    with pytest.raises(InputError, match="none of the backtest's 200 rows"):
        mix.add_experts(frame.with_columns(pl.col("round") + 1000))
    with pytest.raises(InputError, match="needs a round column"):
        mix.add_experts(frame.drop("round"))
    mix.predict(BOTH), mix.update(1.0)
    with pytest.raises(InputError, match="no name"):
        mix.add_experts(frame)
    with pytest.raises(InputError, match="kind actions"):
        Mixture(kind="actions").add_experts(frame)
