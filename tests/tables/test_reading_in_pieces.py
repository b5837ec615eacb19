"""A source read a piece at a time gives what it gives when read whole."""

import gzip
import json

import msgspec
import numpy as np
import polars as pl
import pytest

from hedgerow import InputError
from hedgerow.tables import (
    Cells,
    ReaderState,
    ReadOptions,
    TextReader,
    cells_from_records,
    interpret,
    line_keys,
    read_pieces,
    read_table,
)

NAN = np.nan
SKIP = ReadOptions(skip_bad_rows=True)


def follow(lines, reading=SKIP):
    """Each line's table, from a reader that is restarted from its stored state every time."""
    stored, sources = msgspec.json.encode(ReaderState()), []
    for line in lines:
        reader = TextReader("log", reading, msgspec.json.decode(stored, type=ReaderState))
        cells = reader.read(line if isinstance(line, bytes) else f"{line}\n".encode())
        stored = msgspec.json.encode(reader.state)
        if cells is not None:
            sources.append(interpret(cells, None, {}, reading))
    return sources


def rounds(sources):
    return [round for source in sources for round in source.table.rounds]


def bad_rows(sources):
    return [(r.place, r.column, r.text) for source in sources for r in source.bad_rows]


@pytest.mark.parametrize("form", ["csv", "csv.gz", "jsonl", "parquet"])
def test_pieces_have_the_rows_and_ids_of_the_whole(tmp_path, form):
    values = np.random.default_rng(0).normal(size=(60, 3))
    values[:30, 2] = NAN
    frame = pl.DataFrame(values, schema=["outcome", "a", "late"]).fill_nan(None)
    path = tmp_path / f"in.{form}"
    if form == "parquet":
        frame.write_parquet(path)
    else:
        text = (frame.write_ndjson() if form == "jsonl" else frame.write_csv()).encode()
        path.write_bytes(gzip.compress(text) if form == "csv.gz" else text)
    pieces = [interpret(cells, None, {}) for cells in read_pieces(path, ReadOptions(), 400)]
    assert len(pieces) > 3
    assert rounds(pieces) == read_table(path).table.rounds
    np.testing.assert_equal(np.vstack([one.table.predictions for one in pieces]), values[:, 1:])


def test_a_long_tables_last_group_can_be_held_for_the_next_piece(tmp_path):
    path = tmp_path / "long.csv"
    lines = [f"{expert},{row + 0.5},{row}\n" for row in range(30) for expert in "abc"]
    path.write_text("expert,value,outcome\n" + "".join(lines))
    held, sources = [], []
    for piece in read_pieces(path, ReadOptions(), 100):
        cells = Cells.concat([*held, piece])
        ids = line_keys(cells)["round"].to_numpy()
        held = [cells.filter(ids == ids[-1])]
        sources.append(interpret(cells.filter(ids != ids[-1]), None, {}))
    assert rounds([*sources, interpret(held[0], None, {})]) == read_table(path).table.rounds


def test_a_followed_file_sets_bad_lines_aside():
    lines = ["Load, by day", "", "date;y;a", "13/01/2024;1,5;2", "14/01/2024;1", b"x;\xff;1\n"]
    lines += ["date;y;a", "01/02/2024;1.234;", "02/02/2024;1;oops", '"a', 'b";1;2', ";1;1"]
    sources = follow(lines)
    assert rounds(sources) == ["2024-01-13", "2024-02-01", "a\nb"]
    assert [y for source in sources for y in source.table.outcomes] == [1.5, 1234, 1]
    assert bad_rows(sources)[:3] == [
        ("line 5", "", "14/01/2024;1"),
        ("line 6", "", "x;\ufffd;1"),
        ("line 9", "a", "02/02/2024;1;oops"),
    ]
    assert bad_rows(sources)[3][:2] == ("line 12", "date")


def test_followed_json_may_bring_columns_later():
    records = [{"round": 6, "a": 1}, {"round": 6, "y": 2}, [], {"round": "07", "b": 3, "y": None}]
    sources = follow(["{oops", *map(json.dumps, records)])
    assert rounds(sources) == ["6", "6", "07"]
    assert [source.table.experts for source in sources] == [[], ["a"], [], [], ["b"]]
    assert sources[2].table.outcomes.tolist() == [2]
    assert bad_rows(sources) == [("line 1", "", "{oops"), ("line 4", "", "[]")]


def test_a_delay_in_rounds_counts_on_from_piece_to_piece():
    lines = ["round,series,y,a", "p,n,1,1", "p,s,1,1", "q,n,1,1\nq,s,1,1\nr,n,1,1", "r,s,1,1"]
    known = [at for one in follow(lines, ReadOptions(delay="2")) for at in one.table.known_at]
    assert known == [2, 2, 3, 3, 4, 4]


def test_totals_are_known_only_in_the_last_piece():
    reader = TextReader("in", ReadOptions())
    assert len(reader.read(b"y,a\n1,2\n2,2\n3,5\n6,9\n")) == 4
    with pytest.raises(InputError, match="line 6: this is a row of totals"):
        reader.read(b"12,18\n", last=True)
    assert reader.state.lines == 5


@pytest.mark.parametrize("name", ["cpu", "value", "response_time"])
def test_a_bare_series_may_have_any_name(name):
    records = [{"host": "x", "timestamp": 1700000000.5, name: 25}]
    bare = ReadOptions(bare=True)
    table = interpret(cells_from_records(records, "poll", bare), None, {}, bare).table
    assert (table.rounds, table.outcomes.tolist()) == (["1700000000.5"], [25])
    assert (table.experts, table.predictions.shape) == ([], (1, 0))
