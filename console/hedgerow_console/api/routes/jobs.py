"""Starting and watching a task's background jobs."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from hedgerow.errors import InputError
from hedgerow_console.api.errors import ApiError, with_choices
from hedgerow_console.api.routing import OfTask, Operation, Parameters, Service, read_body
from hedgerow_console.web.report import job_html
from hedgerow_producer import jobs
from hedgerow_producer.jobs import Job
from hedgerow_producer.tasks import task_settings_async

_LARGEST_BODY = 2**20


class NewJob(msgspec.Struct, forbid_unknown_fields=True):
    """`settings` holds those that differ from the task's. `switches` is for a comparison."""

    kind: Literal["compare", "report", "rebuild"]
    settings: dict[str, Any] = {}
    switches: Annotated[int, Meta(ge=0, le=10**6)] | UnsetType = UNSET


class TaskJobs(msgspec.Struct):
    """With no job workers, queued jobs wait."""

    jobs: list[Job]
    workers: int


class OfJob(Parameters):
    job: Annotated[str, Meta(max_length=100)]


async def start_job(service: Service, request: Request, given: OfTask) -> Job:
    """Start a comparison, a report or a rebuild.

    Read the job until its state is `done`, `failed` or `cancelled`.
    """
    body = await read_body(request, _LARGEST_BODY)
    try:
        new = msgspec.json.decode(body, type=NewJob)
    except (ValueError, RecursionError) as error:
        raise InputError(f"bad job: {with_choices(error, NewJob)}") from None
    await task_settings_async(service.client, given.task)
    options = new.settings | ({} if new.switches is UNSET else {"switches": new.switches})
    try:
        return await service.call(jobs.start_task_job, new.kind, given.task, options)
    except InputError as error:
        raise ApiError(409, str(error)) from None


async def list_jobs(service: Service, _request: Request, given: OfTask) -> TaskJobs:
    """List a task's latest jobs, newest first and without their results."""
    await task_settings_async(service.client, given.task)
    listed = await service.call(jobs.list_jobs, given.task)
    return TaskJobs(listed, (await service.call(jobs.job_counts)).workers)


async def show_job(service: Service, _request: Request, given: OfJob) -> Job:
    """Show a job's state, progress and error, what it covered, and its result."""
    try:
        return await service.call(jobs.read_job, given.job)
    except jobs.NoSuchJob as error:
        raise ApiError(404, str(error)) from None


async def cancel_job(service: Service, request: Request, given: OfJob) -> Job:
    """Cancel a job that is queued or running, unless it has begun to change its task."""
    await show_job(service, request, given)
    try:
        return await service.call(jobs.cancel_job, given.job)
    except InputError as error:
        raise ApiError(409, str(error)) from None


async def download_job(service: Service, request: Request, given: OfJob) -> Response:
    """Download a finished report or comparison, as one HTML file that opens offline."""
    job = await show_job(service, request, given)
    if job.state != "done" or job.kind not in ("compare", "report"):
        raise ApiError(409, f"this is a {job.kind} job that is {job.state}, so it has no page")
    saved_as = {"Content-Disposition": f'attachment; filename="{job.kind}-{job.id}.html"'}
    return HTMLResponse(await run_in_threadpool(job_html, job), headers=saved_as)


ROUTES = [
    Operation(
        "POST",
        "/tasks/{task}/jobs",
        start_job,
        {202: Job},
        errors=(409, 429),
        body=NewJob,
        example={"kind": "rebuild", "settings": {"rule": "mlpol"}},
    ),
    Operation("GET", "/tasks/{task}/jobs", list_jobs, {200: TaskJobs}),
    Operation("GET", "/jobs/{job}", show_job, {200: Job}),
    Operation("DELETE", "/jobs/{job}", cancel_job, {200: Job}, errors=(409,)),
    Operation("GET", "/jobs/{job}/html", download_job, {200: None}, errors=(409,)),
]
