"""The file that holds a whole task, or a saved Mixture. Reading it needs no kernels.

In format 1 the body is the rest of the file. In format 2 it is a frame, and each archived file
follows in another: its size and checksum, and then its bytes.
"""

import re
import struct
from typing import BinaryIO

import msgspec
from zlib_ng.zlib_ng import crc32

from hedgerow.errors import InputError

FORMAT = 2
START = b"hedgerow task, format "
_FRAME = struct.Struct("<QI")
_DAMAGED = "it is damaged or cut short: its checksum does not match"
_HEADER = re.compile(START + rb"(\d+), crc32 ([0-9a-f]{8})\n")


class TaskFile(msgspec.Struct, omit_defaults=True):
    """What follows the header line, as MessagePack. It is partition 0, and holds any others."""

    task: str
    fields: dict[bytes, bytes]
    parts: dict[str, bytes]
    backlog: list[tuple[bytes, dict[bytes, bytes]]]
    others: list["TaskFile"] = []
    classes: list[bool | int | float | str] = []  # As a Mixture's caller spelt them.

    @property
    def partitions(self) -> list["TaskFile"]:
        return [self, *self.others]


def write_task_file(file: BinaryIO, content: TaskFile) -> None:
    """Any archived files must follow, by `write_frame`."""
    body = msgspec.msgpack.encode(content)
    file.write(START + b"%d, crc32 %08x\n" % (FORMAT, crc32(body)))
    write_frame(file, body)


def read_task_file(file: BinaryIO) -> TaskFile:
    """Any archived files come next, for `read_frame`."""
    if not (header := _HEADER.fullmatch(file.readline(100))):
        raise InputError("it is not a whole task from `hedgerow task export` or `save`")
    if not 1 <= int(header[1]) <= FORMAT:
        raise InputError(
            f"it has format {int(header[1])}, and this version reads {FORMAT}; upgrade"
        )
    body = file.read() if int(header[1]) == 1 else read_frame(file)
    if crc32(body) != int(header[2], 16):
        raise InputError(_DAMAGED)
    try:
        return msgspec.msgpack.decode(body, type=TaskFile)
    except ValueError as error:
        raise InputError(f"it is damaged: {error}") from None


def write_frame(file: BinaryIO, data: bytes) -> None:
    file.writelines([_FRAME.pack(len(data), crc32(data)), data])


def read_frame(file: BinaryIO) -> bytes:
    if len(head := file.read(_FRAME.size)) == _FRAME.size:
        (size, checksum), data = _FRAME.unpack(head), bytearray()
        while len(data) < size and (more := file.read(min(size - len(data), 2**24))):
            data += more
        if len(data) == size and crc32(data) == checksum:
            return bytes(data)
    raise InputError(_DAMAGED)
