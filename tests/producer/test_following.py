import bz2
import gzip
import itertools
import lzma
import os
import random
import shutil
import subprocess

import pytest

from hedgerow.errors import HedgerowError, InputError
from hedgerow.tables import ReadOptions
from hedgerow.tables.baselines import with_baselines
from hedgerow_producer import Producer
from hedgerow_producer.errors import Unreachable
from hedgerow_producer.feeds import follow, sink
from hedgerow_producer.feeds.follow import Follower
from hedgerow_producer.transport.keys import TaskKeys
from support.helpers import HEDGEROW, eventually, final_forecasts
from support.streams import SHAPES, assert_as_replayed, destination, learnt, lines_of, table_of


@pytest.fixture(autouse=True)
def _never_quiet(monkeypatch):
    monkeypatch.setattr(follow, "QUIET_SECONDS", float("inf"))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").touch()
    return tmp_path / "log.csv"


def append(path, text):
    with path.open("a", newline="") as file:
        file.write(text)


def catch_up(follower, *, quiet=False):
    with pytest.MonkeyPatch.context() as patch:
        if quiet:
            patch.setattr(follow, "QUIET_SECONDS", 0)
        sent = [follower.step()]
        while not follower.at_end:
            sent.append(follower.step())
    return [row for source in sent if source for row in source.bad_rows]


def rotate(log, number, how):
    older = log.with_name(f"{log.name}.{number}")
    if how == "rename":
        log.rename(older)
    else:
        shutil.copy(log, older)
    os.utime(older, (number, number))  # A file system's clock may be too coarse to order them.
    log.write_text("")


@pytest.mark.parametrize("shape", SHAPES)
def test_half_lines_rotation_and_restarts_change_no_forecast(shape, client, url, log):
    rng, rotations = random.Random(shape), itertools.count(1)
    header, lines = lines_of(shape, rounds=20)
    to = destination(client, url, shape, rule="mlpol")
    follower = Follower(to, log, None, ReadOptions())
    append(log, header + "".join(lines[:7]))
    catch_up(follower)
    for line in lines[7:]:
        luck = rng.random()
        if luck < 0.1:
            rotate(log, next(rotations), rng.choice(["rename", "copy"]))
            append(log, rng.choice([header, ""]))
        elif luck < 0.25:
            follower = Follower(destination(client, url), log, None, ReadOptions())
        cut = rng.randrange(len(line))
        append(log, line[:cut])
        if rng.random() < 0.5:
            assert not catch_up(follower)
        append(log, line[cut:])
        if luck < 0.1:
            assert not catch_up(follower)
    catch_up(follower, quiet=True)
    table = table_of(log.parent, header, lines)
    status = assert_as_replayed(client, table, settled=shape != "delayed", rule="mlpol")
    assert status.rejected == 0


def compress(path, suffix, time):
    packed = path.with_name(path.name + suffix)
    packed.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].compress(path.read_bytes()))
    os.utime(packed, (time, time))
    path.unlink()


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz"])
def test_what_was_written_and_rotated_while_it_was_stopped_is_found(client, url, log, suffix):
    header, lines = lines_of("wide")
    append(log, header + "".join(lines[:5]))
    catch_up(Follower(destination(client, url), log, None, ReadOptions()))
    append(log, "".join(lines[5:10]))
    for number, some in enumerate((lines[10:15], lines[15:]), 1):
        rotate(log, number, "rename")
        if suffix:
            compress(log.with_name(f"log.csv.{number}"), suffix, number)
        append(log, header + "".join(some))
    catch_up(Follower(destination(client, url), log, None, ReadOptions()))
    assert assert_as_replayed(client, table_of(log.parent, header, lines)).repeats <= 1


@pytest.mark.parametrize("how", ["rename", "copy"])
def test_a_file_that_is_compressed_while_it_is_followed_is_read_once(client, url, log, how):
    header, lines = lines_of("no ids")  # Whose rows would count again if they were read again.
    append(log, header + "".join(lines[:5]))
    catch_up(follower := Follower(destination(client, url), log, None, ReadOptions()))
    append(log, "".join(lines[5:10]))
    rotate(log, 1, how)
    compress(log.with_name("log.csv.1"), ".gz", 2)
    log.with_name("log.csv.2.gz").write_bytes(b"half written")
    log.with_name("log.csv.2").write_text(header + "".join(lines[10:15]))
    append(log, header + "".join(lines[15:]))
    catch_up(follower)
    assert_as_replayed(client, table_of(log.parent, header, lines))


def test_a_damaged_rotated_file_is_named_and_not_skipped(client, url, log):
    header, lines = lines_of("wide")
    append(log, header + "".join(lines[:5]))
    catch_up(follower := Follower(destination(client, url), log, None, ReadOptions()))
    log.with_name("log.csv.1.gz").write_bytes(gzip.compress(log.read_bytes())[:-20])
    log.write_text(header + lines[9])
    with pytest.raises(InputError, match=r"log\.csv\.1\.gz may hold unread rows"):
        catch_up(follower)


def test_actuals_beside_their_forecasts_are_not_counted_again_without_horizons(client, url, log):
    with Producer("t", url) as producer:
        producer.predictions("r", {"a": 1.0, "b": 3.0}, horizon=1)
    learnt(client)
    append(log, "round,outcome,a,b\nr,2,1,3\n")
    with pytest.raises(InputError, match="add a horizon column"):
        catch_up(Follower(destination(client, url), log, None, ReadOptions()), quiet=True)
    log.write_text("round,horizon,outcome,a,b\nr,1,2,1,3\n")
    catch_up(Follower(destination(client, url), log, None, ReadOptions()), quiet=True)
    assert learnt(client).rounds == 1


@pytest.mark.parametrize("sent", [False, True])
def test_a_crash_on_either_side_of_the_send_loses_and_doubles_nothing(sent, client, url, log):
    append(log, "round,expert,value\nr,a,6\nq,a,1\n")
    to = destination(client, url)
    send = to.producer.send_entry

    def crash(*entry):
        if sent:
            send(*entry)
        raise SystemExit

    to.producer.send_entry = crash
    with pytest.raises(SystemExit):
        catch_up(Follower(to, log, None, ReadOptions()))
    catch_up(Follower(destination(client, url), log, None, ReadOptions()), quiet=True)
    status = learnt(client)
    assert (status.open_rounds, status.repeats) == (2, int(sent))


def test_an_outage_is_waited_out(client, url, log, monkeypatch):
    monkeypatch.setattr(sink, "_RETRY_SECONDS", 0)
    header, lines = lines_of("wide")
    append(log, header + "".join(lines))
    to, failures = destination(client, url), [Unreachable("down")] * 3
    send = to.producer.send_entry

    def flaky(*entry):
        send(*entry)
        if failures:
            raise failures.pop()

    to.producer.send_entry = flaky
    catch_up(Follower(to, log, None, ReadOptions()))
    assert_as_replayed(client, table_of(log.parent, header, lines))


def test_bad_rows_are_set_aside_where_status_shows_them(client, url, log):
    follower = Follower(destination(client, url), log, None, ReadOptions())
    append(log, "round,outcome,a\nr1,1,2\n")
    catch_up(follower)
    append(log, "r2,1,oops\n")
    bad = catch_up(follower)
    append(log, "r3,1,2,3,4\nr4,1,2\n")
    bad += catch_up(follower)
    assert [(row.place, row.column) for row in bad] == [("line 3", "a"), ("line 4", "")]
    status = learnt(client)
    assert (status.rounds, status.rejected) == (2, 2)
    kept = client.xrange(TaskKeys.of("t").rejected)[0][1]
    assert b"log.csv: line 3, column a: 'oops'" in kept[b"reason"]
    assert b"oops" in kept[b"text"]


def test_experts_and_outcomes_may_each_come_in_their_own_time(client, url, log):
    follower = Follower(destination(client, url), log, None, ReadOptions())
    for text in ("round,expert,value,outcome\nr,a,1,\n", "r,b,3,\n", "r,,,2.5\n"):
        append(log, text)
        assert not catch_up(follower, quiet=True)
    assert (learnt(client).rounds, learnt(client).late) == (1, 0)
    assert [one.value for one in final_forecasts(client, "t")] == [2]


def test_a_wide_row_may_get_its_outcome_from_a_later_row(client, url, log):
    follower = Follower(destination(client, url), log, None, ReadOptions())
    for text in ("round,outcome,a,b\nr,,1,3\nq,,1,3\n", "r,2.5,,\n", "q,2.5,1,3\n"):
        append(log, text)
        catch_up(follower)
    status = learnt(client)
    assert (status.rounds, status.loss, status.late, status.unusable) == (2, 0.5, 0, 0)


@pytest.mark.parametrize("shape", ["wide", "series"])
def test_outcomes_may_grow_in_a_file_of_their_own(shape, client, url, log):
    header, lines = lines_of(shape)
    keys, apart, rng = 1 + (shape == "series"), log.with_name("outcomes.csv"), random.Random(1)

    def write(some):
        rows = [line.strip().split(",") for line in some]
        append(log, "".join(",".join(row[:keys] + row[keys + 1 :]) + "\n" for row in rows))
        return "".join(",".join(row[: keys + 1]) + "\n" for row in rows)

    append(apart, write([header, *lines[:8]]))
    for start in range(8, len(lines), keys):
        follower = Follower(destination(client, url), log, apart, ReadOptions())
        outcomes = write(lines[start : start + keys])
        catch_up(follower, quiet=rng.random() < 0.5)
        append(apart, outcomes)
        if rng.random() < 0.5:
            catch_up(follower)
    catch_up(follower, quiet=True)
    assert_as_replayed(client, table_of(log.parent, header, lines))


def test_a_bare_series_is_forecast_a_round_ahead_through_restarts(client, url, log):
    lines = [f"2024-01-{day:02},{day % 7 + day / 10}\n" for day in range(1, 30)]
    append(log, "date,visits\n" + "".join(lines[:14]))
    for line in ["", *lines[14:]]:
        append(log, line)
        catch_up(Follower(destination(client, url, seasons=()), log, None, ReadOptions(bare=True)))
    table = with_baselines(table_of(log.parent, "date,visits\n", lines, bare=True), ())
    assert table.rounds[-1] == "2024-01-30"
    assert assert_as_replayed(client, table).open_rounds == 1


def test_a_second_feed_of_the_same_file_stops_the_first(client, url, log):
    append(log, "round,outcome,a\nr1,1,2\n")
    first, second = (Follower(destination(client, url), log, None, ReadOptions()) for _ in range(2))
    catch_up(second)
    with pytest.raises(HedgerowError, match="another feed"):
        catch_up(first)


@pytest.mark.parametrize(
    ("name", "encoding", "problem"),
    [("a.csv.gz", "utf-8", "plain text"), ("a.csv", "utf-16", "UTF-8"), ("", "utf-8", "plain")],
)
def test_what_cannot_be_followed_is_refused(name, encoding, problem, client, url, tmp_path):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=problem):
        Follower(destination(client, url), tmp_path / name, None, ReadOptions(encoding=encoding))


def test_a_pipe_is_sent_as_it_comes_and_wholly_at_its_end(client, url, tmp_path):
    header, lines = lines_of("delayed")
    command = [*HEDGEROW, "feed", "t", "-", "--follow", "--redis", url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as feed:
        print(header + "".join(lines[:9]), end="", file=feed.stdin, flush=True)
        eventually(lambda: client.xlen(TaskKeys.of("t").events))
        feed.communicate("".join(lines[9:]).rstrip())
    assert feed.returncode == 0
    assert_as_replayed(client, table_of(tmp_path, header, lines))
