"""Turns cells into a table, whatever they came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.schedule import final_outcomes
from hedgerow.schema.table import Reports, Table
from hedgerow.schema.texts import Texts
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import BadLines, Cells, Origin
from hedgerow.tables.parse.header import is_long, plain
from hedgerow.tables.reshape import hubverse_nixtla, long, wide
from hedgerow.tables.reshape.assembly import TableFile, from_long, from_wide
from hedgerow.tables.reshape.matching import spelt_alike
from hedgerow.tables.reshape.outcomes import (
    check_pair,
    require_outcome_column,
)
from hedgerow.tables.reshape.timing import with_times
from hedgerow.tables.settings import declared_for


def interpret(
    cells: Cells,
    outcomes: Cells | None,
    options: Mapping[str, Any],
    reading: Reading | None = None,
) -> TableFile:
    """Predictions, wide or long, with any outcomes that come apart from them."""
    reading = reading or Reading()
    given = [cells] if outcomes is None else [cells, outcomes]
    origins = tuple(origin for some in given for origin in some.origins)
    if cells.whole and not len(cells):
        cells.fail("there are no rows under the header")
    if cells.whole:  # A piece may lack the columns of another file.
        check_flagged(origins, reading, cells.frame["expert"].unique() if is_long(cells) else ())

    bad_rows = [row for some in given if some.flaws is not None for row in some.flaws if row]
    sound = np.concatenate([~some.flawed() for some in given])
    tags = np.split(np.arange(len(sound)), [len(cells)])
    given = [replace(some, tags=its) for some, its in zip(given, tags, strict=False)]
    while True:
        kept = [replace(one.where(sound[one.tags]), whole=one.whole) for one in given]
        try:
            source = _interpret(kept[0], None if outcomes is None else kept[1], options, reading)
        except BadLines as bad:
            if not reading.skip_bad_rows:
                raise
            bad_rows.extend(dict(zip(bad.tags.tolist(), bad.rows, strict=True)).values())
            sound[bad.tags] = False
            continue
        if cells.whole and not source.table.rounds:
            cells.fail(f"every row is bad, as in {bad_rows[0]}" if bad_rows else "no row is left")
        bad_rows.sort(key=lambda row: (row.source, len(row.place), row.place))
        return replace(source, bad_rows=bad_rows, origins=origins)


def line_keys(cells: Cells) -> pl.DataFrame:
    """Each line's round and issued_at, which is null if there is none.

    A bad row has the keys of the line before. With no round column, ids only tell rows apart.
    """
    if "round" in cells:
        rounds = cells.frame["round"]
    elif is_long(cells) and len(cells):
        rounds = long.made_up_rounds(cells)[0]
    else:
        rounds = pl.Series(cells.ordinals + 1).cast(pl.String)
    times = cells.frame["issued_at"] if "issued_at" in cells else pl.lit(None, pl.Float64)
    keys = rounds.to_frame("round").with_columns(issued_at=times)
    keys = keys.select(pl.when(pl.Series(~cells.flawed())).then(pl.all()))
    return keys.fill_null(strategy="forward").fill_null(strategy="backward")


def check_flagged(origins: Sequence[Origin], reading: Reading, experts: Iterable[str] = ()) -> None:
    """Refuse a flag that names no column of these sources, nor one of a long table's experts."""
    names = list(dict.fromkeys(name for origin in origins for name in origin.roles))
    flagged = [*(name for _, name in reading.columns), *reading.ignore, *reading.experts]
    spelt, experts = set(map(plain, names)), set(experts)
    for name in flagged:
        if plain(name) not in spelt and name not in experts:
            listed = ", ".join(names[:24])
            noun = "column or expert" if experts else "column"
            raise InputError(
                f"{origins[0].name}: no {noun} is named {name!r}; the columns are {listed}"
            )


def _interpret(
    cells: Cells, outcomes: Cells | None, options: Mapping[str, Any], reading: Reading
) -> TableFile:
    if is_long(cells) and (reading.experts or reading.ignore):
        cells = long.chosen_experts(cells, reading)
    if not len(cells):
        nothing = Table([], [], np.empty((0, 0)), np.empty(0), kind=options.get("kind") or "point")
        return TableFile(nothing, (), cells.places, [])
    if cells.maker == "hub":
        cells, outcomes = hubverse_nixtla.from_hub(cells, outcomes, options, reading.target)
    elif cells.maker == "nixtla":
        cells = hubverse_nixtla.from_nixtla(cells)
    declared = declared_for(cells, options, odds=reading.odds)
    if declared.kind == "actions":
        _check_losses(cells, outcomes)
    elif outcomes is not None:
        check_pair(cells, outcomes)
    elif not is_long(cells) and (cells.whole or not cells.open_ended):
        lone = len(wide.expert_columns(cells)) == 1
        hint = (
            "or forecast its one series with --baselines" if lone else "or set the kind to actions"
        )
        require_outcome_column(cells, f", give the outcomes apart, {hint}")
    cells, outcomes = with_times(*spelt_alike(cells, outcomes), declared.kind, reading)
    if not is_long(cells) and wide.is_split_by_expert(cells):
        cells = wide.as_long(cells)
    source = (from_long if is_long(cells) else from_wide)(cells, outcomes, declared, reading)
    source.notes[:0] = cells.notes
    table, reports = source.table, source.table.reports
    if reports is None:
        return source
    table = replace(table, outcomes=final_outcomes(table))
    if not reports.rounds:
        source.notes.append("No outcome is given, so nothing can be learnt yet.")
    elif outcomes is not None:
        source.notes.extend(_unmatched(table, reports))
    return replace(source, table=table)


def _unmatched(table: Table, reports: Reports) -> list[str]:
    one, other = (set(Texts.of(s or []).column.unique()) for s in (table.series, reports.series))
    if lone := one ^ other:
        listed = ", ".join(map(repr, sorted(lone)[:12]))
        return [f"These series have only predictions or only outcomes: {listed}."]
    if np.isnan(table.outcomes).all():
        return [
            f"No outcome is for a round that has predictions: the first of each are"
            f" {reports.rounds[0]!r} and {table.rounds[0]!r}."
        ]
    return []


def _check_losses(cells: Cells, outcomes: Cells | None) -> None:
    if outcomes is not None:
        outcomes.fail("a table of actions holds their losses, and takes no outcomes")
    for name in ("outcome", "horizon"):
        if name in cells:
            cells.fail(f"a table of actions holds their losses, and takes no {name} column")
