"""Takes out of a table the rounds whose outcome a rule finds suspect."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from hedgerow.backtest.engine import replay_in
from hedgerow.learning.metrics.scores import SET_ASIDE
from hedgerow.ledger.archive.life import IS_SETTLED, life
from hedgerow.ledger.archive.rows import FORECAST
from hedgerow.ledger.ledger import Ledger
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts

_WHOLE_HISTORY = 2**40  # Bytes. Only what is used is taken.


def without_suspects(table: Table, settings: Settings, custom_loss: CustomLoss | None) -> Table:
    """The table with no predictions in those rounds, so that nobody learns or loses by them.

    The outcomes stay, since another horizon of the same round may have been believed.
    """
    ledger = Ledger(msgspec.structs.replace(settings, history_bytes=_WHOLE_HISTORY), custom_loss)
    replay_in(ledger, table)
    is_suspect = IS_SETTLED & (pl.col("step") == SET_ASIDE)
    windows = (rows.filter(is_suspect).select(FORECAST) for rows in life(ledger.store))
    suspects = {key for rows in windows for key in rows.rows()}
    predictions, parts = table.predictions.copy(), (table.series, table.horizons, table.rounds)
    likely = Texts.of(table.rounds).column.is_in([round for *_, round in suspects])
    for row in likely.arg_true().to_list():
        if tuple(part[row] if part else "" for part in parts) in suspects:
            predictions[row] = np.nan
    return replace(table, predictions=predictions)
