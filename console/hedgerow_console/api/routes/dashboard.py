"""The dashboard's page, and the data that it polls. These are its own, and not part of the API."""

import asyncio
from functools import cache
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from hedgerow.schema.events import Key, Name
from hedgerow.schema.queries import (
    Question,
    RecentNotes,
    RoundBreakdown,
    RoundCount,
    SearchText,
    SeriesSearch,
    SeriesTrack,
    TaskCalibration,
    TaskChanges,
    TaskCurves,
    TaskGroups,
)
from hedgerow.schema.receipts import Note
from hedgerow.schema.rule_catalog import BANDIT, RULES
from hedgerow.views.captions import captions_of
from hedgerow.views.change_words import marks_of
from hedgerow.views.wording import most_trusted
from hedgerow_console.api.errors import ApiError
from hedgerow_console.api.routes.jobs import OfJob, show_job
from hedgerow_console.api.routing import Handler, OfTask, Operation, Parameters, Service
from hedgerow_console.web.page import live_page
from hedgerow_console.web.report import job_notes, recipes_of
from hedgerow_producer.admin.absences import experts_who_left
from hedgerow_producer.admin.health import check_health, findings_of, redis_time_ms
from hedgerow_producer.admin.latest_rejections import latest_rejections
from hedgerow_producer.admin.status import read_status, read_statuses
from hedgerow_producer.merging.curves import rivals_in
from hedgerow_producer.queries import ask
from hedgerow_producer.tasks import count_partitions, list_tasks
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys

# The page names its own scripts in a meta element, which cannot forbid framing.
PAGE_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'"}
_TIMEOUT_SECONDS = 5
_AT_ONCE = b"0-0"  # A chart need not wait for the backlog.
_NOTES_OF_A_KIND = 10
_SETTINGS_SHOWN = ("kind", "rule", "loss", "partitions")
_IN_OVERVIEW = (
    *("task", "rounds", "left_out", "open_rounds", "backlog"),
    *("against_mean", "against_best", "scale_free", "since_change", "estimated"),
)


class _Search(OfTask):
    text: SearchText = ""


class _OfSeries(OfTask):
    series: Key = ""
    horizon: Key = ""


class _Track(_OfSeries):
    count: RoundCount = 100
    around: Key = ""


class _Round(_OfSeries, kw_only=True):
    round: Name


async def _home(_request: Request) -> Response:
    return HTMLResponse(_page(), headers=PAGE_HEADERS)


async def _access(service: Service, _request: Request, _given: Parameters) -> object:
    return {"needs_token": bool(service.token)}


async def _overview(service: Service, _request: Request, _given: Parameters) -> object:
    return await service.call(_read_overview)


async def _task(service: Service, _request: Request, given: OfTask) -> object:
    return await service.call(_read_task, given.task)


async def _job(service: Service, request: Request, given: OfJob) -> object:
    job = await show_job(service, request, given)
    if job.kind == "compare" and job.result:
        job.result["recipes"] = recipes_of(job.result)
    return {"job": job, "notes": job_notes(job)}


async def _curves(service: Service, _request: Request, given: OfTask) -> object:
    rivals = None
    if await count_partitions(service.client, given.task) > 1:
        rivals = rivals_in(await service.call(read_status, given.task))
    return await _ask(service, given, TaskCurves(rivals))


async def _groups(service: Service, _request: Request, given: OfTask) -> object:
    return await _ask(service, given, TaskGroups())


async def _calibration(service: Service, _request: Request, given: OfTask) -> object:
    return await _ask(service, given, TaskCalibration())


async def _marks(service: Service, _request: Request, given: OfTask) -> object:
    return marks_of(await _ask(service, given, TaskChanges()))


async def _series(service: Service, _request: Request, given: _Search) -> object:
    return await _ask(service, given, SeriesSearch(given.text))


async def _track(service: Service, _request: Request, given: _Track) -> object:
    question = SeriesTrack(given.series, given.horizon, given.count, given.around)
    missing = f"this series has no round {given.around!r}; give an id, or a date such as 2024-03-01"
    track = await _ask(service, given, question)
    return _found(track, missing if given.around else "this series has not been forecast")


async def _round(service: Service, _request: Request, given: _Round) -> object:
    track = await _ask(service, given, RoundBreakdown(given.series, given.horizon, given.round))
    return _found(track, "the task has no such round, or had no archive to keep it")


async def _notes(service: Service, _request: Request, given: OfTask) -> list[Note]:
    questions = (RecentNotes(kind, _NOTES_OF_A_KIND) for kind in ("rejected", "late", "unmatched"))
    answers = await asyncio.gather(*(_ask(service, given, question) for question in questions))
    return sorted((note for notes in answers for note in notes), key=lambda note: -note.time_ms)


async def _ask(service: Service, given: OfTask, question: Question[Any]) -> Any:
    return await ask(service.client, given.task, question, _TIMEOUT_SECONDS, _AT_ONCE)


def _found(answer: msgspec.Raw, otherwise: str) -> msgspec.Raw:
    if bytes(answer) == b"null":
        raise ApiError(404, otherwise)
    return answer


def _read_overview(client: Client) -> object:
    statuses, now_ms = read_statuses(client, list_tasks(client)), redis_time_ms(client)
    rejected = latest_rejections(client, statuses, now_ms)
    rows = [
        {name: getattr(status, name) for name in _IN_OVERVIEW}
        | {
            "settings": {name: status.settings.get(name) for name in _SETTINGS_SHOWN},
            "experts": len(status.experts),
            "favourite": most_trusted(status),
            "last_seen_ms": max((each.last_seen_ms for each in status.experts.values()), default=0),
            "findings": findings_of(status, rejected[status.task], now_ms),
        }
        for status in statuses
    ]
    return {"tasks": rows, "now_ms": now_ms}


def _read_task(client: Client, name: str) -> object:
    status, now_ms = read_status(client, name), redis_time_ms(client)
    kind = BANDIT if status.estimated else status.settings.get("kind")
    return {
        "status": status,
        "born": (client.hget(TaskKeys.of(name).task, "born") or b"").hex(),
        "captions": captions_of(status, status.settings),
        "left": sorted(experts_who_left(status, now_ms)),
        "findings": check_health(client, status, now_ms),
        "rules": [rule for rule in RULES if kind in RULES[rule].kinds],
        "now_ms": now_ms,
    }


_page = cache(live_page)


def _private(path: str, handler: Handler) -> Operation:
    return Operation("GET", f"/dashboard/{path}", handler, {200: None}, documented=False)


ROUTES = [
    Route("/", _home),
    _private("access", _access),
    _private("jobs/{job}", _job),
    _private("tasks", _overview),
    _private("tasks/{task}", _task),
    _private("tasks/{task}/curves", _curves),
    _private("tasks/{task}/groups", _groups),
    _private("tasks/{task}/calibration", _calibration),
    _private("tasks/{task}/marks", _marks),
    _private("tasks/{task}/series", _series),
    _private("tasks/{task}/track", _track),
    _private("tasks/{task}/round", _round),
    _private("tasks/{task}/notes", _notes),
]
