"""Builds a `Table` from wide format, which has a column for each expert."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Floats
from hedgerow.schema.codes import combined, greatest
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, codes_of, grouped
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import IGNORED, KEYS, PREDICTIONS, RESERVED, TIMES
from hedgerow.tables.reshape import TableFile, written_keys
from hedgerow.tables.reshape.context import read_context
from hedgerow.tables.reshape.outcomes import clock_change, read_outcomes, read_reports
from hedgerow.tables.reshape.row_ids import digests, salt, synthetic_ids


def from_wide(
    cells: Cells, separate: Cells | None, declared: Settings, options: ReadOptions
) -> TableFile:
    experts = expert_columns(cells)
    if not experts and not options.bare and (cells.whole or not cells.open_ended):
        ignored = [name for name, role in cells.origins[0].roles.items() if role == IGNORED]
        aside = f" (not taken for experts: {', '.join(ignored[:12])})" if ignored else ""
        cells.fail(f"no column holds an expert's predictions{aside}")
    predictions = _matrix(cells, experts)
    actions = declared.kind == "actions"
    outcomes = np.zeros(len(cells)) if actions else read_outcomes(cells, declared.kind, [])
    keys, timed = cells.keys(*KEYS), "issued_at" in cells
    if "round" in cells:
        rounds = keys["round"]
        if cells.guessed_keys or experts == ["value"]:
            _refuse_repeated_keys(cells, predictions if experts else outcomes[:, None])
        if cells.whole and cells.filled("outcome"):
            _refuse_second_outcomes(cells, declared.kind)
    else:
        sums = np.zeros(len(cells), np.uint64)
        if separate is None and not actions:
            sums += digests(outcomes, salt("outcome"))
        for name in experts:
            sums += digests(cells.numbers(name), salt(name))
        rounds = Texts(synthetic_ids(cells.ordinals, sums))
    issued_at = known_at = None
    if timed:
        issued_at = cells.times("issued_at")
        if separate is None:
            known = ~np.isnan(outcomes)
            known_at = cells.times("known_at", known) if "known_at" in cells else outcomes
    reports = None if separate is None else read_reports(separate, declared.kind, [], timed=timed)
    table = Table(
        experts,
        rounds,
        predictions,
        outcomes,
        keys.get("series"),
        keys.get("horizon"),
        issued_at,
        known_at,
        kind=declared.kind,
        reports=reports,
        context=read_context(cells, options.context),
    )
    return TableFile(table, tuple(keys), cells.line_numbers, [], written_keys(cells, slice(None)))


def expert_columns(cells: Cells) -> list[str]:
    """Those that begin with a NUL hold context, keys or an outcome's text."""
    return [name for name in cells.columns if name not in RESERVED and name[:1] != "\0"]


def _matrix(cells: Cells, experts: list[str]) -> Floats:
    if not experts:
        return np.empty((len(cells), 0))
    return cells.select(experts).to_numpy(order="c", writable=True)


def _refuse_repeated_keys(cells: Cells, values: Floats) -> None:
    """Rows with the same keys but different values mean that a key column was missed."""
    if combined(map(codes_of, cells.keys(*KEYS).values())).size == len(cells):
        return
    lines = np.flatnonzero(~np.isnan(values).all(axis=1))
    groups, firsts = grouped(*cells.select(KEYS + TIMES)[lines])
    earlier = lines[firsts][groups]
    differs = ~np.isclose(values[lines], values[earlier], 0, 0, equal_nan=True).all(axis=1)
    if differs.any():
        problems = [
            f"is also on {cells.place(line)}; name the columns that tell such rows apart, as in"
            f" --column {'expert' if 'value' in cells else 'series'}=NAME"
            f"{clock_change(cells, line)}"
            for line in earlier[differs]
        ]
        cells.refuse_lines("round", lines[differs], problems)


def _refuse_second_outcomes(cells: Cells, kind: str) -> None:
    """The ledger would too, but could not name the line."""
    rounds = combined(map(codes_of, cells.keys("series", "round").values()))
    outcomes = cells.numbers("outcome")
    if rounds.size < len(cells) and (outcomes < greatest(rounds, outcomes)[rounds.numbers]).any():
        read_reports(cells, kind, [], timed="known_at" in cells)


def is_split_by_expert(cells: Cells) -> bool:
    """Whether files with different experts share rounds, so that their rows must be merged."""
    experts = {
        frozenset(name for name, role in origin.roles.items() if role == PREDICTIONS)
        for origin in cells.origins
    }
    if len(experts) == 1 or "round" not in cells:
        return False
    return cells.select(KEYS).n_unique() < len(cells)


def as_long(cells: Cells, meanings: pl.DataFrame | None = None) -> Cells:
    """`meanings` has the expert, and the class or quantile, of each column of predictions."""
    experts = expert_columns(cells)
    values = _matrix(cells, experts)
    given = ~np.isnan(values)
    given[:, 0] |= ~given.any(axis=1)  # A row may bring only its outcome.
    given[:1] |= meanings is not None  # So that the labels are in the columns' order.
    lines, columns = np.nonzero(given)
    long = replace(cells.drop(*experts).gather(lines), whole=cells.whole)
    return long.with_columns(
        *(pl.DataFrame({"expert": experts}) if meanings is None else meanings)[columns],
        pl.Series("value", values[given], nan_to_null=True),
    )
