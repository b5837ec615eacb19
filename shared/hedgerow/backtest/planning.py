"""Replays a table by the joining loop, if a ledger would do nothing more with it."""

from typing import NamedTuple

import numpy as np

from hedgerow.backtest.row_context import context_rows
from hedgerow.errors import InputError
from hedgerow.learning.array_loop import read_only
from hedgerow.learning.joining_loop import SLOT, Plan, run_plan
from hedgerow.learning.learners import Learners
from hedgerow.learning.rounds import round_table, rounds_in
from hedgerow.learning.state import FIRST_KEY
from hedgerow.ledger.room import Room
from hedgerow.ledger.symbols import Symbols
from hedgerow.ledger.table_run import Advance
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import Bytes, Floats, Ints
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE
from hedgerow.schema.codes import Codes, by_appearance, combined
from hedgerow.schema.context import MOST_NAMES
from hedgerow.schema.schedule import Schedule, round_codes, schedule_of, with_reports_as_rows
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, codes_of, grouped

_EVENTS_AT_ONCE = 2**16  # Between which progress is shown, and Ctrl-C is heard.


class Planned(NamedTuple):
    """What is the same under every rule."""

    table: Table  # With its reports as rows.
    schedule: Schedule
    rounds: Codes
    keys: Ints  # Numbered as a ledger would.
    series: Texts  # Of each key from the first,
    horizons: Texts  # likewise,
    series_of_keys: list[int]  # and from key 0.
    most_open: int
    context: Floats

    def key_names(self) -> list[tuple[str, str]]:
        series, horizons = self.series.column.to_list(), self.horizons.column.to_list()
        return [("", ""), *zip(series, horizons, strict=True)]


class Ran(NamedTuple):
    learners: Learners
    outputs: Floats
    statuses: Bytes  # For each event.
    open_rounds: int


def plan_for(table: Table) -> Planned | None:
    count = len(table.rounds)
    if table.kind == "actions" or table.revises or not (count and table.experts):
        return None
    whole = with_reports_as_rows(table)
    rows, steps = schedule = schedule_of(whole)
    if (steps & REVISE).any() or len(table.context) > MOST_NAMES:
        return None
    rounds, forecasts = round_codes(whole), steps & PREDICT != 0
    parts = [
        Texts.of(part) if part else Texts.alike("", count)
        for part in (table.series, table.horizons)
    ]
    codes, in_order = combined(map(codes_of, parts)), rows[forecasts]
    numbers, firsts = by_appearance(Codes(codes.numbers[in_order], codes.size))
    keys = np.empty(count, np.int64)
    keys[in_order] = numbers + FIRST_KEY
    series, horizons = (part.gather(in_order[firsts]) for part in parts)
    of_keys = [0, *grouped(series)[0].tolist()]
    return Planned(
        whole,
        schedule,
        rounds,
        keys,
        series,
        horizons,
        of_keys,
        _most_open(schedule, rounds, count),
        context_rows(count, table.rounds, table.context),
    )


def _most_open(schedule: Schedule, rounds: Codes, count: int) -> int:
    """An outcome closes as many as its round has rows."""
    sizes = np.bincount(rounds.numbers[:count], minlength=rounds.size).astype(np.int32)
    rows, steps = schedule
    changes = sizes[rounds.numbers][rows] * (steps & SETTLE != 0)
    np.subtract(steps & PREDICT, changes, out=changes)
    return int(changes.cumsum(out=changes).max()) + 1  # One may open and close in the same event.


def run_planned(
    planned: Planned,
    settings: Settings,
    custom_loss: CustomLoss | None,
    advance: Advance | None,
    *,
    weights: bool,
) -> Ran | None:
    """None if it takes a ledger after all."""
    table, (rows, steps) = planned.table, planned.schedule
    if not _suits(planned, settings):
        return None
    learners, count = Learners(settings, settings.labels, custom_loss), len(table.predictions)
    learners.context_size = planned.context.shape[1]
    learners.reserve(planned.series_of_keys, table.experts)
    slots = np.zeros(planned.most_open + 2, SLOT)
    slots["next"][:-1] = np.arange(1, len(slots))
    learners.fit_rounds(open := round_table(learners.round_columns(len(slots))))
    open.columns["predictions"].fill(np.nan)
    plan = Plan(
        rows=rows,
        steps=steps,
        statuses=np.zeros(len(rows), np.uint8),
        numbers=read_only(table.predictions.reshape(count, -1)),
        outcomes=read_only(table.outcomes),
        keys=planned.keys,
        rounds=read_only(planned.rounds.numbers),
        context=planned.context,
        outputs=np.full((count, learners.output_size(weights=weights)), np.nan),
        waiting=np.zeros(planned.rounds.size, np.int64),
        open=rounds_in(open),
        slots=slots,
    )
    for start in range(0, len(rows), _EVENTS_AT_ONCE):
        stop = min(start + _EVENTS_AT_ONCE, len(rows))
        if not run_plan(learners.learning, plan, start, stop):
            if advance:
                advance(-start / len(rows))
            return None
        if advance:
            advance((stop - start) / len(rows))
    waiting, open_rounds = plan.waiting[plan.waiting > 0], 0
    while len(waiting):
        open_rounds, waiting = open_rounds + len(waiting), slots["next"][waiting]
        waiting = waiting[waiting > 0]
    return Ran(learners, plan.outputs, plan.statuses, open_rounds)


def _suits(planned: Planned, settings: Settings) -> bool:
    """Whether the table is within the task's limits, and has its experts and labels."""
    table, symbols = planned.table, Symbols(settings)
    symbols.add_experts(table.experts)
    same = settings.kind, settings.labels, symbols.experts
    if same != (table.kind, tuple(table.labels), table.experts):
        return False
    symbols.add_context(table.context)
    room = Room(settings, symbols, planned.most_open, has_roles=False)
    try:
        room.check_count(len(table.experts))
        room.check_keys(
            len(planned.series), max(planned.series_of_keys) + 1, len(planned.horizons.unique())
        )
    except InputError:
        return False
    return planned.most_open <= room.open_rounds()
