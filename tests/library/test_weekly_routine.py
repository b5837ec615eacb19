"""A backtest, then new forecasts, then their actuals, on what StatsForecast really gives."""

import json
import pickle
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hedgerow import InputError, Mixture, replay
from hedgerow_console.cli import feed_files
from hedgerow_producer.archive import ARCHIVE_VARIABLE, Archive
from support.helpers import ROOT, eventually, make_data, working

FOLDER = ROOT / "tests/fixtures/statsforecast"
STEPS = "cv", "future", "actuals", "next"
MODELS = ["AutoETS", "SeasonalNaive", "HistoricAverage"]
CV, FUTURE, ACTUALS, NEXT = (pl.read_parquet(FOLDER / f"{name}.parquet") for name in STEPS)
KINDS = pytest.mark.parametrize("kind", ["point", "quantiles"])


def in_pandas(frame):
    return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def routine(**options):
    """Both weeks' forecasts, and the result after them."""
    result = replay(CV, **options)
    first = result.predict(FUTURE)
    result.update(ACTUALS)
    return pl.concat([first, result.predict(NEXT)]), result


def last_forecasts(path, count):
    return pl.read_parquet(path)["forecast"].to_list()[-count:]


@pytest.fixture
def files(tmp_path):
    """As pandas saves them, with dates where the Parquet files have times."""
    for name, frame in zip(STEPS, (CV, FUTURE, ACTUALS, NEXT), strict=True):
        in_pandas(frame).to_csv(tmp_path / f"{name}.csv", index=False)
    return [tmp_path / f"{name}.csv" for name in STEPS]


def test_the_manuals_first_recipe_takes_five_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = re.search(r"```(\w+)\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    names = {"backtest": in_pandas(CV), "future": in_pandas(FUTURE), "actuals": in_pandas(ACTUALS)}
    assert (recipe[1], len(list(filter(None, recipe[2].splitlines())))) == ("python", 5)
    exec(recipe[2], names)
    assert names["forecast"]["forecast"].tolist() == routine()[0]["forecast"].to_list()[:21]
    assert Mixture.load(next(tmp_path.iterdir())).summary().rounds == len(CV) + len(FUTURE)


def test_new_forecasts_use_what_their_own_series_and_horizon_learnt():
    out = replay(CV, rule="ewa", eta=0.01).predict(FUTURE.reverse(), weights=True).reverse()
    assert_frame_equal(out.select("unique_id", "ds"), FUTURE.select("unique_id", "ds"))
    assert out["horizon"].to_list() == list("1234567") * 3

    ahead = (pl.col("ds") - pl.col("cutoff")).dt.total_days()
    losses = CV.group_by("unique_id", ahead).agg(((pl.col(MODELS) - pl.col("y")) ** 2).sum())
    weights = np.exp(-0.01 * losses.sort("unique_id", "ds").select(MODELS).to_numpy())
    weights /= weights.sum(axis=1, keepdims=True)
    assert out.select(f"weight_{name}" for name in MODELS).to_numpy() == pytest.approx(weights)
    blend = (weights * FUTURE.select(MODELS).to_numpy()).sum(axis=1)
    assert out["forecast"].to_numpy() == pytest.approx(blend)


def test_the_result_goes_on_but_keeps_its_rows():
    before, (_, result) = replay(CV), routine()
    assert (before.rounds, result.rounds, result.summary.open_rounds) == (168, 189, 21)
    assert result.weights != before.weights
    assert sum(group.rounds for group in result.by("horizon").groups) == 189
    assert_frame_equal(result.frame, before.frame)
    assert pickle.loads(pickle.dumps(result)).predict(NEXT).equals(result.predict(NEXT))


@KINDS
def test_a_mixture_takes_the_same_frames_and_goes_on_after_a_save(kind, tmp_path):
    mix = Mixture(kind=kind)
    mix.update(in_pandas(CV))
    first = mix.predict(in_pandas(FUTURE))
    mix.save(tmp_path / "mix")
    mix = Mixture.load(tmp_path / "mix")
    mix.update(in_pandas(ACTUALS.with_columns(price=9.99).sample(fraction=1, shuffle=True, seed=1)))
    second = mix.predict(str(FOLDER / "next.parquet"))
    expected = routine(kind=kind)[0]["forecast"].to_list()
    assert [*first["forecast"], *second["forecast"]] == pytest.approx(expected, rel=1e-3)
    assert first["forecast"].tolist() == expected[: len(first)]


@KINDS
def test_the_files_give_the_same_forecasts(kind, run, files, tmp_path):
    expected, out = routine(kind=kind)[0]["forecast"].to_list(), tmp_path / "out.parquet"
    run("replay", *files[:2], "--kind", kind, "--out", out)
    assert last_forecasts(out, len(expected) // 2) == expected[: len(expected) // 2]
    for rest in (files[2:], [files[3], "--outcomes", files[2]]):
        run("replay", *files[:2], *rest, "--kind", kind, "--out", out)
        assert last_forecasts(out, len(expected)) == pytest.approx(expected, rel=1e-12)


@KINDS
@pytest.mark.parametrize("waits", [[], ["--wait"]], ids=["queued", "learnt"])
def test_the_service_gives_the_same_forecasts(kind, waits, live, url, files, tmp_path):
    (expected, result), out = routine(kind=kind), tmp_path / "out.parquet"
    sources = [FOLDER / "cv.parquet", files[1], FOLDER / "actuals.parquet", files[3]]
    for source in () if waits else sources:
        live("feed", "t", source, "--kind", kind)
    with working(url):
        for source in sources:
            live("feed", "t", source, "--kind", kind, "--wait")
    live("forecasts", "t", "--out", out)
    keys = "round", "series", *["quantile"] * (kind == "quantiles")
    issued = pl.read_parquet(out).tail(len(expected)).sort(keys)
    assert issued["forecast"].equals(
        expected.sort("ds", "unique_id", maintain_order=True)["forecast"]
    )
    status = json.loads(live("status", "t", "--json"))
    assert (status["rounds"], status["loss"]) == (result.rounds, result.loss)
    assert (status["horizons"], status["late"], status["rejected"]) == (list("1234567"), 0, 0)


def test_what_one_saves_the_other_loads(live, worker, files, tmp_path):
    expected, saved = routine()[0]["forecast"].to_list(), tmp_path / "demand.hedgerow"
    live("replay", files[0], "--save", saved)
    live("task", "import", saved)
    assert json.loads(live("status", "demand", "--json"))["rounds"] == 168
    live("feed", "demand", files[1], "--wait")
    assert "21 new rounds settled" in live("feed", "demand", files[2], "--wait")
    live("task", "export", "demand", saved)
    assert Mixture.load(saved).predict(NEXT)["forecast"].to_list() == expected[21:]

    live("forecasts", "demand", "--weights", "--out", out := tmp_path / "out.csv")
    written = pl.read_csv(out, infer_schema_length=None)
    assert written.tail(21).sort("series", "round")["forecast"].to_list() == expected[:21]
    assert written.select(pl.sum_horizontal("^weight_.*$")).to_numpy() == pytest.approx(1)


def test_a_mixture_brings_a_tasks_archive_along(live, url, files, tmp_path, monkeypatch):
    monkeypatch.setenv(ARCHIVE_VARIABLE, str(folder := tmp_path / "archive"))
    live("task", "create", "t", "--set", "history_bytes=16384")
    with working(url, Archive(str(folder))):
        live("feed", "t", files[0], "--wait")
        eventually(lambda: json.loads(live("status", "t", "--json"))["archived"])
        live("task", "export", "t", saved := tmp_path / "t.hedgerow")
    for _ in range(2):
        mix = Mixture.load(saved)
        mix.update(CV)
        mix.predict(FUTURE)
        mix.update(ACTUALS)
        mix.save(saved)
        assert (mix.summary().rounds, mix.summary().unmatched) == (189, 0)


def test_a_task_with_unread_events_or_partitions_is_no_mixture(live, files, tmp_path):
    for name, problem in (("1", "no worker had read"), ("2", "has partitions")):
        live("task", "create", name, "--set", f"partitions={name}")
        live("feed", name, files[0])
        live("task", "export", name, tmp_path / name)
        with pytest.raises(InputError, match=problem):
            Mixture.load(tmp_path / name)


def test_an_exported_table_has_real_times_and_replays_as_it_ran(live, worker, files, tmp_path):
    began = datetime.now(UTC) - timedelta(seconds=1)
    for file in files:
        live("feed", "t", file, "--wait")
    for name in ("t.csv", "t.parquet"):
        live("task", "export", "t", tmp_path / name)
        assert replay(tmp_path / name).loss == pytest.approx(routine()[1].loss, rel=1e-12)
    exported = pl.read_parquet(tmp_path / "t.parquet")
    for name in ("issued_at", "known_at"):
        assert exported[name].drop_nulls().is_between(began, began + timedelta(hours=1)).all()


def test_interval_columns_are_quantiles():
    result = replay(CV, kind="quantiles", rule="mean")
    assert (result.labels, list(result.weights)) == (("0.1", "0.5", "0.9"), MODELS)
    for level, ending in enumerate(["-lo-80", "", "-hi-80"]):
        mean = CV.select(name + ending for name in MODELS).to_numpy().mean(axis=1)
        assert result.forecasts[:, level] == pytest.approx(mean)


def test_own_names_and_context_carry_over_to_later_frames():
    names = {"unique_id": "shop", "ds": "day", "y": "sales"}
    cv, future, actuals = (
        frame.rename(names, strict=False).with_columns(temp=pl.col("day").dt.day() / 10)
        for frame in (CV, FUTURE, ACTUALS)
    )
    result = replay(cv, columns={"series": "shop", "outcome": "sales"}, context=["temp"])
    out = result.predict(future)
    result = pickle.loads(pickle.dumps(result))
    assert out.columns[:3] == ["day", "shop", "horizon"]
    result.update(actuals)
    assert (result.rounds, list(result.weights)) == (189, MODELS)


def test_a_column_that_may_be_the_outcome_is_no_new_expert(live, worker, files, tmp_path):
    live("feed", "t", files[0], "--wait")
    ACTUALS.rename({"y": "sales"}).write_csv(renamed := tmp_path / "renamed.csv")
    assert "--column outcome=NAME" in live("feed", "t", renamed, code=1)
    assert "no column holds an expert's" in live("feed", "other", files[2], code=1)
    FUTURE.with_columns(rain=pl.col("ds").dt.day() / 10).write_csv(renamed)
    assert "'rain' is on another scale" in live("feed", "t", renamed, code=1)


@pytest.mark.parametrize(
    ("step", "change", "problem"),
    [
        (1, lambda text: text.replace("east", "EAST", 1), "'EAST' is spelt 'east'"),
        (2, lambda text: text.replace("east", "East"), "'East' is spelt 'east'"),
        (1, lambda text: text.replace("AutoETS", "Auto Ets"), "was spelt 'AutoETS' before"),
        (2, lambda text: text.replace("2000-04-23", "36639"), "'36639' is not a time"),
        (1, lambda text: text.replace("unique_id", "shop"), "needs a series column"),
    ],
)
def test_a_later_file_must_name_things_as_the_backtest_does(step, change, problem, run, files):
    files[step].write_text(change(files[step].read_text()))
    assert problem in run("replay", *files, code=1)


def test_actuals_may_come_beside_their_forecasts_and_those_beside_an_empty_column(
    live, worker, files
):
    merged, (expected, result) = (
        FUTURE.join(ACTUALS, ["unique_id", "ds"], maintain_order="left"),
        routine(),
    )
    own = replay(CV)
    assert own.predict(merged)["forecast"].equals(expected["forecast"][:21])
    own.update(merged)
    own.update(str(files[2]))
    FUTURE.with_columns(y=pl.lit("NA")).write_csv(files[1])
    merged.write_csv(files[2])
    for file in files[:3]:
        live("feed", "t", file, "--wait")
    for printed in (live("status", "t", "--json"), live("replay", *files[:3:2], "--json")):
        summary = json.loads(printed)
        assert (summary["rounds"], summary["loss"]) == (189, pytest.approx(result.loss))
    assert (own.rounds, own.loss) == (189, pytest.approx(result.loss))
    assert json.loads(live("replay", *files[:2], "--json"))["open_rounds"] == 21


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_ndjson])
def test_a_large_file_of_actuals_beside_their_forecasts_is_read_as_a_small_one(
    write, live, worker, files, tmp_path, monkeypatch
):
    live("feed", "t", files[0], "--wait")
    live("feed", "t", files[1], "--wait")
    merged = FUTURE.join(ACTUALS, ["unique_id", "ds"]).sort("ds", "unique_id")
    write(merged.rename({"unique_id": "series", "ds": "round", "y": "outcome"}), tmp_path / "all")
    monkeypatch.setattr(feed_files, "READ_WHOLE_BYTES", 0)
    monkeypatch.setattr(feed_files, "PIECE_BYTES", 512)
    live("feed", "t", tmp_path / "all", "--wait")
    summary = json.loads(live("status", "t", "--json"))
    assert (summary["rounds"], summary["loss"]) == (189, pytest.approx(routine()[1].loss))


def test_a_later_frame_must_name_things_as_the_backtest_does():
    result = replay(CV)
    with pytest.raises(InputError, match="expert 'autoets' was spelt 'AutoETS' before"):
        result.predict(FUTURE.select("unique_id", "ds", autoets="AutoETS"))
    with pytest.raises(InputError, match="series 'EAST' was spelt 'east' before"):
        result.predict(FUTURE.with_columns(pl.col("unique_id").str.to_uppercase()))


def test_new_forecasts_need_a_horizon_unless_the_tasks_are_counted():
    result = replay(CV.with_columns(horizon=(pl.col("ds") - pl.col("cutoff")).dt.total_hours()))
    with pytest.raises(InputError, match="need a horizon column, with some of 24, 48"):
        result.predict(FUTURE)


def test_what_has_no_effect_is_told():
    _, result = routine()
    with pytest.warns(UserWarning, match="21 rows came too late"):
        result.predict(NEXT.with_columns(pl.col(MODELS) + 1))
    with pytest.warns(UserWarning, match="no outcome is for a round with a forecast"):
        result.update(ACTUALS.with_columns(pl.col("unique_id") + "2"))
    corrected = ACTUALS.with_columns(pl.col("y") + 1)
    with pytest.raises(InputError, match=r"set revise.*and 20 more"):
        result.update(corrected)
    result.update(corrected, revise=True)
    assert (result.summary.revised, result.rounds) == (21, 189)


@pytest.mark.parametrize("rule", ["auto", "mlpol"])
def test_a_replay_of_arrays_goes_on_too(rule):
    values, outcomes = make_data(50, 3)
    whole, result = (
        replay(values, outcomes, rule=rule),
        replay(values[:-1], outcomes[:-1], rule=rule),
    )
    assert result.predict(values[-1]) == pytest.approx(whole.forecasts[-1])
    outcomes[3] += 1
    with pytest.raises(InputError, match="arrays have been changed"):
        whole.predict(values[-1])


def test_each_rows_weights_are_those_that_it_used():
    values, outcomes = make_data(40, 3, asleep=0.2)
    keyed = pl.DataFrame(values, ["0", "1", "2"]).with_columns(y=outcomes, series=pl.lit("s"))
    for given in ((values, outcomes), (keyed,)):
        result = replay(*given, rule="mlpol", weights=True)
        weights = np.column_stack(list(result.row_weights.values()))
        assert (np.isnan(weights) == np.isnan(values)).all()
        given = ~np.isnan(values).all(axis=1)
        assert np.nansum(weights * values, axis=1)[given] == pytest.approx(result.forecasts[given])


def test_classes_come_back_as_they_were_declared(tmp_path):
    mix = Mixture(classes=np.arange(2), rule="mean")
    mix.save(tmp_path / "mix")
    for each in (mix, Mixture.load(tmp_path / "mix"), Mixture(classes=[0, 1])):
        assert each.predict({"a": [0.25, 0.75]}) == {0: 0.25, 1: 0.75}
