"""The three engines of a replay, and the choice among them.

The ledger takes any table. The joining loop keeps no history, so it takes no repeat or revision.
The array loop is the quickest, but each row must be a round of its own, settled at once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from hedgerow.backtest.planning import Planned, Ran, plan_for, run_planned
from hedgerow.backtest.result import Replay, Rows
from hedgerow.backtest.row_context import context_rows
from hedgerow.errors import InputError
from hedgerow.learning.array_loop import run_arrays
from hedgerow.learning.groups import KeySums
from hedgerow.learning.issued import issued_from
from hedgerow.learning.learners import Learners
from hedgerow.learning.summarise import summarise
from hedgerow.ledger import statuses as status
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.table_run import Advance as Advance
from hedgerow.ledger.table_run import run_table
from hedgerow.mixture import Mixture
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Ints
from hedgerow.schema.codes import combined
from hedgerow.schema.events import Outcome, encode
from hedgerow.schema.issued import Issued
from hedgerow.schema.matrices import Matrices, as_table
from hedgerow.schema.schedule import final_outcomes, is_plain
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Notice, Summary, named_horizons
from hedgerow.schema.table import Table
from hedgerow.schema.texts import codes_of
from hedgerow.views.curves import Points


class Replayer:
    """Gives what `replay_table` does, by the quickest engine that a table allows, for any rule."""

    def __init__(self, table: Table) -> None:
        self.table, self._is_matrix = table, _is_matrix(table)
        self._planned = None if self._is_matrix else plan_for(table)

    def replay(
        self,
        settings: Settings,
        custom_loss: CustomLoss | None = None,
        advance: Advance | None = None,
        *,
        weights: bool = False,
        goes_on: bool = False,
    ) -> Replay:
        """Without a ledger no round is forgotten. One that is used is kept if it `goes_on`."""
        table, planned = self.table, self._planned
        if self._is_matrix and _has_room(table, settings):
            result = _replay_matrix(table, settings, custom_loss, weights=weights)
            if advance:
                advance(1)
            return result
        if planned and (
            ran := run_planned(planned, settings, custom_loss, advance, weights=weights)
        ):
            return _result_of_plan(table, planned, ran, weights=weights)
        result = replay_in(ledger := Ledger(settings, custom_loss), table, advance, weights=weights)
        return replace(result, _resume=Mixture.of(ledger)) if goes_on else result


def _replay_matrix(
    table: Table, settings: Settings, custom_loss: CustomLoss | None, *, weights: bool
) -> Replay:
    declared = msgspec.structs.replace(settings, experts=tuple(table.experts))
    values = table.predictions[..., None]
    given = Matrices(declared, values, table.outcomes, table.context, table.rounds)
    outliers = np.zeros(len(table.outcomes), np.uint8)
    result = replay_matrices(given, custom_loss, outliers, weights=weights)
    summary = result.summary
    summary.open_rounds = int(np.isnan(table.outcomes).sum())
    summary.notices = _notices(table, range(len(outliers)), outliers)
    resume = partial(_resumed, table, settings, custom_loss, summary.loss)
    return replace(result, _resume=resume)


def _result_of_plan(table: Table, planned: Planned, ran: Ran, *, weights: bool) -> Replay:
    learners, summary = ran.learners, summarise(ran.learners)
    summary.open_rounds = ran.open_rounds
    summary.horizons = named_horizons(planned.horizons.column.unique(maintain_order=True))
    summary.unmatched = int(np.count_nonzero(ran.statuses == status.UNMATCHED))
    summary.notices = _notices(planned.table, planned.schedule.rows, ran.statuses)
    issued = issued_from(learners, ran.outputs, table.experts, table.rounds, weights=weights)
    rows = Rows(partial(final_outcomes, table), table.series, table.horizons)
    resume = partial(_resumed, table, learners.settings, learners.custom_loss, summary.loss)
    return _result(learners, issued, summary, rows, resume, planned.key_names())


def _notices(table: Table, rows: Sequence[int] | Ints, statuses: Bytes) -> list[Notice]:
    """Of the outcomes of these rows, which met these fates."""
    noticed, notices = np.flatnonzero(statuses), list[Notice]()
    for event in noticed[status.are_shown(statuses[noticed])].tolist():
        value, series = table.outcome_value(float(table.outcomes[row := rows[event]])), table.series
        text = encode(Outcome(table.rounds[row], value, series[row] if series else None))
        notices = status.with_notice(notices, *status.describe(statuses[event], table.kind), text)
    return notices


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
    context = context_rows(len(values), given.rounds, given.context)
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


def replay_table(
    table: Table,
    settings: Settings,
    custom_loss: CustomLoss | None = None,
    advance: Advance | None = None,
) -> Replay:
    """What a task with these settings would make of the table. A rejected row is an error."""
    return replay_in(Ledger(settings, custom_loss), table, advance)


def _is_matrix(table: Table) -> bool:
    if table.kind == "actions" or table.labels or not (is_plain(table) and table.experts):
        return False
    unknown, values = np.isnan(table.outcomes), table.predictions
    if not unknown[len(unknown) - int(unknown.sum()) :].all():
        return False
    # The array loop does not account for a row that has no prediction, or one that cannot be used.
    least, most = (0, 1) if table.kind == "probabilities" else (-limits.MAGNITUDE, limits.MAGNITUDE)
    empty = np.isnan(values[np.isnan(values[:, 0])]).all(axis=1)
    if empty.any() or (values < least).any() or (values > most).any():
        return False
    return combined([codes_of(table.rounds)]).size == len(table.rounds)


def _has_room(table: Table, settings: Settings) -> bool:
    fits = np.count_nonzero(np.isnan(table.outcomes)) <= settings.max_open_rounds
    return bool(fits and not settings.experts and len(table.experts) <= settings.max_experts)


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
