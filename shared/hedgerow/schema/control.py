"""The calls that change experts and settings, which `Mixture` and the producers share."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, TypeVar

from hedgerow.errors import InputError
from hedgerow.schema.changes import Add, Change, Pause, Pin, Rename, Resume, Retire, Set, Unpin
from hedgerow.schema.events import key_text
from hedgerow.schema.phrases import first_few
from hedgerow.schema.setting_values import plain_options
from hedgerow.schema.settings import Settings

_Done = TypeVar("_Done")
_ROUNDING = 1e-9


class ChangeCalls(Generic[_Done]):
    """docs/control.md says what each does. Making the same change again is harmless."""

    def pause(self, expert: object) -> _Done:
        """Give an expert no weight, and go on scoring it. One that is new starts paused."""
        return self._change(Pause(key_text(expert)))

    def resume(self, expert: object) -> _Done:
        """End an expert's pause or retirement."""
        return self._change(Resume(key_text(expert)))

    def retire(self, expert: object) -> _Done:
        """Give an expert no weight, and no longer report it as missing."""
        return self._change(Retire(key_text(expert)))

    def pin(self, expert: object, weight: float) -> _Done:
        """Give an expert this weight, from 0 to 1. The rule shares the rest among the others."""
        return self._change(Pin(key_text(expert), weight))

    def unpin(self, expert: object) -> _Done:
        """Leave an expert's weight to the rule again."""
        return self._change(Unpin(key_text(expert)))

    def rename(self, expert: object, to: object) -> _Done:
        """Carry an expert's record to a new name. The old name still stands for it."""
        return self._change(Rename(key_text(expert), key_text(to)))

    def set(self, **settings: Any) -> _Done:
        """Change settings that need no relearning, such as `deadline`. None restores a default."""
        given = {name: value for name, value in settings.items() if not isinstance(value, str)}
        return self._change(Set(settings | dict.fromkeys(given) | plain_options(given)))

    def _change(self, change: Change) -> _Done:
        raise NotImplementedError


def check_known(change: Change, experts: Collection[str]) -> None:
    """Raise InputError if it names an expert that the task does not have."""
    if not isinstance(change, Pause | Set) and change.expert not in experts:
        known = f"its experts are {first_few(list(experts))}" if experts else "it has none yet"
        raise InputError(f"the task has no expert {change.expert!r}; {known}")


def check_fits(change: Change, experts: Collection[str], pins: Mapping[str, float]) -> None:
    """Raise InputError if it clashes with another expert's name or pinned weight."""
    if isinstance(change, Rename) and change.to != change.expert and change.to in experts:
        raise InputError(f"the task already has an expert {change.to!r}; choose another name")
    if isinstance(change, Pin):
        others = sum(weight for name, weight in pins.items() if name != change.expert)
        if others + change.weight > 1 + _ROUNDING:
            raise InputError(
                f"other experts are pinned to {others:g} in all, so at most {1 - others:g} is left"
            )


def check_backtest(settings: Settings) -> None:
    if settings.kind == "actions":
        raise InputError("a task of kind actions takes no backtest; a new action joins a choice")


def added_up(parts: Sequence[Add]) -> Add:
    """Of a backtest's pieces."""
    experts = list(dict.fromkeys(name for part in parts for name in part.experts))
    return Add(experts, sum(one.matched for one in parts), sum(one.unmatched for one in parts))


def all_added(parts: Sequence[Add]) -> Add:
    """`added_up`, which raises InputError if no row matched."""
    added = added_up(parts)
    if not added.matched:
        raise InputError(
            f"none of the backtest's {added.unmatched:,} rows has the series, horizon and round of"
            " a forecast that the task has made; they must be spelt the same way"
        )
    return added
