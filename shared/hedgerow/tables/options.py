"""What the user says about how to read a table."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from hedgerow.errors import InputError
from hedgerow.schema.setting_values import SECONDS
from hedgerow.tables.parse.header import ROLES

_SECONDS = SECONDS | {"w": 7 * SECONDS["d"]}


class Delay(NamedTuple):
    amount: float
    in_seconds: bool  # Otherwise in rounds, or in the units of a numeric issued_at.


@dataclass(frozen=True, slots=True)
class Reading:
    """The reading flags. Whatever is left unset is taken from the table."""

    columns: tuple[tuple[str, str], ...] = ()  # Each is a role, and the column that has it.
    experts: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    target: str | None = None  # Which of a hub's targets.
    delay: str | None = None
    odds: bool = False
    skip_bad_rows: bool = False
    bare: bool = False  # The table may be outcomes alone, with no experts.
    of_outcomes: bool = False  # The table holds the outcomes for another.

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
        self.wait()

    def for_outcomes(self) -> Self:
        """How to read the outcomes that go with a table read this way."""
        return replace(self, of_outcomes=True, experts=(), odds=False, bare=False)

    def wait(self) -> Delay | None:
        if self.delay is None:
            return None
        match = re.fullmatch(rf"(\d*\.?\d+) ?({'|'.join(_SECONDS)})?", self.delay)
        if not match:
            raise InputError(
                f"--delay takes a number of rounds, or a time such as 90m, 2h, 1d or 4w,"
                f" not {self.delay!r}"
            )
        return Delay(float(match[1]) * _SECONDS.get(match[2], 1), bool(match[2]))
