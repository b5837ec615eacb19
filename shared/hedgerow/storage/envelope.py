"""The wrapping of stored state: its format, and a checksum.

Kernels follow the positions in their arrays without checking them, so damage has to be caught here.
"""

import msgspec
from zlib_ng.zlib_ng import crc32  # Over ten times as fast as zlib's.

from hedgerow.errors import StateError

FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _Sealed(_Version):
    checksum: int
    body: memoryview


def seal(body: bytes) -> bytes:
    return msgspec.msgpack.encode(_Sealed(FORMAT, crc32(body), memoryview(body)))


def unseal(document: bytes) -> memoryview:
    """Raises StateError for a later format, and ValueError for anything but what `seal` gave."""
    try:
        found = msgspec.msgpack.decode(document, type=_Version).format
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if found != FORMAT:
        raise StateError(f"the state has format {found}, and this version reads {FORMAT}; upgrade")
    sealed = msgspec.msgpack.decode(document, type=_Sealed)
    if crc32(sealed.body) != sealed.checksum:
        raise ValueError("its checksum is wrong")
    return sealed.body


def checksum_of(name: str, part: bytes) -> int:
    return crc32(part, crc32(name.encode()))
