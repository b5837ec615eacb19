"""Forecasts on their way out of the kernels."""

from typing import NamedTuple

import numpy as np

from hedgerow.jit.decorators import entry, kernel
from hedgerow.jit.structs import by_reference
from hedgerow.learning.answers import write_answer
from hedgerow.learning.state import Learning
from hedgerow.ledger.open_rounds import OpenRounds, round_at
from hedgerow.schema.arrays import Floats, Ints


@by_reference
class Outbox(NamedTuple):
    """The first `filled[0]` rows are filled."""

    filled: Ints
    lanes: Ints
    rounds: Ints
    answers: Floats


def new_outbox(open: OpenRounds, size: int, answer_size: int) -> Outbox:
    return Outbox(
        filled=np.zeros(1, np.int64),
        lanes=np.zeros(size, np.int64),
        rounds=np.zeros((size, open.rounds.shape[1]), np.int64),
        answers=np.zeros((size, answer_size)),
    )


@kernel
def post(outbox: Outbox, learning: Learning, open: OpenRounds, row: int) -> None:
    """Copy out an open round's forecast."""
    place = outbox.filled[0]
    outbox.filled[0] += 1
    outbox.lanes[place] = open.rows[row].lane
    for word in range(open.rounds.shape[1]):
        outbox.rounds[place, word] = open.rounds[row, word]
    write_answer(learning, round_at(open, row, learning.spare.presence), outbox.answers[place])


@entry
def post_rows(outbox: Outbox, learning: Learning, open: OpenRounds, rows: Ints) -> None:
    for place in range(len(rows)):
        post(outbox, learning, open, rows[place])
