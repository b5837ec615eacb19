"""Removes the folders of deleted tasks from the archive."""

import logging
from concurrent.futures import Executor, Future
from contextlib import suppress

import redis

from hedgerow.errors import HedgerowError
from hedgerow_producer.admin.archives import purge
from hedgerow_producer.archive import Archive, ArchiveError
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import DELETED
from hedgerow_worker.archiver import publish

# A worker that was writing a file at the time may yet finish it, so each is purged again this late.
_LISTED_SECONDS = 3600
_log = logging.getLogger("hedgerow")


class Purger:
    def __init__(self, client: Client, archive: Archive, thread: Executor) -> None:
        self._client, self._archive, self._thread = client, archive, thread
        self._purged: set[bytes] = set()
        self._running: Future[None] | None = None
        self._has_published = self._has_warned = False

    def step(self) -> None:
        if self._running is None or self._running.done():
            self._running = self._thread.submit(self._purge)

    def _purge(self) -> None:
        client = self._client
        with suppress(redis.RedisError):  # The main loop reports outages.
            if not self._has_published:
                publish(client, self._archive)
                self._has_published = True
            listed = dict(client.zrange(DELETED, 0, -1, withscores=True))
            self._purged &= listed.keys()
            now = client.time()[0] if listed else 0
            for entry, listed_at in listed.items():
                if (last := now > listed_at + _LISTED_SECONDS) or entry not in self._purged:
                    self._purge_one(entry, last)

    def _purge_one(self, entry: bytes, last: bool) -> None:
        try:
            if purge(self._client, self._archive, entry):
                self._purged.add(entry)
        except ArchiveError as error:
            if not self._has_warned:
                _log.warning("%s; trying again", error)
            self._has_warned = True
            return
        except HedgerowError:  # It names no folder of ours.
            last = True
        if last:
            self._client.zrem(DELETED, entry)
