"""Which experts a task is having to do without now, and why."""

from collections.abc import Iterator

from hedgerow.schema.phrases import counted
from hedgerow.schema.recent import Gap
from hedgerow.schema.summary import ExpertSummary
from hedgerow_producer.admin.findings import Finding, by_value, listed
from hedgerow_producer.admin.latest_rejections import Rejection
from hedgerow_producer.admin.status import Status

ABSENCES = ("silent", "late", "unusable", "rejected", "partly absent")  # Kinds of finding.

_SHOWN = 3  # Reasons, or gaps.
_NEWS_STEPS, _NEWS_MS = 10, 24 * 3600 * 1000
_FEWEST_GONE, _SHARE_GONE = 3, 0.1  # Of the experts, in a task where they come and go.
_HEAVY = 0.1


def findings_on_experts(
    status: Status, rejected: list[Rejection], now_ms: int
) -> Iterator[Finding]:
    """Each expert has at most one. `rejected` is newest first."""
    calm_ms = status.recent.calm_ms if status.recent else 0
    rejected = [each for each in rejected if each.sent_ms >= calm_ms]
    reasons = {name: each for each in reversed(rejected) for name in each.experts}
    locked_out = {
        name: each.reason
        for name, each in reasons.items()
        if name not in status.experts or status.experts[name].last_seen_ms <= each.sent_ms
        if _is_wanted(status, name)
    }
    for reason, names in by_value(locked_out)[:_SHOWN]:
        yield Finding("rejected", "bad", f"Events from {listed(names)} are rejected", reason, names)
    if unnamed := [each for each in rejected if not each.experts]:
        title = f"{counted(status.rejected, 'event')} rejected"
        yield Finding("rejected", "warn", title, f"the last because {unnamed[0].reason}")

    gone = experts_who_left(status, now_ms)
    passing = _passing(status, gone)
    absent = {
        name: record.absence
        for name, record in status.experts.items()
        if record.absence and name not in locked_out and name not in gone
        if record.absence != "silent" or name not in passing
        # An undeclared expert that never predicted, such as a baseline warming up, is not absent.
        if record.rounds or record.last_seen_ms or _is_declared(status, name)
        if _is_wanted(status, name)
    }
    for cause, names in by_value(absent):
        names.sort(key=lambda name: status.experts[name].silent_steps)
        yield _absence(cause, names, status.experts[names[0]])

    gaps = {
        gap.expert: gap
        for gap in reversed(status.recent.gaps if status.recent else [])
        if gap.expert not in locked_out and gap.expert not in passing
        if _matters(status, gap, now_ms)
    }
    for name, gap in sorted(gaps.items(), key=lambda pair: pair[1].steps)[:_SHOWN]:
        yield _gap(status, gap, reasons[name].reason if name in reasons else None)


def experts_who_left(status: Status, now_ms: int) -> set[str]:
    """Those who have been silent for so long that it is no longer news."""
    return {
        name
        for name, record in status.experts.items()
        if record.absence == "silent"
        and not _is_news(status, name, record.silent_steps, record.last_seen_ms, now_ms)
    }


def _is_news(status: Status, name: str, steps: int, since_ms: int, now_ms: int) -> bool:
    """A declared expert's absence always is. Another's is for a day, or for ten usual gaps.

    In a history that was fed at once, only the last ten steps are.
    """
    if _is_declared(status, name) or not (recent := status.recent):
        return True
    lasts_ms = max(_NEWS_MS, _NEWS_STEPS * (recent.outcomes.usual_gap_ms or 0))
    return now_ms - since_ms < lasts_ms and (steps <= _NEWS_STEPS or since_ms > recent.fed_ms)


def _passing(status: Status, gone: set[str]) -> set[str]:
    """Where experts come and go, as in a survey or a hub, those who will hardly be missed."""
    count = sum(_is_wanted(status, name) for name in gone)
    if count < max(_FEWEST_GONE, _SHARE_GONE * len(status.experts)):
        return set()
    light = (name for name, weight in status.weights.items() if abs(weight) < _HEAVY)
    return {name for name in light if not _is_declared(status, name)}


def _is_declared(status: Status, name: str) -> bool:
    return name in status.settings.get("experts", ())


def _is_wanted(status: Status, name: str) -> bool:
    return name not in status.experts or status.experts[name].state != "retired"


def _matters(status: Status, gap: Gap, now_ms: int) -> bool:
    """An undeclared expert may be meant for only some series."""
    record = status.experts.get(gap.expert)
    if not record or record.silent_steps or not _is_wanted(status, gap.expert):
        return False
    if gap.by == "series" and status.recent and status.recent.watched_series == 1:
        return False
    if gap.never:
        return gap.by == "horizon" or _is_declared(status, gap.expert)
    return _is_news(status, gap.expert, gap.steps, gap.left_ms, now_ms)


def _absence(cause: str, names: list[str], latest: ExpertSummary) -> Finding:
    who, several = listed(names), len(names) > 1
    if cause == "unusable":
        title, detail = f"Predictions from {who} cannot be used", str(latest.why_unusable)
    elif cause == "late":
        title, detail = f"Predictions from {who} come too late", "their rounds had already closed"
    else:
        title = f"{who} {'have' if several else 'has'} gone silent"
        detail = f"nothing in the last {latest.silent_steps:,}{' or more' * several} steps"
        if not (latest.last_seen_ms or latest.rounds):
            detail = "declared, but never heard from"
    return Finding(cause, "warn", title, detail, names)


def _gap(status: Status, gap: Gap, reason: str | None) -> Finding:
    who, names, recent = listed([gap.expert]), listed(gap.names, gap.count), status.recent
    verb = "never sends" if gap.never else "has stopped sending"
    if gap.by == "horizon":
        title = f"{who} {verb} horizon{'s' * (gap.count > 1)} {names}"
        detail = "it goes on with the other horizons"
    else:
        assert recent
        title = f"{who} is missing from {gap.count:,} of {recent.watched_series:,} series"
        detail = f"it {verb} {names}" + " (of a sample of the series)" * recent.is_sampled
    detail = f"{detail}; {reason}" if reason else detail
    return Finding("partly absent", "warn", title, detail, [gap.expert])
