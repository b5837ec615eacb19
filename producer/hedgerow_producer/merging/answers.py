"""Puts a question about a whole task to each of its partitions, and makes one answer of theirs."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import msgspec

from hedgerow.schema import limits
from hedgerow.schema.calibration import added_calibrations
from hedgerow.schema.groups import Groups
from hedgerow.schema.key_names import named_key
from hedgerow.schema.queries import (
    Question,
    RecentNotes,
    ScoresBy,
    SeriesSearch,
    TaskCalibration,
    TaskChanges,
    TaskCurves,
    TaskGroups,
)
from hedgerow_producer.merging.changes import merge_changes
from hedgerow_producer.merging.groups import merge_groups, merge_task_groups

_MATCHES = 50  # As many as one partition gives.


def for_each_partition(question: Question[Any]) -> Question[Any]:
    """A horizon is spread over the partitions, so none of them can tell which are the worst."""
    if isinstance(question, ScoresBy) and question.by == "horizon":
        return ScoresBy(question.by, limits.HORIZONS)
    return question


def merge_answers(question: Question[Any], answers: Sequence[Any]) -> Any:
    match question:
        case ScoresBy():
            return merge_groups(answers, question.limit)
        case RecentNotes():
            return sorted(chain(*answers), key=lambda note: -note.time_ms)[: question.limit]
        case TaskChanges():
            return merge_changes(answers)
        case TaskCalibration():
            return added_calibrations(answers)
        case TaskGroups():
            merged: object = merge_task_groups(_decoded(answers, list[Groups]))
        case SeriesSearch():
            merged = _merge_matches(question.text, _decoded(answers, dict))
        case TaskCurves():
            from hedgerow_producer.merging.curves import merge_curves  # Loads numpy.

            merged = merge_curves(_decoded(answers, dict))
        case _:
            raise TypeError(f"{question} is for one partition")
    return msgspec.Raw(msgspec.json.encode(merged))


def _decoded(answers: Sequence[msgspec.Raw], kind: Any) -> list[Any]:
    return [msgspec.json.decode(answer, type=kind) for answer in answers]


def _merge_matches(text: str, parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    found = list(filter(None, chain(*zip_longest(*(part["found"] for part in parts)))))
    found.sort(key=lambda key: key[0] != named_key(text)[0])
    return {
        "found": found[:_MATCHES],
        "more": len(found) > _MATCHES or any(part["more"] for part in parts),
        "total": sum(part["total"] for part in parts),
    }
