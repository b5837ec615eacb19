"""Infers a series' frequency from its round ids: the next id, and the season lengths."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby, islice, pairwise

_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
_USUAL_SEASONS = (7, 12, 24)  # For ids that are not dates. A wrong one merely earns no weight.
_SAMPLED = 12
_LONGEST_SEASON = 2016  # A week of five minutes.
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?(?=Z?$|[+-]\d\d:\d\d$)")


def moment_of(round: str) -> datetime | None:
    """The time that an ISO 8601 id names, ignoring its time zone."""
    if not (found := _ISO.match(round)):
        return None
    try:
        return datetime.fromisoformat(found[0] if found[1] else f"{found[0]}-01")
    except ValueError:
        return None


def runs_backwards(rounds: Sequence[str]) -> bool:
    """Whether the ids are dates, and the first few of them go from newer to older."""
    distinct = list(islice((round for round, _ in groupby(rounds)), _SAMPLED))
    moments = list(filter(None, map(moment_of, distinct)))
    return len(moments) == len(distinct) > 1 and all(a > b for a, b in pairwise(moments))


def seasons_of(rounds: Sequence[str]) -> tuple[int, ...]:
    """The likely season lengths in rounds, from a few consecutive ids."""
    moments = list(filter(None, map(moment_of, rounds)))
    steps = sorted(later - earlier for earlier, later in pairwise(moments) if later > earlier)
    if not steps:
        return () if moments else _USUAL_SEASONS
    step = steps[len(steps) // 2]
    if step >= _WEEK:
        lengths = [round(365.25 * _DAY / step)]
    elif step == _DAY and len(steps) > 5 and all(moment.weekday() < 5 for moment in moments):
        lengths = [5]
    else:
        lengths = [cycle // step for cycle in (_HOUR, _DAY, _WEEK) if not cycle % step]
    return tuple(length for length in lengths if 1 < length <= _LONGEST_SEASON)


def next_round(rounds: Sequence[str]) -> str | None:
    """The id after these, in the same format, if they are evenly spaced numbers or dates."""
    if len(rounds) < 2:
        return None
    if all(re.fullmatch(r"[0-9]{1,18}", round) for round in rounds):
        steps = {int(later) - int(earlier) for earlier, later in pairwise(rounds)}
        padded = len(rounds[-1]) if rounds[-1].startswith("0") else 0
        return str(int(rounds[-1]) + min(steps)).zfill(padded) if _even(steps) else None
    moments = list(filter(None, map(moment_of, rounds)))
    if len(moments) < len(rounds) or not (following := _next_moment(moments)):
        return None
    last, size = rounds[-1], len(_ISO.match(rounds[-1])[0])  # type: ignore[index]
    return following.isoformat(last[10] if size > 10 else "T")[:size] + last[size:]


def _next_moment(moments: list[datetime]) -> datetime | None:
    months = [12 * moment.year + moment.month - 1 for moment in moments]
    by_month = {later - earlier for earlier, later in pairwise(months)}
    if _even(by_month) and {moment.day for moment in moments} == {1}:
        year, month = divmod(months[-1] + min(by_month), 12)
        return moments[-1].replace(year=year, month=month + 1)
    steps = {(later - earlier).total_seconds() for earlier, later in pairwise(moments)}
    return moments[-1] + timedelta(seconds=min(steps)) if _even(steps) else None


def _even(steps: set[int] | set[float]) -> bool:
    return len(steps) == 1 and min(steps) > 0
