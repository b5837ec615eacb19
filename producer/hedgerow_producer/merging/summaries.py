"""Merges summaries. Sums and gains are exact; docs/partitions.md says what is estimated."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

import msgspec

from hedgerow.schema.summary import (
    CHANGES_SHOWN,
    BoundTerms,
    ExpertSummary,
    Gain,
    Notice,
    SinceChange,
    Summary,
    named_horizons,
    rank_estimates,
    set_regret,
)
from hedgerow_producer.merging.averages import average
from hedgerow_producer.merging.changes import merge_changes
from hedgerow_producer.merging.recent import merge_recent

_Summary = TypeVar("_Summary", bound=Summary)
_Struct = TypeVar("_Struct", bound=msgspec.Struct)

# As in `hedgerow.learning`, which a reader of status must not load.
_NEGLIGIBLE, _REGULAR, _NOTICES_OF_A_KIND = 0.001, 0.25, 3
_MOST_UNJUDGED = 0.05  # The share of the rival's loss that may be in partitions too young to judge.


def merge_summaries(parts: Sequence[_Summary]) -> _Summary:
    """Every count is added up, a subclass's too. Its other fields are the first part's."""
    if len(parts) == 1:
        return parts[0]
    whole, scored = with_counts_added(parts), [part for part in parts if part.rounds]
    whole.steps = max(part.steps for part in parts)
    whole.loss = sum(part.loss for part in parts)
    whole.mean_loss = sum(part.mean_loss for part in parts)
    whole.coverage = average((part.coverage, part.rounds) for part in parts)
    whole.correction = average((part.correction, part.rounds) for part in parts) or 0.0
    whole.experts = _experts(parts, whole.rounds)
    whole.weights, whole.present_weights = _weights(parts, whole.experts, now=False), {}
    if any(part.present_weights for part in parts):
        whole.present_weights = _weights(parts, whole.experts, now=True)
    whole.horizons = named_horizons(name for part in parts for name in part.horizons)
    whole.notices = _notices(parts)
    whole.changes = merge_changes(part.changes for part in parts)[-CHANGES_SHOWN:]
    if recent := [part.recent for part in parts if part.recent]:
        whole.recent = merge_recent(recent)
    # An idle partition has none of these.
    for name in ("archive_error", "coverage_asked", "labels", "estimated"):
        given = (getattr(part, name) for part in parts)
        setattr(whole, name, next(filter(None, given), getattr(whole, name)))
    if scored:
        _judge(whole, scored)
    return whole


def with_counts_added(parts: Sequence[_Struct]) -> _Struct:
    """A copy of the first, in which each field that is declared an `int` is the sum of all."""
    counts = _count_names(type(parts[0]))
    sums = {name: sum(getattr(part, name) for part in parts) for name in counts}
    return msgspec.structs.replace(parts[0], **sums)


def merge_gains(parts: Sequence[tuple[Gain | None, float, float]]) -> Gain | None:
    """From each partition's gain, and the two losses that it compares: ours and the rival's."""
    return _pooled([(gain, rival - ours, _size(gain, ours, rival)) for gain, ours, rival in parts])


def merge_scale_free(parts: Sequence[tuple[Gain | None, int]]) -> Gain | None:
    """From each partition's gain and rounds. A round's two scaled losses add up to one."""
    sized = [(gain, rounds / max(1.0, 2 - gain.gain)) for gain, rounds in parts if gain]
    return _pooled([(gain, gain.gain * size, size) for gain, size in sized])


@cache
def _count_names(kind: type[msgspec.Struct]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(kind) if field.type is int]


def _judge(whole: Summary, scored: Sequence[Summary]) -> None:
    whole.against_mean = merge_gains([(p.against_mean, p.loss, p.mean_loss) for p in scored])
    whole.since_change = _since_change(scored, whole)
    whole.scale_free = scored[0].scale_free
    # A partition with one series has no scale to be free of, and estimates are not by series.
    if len(scored) > 1 and not whole.estimated:
        gains = [(part.scale_free or part.against_mean, part.rounds) for part in scored]
        whole.scale_free = merge_scale_free(gains)
    if whole.estimated:
        rank_estimates(whole.experts.values())
    set_regret(whole)
    unbounded = [part.no_bound_because for part in scored if part.bound_terms is None]
    whole.no_bound_because = unbounded[0] if unbounded else None
    terms = [msgspec.structs.astuple(part.bound_terms) for part in scored if part.bound_terms]
    whole.bound_terms = None if unbounded else BoundTerms(*map(sum, zip(*terms, strict=True)))
    whole.regret_bound = whole.bound_terms.total if whole.bound_terms else None
    best = next((name for name, one in whole.experts.items() if one.rank == 1), None)
    records = [(part, part.experts[best]) for part in scored if best in part.experts]
    whole.best_expert, whole.against_best = (
        best,
        _pooled([_against(part, record) for part, record in records if record.rounds]),
    )


def _since_change(scored: Sequence[Summary], whole: Summary) -> SinceChange | None:
    """A partition that had no rounds before the change has had all of them since."""
    if not (changes := [part.since_change.changed for part in scored if part.since_change]):
        return None
    last = max(changes, key=lambda changed: changed.time_ms)
    same = [one for one in changes if one.id == last.id]
    parts = [part.since_change or part for part in scored]
    rounds, loss = sum(one.rounds for one in parts), sum(one.loss for one in parts)
    [changed, *_] = merge_changes([same])
    if whole.estimated:
        return SinceChange(changed, rounds, loss, None, None)
    gains = [(one.against_mean, one.loss, one.mean_loss or 0.0) for one in parts]
    return SinceChange(changed, rounds, loss, sum(each for *_, each in gains), merge_gains(gains))


def _against(part: Summary, record: ExpertSummary) -> tuple[Gain | None, float, float]:
    """A partition has a margin only against its own best expert, so another's is widened."""
    own = part.against_best
    size = _size(own if record.rank == 1 else None, record.loss + record.regret, record.loss)
    if own and own.margin is not None and size:
        own = Gain(own.gain, own.margin + abs(-record.regret / size - own.gain), own.verdict)
    return own, -record.regret, size


def _size(gain: Gain | None, ours: float, rival: float) -> float:
    """What the gain is a share of, which is more than the rival's sum if losses have both signs."""
    return (rival - ours) / gain.gain if gain and abs(gain.gain) > 1e-6 else abs(rival)


def _pooled(parts: Sequence[tuple[Gain | None, float, float]]) -> Gain | None:
    """From each one's gain, loss avoided and rival's size.

    Margins are averaged, not added in squares, since series in different partitions move together.
    """
    if (total := sum(size for *_, size in parts)) <= 0:
        return None
    gain, margin, unjudged = sum(saved for _, saved, _ in parts) / total, 0.0, 0.0
    for own, saved, size in parts:
        if own and own.margin is not None:
            margin += own.margin * size / total
        else:
            margin, unjudged = margin + abs(saved) / total, unjudged + size / total
    if unjudged > _MOST_UNJUDGED:
        return Gain(gain, None, "too early")
    if abs(gain) <= max(margin, _NEGLIGIBLE):
        return Gain(gain, margin, "no better")
    return Gain(gain, margin, "better" if gain > 0 else "worse")


def _experts(parts: Sequence[Summary], rounds: int) -> dict[str, ExpertSummary]:
    by_name = defaultdict(list)
    for part in parts:
        for name, record in part.experts.items():
            by_name[name].append(record)
    records = {name: _expert(own, rounds) for name, own in by_name.items()}
    least = max(1, _REGULAR * max((one.rounds for one in records.values()), default=0))
    ranked = [one for one in records.values() if one.rounds]
    ranked.sort(key=lambda one: (one.rounds < least, one.relative_loss or 0.0))
    for rank, record in enumerate(ranked, 1):
        record.rank = rank
    return records


def _expert(records: Sequence[ExpertSummary], rounds: int) -> ExpertSummary:
    whole, scored = with_counts_added(records), [one for one in records if one.rounds]
    whole.loss = sum(one.loss for one in records)
    whole.regret = sum(one.regret for one in records)
    margins = [one.loss_margin for one in scored if one.loss_margin is not None]
    whole.loss_margin = sum(margins) if scored and len(margins) == len(scored) else None
    whole.coverage, whole.rank = whole.rounds / max(1, rounds), None
    whole.why_unusable = next((one.why_unusable for one in records if one.why_unusable), None)
    whole.last_seen_ms = max(one.last_seen_ms for one in records)
    nearest = min(scored or records, key=lambda one: (bool(one.absence), one.silent_steps))
    whole.absence, whole.silent_steps = nearest.absence, nearest.silent_steps
    whole.missed = min(one.missed for one in scored or records)
    # Each is weighted by the loss that it is relative to, where that can be worked out.
    if all(one.loss > 0 and (one.relative_loss or 0) > 0 for one in scored):
        weights = [one.loss / (one.relative_loss or 1) for one in scored]
    else:
        weights = [one.rounds for one in scored]
    whole.relative_loss = average(zip((one.relative_loss for one in scored), weights, strict=True))
    return whole


def _weights(parts: Sequence[Summary], experts: Iterable[str], *, now: bool) -> dict[str, float]:
    """A partition counts by its rounds a step, which is about its number of series and horizons."""
    sized = [(part, part.rounds / max(1, part.steps)) for part in parts if part.rounds]
    sized = sized or [(part, 1.0) for part in parts if part.weights]
    given = [(part.weights_now if now else part.weights, size) for part, size in sized]
    return {
        name: average((weights.get(name, 0.0), size) for weights, size in given) or 0.0
        for name in experts
    }


def _notices(parts: Sequence[Summary]) -> list[Notice]:
    by_kind = defaultdict(list)
    for notice in (notice for part in parts for notice in part.notices):
        by_kind[notice.kind].append(notice)
    return [notice for some in by_kind.values() for notice in some[-_NOTICES_OF_A_KIND:]]
