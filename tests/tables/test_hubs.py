"""Hubs that differ from the standard one."""

import json

import polars as pl
import pytest

from hedgerow import InputError, replay
from hedgerow.tables import read_table
from support.reading import write

TAIL = "output_type,output_type_id,value"


def hub(folder, lines, outcomes):
    return write(folder, {"model-output/m/2024-01-01-m.csv": lines, **outcomes})


def undated(folder, target, days):
    lines = (f"2024-01-01,{ahead},US,{target},mean,NA,{ahead}" for ahead in (1, 2))
    truth = "|".join(["date,location,value", *(f"2024-{day},US,{n}" for n, day in enumerate(days))])
    header = f"origin_date,horizon,location,target,{TAIL}"
    return hub(folder, "|".join([header, *lines]), {"target-data/cases.csv": truth})


@pytest.mark.parametrize("days", ["01-01 01-02 01-03", "01-01 01-08 01-15", "01-01 02-01 03-01"])
@pytest.mark.parametrize("flags", [{}, {"round": "origin_date"}])
def test_with_no_target_date_it_is_the_origin_plus_the_horizon(days, flags, tmp_path):
    result = replay(undated(tmp_path, "cases", days.split()), columns=flags)
    assert (result.rounds, result.loss) == (2, 0)


def test_the_unit_of_a_horizon_is_what_the_hub_says(tmp_path):
    daily = [f"01-{day:02}" for day in range(1, 20)]
    weekly = ["2024-01-08", "2024-01-15"]
    assert read_table(undated(tmp_path, "wk inc flu", daily)).table.rounds == weekly
    about = {"target_id": "f", "target_keys": {"target": "flu"}, "time_unit": "week"}
    config = {"rounds": [{"model_tasks": [{"target_metadata": [about]}]}]}
    with pytest.raises(InputError, match="whether a horizon is a day, a week or a month"):
        read_table(undated(tmp_path, "flu", ["01-01"]))
    write(tmp_path, {"hub-config/tasks.json": json.dumps(config)})
    assert read_table(undated(tmp_path, "flu", daily)).table.rounds == weekly


HEADER = f"reference_date,target,horizon,target_end_date,location,{TAIL}"
ONE_MEAN = f"{HEADER}|2024-01-01,hosp,1,2024-01-08,US,mean,NA,3"
TRUTH = {"target-data/time-series.csv": "date,location,target,observation|2024-01-08,US,hosp,5"}


def test_outcomes_of_another_target_are_refused(tmp_path):
    truth = {name: text.replace("hosp", "deaths") for name, text in TRUTH.items()}
    with pytest.raises(InputError, match="no outcomes for hosp, only for deaths"):
        read_table(hub(tmp_path, ONE_MEAN, truth))


def test_arrow_files_are_read_and_other_formats_are_named(tmp_path):
    frame = pl.read_csv(hub(tmp_path, ONE_MEAN, TRUTH) / "model-output/m/2024-01-01-m.csv")
    write(tmp_path, {"model-output/n/2024-01-01-o.zip": "", "model-output/n/README.md": ""})
    frame.with_columns(value=9).write_ipc(tmp_path / "model-output/n/2024-01-01-n.arrow")
    result = replay(tmp_path)
    assert (list(result.weights), result.forecasts.tolist()) == (["m", "n"], [6])
    assert any(note.endswith("2024-01-01-o.zip.") and "README" not in note for note in result.notes)


def by_horizon(kind, values):
    origins = {1: "2024-01-08", 2: "2024-01-01"}
    lines = (
        f"{origins[h]},trend,{h},2024-01-15,US,{kind},{one}" for h in origins for one in values
    )
    return "|".join([ONE_MEAN, *lines])


ORACLE = "target_end_date,location,target,horizon,output_type,output_type_id,oracle_value"


@pytest.mark.parametrize("options", [{}, {"kind": "probabilities"}, {"loss": "brier"}])
def test_probabilities_of_classes_with_outcomes_by_horizon(options, tmp_path):
    happened = ("1,pmf,up,1", "1,pmf,down,0", "2,pmf,up,0", "2,pmf,down,1")
    oracle = "|".join([ORACLE, *(f"2024-01-15,US,trend,{line}" for line in happened)])
    lines = by_horizon("pmf", ["up,0.75", "down,0.25"])
    hub(tmp_path, lines, TRUTH | {"target-data/oracle-output.csv": oracle})
    result = replay(tmp_path, target="trend", rule="mean", **options)
    assert (result.labels, result.loss) == (("up", "down"), 2 * 0.25**2 + 2 * 0.75**2)
    assert result.frame["location"].to_list() == ["US"] * 4
    with pytest.raises(InputError, match="its target trend has no quantile output, only pmf"):
        replay(tmp_path, target="trend", kind="quantiles")


@pytest.mark.parametrize(("second", "series"), [(1, ["US", "US"]), (4, ["US/1", "US/2"])])
def test_numbers_that_differ_by_horizon(second, series, tmp_path):
    oracle = f"{ORACLE}|2024-01-15,US,trend,1,mean,NA,1|2024-01-15,US,trend,2,mean,NA,{second}"
    hub(tmp_path, by_horizon("mean", ["NA,1"]), {"target-data/oracle-output.csv": oracle})
    result = replay(tmp_path, target="trend", rule="mean")
    assert (result.rounds, result.loss) == (2, (second - 1) ** 2)
    assert sorted({group.name for group in result.by("series").groups}) == sorted(set(series))


@pytest.fixture
def older(tmp_path):
    for model, issued, shift in (("t-a", "2022-12-04", 0), ("t-b", "2022-12-05", 2)):
        lines = [
            f"{issued},{ahead} wk ahead {what},2022-12-{3 + 7 * ahead},US,{kind},{value + shift}"
            for what in ("inc death", "cum death")
            for ahead in (1, 2)
            for kind, value in (("point,NA", 7), ("quantile,0.25", 5), ("quantile,0.75", 9))
        ]
        header = "forecast_date,target,target_end_date,location,type,quantile,value"
        write(
            tmp_path,
            {f"hub/data-processed/{model}/{issued}-{model}.csv": "|".join([header, *lines])},
        )
    days = (f"2022-12-{day:02},US,United States,{1 + (day > 10)}" for day in range(1, 18))
    write(tmp_path, {"truth.csv": "|".join(["date,location,location_name,value", *days])})
    return tmp_path / "hub", tmp_path / "truth.csv"


def test_the_older_layout_with_its_daily_outcomes(older):
    with pytest.raises(InputError, match="--target: wk ahead cum death, wk ahead inc death"):
        read_table(*older)
    out = replay(*older, target="inc death").frame
    assert out.select("horizon", "quantile", "forecast", "outcome").rows() == [
        ("1", 0.25, 6, 7),
        ("1", 0.75, 10, 7),
        ("2", 0.25, 6, 14),
        ("2", 0.75, 10, 14),
    ]
    assert set(out["forecast_date"]) == {"2022-12-05"}
    point = replay(*older, target="2 wk ahead cum death", kind="point").frame
    assert point.select("horizon", "forecast", "outcome").rows() == [("2", 8, 2)]
