"""Step three of reading: from cells, wide or long, to the arrays of a `Table`."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from hedgerow.schema.arrays import Ints
from hedgerow.schema.phrases import counted
from hedgerow.schema.table import Table
from hedgerow.tables.parse.cells import WRITTEN_KEY, BadRow, Cells, Origin


@dataclass(frozen=True, slots=True)
class TableFile:
    """A table, and how it was read."""

    table: Table
    keys: tuple[str, ...]  # Which of round, series and horizon the source had.
    line_numbers: Ints  # A line of the source for each row.
    warnings: list[str]  # What was left out, for the user to see.
    written_keys: pl.DataFrame | None = None  # By row, with `ReadOptions.keeps_keys`.
    timing: str = ""  # When outcomes count as known, unless the table says so itself.
    bad_rows: list[BadRow] = field(default_factory=list)  # Those that were skipped.
    origins: tuple[Origin, ...] = ()  # Each source, with what its columns were taken for.

    @property
    def notes(self) -> list[str]:
        """What a result's reader should know. It may be passed on, so it names no folder."""
        first, count = self.bad_rows[:1], counted(len(self.bad_rows), "bad row")
        skipped = f"Skipped {count}, as in {first[0]}." if first else ""
        notes = list(filter(None, [self.timing, *self.warnings, skipped]))
        for path in (Path(origin.name) for origin in self.origins):
            notes = [note.replace(str(path), path.name) for note in notes]
        return notes


def written_keys(cells: Cells, lines: Ints | slice) -> pl.DataFrame:
    written = (name for name in cells.columns if name.startswith(WRITTEN_KEY))
    kept = [cells[name][lines].alias(name.removeprefix(WRITTEN_KEY)) for name in written]
    return pl.DataFrame(kept)
