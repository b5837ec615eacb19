"""Writes a batch's state, forecasts, rejections and read position in one step."""

from contextlib import suppress
from hashlib import sha1
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import redis

from hedgerow.ledger import checkpoint
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.events import Tick, encode
from hedgerow_producer import failovers
from hedgerow_producer.transport.connection import Client, zero_copy
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.entries import Verdict
from hedgerow_worker.leases import Lease

_SCRIPT = failovers.PRELUDE.encode() + files(__package__).joinpath("commit.lua").read_bytes()
_SCRIPT_ID = sha1(_SCRIPT, usedforsecurity=False).hexdigest()

# Lua copies and hashes each argument, which for a block costs more than learning it. A part
# this large is therefore staged beside the script, which renames it into place.
_LARGE_BYTES = 2**16
_STAGED_SECONDS = 600  # Should the script never run.

# At maxmemory Redis checks only a script's first write, and the commit may be what frees it.
_ADD_TICK = """
redis.call('XDEL', KEYS[1], '0-0')
redis.call('XADD', KEYS[1], 'NOMKSTREAM', '*', 'json', ARGV[1])
"""


class Fenced(Exception):
    """The task was deleted or taken over, or Redis no longer has the state that we built on."""


class Span(NamedTuple):
    """The entries of the events stream that a commit covers."""

    after: bytes
    last: bytes
    entries: int
    size: int


class Commit:
    """What a ledger has done since its last commit. Sending it does not touch the ledger."""

    def __init__(
        self, lease: Lease, ledger: Ledger, span: Span, verdict: Verdict | None = None
    ) -> None:
        """There is a `verdict` if a change or a job's entry ends the span."""
        settings = ledger.store.settings
        forecasts, rejections = ledger.drain()
        self.rejections, self.rejected = rejections, ledger.rejected
        changes = checkpoint.changes(ledger)
        deleted = [name for name, part in changes.items() if part is None]
        self._keys = _script_keys(lease)
        self._staging = lease.keys.staged
        self._parts = {name: part for name, part in changes.items() if part is not None}
        self._before = [lease.token, *span, msgspec.json.encode(ledger.summary())]
        self._before += [len(deleted), *deleted]
        self._after: list[object] = [settings.forecast_bytes, len(forecasts)]
        for field, payload in forecasts:
            self._after += [field, zero_copy(payload)]
        self._after += [settings.rejected_bytes, len(rejections)]
        for source, reason, field, payload, experts in rejections:
            self._after += ["reason", reason, "entry", source, field, payload]
            self._after += ["experts", msgspec.json.encode(experts) if experts else b""]
        if verdict:
            self._after += [lease.keys.refusal(span.last), *verdict, settings.as_json()]

    def send(self, client: Client) -> float:
        """Returns Redis's time in milliseconds. If this raises, the ledger must be thrown away."""
        try:
            now = self._run(client, "evalsha", _SCRIPT_ID)
        except redis.exceptions.NoScriptError:
            now = self._run(client, "eval", _SCRIPT)  # This also caches it, on the right node.
        if now is None:
            raise Fenced
        return int(now[0]) * 1000 + int(now[1]) / 1000

    def _run(self, client: Client, command: str, script: str | bytes) -> Any:
        large = [name for name, part in self._parts.items() if len(part) >= _LARGE_BYTES]
        if large:
            # A full Redis refuses the whole transaction, but still runs the script alone.
            with suppress(redis.OutOfMemoryError):
                both = client.pipeline()
                for number, name in enumerate(large, 1):
                    part = zero_copy(self._parts[name])
                    both.set(f"{self._staging}:{number}", part, ex=_STAGED_SECONDS)
                parts = self._parts | dict.fromkeys(large, b"")
                return getattr(both, command)(script, *self._arguments(parts)).execute()[-1]
        return getattr(client, command)(script, *self._arguments(self._parts))

    def _arguments(self, parts: dict[str, bytes]) -> list[object]:
        keys, written = self._keys, chain.from_iterable(parts.items())
        return [len(keys), *keys, *self._before, len(parts), *written, *self._after]


def add_tick(client: Client, events: str) -> None:
    """An entry that only moves the log's time on, and so leads to a commit."""
    client.eval(_ADD_TICK, 1, events, encode(Tick()))


def check_stored(client: Client, lease: Lease, position: bytes) -> None:
    """Raise what a commit from this position would, on finding junk in the task's keys."""
    keys = _script_keys(lease)
    if not client.eval(_SCRIPT, len(keys), *keys, lease.token, position):
        raise Fenced


def _script_keys(lease: Lease) -> list[str]:
    return [key for key in lease.keys if key != lease.keys.lease]


def read_parts(client: Client, keys: TaskKeys) -> dict[str, bytes]:
    """The stored state. A scan is not atomic, but another writer would have fenced us off."""
    stored = client.hscan_iter(keys.state, count=500)
    parts = {name.decode(errors="replace"): part for name, part in stored}
    return {name: part or client.get(keys.large_part(name)) or b"" for name, part in parts.items()}
