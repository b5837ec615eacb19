"""The kernels through which Python reaches one round, between batches."""

from hedgerow.jit.decorators import entry
from hedgerow.learning.answers import write_answer
from hedgerow.learning.state import Learning
from hedgerow.ledger.annotations import note_text
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.open_rounds import OpenRounds, next_of_key, round_at
from hedgerow.ledger.round_id import Key, read_key
from hedgerow.ledger.settlement import write_filed_answer
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Bytes, Floats, Ints, Record


@entry
def set_key(key: Key, series: int, text: Bytes) -> None:
    read_key(key, series, text, 0)


@entry
def find_in_history(history: History, key: Key, fingerprint: int) -> int:
    return log.find(history, key, fingerprint)


@entry
def next_open_row(open: OpenRounds, key: Key, after: int) -> int:
    return next_of_key(open, key, after)


@entry
def read_open(learning: Learning, open: OpenRounds, row: int, answer: Floats) -> None:
    write_answer(learning, round_at(open, row, learning.spare.presence), answer)


@entry
def read_filed(
    learning: Learning, history: History, record: int, number: int, round: Round, answer: Floats
) -> int:
    """Copy out one of a record's parts, and return its lane."""
    part = log.part_at(history, record, number)
    log.read_part(history, record, part, round)
    write_filed_answer(learning, history, record, part, round, answer)
    return log.lane_of(history, part)


@entry
def add_text_note(history: History, key: Key, counts: Record, text: Ints, time_ms: int) -> None:
    note_text(history, key, counts, text, time_ms)
