"""Reads the past predictions of experts who are to join a task."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hedgerow.errors import InputError
from hedgerow.schema.control import check_backtest
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table
from hedgerow.tables import dataframes
from hedgerow.tables.files import read_table
from hedgerow.tables.interpret import interpret
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.settings import options_for_task
from hedgerow.tables.sources.json import cells_from_records


def read_backtest(source: Any, settings: Settings, labels: Sequence[str]) -> Table:
    """From a path, a data frame, a list of records or a `Table`, for a task with these labels."""
    check_backtest(settings)
    options, how = options_for_task(settings, labels), ReadOptions(of_backtest=True)
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return read_table(Path(source), None, options, how).table
    if dataframes.is_frame(source):
        return dataframes.read_frame(source, options=options, how=how).source.table
    if not isinstance(source, list):
        raise InputError("a backtest is a file's path, a data frame or a list of records")
    cells = cells_from_records(source, "the backtest", how)
    return interpret(replace(cells, whole=True), None, options, how).table
