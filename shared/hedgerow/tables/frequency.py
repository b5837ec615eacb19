"""Infers a series' frequency from its round ids: the step, the next id, and the season lengths."""

import re
from calendar import monthrange
from collections import Counter
from collections.abc import Sequence
from datetime import MAXYEAR, datetime, timedelta
from itertools import groupby, islice, pairwise
from typing import Literal, NamedTuple

import polars as pl

from hedgerow.tables.parse.dates import iso_seconds

SAMPLED = 12  # How many ids it takes to tell a frequency.
HOUR = 3600 * 10**6  # Times are in microseconds.
DAY, WEEK = 24 * HOUR, 168 * HOUR
_TICK = timedelta(microseconds=1)
_USUAL_SEASONS = (7, 12, 24)  # For ids that are not dates. A wrong one merely earns no weight.
_LONGEST_SEASON = 2016  # A week of five minutes.
_OFFSET = r"[+-][01][0-9]:[0-5][0-9]"
_TIME = r"[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
_ISO = re.compile(rf"^([0-9]{{4}}-[0-9]{{2}}(-[0-9]{{2}}({_TIME})?)?)(Z|{_OFFSET})?$")
_COUNTER = re.compile(r"[0-9]{1,18}")
_PACKED_DATE = re.compile(r"(19|20)\d\d[0-5]\d(\d\d){0,4}")  # 202501 follows 202412, with no gap.


class Frequency(NamedTuple):
    """Rounds are `step` units apart. Where the ids do not say how far apart, the unit is a row."""

    unit: Literal["row", "counter", "microsecond", "weekday", "month"]
    step: int
    seasons: tuple[int, ...]


def moment_of(round: str) -> datetime | None:
    """The time that an ISO 8601 id names, ignoring its time zone."""
    if not (found := _ISO.match(round)):
        return None
    try:
        return datetime.fromisoformat(found[1] if found[2] else f"{found[1]}-01")
    except ValueError:
        return None


def instant_of(round: str) -> datetime | None:
    """The same with its time zone, which is UTC for an id that names none."""
    if not (moment := moment_of(round)):
        return None
    zone = round[-6:] if re.fullmatch(_OFFSET, round[-6:]) else "Z"
    return datetime.fromisoformat(moment.isoformat() + zone)


def instants_of(rounds: pl.Series) -> pl.DataFrame:
    """`instant_of` a whole column, with each id's `offset` from UTC if it states one."""
    times = rounds.set(~rounds.str.contains(_ISO.pattern), None)
    if (times.str.len_bytes() < 17).any():  # A month, or a date with an offset.
        times = times.str.replace(r"^(.{7})(Z|[+-].{5})?$", "${1}-01${2}")
        times = times.str.replace(r"^(.{10})(Z|[+-].{5})$", "${1}T00:00:00${2}")
    seconds = iso_seconds(times)
    ends = times.str.tail(6)
    zones = ends.filter(ends.str.contains(_OFFSET)).unique()
    offsets = [datetime.strptime(zone, "%z").utcoffset() // _TICK for zone in zones]  # type: ignore[operator]
    offset = ends.replace_strict(zones, offsets, default=None, return_dtype=pl.Int64)
    return pl.DataFrame({"offset": offset, "instant": (seconds * 1e6).round().cast(pl.Int64)})


def runs_backwards(rounds: Sequence[str]) -> bool:
    """Whether the ids are dates, and the first few of them go from newer to older."""
    distinct = list(islice((round for round, _ in groupby(rounds)), SAMPLED))
    instants = list(filter(None, map(instant_of, distinct)))
    return len(instants) == len(distinct) > 1 and all(a > b for a, b in pairwise(instants))


def frequency_of(rounds: Sequence[str]) -> Frequency:
    """From a few ids in order, of which some may have been skipped."""
    if not (dated := list(filter(moment_of, rounds))):
        step = None if all(map(_PACKED_DATE.fullmatch, rounds)) else _counter_step(rounds)
        return Frequency("counter" if step else "row", step or 1, _USUAL_SEASONS)
    moments = list(filter(None, map(moment_of, dated)))
    if _is_monthly(moments) and (step := _step(_distances([_month(one) for one in moments]))):
        return Frequency("month", step, _possible([round(12 / step)]))
    # From midnight to midnight is a day, even if the clocks change in between.
    daily = len({moment.time() for moment in moments}) == 1
    times = moments if daily else list(filter(None, map(instant_of, dated)))
    distances = _distances([(time - times[0]) // _TICK for time in times])
    step = _step(distances)
    if step == DAY and len(distances) > 5 and all(moment.weekday() < 5 for moment in moments):
        return Frequency("weekday", 1, (5,))
    if step:
        return Frequency("microsecond", step, _seasons(step))
    return Frequency("row", 1, _seasons(distances[len(distances) // 2]) if distances else ())


def next_round(rounds: Sequence[str]) -> str | None:
    """The id a step after these, in the same format, if they are numbers or dates with a step."""
    if step := _counter_step(rounds):
        padded = len(rounds[-1]) if rounds[-1].startswith("0") else 0
        return str(int(rounds[-1]) + step).zfill(padded)
    moments = list(filter(None, map(moment_of, rounds)))
    if not moments or len(moments) < len(rounds) or moments[-1].year == MAXYEAR:
        return None
    if not (following := _next_moment(moments, frequency_of(rounds))):
        return None
    last, size = rounds[-1], len(_ISO.match(rounds[-1])[1])  # type: ignore[index]
    return following.isoformat(last[10] if size > 10 else "T", "microseconds")[:size] + last[size:]


def _next_moment(moments: list[datetime], frequency: Frequency) -> datetime | None:
    last = moments[-1]
    if frequency.unit == "microsecond":
        return last + frequency.step * _TICK
    if frequency.unit == "weekday":
        return last + timedelta(days=3 if last.weekday() == 4 else 1)
    if frequency.unit != "month" or not (day := _day_of_month(moments)):
        return None
    year, month = divmod(_month(last) + frequency.step, 12)
    return last.replace(year, month + 1, min(day, monthrange(year, month + 1)[1]))


def _distances(places: Sequence[int]) -> list[int]:
    return sorted(later - earlier for earlier, later in pairwise(places) if later > earlier)


def _step(distances: list[int]) -> int | None:
    """The shortest distance that is common, and of which most others are multiples."""
    total = len(distances)
    for step, count in Counter(distances).items():
        multiples = sum(distance % step == 0 for distance in distances)
        if count >= max(min(2, total), total / 4) and multiples >= total * 3 / 4:
            return step
    return None


def _counter_step(rounds: Sequence[str]) -> int | None:
    if not all(map(_COUNTER.fullmatch, rounds)):
        return None
    distances = _distances(list(map(int, rounds)))
    return _step(distances) if len(distances) == len(rounds) - 1 else None


def _month(moment: datetime) -> int:
    return 12 * moment.year + moment.month - 1


def _day_of_month(moments: list[datetime]) -> int | None:
    """The day that they all fall on, where a month has it. Months' ends are day 31."""
    for day in (31, max(moment.day for moment in moments)):
        if all(one.day == min(day, monthrange(one.year, one.month)[1]) for one in moments):
            return day
    return None


def _is_monthly(moments: list[datetime]) -> bool:
    if len(set(map(_month, moments))) < len(moments):
        return False
    # A month's last working day wanders within a week. So do a few dates four weeks apart.
    days = [moment.day for moment in moments]
    uneven = len({later - earlier for earlier, later in pairwise(moments)}) > 1
    return bool(_day_of_month(moments)) or (uneven and max(days) - min(days) < 7)


def _seasons(step: int) -> tuple[int, ...]:
    if step >= WEEK:
        return _possible([round(365.25 * DAY / step)])
    return _possible([cycle // step for cycle in (HOUR, DAY, WEEK) if not cycle % step])


def _possible(lengths: list[int]) -> tuple[int, ...]:
    return tuple(length for length in lengths if 1 < length <= _LONGEST_SEASON)
