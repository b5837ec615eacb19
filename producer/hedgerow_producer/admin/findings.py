"""What health checks report, and how they name experts."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, TypeVar

import msgspec

from hedgerow.schema.phrases import counted

_Value = TypeVar("_Value")
_NAMED = 3


class Finding(msgspec.Struct):
    kind: str
    level: Literal["bad", "warn"]
    title: str
    detail: str
    experts: list[str] = []


def by_value(causes: Mapping[str, _Value]) -> list[tuple[_Value, list[str]]]:
    groups = defaultdict(list)
    for name, cause in causes.items():
        groups[cause].append(name)
    return list(groups.items())


def listed(names: list[str], count: int | None = None) -> str:
    """The first few in quotes. Give the `count` if these are not all."""
    shown, count = [f"“{name[:60]}”" for name in names[:_NAMED]], count or len(names)
    if count > len(shown):
        shown.append(counted(count - len(shown), "other"))
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
