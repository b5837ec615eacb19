"""How to read a source: the options that the user gives, and what the reader has inferred."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.events import checked_names
from hedgerow.schema.setting_values import SECONDS
from hedgerow.tables.parse.header import ROLES

_SECONDS = SECONDS | {"w": 7 * SECONDS["d"]}


class Delay(NamedTuple):
    amount: float
    in_seconds: bool  # Otherwise in rounds, or in the units of a numeric issued_at.


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The command line's reading flags. Whatever is left unset is inferred from the table."""

    columns: tuple[tuple[str, str], ...] = ()  # Pairs of a role and a column's name.
    experts: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    target: str | None = None  # Which of a hub's targets.
    delay: str | None = None
    timezone: str | None = None
    odds: bool = False
    skip_bad_rows: bool = False
    optional: tuple[str, ...] = ()  # Those of the named columns that it may lack.
    bare: bool = False  # The table may hold only outcomes, for baselines to forecast.
    keeps_keys: bool = False  # As they were written, for output.
    of_predictions: bool = False  # Only its predictions are wanted, not its outcomes or times.
    of_outcomes: bool = False  # This is the separate table of outcomes.

    def __post_init__(self) -> None:
        for role, name in self.columns:
            if role not in ROLES or not name:
                raise InputError(f"--column takes ROLE=NAME, with a role of {', '.join(ROLES)}")
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal takes . or ,")
        if self.separator is not None and not re.fullmatch(r"[\t !#-/:-@\\^|~]", self.separator):
            raise InputError("--separator takes one punctuation mark, a space, or the word tab")
        try:
            "a".encode(self.encoding).decode(self.encoding, "replace")
        except (LookupError, UnicodeError):
            raise InputError(f"unknown encoding {self.encoding!r}") from None
        try:
            ZoneInfo("UTC" if self.timezone is None else self.timezone)
        except (LookupError, ValueError, OSError):
            raise InputError(
                f"--timezone takes a name such as Europe/Paris, not {self.timezone!r}"
            ) from None
        checked_names(self.context)
        self.parsed_delay()

    @property
    def named_columns(self) -> list[str]:
        return [*(name for _, name in self.columns), *self.ignore, *self.experts, *self.context]

    def for_outcomes(self) -> Self:
        """How to read the outcomes that go with a table read this way."""
        unset: dict[str, Any] = dict.fromkeys(("odds", "bare", "keeps_keys"), False)
        return replace(self, of_outcomes=True, experts=(), context=(), **unset)

    def parsed_delay(self) -> Delay | None:
        if self.delay is None:
            return None
        match = re.fullmatch(rf"(\d*\.?\d+) ?({'|'.join(_SECONDS)})?", self.delay)
        if not match:
            raise InputError(
                f"--delay takes a number of rounds, or a time such as 90m, 2h, 1d or 4w,"
                f" not {self.delay!r}"
            )
        return Delay(float(match[1]) * _SECONDS.get(match[2], 1), bool(match[2]))


class ReaderState(msgspec.Struct, omit_defaults=True):
    """What has been inferred about a source, so that all its pieces are read alike.

    Feeds store this to resume after a restart, so the stored field names must not change.
    """

    # For text sources.
    form: str = ""  # "delimited" or "json", once known.
    separator: str = ","
    header: list[str] = []
    lines: int = 0  # How many have been read.
    pending: str = ""  # Lines that are incomplete until more come, such as an open quote.

    # For any source.
    constants: dict[str, str | None] = {}  # The columns that its folders' names give.
    roles: dict[str, str] = {}  # By column. One that has only been empty may have none yet.
    convention: str = msgspec.field(default="", name="maker")  # "hub", "nixtla" or neither.
    guessed_keys: bool = False  # Whether a column that tells rows apart may have been missed.
    decimal: str | None = None
    day_first: bool | None = None
    numeric_times: bool | None = None
    repeated_hour: list[str] = []  # See `zones.by_turns`.
    rows: int = 0
    rounds: int = 0  # Counted only for a delay in rounds.
    last_round: str | None = None
    sums: dict[str, float] = {}  # With `largest`, for detecting a row of totals.
    largest: float = 0.0

    def for_next_file(self) -> "ReaderState":
        """Keeps the counts and the date order. A hub's files also share their roles and formats."""
        kept = ["rows", "rounds", "last_round", "day_first"]
        kept += ["roles", "convention", "decimal", "numeric_times"] * (self.convention == "hub")
        return ReaderState(**{name: copy.copy(getattr(self, name)) for name in kept})
