"""Forecasts on their way out: from the kernels' outbox to JSON, or to a block."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, repeat, starmap
from typing import Any

import msgspec
import numpy as np

from hedgerow.jit import Struct, entry, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.outputs import OUTLIER_WEIGHT, split_outputs, write_output
from hedgerow.learning.rounds import round_at
from hedgerow.learning.sampling import draw_actions
from hedgerow.learning.state import Learning
from hedgerow.ledger.open_rounds import OpenRounds
from hedgerow.ledger.round_id import id_texts
from hedgerow.ledger.symbols import Symbols
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.blocks import Block
from hedgerow.schema.forecasts import Forecast, ForecastBlock
from hedgerow.schema.ids import select_ids

_NONE = np.array(None)


def as_forecasts(
    learners: Learners,
    outputs: Floats,
    rounds: Sequence[str],
    keys: Sequence[tuple[str, str]],
    *,
    final: bool,
    for_json: bool = False,
    experts: Sequence[str] | None = None,
) -> list[Forecast]:
    """The outputs must have weights, for these `experts` or else the task's.

    Those made `for_json` are only fit to be encoded.
    """
    lowers, uppers, corrected, values, table = split_outputs(outputs, learners.components)
    experts = (experts or learners.experts)[: table.shape[1]]  # More may have joined since.
    series, horizons = zip(*keys, strict=True)
    shown: Iterable[Any]
    if learners.settings.kind == "actions":
        shown = _drawn(learners, zip(series, rounds, strict=True), experts, table)
    else:
        shown = (
            _by_name(learners.labels, values, for_json)
            if learners.labels
            else _listed(values[:, 0])
        )

    outliers: Iterable[list[str] | None] = repeat(None)
    if learners.rule.finds_outliers and (set_aside := table == OUTLIER_WEIGHT).any():
        outliers = [list(compress(experts, row)) or None for row in set_aside.tolist()]
        table = np.where(set_aside, 0.0, table)
    lower: Iterable[float | None] = repeat(None)
    upper = corrections = lower
    if learners.coverage:
        lower, upper = _listed(lowers), _listed(uppers)
    if _corrects(learners):
        corrections = _listed(corrected)
    weights = _by_name(experts, table, for_json)
    details = lower, upper, corrections, outliers
    return list(map(Forecast, rounds, series, horizons, shown, weights, repeat(final), *details))


def as_block(learners: Learners, outputs: Floats, block: Block, issued: Flags) -> ForecastBlock:
    """The answer to the block's rows that were `issued`."""
    answer = ForecastBlock(block.ids, b"", block.series, block.horizons)
    keep: Iterable[bool] = repeat(True)
    if not issued.all():
        keep, outputs = issued.tolist(), outputs[issued]
        answer.rounds = select_ids(block.ids, issued)
        answer.series = block.series and list(compress(block.series, keep))
        answer.horizons = block.horizons and list(compress(block.horizons, keep))
    lowers, uppers, corrected, values, chances = split_outputs(outputs, learners.components)
    answer.labels = list(learners.labels) or None
    if learners.settings.kind == "actions":
        keys = zip(block.series or repeat(""), block.rounds, strict=False)
        values, answer.labels = chances, learners.experts[: chances.shape[1]]
        answer.actions = _drawn(learners, compress(keys, keep), answer.labels, chances)
    answer.values = values.tobytes()
    if learners.coverage:
        answer.lowers, answer.uppers = lowers.tobytes(), uppers.tobytes()
    if _corrects(learners):
        answer.corrections = corrected.tobytes()
    return answer


def _corrects(learners: Learners) -> bool:
    return learners.rule.corrects and learners.settings.kind == "point"


def _drawn(
    learners: Learners, keys: Iterable[tuple[str, str]], actions: Sequence[str], chances: Floats
) -> list[str | None]:
    return draw_actions(learners.settings.seed or 0, keys, actions, chances, learners.renames)


def _listed(numbers: Floats) -> list[float | None]:
    listed: list[float | None] = numbers.tolist()
    return [x if x == x else None for x in listed] if np.isnan(numbers).any() else listed


def _by_name(names: Sequence[str], table: Floats, for_json: bool) -> Iterable[Any]:
    """A dict for each row without its NaNs, or None if nothing else is left."""
    missing = np.isnan(table)
    some = missing.any()
    if for_json and not (some and missing.all(axis=1).any()) and (holder := _holder(tuple(names))):
        return starmap(holder, (np.where(missing, _NONE, table) if some else table).tolist())
    return (
        {name: number for name, number in zip(names, row, strict=True) if number == number} or None
        for row in table.tolist()
    )


@lru_cache(maxsize=1024)
def _holder(names: tuple[str, ...]) -> type | None:
    """A struct that is written like a dict, and is three times as quick to fill."""
    fields = {f"field{number}": name for number, name in enumerate(names)}
    optional = [(field, Any, None) for field in fields]
    try:
        return msgspec.defstruct("Numbers", optional, rename=fields, omit_defaults=True, gc=False)
    except ValueError:  # msgspec takes no name that JSON has to escape.
        return None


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
