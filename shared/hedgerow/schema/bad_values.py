"""Takes a failing expert's value out of an event, so that the others' still count."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.events import (
    Event,
    Malformed,
    Value,
    decode_event,
    encode,
    parse_leniently,
)

_SHOWN_CHARACTERS = 100


class Split(NamedTuple):
    rest: Event  # With null for each bad value.
    bad: list[Malformed]  # Each as a `prediction` event, to be corrected and sent again.


def split_bad_values(
    event: bytes, check: Callable[[str, Any], object] = lambda _expert, _value: None
) -> Split | None:
    """None unless some values are bad, and all else is good. `check` raises InputError for one.

    A value that is text is a model's failure. If every value has some other wrong form, it is
    likelier that the event is for another task, so it is not split.
    """
    try:
        parsed = parse_leniently(event)
        values = _values_of(parsed)
    except InputError:
        return None
    assert isinstance(parsed, dict)
    faults = {name: why for name, value in values.items() if (why := _fault(name, value, check))}
    is_failure = len(faults) < len(values) or any(map(_has_text, values.values()))
    if not (faults and is_failure):
        return None
    nulls = {"values": values | dict.fromkeys(faults)} if "values" in parsed else {"value": None}
    try:
        rest = decode_event(encode(parsed | nulls))
    except (ValueError, RecursionError):
        return None
    address = {name: parsed[name] for name in ("round", "series", "horizon") if name in parsed}
    alone = ({"type": "prediction", **address, "expert": n, "value": values[n]} for n in faults)
    return Split(rest, list(map(Malformed, faults.values(), map(encode, alone))))


def _values_of(parsed: object) -> dict[str, Any]:
    match parsed:
        case {"type": "prediction", "expert": str(expert), "value": value}:
            return {expert: value}
        case {"type": "predictions", "values": dict(values)} if len(values) <= limits.EXPERTS:
            return values
    raise InputError("it has no predictions, or too many")


def _fault(expert: str, value: object, check: Callable[[str, Any], object]) -> str | None:
    try:
        check(expert, msgspec.convert(value, Value))
    except msgspec.ValidationError:
        shown = json.dumps(value, ensure_ascii=False)[:_SHOWN_CHARACTERS]
        return f"the value of {expert!r} is {shown}, where a number was expected"
    except InputError as error:
        return str(error)
    return None


def _has_text(value: object) -> bool:
    parts = value.values() if isinstance(value, dict) else [value]
    return any(isinstance(part, str) for part in parts)
