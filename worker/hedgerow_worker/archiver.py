"""Moves one task's sealed rounds from Redis to the archive.

A commit first gives them a file's name, the file is then written, and a later commit lets them go.
So a crash at any point leaves them in Redis, and whoever goes on writes the same file again.
Files are written or moved only once the replicas have the state that calls for it, so a primary
that has been replaced cannot touch those of its successor.
"""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress

from hedgerow.errors import HedgerowError, StateError
from hedgerow.ledger.archive.files import Upload
from hedgerow.ledger.archive.manifest import paths_in
from hedgerow.ledger.ledger import Ledger
from hedgerow_producer.admin.archives import checked_folder, new_folder, purge
from hedgerow_producer.archive import ARCHIVE_VARIABLE, Archive, ArchiveError
from hedgerow_producer.transport.connection import OUTAGES, Client
from hedgerow_producer.transport.durability import acknowledge, has_replicas
from hedgerow_producer.transport.keys import ARCHIVE, DELETED
from hedgerow_producer.transport.sync import run
from hedgerow_worker.commit import Fenced
from hedgerow_worker.leases import Lease

_RETRY_SECONDS = 5.0
_STRAYS = "strays/"
_log = logging.getLogger("hedgerow")

# At maxmemory Redis checks only a script's first write, and archiving is what frees it.
_CLAIM_FOLDER = """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return false end
redis.call('HDEL', KEYS[1], '')
redis.call('HSETNX', KEYS[1], 'archive', ARGV[2])
return redis.call('HGET', KEYS[1], 'archive')
"""
_PUBLISH = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], ARGV[1])"


def publish(client: Client, archive: Archive) -> None:
    """Tell commands where the archive is."""
    client.eval(_PUBLISH, 1, ARCHIVE, archive.location)


def open_folder(
    client: Client, lease: Lease, archive: Archive | None, parts: Mapping[str, bytes]
) -> str | None:
    """The name of the task's folder, once that is known to have the files that the state needs."""
    needed = paths_in(parts)
    if archive is None:
        if needed:
            raise StateError(f"the task has an archive, and this worker has no {ARCHIVE_VARIABLE}")
        return None
    folder, found = archive.within(name := _claim(client, lease)), []
    try:
        found = folder.names()
    except ArchiveError:
        if needed:
            raise
    if missing := sorted(set(needed).difference(found)):
        raise StateError(f"{missing[0]} is missing from the task's archive at {folder.location}")
    # Redis has gone back to before these were named, so their rounds will be archived again.
    strays = {path for path in found if not path.startswith(_STRAYS)} - {*paths_in(parts, due=True)}
    if strays:
        _confirm(client, lease)  # Or they could be the next owner's.
        _log.warning("task %s: moving %d unknown files to %s", lease.task, len(strays), _STRAYS)
        for path in sorted(strays):
            folder.move(path, f"{_STRAYS}{path}.stray")
    return name


def _claim(client: Client, lease: Lease) -> str:
    if not (
        name := client.eval(_CLAIM_FOLDER, 1, lease.keys.task, lease.token, new_folder(lease.task))
    ):
        raise Fenced
    return checked_folder(name)


def _confirm(client: Client, lease: Lease) -> None:
    """Raise unless the lease is still good, and no failover can lose its commits so far."""
    key = lease.keys.task
    if acknowledge(client, key, "HGET", key, "token") != lease.token.encode():
        raise Fenced


class Archiver:
    """Only `committed` may be set from another thread. The ledger must be drained for the rest."""

    def __init__(
        self,
        client: Client,
        lease: Lease,
        ledger: Ledger,
        archive: Archive,
        name: str,
        thread: Executor,
    ) -> None:
        self._client, self._ledger, self._thread = client, ledger, thread
        self._lease = lease
        self._archive, self._folder = archive, archive.within(name)
        self._entry = f"{lease.task} {name}".encode()
        self.committed = (
            ledger.store.uploads()
        )  # As of the last commit that is known to have landed.
        self._writing: Future[tuple[list[Upload], ArchiveError | None]] | None = None
        self._retry_at = 0.0

    @property
    def has_work(self) -> bool:
        return bool(self._writing or self._due())

    def step(self) -> bool:
        """Take in what is written, and start on the rest. Returns whether the ledger changed."""
        changed = bool(self._writing and self._writing.done()) and self._collect()
        if not self._writing and time.monotonic() >= self._retry_at and (due := self._due()):
            self._writing = self._thread.submit(self._write, due)
        return changed

    def make_room(self, *, here: bool = False) -> bool:
        """Wait until what is held fits, or raise. With `here`, this thread does the writing."""
        changed = False
        while self._ledger.store.holds_too_much and self.has_work:
            if here:
                self._writing = Future()
                self._writing.set_result(self._write(self._due()))
            self._writing = self._writing or self._thread.submit(self._write, self._due())
            changed |= self._collect()
            if self._ledger.archive_error and self._ledger.store.holds_too_much:
                raise HedgerowError(f"events are held back: {self._ledger.archive_error}")
        return changed

    def _due(self) -> list[Upload]:
        committed = self.committed
        waiting = {upload.name for upload in self._ledger.store.uploads()} if committed else ()
        return [upload for upload in committed if upload.name in waiting]

    def _collect(self) -> bool:
        assert self._writing
        (written, error), self._writing = self._writing.result(), None
        for upload in written:
            upload.stored()
        before, self._ledger.archive_error = (
            self._ledger.archive_error,
            str(error) if error else None,
        )
        self._retry_at = time.monotonic() + _RETRY_SECONDS if error else 0.0
        if error and not before:
            _log.warning("%s; the rounds stay in Redis meanwhile", error)
        return bool(written) or bool(before) != bool(error)

    def _write(self, due: list[Upload]) -> tuple[list[Upload], ArchiveError | None]:
        written, failure = [], None
        try:
            if run(has_replicas(self._client, self._lease.keys.task)):
                _confirm(self._client, self._lease)
            for upload in due:
                for path, content in upload.make().items():
                    self._folder.write(path, content)
                written.append(upload)
        except ArchiveError as error:
            failure = error
        except OUTAGES as error:
            return [], ArchiveError(f"the archive waits for Redis: {error}")
        with suppress(ArchiveError):
            if self._client.zscore(DELETED, self._entry):  # The task was deleted meanwhile.
                purge(self._client, self._archive, self._entry)
        return written, failure
