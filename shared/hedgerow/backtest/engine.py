"""The two engines of a replay, and the choice between them.

The ledger takes any table. The array loop is several times as quick, but joins nothing: each row
must be a round of its own, settled at once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from hedgerow.backtest.result import Replay, Rows
from hedgerow.errors import InputError
from hedgerow.learning.array_loop import run_arrays
from hedgerow.learning.groups import KeySums
from hedgerow.learning.issued import issued_from
from hedgerow.learning.learners import Learners
from hedgerow.learning.summarise import summarise
from hedgerow.ledger import statuses as status
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.round_time import times_of
from hedgerow.ledger.table_run import Advance as Advance
from hedgerow.ledger.table_run import run_table
from hedgerow.mixture import Mixture
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Floats
from hedgerow.schema.context import FIRST_NAMED, TIME
from hedgerow.schema.context_columns import stored_column
from hedgerow.schema.events import Outcome, encode
from hedgerow.schema.ids import join_ids
from hedgerow.schema.issued import Issued
from hedgerow.schema.matrices import Matrices, as_table
from hedgerow.schema.schedule import final_outcomes
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, count_distinct
from hedgerow.views.curves import Points


def replay_quickly(
    table: Table,
    settings: Settings,
    custom_loss: CustomLoss | None = None,
    advance: Advance | None = None,
    *,
    weights: bool = False,
    goes_on: bool = False,
) -> Replay:
    """What `replay_table` gives, by the quicker engine if the table allows it.

    That one keeps no history, so no round counts as forgotten. A ledger is kept if it `goes_on`.
    """
    if _needs_ledger(table, settings):
        result = replay_in(ledger := Ledger(settings, custom_loss), table, advance, weights=weights)
        return replace(result, _resume=Mixture.of(ledger)) if goes_on else result
    declared = msgspec.structs.replace(settings, experts=tuple(table.experts))
    values = table.predictions[..., None]
    given = Matrices(declared, values, table.outcomes, table.context, table.rounds)
    outliers = np.zeros(len(table.outcomes), np.uint8)
    result = replay_matrices(given, custom_loss, outliers, weights=weights)
    summary = result.summary
    summary.open_rounds = int(np.isnan(table.outcomes).sum())
    for row in np.flatnonzero(outliers)[-status.NOTICES_OF_A_KIND :].tolist():
        event = encode(Outcome(table.rounds[row], table.outcomes[row]))
        kind, reason = status.describe(int(outliers[row]), settings.kind)
        summary.notices = status.with_notice(summary.notices, kind, reason, event)
    if advance:
        advance(1)
    return replace(result, _resume=partial(_resumed, table, settings, custom_loss, summary.loss))


def replay_matrices(
    given: Matrices,
    custom_loss: CustomLoss | None = None,
    outliers: Bytes | None = None,
    *,
    weights: bool = False,
) -> Replay:
    """Replay by the array loop, which writes in `outliers` what it set aside in each row."""
    settings, values, outcomes = given.settings, given.values, given.outcomes
    if settings.is_bandit or _may_be_refused(given):  # Only the ledger draws, or refuses.
        return replay_in(Ledger(settings), as_table(given), weights=weights)
    learners = Learners(settings, settings.labels, custom_loss)
    context = _context_of(given)
    learners.context_size = context.shape[1]
    learners.reserve((), settings.experts)
    outputs = np.empty((len(values), learners.output_size(weights=weights)))
    outliers = np.zeros(len(values), np.uint8) if outliers is None else outliers
    numbers = values.reshape(len(values), len(settings.experts) * learners.components)
    run_arrays(learners, numbers, context, outcomes, outputs, outliers)
    issued = issued_from(learners, outputs, settings.experts, range(len(values)), weights=weights)
    summary = summarise(learners)
    resume = partial(_resumed, given, settings, custom_loss, summary.loss)
    return _result(learners, issued, summary, Rows(outcomes.copy), resume)


def _may_be_refused(given: Matrices) -> bool:
    """Whether it begins as a log of the drawn actions' losses would."""
    first = given.values[: status.LONE_LOSSES + 1, :, 0]
    is_unset = given.settings.kind == "actions" and not given.settings.feedback
    return is_unset and bool((np.isfinite(first).sum(axis=1) == 1).all())


def _resumed(
    past: Table | Matrices, settings: Settings, custom_loss: CustomLoss | None, loss: float
) -> Mixture:
    """A replay that kept no ledger is run again in one, to go on from."""
    ledger = Ledger(settings, custom_loss)
    run_table(ledger, past if isinstance(past, Table) else as_table(past))
    if not math.isclose(ledger.summary().loss, loss, rel_tol=1e-6, abs_tol=1e-9):
        raise InputError("the arrays have been changed since they were replayed; replay them again")
    return Mixture.of(ledger)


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
    return count_distinct(Texts.of(table.rounds).column.to_frame()) < len(table.rounds)


def replay_in(
    ledger: Ledger, table: Table, advance: Advance | None = None, *, weights: bool = False
) -> Replay:
    """`replay_table`, in a new ledger that the caller keeps."""
    issued, store = run_table(ledger, table, advance, weights=weights), ledger.store
    given, summary = (
        Rows(partial(final_outcomes, table), table.series, table.horizons),
        ledger.summary(),
    )
    resume = partial(_resumed, table, store.settings, store.custom_loss, summary.loss)
    return _result(store.learners, issued, summary, given, resume, store.symbols.keys)


def _result(
    learners: Learners,
    issued: Issued,
    summary: Summary,
    rows: Rows,
    resume: Callable[[], Mixture],
    keys: Sequence[tuple[str, str]] = (("", ""), ("", "")),  # The whole task's, and one other.
) -> Replay:
    if learners.custom_loss:
        learners.custom_loss.check()
    by, points = KeySums.of(learners, keys).by, Points.of(learners)
    return Replay(
        **vars(issued), _summary=summary, _points=points, _rows=rows, _by=by, _resume=resume
    )
