"""Creating, listing, showing, changing and deleting tasks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from msgspec import UNSET, Meta, UnsetType
from starlette.requests import Request
from starlette.responses import Response

from hedgerow.errors import InputError
from hedgerow.schema.changes import Set
from hedgerow.schema.groups import GROUPS_SHOWN, By, GroupCount, Groups
from hedgerow.schema.queries import ScoresBy
from hedgerow.schema.rule_catalog import KINDS, RULES
from hedgerow.schema.setting_changes import LIVE
from hedgerow.schema.settings import LOSSES, Settings, make_settings
from hedgerow_console.api.errors import ApiError, json_reply, with_choices
from hedgerow_console.api.routes.changes import make_change
from hedgerow_console.api.routing import (
    RETRY_HEADERS,
    OfTask,
    Operation,
    Parameters,
    Service,
    Timeout,
    read_body,
)
from hedgerow_console.api.setting_meanings import MEANINGS
from hedgerow_console.api.validation import with_integers
from hedgerow_producer import jobs, tasks
from hedgerow_producer.admin.status import Status, read_status
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.queries import ask

_Duration = Annotated[str, Meta(pattern=r"^[0-9]*\.?[0-9]+ ?(ms|s|m|h|d)?$")]


def _optional_settings(title: str, names: Sequence[str], *, nullable: bool = False) -> Any:
    """These settings, with no default: what one defaults to depends on the others."""
    kinds = get_type_hints(Settings, include_extras=True)
    losses = dict.fromkeys(sum(LOSSES.values(), ()))
    for name, choices in (("kind", KINDS), ("rule", RULES), ("loss", losses)):
        kinds[name] = Literal[tuple(choices)]
    kinds["deadline"] |= _Duration
    optional = UnsetType | None if nullable else UnsetType
    described = {name: Meta(extra_json_schema={"description": MEANINGS[name]}) for name in names}
    fields = [(name, Annotated[kinds[name] | optional, described[name]], UNSET) for name in names]
    return msgspec.defstruct(title, fields, forbid_unknown_fields=True)


def _listed(names: Sequence[str]) -> str:
    """The page shows a body's schema only after several clicks."""
    return "\n".join(f"- `{name}`: {MEANINGS[name]}" for name in names)


_NewTask = _optional_settings("NewTask", Settings.__struct_fields__)
_LiveSettings = _optional_settings("LiveSettings", LIVE, nullable=True)


class _Waiting(OfTask):
    timeout: Timeout = 10


class _Scores(OfTask):
    by: By
    limit: GroupCount = GROUPS_SHOWN
    timeout: Timeout = 10


async def list_tasks(service: Service, _request: Request, _given: Parameters) -> list[str]:
    """List the tasks' names."""
    return await service.call(tasks.list_tasks)


async def create_task(service: Service, request: Request, given: OfTask) -> Response:
    """Create a task.

    The body holds any settings, and `{}` takes the defaults. Repeating it is harmless.
    """
    options, status = await _read_settings(request, _NewTask), 201
    with suppress(NoSuchTask):
        await tasks.task_settings_async(service.client, given.task)
        status = 200
    try:
        settings = make_settings(**options)
        await service.call(tasks.create_task, given.task, settings)
    except InputError as error:
        raise ApiError(409, str(error)) from None
    return json_reply(settings, status)


async def change_settings(service: Service, request: Request, given: _Waiting) -> Response:
    """Change those of a live task's settings that need no relearning.

    Null restores a default. The reply is the task's settings as they stand. After a 202 the change
    is stored, and takes effect when a worker reaches it in the backlog.
    """
    change = Set(await _read_settings(request, _LiveSettings))
    in_effect = await make_change(service, request, given.task, change, given.timeout)
    settings = await tasks.task_settings_async(service.client, given.task)
    return json_reply(settings, 200 if in_effect else 202)


async def _read_settings(request: Request, shape: Any) -> dict[str, Any]:
    body = await read_body(request)
    try:
        options = msgspec.convert(with_integers(msgspec.json.decode(body)), shape)
    except (ValueError, RecursionError) as error:
        raise InputError(f"bad settings: {with_choices(error, shape)}") from None
    return dict(msgspec.to_builtins(options))


async def show_task(service: Service, _request: Request, given: OfTask) -> Status:
    """Show a task's settings, scores, weights and backlog."""
    return await service.call(read_status, given.task)


async def show_scores(service: Service, _request: Request, given: _Scores) -> Groups:
    """Show loss against the mean, bias and coverage by series or by horizon, the worst first."""
    return await ask(service.client, given.task, ScoresBy(given.by, given.limit), given.timeout)


async def delete_task(service: Service, _request: Request, given: OfTask) -> None:
    """Delete a task with its events, its forecasts and all that it has learnt."""
    await service.call(tasks.delete_task, given.task)
    await service.call(jobs.forget_jobs, given.task)


ROUTES = [
    Operation("GET", "/tasks", list_tasks, {200: list[str]}),
    Operation(
        "PUT",
        "/tasks/{task}",
        create_task,
        {201: Settings, 200: Settings},
        errors=(409, 429),
        details=_listed(Settings.__struct_fields__),
        body=_NewTask,
        example={"experts": ["gam", "gbm"], "deadline": "5s"},
    ),
    Operation(
        "PATCH",
        "/tasks/{task}",
        change_settings,
        {200: Settings, 202: Settings},
        errors=(409, 429),
        details=_listed(LIVE),
        body=_LiveSettings,
        example={"deadline": "10s", "max_series": 2_000_000},
        headers=RETRY_HEADERS,
    ),
    Operation("GET", "/tasks/{task}", show_task, {200: Status}),
    Operation("GET", "/tasks/{task}/scores", show_scores, {200: Groups}, (504,)),
    Operation("DELETE", "/tasks/{task}", delete_task, {204: None}),
]
