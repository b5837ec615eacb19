"""Reads files and data frames into a `Table`. docs/tables.md describes the formats.

There are three steps: sources/ gives `RawRows`, parse/ turns those into typed `Cells`, and reshape/
builds the table's arrays. files.py runs the first two, and interpret.py the third.
"""

from hedgerow.tables.backtests import backtest_file, read_backtest
from hedgerow.tables.files import read_pieces, read_table
from hedgerow.tables.interpret import check_flagged, interpret, line_keys
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse.cells import BadRow, Cells
from hedgerow.tables.reshape import TableFile
from hedgerow.tables.settings import Known, options_for_task, settings_for, table_options
from hedgerow.tables.sources.detect import TextReader
from hedgerow.tables.sources.folders import target_data
from hedgerow.tables.sources.json import cells_from_records

__all__ = [
    "BadRow",
    "Cells",
    "Known",
    "ReadOptions",
    "ReaderState",
    "TableFile",
    "TextReader",
    "backtest_file",
    "cells_from_records",
    "check_flagged",
    "interpret",
    "line_keys",
    "options_for_task",
    "read_backtest",
    "read_pieces",
    "read_table",
    "settings_for",
    "table_options",
    "target_data",
]
