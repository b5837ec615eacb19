"""Reads and shows a task's rejected stream."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.events import encode
from hedgerow.schema.phrases import counted
from hedgerow_console.terminal.text import printable
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys

_PAGE = 500
_SHOWN = 20
_SHOWN_CHARACTERS = 200


class Rejected(msgspec.Struct):
    """An event, or a whole entry. Its text is as it was sent, and a block's is its events."""

    number: int
    entry: str
    reason: str
    text: str


def read_rejected(client: Client, task: str, after: int = 0) -> Iterator[Rejected]:
    """Those that are kept and numbered above `after`, oldest first, up to the present newest."""
    stream, start = TaskKeys.of(task).rejected, b"-"
    for end, _ in client.xrevrange(stream, count=1):
        while entries := client.xrange(stream, start, end, _PAGE):
            for _, fields in entries:
                if (number := int(fields.pop(b"number"))) > after:
                    entry, reason = fields.pop(b"entry").decode(), fields.pop(b"reason").decode()
                    yield Rejected(number, entry, reason, _text(*fields.popitem()))
            start = b"(" + entries[-1][0]


def newest_number(client: Client, task: str) -> int:
    newest = client.xrevrange(TaskKeys.of(task).rejected, count=1)
    return int(newest[0][1][b"number"]) if newest else 0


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
