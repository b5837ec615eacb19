"""Sorts a round into bins by its time and context, so that like rounds can be learnt together.

The calendar has the first page of bins: part of the day, weekend, weekday and month. Each name of
the context has a page of its own. A category is a bin. A number joins the first bin that began
with a value near it, so no range has to be known in advance.
"""

import math
from typing import Final

from hedgerow.jit import Struct, fill, inlined, kernel
from hedgerow.rules.interface import (
    CALENDAR_BINS,
    MONTH,
    NO_BIN,
    PART_OF_DAY,
    WEEKDAY,
    WEEKEND,
    States,
)
from hedgerow.schema.arrays import Flags, Floats, Ints, Records, float_fields
from hedgerow.schema.context import CATEGORY_UNIT, FIRST_NAMED, TIME

PAGE: Final = 32
_PARTS_OF_DAY, _WEEKENDS, _WEEKDAYS, _MONTHS = 0, 8, 10, 17  # Where each starts in the first page.
_YEAR = 365.2425
_ROUNDING = 1e-6  # Days.
_NEAR = 0.5  # In typical deviations of the number.
_MEMORY = 10_000.0  # Rounds. A bin that has been unused for longer gives up its place.

# For each slot of the context. For the time, the mean is the last one, and the deviation is the
# least gap that there has been between two.
SLOT = float_fields("count", "mean", "deviation", "bins")
BIN = float_fields(
    "value",
    "used_at",  # The slot's count.
    *("rounds", "widening"),  # See `intervals`.
)


class Bins(Struct):
    """`places` has the bins of the round in hand."""

    slots: Records
    changed_slots: Flags
    bins: Records
    states: States  # Whose `changed` serves the bins too.
    places: Ints


@inlined
def may_have_any(bins: Bins, context: Floats) -> bool:
    """If not, the places are already NO_BIN."""
    return (
        len(context) > FIRST_NAMED or not math.isnan(context[TIME]) or bins.slots[TIME].count > 0.0
    )


@kernel
def find(bins: Bins, context: Floats, learns: bool) -> bool:
    """Write the round's places, and return whether it is in any bin.

    If it is being learnt, a new value begins a bin. Until then a number takes the nearest.
    """
    places, clock, time, found = bins.places, bins.slots[TIME], context[TIME], False
    if learns and not math.isnan(time):
        if clock.count and time != clock.mean:
            clock.deviation = min(clock.deviation or math.inf, abs(time - clock.mean))
        clock.count, clock.mean, bins.changed_slots[TIME] = clock.count + 1.0, time, True
    _find_in_calendar(bins, time, places)
    for slot in range(FIRST_NAMED, len(context)):
        value = context[slot]
        place = _join(bins, slot, value) if learns else _nearest(bins, slot, value)[0]
        places[CALENDAR_BINS + slot - FIRST_NAMED] = place
    for place in places:
        if place != NO_BIN:
            bins.states.changed[place] |= learns
            found = True
    return found


@inlined
def _find_in_calendar(bins: Bins, time: float, places: Ints) -> None:
    """Only what can differ between neighbouring rounds is used."""
    gap = bins.slots[TIME].deviation
    places[PART_OF_DAY] = places[WEEKEND] = places[WEEKDAY] = places[MONTH] = NO_BIN
    if math.isnan(time) or not gap:
        return
    day = math.floor(time + _ROUNDING)
    if gap < 0.9:
        places[PART_OF_DAY] = _PARTS_OF_DAY + int((time + _ROUNDING - day) * _WEEKENDS)
    if gap < 1.1:
        weekday = (day + 3) % 7  # 1970 began on a Thursday.
        places[WEEKEND], places[WEEKDAY] = _WEEKENDS + (weekday >= 5), _WEEKDAYS + weekday
    if gap < 100.0:  # Near enough, and the first of each month stays in a month of its own.
        places[MONTH] = _MONTHS + math.floor((day + 3.0) * (12 / _YEAR)) % 12


@inlined
def _nearest(bins: Bins, slot: int, value: float) -> tuple[int, bool]:
    """The bin to use, and whether the value belongs in it."""
    nearest, least = NO_BIN, CATEGORY_UNIT / 2
    if not math.isnan(value):
        near = _NEAR * bins.slots[slot].deviation
        for place in range(slot * PAGE, slot * PAGE + int(bins.slots[slot].bins)):
            gap = abs(bins.bins[place].value - value)
            if gap <= near:
                return place, True
            if gap < least:
                nearest, least = place, gap
    return nearest, False


@inlined
def _join(bins: Bins, slot: int, value: float) -> int:
    if math.isnan(value):
        return NO_BIN
    numbers, bins.changed_slots[slot] = bins.slots[slot], True
    numbers.count += 1.0
    if value < CATEGORY_UNIT:
        gap, rate = value - numbers.mean, max(1.0 / numbers.count, 1.0 / _MEMORY)
        if numbers.count > PAGE and numbers.deviation > 0.0:  # One wild value must change little.
            gap = min(max(gap, -100.0 * numbers.deviation), 100.0 * numbers.deviation)
        numbers.mean += rate * gap
        numbers.deviation += rate * ((1.0 - rate) * abs(gap) - numbers.deviation)
    place, belongs = _nearest(bins, slot, value)
    new = NO_BIN if belongs else _free_place(bins, slot)
    if new != NO_BIN:
        _begin(bins, new, value)
        place = new
    if place != NO_BIN:
        bins.bins[place].used_at = numbers.count
    return place


@inlined
def _free_place(bins: Bins, slot: int) -> int:
    numbers, first = bins.slots[slot], slot * PAGE
    if numbers.bins < PAGE:
        numbers.bins += 1.0
        return first + int(numbers.bins) - 1
    for place in range(first, first + PAGE):
        if numbers.count - bins.bins[place].used_at > _MEMORY:
            return place
    return NO_BIN


@kernel
def _begin(bins: Bins, place: int, value: float) -> None:
    states, new = bins.states, bins.bins[place]
    new.value, new.rounds, new.widening = value, 0.0, 0.0
    fill(states.scalars[place], 0.0)
    for row in range(states.rows.shape[1]):
        fill(states.rows[place, row], 0.0)
