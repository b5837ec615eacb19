"""Each alert fires on the metrics of a real incident of its kind, and no other alert does."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import redis
import yaml

from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer.admin.health import check_health, redis_time_ms
from hedgerow_producer.admin.status import read_status, read_statuses
from hedgerow_producer.archive import Archive
from hedgerow_producer.jobs import start_job
from hedgerow_producer.routing import split_entry
from hedgerow_producer.tasks import create_task, list_tasks, task_settings
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.jobs.running import perform
from hedgerow_worker.metrics.exporter import serve_metrics
from hedgerow_worker.worker import Worker
from support.helpers import HEDGEROW, eventually, outcome, predictions, work_until_idle, xadd
from support.promtool import RULES, Recording

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")

DAY = 86400
ERRORS = {"gam": 0.5, "gbm": 1.5, "naive": 2.0}
KINDS = {
    "point": {},
    "probabilities": {"classes": ("up", "down")},
    "quantiles": {"levels": (0.05, 0.5, 0.95)},
    "actions": {"rule": "ewa", "eta": 0.5},
}
# What `status` and the dashboard find when each of these fires.
FINDINGS = {
    "HedgerowExpertDisagrees": "disagrees",
    "HedgerowExpertStuck": "stuck",
    "HedgerowRecentlyWorseThanMean": "worse lately",
    "HedgerowWorseThanMean": "worse",
    "HedgerowCoverageLow": "low coverage",
    "HedgerowPredictionsOverdue": "no predictions",
    "HedgerowOutcomesOverdue": "no outcomes",
}
INCIDENTS = []


class Service:
    """A real Redis and a worker, which works only when told to."""

    def __init__(self, url, folder):
        self.url, self.client, self.folder = url, connect(url), folder
        self.recording, self._rng, self.worker = Recording(), np.random.default_rng(0), None
        self.restart()

    def restart(self, archive=None):
        if self.worker:
            with self.worker.leases.kept_alive():
                pass
        self.worker = Worker(self.client, 600, archive)
        self.worker.leases.renew()
        self.port = serve_metrics(connect(self.url), self.worker, "127.0.0.1", 0)

    def create(self, task, **options):
        create_task(self.client, task, make_settings(**options))

    def work(self):
        work_until_idle(self.worker)

    def scrape(self, minutes=20):
        self.recording.scrape(self.port, minutes)

    def findings(self):
        client, now_ms = self.client, redis_time_ms(self.client)
        statuses = read_statuses(client, list_tasks(client))
        return {(s.task, each.kind) for s in statuses for each in check_health(client, s, now_ms)}

    def play(self, task, rounds, *, gap=DAY, ago=0, at_once=1, series=("",), change=None):
        """Rounds `gap` seconds apart, of which the last was sent `ago`, with a commit for each
        `at_once`. `change` is given the experts' numbers and the truth, and returns others."""
        settings, end_ms = task_settings(self.client, task), redis_time_ms(self.client) - 1000 * ago
        self.worker.rebalance()
        for first in range(0, len(rounds), at_once):
            some = rounds[first : first + at_once]
            events = [e for n in some for s in series for e in self._round(settings, n, s, change)]
            pieces = split_entry("json", json.dumps(events).encode(), settings.partitions)
            for number, payload in pieces.items():
                entry_id = f"{end_ms - 1000 * gap * (rounds[-1] - some[-1])}-*"
                stream = TaskKeys.of_partition(task, number).events
                self.client.xadd(stream, {"json": payload}, entry_id)
            while self.worker.work(0):
                pass

    def _round(self, settings, round, series, change):
        rng, keys = self._rng, {"series": series}
        level = 50 + 10 * np.sin(round / 5)
        said = {name: level + error * rng.normal() for name, error in ERRORS.items()}
        truth = level + 0.5 * rng.normal()
        said, truth = change(said, truth) if change else (said, truth)
        if settings.kind == "actions":
            losses = {name: abs(value - truth) for name, value in said.items()}
            choice = {"type": "choose", "round": round, "actions": list(said), **keys}
            return choice, {"type": "losses", "round": round, "values": losses, **keys}
        if settings.kind == "probabilities":
            said = {
                name: {"up": value / 100, "down": 1 - value / 100} for name, value in said.items()
            }
            truth = "up" if rng.random() < truth / 100 else "down"
        if settings.kind == "quantiles":
            said = {name: {0.05: x - 2, 0.5: x, 0.95: x + 2} for name, x in said.items()}
        events = [predictions(round, said, **keys)] if said else []
        return events + ([outcome(round, truth, **keys)] if truth is not None else [])


def stuck(said, truth):
    return said | {"gam": 0.0}, truth


def incident(*alerts, in_status=True):
    def register(cause):
        INCIDENTS.append(pytest.param(cause, alerts, in_status, id=cause.__name__))
        return cause

    return register


@incident()
def all_is_well(service):
    """The daily ones are scraped just before their next round."""
    for kind, options in KINDS.items():
        service.create(kind, kind=kind, **options)
        service.play(kind, range(50), ago=DAY)
    service.create("split", partitions=2)
    service.play("split", range(50), ago=DAY, series="abcdef")
    service.create("quick")
    service.play("quick", range(4200), gap=1, at_once=60)
    service.create("just_fed")
    service.play("just_fed", range(100), gap=1, ago=DAY, at_once=20)
    service.scrape()
    service.restart()
    service.work()
    service.scrape()


@incident(("HedgerowRecentlyWorseThanMean", "load"), ("HedgerowExpertDisagrees", "load", "gam"))
def the_most_trusted_model_sticks_at_zero(service):
    service.create("load", rule="mlpol")
    service.play("load", range(120), ago=3 * DAY)
    service.restart()
    service.play("load", range(120, 122), change=stuck)
    service.scrape()
    lifetime = read_status(service.client, "load").against_mean
    assert -lifetime.margin < lifetime.gain < -0.4


@incident(
    *(
        (alert, task, "gam")
        for alert in ("HedgerowExpertDisagrees", "HedgerowExpertStuck")
        for task in ("point", "probabilities", "quantiles", "split", "quick")
    ),
    ("HedgerowRecentlyWorseThanMean", "actions"),
)
def a_model_sticks_at_zero_in_every_sort_of_task(service):
    for kind, options in KINDS.items():
        service.create(kind, kind=kind, **options)
        service.play(kind, range(100), ago=40 * DAY, at_once=10)
        if kind != "actions":
            service.play(kind, range(100, 140), at_once=5, change=stuck)
    # Actions have no predictions to compare, so it shows only in the loss.
    service.play("actions", range(100, 101), change=lambda said, y: (said | {"gam": 500}, y))
    service.create("split", partitions=2)
    service.play("split", range(40), ago=10 * DAY, series="abcdef")
    service.play("split", range(40, 50), series="abcdef", change=stuck)
    service.create("quick")
    service.play("quick", range(600), gap=1, ago=1200, at_once=60)
    service.play("quick", range(600, 1800), gap=1, at_once=60, change=stuck)
    service.restart()
    service.work()
    service.scrape()


@incident(("HedgerowExpertStuck", "t", "naive"))
def a_model_sticks_at_a_likely_value(service):
    service.create("t")
    service.play("t", range(60), ago=14 * DAY)
    service.play("t", range(60, 74), change=lambda said, truth: (said | {"naive": 53.0}, truth))
    service.scrape()


def biased(said, truth):
    return said | {"naive": said["naive"] + 9}, truth


def cancelling(said, truth):
    """Errors that the mean cancels, and the median does not."""
    return {"gam": truth + 1, "gbm": truth + 1.1, "naive": truth - 1}, truth


@incident(("HedgerowRecentlyWorseThanMean", "quick"))
def a_quick_task_turns_a_little_worse_than_the_mean(service):
    service.create("quick", rule="median")
    service.play("quick", range(1200), gap=1, ago=420, at_once=60, change=biased)
    service.play("quick", range(1200, 1620), gap=1, at_once=60, change=cancelling)
    service.scrape()


@incident(("HedgerowWorseThanMean", "t"), ("HedgerowRecentlyWorseThanMean", "t"))
def the_rule_has_always_been_worse_than_the_mean(service):
    service.create("t", rule="median")
    service.play("t", range(100), at_once=10, change=cancelling)
    service.scrape()


@incident(("HedgerowCoverageLow", "t"))
def every_model_drifts_from_the_truth(service):
    service.create("t", kind="quantiles", rule="mean", **KINDS["quantiles"])
    service.play("t", range(40), ago=10 * DAY, series="abcdefghij")
    service.play("t", range(40, 50), series="abcdefghij", change=lambda said, y: (said, y + 9))
    service.scrape()


@incident(
    *(
        (f"Hedgerow{what}Overdue", task)
        for what in ("Predictions", "Outcomes")
        for task in ("daily", "actions", "split", "quick")
    )
)
def the_feed_stops(service):
    service.create("daily")
    service.create("actions", kind="actions", **KINDS["actions"])
    service.create("split", partitions=2)
    for task in ("daily", "actions", "split"):
        service.play(task, range(5), ago=DAY * 8 // 5, series="abcdef")
    service.create("quick")
    service.play("quick", range(4200), gap=1, ago=480, at_once=60)
    service.restart()
    service.work()
    service.scrape()


@incident(("HedgerowOutcomesOverdue", "t"))
def outcomes_stop_and_predictions_go_on(service):
    service.create("t")
    service.play("t", range(10), ago=2 * DAY)
    service.play("t", range(10, 12), change=lambda said, _: (said, None))
    service.scrape()


@incident(("HedgerowOutcomesOverdue", "t"), in_status=False)
def no_outcome_follows_those_of_the_first_file(service):
    service.create("t")
    service.work()
    service.scrape(2)
    service.play("t", range(10), ago=6 * DAY, at_once=10)
    service.scrape(5)
    service.play("t", range(10, 16), change=lambda said, _: (said, None))
    service.scrape()


@incident(("HedgerowExpertSilent", "t", "gbm"), ("HedgerowExpertSilent", "t", "naive"))
def two_models_fall_silent(service):
    service.create("t")
    service.play("t", range(20), ago=5 * DAY)
    service.play("t", range(20, 25), change=lambda said, truth: ({"gam": said["gam"]}, truth))
    service.scrape()


@incident(("HedgerowEventsRejected", "t"))
def events_are_rejected_before_the_first_scrape(service):
    service.create("t")
    xadd(service.client, "t", "nonsense")
    service.work()
    service.scrape()


@incident(("HedgerowEntriesLost", "t"))
def entries_are_trimmed_before_the_first_scrape(service):
    service.create("t")
    xadd(service.client, "t", outcome(1, 1))
    service.client.xtrim(TaskKeys.of("t").events, 0, approximate=False)
    service.work()
    service.scrape()


@incident(("HedgerowBacklogGrowing", "t"))
def the_worker_stops_reading(service):
    service.create("t")
    service.play("t", range(5), ago=3 * DAY)
    for days in (2, 1):
        entry_id = f"{redis_time_ms(service.client) - 1000 * days * DAY}-0"
        service.client.xadd(TaskKeys.of("t").events, {"json": json.dumps(outcome(9, 1))}, entry_id)
        service.scrape(5)


@incident(("HedgerowTaskStopped", "t"))
def a_tasks_state_is_deleted(service):
    service.create("t")
    service.play("t", range(3))
    service.client.delete(TaskKeys.of("t").state)
    service.restart()
    service.work()
    service.scrape()


@incident(("HedgerowTaskUnowned", "new"), ("HedgerowTaskUnowned", "split"))
def no_worker_takes_up_a_task_or_a_partition(service):
    service.create("split", partitions=2)
    service.work()
    service.worker.leases.release("split@1")
    service.create("new")
    service.scrape()


@incident(("HedgerowArchiveFailing", "t"))
def the_archive_cannot_be_written(service):
    service.restart(Archive(str(service.folder / "archive")))
    (service.folder / "archive").touch()
    service.create("t")
    service.play("t", range(4))
    eventually(lambda: service.work() or read_status(service.client, "t").archive_error)
    service.scrape()


@incident(("HedgerowJobFailing",))
def a_job_fails_before_the_first_scrape(service):
    service.create("t")
    service.work()
    perform(service.client, start_job(service.client, "compare", {}, task="t").id, "here")
    service.scrape()


@incident(("HedgerowJobsWaiting",))
def a_job_has_no_job_worker(service):
    start_job(service.client, "compare", {}, task="t")
    service.scrape()


@incident(("HedgerowRedisRefusingWrites",))
def redis_reaches_maxmemory(service):
    service.create("t")
    service.play("t", range(3))
    service.scrape()
    service.client.config_set("maxmemory", 1)
    with pytest.raises(redis.OutOfMemoryError):
        xadd(service.client, "t", outcome(1, 1))
    service.work()
    service.scrape()


@incident(("HedgerowRedisUnreachable",))
def redis_hangs(service):
    service.create("t")
    service.play("t", range(3))
    service.scrape()
    service.client.client_pause(20_000)
    service.scrape()


@incident(("HedgerowRedisUnreachable",))
def redis_stops(service):
    service.client.shutdown(nosave=True)
    service.scrape()


@incident(("HedgerowWorkerDown",))
def the_worker_is_killed(service):
    command = [*HEDGEROW, "worker", "--redis", service.url, "--metrics-port=0"]
    with child(command, stderr=subprocess.PIPE) as process:
        ports = (re.search(rb":(\d+)/metrics", line) for line in process.stderr)
        service.port = int(next(filter(None, ports))[1])
        service.scrape()
        process.kill()
        process.wait()
    service.scrape()


@pytest.mark.parametrize(("cause", "alerts", "in_status"), INCIDENTS)
def test_an_incident_fires_only_its_alerts(own_real_url, tmp_path, cause, alerts, in_status):
    cause(service := Service(own_real_url, tmp_path))
    service.recording.assert_fired(tmp_path, alerts)
    if in_status and all(each[0] in FINDINGS for each in alerts):
        assert service.findings() == {(task, FINDINGS[name]) for name, task, *_ in alerts}


def test_every_alert_has_an_incident():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    named = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    assert {alert[0] for each in INCIDENTS for alert in each.values[1]} == named
