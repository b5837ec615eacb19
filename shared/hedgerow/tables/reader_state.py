"""What has been settled about a source, so that every piece of it is read alike."""

import copy

import msgspec


class Layout(msgspec.Struct, omit_defaults=True):
    """Readers fill this in as they go. It can be stored, to go on from the same place later."""

    # Of text.
    form: str = ""  # "delimited" or "json", once known.
    separator: str = ","
    header: list[str] = []
    lines: int = 0  # How many have been read.
    pending: str = ""  # Lines that cannot be read until more come.

    # Of any table.
    roles: dict[str, str] = {}  # By column. One that has only been empty may have none yet.
    maker: str = ""  # "hub" or "nixtla", for the tables that those write.
    guessed_keys: bool = False  # Whether a column that tells rows apart may have been missed.
    decimal: str | None = None
    day_first: bool | None = None
    numeric_times: bool | None = None
    rows: int = 0
    rounds: int = 0  # Counted only for a delay in rounds.
    last_round: str | None = None
    sums: dict[str, float] = {}  # To know a row of totals by.
    largest: float = 0.0

    def for_next_file(self) -> "Layout":
        """Counts go on, and dates are taken to be spelt alike. A hub's files are alike in all."""
        kept = ["rows", "rounds", "last_round", "day_first"]
        kept += ["roles", "maker", "decimal", "numeric_times"] * (self.maker == "hub")
        return Layout(**{name: copy.copy(getattr(self, name)) for name in kept})
