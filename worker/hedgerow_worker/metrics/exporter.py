"""Serves the metrics. They are read from Redis at each scrape, so they agree with `status`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import redis
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from hedgerow.errors import HedgerowError
from hedgerow_producer.admin.health import backlog_age_ms, check_health, redis_time_ms
from hedgerow_producer.admin.status import is_wrong_type, live_workers, read_statuses
from hedgerow_producer.jobs import JobCounts, job_counts
from hedgerow_producer.tasks import list_partitions
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys, is_task_name, task_and_partition
from hedgerow_worker.metrics.definitions import LATENCY, METRICS, Definition, Scrape
from hedgerow_worker.metrics.latency import BOUNDS_SECONDS, Latency
from hedgerow_worker.worker import Worker

DEFAULT_PORT = 9464


class TaskCollector(Collector):
    """Reports the tasks whose partition 0 this worker holds, so that each is reported once."""

    def __init__(self, client: Client, worker: Worker) -> None:
        self._client, self._worker = client, worker

    def collect(self) -> Iterator[Metric]:
        try:
            scrape = self._scrape()
        except (redis.RedisError, HedgerowError):
            scrape = Scrape()
        for metric in METRICS:
            yield _family(metric, scrape)
        yield _histogram(self._worker.latencies())

    def _scrape(self) -> Scrape:
        client, held = self._client, list(self._worker.leases.held)
        statuses, now_ms = read_statuses(client, filter(is_task_name, held)), redis_time_ms(client)
        return Scrape(
            True,
            statuses,
            {status.task: check_health(client, status, now_ms) for status in statuses},
            {status.task: backlog_age_ms(client, status, now_ms) for status in statuses},
            _unowned(client, list(set(list_partitions(client)).difference(held))),
            _job_counts(client),
        )


def serve_metrics(client: Client, worker: Worker, host: str, port: int | None) -> int:
    """Serve /metrics in the background. With no port given, try the default and then any."""
    registry = CollectorRegistry()
    registry.register(TaskCollector(client, worker))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(DEFAULT_PORT if port is None else port, host, registry)
    except OSError as error:
        if port is None:
            return serve_metrics(client, worker, host, 0)
        raise HedgerowError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    return server.server_port


def _unowned(client: Client, partitions: list[str]) -> list[str]:
    alive = {name.encode() for name in live_workers(client)}
    leases = client.pipeline(transaction=False)
    for name in partitions:
        leases.get(TaskKeys.of(name).lease)
    replies = leases.execute(raise_on_error=False)
    for each in replies:
        if isinstance(each, Exception) and not is_wrong_type(each):
            raise each
    holders = zip(partitions, replies, strict=True)
    return sorted({task_and_partition(name)[0] for name, held in holders if held not in alive})


def _job_counts(client: Client) -> JobCounts | None:
    """Jobs may have a Redis of their own, whose outage must not hide the tasks."""
    try:
        return job_counts(client)
    except (redis.RedisError, HedgerowError):
        return None


def _family(metric: Definition, scrape: Scrape) -> Metric:
    kind = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.labels)
    for labels, value in metric.read(scrape):
        if value is not None:
            family.add_metric(labels, value)
    return family


def _histogram(latencies: Mapping[str, Latency]) -> Metric:
    family = HistogramMetricFamily(*LATENCY, labels=["task"])
    by_task = defaultdict(list)
    for name, latency in latencies.items():
        by_task[task_and_partition(name)[0]].append(latency.totals)
    for task, totals in by_task.items():
        within = map(sum, zip(*(counts for counts, _ in totals), strict=True))
        seconds = sum(waited for _, waited in totals)
        bounds = [*map(str, BOUNDS_SECONDS), "+Inf"]
        family.add_metric([task], list(zip(bounds, within, strict=True)), seconds)
    return family
