"""Orders a table's predictions and outcomes as events, the same for a replay and a feed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from hedgerow.schema.arrays import Bytes, Flags, Floats, Ints, as_slice
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE, Block, has_line
from hedgerow.schema.codes import Codes, by_appearance, combined, greatest, ranks_of, sorted_rows
from hedgerow.schema.context_columns import some_rows
from hedgerow.schema.ids import join_ids
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, codes_of, grouped, joined

# At most a megabyte of numbers, and within the entry limit however long the names are.
_BLOCK_ROWS, _BLOCK_CELLS = 4096, 2**17


class Schedule(NamedTuple):
    """The rows in event order, each once to be forecast and again if it has an outcome."""

    rows: Ints
    steps: Bytes


def in_blocks(table: Table) -> Iterator[tuple[Block, Ints]]:
    """The table as blocks, each with the table's rows that it forecasts."""
    table = with_reports_as_rows(table)
    cells = max(1, len(table.experts)) * max(1, len(table.labels))
    for rows, steps in _pieces(table, max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // cells))):
        if not table.experts:
            steps = steps & ~np.uint8(PREDICT)
            rows, steps = rows[steps != 0], steps[steps != 0]
        if table.revises:
            steps = np.where(steps & SETTLE, steps | REVISE, steps)
        if not len(rows):
            continue
        forecast_rows = rows[steps & PREDICT != 0]
        lines = as_slice(rows[has_line(table.kind, steps)])
        block = Block(
            experts=table.experts,
            ids=join_ids(_pick(table.rounds, rows)),
            steps=steps,
            predictions=table.predictions[lines],
            outcomes=table.outcomes[as_slice(rows)],
            series=_listed(table.series, rows),
            horizons=_listed(table.horizons, rows),
            kind=table.kind,
            labels=list(table.labels),
            context=some_rows(table.context, lines),
        )
        yield block, forecast_rows


def prediction_blocks(table: Table) -> Iterator[Block]:
    """The table's predictions alone."""
    unknown = np.full(len(table.rounds), np.nan)
    bare = replace(table, outcomes=unknown, issued_at=None, known_at=None, reports=None, context={})
    return (block for block, _ in in_blocks(bare))


def final_outcomes(table: Table) -> Floats:
    """For each row, the outcome that its round ends with, after any revisions."""
    whole = with_reports_as_rows(table)
    return np.append(whole.outcomes, np.nan)[final_outcome_rows(whole)[: len(table.rounds)]]


def final_outcome_rows(table: Table) -> Ints:
    """For each row, the row that gives its round's final outcome, or -1."""
    rounds, known = round_codes(table), _any_given(_observed(table))
    if table.known_at is not None and rounds.size < len(known):
        times = np.where(known, np.nan_to_num(table.known_at, nan=np.inf), np.nan)
        known &= times == greatest(rounds, times)[rounds.numbers]
    rows, last = np.flatnonzero(known), np.full(rounds.size, -1)
    np.maximum.at(last, rounds.numbers[as_slice(rows)], rows)
    return last[rounds.numbers]


def issued_rows(table: Table) -> tuple[Ints, Ints]:
    """The rows whose forecasts count, in order, and a code for each one's key (series and horizon).

    A row with no predictions is left out, as is one that repeats an earlier row's keys.
    """
    rows, steps = schedule_of(with_reports_as_rows(table))
    rows = rows[steps & PREDICT != 0]
    rows = rows[_any_given(table.predictions)[rows]]
    keys = np.zeros(len(table.rounds), np.int64)
    if parts := [part for part in (table.series, table.horizons) if part]:
        keys = grouped(*parts)[0]
    ids = combined([codes_of(table.rounds), Codes(keys, int(keys.max(initial=0)) + 1)])
    if ids.size < len(keys):
        rows = rows[by_appearance(Codes(ids.numbers[rows], ids.size))[1]]
    return rows, keys[rows]


def round_codes(table: Table) -> Codes:
    """They are the same for the rows that one outcome settles."""
    return combined(codes_of(part) for part in (table.series, table.rounds) if part is not None)


def with_reports_as_rows(table: Table) -> Table:
    """Each report becomes a row after those that have predictions."""
    if (reports := table.reports) is None:
        return table
    unknown = np.full(len(table.rounds), np.nan)
    timed = reports.known_at is not None
    return replace(
        table,
        rounds=joined(table.rounds, reports.rounds),
        outcomes=np.append(unknown, reports.outcomes),
        series=table.series and joined(table.series, reports.series or []),
        horizons=table.horizons and joined(table.horizons, [""] * len(reports.rounds)),
        known_at=np.append(unknown, np.asarray(reports.known_at)) if timed else None,
    )


def schedule_of(table: Table) -> Schedule:
    """The table's reports must have become rows."""
    is_known, count = _any_given(_observed(table)), len(table.predictions)
    if is_plain(table):
        return Schedule(np.arange(count), PREDICT + SETTLE * is_known.view(np.uint8))
    known = np.flatnonzero(is_known)
    may_revise = any(part is not None for part in (table.horizons, table.known_at, table.reports))
    rounds = round_codes(table) if may_revise else None
    order, known_at = _order(table, rounds, known)
    steps = np.where(order < count, np.uint8(PREDICT), np.uint8(SETTLE))
    rows = np.append(np.arange(count), known)[order]
    if rounds is None or rounds.size == len(is_known):
        return Schedule(rows, steps)
    by_row = np.zeros(len(is_known), np.int64)
    by_row[known] = known_at
    _mark_revisions(table, rounds, Schedule(rows, steps), by_row)
    return Schedule(rows[steps != 0], steps[steps != 0])


def _order(table: Table, rounds: Codes | None, known: Ints) -> tuple[Ints, Ints]:
    """Of the predictions and then the known outcomes. Also the rank of each outcome's time."""
    count = len(table.predictions)
    if rounds is None or table.issued_at is None or table.known_at is None:
        ranks = grouped(table.rounds)[0]
        ranks, size = np.append(ranks[:count], ranks[known]), len(ranks)
        last_issue = ranks[count:]
    else:
        ranks, size = ranks_of(np.append(table.issued_at, table.known_at[as_slice(known)]))
        last_issue = np.full(rounds.size, -1)
        np.maximum.at(last_issue, rounds.numbers[:count], ranks[:count])
        last_issue = last_issue[rounds.numbers[as_slice(known)]]
    # Ties go: outcomes, then predictions, then outcomes that had to wait for their own round.
    turns, known_at = 3 * ranks, ranks[count:]
    turns[:count] += 1
    waiting = np.flatnonzero(known_at <= last_issue)
    turns[count + waiting] = 3 * last_issue[waiting] + 2
    codes = Codes(turns, 3 * size)
    if (known_at < last_issue).any():
        codes = combined([codes, Codes(ranks, size)])
    return sorted_rows(codes), known_at


def is_plain(table: Table) -> bool:
    """Whether each row is simply forecast and then settled."""
    keyed = table.series, table.horizons, table.issued_at, table.reports
    return all(part is None for part in keyed)


def _pieces(table: Table, size: int) -> Iterator[tuple[Ints, Bytes]]:
    rows, steps = schedule_of(table)
    for start in range(0, len(rows), size):
        yield rows[start : start + size], steps[start : start + size]


def _mark_revisions(table: Table, rounds: Codes, schedule: Schedule, known_at: Ints) -> None:
    """Drop an outcome that only repeats the one before, and flag one known later as a revision."""
    rows, steps = schedule
    places = np.flatnonzero(steps == SETTLE)
    keys = rounds.numbers[rows[places]]
    shared = np.bincount(keys, minlength=rounds.size)[keys] > 1
    # Sorting these pairs is far quicker than a stable sort of the keys.
    keys, places = np.divmod(np.sort(keys[shared] * len(rows) + places[shared]), len(rows))
    same_round = keys[:-1] == keys[1:]
    earlier, places = rows[places[:-1][same_round]], places[1:][same_round]
    later, stated = rows[places], _observed(table)
    steps[places[known_at[later] > known_at[earlier]]] |= REVISE
    new, old = stated[later], stated[earlier]
    steps[places[((new == old) | (np.isnan(new) & np.isnan(old))).all(axis=1)]] = 0


def _observed(table: Table) -> Floats:
    """A line for each row: its outcome, or the losses of its actions."""
    return table.predictions if table.kind == "actions" else table.outcomes[:, np.newaxis]


def _any_given(values: Floats) -> Flags:
    """Whether each row has a number in it."""
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    given = ~np.isnan(values[:, 0]) if values.size else np.zeros(len(values), np.bool_)
    rest = np.flatnonzero(~given)  # The first column settles it for most.
    given[rest] = ~np.isnan(values[rest]).all(axis=1)
    return np.asarray(given)


def _pick(items: Sequence[str], rows: Ints) -> Sequence[str]:
    if isinstance(chosen := as_slice(rows), slice):
        return items[chosen]
    if isinstance(items, Texts):
        return items.gather(rows)
    return itemgetter(*rows.tolist())(items) if len(rows) else ()  # One row would be a slice.


def _listed(items: Sequence[str] | None, rows: Ints) -> list[str] | None:
    if not items:
        return None
    picked = _pick(items, rows)
    return picked.column.to_list() if isinstance(picked, Texts) else list(picked)
