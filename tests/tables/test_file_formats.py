"""Formats, spellings, flags, several files, and hubs."""

from datetime import date, datetime

import msgspec
import numpy as np
import polars as pl
import pytest
import xlsxwriter

from hedgerow import InputError
from hedgerow.backtest.engine import Replayer, replay_table
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from hedgerow.tables import ReadOptions, read_table
from support.helpers import make_data
from support.problems import FULL_RULES

NAN = np.nan


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def read(write):
    def read(*texts, outcomes=None, options=None, **flags):
        paths = [write(f"{number}.csv", text) for number, text in enumerate(texts)]
        return read_table(
            paths, outcomes and write("y.csv", outcomes), options, ReadOptions(**flags)
        )

    return read


@pytest.mark.parametrize(
    ("cells", "flags", "numbers"),
    [
        ("1,234.5|1,234|12,34,567", {}, [1234.5, 1234, 1234567]),
        ("1.234,5|1.234|-0,5", {}, [1234.5, 1234, -0.5]),
        ("1\u00a0234,5|1'234|\u22122,5E3", {}, [1234.5, 1234, -2500]),
        ("12.5%|$1,200|3 €", {}, [0.125, 1200, 3]),
        ("1,234", {"decimal": ","}, [1.234]),
        ("1,234", {"decimal": "."}, [1234]),
        ("-999|-999.0|?|1", {"missing": ("-999", "?")}, [NAN, NAN, NAN, 1]),
    ],
)
def test_numbers(read, cells, flags, numbers):
    text = "".join(f"r{row};{cell};{cell}\n" for row, cell in enumerate(cells.split("|")))
    table = read("round;y;a\n" + text, **flags).table
    np.testing.assert_equal([table.outcomes, table.predictions[:, 0]], [numbers, numbers])


@pytest.mark.parametrize(
    ("spelt", "iso"),
    [
        *[(day, "2024-01-31") for day in ("31/01/2024", "1/31/24", "31.01.2024", "2024/1/31")],
        *[(day, "2024-01-31") for day in ("31 Jan 2024", "31-Jan-24", "January 31, 2024")],
        ("01.02.2024", "2024-02-01"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05:00"),
        ("Wed, 31 Jan 2024 18:00:00 GMT", "2024-01-31 18:00:00Z"),
        *[(kept, kept) for kept in ("2024-01-31T18:00+01:00", "06", "1.2.3", "31/31/2024 x")],
    ],
)
def test_a_round_that_is_a_date_is_spelt_in_iso(read, spelt, iso):
    assert read(f"round;y;a\n{spelt};1;1\n").table.rounds == [iso]


def test_times_in_any_spelling_and_zone(read):
    times = "1970-01-02|2/1/1970 1:00|1970-01-02T03:00:00+01:00|1970-01-02T03:00|1970-01-02 04:00Z"
    text = "issued_at,y,a\n" + "".join(f"{time},1,1\n" for time in times.split("|"))
    table = read(text, day_first=True, delay="90m").table
    assert (table.issued_at / 3600).tolist() == [24, 25, 26, 27, 28]
    assert (table.known_at - table.issued_at == 5400).all()


def test_a_round_matches_however_the_other_file_spells_it(read):
    table = read(
        "round,a\n2024-01-31T00:00:00,0\n2024-02-01T06:00Z,0\n12,0\n06,0\n",
        outcomes="round,sales\n31/01/2024,1\n2024-02-01 07:00:00+01:00,2\n12.0,3\n6,4\n",
    ).table
    np.testing.assert_equal(table.outcomes, [1, 2, 3, NAN])


@pytest.mark.parametrize(
    ("header", "line", "round"),
    [
        ("Time,Date", "06:30,31/01/2024", "2024-01-31 06:30:00"),
        ("month,year", "2,2024", "2024 2"),
        (",note", "2024-01-31,x", "2024-01-31"),
        ("id,Datum", "7,31.01.2024", "2024-01-31"),
        ("Unnamed: 0,matchID,t", "0,17,4", "4"),
    ],
)
def test_which_columns_make_the_round(read, header, line, round):
    table = read(f"{header},y,a\n{line},1,2\n").table
    assert (table.rounds, table.experts) == ([round], ["a"])


def test_flags_choose_columns_and_a_long_tables_experts(read):
    columns = ("outcome", "sold"), ("series", "shop"), ("series", "item"), ("round", "n")
    table = read(
        "n,shop,item,sold,y,t,z\n1,06,x,5,4,3,2\n", columns=columns, experts=("y", "t")
    ).table
    assert (table.series, table.experts, table.outcomes[0]) == (["06/x"], ["y", "t"], 5)
    long = "date,model,forecast,actual\nr,a,1,1\nr,b,2,1\nr,c,3,1\n"
    assert read(long, ignore=("b",)).table.experts == ["a", "c"]
    assert read(long, experts=("b",)).table.experts == ["b"]


@pytest.mark.parametrize(
    ("delay", "forecasts"), [("1", [2, 1, 1]), ("2", [2, 2, 1]), ("3d", [2] * 3)]
)
@pytest.mark.parametrize("apart", [False, True])
def test_a_delay_holds_outcomes_back(read, delay, forecasts, apart):
    def lines(header, cells):
        return f"date,{header}\n" + "".join(f"2024-01-0{day},{cells}\n" for day in "123")

    if apart:
        source = read(lines("a,b", "1,3"), outcomes=lines("y", "1"), delay=delay)
    else:
        source = read(lines("y,a,b", "1,1,3"), delay=delay)
    assert replay_table(source.table, make_settings(rule="mlpol")).forecasts.tolist() == forecasts


def test_odds_become_chances_without_the_margin(read):
    binary = read("y,a\n1,4\n", odds=True).table
    assert (binary.kind, binary.predictions.tolist()) == ("probabilities", [[0.25]])
    text = "round,bookmaker,class,odds\nr,a,H,1.2\nr,a,A,3.6\nr,b,H,2\n"
    np.testing.assert_allclose(read(text, odds=True).table.predictions, [[[0.75, 0.25], [NAN] * 2]])
    with pytest.raises(InputError, match=r"column a: '0\.4' is not decimal odds"):
        read("y,a\n1,0.4\n", odds=True)


def test_skipping_bad_rows_changes_no_other_rows_id(read):
    source = read("y,a\n1,2\n3,x\n4\n1e99,1\n5,6\n", skip_bad_rows=True)
    clean = read("y,a\n1,2\n3,3\n4,4\n1,1\n5,6\n").table.rounds
    assert source.table.rounds == [clean[0], clean[4]]
    assert [(row.place, row.column) for row in source.bad_rows] == [
        ("line 3", "a"),
        ("line 4", ""),
        ("line 5", "y"),
    ]


def test_several_files_are_one_table(read):
    in_turn = read("y,a\n1,2\n", "a;y;b\n2;1;0,5\n").table
    assert in_turn.rounds == read("y,a,b\n1,2,\n1,2,0.5\n").table.rounds
    by_expert = read("round,y,a\nr,1,2\ns,3,4\n", "round,b\ns,5\nr,6\n").table
    assert (by_expert.predictions.tolist(), by_expert.outcomes.tolist()) == (
        [[2, 6], [4, 5]],
        [1, 3],
    )
    with pytest.raises(InputError, match=r"1\.csv: line 2, column y: .* line 2 of .*0\.csv"):
        read("round,y,a\nr,1,2\n", "round,y,b\nr,2,2\n")


def test_parquet_keeps_its_types(tmp_path):
    columns = {"ds": [datetime(2024, 1, 1, 6)], "store": [6.0], "y": [1], "a": [NAN], "b": [0.1]}
    pl.DataFrame(columns | {"tags": [[1, 2]]}).write_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet").table
    assert (table.rounds, table.series) == (["2024-01-01T06:00:00"], ["6"])
    np.testing.assert_equal(table.predictions, [[NAN, 0.1]])


def test_a_workbook(tmp_path):
    def save(*sheets):
        with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
            book.add_worksheet("Notes").write_column(0, 0, ["Date of export", "By us"])
            for name in sheets:
                sheet = book.add_worksheet(name)
                sheet.write(0, 0, "Load")
                sheet.write_row(2, 1, ["Date", "series", "Actual", "a", "b"])
                sheet.write_row(3, 1, [date(2024, 2, 1), "06", 1e-12, 1 / 3, "1.234,5"])
                sheet.write_row(4, 1, [date(2024, 2, 2), 6, 2, "#N/A", 1.234])
                sheet.write_row(5, 1, [date(2024, 2, 3), 6, 2, "oops", "#N/A"])

    path, reading = tmp_path / "in.xlsx", ReadOptions(skip_bad_rows=True, decimal=",")
    save("Data")
    source = read_table(path, read_options=reading)
    assert (source.table.rounds, source.table.series) == (["2024-02-01", "2024-02-02"], ["06", "6"])
    np.testing.assert_allclose(source.table.predictions, [[1 / 3, 1234.5], [NAN, 1.234]], 1e-15)
    assert (source.table.outcomes[0], source.bad_rows[0].place) == (1e-12, "row 6")
    save("Old", "New")
    with pytest.raises(InputError, match=r"sheets Old, New .* --sheet"):
        read_table(path)
    with pytest.raises(InputError, match=r"\(sheet New\): row 6, column a"):
        read_table(path, read_options=ReadOptions(sheet="New", decimal=","))


@pytest.fixture
def hub(write, tmp_path):
    header = (
        "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value"
    )
    for model, value in (("team-a", 1), ("team-b", 3)):
        for day in ("2024-01-06", "2024-01-13"):
            lines = [
                f"{day},hosp,0,{day},06,{kind},{value}" for kind in ("quantile,0.5", "mean,NA")
            ]
            lines += [f"{day},trend,0,{day},06,pmf,up,1", f"{day},peak,NA,NA,06,quantile,0.5,9"]
            path = write(f"model-output/{model}/{day}-{model}.csv", "\n".join([header, *lines]))
    last = pl.read_csv(path, null_values="NA", schema_overrides={"location": str})
    last = last.with_columns(pl.col("^.*_date$").str.to_date())
    last[last.columns[::-1]].write_parquet(path.with_suffix(".parquet"))
    path.unlink()
    write("model-output/README.md", "Not a table")
    write(
        "target-data/time-series.csv",
        "date,target,location,location_name,observation,rate\n2024-01-06,hosp,06,California,1,0.1\n"
        "2024-01-06,deaths,06,California,70,0.7\n2024-01-13,hosp,06,California,2,0.2\n",
    )
    return tmp_path


@pytest.mark.parametrize(("folder", "kind"), [(".", None), ("model-output", "point")])
def test_a_hub_with_its_target_data(hub, folder, kind):
    table = read_table(hub / folder, options={"kind": kind}).table
    assert (table.kind, table.experts) == (kind or "quantiles", ["team-a", "team-b"])
    assert (table.series, table.outcomes.tolist()) == (["06", "06"], [1, 2])
    settings = make_settings(rule="mlpol", kind=table.kind, levels=table.labels)
    assert replay_table(table, settings).forecasts.ravel().tolist() == [2, 1]


def test_a_hubs_bad_row_is_traced_to_its_own_file(hub):
    path = hub / "model-output/team-b/2024-01-06-team-b.csv"
    path.write_text(path.read_text().replace("0,2024-01-06,06,mean", "0,2024-01-06,0\x006,mean"))
    with pytest.raises(InputError, match=r"06-team-b\.csv: line 3, column location"):
        read_table(hub)
    source = read_table(hub, read_options=ReadOptions(skip_bad_rows=True))
    (row,) = source.bad_rows
    assert (row.source, row.text) == (str(path), path.read_text().splitlines()[2])
    assert source.table.predictions.tolist() == [[[1], [3]]] * 2


@pytest.mark.parametrize(("last", "value"), [("1,5", 1.5), ("1.500", 1500)])
def test_a_point_far_down_a_table_of_decimal_commas_parts_thousands(write, last, value):
    rows = ["round;outcome;a", *(f"v{n}.0;0,25;0,5" for n in range(20_000)), f"end;0,25;{last}"]
    table = read_table(write("table.csv", "\n".join(rows))).table
    assert table.predictions[-2:, 0].tolist() == [0.5, value]


def test_a_hub_with_two_targets_needs_one_chosen(hub):
    for path in hub.glob("model-output/team-a/*"):
        path.write_text(path.read_text().replace("hosp", "deaths"))
    with pytest.raises(InputError, match="--target: deaths, hosp"):
        read_table(hub)
    table = read_table(hub, read_options=ReadOptions(target="deaths")).table
    assert (table.experts, table.outcomes[0]) == (["team-a"], 70)


@pytest.mark.parametrize("rule", FULL_RULES)
@pytest.mark.parametrize("oddity", [None, "open", "gap", "repeat", "wild", "asleep"])
def test_the_quick_replay_is_the_ledgers(rule, oddity):
    values, outcomes = make_data(150, 3)
    values[:40, 2] = NAN
    rounds = list(map(str, range(150)))
    if oddity == "repeat":
        rounds[9], outcomes[9] = rounds[8], outcomes[8]
    outcomes[{"open": slice(-3, None), "gap": [70]}.get(oddity, [])] = NAN
    values[120] *= {"wild": [1e9, 1, 1], "asleep": NAN}.get(oddity, 1)
    table, settings = Table(list("abc"), rounds, values, outcomes), make_settings(rule=rule)
    quick, full = Replayer(table).replay(settings), replay_table(table, settings)
    np.testing.assert_equal([quick.forecasts, quick.upper], [full.forecasts, full.upper])
    assert msgspec.to_builtins(quick.summary) == msgspec.to_builtins(full.summary)
