"""Turns parsed cells into a `Table`, whether they came from a file, a feed or a data frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.phrases import first_few
from hedgerow.schema.schedule import final_outcomes
from hedgerow.schema.table import Reports, Table
from hedgerow.schema.texts import Texts, grouped
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.cells import OUTCOME_TEXT, BadRowsError, Cells, Origin
from hedgerow.tables.parse.expert_names import columns_of
from hedgerow.tables.parse.header import is_long, plain
from hedgerow.tables.reshape import TableFile, hubs, long, not_experts, wide, windows
from hedgerow.tables.reshape.outcomes import (
    by_horizon,
    check_pair,
    has_outcome,
    only_outcomes,
    require_outcome_column,
)
from hedgerow.tables.reshape.spellings import (
    align_keys,
    check_columns,
    check_new_names,
    check_series,
)
from hedgerow.tables.reshape.timing import with_times
from hedgerow.tables.reshape.wide_labels import with_labels
from hedgerow.tables.settings import Known, asked_kind, declared_for


def interpret(
    cells: Cells,
    outcomes: Cells | None,
    options: Mapping[str, Any],
    read_options: ReadOptions | None = None,
) -> TableFile:
    """The table for these predictions, wide or long, and any separate table of outcomes.

    With `skip_bad_rows`, it drops the rows that a check refuses and starts again.
    """
    read_options = read_options or ReadOptions()
    given = [cells] if outcomes is None else [cells, outcomes]
    origins = tuple(origin for some in given for origin in some.origins)
    if cells.whole and not len(cells):
        cells.fail("there are no rows under the header")
    if cells.whole and len(cells.origins) > 1:
        counts = np.bincount(cells.origin_of, minlength=len(cells.origins))
        if empty := [cells.origins[number].name for number in np.flatnonzero(counts == 0)]:
            given[0] = cells.with_warning(f"These have no rows: {first_few(empty)}.")
    if cells.whole:  # A piece may lack the columns of another file.
        experts = cells.texts("expert").unique() if is_long(cells) else ()
        # A frame's context may come from outside it, and `read_context` misses none.
        check_flagged(origins, replace(read_options, context=()), experts)

    bad_rows = [row for some in given if some.bad_rows is not None for row in some.bad_rows if row]
    good = np.concatenate([~some.is_bad() for some in given])
    line_ids = np.split(np.arange(len(good)), [len(cells)])
    given = [replace(some, line_ids=its) for some, its in zip(given, line_ids, strict=False)]
    while True:
        kept = [one.keeping(good[one.line_ids]) for one in given]
        kept_outcomes = None if outcomes is None else kept[1]
        try:
            source = _interpret(kept[0], kept_outcomes, options, read_options)
        except BadRowsError as bad:
            if not read_options.skip_bad_rows:
                raise
            bad_rows.extend(dict(zip(bad.line_ids.tolist(), bad.rows, strict=True)).values())
            good[bad.line_ids] = False
            continue
        if cells.whole and not source.table.rounds:
            cells.fail(f"every row is bad, as in {bad_rows[0]}" if bad_rows else "no row is left")
        bad_rows.sort(key=lambda row: (row.source, len(row.place), row.place))
        return replace(source, bad_rows=bad_rows, origins=origins)


def line_keys(cells: Cells) -> pl.DataFrame:
    """Each line's round and issued_at (null if none), by which a feed groups its lines.

    A bad row takes the keys of the line before. With no round column, ids only tell rows apart.
    """
    if "round" in cells:
        rounds = cells["round"]
    elif is_long(cells) and len(cells):
        rounds = long.synthetic_rounds(cells)[0]
    else:
        rounds = pl.Series(cells.ordinals + 1).cast(pl.String)
    times = cells["issued_at"] if "issued_at" in cells else pl.lit(None, pl.Float64)
    keys = rounds.to_frame("round").with_columns(issued_at=times)
    keys = keys.select(pl.when(pl.Series(~cells.is_bad())).then(pl.all()))
    return keys.fill_null(strategy="forward").fill_null(strategy="backward")


def lacks_horizons(cells: Cells, known: Known | None) -> bool:
    """Whether the task forecasts by horizon, and no column places these lines among them."""
    return bool(known and known.needs_horizons and not cells.have("horizon", "issued_at").any())


def check_flagged(
    origins: Sequence[Origin], read_options: ReadOptions, experts: Iterable[str] = ()
) -> None:
    """Refuse an option that names neither a column of these sources nor a long table's expert."""
    names = list(dict.fromkeys(name for origin in origins for name in origin.roles))
    spelt, experts = set(map(plain, [*names, *read_options.optional])), set(experts)
    for name in read_options.named_columns:
        if plain(name) not in spelt and name not in experts and not columns_of(name, names):
            listed = ", ".join(names[:24])
            noun = "column or expert" if experts else "column"
            raise InputError(
                f"{origins[0].name}: no {noun} is named {name!r}; the columns are {listed}"
            )


def _interpret(
    cells: Cells, outcomes: Cells | None, options: Mapping[str, Any], read_options: ReadOptions
) -> TableFile:
    if is_long(cells) and (read_options.experts or read_options.ignore):
        cells = long.chosen_experts(cells, read_options)
    if not len(cells):
        nothing = Table([], [], np.empty((0, 0)), np.empty(0), kind=options.get("kind") or "point")
        return TableFile(nothing, (), cells.line_numbers, [])
    known: Known | None = options.get("known")
    if cells.convention == "hub":
        cells, outcomes = hubs.from_hub(cells, outcomes, options, read_options.target)
    cells, outcomes = align_keys(cells, outcomes)
    if cells.whole or not read_options.skip_bad_rows:  # A stream's pieces are cut by chance.
        check_series(cells, outcomes)
        check_columns(cells)
    if (
        known
        and known.experts
        and outcomes is None
        and _are_outcomes_alone(cells, known, read_options)
    ):
        declared = declared_for(cells, options, odds=False, has_predictions=False)
        source = only_outcomes(cells, declared, timed="known_at" in cells)
        if wide.expert_columns(cells) and not read_options.of_outcomes:
            source.warnings.append("It has no horizon or cutoff, so only its outcomes were read.")
        return source
    if read_options.of_predictions:
        cells, outcomes = cells.drop("outcome", OUTCOME_TEXT, "known_at"), None
    cells, outcomes = windows.with_windows(cells, outcomes, known, read_options)
    cells = _as_values(cells, outcomes, options, read_options)
    declared = declared_for(cells, options, odds=read_options.odds)
    if declared.kind == "actions":
        _check_losses(cells, outcomes)
    elif outcomes is not None:
        check_pair(cells, outcomes)
        cells, outcomes = by_horizon(cells, outcomes)
    elif not (is_long(cells) or read_options.of_predictions):
        _check_has_outcomes(cells, known, read_options)
    timing, is_wide = "", not is_long(cells)
    if read_options.of_predictions:
        cells = cells.drop("issued_at")
    else:
        cells, outcomes, timing = with_times(cells, outcomes, declared.kind, read_options)
    if is_wide and wide.is_split_by_expert(cells):
        cells = wide.as_long(cells)
    build = long.from_long if is_long(cells) else wide.from_wide
    source = build(cells, outcomes, declared, read_options)
    source.warnings[:0] = [*cells.warnings, *(outcomes.warnings if outcomes else ())]
    table, reports = source.table, source.table.reports
    if reports is not None:
        table = replace(table, outcomes=final_outcomes(table))
        if not (reports.rounds or known):
            source.warnings.append("No outcome is given, so nothing can be learnt yet.")
        elif reports.rounds and outcomes is not None:
            source.warnings.extend(_unmatched(table, reports))
    if cells.whole and table.horizons is not None:
        source.warnings.extend(_missing_horizons(table))
    if known and cells.whole and not read_options.experts:
        check_new_names(cells.source, "expert", table.experts, known.experts)
    if is_wide and not read_options.experts:
        not_experts.check_experts(cells.source, table, known.experts if known else ())
    return replace(source, table=table, timing=timing)


def _are_outcomes_alone(cells: Cells, known: Known, read_options: ReadOptions) -> bool:
    """Actuals may come beside the forecasts that they settle, which have lost their horizons."""
    if read_options.of_outcomes:
        return True
    if read_options.bare or read_options.of_predictions or not (cells.whole and "outcome" in cells):
        return False
    return not wide.expert_columns(cells) or (
        lacks_horizons(cells, known) and bool(has_outcome(cells).any())
    )


def _as_values(
    cells: Cells, outcomes: Cells | None, options: Mapping[str, Any], read_options: ReadOptions
) -> Cells:
    """With only the columns that are forecasts, by any levels or classes, and odds as chances."""
    odds, known = read_options.odds, options.get("known") or Known()
    kind = asked_kind(options) or ("probabilities" if odds else None)
    if not is_long(cells):
        cells = with_labels(
            cells, cells if outcomes is None else outcomes, kind, options, odds=odds
        )
    if not is_long(cells) and kind != "actions":
        cells = not_experts.without_bounds(cells, {*read_options.experts, *known.experts})
    for name in (["value"] if is_long(cells) else wide.expert_columns(cells)) * odds:
        values = cells[name]
        cells.refuse(
            name, (values < 1).fill_null(False), "is not decimal odds, which are at least 1"
        )
        cells = cells.with_columns((1 / values).alias(name))
    return cells


def _check_has_outcomes(cells: Cells, known: Known | None, read_options: ReadOptions) -> None:
    """A task takes forecasts alone, unless a column may be the outcome under another name."""
    if "outcome" in cells or (cells.open_ended and not cells.whole):
        return
    names = wide.expert_columns(cells)
    hint = (
        "forecast its one series with --baselines" if len(names) == 1 else "set the kind to actions"
    )
    if known and cells.whole and "round" in cells and names:
        new = [name for name in names if name not in known.experts]
        as_forecast = len(new) < len(names) or not (known.experts or "issued_at" in cells)
        if not new or read_options.experts or (windows.has_nixtla_names(cells) and as_forecast):
            return
        hint = (
            f"{hint}. If these are new forecasts, with {first_few(new)}, list them with --experts"
        )
    require_outcome_column(cells, f", give the outcomes apart, or {hint}")


def _unmatched(table: Table, reports: Reports) -> list[str]:
    one, other = (set(Texts.of(s or []).unique()) for s in (table.series, reports.series))
    if lone := one ^ other:
        listed = ", ".join(map(repr, sorted(lone)[:12]))
        return [f"These series have only predictions or only outcomes: {listed}."]
    if np.isnan(table.outcomes).all():
        return [
            f"No outcome is for a round that has predictions: the first of each are"
            f" {reports.rounds[0]!r} and {table.rounds[0]!r}."
        ]
    return []


def _missing_horizons(table: Table) -> list[str]:
    given = ~np.isnan(np.atleast_3d(table.predictions)[:, :, 0])
    if given.all():
        return []
    numbers, firsts = grouped(horizons := Texts.of(table.horizons or []))
    found = []
    for expert, own in zip(table.experts, given.T, strict=True):
        never = np.bincount(numbers[own], minlength=len(firsts)) == 0
        if never.any() and own.any():
            found.append(f"{expert} ({first_few(list(horizons.gather(firsts[never])), 3)})")
    return [f"These experts never give some horizons: {first_few(found)}."] if found else []


def _check_losses(cells: Cells, outcomes: Cells | None) -> None:
    if outcomes is not None:
        outcomes.fail("a table of actions holds their losses, and takes no outcomes")
    for name in ("outcome", "horizon"):
        if name in cells:
            cells.fail(f"a table of actions holds their losses, and takes no {name} column")
