"""Each row's `Round.context`, for the engines that have no ledger to work it out."""

from collections.abc import Sequence

import numpy as np

from hedgerow.ledger.round_time import times_of
from hedgerow.schema.arrays import Floats
from hedgerow.schema.context import FIRST_NAMED, TIME
from hedgerow.schema.context_columns import ContextColumns, stored_column
from hedgerow.schema.ids import join_ids
from hedgerow.schema.texts import Texts


def context_rows(count: int, rounds: Sequence[str] | None, named: ContextColumns) -> Floats:
    """It has no rows if there is nothing to tell."""
    context = np.empty((count if named or rounds else 0, FIRST_NAMED + len(named)))
    context[:, TIME] = _times(rounds) if rounds else np.nan
    for slot, (name, column) in enumerate(named.items(), FIRST_NAMED):
        context[:, slot] = stored_column(name, column)
    return context


def _times(rounds: Sequence[str]) -> Floats:
    if not isinstance(rounds, Texts):
        return times_of(join_ids(rounds), len(rounds))
    places, ids = rounds.coded
    return times_of(join_ids(Texts(ids.fill_null(""))), len(ids))[places]
