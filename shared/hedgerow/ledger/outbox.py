"""Forecasts on their way out of the kernels."""

import msgspec
import numpy as np

from hedgerow.jit import Struct, entry, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.outputs import write_output
from hedgerow.learning.rounds import round_at
from hedgerow.learning.state import Learning
from hedgerow.ledger.open_rounds import OpenRounds
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.round_id import id_texts
from hedgerow.ledger.symbols import Symbols
from hedgerow.schema.arrays import Floats, Ints


class Outbox(Struct):
    """The first `filled[0]` rows are filled."""

    filled: Ints
    keys: Ints
    ids: Ints
    outputs: Floats


def new_outbox(open: OpenRounds, size: int, output_size: int) -> Outbox:
    return Outbox(
        filled=np.zeros(1, np.int64),
        keys=np.zeros(size, np.int64),
        ids=np.zeros((size, open.ids.shape[1]), np.int64),
        outputs=np.zeros((size, output_size)),
    )


def take_json(outbox: Outbox, learners: Learners, symbols: Symbols, *, final: bool) -> bytes:
    """Empty the outbox into the items of a JSON array."""
    count, outbox.filled[0] = int(outbox.filled[0]), 0
    keys = list(map(symbols.keys.__getitem__, outbox.keys[:count].tolist()))
    rounds, outputs = id_texts(outbox.ids[:count]), outbox.outputs[:count]
    forecasts = as_forecasts(learners, outputs, rounds, keys, final=final, for_json=True)
    return msgspec.json.encode(forecasts)[1:-1]


@kernel
def post(outbox: Outbox, learning: Learning, open: OpenRounds, row: int) -> None:
    """Copy out an open round's forecast."""
    index = outbox.filled[0]
    outbox.filled[0] += 1
    outbox.keys[index] = open.rows[row].key
    for word in range(open.ids.shape[1]):
        outbox.ids[index, word] = open.ids[row, word]
    write_output(learning, round_at(open.rounds, row), outbox.outputs[index])


@entry
def post_rows(outbox: Outbox, learning: Learning, open: OpenRounds, rows: Ints) -> None:
    for index in range(len(rows)):
        post(outbox, learning, open, rows[index])
