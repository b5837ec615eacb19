"""Encodes a block's rows as events, a column at a time."""

from dataclasses import replace
from functools import partial
from itertools import repeat
from operator import getitem

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.sampling import fractions_of
from hedgerow.ledger.admission import (
    admit_context,
    admit_keys,
    columns_named,
    with_labels,
)
from hedgerow.ledger.batch import CLOSE, EVENT, PADDED, SILENT, EventBatch, new_batch
from hedgerow.ledger.store import Store
from hedgerow.ledger.symbols import KEY_SHIFT, Symbols
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.blocks import PREDICT, Block, has_line
from hedgerow.schema.context_columns import stored_column
from hedgerow.schema.ids import count_ids
from hedgerow.schema.labels import Labels


class BadRows(InputError):
    """Some of a block's names are unusable or pass a limit. Its other rows may do as events."""


def block_batch(block: Block, store: Store, time_ms: int, *, weights: bool = False) -> EventBatch:
    """The batch has an output for each row. Raises InputError if the block does not suit."""
    kind = store.settings.kind
    if block.kind != kind and (block.kind, kind) != ("point", "probabilities"):
        raise InputError(f"the block is of kind {block.kind}, and the task of kind {kind}")
    if len(block.experts) > store.settings.max_experts:
        block = without_sleepers(block)
    _check_numbers(block, symbols := store.symbols)
    values, outcomes = with_labels(store, partial(_relabelled, block, symbols.labels))
    try:
        count_ids(block.ids)
        store.room.check_count(len(block.experts))
        admit_context(store, block.context)
        columns = np.array(columns_named(store, block.experts), np.uint32)
        codes = _codes(block, store)
    except InputError as error:
        raise BadRows(str(error)) from None
    if store.settings.is_bandit:
        keys = zip(block.series or repeat(""), block.rounds, strict=False)
        outcomes = fractions_of(store.settings.seed or 0, keys)
    events = np.zeros(len(block.steps), EVENT)
    events["step"] = block.steps | (CLOSE | SILENT | PADDED)
    events["series"], events["key"] = codes & (2**KEY_SHIFT - 1), codes >> KEY_SHIFT
    events["count"] = has_line(kind, block.steps) * len(block.experts)
    events["time_ms"], events["outcome"] = time_ms, outcomes
    learners, context = store.learners, _context(block, symbols)
    size = learners.output_size(weights=weights)
    return new_batch(events, block.ids, columns, values, context, learners.components, size)


def without_sleepers(block: Block) -> Block:
    """Each block of a long table lists every expert that the table ever has."""
    others = tuple(axis for axis in range(block.predictions.ndim) if axis != 1)
    awake = np.flatnonzero(~np.isnan(block.predictions).all(axis=others))
    experts = [block.experts[column] for column in awake]
    return replace(block, experts=experts, predictions=block.predictions[:, awake])


def _context(block: Block, symbols: Symbols) -> Floats:
    context = np.full((len(block.steps), len(symbols.context) if block.context else 0), np.nan)
    for name, column in block.context.items():
        lines = has_line(block.kind, block.steps)
        context[lines, symbols.context[name]] = stored_column(name, column)
    return context


def _check_numbers(block: Block, symbols: Symbols) -> None:
    """A block may name few of the task's labels or experts, and is then spelt out with them all."""
    experts, lines = len({*symbols.experts, *block.experts}), len(block.predictions)
    numbers = max(len(block.steps), lines * experts) * symbols.labels.components
    if numbers > limits.NUMBERS_AT_ONCE:
        raise InputError(
            f"in this task the block comes to {numbers:,} numbers, and may come to"
            f" {limits.NUMBERS_AT_ONCE:,}; split it"
        )


def _relabelled(block: Block, labels: Labels) -> tuple[Floats, Floats]:
    """The block's predictions, which the kernels may change, and outcomes, by the task's labels."""
    indexes = labels.indexes_of(block.labels)
    if not indexes:
        copy = None if labels.kind == "point" and block.predictions.flags.writeable else True
        return np.array(block.predictions, np.float64, copy=copy, order="C"), block.outcomes
    values = np.full((*block.predictions.shape[:2], labels.components), np.nan)
    for given, index in enumerate(indexes):
        if index is not None:
            values[..., index] = block.predictions[..., given]
    if labels.kind != "probabilities":
        return values, block.outcomes
    known = np.isin(block.outcomes, range(len(indexes)))
    numbers = np.array(indexes, np.float64)[np.where(known, block.outcomes, 0).astype(np.int64)]
    return values, np.where(known, numbers, np.nan)


def _codes(block: Block, store: Store) -> Ints:
    """One for each row, or one for all. Adds the keys that are new."""
    series, horizons = [""], [""]
    if block.series is not None or block.horizons is not None:
        series, given = (
            block.series or [""] * len(block.steps),
            np.array(block.horizons or "", object),
        )
        horizons = np.where(block.steps & PREDICT, given, np.array(None)).tolist()
    try:
        codes = map(getitem, map(store.symbols.codes.__getitem__, horizons), series)
        return np.fromiter(codes, np.int64, len(series))
    except KeyError:
        admit_keys(store, zip(series, horizons, strict=True))
        return _codes(block, store)
