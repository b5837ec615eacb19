"""Learns how long a task usually goes without an event, whether that is a second or a month."""

import math

import msgspec

from hedgerow.schema.recent import Arrivals

_HOUR_MS = 3600 * 1000
_MEMORY_MS, _MEMORY_GAPS = 30 * 24 * _HOUR_MS, 20  # Whichever is longer.
_USUAL_SHARE = 0.05
_LEAST_LIVE_MS, _LIVE_GAPS = 10_000, 10
_FEWEST_GAPS = 2.5  # Three, allowing for their scatter.


class _Gaps(msgspec.Struct, array_like=True):
    spent_ms: float = 0.0
    longest_ms: int = 0


class Pace(msgspec.Struct):
    """A gap counts by the time that it took, so a weekend is usual, and an hour's outage is not."""

    last_ms: int | None = None
    gaps: dict[int, _Gaps] = {}  # By their power of two.

    def note(self, time_ms: int) -> None:
        """Take the time of the latest event, or 0 if there has been none."""
        if time_ms <= (self.last_ms or 0):
            return
        if self.last_ms:
            gap = time_ms - self.last_ms
            kept = math.exp(-gap / max(_MEMORY_MS, _MEMORY_GAPS * self._usual_ms()))
            for each in self.gaps.values():
                each.spent_ms *= kept
            alike = self.gaps.setdefault(gap.bit_length(), _Gaps())
            alike.spent_ms, alike.longest_ms = alike.spent_ms + gap, max(alike.longest_ms, gap)
        self.last_ms = time_ms

    def arrivals(self, live_ms: int = 0) -> Arrivals:
        """A file that was fed at once says nothing of the pace to come.

        A young task's is known only if it has been going steadily, for `live_ms`.
        """
        usual = self._usual_ms()
        is_known = self._spent_ms() >= max(_HOUR_MS, _FEWEST_GAPS * usual)
        is_known |= min(live_ms, self._spent_ms()) >= max(_LEAST_LIVE_MS, _LIVE_GAPS * usual)
        return Arrivals(self.last_ms, usual if is_known else None)

    def _spent_ms(self) -> float:
        return sum(each.spent_ms for each in self.gaps.values())

    def _usual_ms(self) -> int:
        left = _USUAL_SHARE * self._spent_ms()
        for size in sorted(self.gaps, reverse=True):
            if (left := left - self.gaps[size].spent_ms) <= 0:
                return self.gaps[size].longest_ms
        return 0
