"""Many round ids as one run of UTF-8, each ending in NUL, so that a row needs no object."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.events import check_name
from hedgerow.schema.texts import Texts

if TYPE_CHECKING:
    from hedgerow.schema.arrays import Bytes, Flags, Ints


def join_ids(ids: Sequence[str]) -> bytes:
    if isinstance(ids, Texts) and ids:
        return str(ids.column.str.join("\0").item() + "\0").encode()
    return ("\0".join(ids) + "\0").encode() if ids else b""


def split_ids(text: bytes) -> list[str]:
    return text.decode().split("\0")[:-1]


def select_ids(text: bytes, chosen: "Flags") -> bytes:
    letters, _, lengths = _measured(text)
    return letters[chosen.repeat(lengths + 1)].tobytes()


def check_ids(text: bytes) -> None:
    """Raise InputError unless the text can be split."""
    if text[-1:] not in (b"", b"\0"):
        raise InputError("the last round does not end in NUL")
    try:
        text.decode()
    except UnicodeDecodeError:
        raise InputError("a round is not valid UTF-8") from None


def count_ids(text: bytes) -> int:
    """How many ids the text holds. Raises InputError unless each is a valid name."""
    check_ids(text)
    _, ends, lengths = _measured(text)
    if not lengths.all():
        raise InputError("round must not be empty")
    for index in (lengths > limits.NAME_CHARACTERS).nonzero()[0]:
        check_name("round", text[ends[index] - lengths[index] : ends[index]].decode())
    return len(ends)


def _measured(text: bytes) -> "tuple[Bytes, Ints, Ints]":
    """The text as an array, the index of each id's NUL, and each id's length without it."""
    import numpy as np  # Kept out of a producer's start-up.

    letters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(letters == 0)
    return letters, ends, np.diff(ends, prepend=-1) - 1
