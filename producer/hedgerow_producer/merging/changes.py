"""Merges the partitions' records of changes, which know the same one by its id."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from hedgerow.schema.changes import Add, Changed
from hedgerow.schema.control import added_up


def merge_changes(parts: Iterable[list[Changed]]) -> list[Changed]:
    """Oldest first."""
    same = defaultdict(list)
    for part in parts:
        for changed in part:
            same[changed.id or id(changed), type(changed.change)].append(changed)
    return sorted(map(_merged, same.values()), key=lambda changed: changed.time_ms)


def _merged(same: list[Changed]) -> Changed:
    adds = [one.change for one in same if isinstance(one.change, Add)]
    return msgspec.structs.replace(
        same[0],
        change=added_up(adds) if adds else same[0].change,
        rounds=sum(one.rounds for one in same),
        steps=max(one.steps for one in same),
    )
