"""Packed blocks: many rounds as arrays, in one stream entry."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Final, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Flags, Floats, Ints
from hedgerow.schema.context import MOST_NAMES
from hedgerow.schema.context_columns import ContextColumns, read_columns, row_of
from hedgerow.schema.events import Choose, Event, Losses, Name, Outcome, Predictions, Value
from hedgerow.schema.ids import check_ids, split_ids
from hedgerow.schema.rule_catalog import KINDS

# The bits of a row's step. A row with both of the first two is forecast, then learnt.
PREDICT: Final = 1
SETTLE: Final = 2
REVISE: Final = 4
_VALID_STEPS = np.isin(
    np.arange(256), [PREDICT, SETTLE, PREDICT | SETTLE, SETTLE | REVISE, PREDICT | SETTLE | REVISE]
)


@dataclass(frozen=True)
class Block:
    """Rows in the order in which they take effect."""

    experts: list[str]
    ids: bytes  # The rounds, as `join_ids` gives them.
    steps: Bytes
    # [lines, experts] or [lines, experts, labels], for the rows that `has_line`. NaN is asleep.
    predictions: Floats
    outcomes: Floats  # One for each row, read where its step has SETTLE. A class is its index.
    series: list[str] | None = None
    horizons: list[str] | None = None
    kind: str = "point"
    labels: list[str] = field(default_factory=list)  # The classes or levels.
    context: ContextColumns = field(default_factory=dict)  # A value for each line.

    @cached_property
    def rounds(self) -> list[str]:
        return split_ids(self.ids)

    @cached_property
    def _lines_so_far(self) -> Ints:
        return np.cumsum(has_line(self.kind, self.steps), dtype=np.int64)

    def events(self) -> Iterator[Event]:
        """The events that the block stands for, in order."""
        for row, steps in enumerate(self.steps.tolist()):
            yield from (self.event(row, step) for step in (PREDICT, SETTLE) if steps & step)

    def event(self, row: int, step: int) -> Event:
        """The event that a row's PREDICT or SETTLE step stands for."""
        round, revise = self.rounds[row], bool(self.steps[row] & REVISE)
        series = self.series[row] if self.series else None
        if step == SETTLE and self.kind != "actions":
            outcome = float(self.outcomes[row])
            named = self.kind == "probabilities" and outcome in range(len(self.labels))
            return Outcome(round, self.labels[int(outcome)] if named else outcome, series, revise)
        line = int(self._lines_so_far[row]) - 1
        values = self.predictions[line]
        awake = ~np.isnan(values).all(axis=1) if self.labels else ~np.isnan(values)
        given: dict[str, Any] = {
            self.experts[column]: self._value(values[column]) for column in awake.nonzero()[0]
        }
        if self.kind != "actions":
            horizon = self.horizons[row] if self.horizons else None
            return Predictions(round, given, series, horizon, row_of(self.context, line))
        if step == SETTLE:
            return Losses(round, given, series, revise)
        return Choose(round, series, list(given))

    def _value(self, numbers: Floats) -> Value:
        if not self.labels:
            return float(numbers)
        return dict(zip(self.labels, numbers.tolist(), strict=True))


def has_line(kind: str, steps: Bytes) -> Flags:
    """Which rows come with predictions. For actions these are losses, and every row has them."""
    return (steps & (PREDICT | SETTLE if kind == "actions" else PREDICT)).astype(np.bool_)


# msgspec checks these lengths against an array's header, before it builds the array.
_Keys: TypeAlias = Annotated[list[str], Meta(max_length=limits.ENTRY_EVENTS)]
_Values: TypeAlias = Annotated[
    list[float | bool | str | None], Meta(max_length=limits.ENTRY_EVENTS)
]


class _Packed(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    experts: Annotated[list[Name], Meta(max_length=limits.EXPERTS)]
    rounds: bytes
    predictions: memoryview
    outcomes: memoryview
    steps: memoryview | None = None
    series: _Keys | None = None
    horizons: _Keys | None = None
    kind: str = "point"
    labels: Annotated[list[Name], Meta(max_length=limits.LABELS)] = []
    context: Annotated[dict[Name, memoryview | _Values], Meta(max_length=MOST_NAMES)] = {}


_decode = msgspec.msgpack.Decoder(_Packed).decode


def pack(block: Block) -> bytes:
    """The `block` field of a stream entry. docs/events.md gives the format."""
    return msgspec.msgpack.encode(
        _Packed(
            block.experts,
            block.ids,
            np.ascontiguousarray(block.predictions, "<f8").data,
            np.ascontiguousarray(block.outcomes, "<f8").data,
            np.ascontiguousarray(block.steps).data,
            block.series,
            block.horizons,
            block.kind,
            block.labels,
            {
                name: one.tolist() if one.dtype == object else np.ascontiguousarray(one, "<f8").data
                for name, one in block.context.items()
            },
        )
    )


def unpack(payload: bytes) -> Block:
    """Read a `block` field, believing none of its sizes."""
    try:
        packed = _decode(payload)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a valid block: {error}") from None
    rows, width = packed.rounds.count(0), len(packed.experts)
    check_ids(packed.rounds)
    if not 0 < rows <= limits.ENTRY_EVENTS:
        raise InputError(f"a block holds from 1 to {limits.ENTRY_EVENTS:,} rounds")
    if len(set(packed.experts)) < width:
        raise InputError("the block names the same expert twice")
    if packed.kind not in KINDS:
        raise InputError(f"a block's kind is one of {', '.join(KINDS)}")
    for name, column in (
        ("series", packed.series),
        ("horizons", packed.horizons),
        ("steps", packed.steps),
    ):
        if column is not None and len(column) != rows:
            raise InputError(f"the block has {rows} rounds but {len(column)} {name}")

    outcomes = _floats("outcomes", packed.outcomes, rows)
    if packed.steps is None:
        steps = np.where(np.isnan(outcomes), PREDICT, PREDICT | SETTLE).astype(np.uint8)
    else:
        steps = np.frombuffer(packed.steps, np.uint8)
        if not _VALID_STEPS[steps].all():
            raise InputError("the block has a step other than 1, 2, 3, 6 or 7")
    shape = [int(np.count_nonzero(has_line(packed.kind, steps))), width]
    shape += [len(packed.labels)] if packed.labels else []
    predictions = _floats("predictions", packed.predictions, math.prod(shape)).reshape(shape)
    keys = packed.series, packed.horizons
    context = {
        name: one if isinstance(one, list) else _floats(f"values of {name!r}", one, shape[0])
        for name, one in packed.context.items()
    }
    return Block(
        packed.experts,
        packed.rounds,
        steps,
        predictions,
        outcomes,
        *keys,
        packed.kind,
        packed.labels,
        read_columns(context, shape[0]),
    )


def _floats(name: str, buffer: memoryview, count: int) -> Floats:
    if len(buffer) != 8 * count:
        raise InputError(f"the block's {name} take {len(buffer)} bytes, not {8 * count}")
    return np.frombuffer(buffer, "<f8")
