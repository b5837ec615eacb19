"""What is wrong with a task, if anything, judged from Redis alone so that it needs no worker."""

from collections.abc import Iterator

from hedgerow.schema.phrases import counted, duration
from hedgerow.views.wording import PLAIN_MEAN, left_out_words, verdict_on
from hedgerow_producer.admin.absences import findings_on_experts
from hedgerow_producer.admin.findings import Finding, listed
from hedgerow_producer.admin.latest_rejections import Rejection, latest_rejections
from hedgerow_producer.admin.status import Status
from hedgerow_producer.transport.connection import Client

_BEHIND_MS = 10_000

# deploy/alerts.yml has the same thresholds.
_LEAST_GAIN, _MOST_EXCESS_LOSS, _MOST_WORSE_STEPS = -0.2, 3, 300
_LEAST_OF_COVERAGE = 0.5
_MOST_DISAGREEMENT, _MOST_REPETITION = 6, 4


def check_health(client: Client, status: Status, now_ms: int) -> list[Finding]:
    return findings_of(status, latest_rejections(client, [status], now_ms)[status.task], now_ms)


def findings_of(status: Status, rejected: list[Rejection], now_ms: int) -> list[Finding]:
    """The worst first."""
    return [
        *_of_service(status, status.backlog_age_ms(now_ms)),
        *findings_on_experts(status, rejected, status.waiting_since_ms or now_ms),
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


def _of_scores(status: Status) -> Iterator[Finding]:
    """After a change of rule or expert, what went before is no longer the task's."""
    gain = (since := status.since_change or status).against_mean
    if gain and gain.verdict == "worse":
        title, _, detail = verdict_on(PLAIN_MEAN, gain).partition(": ")
        detail += left_out_words(status.left_out) if since is status else " since the last change"
        yield Finding("worse", "warn", title.capitalize(), detail)


def _of_recent(status: Status, now_ms: int) -> Iterator[Finding]:
    """`now_ms` is as far as the log has been read, since the events may be in the backlog."""
    recent, asked = status.recent, status.coverage_asked
    if not recent:
        return
    for what, arrivals, lacking in (
        ("predictions", recent.predictions, "the last {:,} outcomes had no forecast"),
        ("outcomes", recent.outcomes, "{:,} rounds have been forecast since the last one"),
    ):
        title = f"{what.capitalize()} have stopped"
        if arrivals.lacking:
            yield Finding(f"no {what}", "warn", title, lacking.format(arrivals.lacking))
        elif arrivals.is_overdue(now_ms):
            waited, usual = now_ms - (arrivals.last_ms or 0), arrivals.usual_gap_ms or 0
            detail = f"none for {duration(waited)}, where a usual gap is up to {duration(usual)}"
            yield Finding(f"no {what}", "warn", title, detail)
    if names := _above(recent.disagreement, _MOST_DISAGREEMENT):
        title = f"Predictions from {listed(names)} disagree with the others"
        detail = f"{recent.disagreement[names[0]]:.0f} times as much as usual"
        yield Finding("disagrees", "warn", title, detail, names)
    if names := _above(recent.repetition, _MOST_REPETITION):
        title = f"Predictions from {listed(names)} are stuck at one value"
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
