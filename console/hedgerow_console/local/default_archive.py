"""Gives the parts of `up` an archive, unless the user has named one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hedgerow_console.local.environment import environment
from hedgerow_producer.archive import ARCHIVE_VARIABLE, Archive


@contextmanager
def default_archive(data: Path) -> Iterator[str]:
    """Yields the archive's location, which processes started in the block inherit."""
    given = os.environ.get(ARCHIVE_VARIABLE)
    if not given:
        (data / "archive").mkdir(mode=0o700, exist_ok=True)
    location = Archive(given or str(data / "archive")).location
    with environment({ARCHIVE_VARIABLE: location}):
        yield location
