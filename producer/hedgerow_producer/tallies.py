"""How a sender learns of its own rejected events.

Its entries carry a mark, and the worker keeps a tally of the rejections under each mark. The sender
takes a new mark whenever it waits, so it reads each tally once and remembers no entry.
"""

import uuid
from collections.abc import Iterable

import msgspec

from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import reply

REASONS_KEPT = 3


class Tally(msgspec.Struct):
    count: int = 0
    reasons: list[str] = []

    def add(self, other: "Tally") -> None:
        self.count += other.count
        self.reasons = [*self.reasons, *other.reasons][:REASONS_KEPT]


class Marked:
    """The entries that were sent under one mark."""

    def __init__(self) -> None:
        self.mark = uuid.uuid4().hex[-16:]
        self.last_ids: dict[int, bytes] = {}  # By partition.


async def read_tally(client: Client, task: str, mark: str, partitions: Iterable[int]) -> Tally:
    total = Tally()
    for number in sorted(partitions):
        keys = TaskKeys.of_partition(task, number)
        if stored := await reply(client.hget(keys.tallies, mark)):
            total.add(msgspec.json.decode(stored, type=Tally))
    return total
