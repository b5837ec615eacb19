"""Follows a growing file or a pipe, and any file of outcomes beside it."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables import Cells, ReadOptions, TableFile, check_flagged, interpret, line_keys
from hedgerow.tables.interpret import lacks_horizons
from hedgerow.tables.parse.header import is_long
from hedgerow_producer.feeds.groups import complete_lines, first_lines, is_by_expert
from hedgerow_producer.feeds.lines import Lines, Position
from hedgerow_producer.feeds.sink import Destination, Sink
from hedgerow_producer.feeds.tail import Pipe, Tail

QUIET_SECONDS = 2.0  # After which a round is taken to have all of its lines.
_NOT_BY_LINES = (".gz", ".parquet", ".arrow", ".feather", ".xlsx", ".xls")


class _Positions(msgspec.Struct):
    rows: Position = msgspec.field(default_factory=Position)
    outcomes: Position = msgspec.field(default_factory=Position)


class Follower:
    """`-` is standard input. Anything else goes on from where an earlier follower stopped."""

    def __init__(
        self, to: Destination, path: Path, outcomes: Path | None, read_options: ReadOptions
    ) -> None:
        for each in filter(None, (path, outcomes)):
            _check_followable(each, read_options, may_be_pipe=outcomes is None)
        self._read_options = replace(read_options, skip_bad_rows=True)
        self._pipe = Pipe() if str(path) == "-" else None
        self._sink = Sink(to, None if self._pipe else str(path.absolute()), _Positions)
        start = self._sink.position or _Positions()
        self._tails = [Tail(path, start.rows.place), Tail(outcomes or path, start.outcomes.place)]
        stream, name = (self._pipe, "standard input") if self._pipe else (self._tails[0], str(path))
        self._rows = Lines(stream, name, self._read_options, start.rows)
        self._outcomes = outcomes and Lines(
            self._tails[1], str(outcomes), self._read_options.for_outcomes(), start.outcomes
        )
        self._last_came, self._flags_checked = time.monotonic(), False

    @property
    def at_end(self) -> bool:
        return self._rows.at_end

    @property
    def ended(self) -> bool:
        return self._pipe is not None and self._pipe.ended

    def step(self) -> TableFile | None:
        """Send what has come and is complete, and return it."""
        if self._read():
            self._last_came = time.monotonic()
        return self._send(all_of_it=time.monotonic() - self._last_came >= QUIET_SECONDS)

    def run(self, pause: float = 0.05) -> Iterator[TableFile]:
        """Until a pipe ends, or for ever."""
        try:
            while not self.ended:
                if source := self.step():
                    yield source
                elif self.at_end:
                    time.sleep(pause)
        except KeyboardInterrupt:
            if not self._pipe:  # Only a pipe's lines cannot be read again.
                raise
        finally:
            for tail in self._tails:
                tail.close()
        if source := self._send(all_of_it=True):
            yield source
        self._sink.finish()

    def _read(self) -> bool:
        """Two files are read to their ends, outcomes first so that none is ahead of its round."""
        if not self._outcomes:
            return self._rows.read_more()
        came = False
        for lines in (self._outcomes, self._rows):
            came |= lines.read_more()
            while not lines.at_end:
                came |= lines.read_more()
        return came

    def _send(self, *, all_of_it: bool) -> TableFile | None:
        held = self._rows.held()
        count = 0 if held is None else len(held) if all_of_it else complete_lines(held)
        cells = first_lines(held, count) if held and count else None
        apart = self._due_outcomes(held, count)
        # Outcomes cannot be read without a prediction beside them, so an old one stands in.
        standing_in = bool(apart) and (cells is None or cells.is_bad().all())
        if standing_in and (old := self._rows.last_valid_line()):
            cells = Cells.concat([old, cells]) if cells else old
        elif standing_in:
            apart = None
        if cells is None:
            return None

        source = self._interpret(cells, apart)
        table = source.table
        if standing_in:
            table = replace(table, predictions=np.full_like(table.predictions, np.nan))
        if (
            lacks_horizons(cells, self._sink.options["known"])
            and not np.isnan(table.predictions).all()
        ):
            cells.fail(  # If they are actuals beside their forecasts, they would count twice.
                "the task forecasts by horizon, and these rows have none; add a horizon column,"
                " or feed the file without --follow"
            )
        self._rows.consume(count)
        reached = _Positions(self._rows.position)
        if self._outcomes:
            self._outcomes.consume(len(apart) if apart and table.rounds else 0)
            reached.outcomes = self._outcomes.position
        sent = self._sink.send(reached, table, source.bad_rows, by_expert=is_by_expert(cells))
        return replace(source, table=sent or table)

    def _interpret(self, cells: Cells, apart: Cells | None) -> TableFile:
        if self._outcomes and not apart:
            timed = "issued_at" in cells and not self._read_options.delay
            names = [name for name in ("outcome", "known_at")[: 1 + timed] if name not in cells]
            cells = cells.with_columns(
                *(pl.Series(n, [None] * len(cells), pl.Float64) for n in names)
            )
        source = interpret(cells, apart or None, self._sink.options, self._read_options)
        if not self._flags_checked and not cells.open_ended and (apart or not self._outcomes):
            to_come = (
                (*self._read_options.experts, *self._read_options.ignore) if is_long(cells) else ()
            )
            check_flagged(source.origins, self._read_options, to_come)
            self._flags_checked = True
        return source

    def _due_outcomes(self, held: Cells | None, count: int) -> Cells | None:
        """The outcome lines that may be sent: up to the first whose predictions are still held."""
        apart = self._outcomes.held() if self._outcomes else None
        if apart is None or held is None or count == len(held):
            return apart
        waits = line_keys(apart)["round"].is_in(line_keys(held)["round"][count:].implode())
        return first_lines(apart, int(np.argmax(np.append(waits.fill_null(False), True))))


def _check_followable(path: Path, read_options: ReadOptions, *, may_be_pipe: bool) -> None:
    if b"a\n".decode(read_options.encoding, "replace") != "a\n":
        raise InputError(f"a file in {read_options.encoding} cannot be followed; write it as UTF-8")
    if str(path) == "-" and may_be_pipe:
        return
    if not path.is_file() or path.suffix.lower() in _NOT_BY_LINES:
        problem = "only a file of plain text can be followed" if path.exists() else "no such file"
        raise InputError(f"{path}: {problem}")
