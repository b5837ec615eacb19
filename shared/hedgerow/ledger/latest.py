"""Keeps track of each key's latest forecast, so that reading it costs the same in any task.

A key's `latest` is one more than its record's position in the history, minus one more than its
open row, or 0 for none.
"""

from hedgerow.jit import inlined
from hedgerow.learning.state import Learning
from hedgerow.rules.interface import Round
from hedgerow.schema.context import TIME


@inlined
def at_row(row: int) -> int:
    return -row - 1


@inlined
def at_position(position: int) -> int:
    return position + 1


@inlined
def note_latest(learning: Learning, key: int, round: Round, place: int) -> None:
    """For a round that has just begun. One whose id is an earlier time is not the latest."""
    own, time = learning.keys[key], round.context[TIME]
    if not (own.latest and time < own.latest_time):
        own.latest, own.latest_time, learning.changed_keys[key] = place, time, True


@inlined
def note_filed(learning: Learning, key: int, row: int, position: int) -> None:
    if learning.keys[key].latest == at_row(row):
        learning.keys[key].latest, learning.changed_keys[key] = at_position(position), True
