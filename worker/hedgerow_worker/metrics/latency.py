"""A histogram of the time from an entry's arrival in Redis to its commit."""

from bisect import bisect_left

BOUNDS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0)


class Latency:
    """Costs the same for a batch of a thousand entries as for one."""

    def __init__(self) -> None:
        # Replaced whole, so that a scrape never sees half an update.
        self.totals: tuple[list[int], float] = [0] * (len(BOUNDS_SECONDS) + 1), 0.0

    def observe(self, now_ms: float, arrivals_ms: list[int]) -> None:
        """The arrivals are in order."""
        within, seconds = self.totals
        count = len(arrivals_ms)
        added = [
            count - bisect_left(arrivals_ms, now_ms - 1000 * bound) for bound in BOUNDS_SECONDS
        ]
        waited = max(0.0, now_ms * count - sum(arrivals_ms)) / 1000
        self.totals = (
            [a + b for a, b in zip(within, [*added, count], strict=True)],
            seconds + waited,
        )
