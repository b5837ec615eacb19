"""What stands for the outcome of a choice, and whether its losses can teach the task anything."""

import math

from hedgerow.jit import fill, inlined, kernel
from hedgerow.learning.bandit import drawn_in
from hedgerow.learning.rounds import round_at
from hedgerow.learning.validation import usable
from hedgerow.ledger.event_values import EventValues
from hedgerow.ledger.history import records as log
from hedgerow.ledger.open_rounds import NO_ROW, next_of_id
from hedgerow.ledger.round_id import mix, mix_number
from hedgerow.ledger.settlement import find_record
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.statuses import LONE_LOSSES


@kernel
def take_losses(state: LedgerState, given: EventValues) -> float:
    """Lay out the losses. Returns their fingerprint, or under bandit feedback the only one."""
    revealed, fingerprint, only = state.learning.revealed, 0, math.nan
    fill(revealed, math.nan)
    for index in range(len(given.columns)):
        action, loss = given.columns[index], given.values[index, 0]
        if usable(loss):
            revealed[action] = only = loss
            fingerprint += mix_number(mix(state.tokens[action], 1), loss)
    if state.learning.setup.loss.bandit:
        return only if _count(given) == 1 else math.nan
    return math.nan if math.isnan(only) else float(fingerprint >> 12)


@kernel
def loss_of_drawn(state: LedgerState, unmatched: float) -> float:
    """Of those laid out, or NaN. `unmatched` is for a round that has had no draw."""
    row, round = next_of_id(state.open, state.round_id, NO_ROW), round_at(state.learning.spare, 0)
    record = find_record(state)
    if row != NO_ROW:
        round = round_at(state.open.rounds, row)
    elif log.part_count(state.history, record):
        log.read_part(state.history, record, log.part_at(state.history, record, 0), round)
    else:
        return unmatched
    drawn = drawn_in(round)
    return state.learning.revealed[drawn] if drawn >= 0 else unmatched


@kernel
def refuses(state: LedgerState, given: EventValues, with_choice: bool) -> bool:
    """Count the rounds in a row that have had one loss, though there was a choice of actions.

    A table's row offers only the actions that it has losses for. It counts until one has several.
    """
    counts, row = state.counts, next_of_id(state.open, state.round_id, NO_ROW)
    if _count(given) > 1:
        counts.lone_losses, counts.has_compared = 0, 1
        return False
    offered = 0
    for action in range(0 if row == NO_ROW else state.policy.experts):
        offered += not math.isnan(state.open.rounds.predictions[row, 0, action])
    is_logged = with_choice and state.policy.experts > 1 and not counts.has_compared
    if _count(given) != 1 or not (offered > 1 or is_logged):
        return False
    counts.lone_losses += 1
    return bool(counts.lone_losses > LONE_LOSSES)


@inlined
def _count(given: EventValues) -> int:
    count = 0
    for index in range(len(given.columns)):
        count += usable(given.values[index, 0])
    return count
