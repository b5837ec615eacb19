"""What an operator can change in a live task, and the record of each change."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.schema.events import Name, check_name, encode

State: TypeAlias = Literal["active", "paused", "pinned", "retired"]

CHANGE_BYTES = 2**20


class _Change(msgspec.Struct, tag_field="type", tag=str.lower, forbid_unknown_fields=True):
    pass


class OfExpert(_Change):
    expert: Name

    def __post_init__(self) -> None:
        check_name("an expert's name", self.expert)


class Pause(OfExpert):
    """It gets no weight and is not awaited, but is still scored. It may be new."""


class Retire(OfExpert):
    """As a pause, and it is not reported as missing."""


class Resume(OfExpert):
    """Ends a pause or a retirement."""


class Pin(OfExpert):
    """It gets this weight whenever it is awake, and the rule shares out the rest."""

    weight: Annotated[float, Meta(ge=0, le=1)]


class Unpin(OfExpert):
    """Leaves its weight to the rule again."""


class Rename(OfExpert):
    """Carries its record to a new name. The old name goes on meaning the same expert."""

    to: Name

    def __post_init__(self) -> None:
        for name in (self.expert, self.to):
            check_name("an expert's name", name)


class Set(_Change):
    """Settings that need no relearning. Null restores a default."""

    settings: dict[str, Any]


class Add(_Change):
    """A backtest was brought in. Each of its rows has `matched` a round, or is `unmatched`."""

    experts: list[str]
    matched: int
    unmatched: int


class Rebuild(_Change):
    """The weights were relearnt. `settings` has those that changed."""

    settings: dict[str, Any]


Change: TypeAlias = Pause | Retire | Resume | Pin | Unpin | Rename | Set


class Changed(msgspec.Struct):
    """A change that took effect."""

    change: Change | Add | Rebuild
    time_ms: int  # The log's time. A Mixture has none, and gives 0.
    rounds: int  # How many had been scored,
    steps: int  # and in how many steps.
    id: str = ""  # Its sender's, which is the same in every partition.

    @property
    def alters_forecasts(self) -> bool:
        """Whether the rounds after it are to be judged apart from those before."""
        match self.change:
            case Set(settings):
                return not settings.keys().isdisjoint(("floor", "ceiling", "lower", "upper"))
            case Add(_, matched):
                return matched > 0
        return not isinstance(self.change, Rename)


class Renamed(NamedTuple):
    """The history has the old name before this position."""

    position: int
    old: str
    new: str


_decode = msgspec.json.Decoder(Change).decode


def decode_change(text: bytes) -> Change:
    if len(text) > CHANGE_BYTES:
        raise InputError(f"a change holds at most {CHANGE_BYTES:,} bytes")
    try:
        change: Change = _decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"bad change: {error}") from None
    return change


def checked_change(change: Change) -> Change:
    """A caller's change, as a worker would read it."""
    try:
        return decode_change(encode(change))
    except TypeError as error:
        raise InputError(f"bad change: {error}") from None
