"""Many round ids as one run of UTF-8, each ending in NUL, so that a row needs no object."""

from collections.abc import Sequence

from hedgerow import limits
from hedgerow.errors import InputError
from hedgerow.events import check_name


def join_ids(ids: Sequence[str]) -> bytes:
    return ("\0".join(ids) + "\0").encode() if ids else b""


def split_ids(text: bytes) -> list[str]:
    return text.decode().split("\0")[:-1]


def count_ids(text: bytes) -> int:
    """How many ids the text holds. Raises InputError unless each is a valid name."""
    import numpy as np  # Kept out of a producer's start-up.

    if text[-1:] not in (b"", b"\0"):
        raise InputError("the last round does not end in NUL")
    try:
        text.decode()
    except UnicodeDecodeError:
        raise InputError("a round is not valid UTF-8") from None
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    lengths = np.diff(ends, prepend=-1) - 1
    if not lengths.all():
        raise InputError("round must not be empty")
    for place in np.flatnonzero(lengths > limits.NAME_CHARACTERS):
        check_name("round", text[ends[place] - lengths[place] : ends[place]].decode())
    return len(ends)
