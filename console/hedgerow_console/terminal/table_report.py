"""Reads a command's table, and says on standard error how it was read."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hedgerow.schema.phrases import counted, first_few
from hedgerow.tables import BadRow, ReadOptions, TableFile, read_table
from hedgerow.tables.baselines import with_baselines
from hedgerow.tables.parse.header import CONTEXT, IGNORED, PREDICTIONS, plain
from hedgerow_console.terminal.progress import progress
from hedgerow_console.terminal.text import printable


def read_and_describe(
    files: list[Path],
    outcomes: list[Path] | None,
    options: dict[str, Any],
    read_options: ReadOptions,
    seasons: Sequence[int] | None,
) -> TableFile:
    """The table that a command runs on, with baselines unless `seasons` is None."""
    with progress("Reading"):
        source = read_table(files, outcomes, options, read_options)
    rows = len(source.table.rounds)  # Baselines may add one, for the next round.
    if seasons is not None:
        source = replace(source, table=with_baselines(source.table, seasons), written_keys=None)
    describe(source, rows)
    return source


def describe(source: TableFile, rows: int | None = None) -> None:
    """Say on standard error what each column was taken for, and what was left out."""
    table = source.table
    read = counted(rows or len(table.rounds), "row")
    parts = [
        f"Read {read} by {', '.join(source.keys) or 'row number'}",
        f"{counted(len(table.experts), 'action' if table.kind == 'actions' else 'expert')}"
        + (f": {first_few(table.experts)}" if table.experts else ""),
    ]
    if table.reports and not table.experts:
        parts[1] = "outcomes alone"
    if table.labels:
        noun = "levels" if table.kind == "quantiles" else "classes"
        parts.append(f"{noun}: {first_few(table.labels)}")
    if table.context:
        parts.append(f"context: {first_few(list(table.context))}")
    _say(["; ".join(parts), *_roles(source), *source.warnings, *filter(None, [source.timing])])
    list_bad_rows(source.bad_rows)


def list_bad_rows(rows: Sequence[BadRow]) -> None:
    _say(f"Skipped {row}" for row in rows)
    if len(rows) > 1:
        _say([f"Skipped {counted(len(rows), 'bad row')} in all."])


def _roles(source: TableFile) -> list[str]:
    """A line for each set of files whose columns do not simply have the names of their roles."""
    files: dict[str, list[str]] = {}
    for origin in source.origins:
        roles = {name.strip() or "(no name)": role for name, role in sorted(origin.roles.items())}
        parts = [
            f"{name} is the {role}"
            for name, role in roles.items()
            if role not in (IGNORED, PREDICTIONS, CONTEXT, plain(name))
        ]
        if ignored := [name for name, role in roles.items() if role == IGNORED]:
            parts.append(f"ignored {first_few(ignored)}")
        if parts:
            files.setdefault("; ".join(parts), []).append(origin.name)
    return [
        f"In {names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}: {account}."
        for account, names in files.items()
    ]


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
