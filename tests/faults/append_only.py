"""The true log of each task. A commit trims the stream, but the append-only file keeps it all."""

import hiredis

from faults.verifier import logged_entry
from hedgerow_producer.streams import id_parts

NEVER_REWRITE = "auto-aof-rewrite-percentage 0"


def read_logs(folder):
    """The entries that the servers under this folder took, in order, by the stream's key."""
    found = {}
    for path in folder.rglob("*.incr.aof"):
        for name, *arguments in _commands(path):
            if name.upper() == b"XADD" and arguments[0].endswith(b":events"):
                found.setdefault(arguments[0].decode(), []).append(logged_entry(arguments[1:]))
    return {key: sorted(log, key=lambda entry: id_parts(entry[0])) for key, log in found.items()}


def _commands(path):
    reader = hiredis.Reader()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            reader.feed(chunk)
            yield from iter(reader.gets, False)
