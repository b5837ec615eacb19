"""What is wrong with a task, if anything, judged from Redis alone so that it needs no worker."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from hedgerow.schema.phrases import counted, duration
from hedgerow.schema.summary import ExpertSummary
from hedgerow.views.wording import PLAIN_MEAN, left_out_words, verdict_on
from hedgerow_producer.admin.latest_rejections import Rejection, latest_rejections
from hedgerow_producer.admin.status import Status
from hedgerow_producer.transport.connection import Client

_BEHIND_MS = 10_000
_FEWEST_MISSED, _MOST_MISSED = 3, 30
_BY_CHANCE = 0.001
_NAMED, _REASONS_SHOWN = 3, 3
ABSENCES = ("silent", "late", "unusable", "rejected")  # Kinds of finding.

# deploy/alerts.yml has the same thresholds.
_LEAST_GAIN, _MOST_EXCESS_LOSS, _MOST_WORSE_STEPS = -0.2, 3, 300
_LEAST_OF_COVERAGE = 0.5
_MOST_DISAGREEMENT, _MOST_REPETITION = 6, 4


class Finding(msgspec.Struct):
    kind: str
    level: Literal["bad", "warn"]
    title: str
    detail: str
    experts: list[str] = []


def check_health(client: Client, status: Status, now_ms: int) -> list[Finding]:
    return findings_of(status, latest_rejections(client, [status], now_ms)[status.task], now_ms)


def findings_of(status: Status, rejected: list[Rejection], now_ms: int) -> list[Finding]:
    """The worst first."""
    return [
        *_of_service(status, status.backlog_age_ms(now_ms)),
        *_of_events(status, rejected),
        *_of_scores(status),
        *_of_recent(status, status.waiting_since_ms or now_ms),
    ]


def redis_time_ms(client: Client) -> int:
    """Entry ids come from Redis's clock, which may differ from this machine's or a browser's."""
    seconds, microseconds = client.time()
    return int(1000 * seconds + microseconds // 1000)


def _of_service(status: Status, waited_ms: int) -> Iterator[Finding]:
    waiting = f"{status.backlog:,} {'entry is' if status.backlog == 1 else 'entries are'} waiting"
    if status.error:
        yield Finding("stopped", "bad", "The task is stopped", status.error)
    elif not status.worker:
        detail = f"{waiting}; start one with “hedgerow worker”"
        what = "all of this task" if any(each.worker for each in status.partitions) else "this task"
        yield Finding("no worker", "bad", f"No worker has {what}", detail)
    elif waited_ms > _BEHIND_MS:
        detail = f"{waiting}, the oldest for {waited_ms / 1000:,.0f} s"
        yield Finding("behind", "warn", "The worker is behind", detail)
    if status.archive_error and not status.error:
        detail = f"{status.archive_error}; the task will stop once history_bytes are waiting"
        yield Finding("archive", "bad", "The archive cannot be written", detail)
    if status.lost:
        detail = f"{status.lost:,} left the events stream before a worker read them"
        yield Finding("lost", "bad", "Entries were lost", detail)


def _of_events(status: Status, rejected: list[Rejection]) -> Iterator[Finding]:
    locked_out: dict[str, str] = {}  # Experts whose latest event was rejected, and why.
    for each in rejected:
        for name in each.experts:
            record = status.experts.get(name)
            if record is None or record.last_seen_ms < each.sent_ms:
                locked_out.setdefault(name, each.reason)
    for reason, names in _by_value(locked_out)[:_REASONS_SHOWN]:
        yield Finding(
            "rejected", "bad", f"Events from {_listed(names)} are rejected", reason, names
        )
    if rejected and not locked_out:
        title = f"{counted(status.rejected, 'event')} rejected"
        yield Finding("rejected", "warn", title, f"the last because {rejected[0].reason}")

    declared = set(status.settings.get("experts", ()))
    absent = {
        name: cause
        for name, record in status.experts.items()
        if name not in locked_out
        and record.state != "retired"
        # An undeclared expert that never predicted, such as a baseline warming up, is not absent.
        and (record.rounds or record.last_seen_ms or name in declared)
        and (cause := _cause_of_absence(record, status.steps))
    }
    for cause, names in _by_value(absent):
        names.sort(key=lambda name: status.experts[name].missed)
        yield _absence(cause, names, status.experts[names[0]])


def _cause_of_absence(record: ExpertSummary, steps: int) -> str | None:
    """An expert that often skips must miss more steps, so that chance is an unlikely cause."""
    usual = min(0.9, record.coverage * steps / max(1, steps - record.missed))
    allowed = math.log(_BY_CHANCE) / math.log1p(-usual) if usual else 0
    if record.missed < min(max(round(allowed), _FEWEST_MISSED), _MOST_MISSED):
        return None
    for cause, count in (("unusable", record.unusable), ("late", record.late)):
        if count >= (record.missed if record.rounds else _FEWEST_MISSED):
            return cause
    newcomer = record.last_seen_ms and not record.rounds
    return None if newcomer else "silent"


def _absence(cause: str, names: list[str], latest: ExpertSummary) -> Finding:
    who, several = _listed(names), len(names) > 1
    if cause == "unusable":
        title, detail = f"Predictions from {who} cannot be used", str(latest.why_unusable)
    elif cause == "late":
        title, detail = f"Predictions from {who} come too late", "their rounds had already closed"
    else:
        title = f"{who} {'have' if several else 'has'} gone silent"
        detail = f"no part in the last {latest.missed:,}{' or more' * several} steps"
        detail = detail if latest.rounds else "declared, but never heard from"
    return Finding(cause, "warn", title, detail, names)


def _of_scores(status: Status) -> Iterator[Finding]:
    if status.against_mean and status.against_mean.verdict == "worse":
        title, _, detail = verdict_on(PLAIN_MEAN, status.against_mean).partition(": ")
        yield Finding("worse", "warn", title.capitalize(), detail + left_out_words(status.left_out))


def _of_recent(status: Status, now_ms: int) -> Iterator[Finding]:
    """`now_ms` is as far as the log has been read, since the events may be in the backlog."""
    recent, asked = status.recent, status.coverage_asked
    if not recent:
        return
    for what, arrivals in (("predictions", recent.predictions), ("outcomes", recent.outcomes)):
        if arrivals.is_overdue(now_ms):
            waited, usual = now_ms - (arrivals.last_ms or 0), arrivals.usual_gap_ms or 0
            detail = f"none for {duration(waited)}, where a usual gap is up to {duration(usual)}"
            yield Finding(f"no {what}", "warn", f"{what.capitalize()} have stopped", detail)
    if names := _above(recent.disagreement, _MOST_DISAGREEMENT):
        title = f"Predictions from {_listed(names)} disagree with the others"
        detail = f"{recent.disagreement[names[0]]:.0f} times as much as usual"
        yield Finding("disagrees", "warn", title, detail, names)
    if names := _above(recent.repetition, _MOST_REPETITION):
        title = f"Predictions from {_listed(names)} are stuck at one value"
        detail = f"for {recent.repetition[names[0]]:.0f} times as long as is usual"
        yield Finding("stuck", "warn", title, detail, names)
    gain = recent.gain or 0.0
    is_sharp = gain < _LEAST_GAIN and (recent.excess_loss or 0.0) > _MOST_EXCESS_LOSS
    if is_sharp or (gain < 0 and recent.worse_steps > _MOST_WORSE_STEPS):
        detail = f"{-gain:.0%} more loss in the last {counted(recent.steps, 'step')}"
        yield Finding("worse lately", "warn", f"Lately worse than {PLAIN_MEAN}", detail)
    if asked and recent.coverage is not None and recent.coverage < _LEAST_OF_COVERAGE * asked:
        detail = f"{recent.coverage:.0%} of recent outcomes fell inside, with {asked:.0%} asked"
        yield Finding("low coverage", "warn", "The intervals are missing their outcomes", detail)


def _above(by_expert: dict[str, float], most: float) -> list[str]:
    """The highest first."""
    names = (name for name, value in by_expert.items() if value > most)
    return sorted(names, key=lambda name: -by_expert[name])


def _by_value(causes: dict[str, str]) -> list[tuple[str, list[str]]]:
    groups = defaultdict(list)
    for name, cause in causes.items():
        groups[cause].append(name)
    return list(groups.items())


def _listed(names: list[str]) -> str:
    shown = [f"“{name[:60]}”" for name in names[:_NAMED]]
    if len(names) > _NAMED:
        shown.append(counted(len(names) - _NAMED, "other"))
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
