"""PromQL queries as a table: a series for each set of labels, and a round for each step."""

import json
import logging
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

import msgspec
import numpy as np

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.table import Table
from hedgerow.tables import TableFile
from hedgerow_producer.feeds.http import FetchFailed, Source
from hedgerow_producer.feeds.sink import Destination, Sink

_STEPS_AT_ONCE = 500  # Prometheus allows 11,000, but the reply grows with the series too.
_SCRAPE_SECONDS = 10  # How long a sample may take to be stored.
_OUTCOME = ""
_log = logging.getLogger("hedgerow")


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    data: _Data


class PromQueries:
    """Steps fall on multiples of `step` seconds, so a round's id never depends on the asker."""

    def __init__(self, source: Source, outcome: str, experts: Mapping[str, str], step: int) -> None:
        self._source, self.step = source, step
        self._queries = {_OUTCOME: outcome, **experts}
        self.name = f"{source.name} {step} {outcome}"
        self._accounted_for: set[str] = set()  # PromQueries that gave a series, or were warned of.

    def tables(self, after: int, until: float) -> Iterator[tuple[Table | None, int]]:
        """The steps in that time, some at a time, each lot with the time of its last step."""
        last = int(until) // self.step * self.step
        for start in range(after + self.step, last + 1, _STEPS_AT_ONCE * self.step):
            end = min(last, start + (_STEPS_AT_ONCE - 1) * self.step)
            yield self._table(start, end), end
        if last > after:
            for query in sorted(set(self._queries.values()) - self._accounted_for):
                _log.warning("the query %r has matched no series so far", query)
                self._accounted_for.add(query)

    def _table(self, start: int, end: int) -> Table | None:
        rows: dict[tuple[float, str], list[float]] = {}
        for column, query in enumerate(self._queries.values()):
            if found := self._ask(query, start, end):
                self._accounted_for.add(query)
            names = [_series_name(each.metric) for each in found]
            if len(set(names)) < len(names):
                raise InputError(f"{query!r} gives series that differ only in their metric's name")
            for name, series in zip(names, found, strict=True):
                for at, value in series.values:
                    row = rows.setdefault((at, name), [np.nan] * len(self._queries))
                    row[column] = float(value)
        if not rows:
            return None
        keys = sorted(rows)
        values = np.array([rows[key] for key in keys])
        outcomes = np.where(np.abs(values[:, 0]) <= limits.MAGNITUDE, values[:, 0], np.nan)
        rounds = {at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}" for at, _ in keys}
        return Table(
            list(self._queries)[1:],
            [rounds[at] for at, _ in keys],
            values[:, 1:],
            outcomes,
            [name for _, name in keys],
        )

    def _ask(self, query: str, start: int, end: int) -> list[_Series]:
        span = {"start": str(start), "end": str(end), "step": str(self.step)}
        body = self._source.fetch("/api/v1/query_range", {"query": query, **span})
        try:
            return msgspec.json.decode(body, type=_Reply).data.result
        except ValueError as error:
            raise FetchFailed(
                f"{self._source.name}: not a reply from Prometheus: {error}"
            ) from None


class PromFeed:
    """The steps since `since` seconds ago, or since an earlier feed of the same queries stopped."""

    def __init__(self, to: Destination, queries: PromQueries, since: float) -> None:
        self._queries, self._sink = queries, Sink(to, queries.name, int)
        self._start = int(time.time() - since) // queries.step * queries.step

    def poll(self) -> Iterator[TableFile]:
        after, step = self._sink.position or self._start, self._queries.step
        for table, end in self._queries.tables(after, time.time() - min(step, _SCRAPE_SECONDS)):
            if sent := self._sink.send(end, table):
                yield TableFile(sent, ("round", "series"), np.empty(0, np.int64), [])

    def finish(self) -> None:
        self._sink.finish()


def named_queries(pairs: Iterable[str]) -> dict[str, str]:
    queries = {}
    for pair in pairs:
        if not (found := re.fullmatch(r"\s*([\w.-]+)\s*=(?!=)(.*\S.*)", pair, re.DOTALL)):
            raise InputError(f"--promql-expert takes NAME=QUERY, not {pair!r}")
        if found[1] in queries:
            raise InputError(f"the expert {found[1]!r} is given twice")
        queries[found[1]] = found[2]
    return queries


def _series_name(labels: dict[str, str]) -> str:
    """As PromQL would select it. A name that is too long ends in a checksum instead."""
    name = ",".join(
        f"{label}={json.dumps(value, ensure_ascii=False)}"
        for label, value in sorted(labels.items())
        if label != "__name__"
    )
    if len(name) <= limits.NAME_CHARACTERS:
        return name
    return f"{name[: limits.NAME_CHARACTERS - 9]}~{zlib.crc32(name.encode()):08x}"
