"""Each Prometheus metric, declared once. docs/metrics.md repeats their help."""

import heapq
from collections.abc import Callable, Iterable
from itertools import islice
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import msgspec

from hedgerow.schema.recent import Arrivals, Recent
from hedgerow_producer.admin.absences import ABSENCES
from hedgerow_producer.admin.status import Status
from hedgerow_producer.jobs import JobCounts
from hedgerow_worker.metrics.scraping import Scrape

EXPERTS_SHOWN = 50
_EXPERT = ("task", "expert")

_Samples: TypeAlias = Iterable[tuple[list[str], float | None]]
_Reader: TypeAlias = Callable[[Scrape], _Samples]


class Definition(NamedTuple):
    """A name that ends in `_total` is a counter's. A sample of None is left out."""

    name: str
    help: str
    read: _Reader
    labels: tuple[str, ...] = ("task",)


def _by_task(read: Callable[[Status], float | None]) -> _Reader:
    return lambda scrape: (([status.task], read(status)) for status in scrape.statuses)


def _of_recent(read: Callable[[Recent], float | None]) -> _Reader:
    return _by_task(lambda status: read(status.recent) if status.recent else None)


def _of_arrivals(name: str, which: Callable[[Recent], Arrivals]) -> tuple[Definition, Definition]:
    def ages(scrape: Scrape) -> _Samples:
        for status in scrape.statuses:
            if status.recent and (last_ms := which(status.recent).last_ms):
                yield [status.task], _age(scrape, last_ms)

    return (
        Definition(f"hedgerow_{name}_age_seconds", f"Time since the last {name}.", ages),
        Definition(
            f"hedgerow_{name}_gap_seconds",
            f"The longest that is usual between {name}s; absent until the pace is known.",
            _of_recent(lambda r: gap_ms / 1000 if (gap_ms := which(r).usual_gap_ms) else None),
        ),
    )


def _largest(values: dict[str, float]) -> list[str]:
    return heapq.nlargest(EXPERTS_SHOWN, values, lambda expert: abs(values[expert]))


def _by_expert(read: Callable[[Status, str], float]) -> _Reader:
    return lambda scrape: (
        ([status.task, expert], read(status, expert))
        for status in scrape.statuses
        for expert in _largest(status.weights)
    )


def _recent_by_expert(read: Callable[[Recent], dict[str, float]]) -> _Reader:
    return lambda scrape: (
        ([status.task, expert], read(status.recent)[expert])
        for status in scrape.statuses
        if status.recent
        for expert in _largest(read(status.recent))
    )


def _of_jobs(read: Callable[[JobCounts], int]) -> _Reader:
    return lambda scrape: [([], read(scrape.jobs))] if scrape.jobs else []


def _absences(scrape: Scrape) -> _Samples:
    for task, findings in scrape.findings.items():
        causes = (each for each in findings if each.kind in ABSENCES)
        absent = (([task, expert, each.kind], 1) for each in causes for expert in each.experts)
        yield from islice(absent, EXPERTS_SHOWN)


def _states(scrape: Scrape) -> _Samples:
    for status in scrape.statuses:
        states = ((name, record.state) for name, record in status.experts.items())
        changed = (([status.task, name, state], 1) for name, state in states if state != "active")
        yield from islice(changed, EXPERTS_SHOWN)


def _bound_terms(scrape: Scrape) -> _Samples:
    for status in scrape.statuses:
        if status.bound_terms:
            for term, size in msgspec.structs.asdict(status.bound_terms).items():
                yield [status.task, term], size


def _rejection_ages(scrape: Scrape) -> _Samples:
    for task, rejections in scrape.rejections.items():
        if rejections:
            yield [task], _age(scrape, max(each.rejected_ms for each in rejections))


def _age(scrape: Scrape, time_ms: int) -> float:
    return max(0, scrape.now_ms - time_ms) / 1000


LATENCY = "hedgerow_latency_seconds", "Time from an entry's arrival in Redis to its commit."
METRICS = (
    Definition(
        "hedgerow_rounds_total",
        "Rounds settled, including any left out or since withdrawn.",
        _by_task(lambda s: s.rounds + s.left_out + s.voided),
    ),
    Definition(
        "hedgerow_rounds_scored",
        "Rounds that the losses are summed over.",
        _by_task(lambda s: s.rounds),
    ),
    Definition(
        "hedgerow_rounds_left_out",
        "Rounds left out of every loss, gain and regret for a suspect outcome.",
        _by_task(lambda s: s.left_out),
    ),
    Definition("hedgerow_loss", "Summed loss of the forecasts.", _by_task(lambda s: s.loss)),
    Definition(
        "hedgerow_mean_loss",
        "Summed loss of the experts' plain average.",
        _by_task(lambda s: s.mean_loss),
    ),
    Definition(
        "hedgerow_regret",
        "The most by which our loss exceeds an expert's, on its rounds.",
        _by_task(lambda s: s.regret),
    ),
    Definition(
        "hedgerow_regret_bound",
        "What theory allows the regret; absent when no bound holds.",
        _by_task(lambda s: s.regret_bound),
    ),
    Definition(
        "hedgerow_regret_bound_term",
        "Each of the terms that the bound is the sum of.",
        _bound_terms,
        ("task", "term"),
    ),
    Definition(
        "hedgerow_regret_margin",
        "The 95% margin of a regret that is estimated, as under bandit feedback.",
        _by_task(lambda s: s.regret_margin),
    ),
    Definition(
        "hedgerow_gain",
        "Share of the plain mean's loss that the forecasts avoid.",
        _by_task(lambda s: s.against_mean.gain if s.against_mean else None),
    ),
    Definition(
        "hedgerow_gain_margin",
        "The 95% margin of that gain; absent while it is too early to tell.",
        _by_task(lambda s: s.against_mean.margin if s.against_mean else None),
    ),
    Definition(
        "hedgerow_scale_free_gain",
        "The gain with every series counting alike; absent with only one.",
        _by_task(lambda s: s.scale_free.gain if s.scale_free else None),
    ),
    Definition(
        "hedgerow_scale_free_gain_margin",
        "The 95% margin of the scale-free gain.",
        _by_task(lambda s: s.scale_free.margin if s.scale_free else None),
    ),
    Definition(
        "hedgerow_interval_coverage",
        "Share of outcomes that fell inside their intervals, or outermost quantiles.",
        _by_task(lambda s: s.coverage),
    ),
    Definition(
        "hedgerow_interval_coverage_asked",
        "The share that was asked for.",
        _by_task(lambda s: s.coverage_asked),
    ),
    Definition(
        "hedgerow_recent_coverage",
        "Share of recent outcomes that fell inside their intervals.",
        _of_recent(lambda r: r.coverage),
    ),
    Definition(
        "hedgerow_recent_gain",
        "The gain over the plain mean in the last 30 steps.",
        _of_recent(lambda r: r.gain),
    ),
    Definition(
        "hedgerow_recent_excess_loss",
        "Our loss in those steps minus the plain mean's, over what the mean usually loses.",
        _of_recent(lambda r: r.excess_loss),
    ),
    Definition(
        "hedgerow_recent_worse_steps",
        "Steps in a row for which the recent gain has been below -0.1.",
        _of_recent(lambda r: r.worse_steps),
    ),
    *_of_arrivals("prediction", attrgetter("predictions")),
    *_of_arrivals("outcome", attrgetter("outcomes")),
    Definition(
        "hedgerow_expert_disagreement",
        "The expert's distance from the others, as a multiple of its usual distance.",
        _recent_by_expert(lambda r: r.disagreement),
        _EXPERT,
    ),
    Definition(
        "hedgerow_expert_repetition",
        "How long the expert has given one value, as a multiple of the longest that is usual.",
        _recent_by_expert(lambda r: r.repetition),
        _EXPERT,
    ),
    Definition(
        "hedgerow_expert_weight",
        "The expert's weight now.",
        _by_expert(lambda s, e: s.weights[e]),
        _EXPERT,
    ),
    Definition(
        "hedgerow_expert_loss",
        "Summed loss of the expert, on its rounds.",
        _by_expert(lambda s, e: s.experts[e].loss),
        _EXPERT,
    ),
    Definition(
        "hedgerow_expert_missed_rounds",
        "Scored rounds in which the expert took no part.",
        _by_expert(lambda s, e: s.rounds - s.experts[e].rounds),
        _EXPERT,
    ),
    Definition(
        "hedgerow_expert_absent",
        "1 for an expert who is silent, late, unusable, rejected or partly absent.",
        _absences,
        (*_EXPERT, "cause"),
    ),
    Definition(
        "hedgerow_expert_state",
        "1 for an expert who is paused, pinned or retired.",
        _states,
        (*_EXPERT, "state"),
    ),
    Definition(
        "hedgerow_open_rounds",
        "Rounds waiting for their outcome.",
        _by_task(lambda s: s.open_rounds),
    ),
    Definition(
        "hedgerow_backlog", "Entries waiting on the events stream.", _by_task(lambda s: s.backlog)
    ),
    Definition(
        "hedgerow_backlog_age_seconds",
        "How long the oldest of them has waited.",
        lambda scrape: (
            ([s.task], s.backlog_age_ms(scrape.now_ms) / 1000) for s in scrape.statuses
        ),
    ),
    Definition(
        "hedgerow_late_total",
        "Prediction events that came after their round closed.",
        _by_task(lambda s: s.late),
    ),
    Definition(
        "hedgerow_unmatched_total",
        "Outcomes that came with no round to settle.",
        _by_task(lambda s: s.unmatched),
    ),
    Definition(
        "hedgerow_rejected_total",
        "Events and entries sent to the rejected stream.",
        _by_task(lambda s: s.rejected),
    ),
    Definition(
        "hedgerow_rejection_age_seconds",
        "Time since the last rejection; absent if there was none in the last day.",
        _rejection_ages,
    ),
    Definition(
        "hedgerow_repeats_total",
        "Events and entries ignored as repeats.",
        _by_task(lambda s: s.repeats),
    ),
    Definition(
        "hedgerow_unusable_total",
        "Predictions that were null, infinite, huge or malformed.",
        _by_task(lambda s: s.unusable),
    ),
    Definition(
        "hedgerow_wild_total",
        "Predictions and outcomes that the rule set aside as wild.",
        _by_task(lambda s: s.wild_predictions + s.wild_outcomes),
    ),
    Definition(
        "hedgerow_expired_total",
        "Open rounds moved out to stay within max_open_rounds.",
        _by_task(lambda s: s.expired),
    ),
    Definition(
        "hedgerow_archived_total",
        "Forecasts that have moved to the archive.",
        _by_task(lambda s: s.archived),
    ),
    Definition(
        "hedgerow_forgotten_total",
        "Forecasts whose detail is gone, for want of an archive.",
        _by_task(lambda s: s.forgotten),
    ),
    Definition(
        "hedgerow_archive_failing",
        "1 while the task cannot write to its archive.",
        _by_task(lambda s: s.archive_error is not None),
    ),
    Definition(
        "hedgerow_lost_entries",
        "Entries that someone removed before they were read.",
        _by_task(lambda s: s.lost),
    ),
    Definition(
        "hedgerow_task_stopped",
        "1 if the task cannot run; status gives the reason.",
        _by_task(lambda s: s.error is not None),
    ),
    Definition(
        "hedgerow_task_unowned",
        "1 for a task that no worker holds; absent otherwise.",
        lambda scrape: (([task], 1) for task in scrape.unowned),
    ),
    Definition(
        "hedgerow_redis_up",
        "1 if the worker could read Redis for this scrape.",
        lambda scrape: [([], scrape.redis_up)],
        (),
    ),
    Definition(
        "hedgerow_redis_refuses_writes",
        "1 if Redis refused a trial write, as it does at maxmemory or with a full disk.",
        lambda scrape: [([], scrape.refuses_writes)],
        (),
    ),
    Definition(
        "hedgerow_jobs_queued", "Jobs waiting for a job worker.", _of_jobs(lambda j: j.queued), ()
    ),
    Definition("hedgerow_jobs_running", "Jobs in hand.", _of_jobs(lambda j: j.running), ()),
    Definition("hedgerow_jobs_failed_total", "Jobs that failed.", _of_jobs(lambda j: j.failed), ()),
    Definition(
        "hedgerow_job_workers", "Job workers that are running.", _of_jobs(lambda j: j.workers), ()
    ),
)
