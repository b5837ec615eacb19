"""Merges the partitions' recent figures."""

from collections.abc import Sequence

from hedgerow.schema.recent import Arrivals, Recent
from hedgerow_producer.merging.averages import average


def merge_recent(parts: Sequence[Recent]) -> Recent:
    """A partition whose outcomes have stopped, while others' go on, has nothing recent to add."""
    outcomes = _arrivals([part.outcomes for part in parts])
    live = [part for part in parts if not part.outcomes.is_overdue(outcomes.last_ms or 0)]
    return Recent(
        steps=max(part.steps for part in live),
        rounds=sum(part.rounds for part in live),
        loss=sum(part.loss for part in live),
        mean_loss=sum(part.mean_loss for part in live),
        gain=average((part.gain, abs(part.mean_loss)) for part in live),
        excess_loss=average((part.excess_loss, part.rounds) for part in live),
        worse_steps=min((part.worse_steps for part in live if part.rounds), default=0),
        coverage=average((part.coverage, part.rounds) for part in live),
        disagreement=_by_expert([(part.disagreement, part.rounds) for part in live]),
        repetition=_by_expert([(part.repetition, part.rounds) for part in live]),
        predictions=_arrivals([part.predictions for part in parts]),
        outcomes=outcomes,
    )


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
    return Arrivals(last_ms, min(filter(None, gaps), default=None))
