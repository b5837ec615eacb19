"""The one table reader, for files and data frames alike. docs/tables.md gives the format."""

from hedgerow.tables.files import read_cells, read_pieces, read_table
from hedgerow.tables.interpret import check_flagged, interpret, line_keys
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import BadRow, Cells
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.reshape.assembly import TableFile
from hedgerow.tables.settings import settings_for, table_options
from hedgerow.tables.sources.folders import target_data
from hedgerow.tables.sources.json import cells_from_records
from hedgerow.tables.sources.stream import TextReader

__all__ = [
    "BadRow",
    "Cells",
    "Layout",
    "Reading",
    "TableFile",
    "TextReader",
    "cells_from_records",
    "check_flagged",
    "interpret",
    "line_keys",
    "read_cells",
    "read_pieces",
    "read_table",
    "settings_for",
    "table_options",
    "target_data",
]
