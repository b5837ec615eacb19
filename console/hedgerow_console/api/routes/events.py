"""Posting events, with or without waiting for the forecast."""

from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.requests import Request

from hedgerow.schema.events import Choose, Prediction, Predictions, encode, key_text
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.phrases import first_few
from hedgerow.schema.queries import RoundReceipt
from hedgerow.schema.receipts import Receipt
from hedgerow_console.api.errors import ApiError
from hedgerow_console.api.routing import (
    RETRY_HEADERS,
    OfTask,
    Operation,
    Service,
    Timeout,
    read_body,
    retry_id,
)
from hedgerow_console.api.validation import EventsBody, PredictBody, checked
from hedgerow_producer.admin.status import Status, read_status
from hedgerow_producer.errors import BacklogFull, NoSuchTask
from hedgerow_producer.queries import ask
from hedgerow_producer.sender import Sender, StreamEntry
from hedgerow_producer.streams import id_parts
from hedgerow_producer.tasks import task_settings_async

_NO_TRACE = "it was late or rejected; see the task's status"


class Accepted(msgspec.Struct):
    """How many events Redis has taken, and the id of their entry in each stream they went to."""

    accepted: int
    entry: str


class Reply(Forecast, kw_only=True):
    """The round's forecast. If the predictions were late, it was made without them."""

    late: bool
    reason: str | None = None  # Why there is no value, if there is none.


class _Waiting(OfTask):
    timeout: Timeout = 10


async def post_events(service: Service, request: Request, given: OfTask) -> Accepted:
    """Post one event, or an array of them.

    The reply comes once Redis has them all. If any is malformed, none is stored. What only the
    worker can judge, such as a second outcome or one model's bad value, shows in the receipt.
    """
    ids, events, _ = await _store(service, request, given.task, EventsBody)
    return Accepted(len(events) if isinstance(events, list) else 1, b" ".join(ids).decode())


async def predict(service: Service, request: Request, given: _Waiting) -> Reply:
    """Post predictions, or ask for an action, and get the forecast.

    The body is one event. After a 504 it is stored all the same, and may be posted again.
    """
    [entry_id], event, partitions = await _store(service, request, given.task, PredictBody)
    question = RoundReceipt(key_text(event.round), key_text(event.series))
    receipt = await ask(service.client, given.task, question, given.timeout, entry_id, partitions)
    if receipt is None:
        raise ApiError(409, f"there is no forecast: {_NO_TRACE}")
    reply = _reply_from(receipt, event, id_parts(entry_id)[0])
    if reply.value is None:
        reply.reason = _why_no_value(receipt, reply, await service.call(read_status, given.task))
    return reply


def _why_no_value(receipt: Receipt, reply: Reply, status: Status) -> str:
    blend = next(one for one in receipt.horizons if one.forecast.horizon == reply.horizon)
    causes = []
    for name, share in blend.experts.items():
        record = status.experts.get(name)
        fault = record and share.status == "unusable" and record.why_unusable
        causes.append(f"{name!r}: {fault or f'it is {share.status}'}")
    return f"no expert could be used; {first_few(causes, 3)}"


def _reply_from(receipt: Receipt, event: Prediction | Predictions | Choose, sent_ms: int) -> Reply:
    """Finds out from the round's receipt whether the event was used, late or rejected."""
    horizon = ""
    values: Mapping[str, object] = {}
    if not isinstance(event, Choose):
        horizon = key_text(event.horizon)
        values = event.values if isinstance(event, Predictions) else {event.expert: event.value}
    blend = next((one for one in receipt.horizons if one.forecast.horizon == horizon), None)
    took_part = blend is not None and values.keys() <= blend.experts.keys()
    text, reason = encode(event).decode(), None if took_part else _NO_TRACE
    # A repeated event leaves no note of its own, so an older note about the same values counts.
    for note in reversed(receipt.notes):
        new = note.time_ms >= sent_ms
        if note.event and (new or not took_part) and text.startswith(note.event.rstrip("\ufffd")):
            blend, reason = None, note.reason
            break
        same = note.values == values or (new and set(note.values or ()) == set(values))
        if note.kind == "late" and note.horizon == horizon and same:
            reason = note.reason
            break
    if blend is None:
        raise ApiError(409, f"there is no forecast: {reason}")
    return Reply(*msgspec.structs.astuple(blend.forecast), late=reason is not None)


async def _store(
    service: Service, request: Request, task: str, shape: Any
) -> tuple[list[bytes], Any, int]:
    """Returns the ids of the entries, the events, and the task's number of partitions."""
    body = await read_body(request)
    try:
        settings = await task_settings_async(service.client, task)
    except NoSuchTask:
        raise ApiError(
            404, f"there is no task named {task!r}; PUT /tasks/{task} makes it"
        ) from None
    payload, events = checked(body, shape, settings.kind, settings.is_bandit)
    entry = StreamEntry("json", payload, retry_id(request, body), 1)
    sender = Sender(service.client, task, settings)
    try:
        ids = await sender.deliver(entry, timeout=0)
    except BacklogFull as error:
        if sender.last_ids:  # A 429 says that nothing was stored.
            raise ApiError(503, f"only some partitions took their events: {error}") from None
        raise
    return list(ids.values()), events, await sender.partitions()


_PREDICTIONS = {"type": "predictions", "round": "r1", "values": {"gam": 41.2, "gbm": 43.0}}

ROUTES = [
    Operation(
        "POST",
        "/tasks/{task}/events",
        post_events,
        {202: Accepted},
        errors=(409, 429),
        body=EventsBody,
        example=[_PREDICTIONS, {"type": "outcome", "round": "r1", "value": 42.1}],
        headers=RETRY_HEADERS,
    ),
    Operation(
        "POST",
        "/tasks/{task}/predict",
        predict,
        {200: Reply},
        errors=(409, 429, 504),
        body=PredictBody,
        example=_PREDICTIONS | {"round": "r2", "context": {"temp": 21.5, "sky": "clear"}},
        headers=RETRY_HEADERS,
    ),
]
