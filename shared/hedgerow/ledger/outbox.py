"""Forecasts on their way out of the kernels."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hedgerow.arrays import Floats, Ints
from hedgerow.forecasts import Forecast
from hedgerow.kernels import entry, kernel
from hedgerow.learning.steps import usable
from hedgerow.ledger.keys import round_ids
from hedgerow.ledger.open_rounds import OpenRounds
from hedgerow.references import by_reference


@by_reference
class Outbox(NamedTuple):
    """The first `filled[0]` rows are filled."""

    filled: Ints
    lanes: Ints
    rounds: Ints
    forecast: Floats
    weights: Floats  # NaN where asleep.


def new_outbox(open: OpenRounds, size: int) -> Outbox:
    """An empty outbox with the shape of these open rounds."""
    return Outbox(
        filled=np.zeros(1, np.int64),
        lanes=np.zeros(size, np.int64),
        rounds=np.zeros((size, open.rounds.shape[1]), np.int64),
        forecast=np.zeros((size, open.forecast.shape[1])),
        weights=np.zeros((size, open.weights.shape[1])),
    )


def take_json(
    outbox: Outbox, experts: Sequence[str], lanes: Sequence[tuple[str, str]], *, final: bool
) -> bytes:
    """Empty the outbox, which must hold something, into the items of a JSON array."""
    count = int(outbox.filled[0])
    outbox.filled[0] = 0
    table = outbox.weights[:count, : len(experts)]
    if np.isnan(table).any() or not (holder := _holder(tuple(experts))):
        weights: Iterable[Any] = (
            {name: weight for name, weight in zip(experts, row, strict=True) if weight == weight}
            for row in table.tolist()
        )
    else:
        weights = starmap(holder, table.tolist())
    series, horizons = zip(*map(lanes.__getitem__, outbox.lanes[:count].tolist()), strict=True)
    rounds, values = round_ids(outbox.rounds[:count]), outbox.forecast[:count, 0].tolist()
    forecasts = map(Forecast, rounds, series, horizons, values, weights, repeat(final))
    return msgspec.json.encode(list(forecasts))[1:-1]


@lru_cache(maxsize=1024)
def _holder(experts: tuple[str, ...]) -> type | None:
    """A struct that is written like a dict of weights, and is three times as quick to fill."""
    fields = {f"expert{number}": name for number, name in enumerate(experts)}
    try:
        return msgspec.defstruct("Weights", list(fields), rename=fields, gc=False)
    except ValueError:  # msgspec takes no name that JSON has to escape.
        return None


@kernel
def post(outbox: Outbox, open: OpenRounds, row: int) -> None:
    """Copy out an open round's forecast."""
    place = outbox.filled[0]
    outbox.filled[0] += 1
    outbox.lanes[place] = open.rows[row].lane
    for word in range(open.rounds.shape[1]):
        outbox.rounds[place, word] = open.rounds[row, word]
    for component in range(open.forecast.shape[1]):
        outbox.forecast[place, component] = open.forecast[row, component]
    for expert in range(open.weights.shape[1]):
        awake = usable(open.predictions[row, 0, expert])
        outbox.weights[place, expert] = open.weights[row, expert] if awake else np.nan


@entry
def post_rows(outbox: Outbox, open: OpenRounds, rows: Ints) -> None:
    for place in range(len(rows)):
        post(outbox, open, rows[place])
