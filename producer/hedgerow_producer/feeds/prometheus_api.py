"""Asks Prometheus, or a server with its API, for a range of steps, and takes only whole replies."""

import logging
import re
from collections.abc import Sequence

import msgspec

from hedgerow.errors import HedgerowError
from hedgerow_producer.feeds.http import FetchFailed, Source, one_line

# The engine's remarks on the query itself. Any other warning is a store that gave too little.
_REMARK = re.compile(r"PromQL (info|warning)|\d+ more (\w+ )?annotations omitted")
_log = logging.getLogger("hedgerow")


class Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    histograms: list[msgspec.Raw] = []


class _Data(msgspec.Struct):
    result: list[Series]


class _Reply(msgspec.Struct):
    data: _Data
    warnings: list[str] | None = None
    is_partial: bool = msgspec.field(default=False, name="isPartial")  # From VictoriaMetrics.


class PromApi:
    """A warning that contains one of the `accepted` texts does not make a reply partial."""

    def __init__(self, source: Source, accepted: Sequence[str]) -> None:
        self._source, self._accepted = source, accepted
        self._has_remarked: set[str] = set()

    def ask(self, query: str, steps: range) -> list[Series]:
        span = {"start": str(steps[0]), "end": str(steps[-1]), "step": str(steps.step)}
        body = self._source.fetch("/api/v1/query_range", {"query": query, **span})
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except ValueError as error:
            raise FetchFailed(
                f"{self._source.name}: not a reply from Prometheus: {error}"
            ) from None
        self._check(query, [*(reply.warnings or ()), *["isPartial"] * reply.is_partial])
        if any(series.histograms for series in reply.data.result):
            raise HedgerowError(
                f"{query!r} gives native histograms, not numbers; put it inside"
                " histogram_quantile(0.9, ...), histogram_sum(...) or histogram_count(...)"
            )
        return reply.data.result

    def _check(self, query: str, warnings: list[str]) -> None:
        for warning in warnings:
            if not (_REMARK.match(warning) or any(text in warning for text in self._accepted)):
                raise FetchFailed(
                    f"{self._source.name}: its reply may lack data, so it is not learnt:"
                    f" {one_line(warning)} (if that is harmless, give some of its words to"
                    " --accept-warning)"
                )
        if warnings and query not in self._has_remarked:
            _log.warning("Prometheus says of %r: %s", query, one_line("; ".join(warnings)))
            self._has_remarked.add(query)
