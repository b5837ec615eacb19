"""The time that a round's id names, if it is an ISO 8601 month, date, or date and time."""

import math
from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit import entry, inlined, kernel
from hedgerow.schema.arrays import Bytes, Floats, Ints

_NONE: Final = -1
_DASH, _PLUS, _COLON, _POINT, _COMMA, _SPACE, _T, _Z, _ZERO = b"-+:., TZ0"
_BEFORE_YEAR_0: Final = 720_000  # Days before 1970.
_NANOSECONDS: Final = 10**9
MOMENT_WORDS: Final = 5  # That the longest spelling of a moment takes.


class _Time(NamedTuple):
    days: float  # Since 1970, on the id's own clock. NaN if it is no time.
    seconds: int
    nanoseconds: int
    offset: int  # Seconds ahead of UTC.
    is_moment: bool  # A month is not one, and the 7 of "2024-01-31 7" may count anything.


def times_of(ids: bytes, count: int) -> Floats:
    """The time of each of this many ids, as `join_ids` gives them."""
    times = np.full(count, np.nan)
    _read_times(np.frombuffer(bytearray(ids), np.uint8), times)
    return times


@inlined
def time_of_id(words: Ints) -> float:
    """Days since 1970 on the id's own clock, whatever its offset, or NaN."""
    return _in_days(_time_of(words.view(np.uint8))) if _may_be_time(words) else math.nan


@inlined
def moment_of_id(words: Ints) -> tuple[int, int]:
    """The second and nanosecond that every spelling of a moment shares, or zeros for other ids.

    With no offset it is in UTC. The second is above 0.
    """
    if not _may_be_time(words):
        return 0, 0
    time = _time_of(words.view(np.uint8))
    if not time.is_moment:
        return 0, 0
    return 86400 * (int(time.days) + _BEFORE_YEAR_0) + time.seconds - time.offset, time.nanoseconds


@inlined
def _may_be_time(words: Ints) -> bool:
    """Most other ids cost only this."""
    return len(words) > 0 and (words[0] >> 32) & 0xFF == _DASH


@inlined
def _in_days(time: _Time) -> float:
    return time.days + (time.seconds + time.nanoseconds / _NANOSECONDS) / 86400


@entry
def _read_times(ids: Bytes, times: Floats) -> None:
    start = count = 0
    for stop in range(len(ids)):
        if ids[stop] == 0 and count < len(times):
            if stop - start > 4 and ids[start + 4] == _DASH:
                times[count] = _in_days(_time_of(ids[start:stop]))
            start, count = stop + 1, count + 1


@kernel
def _time_of(text: Bytes) -> _Time:
    """The text has a dash after four bytes, and may be padded with NULs."""
    year, month, day = _number(text, 0, 4), _number(text, 5, 2), 1
    if _at(text, 7):
        day = _number(text, 8, 2) if _at(text, 7) == _DASH else _NONE
    days = _first_of(year, month) + day - 1
    if year != _NONE and 1 <= month <= 12 and day >= 1 and days < _first_of(year, month + 1):
        if not (_at(text, 7) and _at(text, 10)):
            return _Time(float(days), 0, 0, 0, _at(text, 7) != 0)
        if _at(text, 10) in (_T, _SPACE):
            return _with_clock(float(days), text[11:], _at(text, 10) == _T)
    return _Time(math.nan, 0, 0, 0, False)


@inlined
def _with_clock(days: float, text: Bytes, after_t: bool) -> _Time:
    is_moment = after_t
    place = 1 if _number(text, 1, 1) == _NONE else 2  # A table's hour may have one digit.
    hour, minute, second, nanoseconds, worth = _number(text, 0, place), 0, 0, 0, _NANOSECONDS
    if _at(text, place) == _COLON:
        minute, place, is_moment = _number(text, place + 1, 2), place + 3, True
    if _at(text, place) == _COLON:
        second, place = _number(text, place + 1, 2), place + 3
        if _at(text, place) in (_POINT, _COMMA):
            place += 1
            while _number(text, place, 1) != _NONE:
                worth //= 10
                nanoseconds, place = nanoseconds + worth * _number(text, place, 1), place + 1
    if place <= 5 and not after_t and _at(text, place) == _DASH:
        is_moment = False  # "2024-01-31 11:00-12:00" is likelier to be an hour than an offset.
    place += _at(text, place) == _SPACE
    sign, hours, minutes = _at(text, place), 0, 0
    if sign in (_PLUS, _DASH):
        hours, end = _number(text, place + 1, 2), place + 3
        if _at(text, end):
            end += 2 + (_at(text, end) == _COLON)
            minutes = _number(text, end - 2, 2)
        place += 1
        while _number(text, place, 1) != _NONE or _at(text, place) == _COLON:
            place += 1
        is_moment &= place == end and 0 <= hours <= 14 and 0 <= minutes < 60
    else:
        place += sign == _Z
    if not (0 <= hour <= 24 and 0 <= minute < 60 and 0 <= second <= 60) or _at(text, place):
        return _Time(math.nan, 0, 0, 0, False)
    seconds, offset = 3600 * hour + 60 * minute + second, 3600 * hours + 60 * minutes
    is_moment &= worth > 0 and second < 60 and seconds <= 86400
    return _Time(days, seconds, nanoseconds, -offset if sign == _DASH else offset, is_moment)


@inlined
def _first_of(year: int, month: int) -> int:
    """Days from 1970 to the start of a month from 1 to 13. These years begin in March."""
    year, month = year - (month < 3), (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719468


@inlined
def _number(text: Bytes, start: int, digits: int) -> int:
    number = 0
    for place in range(start, start + digits):
        digit = _at(text, place) - _ZERO
        if not 0 <= digit <= 9:
            return _NONE
        number = 10 * number + digit
    return number


@inlined
def _at(text: Bytes, place: int) -> int:
    """Zero past the end."""
    return int(np.int64(text[place])) if place < len(text) else 0
