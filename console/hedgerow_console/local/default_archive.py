"""Gives the parts of `up` and `demo` an archive, unless the user has named one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hedgerow_producer.archive import ARCHIVE_VARIABLE, Archive


@contextmanager
def default_archive(data: Path) -> Iterator[str]:
    """Yields the archive's location, which processes started in the block inherit."""
    given = os.environ.get(ARCHIVE_VARIABLE)
    if not given:
        (data / "archive").mkdir(mode=0o700, exist_ok=True)
    location = os.environ[ARCHIVE_VARIABLE] = Archive(given or str(data / "archive")).location
    try:
        yield location
    finally:
        del os.environ[ARCHIVE_VARIABLE]
        if given:
            os.environ[ARCHIVE_VARIABLE] = given
