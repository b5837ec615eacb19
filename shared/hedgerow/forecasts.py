"""What Hedgerow issues, and its form on the forecasts stream."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import msgspec

from hedgerow.ids import split_ids


class Forecast(msgspec.Struct, gc=False):
    """The blend for one series, horizon and round."""

    round: str
    series: str
    horizon: str
    value: float | None  # None when no expert gave a usable value.
    weights: dict[str, float] | None  # Of the experts who took part; None in answer to a block.
    final: bool


class ForecastBlock(msgspec.Struct, omit_defaults=True):
    """The final forecasts that a block of rounds led to."""

    rounds: bytes  # As `join_ids` gives them.
    values: bytes  # Little-endian float64.
    series: list[str] | None = None
    horizons: list[str] | None = None

    def __iter__(self) -> Iterator[Forecast]:
        return map(
            Forecast,
            split_ids(self.rounds),
            self.series or repeat(""),
            self.horizons or repeat(""),
            [value if value == value else None for value in memoryview(self.values).cast("d")],
            repeat(None),
            repeat(True),
        )


class Entry(NamedTuple):
    """An entry for the forecasts stream."""

    field: bytes
    payload: bytes


_decode_json = msgspec.json.Decoder(list[Forecast]).decode
_decode_block = msgspec.msgpack.Decoder(ForecastBlock).decode


def decode_entry(fields: dict[bytes, bytes]) -> list[Forecast] | ForecastBlock:
    """The forecasts in a stream entry."""
    return _decode_block(fields[b"block"]) if b"block" in fields else _decode_json(fields[b"json"])
