"""Copies a sealed round back into the history, just before something happens to it.

So the transitions see every round alike, whatever its age.
"""

from typing import Final

from hedgerow.jit import inlined, kernel
from hedgerow.ledger.archive.sieve import passes
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import NOWHERE, ROUND
from hedgerow.ledger.round_hash import id_hash, rank_of
from hedgerow.ledger.state import KEPT, LedgerState

NOT_SEALED: Final = -1
NOT_LOOKED_UP: Final = -2


@inlined
def find_recalled(state: LedgerState) -> int:
    """The place of the round in hand among those recalled, if the history needs it."""
    size = state.round_id.info.size
    if state.sieve.highest < 0.0 or not size:
        return NOT_SEALED
    return (
        _find(state) if rank_of(state.round_id.words[:size]) <= state.sieve.highest else NOT_SEALED
    )


@kernel
def _find(state: LedgerState) -> int:
    round_id, hashes = state.round_id, state.recalled.hashes
    wanted = state.series[round_id.info.series].hash ^ id_hash(round_id.words[: round_id.info.size])
    if not passes(state.sieve, wanted) or log.find(state.history, round_id, ROUND) != NOWHERE:
        return NOT_SEALED
    low, high = 0, len(hashes)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if hashes[middle] < wanted else (low, middle)
    return low if low < len(hashes) and hashes[low] == wanted else NOT_LOOKED_UP


@kernel
def copy_back(state: LedgerState, place: int) -> None:
    history, round_id, recalled = state.history, state.round_id, state.recalled
    round = recalled.rounds[place]
    for index in range(round.first_marker, round.first_marker + round.markers):
        fingerprint, time_ms = recalled.markers[index, 0], recalled.markers[index, 1]
        if log.find(history, round_id, fingerprint) == NOWHERE:
            _finish(state, log.begin_marker(history, round_id, fingerprint, time_ms))
    if round.found == KEPT:
        record = log.begin(history, round_id, round.outcome, state.policy.experts, round.time_ms)
        for index in range(round.first_part, round.first_part + round.parts):
            start = log.extend(history, record, recalled.parts.shape[1])
            for word in range(recalled.parts.shape[1]):
                history.words[start + word] = recalled.parts[index, word]
        _finish(state, record)


@kernel
def _finish(state: LedgerState, record: int) -> None:
    state.history.words[record] |= log.RECALLED
    log.finish(state.history, state.round_id, record)
    if not record:
        state.history.log.began_ms = state.counts.now_ms
