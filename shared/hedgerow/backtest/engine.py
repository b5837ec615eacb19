"""Replays a table as plain arrays when it has nothing for a ledger to join, which is quicker."""

import msgspec
import numpy as np

from hedgerow.backtest.replay import Advance, Replay, replay_matrices, replay_table
from hedgerow.rules.custom_loss import OwnLoss
from hedgerow.schema.matrices import Matrices
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts


def replay_quickly(
    table: Table,
    settings: Settings,
    own_loss: OwnLoss | None = None,
    advance: Advance | None = None,
) -> Replay:
    """What `replay_table` gives, except that no round counts as forgotten."""
    if _is_one_plain_series(table, settings):
        declared = msgspec.structs.replace(settings, experts=tuple(table.experts))
        given = Matrices(declared, table.predictions[..., None], table.outcomes)
        result = replay_matrices(given, own_loss)
        summary = result.summary
        summary.open_rounds = int(np.isnan(table.outcomes).sum())
        # Only the ledger can say which events were odd.
        odd = summary.wild_predictions + summary.wild_outcomes + summary.unusable
        if not odd and not np.isnan(result.forecasts).any():
            if advance:
                advance(1)
            return result
    return replay_table(table, settings, own_loss, advance)


def _is_one_plain_series(table: Table, settings: Settings) -> bool:
    keyed = (table.series, table.horizons, table.issued_at, table.reports)
    if table.kind == "actions" or table.labels or any(part is not None for part in keyed):
        return False
    if settings.experts or not 0 < len(table.experts) <= settings.max_experts:
        return False
    unknown = np.isnan(table.outcomes)
    if (
        unknown.sum() > settings.max_open_rounds
        or not unknown[len(unknown) - unknown.sum() :].all()
    ):
        return False
    hashes = np.sort(Texts.of(table.rounds).column.hash().to_numpy())
    return bool((hashes[1:] != hashes[:-1]).all())
