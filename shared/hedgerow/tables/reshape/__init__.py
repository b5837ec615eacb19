"""Step three of reading: from cells, wide or long, to the arrays of a `Table`."""

from dataclasses import dataclass, field

from hedgerow.schema.arrays import Ints
from hedgerow.schema.table import Table
from hedgerow.tables.parse.cells import BadRow, Origin


@dataclass(frozen=True, slots=True)
class TableFile:
    """A table, and how it was read."""

    table: Table
    keys: tuple[str, ...]  # Which of round, series and horizon the source had.
    line_numbers: Ints  # The line of the source at which each row begins.
    warnings: list[str]  # What was left out, for the user to see.
    bad_rows: list[BadRow] = field(default_factory=list)  # Those that were skipped.
    origins: tuple[Origin, ...] = ()  # Each source, with what its columns were taken for.
