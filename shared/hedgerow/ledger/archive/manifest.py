"""What the state says of each file in the archive. A reader of this needs no kernels."""

from collections.abc import Mapping

import msgspec

# Where each of a file's parts is in the archive.
ROUNDS, NOTES = "rounds/{}.parquet", "notes/{}.parquet"
ROUND_INDEX, SERIES_INDEX = "index/{}.rounds", "index/{}.series"
LOT, LOT_INDEX = "series/{}.state", "index/{}.parked"


class Span(msgspec.Struct, kw_only=True):
    """What is known of a piece or a file without reading it."""

    start: int  # Positions in the history.
    stop: int
    began_ms: int
    lowest: float  # Ranks.
    highest: float
    first_issued: int
    forecasts: int  # Those that are in no earlier one.
    rows: int
    notes: int


class File(Span, kw_only=True):
    name: str
    stored: bool = False

    @property
    def paths(self) -> list[str]:
        kinds = [ROUNDS] * bool(self.rows) + [NOTES] * bool(self.notes)
        return [kind.format(self.name) for kind in (*kinds, ROUND_INDEX, SERIES_INDEX)]


class StoredLot(msgspec.Struct):
    """Some series that were parked together."""

    name: str
    size: int  # Before it was compressed, which depends only on the log.
    hashes: bytes  # Both are empty once they are in the archive.
    content: bytes


def paths_in(parts: Mapping[str, bytes], *, due: bool = False) -> list[str]:
    """The files that a stored state relies on, and with `due` those that may be there already."""
    paths = []
    for name in sorted(parts):
        if name.startswith("sealed:file:"):
            file = msgspec.msgpack.decode(parts[name], type=File)
            paths += file.paths if due or file.stored else []
        elif name.startswith("parked:"):
            lot = msgspec.msgpack.decode(parts[name], type=StoredLot)
            paths += [kind.format(lot.name) for kind in (LOT, LOT_INDEX) if due or not lot.content]
    return paths
