"""A change, and an expert's state, in words."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from hedgerow.schema.changes import Add, Changed, Pin, Rebuild, Rename, Set
from hedgerow.schema.phrases import counted, first_few
from hedgerow.schema.summary import ExpertSummary, Summary

MARKS_SHOWN = 200
_PAST = {"Pause": "paused", "Resume": "resumed", "Retire": "retired", "Unpin": "unpinned"}


def change_in_words(changed: Changed) -> str:
    match change := changed.change:
        case Pin(expert, weight):
            return f"pinned {expert} at {weight:g}"
        case Rename(expert, to):
            return f"renamed {expert} to {to}"
        case Set(settings):
            return f"set {settings_in_words(settings)}"
        case Rebuild(settings):
            return "rebuilt" + f" with {settings_in_words(settings)}" * bool(settings)
        case Add(experts, matched, _):
            return f"added {first_few(experts) or 'nobody'} to {counted(matched, 'past round')}"
    return f"{_PAST[type(change).__name__]} {change.expert}"


def listed_changes(summary: Summary) -> list[tuple[str, str]]:
    """For a page: when, and what. The newest is first."""
    return [(when_in_words(one), change_in_words(one)) for one in reversed(summary.changes)]


def marks_of(changes: Sequence[Changed]) -> list[tuple[int, str]]:
    """For a chart: after how many rounds the forecasts were altered, and by what."""
    altering = [one for one in changes if one.alters_forecasts and one.rounds]
    return [(one.rounds, change_in_words(one)) for one in altering[-MARKS_SHOWN:]]


def when_in_words(changed: Changed) -> str:
    if not changed.time_ms:
        return f"after {counted(changed.rounds, 'round')}"
    return datetime.fromtimestamp(changed.time_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def state_in_words(record: ExpertSummary) -> str:
    return f"pinned at {record.pinned_weight:g}" if record.state == "pinned" else record.state


def settings_in_words(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={as_typed(value) or 'none'}" for name, value in settings.items())


def as_typed(setting: object) -> str:
    """A setting's value as the command line takes it."""
    if isinstance(setting, dict):
        return ",".join(f"{name}:{value:g}" for name, value in setting.items())
    if isinstance(setting, tuple | list):
        return ",".join(map(str, setting))
    if isinstance(setting, bool | float):
        return str(setting).lower().removesuffix(".0")
    return "" if setting is None else str(setting)
