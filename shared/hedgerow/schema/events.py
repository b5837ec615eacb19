"""The events that producers send, and their JSON form."""

import json
import struct
from collections.abc import Collection, Sequence
from datetime import date
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.context import MOST_NAMES, ContextValue, check_name_count, checked_value

_NO_NUL = {"pattern": r"^[^\x00]*$"}  # For the schema only: `check_name` is quicker.
Key: TypeAlias = Annotated[str, Meta(max_length=limits.NAME_CHARACTERS, extra_json_schema=_NO_NUL)]
Name: TypeAlias = Annotated[Key, Meta(min_length=1)]
_SOME_EXPERTS = Meta(min_length=1, max_length=limits.EXPERTS)
_DOUBLE = struct.Struct("d")
_Whole: TypeAlias = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Number: TypeAlias = Annotated[float, Meta(ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
# A number, or one for each class or quantile level.
Value: TypeAlias = float | dict[str, float | None] | None
# Named numbers and categories that describe a round.
Context: TypeAlias = Annotated[dict[Name, Number | bool | Key | None], Meta(max_length=MOST_NAMES)]


class _Event(
    msgspec.Struct,
    tag_field="type",
    tag=str.lower,
    forbid_unknown_fields=True,  # A misspelt "series" must not merge two series.
    omit_defaults=True,
    gc=False,
):
    pass


class Prediction(_Event):
    """One expert's value for a round. Null means that it has none."""

    round: Name | _Whole
    expert: Name
    value: Value
    series: Key | _Whole | None = None
    horizon: Key | _Whole | None = None
    context: Context | None = None


class Predictions(_Event):
    """Every expert's value at once, which closes the round."""

    round: Name | _Whole
    values: Annotated[dict[str, Value], _SOME_EXPERTS]
    series: Key | _Whole | None = None
    horizon: Key | _Whole | None = None
    context: Context | None = None


class Outcome(_Event):
    """What happened: a number, or a class. It settles every horizon of the round."""

    round: Name | _Whole
    value: Number | Name | bool
    series: Key | _Whole | None = None
    revise: bool = False


class Void(_Event):
    """Withdraws an outcome."""

    round: Name | _Whole
    series: Key | _Whole | None = None


class Choose(_Event):
    """Asks for an action, from those listed or else from all that the task knows."""

    round: Name | _Whole
    series: Key | _Whole | None = None
    actions: Annotated[list[Name], _SOME_EXPERTS] | None = None


class Losses(_Event):
    """What each action would have cost. It settles the round."""

    round: Name | _Whole
    values: Annotated[dict[str, float | None], _SOME_EXPERTS]
    series: Key | _Whole | None = None
    revise: bool = False


class Tick(_Event):
    """Moves the log's time on, so that a deadline can pass while nothing else arrives."""


Event: TypeAlias = Prediction | Predictions | Outcome | Void | Choose | Losses | Tick


class Malformed(msgspec.Struct):
    """Stands in a list of events for one that could not be read."""

    reason: str
    text: bytes


class Unread(msgspec.Struct, omit_defaults=True):
    """Input that its producer could not make into an event, sent to be counted as rejected."""

    reason: str
    text: str
    experts: list[str] = []  # Whose values were at fault.


def _from_numpy(value: Any) -> object:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{value!r} is not a number")
    return str(value) if isinstance(value, str) else float(value)


encode = msgspec.json.Encoder(enc_hook=_from_numpy).encode
_decode_entry = msgspec.json.Decoder(Event | list[Event]).decode
decode_event = msgspec.json.Decoder(Event).decode


def decode_events(payload: bytes) -> Sequence[Event | Malformed]:
    """Read one event or an array of them. A bad event does not spoil its neighbours."""
    check_size(payload)
    try:
        decoded = _decode_entry(payload)
    except (ValueError, RecursionError):
        return [_decode_item(item) for item in _as_list(parse_leniently(payload))]
    return _as_list(decoded)


def check_size(payload: bytes) -> None:
    """Raise InputError for JSON with too many values, before any of them is built."""
    most = limits.ENTRY_VALUES
    if len(payload) > most and sum(map(payload.count, b",[{")) > most:
        raise InputError(
            f"an entry holds at most {most:,} values (commas and opening brackets); split it"
        )


def decode_unread(payload: bytes) -> list[Unread]:
    try:
        unread = msgspec.json.decode(payload, type=list[Unread])
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a list of reasons and texts: {error}") from None
    return _as_list(unread)


def key_text(key: object) -> str:
    """A round, series or horizon as text; empty when there is none."""
    if type(key) is str or type(key) is int:
        return f"{key}"
    if key is None:
        return ""
    return key.isoformat() if isinstance(key, date) else str(key)


def as_number(value: Any, what: str) -> float:
    """Like `float`, except that text is refused."""
    try:
        return float(_DOUBLE.unpack(_DOUBLE.pack(value))[0])
    except (struct.error, TypeError):
        raise InputError(f"{what} must be a number, not {value!r}") from None


def encode_checked(event: Event) -> bytes:
    """A caller's event as JSON. Raises InputError for one that would be rejected as malformed."""
    try:
        text = encode(event)
        decode_event(text)
    except (TypeError, ValueError) as error:
        hint = " (NaN and infinity count as null)" if "`null`" in str(error) else ""
        raise InputError(f"bad {type(event).__name__.lower()}: {error}{hint}") from None
    return text


def check_name(what: str, name: str, *, optional: bool = False) -> None:
    """Raise InputError unless the text can name a round, series, horizon or expert."""
    if not name and not optional:
        raise InputError(f"{what} must not be empty")
    if len(name) > limits.NAME_CHARACTERS:
        raise InputError(f"{what} is longer than {limits.NAME_CHARACTERS} characters")
    if "\0" in name:
        raise InputError(f"{what} must not contain a NUL character")


def checked_names(keys: Collection[object]) -> list[str]:
    """The names of a caller's context as text. Raises InputError if no task could take them."""
    check_name_count(len(keys))
    names = list(map(key_text, keys))
    for name in names:
        check_name("a name of context", name)
    if len(set(names)) < len(names):
        raise InputError("the context has the same name twice")
    return names


def checked_context(context: Any) -> dict[str, ContextValue]:
    """A caller's context for one round, in its plain form."""
    if not hasattr(context, "keys"):
        raise InputError("context must be given by name, as in {'temp': 21.5}")
    given = dict(context)
    named = zip(checked_names(given), given.values(), strict=True)
    return {name: checked_value(name, value) for name, value in named}


def check_parsed(item: object) -> None:
    """Check the context of an event from `parse_leniently`, before infinity is made null."""
    if isinstance(item, dict) and item.get("context") is not None:
        checked_context(item["context"])


def parse_leniently(payload: bytes) -> object:
    """Unlike msgspec, this reads the NaN and Infinity that many JSON writers emit."""
    try:
        return json.loads(payload.decode())
    except RecursionError:
        raise InputError("not valid JSON: nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _as_list(decoded: object) -> list[Any]:
    items = decoded if isinstance(decoded, list) else [decoded]
    if len(items) > limits.ENTRY_EVENTS:
        raise InputError(f"an entry holds at most {limits.ENTRY_EVENTS:,} events")
    return items


def _decode_item(item: object) -> Event | Malformed:
    try:
        check_parsed(item)
        event: Event = decode_event(encode(item))
    except RecursionError:
        raise InputError("not valid JSON: nested too deeply") from None
    except ValueError as error:
        return Malformed(str(error), json.dumps(item).encode())
    return event
