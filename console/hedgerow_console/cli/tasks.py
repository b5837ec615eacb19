"""`task ...` and `status`."""

import sys
import time
from contextlib import suppress
from typing import Annotated, Literal

import typer

from hedgerow.errors import HedgerowError, InputError
from hedgerow_console.cli import jobs, task_export
from hedgerow_console.cli.experts import ANSWER_SECONDS, make_change
from hedgerow_console.cli.options import (
    AsJson,
    Assignments,
    Kind,
    Loss,
    RedisUrl,
    Rule,
    Task,
    connected,
    options_from,
    settings_from,
)

ByOption = Annotated[
    Literal["series", "horizon"] | None,
    typer.Option(help="Show loss against the mean, bias and coverage for each, the worst first."),
]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="The most rows that --by gives.")]
ROWS = 20

app = typer.Typer(
    help="Create, show, change, rebuild, move and delete tasks.", no_args_is_help=True
)


@app.command()
def create(
    context: typer.Context,
    task: Task,
    kind: Kind = None,
    rule: Rule = None,
    loss: Loss = None,
    assignments: Assignments = None,
    experts: Annotated[
        str | None, typer.Option(metavar="A,B", help="A round closes once these have all answered.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="5s", help="A round closes this long after it opens.")
    ] = None,
    redis: RedisUrl = None,
) -> None:
    """Create a task."""
    from hedgerow_producer.tasks import create_task

    settings = settings_from(
        assignments, kind=kind, rule=rule, loss=loss, experts=experts, deadline=deadline
    )
    with connected(context, redis) as client:
        create_task(client, task, settings)
    print(f"Task {task} is ready: rule {settings.rule}, {settings.loss} loss.")


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False, redis: RedisUrl = None) -> None:
    """List the tasks' names."""
    from hedgerow_console.terminal.export import print_json
    from hedgerow_producer.tasks import list_tasks

    with connected(context, redis) as client:
        names = list_tasks(client)
    if as_json:
        print_json(names)
    elif names:
        print("\n".join(names))


@app.command()
def show(
    context: typer.Context, task: Task, as_json: AsJson = False, redis: RedisUrl = None
) -> None:
    """Show a task's settings."""
    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.summary import settings_view, show
    from hedgerow_producer.tasks import task_settings

    with connected(context, redis) as client:
        settings = task_settings(client, task)
    if as_json:
        print_json(settings)
    else:
        show(settings_view(settings))


@app.command("set")
def set_(
    context: typer.Context,
    task: Task,
    assignments: Annotated[
        list[str],
        typer.Argument(metavar="NAME=VALUE...", help="Such as deadline=5s or experts=gam,gbm."),
    ],
    redis: RedisUrl = None,
) -> None:
    """Change a live task's experts, deadline, backfill, limits and the like."""

    from hedgerow.schema.changes import Set
    from hedgerow.views.change_words import settings_in_words
    from hedgerow_console.terminal.text import printable
    from hedgerow_producer.tasks import task_settings

    changes = options_from(assignments, given_as="`task set`")
    with connected(context, redis) as client:
        if make_change(client, task, Set(changes)):
            settings = task_settings(client, task)
            now = settings_in_words({name: getattr(settings, name) for name in changes})
            print(printable(f"Task {task} now has {now}."))


@app.command()
def changes(
    context: typer.Context, task: Task, as_json: AsJson = False, redis: RedisUrl = None
) -> None:
    """List every change of a task's experts or settings, with its time."""
    from hedgerow.schema.queries import TaskChanges
    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.summary import changes_view, show
    from hedgerow_producer.queries import ask
    from hedgerow_producer.transport.sync import run

    with connected(context, redis) as client:
        made = run(ask(client, task, TaskChanges(), ANSWER_SECONDS))
    if as_json:
        print_json(made)
    else:
        show(changes_view(made) if made else f"Task {task} has never been changed.")


app.command()(jobs.rebuild)
app.command()(jobs.report)
app.command("jobs")(jobs.list_)
app.command()(task_export.export)
app.command("import")(task_export.import_)


@app.command()
def delete(
    context: typer.Context,
    task: Task,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    redis: RedisUrl = None,
) -> None:
    """Delete a task with its events, forecasts, archive and all that it has learnt."""
    from hedgerow_producer.admin.archives import purge_task
    from hedgerow_producer.jobs import forget_jobs
    from hedgerow_producer.tasks import delete_task

    with connected(context, redis) as client:
        if sys.stdin.isatty() and not yes:
            typer.confirm(f"Delete task {task} and all that it has learnt?", abort=True)
        delete_task(client, task)
        forget_jobs(client, task)
        with suppress(HedgerowError):  # A worker will see to it.
            purge_task(client, task)
    print(f"Task {task} is deleted.")


def status(
    context: typer.Context,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="Default: all.")] = None,
    by: ByOption = None,
    limit: Limit = ROWS,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second.")] = False,
    redis: RedisUrl = None,
) -> None:
    """Show loss, regret, weights and backlog."""
    from hedgerow.schema.groups import Groups
    from hedgerow.schema.queries import ScoresBy
    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.summary import groups_view, overview, refreshing, status_view
    from hedgerow_producer.admin.health import check_health, redis_time_ms
    from hedgerow_producer.admin.status import Status, read_status, read_statuses
    from hedgerow_producer.queries import ask
    from hedgerow_producer.tasks import list_tasks
    from hedgerow_producer.transport.sync import run

    if by and not task:
        raise InputError("--by needs a TASK")
    with connected(context, redis) as client, refreshing(watch and not as_json) as draw:
        while True:
            found: Groups | Status | list[Status]
            if not task:
                found = read_statuses(client, list_tasks(client))
            elif by:
                found = run(ask(client, task, ScoresBy(by, limit), ANSWER_SECONDS))
            else:
                found = read_status(client, task)
            if as_json:
                print_json(found)
            elif isinstance(found, Groups):
                draw(groups_view(found))
            elif isinstance(found, list):
                draw(overview(found))
            else:
                draw(status_view(found, check_health(client, found, redis_time_ms(client))))
            if not watch:
                return
            time.sleep(1)
