"""Orders a table's predictions and outcomes as events, the same for a replay and a feed."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count as count_from
from operator import itemgetter

import numpy as np

from hedgerow.schema.arrays import Bytes, Flags, Floats, Ints
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE, Block, has_line
from hedgerow.schema.context_columns import some_rows
from hedgerow.schema.ids import join_ids
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, grouped, joined

# At most a megabyte of numbers, and within the entry limit however long the names are.
_BLOCK_ROWS, _BLOCK_CELLS = 4096, 2**17


def in_blocks(table: Table) -> Iterator[tuple[Block, Ints]]:
    """The table as blocks, each with the table's rows that it forecasts."""
    table = _with_reports_as_rows(table)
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
        lines = _compact(rows[has_line(table.kind, steps)])
        block = Block(
            experts=table.experts,
            ids=join_ids(_pick(table.rounds, rows)),
            steps=steps,
            predictions=table.predictions[lines],
            outcomes=table.outcomes[_compact(rows)],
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
    whole = _with_reports_as_rows(table)
    return np.append(whole.outcomes, np.nan)[final_outcome_rows(whole)[: len(table.rounds)]]


def final_outcome_rows(table: Table) -> Ints:
    """For each row, the row that gives its round's final outcome, or -1."""
    keys, known = _outcome_keys(table), np.flatnonzero(_any_given(_observed(table)))
    if table.known_at is not None:
        known = known[np.argsort(table.known_at[known], kind="stable")]
    settled, last = np.unique(keys[known[::-1]], return_index=True)
    by_key = np.full(len(keys), -1)
    by_key[settled] = known[::-1][last]
    return by_key[keys]


def issued_rows(table: Table) -> tuple[Ints, Ints]:
    """The rows whose forecasts count, in order, and a code for each one's key (series and horizon).

    A row with no predictions is left out, as is one that repeats an earlier row's keys.
    """
    rows = np.concatenate([np.empty(0, np.int64), *(rows for _, rows in in_blocks(table))])
    rows = rows[_any_given(table.predictions)[rows]]
    keys = _factorize(table.series or [""] * len(table.rounds), table.horizons)
    row_ids = keys * len(keys) + _factorize(table.rounds)
    rows = rows[np.sort(np.unique(row_ids[rows], return_index=True)[1])]
    return rows, keys[rows]


def _with_reports_as_rows(table: Table) -> Table:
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


def _pieces(table: Table, size: int) -> Iterator[tuple[Ints, Bytes]]:
    if all(part is None for part in (table.series, table.horizons, table.issued_at, table.reports)):
        known = _any_given(_observed(table))
        for start in range(0, len(table.rounds), size):
            steps = np.where(known[start : start + size], PREDICT | SETTLE, PREDICT)
            yield start + np.arange(len(steps)), steps.astype(np.uint8)
    else:
        rows, steps = _schedule(table)
        for start in range(0, len(rows), size):
            yield rows[start : start + size], steps[start : start + size]


def _schedule(table: Table) -> tuple[Ints, Bytes]:
    """The rows in event order, each once to be forecast and again if it has an outcome."""
    count, known = len(table.predictions), np.flatnonzero(_any_given(_observed(table)))
    may_revise = any(part is not None for part in (table.horizons, table.known_at, table.reports))
    keys = _outcome_keys(table) if may_revise else np.empty(0, np.int64)
    if table.issued_at is None or table.known_at is None:
        known_at = last_issue = _factorize(table.rounds).astype(np.float64)
        issued_at = known_at[:count]
    else:
        issued_at, known_at = table.issued_at, table.known_at
        last_issue = _latest(issued_at, keys)
    # Ties go: outcomes, then predictions, then outcomes that had to wait for their own round.
    time = np.concatenate([issued_at, np.maximum(known_at, last_issue)[known]])
    phase = np.concatenate([np.ones(count), np.where(known_at > last_issue, 0, 2)[known]])
    order = np.lexsort((np.concatenate([issued_at, known_at[known]]), phase, time))
    rows = np.concatenate([np.arange(count), known])[order]
    steps = np.where(order < count, PREDICT, SETTLE).astype(np.uint8)
    if may_revise:
        _mark_revisions(table, keys, rows, steps, known_at)
    return rows[steps != 0], steps[steps != 0]


def _mark_revisions(table: Table, keys: Ints, rows: Ints, steps: Bytes, known_at: Floats) -> None:
    """Drop an outcome that only repeats the one before, and flag one known later as a revision."""
    places = np.flatnonzero(steps == SETTLE)
    places = places[np.argsort(keys[rows[places]], kind="stable")]
    earlier, later = rows[places[:-1]], rows[places[1:]]
    same_round = keys[earlier] == keys[later]
    places, earlier, later = places[1:][same_round], earlier[same_round], later[same_round]
    steps[places[known_at[later] > known_at[earlier]]] |= REVISE
    stated = _observed(table)
    same = np.isclose(stated[later], stated[earlier], rtol=0, atol=0, equal_nan=True)
    steps[places[same.all(axis=1)]] = 0


def _observed(table: Table) -> Floats:
    """A line for each row: its outcome, or the losses of its actions."""
    return table.predictions if table.kind == "actions" else table.outcomes[:, np.newaxis]


def _any_given(values: Floats) -> Flags:
    """Whether each row has a number in it."""
    return np.asarray(~np.isnan(values).all(axis=tuple(range(1, values.ndim))))


def _outcome_keys(table: Table) -> Ints:
    return _factorize(table.rounds, table.series)


def _factorize(keys: Sequence[str], more: Sequence[str] | None = None) -> Ints:
    """Integer codes for the keys, or for pairs of keys, in order of first appearance."""
    if isinstance(keys, Texts):
        frame = keys.column.to_frame("key")
        return grouped(frame.with_columns(more=Texts.of(more).column) if more else frame)[0]
    pairs: Sequence[Hashable] = list(zip(keys, more, strict=True)) if more else keys
    ranks = dict(zip(dict.fromkeys(pairs), count_from()))
    return np.fromiter(map(ranks.__getitem__, pairs), np.int64, len(pairs))


def _latest(times: Floats, groups: Ints) -> Floats:
    """For each member, its group's latest time. Only the leading members have times."""
    latest = np.full(len(groups), -np.inf)
    np.maximum.at(latest, groups[: len(times)], times)
    return latest[groups]


def _compact(rows: Ints) -> slice | Ints:
    """Consecutive rows as a slice, which selects them without a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


def _pick(items: Sequence[str], rows: Ints) -> Sequence[str]:
    chosen = _compact(rows)
    if isinstance(chosen, slice):
        return items[int(chosen.start) : int(chosen.stop)]
    if isinstance(items, Texts):
        return Texts(items.column.gather(rows))
    return itemgetter(*rows.tolist())(items) if len(rows) else ()  # One row would be a slice.


def _listed(items: Sequence[str] | None, rows: Ints) -> list[str] | None:
    if not items:
        return None
    picked = _pick(items, rows)
    return picked.column.to_list() if isinstance(picked, Texts) else list(picked)
