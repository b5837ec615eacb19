"""What the ledger needs of an archive. Writing to one is its owner's job."""

import secrets
from collections.abc import Callable
from typing import NamedTuple, Protocol

from hedgerow.errors import StateError


class Readable(Protocol):
    def read(self, name: str) -> bytes: ...


class Upload(NamedTuple):
    """Files to write, once the state that asks for them is committed, and then to report `stored`.

    Whoever has that state makes the same rows under the same names, so writing twice is harmless.
    """

    name: str
    make: Callable[[], dict[str, bytes]]  # For any thread.
    stored: Callable[[], None]


def new_name(number: int) -> str:
    """A state that was rolled back, and so never comes to the same rows, must not reuse a name."""
    return f"{number:015d}-{secrets.token_hex(4)}"


def read(archive: Readable | None, path: str) -> bytes:
    if archive is None:
        raise StateError("the task's older rounds are in an archive; set HEDGEROW_ARCHIVE to it")
    return archive.read(path)
