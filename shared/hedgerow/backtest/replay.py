"""Runs a rule over past predictions and outcomes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hedgerow.backtest.engine import Replayer, replay_matrices
from hedgerow.backtest.result import Replay
from hedgerow.rules.custom_loss import LossOption, split_loss
from hedgerow.schema.matrices import read_matrices
from hedgerow.schema.schedule import final_outcomes


def replay(
    predictions: Any,
    outcomes: Any = None,
    *,
    experts: Sequence[str] | None = None,
    loss: LossOption = None,
    context: Any = None,
    weights: bool = False,
    **options: Any,
) -> Replay:
    """Forecast each row of `predictions` (rounds by experts), learning each outcome in turn.

    A NaN prediction is asleep, and a NaN outcome is not known. Classes or levels are a third axis.
    With `kind="actions"`, give losses in place of predictions, and no outcomes. Experts are named
    by `experts`, else "0", "1" and so on. The options are those of `Mixture`.

    A pandas or polars frame, or a path, is read as the command line reads a file, with its flags as
    options (`delay="2d"`, `ignore=["temp"]`, `columns={"outcome": "sales"}`) and any outcomes in a
    second one. `context` has a column of numbers or categories for each name, or lists a frame's
    own columns. With `weights`, the result has those that each row was given.

    >>> result = replay([[1.0, 3.0], [1.0, 3.0]], [1.0, 1.0], rule="ewa", eta=0.5)
    >>> result.forecasts.round(3).tolist()
    [2.0, 1.238]
    """
    options["loss"], custom_loss = split_loss(loss)
    if not (hasattr(predictions, "columns") or isinstance(predictions, str | os.PathLike)):
        given = read_matrices(predictions, outcomes, experts, options, context)
        return replay_matrices(given, custom_loss, weights=weights)

    from hedgerow import tables  # These load polars, which arrays must not pay for.
    from hedgerow.tables import dataframes, inputs
    from hedgerow.tables.output import output_frame

    reading, options = inputs.split_options(options, experts)
    if inputs.is_table(predictions, outcomes, options, reading):
        how = inputs.read_options(reading)
        source, keys = inputs.read_input(predictions, outcomes, options, how, context)
        settings = tables.settings_for(source.table, options | {"experts": experts})
        result = Replayer(source.table).replay(settings, custom_loss, weights=weights, goes_on=True)
        result = replace(result, notes=source.notes, _reading=reading)
        known = final_outcomes(source.table)
    else:
        given = inputs.read_columns_alone(predictions, outcomes, experts, options, context)
        result = replay_matrices(given, custom_loss, weights=weights)
        settings, known, keys = given.settings, given.outcomes, dataframes.keys_of(predictions)
    return replace(result, _as_frame=partial(output_frame, keys, settings.kind, known))
