"""Reads a large table in pieces, into blocks that wait on disk until all of it is checked."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.schema.blocks import pack, unpack
from hedgerow.schema.codes import run_starts
from hedgerow.schema.partitions import partition_of
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts
from hedgerow.tables import Cells, ReadOptions, TableFile, check_flagged, interpret
from hedgerow.tables.baselines import Baselines, is_bare
from hedgerow.tables.interpret import lacks_horizons
from hedgerow.tables.parse.cells import Origin
from hedgerow.tables.parse.dates import iso_seconds
from hedgerow.tables.parse.header import is_long
from hedgerow.tables.reshape.wide import expert_columns
from hedgerow.tables.settings import knowing
from hedgerow.tables.slices import Waiting, emptied, hold_back, key_hashes
from hedgerow_producer.blocks import packed_blocks
from hedgerow_producer.feeds.groups import complete_lines, first_lines, has_groups

_SIZE = struct.Struct("<I")


class OutOfOrder(Exception):
    """The pieces would not take effect as the whole table does."""


class BlockBuffer:
    """Packed blocks in a temporary file: `fill` writes them, and `payloads` reads them back."""

    def __init__(self, file: IO[bytes], baselines: Baselines | None, revises: bool = False) -> None:
        self._file, self._baselines, self._revises = file, baselines, revises
        self._experts: dict[str, None] = {}
        self._closed, self._waiting, self._issued = _KeySet(), Waiting(), -np.inf
        self.shape: Table | None = None  # Of the same kind and labels, with all the experts.

    def fill(
        self, pieces: Iterable[Cells], options: Mapping[str, Any], read_options: ReadOptions
    ) -> Iterator[TableFile]:
        """Yields each piece once it is stored."""
        origins: dict[str, Origin] = {}
        outcomes_only, named = True, set[str]()
        for cells in _by_whole_groups(pieces):
            if not (cells.whole or _can_stand_alone(cells, options, read_options)):
                raise OutOfOrder
            source = interpret(cells, None, options, read_options)
            options = knowing(options, source.table.experts)
            origins |= {origin.name: origin for origin in source.origins}
            named.update(cells["expert"].unique() if is_long(cells) else ())
            if source.table.rounds:
                outcomes_only &= is_bare(source.table)
                self._add(source.table, cells)
            yield source
        check_flagged(list(origins.values()), read_options, named)
        if self.shape is None or not self._experts:
            raise OutOfOrder  # Reading it whole will say what is wrong.
        if self._waiting.rounds:
            self._write(hold_back(self.shape, self._waiting, np.inf)[0])
        if self._baselines and outcomes_only and (ahead := self._baselines.upcoming()):
            self._write(ahead)
        self.shape = replace(self.shape, experts=list(self._experts))

    def payloads(self, partitions: int = 1) -> Iterator[bytes]:
        """A partition's first block lists every expert, since some rules depend on their number."""
        self._file.seek(0)
        unmet = set(range(partitions))
        while size := self._file.read(_SIZE.size):
            payload = self._file.read(_SIZE.unpack(size)[0])
            series = set(unpack(payload).series or [""]) if unmet else ()
            met = unmet & {partition_of(name, partitions) for name in series}
            yield self._widened(payload) if met else payload
            unmet -= met

    def _add(self, table: Table, cells: Cells) -> None:
        if self.shape and list(table.labels) != list(self.shape.labels):
            raise OutOfOrder
        if self._baselines or (cells.guessed_keys and table.issued_at is None):
            self._check_dates(table)
        if self._baselines:
            table = self._baselines.add_to(table)
        self.shape = emptied(table)
        is_piece = not cells.whole
        if is_piece and table.issued_at is not None:
            table = self._in_time(table, table.issued_at, is_long(cells))
        elif is_piece and (has_groups(cells) or cells.guessed_keys):
            self._closed.add_new(key_hashes(table.rounds))
        self._experts |= dict.fromkeys(table.experts)
        self._write(table)

    def _check_dates(self, table: Table) -> None:
        rounds = Texts.of(table.rounds).column.unique(maintain_order=True)
        if self.shape:
            rounds = pl.concat([Texts.of(self.shape.rounds).column, rounds])
        if not rounds.is_sorted() and (iso_seconds(rounds).diff() < 0).any():
            raise OutOfOrder

    def _in_time(self, table: Table, issued_at: NDArray[np.float64], long: bool) -> Table:
        """No row may come before an earlier piece's, or after its own round's outcome."""
        if table.kind == "actions" or not issued_at.min() > self._issued:
            raise OutOfOrder
        self._issued = issued_at.max()
        self._closed.check(key_hashes(table.rounds, table.series))
        table, self._waiting = hold_back(table, self._waiting, self._issued)
        if table.reports:
            self._closed.add_new(key_hashes(table.reports.rounds, table.reports.series))
        if long:
            self._closed.add_new(~key_hashes(table.rounds, table.series, table.horizons))
        return table

    def _write(self, table: Table) -> None:
        for payload in packed_blocks(replace(table, revises=self._revises)):
            self._file.writelines([_SIZE.pack(len(payload)), payload])

    def _widened(self, payload: bytes) -> bytes:
        block = unpack(payload)
        margins = [(0, 0)] * block.predictions.ndim
        margins[1] = 0, len(self._experts) - len(block.experts)
        predictions = np.pad(block.predictions, margins, constant_values=np.nan)
        return pack(replace(block, experts=list(self._experts), predictions=predictions))


class _KeySet:
    """Hashes in sorted runs that double in length, at 8 bytes each."""

    def __init__(self) -> None:
        self._runs: list[NDArray[np.uint64]] = []

    def check(self, keys: NDArray[np.uint64]) -> None:
        for run in self._runs:
            if (run.take(np.searchsorted(run, keys), mode="clip") == keys).any():
                raise OutOfOrder

    def add_new(self, keys: NDArray[np.uint64]) -> None:
        run = np.sort(keys)
        run = run[run_starts(run)]  # Far quicker than `np.unique`, for so many that differ.
        self.check(run)
        while self._runs and len(self._runs[-1]) <= len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort()
        self._runs += [run] if len(run) else []


def _can_stand_alone(cells: Cells, options: Mapping[str, Any], read_options: ReadOptions) -> bool:
    """Forecasts alone take their horizons, and outcomes alone their order, from the whole table."""
    if options.get("kind") == "actions" or read_options.bare:
        return True
    if lacks_horizons(cells, options.get("known")):
        return False
    if cells.open_ended:
        return True
    if is_long(cells):
        return "outcome" in cells or "horizon" in cells
    return "outcome" in cells and bool(expert_columns(cells)) and not cells.convention


def _by_whole_groups(pieces: Iterable[Cells]) -> Iterator[Cells]:
    held: Cells | None = None
    for piece in pieces:
        cells = Cells.concat([held, piece]) if held else piece
        if is_long(cells) and "round" not in cells:
            raise OutOfOrder
        count = len(cells) if cells.whole or not len(cells) else complete_lines(cells)
        held = cells.filter(np.arange(len(cells)) >= count)
        if count:
            yield first_lines(cells, count)
    if held:
        yield held
