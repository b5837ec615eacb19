"""Merges the partitions' recent figures."""

from collections.abc import Sequence

from hedgerow.schema.recent import Arrivals, Gap, Recent
from hedgerow_producer.merging.averages import average, total


def merge_recent(parts: Sequence[Recent]) -> Recent:
    """A partition whose outcomes have stopped, while others' go on, has nothing recent to add."""
    outcomes = _arrivals([part.outcomes for part in parts])
    live = [part for part in parts if not part.outcomes.is_overdue(outcomes.last_ms or 0)]
    return Recent(
        steps=max(part.steps for part in live),
        rounds=sum(part.rounds for part in live),
        loss=sum(part.loss for part in live),
        mean_loss=total(part.mean_loss for part in live),
        gain=average((part.gain, abs(part.mean_loss or 0.0)) for part in live),
        excess_loss=average((part.excess_loss, part.rounds) for part in live),
        worse_steps=min((part.worse_steps for part in live if part.rounds), default=0),
        coverage=average((part.coverage, part.rounds) for part in live),
        disagreement=_by_expert([(part.disagreement, part.rounds) for part in live]),
        repetition=_by_expert([(part.repetition, part.rounds) for part in live]),
        predictions=_arrivals([part.predictions for part in parts]),
        outcomes=outcomes,
        gaps=_gaps(live),
        watched_series=sum(part.watched_series for part in live),
        is_sampled=any(part.is_sampled for part in live),
        calm_ms=max(part.calm_ms for part in live),
        fed_ms=max(part.fed_ms for part in live),
    )


def _gaps(parts: Sequence[Recent]) -> list[Gap]:
    """A series is in one partition, and a horizon in all of them."""
    merged: dict[object, Gap] = {}
    for gap in (gap for part in parts for gap in part.gaps):
        if other := merged.get(key := (gap.expert, gap.never, gap.by)):
            count = other.count + gap.count if gap.by == "series" else max(other.count, gap.count)
            steps, left_ms = min(gap.steps, other.steps), max(gap.left_ms, other.left_ms)
            names = list(dict.fromkeys(other.names + gap.names))
            merged[key] = Gap(*key, names, count, steps, left_ms)
        else:
            merged[key] = gap
    return list(merged.values())


def _by_expert(parts: Sequence[tuple[dict[str, float], int]]) -> dict[str, float]:
    names = dict.fromkeys(name for values, _ in parts for name in values)
    return {
        name: average((values.get(name), rounds) for values, rounds in parts) or 0.0
        for name in names
    }


def _arrivals(parts: Sequence[Arrivals]) -> Arrivals:
    """The pace is that of the quickest partition that has not fallen silent."""
    last_ms = max((part.last_ms for part in parts if part.last_ms), default=None)
    gaps = (part.usual_gap_ms for part in parts if not part.is_overdue(last_ms or 0))
    usual = min(filter(None, gaps), default=None)
    return Arrivals(last_ms, usual, sum(part.lacking for part in parts))
