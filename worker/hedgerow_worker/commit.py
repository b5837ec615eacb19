"""Writes a batch's state, forecasts, rejections and read position in one step."""

from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import msgspec

from hedgerow.forecasts import encode_entry
from hedgerow.ledger import saving
from hedgerow.ledger.core import Ledger
from hedgerow_producer.connection import Client
from hedgerow_worker.leases import Lease

_SCRIPT = files(__package__).joinpath("commit.lua").read_text(encoding="utf-8")


class Fenced(Exception):
    """The task was deleted or taken over, or Redis no longer has the state that we built on."""


class Span(NamedTuple):
    """The entries of the events stream that a commit covers."""

    after: bytes
    last: bytes
    entries: int
    size: int


class Committer:
    """Commits for one task."""

    def __init__(self, client: Client, lease: Lease) -> None:
        self._script = client.register_script(_SCRIPT)
        self._token = lease.token
        self._keys = [key for key in lease.keys if key != lease.keys.lease]

    def commit(self, ledger: Ledger, span: Span) -> float:
        """Returns Redis's time in milliseconds. If this raises, the ledger must be thrown away."""
        settings = ledger.store.settings
        forecasts, rejections = ledger.drain()
        changes = saving.changes(ledger)
        deleted = [name for name, part in changes.items() if part is None]
        written = [(name, part) for name, part in changes.items() if part is not None]
        arguments = [
            *(self._token, *span, msgspec.json.encode(ledger.summary())),
            *(len(deleted), *deleted),
            *(len(written), *chain.from_iterable(written)),
            *(settings.forecast_bytes, len(forecasts)),
            *chain.from_iterable(map(encode_entry, forecasts)),
            *(settings.rejected_bytes, len(rejections)),
        ]
        for source, reason, field, payload in rejections:
            arguments += ["reason", reason, "entry", source, field, payload]
        now = self._script(self._keys, arguments)
        if now is None:
            raise Fenced
        return int(now[0]) * 1000 + int(now[1]) / 1000
