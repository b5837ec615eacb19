"""Every line of a log is read once, however it is rotated."""

import gzip
import itertools
import os
import random

import pytest

from hedgerow.errors import InputError
from hedgerow_producer.feeds import rotated
from hedgerow_producer.feeds.rotated import rotated_files
from hedgerow_producer.feeds.tail import FileOffset, Tail

HEADER = "outcome,a\n"
STEPS = {"write": 4, "rotate": 2, "compress": 1, "read": 2, "restart": 1}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def read_on(tail, peeks=10_000):
    rows = []
    for _ in range(peeks):
        data, at_end = tail.peek(64)
        if data:
            tail.advance(len(data))
        rows += [line for line in data.decode().splitlines() if line != HEADER.strip()]
        if at_end:
            break
    return rows


def write_at(path, text, time):
    path.write_text(text)
    os.utime(path, (time, time))


@pytest.mark.parametrize("read", ["nothing", "the header"])
@pytest.mark.parametrize("how", ["rename", "copy", "restart"])
def test_files_that_begin_alike_are_each_read_once(log, how, read):
    write_at(log.with_name("log.csv.9"), HEADER + "0,0\n", 1)  # From before the feed began.
    write_at(log, HEADER * (read == "the header"), 2)
    tail = Tail(log, FileOffset())
    lines = read_on(tail)
    if how != "copy":
        log.rename(log.with_name("log.csv.3"))
    for number in (3, 2, 1):
        rows = "" if (how, number) == ("rename", 3) else f"{number},{number}\n"
        write_at(log.with_name(f"log.csv.{number}"), HEADER + rows, 6 - number)
    write_at(log, HEADER + "4,4\n5,5\n", 7)
    write_at(log.with_name("log.csv.old"), HEADER + "4,", 6)  # A copy that is still being made.
    if how == "restart":
        tail.close()
        tail = Tail(log, tail.place)
    lines += read_on(tail)
    tail.close()
    expected = ["3,3", "2,2", "1,1", "4,4", "5,5"][how == "rename" :]
    assert lines == expected


def test_no_file_is_skipped_while_each_moves_up_a_number(log, monkeypatch):
    for number in (1, 2):
        write_at(log.with_name(f"log.csv.{number}"), f"file {number}\n", 3 - number)
    moves, open_file = [(2, 3), (1, 2)], rotated.opened

    def open_after_moves(path):
        while moves:
            old, new = (log.with_name(f"log.csv.{number}") for number in moves.pop(0))
            old.rename(new)
        return open_file(path)

    monkeypatch.setattr(rotated, "opened", open_after_moves)
    with next(rotated_files(log, after_ns=0)) as oldest:
        assert oldest.read() == b"file 2\n"


def test_a_rotated_file_may_unpack_to_no_more_than_any_other(log):
    log.with_name("log.csv.1.gz").write_bytes(gzip.compress(bytes(2**25)))
    with pytest.raises(InputError, match=r"log\.csv\.1\.gz may hold.*200 times"):
        next(rotated_files(log))


class Writer:
    """Rotates as logrotate does, on a clock that is never too coarse."""

    def __init__(self, log, rng):
        self.log, self.rng, self.clock = log, rng, itertools.count(1)
        self.rows, self.older, self.rotations = [], [], itertools.count(1)
        self.rest = ""  # Of the line in hand.
        self._begin()

    def write(self):
        if not self.rest:
            self.rows.append(f"{len(self.rows)},{'0' * self.rng.choice([1, 1, 1, 3000])}")
            self.rest = f"{self.rows[-1]}\n"
        self._append(self.rng.choice([len(self.rest), self.rng.randint(1, len(self.rest))]))

    def rotate(self):
        self._append(len(self.rest))
        self.older.append(self.log.with_name(f"log.csv.{next(self.rotations)}"))
        if self.rng.random() < 0.5:
            self.log.rename(self.older[-1])
        else:
            write_at(self.older[-1], self.log.read_text(), next(self.clock))
        self._begin()

    def compress(self):
        if self.older:
            plain = self.older.pop(0)
            packed, time = plain.with_name(f"{plain.name}.gz"), plain.stat().st_mtime
            packed.write_bytes(gzip.compress(plain.read_bytes()))
            os.utime(packed, (time, time))
            plain.unlink()

    def _begin(self):
        write_at(self.log, "", next(self.clock))
        self.rest = self.rng.choice([HEADER, HEADER, ""])

    def _append(self, size):
        if size:
            with self.log.open("a") as file:
                file.write(self.rest[:size])
            self.rest = self.rest[size:]
            os.utime(self.log, (time := next(self.clock), time))


def test_random_writes_rotations_and_restarts(tmp_path):
    for seed in range(150):
        (folder := tmp_path / str(seed)).mkdir()
        rng, log = random.Random(seed), folder / "log.csv"
        writer, tail = Writer(log, rng), Tail(log, FileOffset())
        rows = read_on(tail)
        for step in rng.choices(list(STEPS), list(STEPS.values()), k=30):
            if step == "read":
                rows += read_on(tail, rng.choice([1, 2, 100]))
            elif step == "restart":
                tail.close()
                tail = Tail(log, tail.place)
            else:
                getattr(writer, step)()
        writer.write()
        while writer.rest:
            writer.write()
        rows += read_on(tail)
        tail.close()
        assert rows == writer.rows, seed
