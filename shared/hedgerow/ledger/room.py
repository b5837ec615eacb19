"""Whether some names fit within a task's limits."""

from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow.jit import padded_width
from hedgerow.learning.learners import rule_of
from hedgerow.learning.roles import CONTROL_ROWS
from hedgerow.ledger.symbols import Symbols
from hedgerow.schema import limits
from hedgerow.schema.context import FIRST_NAMED
from hedgerow.schema.settings import Settings


class Room(NamedTuple):
    """Each check raises InputError."""

    settings: Settings
    symbols: Symbols
    most_open: int  # The open rounds' table never shrinks.
    has_roles: bool

    def check_count(self, experts: int) -> None:
        if experts > self.settings.max_experts:
            raise InputError(f"too many experts: max_experts is {self.settings.max_experts:,}")

    def check_experts(self, new: int) -> None:
        symbols = self.symbols
        self.check_count(experts := len(symbols.experts) + new)
        self._check_bytes(experts, symbols.key_count, len(symbols.series_numbers), self.most_open)

    def check_keys(self, keys: int, series: int, horizons: int) -> None:
        """Of those that are new. A series that has had only outcomes counts for nothing."""
        symbols, most = self.symbols, self.settings.max_series
        if (keys := symbols.key_count + keys) > most:
            raise InputError(f"too many series: max_series is {most:,}, counting each horizon")
        if (horizons := len(symbols.horizons) + horizons) > limits.HORIZONS:
            raise InputError(f"too many horizons: a task holds at most {limits.HORIZONS:,}")
        self._check_bytes(
            len(symbols.experts), keys, len(symbols.series_numbers) + series, horizons
        )

    def check_labels(self, labels: int) -> None:
        size = self.most_open * self.round_bytes(len(self.symbols.experts), labels)
        if size > self.settings.table_bytes:
            raise InputError(
                f"{labels:,} classes over {self.most_open:,} open rounds would pass table_bytes"
            )

    def open_rounds(self) -> int:
        """How many fit."""
        by_bytes = self.settings.table_bytes // self.round_bytes(len(self.symbols.experts))
        return min(self.settings.max_open_rounds, max(1, by_bytes))

    def learnt_bytes(self, experts: int, keys: int, series: int) -> int:
        rule, width = rule_of(self.settings), padded_width(experts)
        of_key = 8 * (width * (rule.rows + width * rule.pairs)) + rule.scalars.itemsize + width
        of_series = 8 * width * rule.of_series.rows + rule.of_series.scalars.itemsize
        return (1 if self.settings.pool else keys) * of_key + min(series, keys) * of_series

    def round_bytes(self, experts: int, labels: int = 0) -> int:
        rule, components = rule_of(self.settings), labels or self.symbols.labels.components
        by_expert = padded_width(experts) * (
            components + 1 + rule.expert_memo + CONTROL_ROWS * self.has_roles
        )
        memo = rule.memo_size(components, FIRST_NAMED + len(self.symbols.context))
        return 8 * (by_expert + components * (1 + self.has_roles) + memo)

    def _check_bytes(self, experts: int, keys: int, series: int, open_rounds: int) -> None:
        """Limits that are each reasonable could together ask for more memory than there is."""
        for rows, size, what in (
            (keys, self.learnt_bytes(experts, keys, series), "series"),
            (open_rounds, open_rounds * self.round_bytes(experts), "open rounds"),
        ):
            if size > self.settings.table_bytes:
                raise InputError(f"{experts:,} experts over {rows:,} {what} would pass table_bytes")
