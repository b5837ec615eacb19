"""Long tables, outcomes in a file of their own, and the kinds other than point."""

import gzip

import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.backtest.compare import compare_table
from hedgerow.backtest.engine import replay_table
from hedgerow.schema import limits
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE, pack
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table
from hedgerow.tables import read_table, settings_for

NAN = np.nan
STEPS = {PREDICT: "?", SETTLE: "!", SETTLE | REVISE: "!!", PREDICT | SETTLE: "?!"}


@pytest.fixture
def read(tmp_path):
    """Lines are separated by spaces."""

    def read(text, outcomes=None, **options):
        table, apart = tmp_path / "table.csv", tmp_path / "outcomes.csv.gz"
        table.write_text(text.replace(" ", "\n"))
        apart.write_bytes(gzip.compress((outcomes or "").replace(" ", "\n").encode()))
        return read_table(table, apart if outcomes else None, options)

    return read


def order(table):
    """`r?` is round r's forecast, `r!` its outcome, and `r!!` a revision."""
    return " ".join(
        round + STEPS[step]
        for block, _ in in_blocks(table)
        for round, step in zip(block.rounds, block.steps, strict=True)
    )


def replayed(table, **options):
    return replay_table(table, settings_for(table, options))


def test_wide_long_and_split_tables_give_the_same_forecasts(read):
    outcomes = "series,round,outcome y,1,3 x,2,1 x,1,1"
    sources = [
        read("round,series,outcome,a,b 1,x,1,1,3 1,y,3,1,3 2,x,1,1,3 2,y,,,4"),
        read("round,series,a,b 1,x,1,3 1,y,1,3 2,x,1,3 2,y,,4", outcomes),
        read(
            "Round,series,Expert,VALUE 1,x,a,1 1,y,a,1 2,x,a,1 1,x,b,3 1,y,b,3 2,x,b,3 2,y,b,4",
            outcomes,
        ),
        read(
            "round,series,expert,value,outcome 1,x,a,1,1 1,x,b,3, 1,y,a,1,3 1,y,b,3,3.0"
            " 2,x,b,3,1 2,x,a,1,1 2,y,a,NA, 2,y,b,4,"
        ),
    ]
    for source in sources:
        np.testing.assert_equal(source.table.outcomes, [1, 3, 1, NAN])
        assert replayed(source.table, rule="mlpol").forecasts.tolist() == [2, 2, 1, 4]


def test_levels_are_numbers_however_they_are_spelt(read):
    table = read(
        "round,expert,quantile,value,outcome r,a,0.50,2,5 r,a,.3,1,5 r,a,0.9,3,5"
        " r,b,9e-1,9,5 r,b,0.5,4,5 r,b,0.30000000000000004,3,5"
    ).table
    assert (table.kind, table.labels) == ("quantiles", ["0.3", "0.5", "0.9"])
    assert replayed(table, rule="mlpol").forecasts.tolist() == [[2, 3, 6]]


def test_a_level_counts_if_half_of_the_sets_give_it_or_it_is_declared(read):
    text = "round,expert,quantile,value r,a,.5,1 r,a,.9,2 r,b,.5,3 r,b,.9,4 r,c,.5,5 r,d,.1,6"
    source = read(text)
    assert source.table.labels == ["0.5", "0.9"]
    np.testing.assert_equal(source.table.predictions[0], [[1, 2], [3, 4], [5, NAN], [NAN, NAN]])
    assert "other levels: 0.1." in source.warnings[0]
    declared = read(text, levels=[0.5, 0.1]).table
    np.testing.assert_equal(declared.predictions[0], [[NAN, 1], [NAN, 3], [NAN, 5], [6, NAN]])


def test_classes_are_text(read):
    text = "round,expert,class,value r,a,06,.2 r,a,6,.3 r,a,None,.4 r,a,1,.1 s,a,1,1 t,a,1,1"
    table = read(text + " u,a,1,1", "round,outcome r,6 s,None t,1.0 u,NA").table
    assert (table.kind, table.labels) == ("probabilities", ["06", "6", "None", "1"])
    np.testing.assert_equal(table.outcomes, [1, 2, 3, NAN])
    declared = read(text, "round,outcome r,6", classes=["1", "6", "None", "06"]).table
    assert declared.predictions[0, 0].tolist() == [0.1, 0.3, 0.4, 0.2]


@pytest.mark.parametrize("options", [{"kind": "probabilities"}, {"loss": "brier"}])
def test_chances_with_no_class_column_are_binary(read, options):
    table = read("outcome,a,b TRUE,.6,.8 0.0,.2, ,.5,.5", **options).table
    assert (table.kind, table.predictions.shape) == ("probabilities", (3, 2))
    assert replayed(table, rule="mean", **options).loss == pytest.approx(0.3**2 + 0.2**2)


@pytest.mark.parametrize(
    "text",
    [
        "round,issued_at,known_at,a,b r,1,3,.2,.9 s,2,4,,.1",
        "round,issued_at,known_at,expert,value r,1,2,a,.2 r,1,3,b,.9 s,2,4,b,.1",
    ],
)
def test_every_step_of_a_table_of_actions_has_its_losses(read, text):
    table = read(text, kind="actions").table
    [(block, rows)] = in_blocks(table)
    assert (order(table), rows.tolist()) == ("r? s? r! s!", [0, 1])
    np.testing.assert_equal(block.predictions, [[0.2, 0.9], [NAN, 0.1]] * 2)
    assert replayed(table).expected_losses == pytest.approx([0.55, 0.1])


def test_revised_repeated_and_unmatched_outcomes(read):
    table = read(
        "round,issued_at,a 07,2024-01-01,0 08,2024-01-03,0",
        "round,known_at,outcome 07,2024-01-09,120 07,2024-01-02,100 07,2024-01-02,100"
        " 07,2024-01-04,100 8,2024-01-05,1 09,,",
    ).table
    assert order(table) == "07? 07! 08? 8! 07!!"
    np.testing.assert_equal(table.outcomes, [120, NAN])
    summary = replayed(table, rule="mean").summary
    assert (summary.rounds, summary.loss, summary.revised, summary.unmatched) == (1, 120**2, 1, 1)


def test_without_times_outcomes_follow_their_rounds_whatever_their_own_order(read):
    table = read("round,horizon,a r,1,0 s,1,0 r,0,0", "round,outcome z,1 s,1 r,1").table
    assert order(table) == "r? r? r! s? s! z!"


def test_a_row_is_issued_with_its_last_prediction_before_the_outcome(read):
    source = read(
        "round,issued_at,expert,value r,3,a,6 r,1,a,5 r,2,b,7 r,5,b,9 r,6,c,9 s,8,a,1 s,9,b,2",
        "round,known_at,outcome r,5,9 s,7,1",
    )
    np.testing.assert_equal(source.table.predictions, [[6, 7, NAN], [1, 2, NAN]])
    assert source.table.issued_at.tolist() == [3, 9]
    assert "outcome was known: 2, from line 5 on" in source.warnings[0]
    assert order(source.table) == "r? r! s? s!"


def test_a_long_table_with_no_round_column_pairs_its_lines_in_turn(read):
    table = read("expert,value,outcome a,1,5 a,2,6 b,3,5 b,4,6").table
    assert (table.predictions.tolist(), table.outcomes.tolist()) == ([[1, 3], [2, 4]], [5, 6])
    assert read("expert,value a,1 b,3").table.rounds == table.rounds[:1]
    assert read("expert,value a,3 b,1").table.rounds != table.rounds[:1]


def test_a_line_may_bring_only_an_outcome(read):
    header = "round,series,issued_at,known_at,expert,quantile,value,outcome"
    assert order(read(f"{header} r,x,1,,a,.5,1, r,x,,2,,,,3").table) == "r? r!"
    [(block, _)] = in_blocks(read(f"{header} r,x,,2,,,,3", levels=[0.5]).table)
    assert (block.rounds[-1], block.series[-1], block.outcomes[-1]) == ("r", "x", 3)


def test_what_is_ignored_is_reported(read):
    source = read("round,expert,value,team r,a,1,x r,a,1.0,y", "round,outcome,by r,,me")
    assert source.origins[0].roles["team"] == source.origins[1].roles["by"] == "ignored"
    assert source.warnings == ["No outcome is given, so nothing can be learnt yet."]
    assert order(source.table) == "r?"


def test_a_series_in_one_file_only_is_named(read):
    source = read("round,series,a r,x,1 r,06,1", "round,series,outcome r,x,1 r,6,1")
    assert source.warnings == ["These series have only predictions or only outcomes: '06', '6'."]


def test_the_losses_of_actions_may_be_revised(read):
    table = read("round,issued_at,known_at,a,b r,1,2,1, r,1,3,1, r,1,4,5,", kind="actions").table
    assert order(table) == "r? r? r? r! r!!"
    assert replayed(table).loss == compare_table(table, {}).oracles["expert"].loss == 5


def test_blocks_with_labels_stay_within_the_entry_limit():
    names, labels = list(map(str, range(200))), list(map(str, range(100)))
    values = np.broadcast_to(0.01, (200, 200, 100))
    table = Table(names, names, values, np.zeros(200), kind="probabilities", labels=labels)
    assert max(len(pack(block)) for block, _ in in_blocks(table)) < limits.ENTRY_BYTES


LONG = "round,expert,value r,a,1"
CLASSES = "round,expert,class,value r,a,H,.5 r,a,A,.5"
QUANTILES = "round,expert,quantile,value r,a,.5,1"


@pytest.mark.parametrize(
    ("text", "outcomes", "options", "message"),
    [
        (LONG + " r,a,2", None, {}, "table.csv: line 3, column value: '2' differs .* line 2"),
        (LONG + " s,a,1 t,A.,1", None, {}, "line 4, column expert: 'A.' is spelt 'a' on line 2"),
        (LONG + " r,,2", None, {}, "line 3, column expert: '' is empty"),
        (LONG + " r,b,x", None, {}, "line 3, column value: 'x' is not a number"),
        ("expert,value a,1 b,2 a,3", None, {}, "needs a round column"),
        (LONG, "round,outcome r,1 r,2", {}, "gz: line 3, column outcome: '2' differs .* line 2"),
        (LONG, "round,outcome r,x", {}, "gz: line 2, column outcome: 'x' is not a number"),
        (LONG, "round,p,q r,1,2", {}, "gz: no column is named outcome"),
        (LONG, "outcome 1", {}, "gz: it needs a round column"),
        (LONG, "round,series,outcome r,x,1", {}, "table.csv: it needs a series column"),
        ("round,series,a r,x,1", "round,outcome r,1", {}, "gz: it needs a series column"),
        ("round,outcome,a r,1,1", "round,outcome r,1", {}, "outcome column belongs in"),
        (LONG, "round,known_at,outcome r,1,1", {}, "table.csv: it has no issued_at"),
        ("round,issued_at,a r,1,1", "round,outcome r,1", {}, "gz: it has no known_at"),
        (
            "round,issued_at,a r,1,1",
            "round,known_at,outcome r,2024-01-01,1",
            {},
            "gz: one of issued_at and known_at is dates",
        ),
        (CLASSES, "round,outcome r,D", {}, r"line 2, .*'D' is not one of the classes \(H, A\)"),
        (CLASSES, None, {"classes": ["H", "D"]}, "line 3, column class: 'A' is not one of"),
        (CLASSES, None, {"kind": "point"}, "class column makes it probabilities, not point"),
        ("round,expert,class,value r,a,H,1", None, {}, "'H' is its only class"),
        (QUANTILES + " r,a,90,2", None, {}, "line 3, column quantile: '90' is not a level"),
        (QUANTILES + " r,b,.1,1 r,c,.9,1", None, {}, "no level is given by half"),
        (QUANTILES, None, {"levels": [0.5, 0.9]}, "no expert gives the level 0.9"),
        (LONG, None, {"kind": "quantiles"}, "needs the columns expert, quantile and value"),
        ("outcome,a 2,.5", None, {"loss": "log"}, "line 2, column outcome: '2' is not from 0 to 1"),
        ("outcome,a 1,1", None, {"kind": "actions"}, "takes no outcome column"),
        ("round,a r,1", "round,outcome r,1", {"kind": "actions"}, "takes no outcomes"),
        ("outcome,a 1,1", None, {"kind": "pint"}, "unknown kind 'pint'"),
    ],
)
def test_a_bad_table_is_explained(read, text, outcomes, options, message):
    with pytest.raises(InputError, match=message):
        read(text, outcomes, **options)


def test_outcomes_that_spell_a_series_otherwise_are_refused(read):
    with pytest.raises(InputError, match=r"line 2, column series: 'NORTH' is spelt 'North' in"):
        read("round,series,expert,value 1,North,a,1", "round,series,outcome 1,NORTH,1")


@pytest.mark.parametrize("slip", ["North", "north."])
def test_a_series_that_is_misspelt_on_one_experts_line_is_refused(tmp_path, slip):
    lines = [f"{day},north,{expert},1,2" for day in (1, 2) for expert in "ab"]
    header, file = "round,series,expert,value,outcome", tmp_path / "long.csv"
    file.write_text("\n".join([header, lines[0].replace("north", slip), *lines[1:]]))
    with pytest.raises(InputError, match=r"line 2.*is spelt 'north' on line 3"):
        read_table(file)
    file.write_text("\n".join([header, *lines, *(one.replace("north", slip) for one in lines)]))
    assert set(read_table(file).table.series) == {"north", slip}
