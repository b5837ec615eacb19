"""Small files with large contents. Run as a script, it reads each under a memory cap."""

import gzip
import io
import json
import os
import re
import resource
import struct
import sys
import zipfile
from functools import cache
from pathlib import Path

import polars as pl
import xlsxwriter

from hedgerow import InputError
from hedgerow.games.matrix_files import read_payoffs
from hedgerow.tables import ReadOptions, read_table

CAP_BYTES, MIB = 2**30, 2**20
HEAD, ROWS = b"y,a\n", b"1,2\n4,3\n"
WIDE = ",".join(["y", *(f"e{n}" for n in range(499))]).encode() + b"\n"
WIDE_ROW = b",".join([b"1.5"] * 500) + b"\n"
SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"


def zipped(before, unit, mebibytes, after=b""):
    """A gzip of several members, which is quick to make."""
    filler = gzip.compress(unit * (MIB // len(unit)))
    return gzip.compress(before) + filler * mebibytes + gzip.compress(after)


class Endless(io.RawIOBase):
    def __init__(self, start, unit):
        self.unread, self.unit = start, unit

    def readable(self):
        return True

    def readinto(self, buffer):
        self.unread += self.unit * (len(buffer) // len(self.unit) + 1) * (not self.unread)
        count = min(len(buffer), len(self.unread))
        buffer[:count], self.unread = self.unread[:count], self.unread[count:]
        return count


def workbook(stray=None, on="Data", edit=None, member=SHEET, copies=0):
    made, edited = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(made, {"in_memory": True}) as book:
        sheets = {name: book.add_worksheet(name) for name in ("Data", "Notes")}
        for place, row in enumerate([("y", "a"), (1, 2), (4, 3)]):
            sheets["Data"].write_row(place, 0, row)
        sheets["Notes"].write(0, 0, "By us")
        sheets["Data"].write_column(3, 0, ["a"] * copies)
        if stray:
            # It is moved below, since xlsxwriter would go through every row on the way.
            sheets[on].write("Z9999", stray[1], book.add_format({"bold": True}))
    with zipfile.ZipFile(made) as old, zipfile.ZipFile(edited, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            data = old.read(name)
            if stray:
                data = data.replace(b"Z9999", stray[0].encode()).replace(b'"9999"', b'"1048576"')
            new.writestr(name, edit(data) if edit and name == member else data)
    return edited.getvalue()


def replacing(pattern, by):
    return lambda xml: re.sub(pattern, by, xml)


@cache
def inflating(member):
    return workbook(edit=lambda xml: xml.replace(b"?>", b"?>" + b" " * 24 * MIB), member=member)


def understated(data):
    """The archive, claiming that its largest member is small."""
    size = max(one.file_size for one in zipfile.ZipFile(io.BytesIO(data)).infolist())
    return data.replace(struct.pack("<I", size), struct.pack("<I", 900))


def nulls(write):
    file = io.BytesIO()
    write(pl.select(y=pl.repeat(None, 123_456, dtype=pl.Null), a=None), file)
    return file.getvalue().replace(struct.pack("<q", 123_456), struct.pack("<q", 2 * 10**9))


def long_cell_parquet():
    frame = pl.DataFrame({"round": "x" * 2**25, "y": 1, "a": 2})
    frame.write_parquet(file := io.BytesIO(), statistics=False)
    return file.getvalue()


def null_parquet():
    file = io.BytesIO()
    frame = pl.select(y=pl.repeat(None, 6 * 10**6, dtype=pl.Boolean), a=pl.lit(None, pl.Boolean))
    frame.write_parquet(file, row_group_size=10**7, statistics=False)
    return file.getvalue()


def keyed(count):
    return [b'{"k%d":1}' % n for n in range(count)]


FAR, READ = ("XFD1048576", 1), "2 rows"
STRAY, UNPACKS = "sheet Data: cell XFD1048576 stretches it", "unpacks to over 200 times its size"
BLANK, LONG, EMPTY = "stays blank", "(line|cell) of over 16 MiB", "nearly all empty"
# From 3.12 on gzip reads 128 KiB ahead, so the limit on blanks is met before that on the ratio.
SPACES = UNPACKS if sys.version_info < (3, 12) else BLANK
# Each input, what comes of it as a table, and what comes of it as a matrix.
CASES = {
    "stray cell": (lambda: workbook(FAR), STRAY, STRAY),
    "false dimension": (
        lambda: workbook(FAR, edit=replacing(b"A1:XFD1048576", b"A1:B3")),
        STRAY,
        None,
    ),
    "no dimension": (lambda: workbook(FAR, edit=replacing(b"<dimension.*?>", b"")), STRAY, None),
    "prefixed tags": (
        lambda: workbook(FAR, edit=replacing(rb"<(/?)(c|v|row)\b", rb"<\1x:\2")),
        STRAY,
        None,
    ),
    "cells with no place": (
        lambda: workbook(
            ("A1048576", 1),
            edit=replacing(b'<c r="A1048576"', b"<c/>" * 16_383 + b"<c"),
        ),
        STRAY,
        None,
    ),
    "no places": (lambda: workbook(edit=replacing(rb' r="\w+"', b"")), READ, None),
    "vast dimension": (lambda: workbook(edit=replacing(b"A1:B3", b"A1:XFD1048576")), READ, None),
    "far format": (lambda: workbook(("XFD1048576", None)), READ, READ),
    "stray on Notes": (
        lambda: workbook(FAR, "Notes"),
        "sheet Notes: cell XFD1048576.*--sheet",
        None,
    ),
    "stray on Notes --sheet": (lambda: workbook(FAR, "Notes"), READ, READ),
    "inflating sheet": (lambda: inflating(SHEET), f"sheet1.xml: it {UNPACKS}", None),
    "inflating strings": (lambda: inflating(STRINGS), f"Strings.xml: it {UNPACKS}", UNPACKS),
    "understated member": (lambda: understated(inflating(STRINGS)), "as a workbook", None),
    "copied string": (
        lambda: workbook(
            edit=replacing(b">a<", b">" + b"a" * MIB + b"<"), member=STRINGS, copies=2000
        ),
        f"shared text: it {UNPACKS}",
        None,
    ),
    "overstated strings": (
        lambda: workbook(edit=replacing(rb'Count="\d+', b'Count="4000000000'), member=STRINGS),
        "claims 4,000,000,000 strings",
        None,
    ),
    "nested lists": (
        lambda: zipped(b'{"y":1,"a":[', b"[],", 4, b"1]}"),
        "expert|number",
        "one number",
    ),
    "blank lines before": (lambda: zipped(b"", b"\n", 999, HEAD + ROWS), BLANK, BLANK),
    "blank lines after": (lambda: zipped(HEAD + ROWS, b"\r\n", 999), BLANK, BLANK),
    "commas among": (lambda: zipped(HEAD + ROWS, b",,,\n", 999, ROWS), BLANK, BLANK),
    "spaces": (lambda: zipped(HEAD + ROWS, b" " * 99 + b"\n", 999), SPACES, SPACES),
    "one cell": (lambda: zipped(HEAD + b"1,", b"7", 999), LONG, LONG),
    "JSON array": (lambda: zipped(b"[", b'{"y":1},', 999, b"{}]"), UNPACKS, UNPACKS),
    "JSON line": (lambda: zipped(b'{"y":[', b"1,", 999, b"1]}"), LONG, None),
    "padded sheet": (lambda: zipped(HEAD + ROWS, b",,,\n", 4), READ, READ),
    "wide and blank": (lambda: zipped(WIDE + WIDE_ROW, b"\n", 1, WIDE_ROW), READ, READ),
    "wide and short": (lambda: zipped(WIDE + WIDE_ROW, b"1\n", 1), "line 3: the header has", None),
    "wide and short --skip": (lambda: zipped(WIDE + WIDE_ROW, b"1\n", 1), EMPTY, None),
    "blank JSON lines": (lambda: zipped(b'{"y":1,"a":2}', b"\n", 1, b'{"y":4,"a":3}'), READ, READ),
    "endless header": (lambda: zipped(b"y,a", b",", 2, b"\n" + ROWS), "100,000 columns", None),
    "unnamed columns": (lambda: b"y,a" + b"," * 90_000 + b"\n" + ROWS, "with no name", None),
    "a key a line": (lambda: b"\n".join(keyed(20_000)), EMPTY, "ragged"),
    "a key a record": (lambda: b"[%b]" % b",".join(keyed(20_000)), EMPTY, None),
    "piped blank lines": (lambda: Endless(HEAD + ROWS, b"\n"), BLANK, BLANK),
    "piped spaces": (lambda: Endless(b"[", b" "), BLANK, None),
    "piped line": (lambda: Endless(HEAD, b"x"), LONG, LONG),
    "Parquet nulls": (null_parquet, EMPTY, EMPTY),
    "Arrow nulls": (lambda: nulls(pl.DataFrame.write_ipc), EMPTY, None),
    "Parquet cell": (long_cell_parquet, "unpacks to over", "unpacks to over"),
    "vast .nfg": (lambda: b'NFG 1 R "" {"a" "b"} {9999999 9999999} 1 2', None, "but it has 2"),
}


def outcome(name, content, path, as_matrix):
    if isinstance(content, Endless):
        sys.stdin, path = io.TextIOWrapper(io.BufferedReader(content)), Path("-")
    else:
        path.write_bytes(content)
    options = ReadOptions(
        sheet="Data" if "--sheet" in name else None, skip_bad_rows="--skip" in name
    )
    try:
        if as_matrix:
            return f"{len(read_payoffs(path, options).matrix)} rows"
        return f"{len(read_table(path, read_options=options).table.rounds)} rows"
    except InputError as error:
        return str(error)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    outcome("", workbook(), path, False)  # Starts the threads, whose stacks count towards the cap.
    cap = (
        int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE") + CAP_BYTES
    )
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for name, (make, *expected) in CASES.items():
        found = [one and outcome(name, make(), path, bool(n)) for n, one in enumerate(expected)]
        print(json.dumps([name, found]), flush=True)
