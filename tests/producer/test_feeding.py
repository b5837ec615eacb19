import json
import subprocess

import numpy as np
import pytest

from hedgerow.errors import InputError
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.schedule import in_blocks
from hedgerow.tables import ReadOptions
from hedgerow.tables.baselines import with_baselines
from hedgerow_console.cli import feed_files
from hedgerow_console.cli.feed_files import send_files
from hedgerow_producer.feeds.pacing import Pace
from hedgerow_producer.tasks import list_tasks
from hedgerow_producer.transport.connection import connect
from support.helpers import HEDGEROW
from support.streams import SHAPES, assert_as_replayed, destination, learnt, lines_of, table_of

WHOLE = "all are read at once"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(feed_files, "READ_WHOLE_BYTES", 0)
    monkeypatch.setattr(feed_files, "PIECE_BYTES", 300)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_file_fed_in_pieces_gives_the_forecasts_of_the_whole(
    shape, client, url, tmp_path, capsys
):
    table = table_of(tmp_path, *lines_of(shape, rounds=40))
    to = destination(client, url, shape, rule="fixed_share")  # It counts experts still to come.
    for _ in range(2):
        assert send_files(to, [tmp_path / "whole.txt"], None, ReadOptions(), None) == len(
            table.rounds
        )
        assert_as_replayed(client, table, rule="fixed_share")
    assert WHOLE not in capsys.readouterr().err


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("shape", ["series", "delayed", "long"])
def test_a_file_sorted_by_series_is_read_whole(shape, client, url, tmp_path, capsys):
    header, lines = lines_of(shape)
    table = table_of(tmp_path, header, sorted(lines, key=lambda line: "south" in line))
    send_files(destination(client, url), [tmp_path / "whole.txt"], None, ReadOptions(), None)
    assert_as_replayed(client, table)
    assert WHOLE in capsys.readouterr().err


@pytest.mark.usefixtures("small_pieces")
def test_a_bad_row_in_the_last_piece_sends_nothing(client, url, tmp_path):
    header, lines = lines_of("wide", rounds=60)
    (path := tmp_path / "a.csv").write_text(header + "".join(lines) + "r,1,,oops\n")
    with pytest.raises(InputError, match="line 62, column b"):
        send_files(destination(client, url), [path], None, ReadOptions(), None)
    assert not list_tasks(client)
    assert (
        send_files(destination(client, url), [path], None, ReadOptions(skip_bad_rows=True), None)
        == 60
    )


@pytest.mark.usefixtures("small_pieces")
def test_baselines_go_on_from_piece_to_piece(client, url, tmp_path):
    lines = [f"{t},{np.sin(t):.4f}\n" for t in range(100)]
    table = with_baselines(table_of(tmp_path, "round,load\n", lines, bare=True), [6])
    to = destination(client, url, seasons=[6])
    send_files(to, [tmp_path / "whole.txt"], None, ReadOptions(bare=True), None)
    assert assert_as_replayed(client, table).open_rounds == 1


@pytest.mark.usefixtures("small_pieces")
def test_a_date_out_of_order_is_refused_in_pieces_too(client, url, tmp_path):
    years = [*range(1950, 1990), 1900, *range(1990, 2020)]
    (path := tmp_path / "a.csv").write_text(
        "date,y,a\n" + "".join(f"{y}-01-01,1,2.5\n" for y in years)
    )
    with pytest.raises(InputError, match="1900-01-01 comes after"):
        send_files(destination(client, url), [path], None, ReadOptions(), None)


def test_standard_input_is_fed(client, url, tmp_path):
    header, lines = lines_of("series")
    command = [*HEDGEROW, "feed", "t", "-", "--redis", url]
    subprocess.run(command, input=header + "".join(lines), text=True, check=True)
    assert_as_replayed(client, table_of(tmp_path, header, lines))


@pytest.mark.parametrize(
    ("rounds", "speed", "due"),
    [
        (["2024-01-01T00:00", "2024-01-01T01:00", "2024-01-01T04:00"], 3600, [0, 1, 4]),
        (["x", "y", "z"], 2, [0, 0.5, 1]),
    ],
)
def test_history_keeps_its_spacing(rounds, speed, due, tmp_path):
    table = table_of(tmp_path, "round,outcome,a\n", [f"{round},1,2\n" for round in rounds])
    schedule = list(Pace(table, speed).schedule())
    assert [time for time, _ in schedule] == pytest.approx(due, abs=0.03)
    assert [block.rounds for _, block in schedule] == [[round] for round in rounds]


@pytest.mark.parametrize("shape", ["delayed", "quantiles"])
def test_playing_changes_no_forecast(shape, client, url, tmp_path):
    table = table_of(tmp_path, *lines_of(shape))
    blocks = [block for _, block in Pace(table, 200).schedule()]
    assert len(blocks) > len(list(in_blocks(table)))
    assert sum((block.steps & PREDICT).sum() for block in blocks) == len(table.rounds)
    send_files(destination(client, url), [tmp_path / "whole.txt"], None, ReadOptions(), 200)
    assert_as_replayed(client, table)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["a.csv", "--speed", "0"], "above 0"),
        (["a.csv", "--speed", "2", "--follow"], "finished files"),
        (["a.csv", "b.csv", "--follow"], "one source"),
        (["a.csv", "--every", "5s"], "needs a URL"),
        (["missing.csv", "--follow"], "no such file"),
        (["missing.csv"], "missing.csv"),
    ],
)
def test_flags_that_do_not_fit_are_refused(arguments, problem, live):
    assert problem in live("feed", "t", *arguments, code=1)


def test_each_real_set_fed_live_ends_with_the_loss_of_its_replay(shared, own_real_url, run):
    client = connect(own_real_url)
    sets = [path for path in shared.glob("data/*.csv*") if "outcomes" not in path.name]
    assert len(sets) == 7
    for path in sets:
        apart = path.with_name(path.name.replace(".csv", "_outcomes.csv"))
        files = [path, "--outcomes", apart] if apart.exists() else [path]
        client.flushall()
        run("feed", "t", *files, "--redis", own_real_url)
        status, replayed = learnt(client), json.loads(run("replay", *files, "--json"))
        assert (status.rounds, status.rejected) == (replayed["rounds"], 0)
        assert status.loss == pytest.approx(replayed["loss"], rel=1e-12)
