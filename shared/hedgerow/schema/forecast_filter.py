"""Picks out the forecasts of one series, or for a span of rounds."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from hedgerow.errors import InputError
from hedgerow.schema.events import key_text
from hedgerow.schema.forecasts import Forecast

_MONTH, _DAY, _COUNT = map(re.compile, (r"\d{4}-\d\d", r"\d{4}-\d\d-\d\d", r"-?[0-9]{1,30}"))
_INSTANT = timedelta(microseconds=1)


class ForecastFilter:
    """`since` and `until` are the first and last rounds: ISO 8601 times, or whole numbers.

    A month or a date stands for all of it. A time with no offset is read on each round's own clock.
    """

    def __init__(self, series: object = None, since: object = None, until: object = None) -> None:
        self.series = None if series is None else key_text(series)
        self._since = None if since is None else _bound("since", key_text(since))
        self._until = None if until is None else _end(key_text(until))
        self.takes_all = series is since is until is None
        self.unordered = 0  # How many were left out because their rounds are of another sort.

    def __call__(self, forecast: Forecast) -> bool:
        if self.series not in (None, forecast.series):
            return False
        if self._since is None and self._until is None:
            return True
        round = _place(forecast.round)
        if (
            any(type(end) not in (type(None), type(round)) for end in (self._since, self._until))
            or round is None
        ):
            self.unordered += 1
            return False
        return _in_order(self._since, round) and _in_order(round, self._until)


@lru_cache(maxsize=4096)  # Many series share a round.
def _place(round: str) -> datetime | int | None:
    if _COUNT.fullmatch(round):
        return int(round)
    try:
        return datetime.fromisoformat(round + "-01" * bool(_MONTH.fullmatch(round)))
    except ValueError:
        return None


def _bound(name: str, text: str) -> datetime | int:
    if (place := _place(text)) is None:
        raise InputError(
            f"{name} takes a time such as 2024-03-01T06:00, or a whole number, not {text!r}"
        )
    return place


def _end(text: str) -> datetime | int:
    start = _bound("until", text)
    if isinstance(start, int) or start.year == datetime.max.year:
        return start
    if _MONTH.fullmatch(text):
        return (start + timedelta(days=31)).replace(day=1) - _INSTANT
    return start + timedelta(days=1) - _INSTANT if _DAY.fullmatch(text) else start


def _in_order(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return True
    if isinstance(first, datetime) and not (first.tzinfo and second.tzinfo):
        first, second = first.replace(tzinfo=None), second.replace(tzinfo=None)
    return bool(first <= second)
