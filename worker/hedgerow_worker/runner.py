"""One task in a worker's memory."""

from hedgerow.errors import StateError
from hedgerow.ledger import saving
from hedgerow.rules import RULES
from hedgerow_producer.connection import Client
from hedgerow_producer.tasks import decode_settings
from hedgerow_worker.commit import Committer, Span
from hedgerow_worker.entries import Fields, apply_entry, entry_time_ms
from hedgerow_worker.latency import Latency
from hedgerow_worker.leases import Lease

BATCH_BYTES = 2**20


class Runner:
    """Holds what was loaded under one lease. After any error it is thrown away."""

    def __init__(self, client: Client, lease: Lease) -> None:
        self.lease = lease
        stored, position = client.hmget(lease.keys.task, "settings", "position")
        self.position: bytes = position
        settings = decode_settings(lease.task, stored)
        if settings.rule not in RULES:
            raise StateError(f"this version has no rule {settings.rule!r}; upgrade")
        # A scan is not atomic, but if anyone else has written since, our commits are refused.
        parts = {
            name.decode(): part for name, part in client.hscan_iter(lease.keys.state, count=500)
        }
        if not parts and position != b"0-0":
            raise StateError(f"the stored state ({lease.keys.state}) is missing")
        self.ledger = saving.restore(settings, parts)
        self.latency = Latency()
        self._committer = Committer(client, lease)

    def process(self, entries: list[tuple[bytes, Fields]]) -> int:
        """Learn and commit these entries. Returns their size in bytes."""
        first = size = total = 0
        for place, (entry_id, fields) in enumerate(entries, 1):
            size += apply_entry(self.ledger, entry_id, fields)
            if size >= 2 * BATCH_BYTES or place == len(entries):
                span = Span(self.position, entry_id, place - first, size)
                now_ms = self._committer.commit(self.ledger, span)
                self.latency.observe(now_ms, [entry_time_ms(id) for id, _ in entries[first:place]])
                self.position, first, size, total = entry_id, place, 0, total + size
        return total
