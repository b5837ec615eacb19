"""Finds a task's folder in the archive, and deletes those of tasks that are gone."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from hedgerow.errors import InputError, StateError
from hedgerow_producer.archive import ARCHIVE_VARIABLE, Archive, archive_from_environment
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledge
from hedgerow_producer.transport.keys import (
    ARCHIVE,
    DELETED,
    TaskKeys,
    is_task_name,
    task_and_partition,
)

_FOLDER = re.compile(r"([^/]+)/[0-9a-f]{16}")


def new_folder(partition: str) -> str:
    """Each partition has its own, and a task that is made again gets a new one."""
    return f"{task_and_partition(partition)[0]}/{secrets.token_hex(8)}"


def checked_folder(stored: bytes) -> str:
    found = _FOLDER.fullmatch(folder := stored.decode(errors="replace"))
    if not (found and is_task_name(found[1])):
        raise StateError(f"{folder[:200]!r} is not a task's folder in the archive")
    return folder


def shared_archive(client: Client) -> Archive | None:
    """The one in the environment, or else the one that the workers use."""
    if archive := archive_from_environment():
        return archive
    location = (client.get(ARCHIVE) or b"").decode(errors="replace")
    return Archive(location) if location else None


def archive_of(client: Client, fields: Mapping[bytes, bytes]) -> Archive | None:
    """The folder of the partition whose hash has these fields."""
    if b"archive" not in fields or not (archive := shared_archive(client)):
        return None
    return archive.within(checked_folder(fields[b"archive"]))


def archive_to_import_into(client: Client) -> Archive:
    """A worker's folder may be on another machine, and a new one here would be of no use to it."""
    archive = shared_archive(client)
    if archive and (
        archive_from_environment() or "://" in archive.location or Path(archive.location).is_dir()
    ):
        return archive
    raise InputError(
        f"the task has archived rounds; set {ARCHIVE_VARIABLE} to the workers' archive"
    )


def purge(client: Client, archive: Archive, entry: bytes) -> bool:
    """Delete the folder in an entry of DELETED. False if its task turns out to be there still."""
    partition, _, folder = entry.partition(b" ")
    key = TaskKeys.of(partition.decode(errors="replace")).task
    if acknowledge(client, key, "HGET", key, "archive") == folder:  # No failover may bring it back.
        return False
    archive.within(checked_folder(folder)).delete_all()
    return True


def purge_task(client: Client, task: str) -> None:
    """At once, if this machine can. A worker does so anyway, and takes them off the list."""
    if archive := shared_archive(client):
        for entry in client.zrange(DELETED, 0, -1):
            if entry.partition(b" ")[2].startswith(f"{task}/".encode()):
                purge(client, archive, entry)
