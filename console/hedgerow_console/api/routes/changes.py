"""Changing a live task's experts, and listing what has been changed."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response

from hedgerow.errors import InputError
from hedgerow.schema.changes import CHANGE_BYTES, Change, Changed, decode_change
from hedgerow.schema.events import check_size, encode
from hedgerow.schema.queries import TaskChanges
from hedgerow_console.api.errors import ApiError, json_reply
from hedgerow_console.api.routing import (
    RETRY_HEADERS,
    OfTask,
    Operation,
    Service,
    Timeout,
    read_body,
    retry_id,
)
from hedgerow_producer import jobs
from hedgerow_producer.admin.status import Status, read_status
from hedgerow_producer.control import change_task
from hedgerow_producer.queries import ask
from hedgerow_producer.tasks import task_settings_async

_Backtest = Annotated[list[dict[str, Any]], Meta(min_length=1)]


class _Waiting(OfTask):
    timeout: Timeout = 10


async def post_change(service: Service, request: Request, given: _Waiting) -> Response:
    """Pause, resume, retire, pin, unpin or rename an expert, or set settings.

    The reply is the task's status. After a 202 the change is stored, and takes effect when a worker
    reaches it in the backlog.
    """
    change = decode_change(await read_body(request, CHANGE_BYTES))
    in_effect = await make_change(service, request, given.task, change, given.timeout)
    return json_reply(await service.call(read_status, given.task), 200 if in_effect else 202)


async def make_change(
    service: Service, request: Request, task: str, change: Change, timeout: float
) -> bool:
    return await change_task(
        service.client, task, change, timeout, retry_id(request, encode(change))
    )


async def list_changes(service: Service, _request: Request, given: _Waiting) -> list[Changed]:
    """List every change of experts or settings that has taken effect, oldest first."""
    return await ask(service.client, given.task, TaskChanges(), given.timeout)


async def add_experts(service: Service, request: Request, given: OfTask) -> jobs.Job:
    """Bring in new experts with their predictions for past rounds, and relearn the weights.

    The body is a table, with an object for each row. Read the job until it is `done` or `failed`.
    """
    from hedgerow_producer.jobs.backtests import start_adding  # Loads polars.

    check_size(body := await read_body(request))
    try:
        rows = msgspec.json.decode(body, type=_Backtest)
    except (ValueError, RecursionError) as error:
        raise InputError(f"bad backtest: {error}") from None
    await task_settings_async(service.client, given.task)
    try:
        return await service.call(start_adding, given.task, rows)
    except InputError as error:
        raise ApiError(409, str(error)) from None


ROUTES = [
    Operation(
        "POST",
        "/tasks/{task}/changes",
        post_change,
        {200: Status, 202: Status},
        errors=(409, 429),
        body=Change,
        example={"type": "pause", "expert": "gbm"},
        headers=RETRY_HEADERS,
    ),
    Operation("GET", "/tasks/{task}/changes", list_changes, {200: list[Changed]}, (504,)),
    Operation(
        "POST",
        "/tasks/{task}/experts",
        add_experts,
        {202: jobs.Job},
        errors=(409, 429),
        body=_Backtest,
        example=[{"round": "r1", "lstm": 42.3}],
    ),
]
