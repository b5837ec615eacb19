"""PromQL queries as a table: a series for each set of labels, and a round for each step."""

import json
import logging
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema import limits
from hedgerow.schema.table import Table
from hedgerow.tables import TableFile
from hedgerow_producer.feeds.http import Source, TooLarge, TooSlow
from hedgerow_producer.feeds.prometheus_api import PromApi, Series
from hedgerow_producer.feeds.promql import selectors_in
from hedgerow_producer.feeds.sink import Destination, Sink

_STEPS_AT_ONCE = 500  # Prometheus allows 11,000, but the reply grows with the series too.
_SCRAPE_SECONDS = 10  # How long a sample may take to be stored.
_LATE_SECONDS = 300  # And how long when no series has one, as behind a slow remote write.
_LONGEST_LOOKBACK_SECONDS = 3600  # The default is 300. A longer step cannot see a sample twice.
_SHRINK, _GROW = 4, 1.1  # The window, after one that was too much and after one that was not.
_OUTCOME = ""
_log = logging.getLogger("hedgerow")
_Rows = dict[tuple[float, str], list[float]]  # By time and series: the outcome, then each expert.


class PromQueries:
    """Steps fall on multiples of `step` seconds, so a round's id never depends on the asker."""

    def __init__(
        self,
        source: Source,
        outcome: str,
        experts: Mapping[str, str],
        step: int,
        accepted_warnings: Sequence[str] = (),
    ) -> None:
        self._api, self.step = PromApi(source, accepted_warnings), step
        self._window = float(_STEPS_AT_ONCE)
        self._queries = {_OUTCOME: outcome, **experts}
        self.name = f"{source.name} {step} {outcome}"
        self._accounted_for: set[str] = set()  # PromQueries that gave a series, or were warned of.

    def tables(self, after: int, until: float) -> Iterator[tuple[Table | None, int]]:
        """The steps in that time, some at a time, each lot with the time that it is done up to."""
        last = int(until) // self.step * self.step
        stored = (last - _LATE_SECONDS) // self.step * self.step
        steps = range(after + self.step, last + 1, self.step)
        while steps:
            asked, rows = self._first_rows(steps)
            # Recent steps that are empty are asked for again, by the next call.
            done = max(asked[0] - self.step, min(asked[-1], stored), *(int(at) for at, _ in rows))
            yield self._table(rows), done
            steps = steps[len(asked) :]
        if last > after:
            for query in sorted(set(self._queries.values()) - self._accounted_for):
                _log.warning("the query %r has matched no series so far", query)
                self._accounted_for.add(query)

    def _first_rows(self, steps: range) -> tuple[range, _Rows]:
        """As many of the first steps as the server can give at once, and their rows."""
        while True:
            asked = steps[: int(self._window)]
            try:
                rows = self._rows(asked)
            except (TooLarge, TooSlow) as error:
                if len(asked) > 1:
                    self._window = max(1, len(asked) / _SHRINK)
                    _log.info("%s; asking for fewer steps at once", error)
                    continue
                if isinstance(error, TooSlow):  # That may pass.
                    raise
                raise HedgerowError(
                    f"{error}, even for one step; select fewer series, or use a recording rule"
                ) from None
            self._window = min(_STEPS_AT_ONCE, self._window * _GROW)
            return asked, rows

    def _rows(self, steps: range) -> _Rows:
        rows: _Rows = {}
        repeats: set[tuple[float, str]] = set()
        for column, query in enumerate(self._queries.values()):
            if found := self._api.ask(query, steps):
                self._accounted_for.add(query)
            names = [_series_name(each.metric) for each in found]
            if len(set(names)) < len(names):
                raise InputError(f"{query!r} gives series that differ only in their metric's name")
            for name, series in zip(names, found, strict=True):
                for at, value in series.values:
                    row = rows.setdefault((at, name), [np.nan] * len(self._queries))
                    row[column] = float(value)
            if found and not column and self.step < _LONGEST_LOOKBACK_SECONDS:
                repeats = self._repeats(query, found, steps)
        return {key: row for key, row in rows.items() if key not in repeats}

    def _repeats(self, query: str, found: list[Series], steps: range) -> set[tuple[float, str]]:
        """The steps and series whose value comes only from samples that an earlier step had."""
        labels = {label for series in found for label in series.metric} - {"__name__"}
        old, new = set[tuple[float, str]](), set[tuple[float, str]]()
        for selector in selectors_in(query):
            counts = self._api.ask(selector.new_samples(labels, self.step), steps)
            for series, count in _matched(found, counts):
                name = _series_name(series.metric)
                for at, value in count.values:
                    (new if float(value) else old).add((at, name))
        return old - new

    def _table(self, rows: _Rows) -> Table | None:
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


def _matched(results: list[Series], inputs: list[Series]) -> Iterator[tuple[Series, Series]]:
    """Each result with the input that has most of its labels, and no other."""
    by_labels = {frozenset(series.metric.items()): series for series in inputs}
    shapes = sorted({tuple(sorted(series.metric)) for series in inputs}, key=lambda s: (-len(s), s))
    for result in results:
        keys = (frozenset((n, result.metric.get(n, "")) for n in shape) for shape in shapes)
        if match := next(filter(None, map(by_labels.get, keys)), None):
            yield result, match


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
