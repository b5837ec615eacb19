"""Turns part of a stream's rows into entries for the events stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat

from hedgerow.schema.blocks import PREDICT, SETTLE, Block, pack
from hedgerow.schema.events import Event, Outcome, Prediction, Predictions, Unread, encode
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts
from hedgerow.tables import BadRow
from hedgerow.tables.slices import some_reports

_VALUES_AT_ONCE, _BAD_ROWS_AT_ONCE = 4096, 256


def entries_of(table: Table, *, by_expert: bool, revising: bool) -> Iterator[tuple[str, bytes]]:
    """`by_expert` leaves each round open for other experts. `revising` lets outcomes replace."""
    table, earlier = _without_earlier_outcomes(table, revising)
    yield from _as_json(iter(earlier), _VALUES_AT_ONCE)
    for block, _ in in_blocks(replace(table, revises=revising)):
        if by_expert and table.kind != "actions":
            yield from _as_json(_events(block), _VALUES_AT_ONCE // max(1, len(table.labels)))
        else:
            yield "block", pack(block)


def entries_for(bad_rows: Sequence[BadRow]) -> Iterator[tuple[str, bytes]]:
    """The worker counts these as rejected, and keeps them with their reasons."""
    unread = (Unread(str(row), row.text, [*row.experts]) for row in bad_rows)
    return (("unread", payload) for _, payload in _as_json(unread, _BAD_ROWS_AT_ONCE))


def _as_json(items: Iterator[object], size: int) -> Iterator[tuple[str, bytes]]:
    while some := list(islice(items, size)):
        yield "json", encode(some)


def _without_earlier_outcomes(table: Table, revising: bool) -> tuple[Table, list[Event]]:
    """With no times to go by, the outcomes of rounds that an earlier part forecast come first."""
    if (reports := table.reports) is None or reports.known_at is not None:
        return table, []
    own = Texts.of(reports.rounds).column.is_in(Texts.of(table.rounds).column.implode()).to_numpy()
    earlier = some_reports(reports, ~own)
    values = map(table.outcome_value, earlier.outcomes.tolist())
    rows = zip(earlier.rounds, values, earlier.series or repeat(None), strict=False)
    return replace(table, reports=some_reports(reports, own)), [
        Outcome(*row, revising) for row in rows
    ]


def _events(block: Block) -> Iterator[Event]:
    for row, steps in enumerate(block.steps.tolist()):
        if steps & PREDICT and isinstance(given := block.event(row, PREDICT), Predictions):
            context = given.context  # It need come only once.
            for expert, value in given.values.items():
                yield Prediction(given.round, expert, value, given.series, given.horizon, context)
                context = None
        if steps & SETTLE:
            yield block.event(row, SETTLE)
