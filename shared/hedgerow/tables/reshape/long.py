"""Builds a `Table` from long format, which has a line for each value that an expert gives."""

import math

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.codes import Codes, greatest
from hedgerow.schema.context_columns import ContextColumns, stored_column
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table
from hedgerow.schema.texts import grouped
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import KEYS, LABELS
from hedgerow.tables.reshape import TableFile, written_keys
from hedgerow.tables.reshape.context import read_context
from hedgerow.tables.reshape.labels import OTHER_LEVEL, choose_levels, read_classes, read_levels
from hedgerow.tables.reshape.outcomes import (
    clock_change,
    first_known,
    only_outcomes,
    read_reports,
)
from hedgerow.tables.reshape.row_ids import digests, salt, synthetic_ids
from hedgerow.tables.reshape.spellings import refuse_misspellings

_MOST_VALUES = 2**29  # 4 GiB.
_CLASH = (
    "value",
    "differs from the same expert's on {}; tell them apart by round, series, horizon or issued_at",
)


def from_long(
    cells: Cells, separate: Cells | None, declared: Settings, options: ReadOptions
) -> TableFile:
    key_names = tuple(name for name in KEYS if name in cells)
    warnings, timed = [], "issued_at" in cells
    outcome_cells = cells if separate is None else separate
    # A line may bring only its round's outcome.
    if "round" in cells and "outcome" in cells and separate is None:
        predicts = cells["expert"].is_not_null() | cells["value"].is_not_null()
        cells = cells.filter(predicts.to_numpy())
    if not len(cells):
        return only_outcomes(outcome_cells, declared, timed=timed)
    values, names = cells.numbers("value"), cells.names("expert")
    labels: list[str] = []
    levels, label_of = None, np.zeros(len(cells), np.int64)
    if "class" in cells:
        labels, label_of = read_classes(cells, declared.classes)
    elif "quantile" in cells:
        levels = read_levels(cells)
    if "round" not in cells:
        rounds, even = synthetic_rounds(cells)
        if not even:
            cells.fail("some experts have more lines than others, so it needs a round column")
        cells = outcome_cells = cells.with_columns(rounds)

    keys = cells.keys(*KEYS)
    row_of, firsts = grouped(*keys.values())
    keys, count = {name: texts.gather(firsts) for name, texts in keys.items()}, len(firsts)
    expert_of, expert_firsts = grouped(names)
    refuse_misspellings(cells, "expert", expert_of, expert_firsts, row_of)
    if "class" in cells and not declared.classes:
        refuse_misspellings(cells, "class", *grouped(cells.names("class")), row_of)
    if levels is not None:
        sets = Codes(row_of * len(expert_firsts) + expert_of, count * len(expert_firsts))
        labels, label_of = choose_levels(cells, levels, sets, ~np.isnan(values), declared.levels)
        if (other := label_of == OTHER_LEVEL).any():
            listed = ", ".join(
                map(repr, np.unique(levels.values[levels.places[other]])[:24].tolist())
            )
            warnings.append(f"Left out the values at other levels: {listed}.")
            values, label_of = np.where(other, np.nan, values), label_of.clip(0)

    reports = times = issued_at = known_at = None
    if declared.kind != "actions":
        reports = read_reports(outcome_cells, declared.kind, labels, timed=timed)
    if timed:
        times = cells.times("issued_at")
        if reports is None:
            known_at = greatest(Codes(row_of, count), cells.times("known_at"))
        elif (late := _late_lines(row_of, times, first_known(keys, reports))).any():
            warnings.append(
                "Left out the lines issued once their outcome was known:"
                f" {late.sum():,}, from {cells.place(int(late.argmax()))} on."
            )
            values, times = np.where(late, np.nan, values), np.where(late, np.nan, times)
        issued_at = greatest(Codes(row_of, count), times)
        latest = np.flatnonzero(times == issued_at[row_of])[::-1]
        firsts[row_of[latest]] = latest  # So that the output has the time that counted.

    shape = count, len(expert_firsts), len(labels) or 1
    predictions = _pivot(cells, values, (row_of, expert_of, label_of), shape, times)
    context = _context_by_row(cells, read_context(cells, options.context), row_of, count, times)
    if options.odds and labels:  # Removes the bookmaker's margin. Lacking a class gives NaN.
        predictions /= predictions.sum(axis=2, keepdims=True)
    table = Table(
        list(names.gather(expert_firsts)),
        keys["round"],
        predictions if labels else predictions[:, :, 0],
        np.zeros(count),
        keys.get("series"),
        keys.get("horizon"),
        issued_at,
        known_at,
        kind=declared.kind,
        labels=labels,
        reports=reports,
        context=context,
    )
    return TableFile(
        table, key_names, cells.line_numbers[firsts], warnings, written_keys(cells, firsts)
    )


def synthetic_rounds(cells: Cells) -> tuple[pl.Series, bool]:
    """Round ids for a table with none: each expert's nth line for the same keys is one round.

    Also returns whether the experts have equally many lines. If not, the pairing is a guess.
    """
    shared = [name for name in ("series", "horizon", "issued_at") if name in cells]
    own = [*shared, "expert", *(name for name in LABELS if name in cells)]
    counts = cells.select(own).select(
        *shared, turn=pl.int_range(pl.len()).over(own), turns=pl.len().over(own)
    )
    rows, firsts = grouped(*counts.drop("turns"))
    turns, experts = counts["turns"].to_numpy(), cells.names("expert", optional=True).column
    salts = experts.replace_strict({name: int(salt(name)) for name in experts.unique()})
    sums = np.zeros(len(firsts), np.uint64)
    np.add.at(sums, rows, digests(cells.numbers("value"), salts.to_numpy().astype(np.uint64)))
    even = bool((turns == turns[firsts][rows]).all())
    return synthetic_ids(cells.ordinals[firsts], sums).gather(rows), even


def chosen_experts(cells: Cells, options: ReadOptions) -> Cells:
    """The lines of the experts that --experts and --ignore leave in."""
    experts = cells["expert"]
    left_out = experts.is_in(options.ignore)
    if options.experts:
        left_out |= ~experts.is_in(options.experts)
    return cells.keeping(~left_out.fill_null(False))


def _late_lines(rows: Ints, issued_at: Floats, known_at: Floats) -> Flags:
    """Lines issued once their outcome was known, in a row that also has earlier ones."""
    after = issued_at >= known_at[rows]
    return after & (np.bincount(rows, ~after) > 0)[rows]


def _pivot(
    cells: Cells,
    values: Floats,
    places: tuple[Ints, Ints, Ints],
    shape: tuple[int, int, int],
    issued_at: Floats | None,
) -> Floats:
    """The values by row, expert and label. One issued later replaces one issued earlier."""
    if math.prod(shape) > _MOST_VALUES:
        cells.fail(
            f"{shape[0]:,} rows of {shape[1]:,} experts make over {_MOST_VALUES:,} values;"
            " split it by series or by time"
        )
    slots = np.ravel_multi_index(places, shape)
    return _scatter(cells, values, slots, math.prod(shape), issued_at, _CLASH).reshape(shape)


def _context_by_row(
    cells: Cells, by_line: ContextColumns, rows: Ints, count: int, issued_at: Floats | None
) -> ContextColumns:
    """As with predictions, a line may leave a value out, or replace one that was issued earlier."""
    by_row = {}
    for name, column in by_line.items():
        stored = stored_column(name, column)
        if issued_at is not None:  # A line that was left out as late has no time.
            stored = np.where(np.isnan(issued_at), np.nan, stored)
        clash = "round", f"has a different {name} on {{}}; a round's lines share their context"
        standing = stored == _scatter(cells, stored, rows, count, issued_at, clash)[rows]
        by_row[name] = np.full(count, None, column.dtype)
        by_row[name][rows[standing]] = column[standing]
    return by_row


def _scatter(
    cells: Cells,
    values: Floats,
    slots: Ints,
    size: int,
    issued_at: Floats | None,
    clash: tuple[str, str],
) -> Floats:
    """Each slot's latest value. `clash` is the column and problem of a line that disagrees."""
    times = np.zeros(len(values)) if issued_at is None else issued_at
    given = np.flatnonzero(~np.isnan(values))
    filled = np.full(size, np.nan)
    filled[slots[given]] = values[given]
    # After that scatter, a line whose slot holds another value has a duplicate that disagrees.
    disputed = np.zeros(size, bool)
    disputed[slots[given[filled[slots[given]] != values[given]]]] = True
    rivals = given[disputed[slots[given]]]
    order = rivals[np.lexsort((times[rivals], slots[rivals]))]
    earlier, later = order[:-1], order[1:]
    same_slot = slots[earlier] == slots[later]
    clashes = same_slot & (times[earlier] == times[later]) & (values[earlier] != values[later])
    if clashes.any():
        column, problem = clash
        problems = [
            problem.replace("{}", cells.place(line)) + clock_change(cells, line)
            for line in earlier[clashes]
        ]
        cells.refuse_lines(column, later[clashes], problems)
    standing = np.concatenate([earlier[~same_slot], order[-1:]])
    filled[slots[standing]] = values[standing]
    return filled
