"""Sorts a round into groups by its time and context, so that like rounds can be learnt together.

The calendar has the first page of groups: part of the day, weekend, weekday and month. Each name of
the context has a page of its own. A category is a group. A number joins the first group that began
with a value near it, so no range has to be known in advance.
"""

import math
from typing import Final

import numpy as np

from hedgerow.jit import Struct, copy, fill, inlined, kernel
from hedgerow.rules.interface import CALENDAR_GROUPS, NO_GROUP, States
from hedgerow.schema.arrays import Flags, Floats, Ints, Records, float_fields
from hedgerow.schema.context import CATEGORY_UNIT, FIRST_NAMED, TIME

PAGE: Final = 32
_DAY_PARTS, _WEEKEND, _WEEKDAYS, _MONTHS = 0, 8, 10, 17  # Where each starts in the first page.
_YEAR = 365.2425
_NEAR = 0.5  # In typical deviations of the number.
_MEMORY = 10_000.0  # Rounds. A group that has been unused for longer gives up its place.

# For each slot of the context. The time's has the last one, and the least gap between two.
SLOT = float_fields("count", "mean", "deviation", "groups")
GROUP = float_fields(
    "value",
    "used_at",  # The slot's count.
    *("rounds", "widening"),  # See `intervals`.
)


class Groups(Struct):
    """`places` has the series of the round in hand, and then its groups."""

    slots: Records
    changed_slots: Flags
    groups: Records
    states: States  # Whose `changed` serves the groups too.
    places: Ints
    tune: Records


def new_slots() -> dict[str, Records]:
    return {"slots": np.zeros(FIRST_NAMED, SLOT)}


@inlined
def has_any(groups: Groups, context: Floats) -> bool:
    """Whether there is anything to do. If not, the places are already NO_GROUP."""
    return len(context) > FIRST_NAMED or not math.isnan(context[TIME]) or groups.slots[TIME].count > 0.0


@kernel
def find(groups: Groups, context: Floats) -> None:
    """Write the round's groups. A number that is new takes the nearest."""
    places = groups.places[1:]
    _find_in_calendar(groups, context[TIME], places)
    for slot in range(FIRST_NAMED, len(context)):
        places[CALENDAR_GROUPS + slot - FIRST_NAMED] = _nearest(groups, slot, context[slot])[0]


@kernel
def join(groups: Groups, context: Floats) -> None:
    """`find`, for a round that is being learnt: a new value begins a group."""
    places, clock, time = groups.places[1:], groups.slots[TIME], context[TIME]
    if not math.isnan(time):
        if clock.count and time != clock.mean:
            clock.deviation = min(clock.deviation or math.inf, abs(time - clock.mean))
        clock.count, clock.mean, groups.changed_slots[TIME] = clock.count + 1.0, time, True
    _find_in_calendar(groups, time, places)
    for slot in range(FIRST_NAMED, len(context)):
        places[CALENDAR_GROUPS + slot - FIRST_NAMED] = _join(groups, slot, context[slot])
    for place in places:
        if place != NO_GROUP:
            groups.states.changed[place] = True


@inlined
def _find_in_calendar(groups: Groups, time: float, places: Ints) -> None:
    """Only what can differ between neighbouring rounds is used."""
    gap = groups.slots[TIME].deviation
    places[0] = places[1] = places[2] = places[3] = NO_GROUP
    if math.isnan(time) or not gap:
        return
    t = groups.tune[0]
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
def _nearest(groups: Groups, slot: int, value: float) -> tuple[int, bool]:
    """The group to use, and whether the value belongs in it."""
    nearest, least = NO_GROUP, CATEGORY_UNIT / 2
    if not math.isnan(value):
        near = groups.tune[0].near * groups.slots[slot].deviation
        for place in range(slot * PAGE, slot * PAGE + int(groups.slots[slot].groups)):
            gap = abs(groups.groups[place].value - value)
            if gap <= near:
                return place, True
            if gap < least:
                nearest, least = place, gap
    return nearest, False


@inlined
def _join(groups: Groups, slot: int, value: float) -> int:
    if math.isnan(value):
        return NO_GROUP
    numbers, groups.changed_slots[slot] = groups.slots[slot], True
    numbers.count += 1.0
    if value < CATEGORY_UNIT:
        gap, rate = value - numbers.mean, max(1.0 / numbers.count, 1.0 / _MEMORY)
        if numbers.count > PAGE and numbers.deviation > 0.0:  # One wild value must change little.
            gap = min(max(gap, -100.0 * numbers.deviation), 100.0 * numbers.deviation)
        numbers.mean += rate * gap
        numbers.deviation += rate * ((1.0 - rate) * abs(gap) - numbers.deviation)
    place, belongs = _nearest(groups, slot, value)
    if not belongs and (new := _free_place(groups, slot)) != NO_GROUP:
        _begin(groups, new, place, value)
        place = new
    if place != NO_GROUP:
        groups.groups[place].used_at = numbers.count
    return place


@inlined
def _free_place(groups: Groups, slot: int) -> int:
    numbers, first = groups.slots[slot], slot * PAGE
    if numbers.groups < PAGE:
        numbers.groups += 1.0
        return first + int(numbers.groups) - 1
    for place in range(first, first + PAGE):
        if numbers.count - groups.groups[place].used_at > _MEMORY:
            return place
    return NO_GROUP


@kernel
def _begin(groups: Groups, place: int, like: int, value: float) -> None:
    """A new group starts from what the nearest has learnt, if there is one."""
    states, group = groups.states, groups.groups[place]
    group.value, group.rounds = value, 0.0
    group.widening = 0.0 if like == NO_GROUP else groups.groups[like].widening
    fill(states.scalars[place], 0.0)
    for row in range(states.rows.shape[1]):
        fill(states.rows[place, row], 0.0)
    if like != NO_GROUP and groups.tune[0].inherit and states.rows.shape[1]:
        copy(states.scalars[like][:8], states.scalars[place])
        copy(states.rows[like, 0], states.rows[place, 0])
