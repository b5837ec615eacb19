"""`jobs`, and the commands that start or list a task's jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.errors import InputError
from hedgerow.schema.rule_catalog import RULES
from hedgerow_console.cli.options import (
    AsJson,
    Assignments,
    RedisUrl,
    Task,
    connected,
    options_from,
)

if TYPE_CHECKING:
    from hedgerow_producer.jobs import Job

NewRule = Annotated[str | None, typer.Option(help=f"{', '.join(RULES)}. Default: the task's.")]
NewLoss = Annotated[str | None, typer.Option(help="Another loss that suits the task's kind.")]
OfTask = Annotated[
    str | None, typer.Option("--task", metavar="TASK", help="Use a task's history, not a file.")
]


def jobs(context: typer.Context, redis: RedisUrl = None) -> None:
    """Run comparisons, reports and rebuilds until SIGTERM or Ctrl-C."""
    with connected(context, redis) as client:
        from hedgerow_worker.jobs.main import run_job_worker

        run_job_worker(client)


def rebuild(
    context: typer.Context,
    task: Task,
    rule: NewRule = None,
    loss: NewLoss = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    redis: RedisUrl = None,
) -> None:
    """Relearn the weights from the corrected history, under any new settings."""
    from hedgerow_console.terminal.export import print_json
    from hedgerow_producer.jobs.waiting import LeftWaiting

    options = options_from(assignments, rule=rule, loss=loss)
    try:
        job = run_job(context, redis, "rebuild", task, options)
    except LeftWaiting as waiting:
        job = waiting.job
    if as_json:
        print_json(job)
    elif job.result:
        settings = job.result["settings"]
        print(f"Task {task} is rebuilt: rule {settings['rule']}, {settings['loss']} loss.")
    else:
        print(f"No worker is running task {task}, so job {job.id} waits for one.")
        print(f"`hedgerow task jobs {task}` will say whether it took effect.")


def report(
    context: typer.Context,
    task: Task,
    out: Annotated[Path, typer.Argument(metavar="FILE.html", help="Where to write it.")],
    rule: NewRule = None,
    loss: NewLoss = None,
    assignments: Assignments = None,
    redis: RedisUrl = None,
) -> None:
    """Write a task's page as one file. With other settings, it shows what they would have done."""
    run_job(context, redis, "report", task, options_from(assignments, rule=rule, loss=loss), out)
    print(f"The report is in {out}.")


def compare_task(
    context: typer.Context,
    url: str | None,
    task: str | None,
    options: dict[str, Any],
    switches: int | None,
    page: Path | None,
    as_json: bool,
    for_files: bool,
) -> None:
    """`compare --task`. `for_files` says that a file, or a flag for one, was given."""
    import msgspec

    from hedgerow_console.terminal.export import print_json

    if not task:
        raise InputError("give a FILE to compare the rules on, or --task")
    if for_files:
        raise InputError("--task takes no file, and none of the flags for reading one")
    options |= {} if switches is None else {"switches": switches}
    job = run_job(context, url, "compare", task, options, page)
    job.result.pop("curves", None)  # They are for charts, and would bury the scores.
    if as_json:
        print_json(job.result)
    else:
        from hedgerow.schema.comparison import Comparison
        from hedgerow_console.terminal.summary import comparison_view, show

        show(comparison_view(msgspec.convert(job.result, Comparison)))


def list_(
    context: typer.Context,
    task: Task,
    cancel: Annotated[str | None, typer.Option(metavar="JOB", help="Cancel this job.")] = None,
    as_json: AsJson = False,
    redis: RedisUrl = None,
) -> None:
    """List a task's latest jobs, newest first."""
    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.text import printable
    from hedgerow_producer.jobs import cancel_job, list_jobs
    from hedgerow_producer.tasks import task_settings

    with connected(context, redis) as client:
        task_settings(client, task)
        if cancel:
            if all(job.id != cancel for job in list_jobs(client, task)):
                raise InputError(f"task {task} has no job {cancel!r}")
            cancel_job(client, cancel)
        listed = list_jobs(client, task)
    if as_json:
        print_json(listed)
        return
    for job in listed:
        running = job.stage and f"{job.progress:.0%}, {job.stage}"
        detail = job.error or running or (job.covered.note if job.covered else "")
        print(f"{job.id}  {job.kind:7}  {job.state:9}  {printable(detail)}".rstrip())


def run_job(
    context: typer.Context,
    url: str | None,
    kind: str,
    task: str,
    options: dict[str, Any],
    page: Path | None = None,
) -> "Job":
    """Start a job, and give it back when it is done and any page is written."""
    from hedgerow_console.cli.job_wait import wait_for
    from hedgerow_console.web.report import job_html
    from hedgerow_producer.jobs import start_task_job
    from hedgerow_producer.jobs.submit import check_task_job
    from hedgerow_producer.jobs.waiting import require_job_worker

    if page and not page.parent.is_dir():
        raise InputError(f"there is no folder {page.parent}")
    with connected(context, url) as client:
        check_task_job(client, kind, task, options)
        require_job_worker(client)
        job = wait_for(client, start_task_job(client, kind, task, options))
    if page:
        page.write_text(job_html(job), encoding="utf-8")
    return job
