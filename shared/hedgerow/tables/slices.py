"""Slices tables and blocks, so that a feed sent in parts has the same effect as the whole."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.schema.arrays import Flags, Ints
from hedgerow.schema.blocks import Block, has_line
from hedgerow.schema.context_columns import some_rows
from hedgerow.schema.ids import join_ids
from hedgerow.schema.table import Reports, Table
from hedgerow.schema.texts import Texts, joined


class Waiting(msgspec.Struct):
    """Outcomes that a feed has read but must not send until predictions reach their known_at."""

    rounds: list[str] = []
    series: list[str] = []
    outcomes: list[float] = []
    known_at: list[float] = []


def hold_back(table: Table, waiting: Waiting, until: float) -> tuple[Table, Waiting]:
    """Splits the outcomes, its own and those waiting, into those known by `until` and the rest."""
    if table.issued_at is None or table.kind == "actions":
        return table, waiting
    own = table.reports or Reports(table.rounds, table.outcomes, table.series, table.known_at)
    series = joined(waiting.series, own.series or [""] * len(own.rounds))
    outcomes = np.append(waiting.outcomes, own.outcomes)
    known_at = np.append(waiting.known_at, [] if own.known_at is None else own.known_at)
    both = Reports(joined(waiting.rounds, own.rounds), outcomes, series, known_at)
    due = some_reports(both, ~np.isnan(outcomes) & (known_at <= until))
    later = ~np.isnan(outcomes) & (known_at > until)
    rest = some_reports(both, later)
    table = replace(table, reports=due if table.series else replace(due, series=None))
    keys = list(rest.rounds), list(rest.series or ())
    return table, Waiting(*keys, outcomes[later].tolist(), known_at[later].tolist())


def some_reports(reports: Reports, wanted: Flags) -> Reports:
    rows = np.flatnonzero(wanted)
    return Reports(
        _some(reports.rounds, rows),
        reports.outcomes[rows],
        None if reports.series is None else _some(reports.series, rows),
        None if reports.known_at is None else reports.known_at[rows],
    )


def rows_of(table: Table, rows: Ints) -> Table:
    """These rows of the table, in this order, with any reports as they are."""
    return replace(
        table,
        rounds=_some(table.rounds, rows),
        predictions=table.predictions[rows],
        outcomes=table.outcomes[rows],
        series=table.series and _some(table.series, rows),
        horizons=table.horizons and _some(table.horizons, rows),
        issued_at=None if table.issued_at is None else table.issued_at[rows],
        known_at=None if table.known_at is None else table.known_at[rows],
        context=some_rows(table.context, rows),
    )


def emptied(table: Table) -> Table:
    """A table of the same form with one all-NaN row, to carry outcomes that come alone."""
    row = rows_of(replace(table, reports=None), np.array([len(table.rounds) - 1]))
    nothing = np.full_like(row.predictions, np.nan)
    return replace(row, predictions=nothing, outcomes=np.full(1, np.nan), known_at=np.zeros(1))


def key_hashes(*columns: Sequence[str] | None) -> NDArray[np.uint64]:
    """A hash of each row's keys. It is stable only within one version of polars."""
    given = {str(n): Texts.of(column).column for n, column in enumerate(columns) if column}
    return pl.DataFrame(given).hash_rows().to_numpy() if given else np.empty(0, np.uint64)


def part_of(block: Block, start: int, stop: int) -> Block:
    """Some consecutive rows of a block."""
    lines = has_line(block.kind, block.steps)
    some = slice(np.count_nonzero(lines[:start]), np.count_nonzero(lines[:stop]))
    return replace(
        block,
        ids=join_ids(block.rounds[start:stop]),
        steps=block.steps[start:stop],
        predictions=block.predictions[some],
        outcomes=block.outcomes[start:stop],
        series=block.series and block.series[start:stop],
        horizons=block.horizons and block.horizons[start:stop],
        context=some_rows(block.context, some),
    )


def _some(items: Sequence[str], rows: Ints) -> Texts:
    return Texts.of(items).gather(rows)
