"""What Hedgerow issues, and its form on the forecasts stream."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import add, sub
from typing import Any, NamedTuple

import msgspec

from hedgerow.schema.ids import split_ids

WEIGHT = "weight_"  # With an expert's name, it names a column of output.


class Forecast(msgspec.Struct, gc=False, omit_defaults=True):
    """The blend for one series, horizon and round."""

    round: str
    series: str
    horizon: str
    # A number, one for each class or level, or the action drawn. None when no expert was awake.
    value: float | dict[str, float] | str | None
    weights: dict[str, float] | None  # Of the experts who took part; a block's answer has none.
    final: bool
    lower: float | None = None
    upper: float | None = None
    # What was added to the weighted mean. Only a receipt has that of classes or levels.
    correction: float | dict[str, float | None] | None = None
    wild: list[str] | None = None  # The experts whose predictions were set aside.


class ForecastBlock(msgspec.Struct, omit_defaults=True):
    """The final forecasts that a block of rounds led to. Numbers are little-endian float64."""

    rounds: bytes  # As `join_ids` gives them.
    values: bytes  # For each round, one number, or one for each label.
    series: list[str] | None = None
    horizons: list[str] | None = None
    labels: list[str] | None = None  # The classes, levels or actions.
    lowers: bytes | None = None  # The ends of each interval.
    uppers: bytes | None = None
    corrections: bytes | None = None
    actions: list[str | None] | None = None
    radii: bytes | None = None  # Format 1 gave these, and its entries may still be on a stream.

    def __post_init__(self) -> None:
        if self.radii:
            values, radii = array("d", self.values), array("d", self.radii)
            ends = (array("d", map(end, values, radii)).tobytes() for end in (sub, add))
            (self.lowers, self.uppers), self.radii = ends, None

    def __iter__(self) -> Iterator[Forecast]:
        values: list[Any] = _numbers(self.values)
        if self.labels:
            rows = zip(*[iter(values)] * len(self.labels), strict=True)
            values = [_given(self.labels, row) for row in rows]
        return map(
            Forecast,
            split_ids(self.rounds),
            self.series or repeat(""),
            self.horizons or repeat(""),
            self.actions or values,
            values if self.actions else repeat(None),
            repeat(True),
            _numbers(self.lowers) if self.lowers else repeat(None),
            _numbers(self.uppers) if self.uppers else repeat(None),
            _numbers(self.corrections) if self.corrections else repeat(None),
        )


class OutputEntry(NamedTuple):
    """An entry for the forecasts stream."""

    field: bytes
    payload: bytes


_decode_json = msgspec.json.Decoder(list[Forecast]).decode
_decode_block = msgspec.msgpack.Decoder(ForecastBlock).decode


def decode_entry(fields: dict[bytes, bytes]) -> list[Forecast] | ForecastBlock:
    """The forecasts in a stream entry."""
    return _decode_block(fields[b"block"]) if b"block" in fields else _decode_json(fields[b"json"])


def _numbers(packed: bytes) -> list[float | None]:
    return [number if number == number else None for number in memoryview(packed).cast("d")]


def _given(labels: list[str], row: Iterable[float | None]) -> dict[str, float] | None:
    return {label: x for label, x in zip(labels, row, strict=True) if x is not None} or None
