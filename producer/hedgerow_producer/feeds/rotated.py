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

    They come newest first, or else oldest first between two times.
    """
    stem, suffix = map(re.escape, (log.stem, log.suffix))
    pattern = rf"{stem}({suffix}[._-][\d_.T-]+|{suffix}\.old|[._-]\d{{4}}[\d_.T-]+{suffix})"
    written: dict[Path, int] = {}  # By the name that each has when it is not compressed.
    for path in log.parent.iterdir():
        plain = path.with_suffix("") if path.suffix in _UNPACKERS else path
        if re.fullmatch(pattern, plain.name):
            with suppress(FileNotFoundError):
                time = path.stat().st_mtime_ns
                written[plain] = min(time, written.get(plain, time))
    for plain in sorted(written, key=written.__getitem__, reverse=after_ns is None):
        # The plain file is deleted only once the compressed one is whole.
        is_wanted = (after_ns or -1) < written[plain] <= until_ns
        if is_wanted and (file := opened(plain) or _unpacked(plain)):
            yield file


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
