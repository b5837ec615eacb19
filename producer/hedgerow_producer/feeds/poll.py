"""Polls a URL for a table, and passes on the rows that its last reply did not have."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Protocol

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Flags
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts
from hedgerow.tables import (
    Cells,
    ReaderState,
    ReadOptions,
    TableFile,
    TextReader,
    cells_from_records,
    interpret,
)
from hedgerow.tables.frequency import runs_backwards
from hedgerow.tables.parse.header import is_long
from hedgerow.tables.reshape.row_ids import Digests, digests, salt
from hedgerow.tables.slices import key_hashes, rows_of, some_reports
from hedgerow_producer.feeds.groups import is_by_expert
from hedgerow_producer.feeds.http import FetchFailed, Source
from hedgerow_producer.feeds.replies import records_in
from hedgerow_producer.feeds.sink import Destination, Relay

_log = logging.getLogger("hedgerow")


class Polled(Protocol):
    def poll(self) -> Iterator[TableFile]: ...
    def finish(self) -> None: ...


def keep_polling(source: Polled, every: float) -> Iterator[TableFile]:
    """For ever. What looks like a mistake in the command ends it, but only before a good reply."""
    proven, said = False, ""
    while True:
        try:
            for sent in source.poll():
                proven = True
                yield sent
            if said:
                _log.info("the source answers again")
            said = ""
        except (FetchFailed, InputError) as error:
            if not proven and getattr(error, "lasting", True):
                raise
            if said != (said := str(error)):
                _log.warning("%s; trying again every %g s", said, every)
        time.sleep(every - time.time() % every)


class _Seen(msgspec.Struct):
    rows: bytes = b""  # Their hashes.
    bad_rows: set[str] = set()
    day_first: bool | None = None
    decimal: str | None = None


class UrlFeed:
    """A reply with no round column is a reading of the present, and is named by the time."""

    def __init__(
        self,
        to: Destination,
        source: Source,
        reading: ReadOptions,
        records: str | None,
        every: float,
    ) -> None:
        self._source, self._reading, self._records, self._every = source, reading, records, every
        self._relay = Relay(to, f"{source.address} {records}", _Seen)

    def poll(self) -> Iterator[TableFile]:
        body, seen = self._source.fetch(), self._relay.position or _Seen()
        cells, layout = self._cells(
            body, ReaderState(day_first=seen.day_first, decimal=seen.decimal)
        )
        if not cells:
            return
        whole = replace(self._with_rounds(cells), whole=not cells.is_bad().all())
        source = interpret(whole, None, self._relay.options, self._reading)
        table, hashes = source.table, _row_hashes(source.table)
        table = _only(table, ~np.isin(hashes, np.frombuffer(seen.rows, np.uint64)))
        bad_rows = [row for row in source.bad_rows if row.text not in seen.bad_rows]
        if table.rounds or bad_rows:
            texts = {row.text for row in source.bad_rows}
            now = _Seen(hashes.tobytes() or seen.rows, texts, layout.day_first, layout.decimal)
            by_expert = is_by_expert(cells)
            sent = self._relay.send(now, table, bad_rows, by_expert=by_expert, revising=True)
            table = sent or table
        yield replace(source, table=table, bad_rows=bad_rows)

    def finish(self) -> None:
        self._relay.finish()

    def _cells(self, body: bytes, layout: ReaderState) -> tuple[Cells | None, ReaderState]:
        name, reading = self._source.name, self._reading
        text = body.decode(reading.encoding, "replace").lstrip("\ufeff \t\r\n")
        if text.startswith("<"):
            raise InputError(f"{name}: its reply is a web page, not JSON or CSV")
        try:
            document = json.loads(text or "null")
        except (ValueError, RecursionError):  # So CSV, or JSON Lines.
            reader = TextReader(name, reading, layout)
            return reader.read(body, last=True), reader.state
        if isinstance(document, int | float):
            document = {"outcome": document}
        records = records_in(document, self._records, name)
        return cells_from_records(records, name, reading, layout) if records else None, layout

    def _with_rounds(self, cells: Cells) -> Cells:
        if "round" in cells:
            backwards = runs_backwards(Texts(cells.frame["round"].drop_nulls()))
            return cells.gather(np.arange(len(cells))[::-1]) if backwards else cells
        # Made-up ids count rows, so a reply that shifts would be learnt twice.
        keys = [n for n in ("series", "horizon", "expert", "quantile", "class") if n in cells]
        if len(cells) > 1 and (not keys or cells.frame.select(keys).is_duplicated().any()):
            rows = "lines" if is_long(cells) else "rows"
            cells.fail(f"its {rows} need ids; name their column with --column round=NAME")
        now = datetime.fromtimestamp(time.time() // self._every * self._every, UTC)
        round = now.isoformat(timespec="milliseconds" if self._every % 1 else "seconds")
        return cells.with_columns(pl.Series("round", [round.replace("+00:00", "Z")] * len(cells)))


def _row_hashes(table: Table) -> Digests:
    """They do not depend on which other experts the reply has, or on their order."""
    hashes = key_hashes(table.rounds, table.series, table.horizons)
    hashes = hashes + digests(table.outcomes, salt(""))
    for expert, values in zip(table.experts, table.predictions.swapaxes(0, 1), strict=True):
        for label, column in zip(table.labels or [""], np.atleast_2d(values.T), strict=True):
            hashes += digests(column, salt(f"{expert}\0{label}"))
    return hashes


def _only(table: Table, new: Flags) -> Table:
    table = rows_of(table, np.flatnonzero(new))
    if (reports := table.reports) is None:
        return table
    theirs = np.isin(
        key_hashes(reports.rounds, reports.series), key_hashes(table.rounds, table.series)
    )
    return replace(table, reports=some_reports(reports, theirs))
