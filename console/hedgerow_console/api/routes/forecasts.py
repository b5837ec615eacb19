"""Reading forecasts in order: a page at a time, or as server-sent events."""

import time
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.requests import Request
from starlette.responses import StreamingResponse

from hedgerow.errors import InputError
from hedgerow.schema.events import Key
from hedgerow.schema.forecast_filter import ForecastFilter
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.queries import LatestForecasts
from hedgerow_console.api.errors import EXPECTED, ApiError, problem_of
from hedgerow_console.api.routing import OfTask, Operation, Service, Timeout
from hedgerow_producer.consumer import OLDEST, POSITION, ForecastCursor, PositionedForecast
from hedgerow_producer.queries import ask

_EVENT_STREAM = "text/event-stream"
_RESUME = "Last-Event-ID"
_HEARTBEAT_SECONDS = 15
_SENT_AT_ONCE = 1000
_Position = Annotated[
    str,
    Meta(
        description="`oldest`, `now`, or a position.",
        extra_json_schema={"pattern": f"^(?:{POSITION})$"},  # Checked by ForecastCursor.
    ),
]


class Page(msgspec.Struct):
    """Give the position as `after` to go on. An empty page means that there are no more yet."""

    forecasts: list[Forecast]
    position: str


class _From(OfTask):
    after: _Position = OLDEST
    final: Annotated[bool, Meta(description="Leave out provisional forecasts.")] = False
    limit: Annotated[int, Meta(ge=1, le=10_000, description="Of a page.")] = 1000
    series: Key | None = None
    since: Annotated[Key, Meta(description="The first round: a time or a number.")] | None = None
    until: Annotated[Key, Meta(description="The last round.")] | None = None


class _OfSeries(OfTask):
    series: Key = ""
    timeout: Timeout = 10


async def read_forecasts(
    service: Service, request: Request, given: _From
) -> Page | StreamingResponse:
    """Read or follow the forecasts after a position.

    With `Accept: text/event-stream` the reply never ends: each event's data is a forecast and its
    id a position. `Last-Event-ID` takes the place of `after`.
    A 409 means that some were trimmed unread.
    """
    after = request.headers.get(_RESUME) or given.after
    cursor = ForecastCursor(service.client, given.task, after, final=given.final)
    try:
        wanted = ForecastFilter(given.series, given.since, given.until)
    except InputError as error:
        raise ApiError(409, str(error)) from None
    if _EVENT_STREAM in request.headers.get("accept", "") and request.method == "GET":
        first = await cursor.read(follow=False)  # An error here can still have its own status.
        events = _events(service, cursor, first or iter(()), wanted)
        return StreamingResponse(events, 200, {"X-Accel-Buffering": "no"}, _EVENT_STREAM)
    found: list[Forecast] = []
    while len(found) < given.limit and (some := await cursor.read(follow=False)) is not None:
        found += islice(filter(wanted, (one for _, one in some)), given.limit - len(found))
    return Page(found, cursor.position)


async def read_latest(service: Service, _request: Request, given: _OfSeries) -> list[Forecast]:
    """Read one series' latest forecast for each horizon. The list is empty if it has none."""
    return await ask(service.client, given.task, LatestForecasts(given.series), given.timeout)


async def _events(
    service: Service,
    cursor: ForecastCursor,
    some: Iterator[PositionedForecast] | None,
    wanted: ForecastFilter,
) -> AsyncIterator[bytes]:
    encode, heartbeat = msgspec.json.encode, 0.0
    try:
        while some is not None and not service.is_stopping():
            some = (each for each in some if wanted(each.forecast))
            while part := list(islice(some, _SENT_AT_ONCE)):
                yield b"".join(b"id: %b\ndata: %b\n\n" % (at.encode(), encode(f)) for at, f in part)
            if time.monotonic() >= heartbeat:
                # With no data it raises no event, but a browser resumes from it.
                yield f"id: {cursor.position}\n\n".encode()
                heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
            some = await cursor.read(follow=True)
    except EXPECTED as error:
        yield b"event: problem\ndata: %b\n\n" % encode(problem_of(error))


ROUTES = [
    Operation(
        "GET",
        "/tasks/{task}/forecasts",
        read_forecasts,
        {200: Page},
        errors=(409,),
        headers={_RESUME: Annotated[str, Meta(pattern=f"^(?:{POSITION})?$")]},
        streams=True,
    ),
    Operation("GET", "/tasks/{task}/latest", read_latest, {200: list[Forecast]}, (504,)),
]
