"""The wrapping of stored state: its format, and a checksum.

Kernels follow the positions in their arrays without checking them, so damage has to be caught here.
"""

from collections.abc import Mapping

import msgspec
from zlib_ng.zlib_ng import crc32  # Over ten times as fast as zlib's.

from hedgerow.errors import StateError

FORMAT = 2


class _Version(msgspec.Struct):
    format: int


class _Sealed(_Version):
    checksum: int
    body: memoryview


class _Summed(msgspec.Struct):
    checksum: int


def seal(body: bytes) -> bytes:
    return msgspec.msgpack.encode(_Sealed(FORMAT, _checksum(FORMAT, body), memoryview(body)))


def format_of(document: bytes) -> int:
    """Raises StateError for a later format, and ValueError if it has none."""
    try:
        found = msgspec.msgpack.decode(document, type=_Version).format
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not 1 <= found <= FORMAT:
        raise StateError(f"the state has format {found}, and this version reads {FORMAT}; upgrade")
    return found


def unseal(document: bytes) -> memoryview:
    """The body, in its own format. Raises as `format_of` does, or ValueError if it is damaged."""
    found, sealed = format_of(document), msgspec.msgpack.decode(document, type=_Sealed)
    if _checksum(found, sealed.body) != sealed.checksum:
        raise ValueError("its checksum is wrong")
    return sealed.body


def checksum_of(name: str, part: bytes) -> int:
    return crc32(part, crc32(name.encode()))


def belong_together(parts: Mapping[str, bytes]) -> bool:
    """Whether a ledger's parts are those that its head was saved with."""
    try:
        expected = msgspec.msgpack.decode(unseal(parts["head"]), type=_Summed).checksum
    except (KeyError, ValueError, StateError):
        return False
    return expected == sum(
        checksum_of(name, part) for name, part in parts.items() if name != "head"
    )


def _checksum(format: int, body: bytes | memoryview) -> int:
    """It covers the format too, so that damage cannot have a body read as that of another."""
    return crc32(body, format - 1)
