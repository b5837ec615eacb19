"""Checks posted events against the stream's schema, and against the kind of their task."""

from functools import cache, partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.bad_values import split_bad_values
from hedgerow.schema.events import (
    Choose,
    Losses,
    Name,
    Number,
    Outcome,
    Prediction,
    Predictions,
    Value,
    Void,
    check_name,
    check_parsed,
    check_size,
    encode,
    parse_leniently,
)
from hedgerow_console.api.errors import ApiError, with_choices

_PREDICTED: dict[str, Any] = {"point": float | None, "quantiles": dict[str, float | None] | None}


def _narrowed(event: type[msgspec.Struct], field: str, kind: Any) -> Any:
    if field == "values":  # The worker checks a name only when it is new.
        kind = Annotated[dict[Name, kind], Meta(min_length=1, max_length=limits.EXPERTS)]
    namespace = {"__doc__": event.__doc__}
    return msgspec.defstruct(event.__name__, [(field, kind)], bases=(event,), namespace=namespace)


def _one_or_many(event: Any) -> Any:
    return event | Annotated[list[event], Meta(max_length=limits.ENTRY_EVENTS)]


_Losses = _narrowed(Losses, "values", float | None)
_Failure = Annotated[str, Meta(description="A model's error. The round goes on without it.")]
_Answer: Any = Value | _Failure
PredictBody = (
    _narrowed(Prediction, "value", _Answer) | _narrowed(Predictions, "values", _Answer) | Choose
)
EventsBody = _one_or_many(PredictBody | Outcome | _Losses | Void)


def checked(body: bytes, shape: Any, kind: str, bandit: bool = False) -> tuple[bytes, Any]:
    """The JSON to store and its events, if all pass. `shape` is `EventsBody` or `PredictBody`."""
    check_size(body)
    try:
        decoded = _decoder(shape, kind, bandit).decode(body)
    except (ValueError, RecursionError):
        body, usable = _made_strict(body, shape, kind)
        try:
            decoded = _decoder(shape, kind, bandit).decode(usable)
        except ValueError as error:
            raise ApiError(409, f"this does not suit a task of kind {kind}: {error}") from None
    if rb"\u0000" in body:
        _check_names(decoded)
    return body, decoded


def _made_strict(body: bytes, shape: Any, kind: str) -> tuple[bytes, bytes]:
    """With null for NaN and infinity, as the worker reads them, and 6 for 6.0.

    The second lacks any failing expert's value, which the worker will reject alone and report.
    """
    parsed = parse_leniently(body)
    if shape is EventsBody and isinstance(parsed, list) and len(parsed) > limits.ENTRY_EVENTS:
        raise ApiError(413, f"a body holds at most {limits.ENTRY_EVENTS:,} events")
    for item in parsed if isinstance(parsed, list) else [parsed]:
        check_parsed(item)
    parsed = list(map(with_integers, parsed)) if isinstance(parsed, list) else with_integers(parsed)
    try:
        body, check = encode(parsed), partial(_check_value, kind)
        items = parsed if isinstance(parsed, list) else [parsed]
        kept = [split.rest if (split := split_bad_values(encode(x), check)) else x for x in items]
        msgspec.json.decode(usable := encode(kept if items is parsed else kept[0]), type=shape)
    except (ValueError, RecursionError) as error:
        raise InputError(with_choices(error, shape)) from None
    if len(body) > limits.ENTRY_BYTES:
        raise ApiError(413, f"with null for NaN, the body passes {limits.ENTRY_BYTES:,} bytes")
    return body, usable


def _check_value(kind: str, expert: str, value: object) -> None:
    try:
        msgspec.convert(value, _PREDICTED.get(kind, Value))
    except msgspec.ValidationError:
        raise InputError(f"the value of {expert!r} does not suit kind {kind}") from None


def with_integers(item: object) -> object:
    """JSON Schema counts 6.0 as an integer, and msgspec does not."""
    if not isinstance(item, dict):
        return item
    return {
        name: int(x) if type(x) is float and x.is_integer() and abs(x) <= 2**53 else x
        for name, x in item.items()
    }


def _check_names(decoded: Any) -> None:
    for place, event in enumerate(decoded) if isinstance(decoded, list) else [(None, decoded)]:
        path = "$" if place is None else f"$[{place}]"
        for field in ("round", "series", "horizon", "expert", "values", "actions", "context"):
            given = getattr(event, field, None)
            for name in given if isinstance(given, dict | list) else [str(given)]:
                check_name(f"`{path}.{field}`", name, optional=True)


@cache
def _decoder(shape: Any, kind: str, bandit: bool) -> msgspec.json.Decoder[Any]:
    """Narrower types make the decoder check the kind, at no cost for each event."""
    predicting: Any = Choose
    settling = _Losses | _narrowed(Outcome, "value", Number) if bandit else _Losses
    if kind != "actions":
        value = _PREDICTED.get(kind, Value)
        predicting = _narrowed(Prediction, "value", value) | _narrowed(Predictions, "values", value)
        settling = _narrowed(Outcome, "value", Number | bool) if kind in _PREDICTED else Outcome
    return msgspec.json.Decoder(
        predicting if shape is PredictBody else _one_or_many(predicting | settling | Void)
    )
