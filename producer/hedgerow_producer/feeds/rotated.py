"""Finds and opens the files that rotation has left beside a log."""

import bz2
import gzip
import lzma
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from os.path import samestat
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from hedgerow.errors import InputError
from hedgerow.tables.sources.limits import check_inflation
from hedgerow.tables.sources.streams import blocks_of

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def rotated_files(
    log: Path, after_ns: int | None = None, until_ns: float = math.inf
) -> Iterator[BinaryIO]:
    """Such as feed.csv.1.gz and feed-20240131.csv beside feed.csv. The caller closes each.

    They come newest first, or else oldest first between two times. If any is renamed meanwhile, as
    when each moves up a number, they start again.
    """
    while True:
        listed, written = _listing(log), dict[Path, int]()
        for path, stat in listed.items():
            written[_plain(path)] = min(stat.st_mtime_ns, written.get(_plain(path), 2**63))
        wanted = [path for path, time in written.items() if (after_ns or -1) < time <= until_ns]
        for plain in sorted(wanted, key=written.__getitem__, reverse=after_ns is None):
            # The plain file is deleted only once the compressed one is whole.
            if file := opened(plain) or _unpacked(plain):
                if not _is_current(listed, log):
                    file.close()
                    break
                yield file
        if _is_current(listed, log):
            return


def _listing(log: Path) -> dict[Path, os.stat_result]:
    stem, suffix = map(re.escape, (log.stem, log.suffix))
    pattern = rf"{stem}({suffix}[._-][\d_.T-]+|{suffix}\.old|[._-]\d{{4}}[\d_.T-]+{suffix})"
    found = {}
    for path in log.parent.iterdir():
        if re.fullmatch(pattern, _plain(path).name):
            with suppress(FileNotFoundError):
                found[path] = path.stat()
    return found


def _is_current(listed: dict[Path, os.stat_result], log: Path) -> bool:
    now = _listing(log)
    return now.keys() == listed.keys() and all(samestat(now[path], listed[path]) for path in now)


def _plain(path: Path) -> Path:
    """The name that a file has when it is not compressed."""
    return path.with_suffix("") if path.suffix in _UNPACKERS else path


def opened(path: Path) -> BinaryIO | None:
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        return None


def _unpacked(plain: Path) -> BinaryIO | None:
    """A temporary copy, with the time of the compressed file."""
    for suffix, unpack in _UNPACKERS.items():
        if packed := opened(path := plain.with_name(plain.name + suffix)):
            copy, stat = TemporaryFile(buffering=0), os.fstat(packed.fileno())  # noqa: SIM115
            try:
                with packed, unpack(packed) as lines:
                    for block in blocks_of(lines):
                        copy.write(block)
                        check_inflation(copy.tell(), stat.st_size)
            except (EOFError, InputError, OSError, lzma.LZMAError, zlib.error) as error:
                copy.close()
                raise InputError(
                    f"{path} may hold unread rows, and cannot be read: {error}; unpack or move it"
                ) from None
            os.utime(copy.fileno(), ns=(stat.st_atime_ns, stat.st_mtime_ns))
            return copy
    return None
