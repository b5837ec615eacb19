"""A small file is read cheaply or refused, whatever it would unpack to."""

import gzip
import json
import os
import re
import subprocess
import sys

import pytest

from hedgerow import InputError
from hedgerow.tables import ReadOptions, read_pieces, read_table
from hedgerow.tables.sources import limits
from support import large_contents


@pytest.mark.skipif(sys.platform != "linux", reason="the cap needs /proc")
def test_each_is_read_or_refused_under_a_memory_cap(tmp_path):
    command = [sys.executable, large_contents.__file__, tmp_path / "in"]
    threads = {"POLARS_MAX_THREADS": "2", "MALLOC_ARENA_MAX": "2"}  # Each reserves address space.
    run = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | threads
    )
    assert run.returncode == 0, run.stdout[-300:] + run.stderr
    found = dict(map(json.loads, run.stdout.splitlines()))
    wrong = [
        (name, got)
        for name, (_, *expected) in large_contents.CASES.items()
        for pattern, got in zip(expected, found[name], strict=True)
        if pattern and not re.search(pattern, got)
    ]
    assert not wrong


def test_what_is_read_whole_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_BYTES", 100)
    (tmp_path / "in").write_text(json.dumps([{"y": 1, "a": 2}] * 10))
    with pytest.raises(InputError, match="in: it has to be read whole"):
        read_table(tmp_path / "in")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [7, 64, 10**6])
def test_blank_lines_count_in_messages_and_do_not_hide_totals(tmp_path, end, size):
    lines = ["y,a", "1,2", *["", " , "] * 40, "2,2", '"3",5', "", "6,9", *[","] * 90]
    (tmp_path / "in").write_bytes(gzip.compress(end.join(lines).encode()))
    with pytest.raises(InputError, match="line 86: this is a row of totals"):
        list(read_pieces(tmp_path / "in", ReadOptions(), size))
