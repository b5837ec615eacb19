"""The time that a round's id names, if it is an ISO 8601 month, date, or date and time."""

import math
from typing import Final

import numpy as np

from hedgerow.jit import entry, inlined, kernel
from hedgerow.schema.arrays import Bytes, Floats, Ints

_NONE: Final = -1
_DASH, _PLUS, _COLON, _POINT, _COMMA, _SPACE, _T, _Z, _ZERO = b"-+:., TZ0"


def times_of(ids: bytes, count: int) -> Floats:
    """The time of each of this many ids, as `join_ids` gives them."""
    times = np.full(count, np.nan)
    _read_times(np.frombuffer(bytearray(ids), np.uint8), times)
    return times


@inlined
def time_of_id(words: Ints) -> float:
    """Days since 1970 on the id's own clock, whatever its offset, or NaN."""
    if len(words) == 0 or (words[0] >> 32) & 0xFF != _DASH:  # Most other ids cost only this.
        return math.nan
    return _time_of(words.view(np.uint8))


@entry
def _read_times(ids: Bytes, times: Floats) -> None:
    start = count = 0
    for stop in range(len(ids)):
        if ids[stop] == 0 and count < len(times):
            if stop - start > 4 and ids[start + 4] == _DASH:
                times[count] = _time_of(ids[start:stop])
            start, count = stop + 1, count + 1


@kernel
def _time_of(text: Bytes) -> float:
    """The text has a dash after four bytes, and may be padded with NULs."""
    year, month, day = _number(text, 0, 4), _number(text, 5, 2), 1
    if _at(text, 7):
        day = _number(text, 8, 2) if _at(text, 7) == _DASH else _NONE
    if year == _NONE or not 1 <= month <= 12 or day < 1:
        return math.nan
    days = _first_of(year, month) + day - 1
    if days >= _first_of(year, month + 1):
        return math.nan
    if not (_at(text, 7) and _at(text, 10)):
        return float(days)
    return days + _clock(text[11:]) / 86400 if _at(text, 10) in (_T, _SPACE) else math.nan


@inlined
def _clock(text: Bytes) -> float:
    """The seconds since midnight, or NaN."""
    place = 1 if _number(text, 1, 1) == _NONE else 2  # A table's hour may have one digit.
    hour, minute, second, fraction = _number(text, 0, place), 0, 0, 0.0
    if _at(text, place) == _COLON:
        minute, place = _number(text, place + 1, 2), place + 3
    if _at(text, place) == _COLON:
        second, place = _number(text, place + 1, 2), place + 3
        if _at(text, place) in (_POINT, _COMMA):
            place, worth = place + 1, 0.1
            while _number(text, place, 1) != _NONE:
                fraction, place, worth = (
                    fraction + worth * _number(text, place, 1),
                    place + 1,
                    worth / 10,
                )
    place += _at(text, place) == _SPACE
    if _at(text, place) in (_PLUS, _DASH):
        place += 1
        while _number(text, place, 1) != _NONE or _at(text, place) == _COLON:
            place += 1
    else:
        place += _at(text, place) == _Z
    valid = 0 <= hour <= 24 and 0 <= minute < 60 and 0 <= second <= 60 and not _at(text, place)
    return 3600 * hour + 60 * minute + second + fraction if valid else math.nan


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
