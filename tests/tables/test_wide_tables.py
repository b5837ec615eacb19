import gzip

import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.backtest.engine import replay_table
from hedgerow.schema.settings import make_settings
from hedgerow.tables import read_table

CLEAN = "round,outcome,a,b\n06,1,1,3\n7,0,,2.5\n8,,4,5\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path).table

    return read


@pytest.fixture
def forecasts(read):
    """With mlpol, predictions of 1 and 3 give 2 at first, and 1 after an outcome of 1."""
    settings = make_settings(rule="mlpol", pool=True)
    return lambda text: replay_table(read(text), settings).forecasts.tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("round,outcome", "Round,OUTCOME"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n7", "\n\n,,,\n7") + "\n\n",
        ",round,outcome,a,b\n0,06,1,1,3\n1,7,0,,2.5\n2,8,,4,5",
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Load, by day\nDate,2024-01-01\n\n" + CLEAN,
        CLEAN.replace(",,", ",#N/A,").replace("06", '"06"').replace(",", ", "),
        CLEAN.replace("round,outcome", " ID ,Actual"),
        CLEAN.replace("\n7", "\nround,outcome,a,b\n7"),
        "round,y,a,b,store_id,Remarks\n06,1,1,3,,ok\n7,0,,2.5,,\n8,,4,5,,see 7\n",
        '{"round":"06","y":1,"a":1,"b":3}\n{"round":7,"y":0,"b":2.5}\n{"b":5,"a":"4","round":8}',
        '[{"round":"06","y":1,"said":{"a":1,"b":3}},\n{"round":7,"y":0,"said":{"a":NaN,"b":2.5}},'
        '{"round":8,"y":null,"said":{"a":4,"b":5}}]',
    ],
)
def test_saved_forms_read_alike(read, content):
    table = read(content)
    assert (table.experts, table.rounds) == (["a", "b"], ["06", "7", "8"])
    np.testing.assert_equal(table.predictions, [[1, 3], [np.nan, 2.5], [4, 5]])
    np.testing.assert_equal(table.outcomes, [1, 0, np.nan])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("outcome,a\n", "no rows"),
        ("sales,a\n1,2\n", "no column is named outcome, among sales, a; .*--column outcome="),
        ("y,actual,a\n1,2,3\n", "the outcome may be actual or y"),
        ("1,2\n3,4\n", "no header"),
        ("round,outcome\n1,2\n", "no column holds"),
        ("round,outcome,a\n1,1,2\nTotal,1,2\n", "line 3: this is a row of totals"),
        ("outcome,a\n1,2\n2,2\n3,5\n6,9\n", "line 5: this is a row of totals"),
        ("outcome;a\n1;2,500\n", "line 2, column a: '2,500' may have .*--decimal"),
        ("outcome;a\n1;2.500\n", "'2.500' may have decimals or thousands"),
        ("outcome;a\n1,5;2,5\n1;2.5\n", "line 3, column a: '2.5' is not a number"),
        ("outcome,a\n1,12 kg\n", "'12 kg' is not a number"),
        ("outcome,a,b\n1,2,3\n1,2\n", "line 3: the header has 3 fields, but this has 2"),
        ('round,outcome,a\n"r\ns",1,2\nt,1,x\n', "line 4, column a"),
        ('round,outcome,a\n"r,1,2\ns,1,2\n', "line 2: its quotes do not match"),
        ("outcome,,a\n1,1.5,2\n", "a column of numbers has no name"),
        ("date,city,y,a\n2024-01-01,p,1,1\n2024-01-01,q,2,2\n", "line 3, column date: .*series="),
        ("round,team,value,y\nr,p,1,1\nr,q,2,1\n", "also on line 2; .*--column expert="),
        ("date,y,a\n2024-01-02,1,1\n2024-01-01,2,2\n", "learn from the future; .*--delay 0s"),
        ("round,horizon,y,a\nr,2,1,1\n", "horizons but no times.*--delay"),
        ("n,y,a\n" + "".join(f"{n},50,2\n" for n in range(6)), "'n' looks like an id.*--ignore"),
        ("when,y,a\n" + "".join(f"2024010{n},5,2\n" for n in "13579"), "'when' looks like an id"),
        ('{"y": 1, "a": 2}\n\n{"y": 1, "a": "x"}\n', "line 3, column a: 'x' is not a number"),
        ('{"y": 1, "a": 2}\n{"y": 1,\n', "line 2: it is not valid JSON"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "ended before"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (CLEAN.encode("utf-16"), "--encoding"),
        ("outcome,a,a\n1,2,3\n", "2 columns are named 'a'"),
        ("outcome,a\n1,2\n\n3,x\n", "line 4, column a: 'x' is not a number"),
        ("outcome,a\ninf,2\n", "line 2, column outcome"),
        ("outcome,a\n1,2,3\n", "line 2: the header has 2 fields, but this has 3"),
        ("round,outcome,a\n,1,2\n", "line 2, column round"),
        ("quantile,outcome,a\n0.5,1,2\n", "'quantile' belongs in a long table"),
        ("known_at,outcome,a\n1,1,2\n", "both or neither"),
        (
            "issued_at,known_at,outcome,a\n01/02/2024,2024-03-01,1,2\n",
            "column issued_at.*--day-first",
        ),
        ("outcome,é\n1,2\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_bad_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read(content)


def test_made_up_ids_follow_the_rows_number_and_content(read):
    first = read("outcome,a,b\n1,2,3\n1,2,3\n").rounds
    assert first == ["1-95cb8e35e0", "2-95cb8e35e0"]  # Stored tasks rely on these never changing.
    assert read("b,outcome,a,new\n3.0,1,2,\n3,1,2,\n7,7,7,7\n").rounds[:2] == first
    assert read("outcome,a,b\n1,3,2\n").rounds[0] != first[0]


def test_every_series_of_a_round_is_forecast_before_any_is_learnt(forecasts):
    rows = "r1,x,1,1,3\nr2,x,1,1,3\nr1,y,1,1,3\nr2,y,1,1,3\n"
    assert forecasts("round,series,outcome,a,b\n" + rows) == [2, 1, 2, 1]


def test_a_forecast_learns_only_from_what_was_known_when_it_was_issued(forecasts):
    rows = "c,2024-01-03,2024-01-05\na,2024-01-01,2024-01-03\nb,2024-01-02T23:00,2024-01-04\n"
    text = "round,issued_at,known_at,outcome,a,b\n" + rows.replace("\n", ",1,1,3\n")
    assert forecasts(text) == [1, 2, 2]


def test_an_outcome_never_precedes_its_own_predictions(forecasts):
    rows = "r,2,1,3,1,1,3\nr,0,5,3,1,1,3\ns,0,6,7,1,1,3\n"
    assert forecasts("round,horizon,issued_at,known_at,outcome,a,b\n" + rows) == [2, 2, 1]


def test_an_outcome_known_later_is_a_revision(read):
    text = "round,issued_at,known_at,outcome,a\nr,1,9,120,0\nr,1,2,100,0\n"
    summary = replay_table(read(text), make_settings(rule="mean")).summary
    assert (summary.rounds, summary.loss, summary.revised) == (1, 120**2, 1)


def test_two_outcomes_for_a_round_stop_a_replay(forecasts):
    with pytest.raises(InputError, match=r"line 3, column outcome: '2' differs .* on line 2"):
        forecasts("round,outcome,a\nr,1,1\nr,2,1\n")


def test_a_formulas_error_is_an_empty_cell(read):
    table = read("outcome,a,b\n#VALUE!,#DIV/0!,1\n2,#¡REF!,#NAME?\n3,4,5\n")
    np.testing.assert_equal(table.predictions, [[np.nan, 1], [np.nan, np.nan], [4, 5]])
    np.testing.assert_equal(table.outcomes, [np.nan, 2, 3])


def test_a_series_spelt_two_ways_is_refused_unless_they_share_a_round(read):
    text = "round,series,outcome,a\n1,North,1,1\n2,North,1,1\n{},NORTH,1,1\n"
    with pytest.raises(
        InputError, match="line 4, column series: 'NORTH' is spelt 'North' on line 2"
    ):
        read(text.format(3))
    assert read(text.format(2)).series == ["North", "North", "NORTH"]
