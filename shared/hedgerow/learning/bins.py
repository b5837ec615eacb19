"""Sorts a round into bins by its time and context, so that like rounds can be learnt together.

The calendar has the first page of bins: part of the day, weekend, weekday and month. Each name of
the context has a page of its own. A category is a bin. A number joins the first bin that began
with a value near it, so no range has to be known in advance.
"""

import math
from typing import Final

from hedgerow.jit import Struct, copy, fill, inlined, kernel
from hedgerow.rules.interface import CALENDAR_BINS, NO_BIN, States
from hedgerow.schema.arrays import Flags, Floats, Ints, Records, float_fields
from hedgerow.schema.context import CATEGORY_UNIT, FIRST_NAMED, TIME

PAGE: Final = 32
_DAY_PARTS, _WEEKEND, _WEEKDAYS, _MONTHS = 0, 8, 10, 17  # Where each starts in the first page.
_YEAR = 365.2425
_NEAR = 0.5  # In typical deviations of the number.
_MEMORY = 10_000.0  # Rounds. A bin that has been unused for longer gives up its place.

# For each slot of the context. The time's has the last one, and the least gap between two.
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
    tune: Records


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
    places[0] = places[1] = places[2] = places[3] = NO_BIN
    if math.isnan(time) or not gap:
        return
    t = bins.tune[0]
    day = math.floor(time + 1e-6)
    weekday = (day + 3) % 7
    if gap < 0.9:
        places[0] = _DAY_PARTS + int(max(time + 1e-6 - day, 0.0) * 8)
    if gap < 1.1:
        places[1] = _WEEKEND + (weekday >= 5)
        if t.useday:
            places[2] = _WEEKDAYS + weekday
    if 27.0 < gap < 100.0 and t.usemonth:
        # A month's first day and its last are both used for it.
        places[3] = _MONTHS + int((day + 2.0) % _YEAR * (12 / _YEAR))


@inlined
def _nearest(bins: Bins, slot: int, value: float) -> tuple[int, bool]:
    """The bin to use, and whether the value belongs in it."""
    nearest, least = NO_BIN, CATEGORY_UNIT / 2
    if not math.isnan(value):
        near = bins.tune[0].near * bins.slots[slot].deviation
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
        _begin(bins, new, place, value)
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
def _begin(bins: Bins, place: int, like: int, value: float) -> None:
    """A new bin starts from what the nearest has learnt, if there is one."""
    states, bin = bins.states, bins.bins[place]
    bin.value, bin.rounds = value, 0.0
    bin.widening = 0.0 if like == NO_BIN else bins.bins[like].widening
    fill(states.scalars[place], 0.0)
    for row in range(states.rows.shape[1]):
        fill(states.rows[place, row], 0.0)
    if like != NO_BIN and bins.tune[0].inherit and states.rows.shape[1]:
        copy(states.scalars[like][:8], states.scalars[place])
        copy(states.rows[like, 0], states.rows[place, 0])
