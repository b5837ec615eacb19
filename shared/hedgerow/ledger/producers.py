"""The highest sequence number seen from each producer, which makes retries harmless."""

from collections import OrderedDict

from hedgerow.schema import limits


class Producers:
    """Past the limit, the producer that has been silent longest is forgotten."""

    def __init__(self) -> None:
        self._highest: OrderedDict[str, int] = OrderedDict()
        self._turn = 0
        self._unsaved: dict[str, bytes | None] = {}

    def has_seen(self, producer: str, seq: int) -> bool:
        return seq <= self._highest.get(producer, -1)

    def record(self, producer: str, seq: int) -> None:
        self._highest[producer] = seq
        self._highest.move_to_end(producer)
        self._turn += 1
        self._unsaved[producer] = b"%d %d" % (self._turn, seq)
        if len(self._highest) > limits.PRODUCERS:
            self._unsaved[self._highest.popitem(last=False)[0]] = None

    def changes(self) -> dict[str, bytes | None]:
        """What to write, and as None what to delete, by producer."""
        changes, self._unsaved = self._unsaved, {}
        return changes

    def restore(self, parts: dict[str, bytes]) -> None:
        """Load what `changes` gave."""
        turns = sorted((tuple(map(int, text.split())), name) for name, text in parts.items())
        for (turn, seq), producer in turns:
            self._turn, self._highest[producer] = turn, seq
