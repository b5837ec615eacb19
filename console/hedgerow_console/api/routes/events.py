"""Posting events, with or without waiting for the forecast."""

from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from starlette.requests import Request

from hedgerow.schema.forecasts import Forecast
from hedgerow_console.api.errors import Refusal
from hedgerow_console.api.routing import OfTask, Operation, Service, Timeout, read_body
from hedgerow_console.api.validation import Asking, Batch, checked
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.results import result_of
from hedgerow_producer.sender import Entry, Sender
from hedgerow_producer.tasks import task_settings_async

_RETRY_KEY = "Idempotency-Key"
_HEADERS = {
    _RETRY_KEY: Annotated[
        str, Meta(description="Any unique text. The same key and body take effect only once.")
    ]
}


class Accepted(msgspec.Struct):
    """How many events Redis has taken, and the id of their entry in the task's stream."""

    accepted: int
    entry: str


class Reply(Forecast, kw_only=True):
    """The round's forecast. If the predictions were late, it was made without them."""

    late: bool


class _Waiting(OfTask):
    timeout: Timeout = 10


async def post_events(service: Service, request: Request, given: OfTask) -> Accepted:
    """Post one event, or an array of them.

    The reply comes once Redis has them all. If any is malformed, none is stored. What only the
    worker can judge, such as a second outcome, shows in the round's receipt.
    """
    entry_id, events = await _store(service, request, given.task, Batch)
    return Accepted(len(events) if isinstance(events, list) else 1, entry_id.decode())


async def predict(service: Service, request: Request, given: _Waiting) -> Reply:
    """Post predictions, or ask for an action, and get the forecast.

    The body is one event. After a 504 it is stored all the same, and may be posted again.
    """
    entry_id, event = await _store(service, request, given.task, Asking)
    result = await result_of(service.client, given.task, entry_id, event, given.timeout)
    if result.forecast is None:
        raise Refusal(409, f"there is no forecast: {result.reason}")
    return Reply(*msgspec.structs.astuple(result.forecast), late=result.reason is not None)


async def _store(service: Service, request: Request, task: str, shape: Any) -> tuple[bytes, Any]:
    body = await read_body(request)
    try:
        settings = await task_settings_async(service.client, task)
    except NoSuchTask:
        raise Refusal(404, f"there is no task named {task!r}; PUT /tasks/{task} makes it") from None
    payload, events = checked(body, shape, settings.kind)
    entry = Entry("json", payload)
    if key := request.headers.get(_RETRY_KEY):
        # With the body in it, a key that is used again by mistake cannot swallow new events.
        digest = blake2b(key.encode() + b"\0" + body, digest_size=16).hexdigest()
        entry = Entry("json", payload, digest, 1)
    return await Sender(service.client, task, settings).deliver(entry, timeout=0), events


_PREDICTIONS = {"type": "predictions", "round": "r1", "values": {"gam": 41.2, "gbm": 43.0}}

ROUTES = [
    Operation(
        "POST",
        "/tasks/{task}/events",
        post_events,
        {202: Accepted},
        errors=(409, 429),
        body=Batch,
        example=[_PREDICTIONS, {"type": "outcome", "round": "r1", "value": 42.1}],
        headers=_HEADERS,
    ),
    Operation(
        "POST",
        "/tasks/{task}/predict",
        predict,
        {200: Reply},
        errors=(409, 429, 504),
        body=Asking,
        example=_PREDICTIONS | {"round": "r2"},
        headers=_HEADERS,
    ),
]
