"""Rejects what was added to the wrong partition's stream, which would split a series in two."""

from collections.abc import Sequence

from hedgerow.ledger.ledger import Ledger, Rejection
from hedgerow.schema.blocks import Block, pack
from hedgerow.schema.events import Event, Malformed, Tick, encode, key_text
from hedgerow.schema.partitions import partition_of, split_block


def own_events(
    ledger: Ledger, partition: int, events: Sequence[Event | Malformed]
) -> Sequence[Event | Malformed]:
    """The events, with each of another partition's replaced by its rejection."""
    if (partitions := ledger.store.settings.partitions) == 1:
        return events
    checked = list(events)
    for place, event in enumerate(events):
        if not isinstance(event, Tick | Malformed):
            home = partition_of(key_text(event.series), partitions)
            if home != partition:
                checked[place] = Malformed(_reason(home, partition, partitions), encode(event))
    return checked


def add_own_rows(ledger: Ledger, partition: int, block: Block, time_ms: int, source: str) -> None:
    """`Ledger.add_block`, except that the rows of each other partition are rejected as a block."""
    partitions = ledger.store.settings.partitions
    pieces = split_block(block, partitions) if partitions > 1 else {partition: block}
    if own := pieces.pop(partition, None):
        ledger.add_block(own, time_ms, source)
    for home, piece in pieces.items():
        reason = _reason(home, partition, partitions)
        ledger.reject(Rejection(source, reason, b"block", pack(piece)), time_ms)


def _reason(home: int, partition: int, partitions: int) -> str:
    return (
        f"its series belongs to partition {home} of {partitions},"
        f" but it was added to the stream of partition {partition}"
    )
