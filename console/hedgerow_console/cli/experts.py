"""`expert ...`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.schema.phrases import counted, first_few
from hedgerow_console.cli.options import RedisUrl, Task, connected
from hedgerow_console.cli.table_options import Files, with_table_flags

if TYPE_CHECKING:
    from hedgerow.schema.changes import Change
    from hedgerow.tables import ReadOptions
    from hedgerow_producer.admin.status import Status
    from hedgerow_producer.transport.connection import Client

Name = Annotated[str, typer.Argument(metavar="NAME", help="The expert's name.")]
ANSWER_SECONDS = 10

app = typer.Typer(
    help="Pause, resume, retire, pin, rename and add a live task's experts.", no_args_is_help=True
)


@app.command()
def pause(context: typer.Context, task: Task, name: Name, redis: RedisUrl = None) -> None:
    """Give an expert no weight, and go on scoring it. One that is new starts paused."""
    _change(context, redis, task, type="pause", expert=name)


@app.command()
def resume(context: typer.Context, task: Task, name: Name, redis: RedisUrl = None) -> None:
    """End an expert's pause or retirement."""
    _change(context, redis, task, type="resume", expert=name)


@app.command()
def retire(context: typer.Context, task: Task, name: Name, redis: RedisUrl = None) -> None:
    """Give an expert no weight, and no longer await it or report it as missing."""
    _change(context, redis, task, type="retire", expert=name)


@app.command()
def pin(
    context: typer.Context,
    task: Task,
    name: Name,
    weight: Annotated[float, typer.Argument(metavar="WEIGHT", min=0, max=1, help="From 0 to 1.")],
    redis: RedisUrl = None,
) -> None:
    """Fix an expert's weight. The rule shares the rest among the others."""
    _change(context, redis, task, type="pin", expert=name, weight=weight)


@app.command()
def unpin(context: typer.Context, task: Task, name: Name, redis: RedisUrl = None) -> None:
    """Leave an expert's weight to the rule again."""
    _change(context, redis, task, type="unpin", expert=name)


@app.command()
def rename(
    context: typer.Context,
    task: Task,
    name: Name,
    to: Annotated[str, typer.Argument(metavar="NEW_NAME")],
    redis: RedisUrl = None,
) -> None:
    """Carry an expert's record to a new name. The old name still stands for it."""
    _change(context, redis, task, type="rename", expert=name, to=to)


@app.command()
@with_table_flags
def add(
    context: typer.Context,
    task: Task,
    files: Files,
    read_options: "ReadOptions",
    redis: RedisUrl = None,
) -> None:
    """Bring in new experts with their predictions for past rounds, and relearn the weights."""
    from hedgerow.tables import backtest_file
    from hedgerow_console.cli.job_wait import wait_for
    from hedgerow_console.terminal.table_report import describe
    from hedgerow_console.terminal.text import printable
    from hedgerow_producer.admin.status import read_status
    from hedgerow_producer.jobs.backtests import start_adding
    from hedgerow_producer.jobs.waiting import require_job_worker
    from hedgerow_producer.tasks import task_settings

    with connected(context, redis) as client:
        settings, labels = task_settings(client, task), read_status(client, task).labels
        source = backtest_file(files, settings, labels, read_options)
        describe(source)
        require_job_worker(client)
        result = wait_for(client, start_adding(client, task, source.table)).result
        added, weights = result["added"], read_status(client, task).weights
    names = first_few(added["experts"])
    print(printable(f"Added {names} to {counted(added['matched'], 'round')} of task {task}."))
    if added["unmatched"]:
        print(f"Left out {counted(added['unmatched'], 'row')} for which the task has no forecast.")
    now = first_few([f"{name} {weights.get(name, 0):.3f}" for name in added["experts"]])
    print(printable(f"The weights are relearnt: {now}."))


def make_change(client: "Client", task: str, change: "Change") -> bool:
    """Says so if the change is only queued."""
    from hedgerow_producer.control import change_task
    from hedgerow_producer.transport.sync import run

    if not (in_effect := run(change_task(client, task, change, ANSWER_SECONDS))):
        print(f"The change is queued until a worker reaches it; see `hedgerow status {task}`.")
    return in_effect


def _change(context: typer.Context, url: str | None, task: str, **fields: object) -> None:
    from hedgerow.schema.changes import decode_change
    from hedgerow.schema.events import encode
    from hedgerow_console.terminal.text import printable
    from hedgerow_producer.admin.status import read_status

    with connected(context, url) as client:
        if make_change(client, task, decode_change(encode(fields))):
            name = str(fields.get("to", fields["expert"]))
            print(printable(_state_of(read_status(client, task), name)))


def _state_of(status: "Status", name: str) -> str:
    from hedgerow.views.change_words import state_in_words

    if not (record := status.experts.get(name)):
        return f"The change has taken effect in task {status.task}."
    words = f"Expert {name} of task {status.task} is {state_in_words(record)}."
    if not (record.rounds or record.last_seen_ms):
        others = first_few([other for other in status.experts if other != name])
        words += f" It has never predicted. The other experts are: {others or 'none'}."
    if all(one.state in ("paused", "retired") for one in status.experts.values()):
        words += " No expert is left to forecast with."
    return words
