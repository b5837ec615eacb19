"""Takes out of a table the rounds whose outcome a rule finds suspect."""

from dataclasses import replace

import msgspec
import numpy as np

from hedgerow.backtest.engine import replay_in
from hedgerow.learning.metrics.scores import SET_ASIDE
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.reading import read_rounds, settled_items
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
    store = ledger.store
    items, ids, *_ = read_rounds(store, settled_items(store), predictions=False, weights=False)
    suspects = {
        (*store.symbols.keys[items["key"][index]], ids[index])
        for index in np.flatnonzero(items["step"] == SET_ASIDE)
    }
    predictions, parts = table.predictions.copy(), (table.series, table.horizons, table.rounds)
    likely = Texts.of(table.rounds).column.is_in([round for *_, round in suspects])
    for row in likely.arg_true().to_list():
        if tuple(part[row] if part else "" for part in parts) in suspects:
            predictions[row] = np.nan
    return replace(table, predictions=predictions)
