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
from hedgerow.tables.reshape import TableFile
from hedgerow.tables.settings import options_for_task
from hedgerow.tables.sources.json import cells_from_records


def read_backtest(source: Any, settings: Settings, labels: Sequence[str]) -> Table:
    """From a path, a data frame, a list of records or a `Table`, for a task with these labels."""
    if isinstance(source, Table):
        check_backtest(settings)
        return source
    return backtest_file(source, settings, labels, ReadOptions()).table


def backtest_file(
    source: Any, settings: Settings, labels: Sequence[str], how: ReadOptions
) -> TableFile:
    """`read_backtest`, with how it was read. A list may also be of paths."""
    check_backtest(settings)
    options, how = options_for_task(settings, labels), replace(how, of_predictions=True)
    source = [Path(source)] if isinstance(source, str | os.PathLike) else source
    if dataframes.is_frame(source):
        read = dataframes.read_frame(source, options=options, how=how).source
    elif not isinstance(source, list):
        raise InputError("a backtest is a file's path, a data frame or a list of records")
    elif source and isinstance(source[0], Path):
        read = read_table(source, None, options, how)
    else:
        cells = cells_from_records(source, "the backtest", how)
        read = interpret(replace(cells, whole=True), None, options, how)
    if "round" not in read.keys:
        raise InputError(
            f"{read.origins[0].name}: a backtest needs a round column, to match its rows with"
            " the task's rounds"
        )
    return read
