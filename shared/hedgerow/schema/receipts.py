"""A round's receipt: what went into its forecasts, what did not, and why."""

from typing import Literal, TypeAlias

import msgspec

from hedgerow.schema.events import Value
from hedgerow.schema.forecasts import Forecast

NOTES_SHOWN = 1000

NoteKind: TypeAlias = Literal[
    "late", "replaced", "rejected", "unmatched", "revised", "voided", "wild"
]


class Note(msgspec.Struct, omit_defaults=True):
    """Something that happened to an event, other than simply being used."""

    kind: NoteKind
    reason: str
    time_ms: int
    round: str  # Empty if a rejected event named none.
    series: str
    horizon: str | None = None
    values: dict[str, Value] | None = None  # Those that were late, or that were replaced.
    outcome: float | str | None = None
    earlier_outcome: float | str | None = None
    event: str | None = None  # The start of one that could not be used at all.


class Share(msgspec.Struct):
    """One expert's part in a forecast. The contribution is the weight times the value."""

    status: Literal["used", "unusable", "wild", "backfilled", "pinned", "paused", "backtest"]
    value: Value  # For an action, its loss once that is known.
    weight: float | None  # Format 1 kept none for a round that came in a block.
    contribution: Value


class Blend(msgspec.Struct, omit_defaults=True):
    """One horizon's forecast, and the experts who answered."""

    forecast: Forecast
    experts: dict[str, Share]
    context: dict[str, float | str] = {}  # A category is a code, since its text is not kept.


class Receipt(msgspec.Struct):
    """All that is known of one series and round. Notes are oldest first."""

    round: str
    series: str
    settled: bool
    outcome: float | str | None
    horizons: list[Blend]
    notes: list[Note]
    notes_skipped: int  # In the whole task, because a flood had used up their share of the history.
