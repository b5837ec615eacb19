"""Merges scores by series or by horizon."""

import math
from collections import defaultdict
from collections.abc import Sequence

from hedgerow.schema.groups import GROUPS_SHOWN, Group, Groups
from hedgerow_producer.merging.averages import average, total
from hedgerow_producer.merging.summaries import with_counts_added


def merge_groups(parts: Sequence[Groups], limit: int) -> Groups:
    """Each part must list its `limit` worst series, or else all its horizons."""
    by_name = defaultdict(list)
    for group in (group for part in parts for group in part.groups):
        by_name[group.name].append(group)
    whole, groups = with_counts_added(parts), list(map(_group, by_name.values()))
    whole.groups = (sorted(groups, key=_badness) if len(parts) > 1 else groups)[:limit]
    if whole.by == "horizon" and len(parts) > 1:
        whole.total = len(groups)
    return whole


def merge_task_groups(parts: Sequence[list[Groups]]) -> list[Groups]:
    """What a task's page shows. A partition that gave none had too many series to go through."""
    both = (merge_groups(same, GROUPS_SHOWN) for same in zip(*parts, strict=False))
    return [groups for groups in both if groups.total > 1]


def _group(parts: Sequence[Group]) -> Group:
    if len(parts) == 1:
        return parts[0]
    whole = with_counts_added(parts)
    whole.loss = sum(part.loss for part in parts)
    whole.mean_loss = mean_loss = total(part.mean_loss for part in parts)
    whole.gain = (mean_loss - whole.loss) / abs(mean_loss) if mean_loss else None
    whole.bias = average((part.bias, part.rounds) for part in parts)
    whole.coverage = average((part.coverage, part.rounds) for part in parts)
    return whole


def _badness(group: Group) -> tuple[bool, float, float]:
    """Where the mean lost nothing, any loss is the worst there is."""
    unbounded = -math.inf if group.loss > 0 else 0.0
    gain = unbounded if group.gain is None else group.gain
    return not group.rounds, gain, (group.mean_loss or 0.0) - group.loss
