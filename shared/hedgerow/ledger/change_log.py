"""The changes that have been made to a task, and how they leave each expert."""

from collections.abc import Iterator, Mapping

import msgspec

from hedgerow.schema.changes import (
    Add,
    Changed,
    Pause,
    Pin,
    Rename,
    Renamed,
    Resume,
    Retire,
    State,
    Unpin,
)
from hedgerow.schema.control import added_up

_Stored = tuple[int, Changed]  # With the history's length at the time.


class ChangeLog:
    """Experts go by name here, so a state outlasts its expert's column."""

    def __init__(self, renames: list[Renamed]) -> None:
        self._renames = renames  # Those of `Sealed`, which this keeps up to date.
        self._stored: list[_Stored] = []
        self._unsaved: set[int] = set()
        self._states: dict[str, State] = {}
        self._names: dict[str, str] = {}  # Today's, for each that has been given up.
        self.pins: dict[str, float] | None = None  # For `Learners`.

    @property
    def retired(self) -> set[str]:
        return {name for name, state in self._states.items() if state == "retired"}

    @property
    def unweighted(self) -> set[str]:
        """The experts who are paused, retired or pinned at 0."""
        return {name for name, pin in (self.pins or {}).items() if not pin}

    def last(self, count: int | None = None) -> list[Changed]:
        """Oldest first."""
        return [changed for _, changed in self._stored[-(count or 0) :]]

    def altering(self) -> Iterator[_Stored]:
        """Those that alter the forecasts, newest first."""
        return (stored for stored in reversed(self._stored) if stored[1].alters_forecasts)

    def state_of(self, expert: str) -> State:
        return self._states.get(expert, "active")

    def name_of(self, expert: str) -> str:
        return self._names.get(expert, expert)

    def add(self, changed: Changed, position: int) -> None:
        """The pieces of one backtest are one change."""
        number = len(self._stored)
        if isinstance(new := changed.change, Add) and changed.id:
            for earlier, (_, other) in enumerate(self._stored):
                if other.id == changed.id and isinstance(old := other.change, Add):
                    other.change, number = added_up([old, new]), earlier
        self._unsaved.add(number)
        if number == len(self._stored):
            self._take(position, changed)

    def changes(self) -> dict[int, bytes]:
        unsaved, self._unsaved = self._unsaved, set()
        return {number: msgspec.msgpack.encode(self._stored[number]) for number in unsaved}

    def restore(self, parts: Mapping[int, bytes]) -> None:
        for number in sorted(parts):
            self._take(*msgspec.msgpack.decode(parts[number], type=_Stored))

    def use_roles(self) -> dict[str, float]:
        self.pins = self.pins or {}
        return self.pins

    def _take(self, position: int, changed: Changed) -> None:
        self._stored.append((position, changed))
        match changed.change:
            case Pause(name):
                self._states[name], self.use_roles()[name] = "paused", 0.0
            case Retire(name):
                self._states[name], self.use_roles()[name] = "retired", 0.0
            case Pin(name, weight):
                self._states[name], self.use_roles()[name] = "pinned", weight
            case Resume(name) | Unpin(name):
                del self._states[name], self.use_roles()[name]
            case Add(_, matched) if matched:
                self.use_roles()
            case Rename(old, new):
                self._renames.append(Renamed(position, old, new))
                self._rename(old, new)

    def _rename(self, old: str, new: str) -> None:
        names = {name: new if now == old else now for name, now in self._names.items()}
        self._names = {name: now for name, now in (names | {old: new}).items() if name != new}
        if self.pins:
            for states in (self._states, self.pins):
                states.pop(new, None)
            if old in self._states:
                self._states[new], self.pins[new] = self._states.pop(old), self.pins.pop(old)
