"""Serves the metrics. They are read from Redis at each scrape, so they agree with `status`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from hedgerow.errors import HedgerowError
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import task_and_partition
from hedgerow_worker.metrics.definitions import LATENCY, METRICS, Definition
from hedgerow_worker.metrics.latency import BOUNDS_SECONDS, Latency
from hedgerow_worker.metrics.scraping import Scrape, Scraper
from hedgerow_worker.metrics.server import start_metrics_server
from hedgerow_worker.worker import Worker

DEFAULT_PORT = 9464


class TaskCollector(Collector):
    def __init__(self, client: Client, worker: Worker) -> None:
        self._scraper, self._worker = Scraper(client, worker.leases), worker

    def collect(self) -> Iterator[Metric]:
        scrape = self._scraper.scrape()
        for metric in METRICS:
            yield _family(metric, scrape)
        yield _histogram(self._worker.latencies())


def serve_metrics(client: Client, worker: Worker, host: str, port: int | None) -> int:
    """Serve /metrics in the background. With no port given, try the default and then any."""
    registry = CollectorRegistry()
    registry.register(TaskCollector(client, worker))
    ProcessCollector(registry=registry)
    try:
        return start_metrics_server(DEFAULT_PORT if port is None else port, host, registry)
    except OSError as error:
        if port is None:
            return serve_metrics(client, worker, host, 0)
        raise HedgerowError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None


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
