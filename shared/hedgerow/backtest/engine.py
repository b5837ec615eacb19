"""The two engines of a replay, and the choice between them.

The ledger takes any table. The array loop is several times as quick, but joins nothing: each row
must be a round of its own, settled at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import TypeAlias

import msgspec
import numpy as np

from hedgerow.backtest.result import Replay, Rows
from hedgerow.errors import InputError
from hedgerow.learning.array_loop import run_arrays
from hedgerow.learning.groups import KeySums
from hedgerow.learning.learners import Learners
from hedgerow.learning.outputs import split_outputs
from hedgerow.learning.sampling import draw_actions
from hedgerow.learning.summarise import summarise
from hedgerow.ledger import statuses as status
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.round_time import times_of
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Floats
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.context import FIRST_NAMED, TIME
from hedgerow.schema.context_columns import stored_column
from hedgerow.schema.events import Outcome, encode
from hedgerow.schema.ids import join_ids
from hedgerow.schema.matrices import Matrices
from hedgerow.schema.schedule import final_outcomes, in_blocks
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts
from hedgerow.views.curves import Points

Advance: TypeAlias = Callable[[float], None]  # Told each share of the work as it is done.


def replay_quickly(
    table: Table,
    settings: Settings,
    custom_loss: CustomLoss | None = None,
    advance: Advance | None = None,
) -> Replay:
    """What `replay_table` gives, by the quicker engine if the table allows it.

    That one keeps no history, so no round counts as forgotten.
    """
    if _needs_ledger(table, settings):
        return replay_table(table, settings, custom_loss, advance)
    declared = msgspec.structs.replace(settings, experts=tuple(table.experts))
    values = table.predictions[..., None]
    given = Matrices(declared, values, table.outcomes, table.context, table.rounds)
    outliers = np.zeros(len(table.outcomes), np.uint8)
    result = replay_matrices(given, custom_loss, outliers)
    summary = result.summary
    summary.open_rounds = int(np.isnan(table.outcomes).sum())
    for row in np.flatnonzero(outliers)[-status.NOTICES_OF_A_KIND :].tolist():
        event = encode(Outcome(table.rounds[row], table.outcomes[row]))
        kind, reason = status.describe(int(outliers[row]), settings.kind)
        summary.notices = status.with_notice(summary.notices, kind, reason, event)
    if advance:
        advance(1)
    return result


def replay_matrices(
    given: Matrices, custom_loss: CustomLoss | None = None, outliers: Bytes | None = None
) -> Replay:
    """Replay by the array loop, which writes in `outliers` what it set aside in each row."""
    settings, values, outcomes = given.settings, given.values, given.outcomes
    learners = Learners(settings, settings.labels, custom_loss)
    context = _context_of(given)
    learners.context_size = context.shape[1]
    learners.reserve((), settings.experts)
    outputs = np.empty((len(values), learners.output_size()))
    outliers = np.zeros(len(values), np.uint8) if outliers is None else outliers
    numbers = values.reshape(len(values), len(settings.experts) * learners.components)
    run_arrays(learners, numbers, context, outcomes, outputs, outliers)
    rows = Rows(outcomes.copy)
    return _result(
        learners, outputs, summarise(learners), rows, settings.experts, range(len(values))
    )


def _context_of(given: Matrices) -> Floats:
    """Each row's `Round.context`, or no rows if there is nothing to tell."""
    rows = len(given.values) if given.context or given.rounds else 0
    context = np.empty((rows, FIRST_NAMED + len(given.context)))
    context[:, TIME] = times_of(join_ids(given.rounds), rows) if given.rounds else np.nan
    for slot, (name, column) in enumerate(given.context.items(), FIRST_NAMED):
        context[:, slot] = stored_column(name, column)
    return context


def replay_table(
    table: Table,
    settings: Settings,
    custom_loss: CustomLoss | None = None,
    advance: Advance | None = None,
) -> Replay:
    """What a task with these settings would make of the table. A rejected row is an error."""
    return replay_in(Ledger(settings, custom_loss), table, advance)


def _needs_ledger(table: Table, settings: Settings) -> bool:
    keyed = (table.series, table.horizons, table.issued_at, table.reports)
    if table.kind == "actions" or table.labels or any(part is not None for part in keyed):
        return True
    if settings.experts or not 0 < len(table.experts) <= settings.max_experts:
        return True
    unknown, values = np.isnan(table.outcomes), table.predictions
    waiting = int(unknown.sum())
    if waiting > settings.max_open_rounds or not unknown[len(unknown) - waiting :].all():
        return True
    # Only the ledger accounts for a row that has no prediction, or one that cannot be used.
    least, most = (0, 1) if table.kind == "probabilities" else (-limits.MAGNITUDE, limits.MAGNITUDE)
    empty = np.isnan(values[np.isnan(values[:, 0])]).all(axis=1)
    if empty.any() or (values < least).any() or (values > most).any():
        return True
    hashes = np.sort(Texts.of(table.rounds).column.hash().to_numpy())
    return bool((hashes[1:] == hashes[:-1]).any())


def replay_in(ledger: Ledger, table: Table, advance: Advance | None = None) -> Replay:
    """`replay_table`, in a new ledger that the caller keeps."""
    outputs = np.empty((0, ledger.store.learners.output_size()))
    for block, rows in in_blocks(table):
        new = ledger.apply_block(block, 0, "")[0]
        if not len(outputs):  # Only now are the labels and the actions known.
            outputs = np.full((len(table.rounds), new.shape[1]), np.nan)
        outputs[rows] = new if len(rows) == len(new) else new[block.steps & PREDICT != 0]
        if advance:
            advance(len(rows) / len(table.rounds))
        for rejection in ledger.drain().rejections:
            raise InputError(f"{rejection.reason}: {rejection.payload.decode()}")
    given = Rows(partial(final_outcomes, table), table.series, table.horizons)
    learners, keys = ledger.store.learners, ledger.store.symbols.keys
    return _result(learners, outputs, ledger.summary(), given, table.experts, table.rounds, keys)


def _result(
    learners: Learners,
    outputs: Floats,
    summary: Summary,
    rows: Rows,
    experts: Sequence[str],
    rounds: Sequence[object],
    keys: Sequence[tuple[str, str]] = (("", ""), ("", "")),  # The whole task's, and one other.
) -> Replay:
    if learners.custom_loss:
        learners.custom_loss.check()
    lower, upper, corrections, values, chances = split_outputs(outputs, learners.components)
    forecasts, points = values if learners.labels else values[:, 0], Points.of(learners)
    by = KeySums.of(learners, keys).by
    result = Replay(
        forecasts, learners.labels, lower, upper, corrections, summary, points, rows, by
    )
    if learners.settings.kind != "actions":
        return result

    if list(experts) != learners.experts:
        columns = {name: column for column, name in enumerate(learners.experts)}
        chances = chances[:, [columns[name] for name in experts]]
    draw = partial(_drawn, learners.settings.seed or 0, rows.series, rounds, experts, chances)
    # The losses come with the choice, so the forecast is the expected loss.
    return replace(
        result, forecasts=chances, labels=tuple(experts), expected_losses=forecasts, _draw=draw
    )


def _drawn(
    seed: int,
    series: Sequence[str] | None,
    rounds: Sequence[object],
    actions: Sequence[str],
    chances: Floats,
) -> list[str | None]:
    keys = zip(series or repeat(""), map(str, rounds), strict=False)
    return draw_actions(seed, keys, actions, chances)
