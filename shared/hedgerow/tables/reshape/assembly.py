"""Puts checked cells, wide or long, into the arrays of a table."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Ints
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Reports, Table
from hedgerow.schema.texts import Texts, grouped
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import BadRow, Cells, Origin
from hedgerow.tables.parse.header import KEYS
from hedgerow.tables.reshape import long, wide
from hedgerow.tables.reshape.labels import OTHER_LEVEL, choose_levels, read_classes, read_levels
from hedgerow.tables.reshape.outcomes import (
    first_known,
    read_outcomes,
    read_reports,
)


@dataclass(frozen=True, slots=True)
class TableFile:
    """A table, and how it was read."""

    table: Table
    keys: tuple[str, ...]  # Which of round, series and horizon the source had.
    places: Ints  # The line of the source at which each row begins.
    notes: list[str]  # What was left out, for the user to see.
    bad_rows: list[BadRow] = field(default_factory=list)  # Those that were skipped.
    origins: tuple[Origin, ...] = ()  # Each source, with what its columns were taken for.


def from_wide(cells: Cells, apart: Cells | None, declared: Settings, reading: Reading) -> TableFile:
    experts = wide.expert_columns(cells)
    if not experts and not reading.bare and (cells.whole or not cells.open_ended):
        wide.refuse_for_no_experts(cells)
    predictions = wide.matrix(cells, experts)
    actions = declared.kind == "actions"
    outcomes = np.zeros(len(cells)) if actions else read_outcomes(cells, declared.kind, [])
    keys, timed = cells.keys(*KEYS), "issued_at" in cells
    if "round" in cells:
        rounds = keys["round"]
        if cells.guessed_keys or experts == ["value"]:
            wide.refuse_repeated_keys(cells, predictions if experts else outcomes[:, None])
    else:
        own = {"outcome": outcomes} if apart is None and not actions else {}
        rounds = wide.ids_from_content(cells, own, experts)
    issued_at = known_at = None
    if timed:
        issued_at = cells.times("issued_at")
        if apart is None:
            known = ~np.isnan(outcomes)
            known_at = cells.times("known_at", known) if "known_at" in cells else outcomes
    table = Table(
        experts,
        Texts(rounds),
        predictions,
        outcomes,
        _listed(keys, "series"),
        _listed(keys, "horizon"),
        issued_at,
        known_at,
        kind=declared.kind,
        reports=None if apart is None else _reports(apart, declared.kind, [], timed),
    )
    return TableFile(table, tuple(keys.columns), cells.places, [])


def from_long(cells: Cells, apart: Cells | None, declared: Settings, reading: Reading) -> TableFile:
    key_names = tuple(name for name in KEYS if name in cells)
    notes, timed, settling = [], "issued_at" in cells, cells if apart is None else apart
    # A line may bring only its round's outcome.
    if "round" in cells and "outcome" in cells and apart is None:
        predicts = cells.frame["expert"].is_not_null() | cells.frame["value"].is_not_null()
        cells = cells.where(predicts.to_numpy())
    if not len(cells):
        return _only_outcomes(settling, declared, key_names, timed)
    values, names = cells.numbers("value"), cells.names("expert")
    labels: list[str] = []
    levels, label_of = None, np.zeros(len(cells), np.int64)
    if "class" in cells:
        labels, label_of = read_classes(cells, declared.classes)
    elif "quantile" in cells:
        levels = read_levels(cells)
    if "round" not in cells:
        rounds, even = long.made_up_rounds(cells)
        if not even:
            cells.fail("some experts have more lines than others, so it needs a round column")
        cells = settling = cells.adding(rounds)

    keys = cells.keys(*KEYS)
    row_of, firsts = grouped(keys)
    keys = keys[firsts]
    expert_of, introductions = grouped(names.to_frame())
    long.refuse_misspellings(cells, "expert", expert_of, introductions, row_of)
    if "class" in cells and not declared.classes:
        long.refuse_misspellings(cells, "class", *grouped(cells.keys("class")), row_of)
    if levels is not None:
        sets = row_of * len(introductions) + expert_of
        labels, label_of = choose_levels(cells, levels, sets, ~np.isnan(values), declared.levels)
        if (other := label_of == OTHER_LEVEL).any():
            listed = ", ".join(map(repr, np.unique(levels[other])[:24].tolist()))
            notes.append(f"Left out the values at other levels: {listed}.")
            values, label_of = np.where(other, np.nan, values), label_of.clip(0)

    reports = times = issued_at = known_at = None
    if declared.kind != "actions":
        reports = _reports(settling, declared.kind, labels, timed)
    if timed:
        times = cells.times("issued_at")
        if reports is None:
            known_at = long.latest(row_of, cells.times("known_at"), len(keys))
        elif (late := long.late_lines(row_of, times, first_known(keys, reports))).any():
            notes.append(
                "Left out the lines issued once their outcome was known:"
                f" {late.sum():,}, from {cells.place(int(late.argmax()))} on."
            )
            values, times = np.where(late, np.nan, values), np.where(late, np.nan, times)
        issued_at = long.latest(row_of, times, len(keys))

    shape = len(keys), len(introductions), len(labels) or 1
    predictions = long.spread(cells, values, (row_of, expert_of, label_of), shape, times)
    if reading.odds and labels:  # Takes out the margin. An expert who lacks a class is asleep.
        predictions /= predictions.sum(axis=2, keepdims=True)
    table = Table(
        names.gather(introductions).to_list(),
        Texts(keys["round"]),
        predictions if labels else predictions[:, :, 0],
        np.zeros(len(keys)),
        _listed(keys, "series"),
        _listed(keys, "horizon"),
        issued_at,
        known_at,
        kind=declared.kind,
        labels=labels,
        reports=reports,
    )
    return TableFile(table, key_names, cells.places[firsts], notes)


def _only_outcomes(
    cells: Cells, declared: Settings, keys: tuple[str, ...], timed: bool
) -> TableFile:
    """Rows with no predictions."""
    labels = list(declared.labels)
    reports = _reports(cells, declared.kind, labels, timed)
    count = len(reports.rounds)
    table = Table(
        [],
        reports.rounds,
        np.empty((count, 0, len(labels)) if labels else (count, 0)),
        reports.outcomes,
        reports.series,
        issued_at=reports.known_at,
        known_at=reports.known_at,
        kind=declared.kind,
        labels=labels,
        reports=reports,
    )
    return TableFile(
        table, tuple(key for key in keys if key != "horizon"), cells.places[:count], []
    )


def _reports(cells: Cells, kind: str, labels: list[str], timed: bool) -> Reports:
    return read_reports(cells, read_outcomes(cells, kind, labels), timed=timed)


def _listed(keys: pl.DataFrame, name: str) -> Texts | None:
    return Texts(keys[name]) if name in keys else None
