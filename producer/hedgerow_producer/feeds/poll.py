"""Polls a URL for a table, and passes on the rows that its last reply did not have."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Protocol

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
from hedgerow_producer.feeds.sink import Destination, Sink

_log = logging.getLogger("hedgerow")
_DEEPEST = 4


class PolledFeed(Protocol):
    def poll(self) -> Iterator[TableFile]: ...
    def finish(self) -> None: ...


def keep_polling(source: PolledFeed, every: float) -> Iterator[TableFile]:
    """For ever. What looks like a mistake in the command ends it, but only before a good reply."""
    has_worked, last_error = False, ""
    while True:
        try:
            for sent in source.poll():
                has_worked = True
                yield sent
            if last_error:
                _log.info("the source answers again")
            last_error = ""
        except (FetchFailed, InputError) as error:
            if not has_worked and getattr(error, "permanent", True):
                raise
            if last_error != (last_error := str(error)):
                _log.warning("%s; trying again every %g s", last_error, every)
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
        read_options: ReadOptions,
        records: str | None,
        every: float,
    ) -> None:
        self._source, self._read_options, self._records, self._every = (
            source,
            read_options,
            records,
            every,
        )
        self._sink = Sink(to, f"{source.address} {records}", _Seen)

    def poll(self) -> Iterator[TableFile]:
        body, seen = self._source.fetch(), self._sink.position or _Seen()
        cells, layout = self._cells(
            body, ReaderState(day_first=seen.day_first, decimal=seen.decimal)
        )
        if not cells:
            return
        whole = replace(self._with_rounds(cells), whole=not cells.is_bad().all())
        source = interpret(whole, None, self._sink.options, self._read_options)
        table, hashes = source.table, _row_hashes(source.table)
        table = _only(table, ~np.isin(hashes, np.frombuffer(seen.rows, np.uint64)))
        bad_rows = [row for row in source.bad_rows if row.text not in seen.bad_rows]
        if table.rounds or bad_rows:
            texts = {row.text for row in source.bad_rows}
            now = _Seen(hashes.tobytes() or seen.rows, texts, layout.day_first, layout.decimal)
            by_expert = is_by_expert(cells)
            sent = self._sink.send(now, table, bad_rows, by_expert=by_expert, revising=True)
            table = sent or table
        yield replace(source, table=table, bad_rows=bad_rows)

    def finish(self) -> None:
        self._sink.finish()

    def _cells(self, body: bytes, layout: ReaderState) -> tuple[Cells | None, ReaderState]:
        name, read_options = self._source.name, self._read_options
        text = body.decode(read_options.encoding, "replace").lstrip("\ufeff \t\r\n")
        if text.startswith("<"):
            raise InputError(f"{name}: its reply is a web page, not JSON or CSV")
        try:
            document = json.loads(text or "null")
        except (ValueError, RecursionError):  # So CSV, or JSON Lines.
            reader = TextReader(name, read_options, layout)
            return reader.read(body, last=True), reader.state
        if isinstance(document, int | float):
            document = {"outcome": document}
        records = records_in(document, self._records, name)
        return cells_from_records(records, name, read_options, layout) if records else None, layout

    def _with_rounds(self, cells: Cells) -> Cells:
        if "round" in cells:
            backwards = runs_backwards(Texts(cells["round"].drop_nulls()))
            return cells.gather(np.arange(len(cells))[::-1]) if backwards else cells
        # Made-up ids count rows, so a reply that shifts would be learnt twice.
        keys = [n for n in ("series", "horizon", "expert", "quantile", "class") if n in cells]
        if len(cells) > 1 and (not keys or cells.select(keys).is_duplicated().any()):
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


def records_in(document: Any, path: str | None, source: str) -> list[dict[str, Any]]:
    """Those at the dotted path, or else the document's one table, or the document itself."""
    for step in filter(None, (path or "").split(".")):
        if not isinstance(document, dict) or step not in document:
            raise InputError(f"{source}: its reply has nothing at {path!r}")
        document = document[step]
    # A path names the records themselves, so nothing is looked for under it.
    found = dict(_tables(document, (), _DEEPEST if path is None else 0))
    if len(filled := [name for name, records in found.items() if records]) > 1:
        raise InputError(
            f"{source}: its reply has records at {', '.join(filled)}; choose with --records"
        )
    if found or document in (None, {}):
        return found[filled[0]] if filled else []
    if not isinstance(document, dict):
        raise InputError(f"{source}: its reply is not an object, or a list of objects")
    return [document]


def _tables(
    value: Any, path: tuple[str, ...], depth: int
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    if (records := _table(value)) is not None:
        yield ".".join(path), records
    elif isinstance(value, dict) and depth:
        for name, inner in value.items():
            yield from _tables(inner, (*path, name), depth - 1)


def _table(value: Any) -> list[dict[str, Any]] | None:
    """A list of objects, or an object of equally long lists of plain values, as records."""
    if isinstance(value, list):
        return value if all(isinstance(item, dict) for item in value) else None
    if not (isinstance(value, dict) and value and all(map(_is_column, value.values()))):
        return None
    if len(set(map(len, value.values()))) > 1:
        return None
    return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
