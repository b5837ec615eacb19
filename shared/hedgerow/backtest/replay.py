"""Runs a rule over past predictions and outcomes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hedgerow.backtest.engine import replay_matrices, replay_quickly
from hedgerow.backtest.result import Replay
from hedgerow.errors import InputError
from hedgerow.rules.custom_loss import CustomLoss, LossOption, split_loss
from hedgerow.schema.matrices import read_matrices
from hedgerow.schema.schedule import final_outcomes


def replay(
    predictions: Any,
    outcomes: Any = None,
    *,
    experts: Sequence[str] | None = None,
    loss: LossOption = None,
    context: Any = None,
    **options: Any,
) -> Replay:
    """Forecast each row of `predictions` (rounds by experts), learning each outcome in turn.

    A NaN prediction is asleep, and a NaN outcome is not known. Classes or levels are a third axis.
    With `kind="actions"`, give losses in place of predictions, and no outcomes. Experts are named
    by `experts`, else "0", "1" and so on. The options are those of `Mixture`.

    A pandas or polars frame is read as a file is, with any outcomes in a second frame.
    `context` has a column of numbers or categories for each name, or lists a frame's own columns.

    >>> result = replay([[1.0, 3.0], [1.0, 3.0]], [1.0, 1.0], rule="ewa", eta=0.5)
    >>> result.forecasts.round(3).tolist()
    [2.0, 1.238]
    """
    options["loss"], custom_loss = split_loss(loss)
    if hasattr(predictions, "columns"):
        return _replay_frame(predictions, outcomes, experts, options, context, custom_loss)
    given = read_matrices(predictions, outcomes, experts, options, context)
    return replay_matrices(given, custom_loss)


def _replay_frame(
    frame: Any,
    outcomes: Any,
    experts: Sequence[str] | None,
    options: dict[str, Any],
    context: Any,
    custom_loss: CustomLoss | None,
) -> Replay:
    from hedgerow import tables  # These load polars, which arrays must not pay for.
    from hedgerow.backtest.output import output_frame
    from hedgerow.tables import dataframes

    if not dataframes.is_frame(frame):
        raise InputError(f"{type(frame).__name__} is not a pandas or polars DataFrame")
    if dataframes.is_table(frame, outcomes):
        source, keys = dataframes.read_frame(frame, outcomes, options, context)
        settings = tables.settings_for(source.table, options | {"experts": experts})
        result = replay_quickly(source.table, settings, custom_loss)
        known = final_outcomes(source.table)
    else:
        given = read_matrices(frame, outcomes, experts, options, context)
        result, keys = replay_matrices(given, custom_loss), dataframes.keys_of(frame)
        settings, known = given.settings, given.outcomes
    return replace(result, _as_frame=partial(output_frame, keys, settings.kind, known))
