"""Reads and shows a task's rejected stream."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.events import encode
from hedgerow.schema.phrases import counted
from hedgerow_console.terminal.text import printable
from hedgerow_producer.streams import Entries, Fields, id_parts
from hedgerow_producer.tasks import partitions_of
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys

_PAGE = 500
_SHOWN = 20
_SHOWN_CHARACTERS = 200


class Rejected(msgspec.Struct, omit_defaults=True):
    """An event, or a whole entry. Its text is as it was sent, and a block's is its events."""

    number: int
    entry: str
    reason: str
    text: str
    partition: int = 0

    @property
    def source(self) -> tuple[int, bytes]:
        return self.partition, self.entry.encode()


def read_rejected(client: Client, task: str, after: int = 0) -> Iterator[Rejected]:
    """Those that are kept and numbered above `after`, oldest first, up to the present newest.

    The partitions' are numbered together, in the order in which they were committed.
    """
    streams = _streams(client, task)
    gone = sum(_number(client.xrange(key, count=1), otherwise=1) - 1 for key in streams)
    merged = heapq.merge(*(_entries(client, key, place) for place, key in enumerate(streams)))
    for number, (_, partition, fields) in enumerate(merged, gone + 1):
        if number > after:
            fields.pop(b"number", None)
            entry, reason = (
                fields.pop(name, b"").decode(errors="replace") for name in (b"entry", b"reason")
            )
            text = _text(*fields.popitem()) if fields else ""
            yield Rejected(number, entry, reason, text, partition)


def newest_number(client: Client, task: str) -> int:
    return sum(_number(client.xrevrange(key, count=1), 0) for key in _streams(client, task))


def _streams(client: Client, task: str) -> list[str]:
    return [TaskKeys.of(name).rejected for name in partitions_of(client, task)]


def _entries(
    client: Client, stream: str, partition: int
) -> Iterator[tuple[tuple[int, int], int, Fields]]:
    start = b"-"
    for end, _ in client.xrevrange(stream, count=1):
        while entries := client.xrange(stream, start, end, _PAGE):
            yield from ((id_parts(entry_id), partition, fields) for entry_id, fields in entries)
            start = b"(" + entries[-1][0]


def _number(entries: Entries, otherwise: int) -> int:
    text = entries[0][1].get(b"number", b"") if entries else b""
    return int(text) if text.isdigit() and len(text) < 20 else otherwise


def show_newest(rejected: Iterable[Rejected]) -> None:
    newest = deque(enumerate(rejected, 1), _SHOWN)
    for _, one in newest:
        print(f"{one.number}. {_shortened(one.reason)}\n   {_shortened(one.text)}")
    if not newest:
        print("No rejected events.")
    elif (earlier := newest[-1][0] - _SHOWN) > 0:
        print(f"And {counted(earlier, 'earlier one')}; see --out or --json.")


def _shortened(text: str) -> str:
    return printable(text[:_SHOWN_CHARACTERS]) + "..." * (len(text) > _SHOWN_CHARACTERS)


def _text(field: bytes, payload: bytes) -> str:
    if field != b"block":
        return payload.decode(errors="backslashreplace")
    from hedgerow.schema.blocks import unpack  # Loads numpy.

    with suppress(InputError):
        return encode(list(unpack(payload).events())).decode()
    return f"(a block of {len(payload):,} bytes that cannot be read)"
