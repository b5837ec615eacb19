"""`task export` and `task import`."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from hedgerow.errors import HedgerowError, InputError
from hedgerow.storage.whole_files import replacing
from hedgerow_console.cli.options import RedisUrl, Task, connected

if TYPE_CHECKING:
    import polars as pl

    from hedgerow_producer.transport.connection import Client

_TABLES = (".csv", ".parquet")
_OTHER_FORMATS = (".tsv", ".xlsx", ".json", ".jsonl", ".gz", ".zip", ".html")


def export(
    context: typer.Context,
    task: Task,
    target: Annotated[
        Path, typer.Argument(metavar="FILE", help="Such as load.hedgerow, load.csv, load.parquet.")
    ],
    redis: RedisUrl = None,
) -> None:
    """Write the whole task for `task import`, or its history as CSV or Parquet."""
    from hedgerow_producer.admin.export import export_task

    if (suffix := target.suffix.lower()) in _OTHER_FORMATS:
        raise InputError(f"name the file .hedgerow, .csv or .parquet, not {suffix}")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"{target} is not a file in a folder that exists")
    with connected(context, redis) as client, replacing(target) as file:
        if suffix in _TABLES:
            _write_history(client, task, file, suffix)
            what = f"The history of {task} is in {target}."
        else:
            unread = sum(len(each.backlog) for each in export_task(client, task, file).partitions)
            what = f"Task {task} is in {target}"
            what += f", with its unread backlog ({unread:,} in all)." if unread else "."
    print(what)


def import_(
    context: typer.Context,
    source: Annotated[
        Path, typer.Argument(metavar="FILE", help="From `task export`, or a saved Mixture.")
    ],
    name: Annotated[
        str | None, typer.Option(help="Default: the name that it had, or the file's.")
    ] = None,
    redis: RedisUrl = None,
) -> None:
    """Make a task from a file, to go on where it was exported."""
    from hedgerow.ledger.task_file import read_task_file
    from hedgerow_producer.admin.export import import_task
    from hedgerow_producer.admin.snapshots import Snapshot
    from hedgerow_producer.tasks import decode_settings

    with connected(context, redis) as client, source.open("rb") as file:
        try:
            content = read_task_file(file)
            settings = decode_settings(content.task, content.fields.get(b"settings"))

            from hedgerow_worker.jobs.sources import ledger_of

            if len(content.partitions) != settings.partitions:
                raise InputError("it is damaged: it lacks some of its partitions")
            for each in content.partitions:
                own = decode_settings(each.task, each.fields.get(b"settings"))
                ledger_of(Snapshot(own, each.fields, each.parts, []), None)  # As a worker would.
        except HedgerowError as error:
            raise InputError(f"{source} cannot be imported: {error}") from None
        import_task(client, name := name or content.task or source.stem, content, file)
    print(f"Task {name} is ready: rule {settings.rule}, {settings.loss} loss.")


def _write_history(client: "Client", task: str, file: BinaryIO, suffix: str) -> None:
    from hedgerow_producer.tasks import partitions_of

    partitions = partitions_of(client, task)

    from hedgerow.backtest.from_history import HistoryTables, long_frames
    from hedgerow_console.terminal.export import safe_texts, write_parquet
    from hedgerow_worker.jobs.sources import covered_by, extent_of, load_past

    stores = [load_past(client, name) for name in partitions]
    pasts = list(map(HistoryTables, stores))
    extents = [extent_of(store, past.settled) for store, past in zip(stores, pasts, strict=True)]
    print(covered_by(extents).note, file=sys.stderr)
    lines = partial(long_frames, shown=safe_texts) if suffix == ".csv" else long_frames
    pasts = [past for past in pasts if past.rows] or pasts[:1]
    frames = _with_same_columns([chain.from_iterable(map(lines, past.pieces())) for past in pasts])
    if suffix == ".csv":
        for number, frame in enumerate(frames):
            frame.write_csv(
                file, include_header=not number, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ"
            )
        return
    write_parquet(file, frames)


def _with_same_columns(sources: "list[Iterator[pl.DataFrame]]") -> "Iterator[pl.DataFrame]":
    """One partition may have horizons or context that another lacks."""
    import polars as pl

    firsts = list(map(next, sources))
    widest_first = sorted(firsts, key=lambda frame: -frame.width)
    empty = pl.concat([frame.clear() for frame in widest_first], how="diagonal_relaxed")
    for first, rest in zip(firsts, sources, strict=True):
        for frame in chain([first], rest):
            yield pl.concat([empty, frame], how="diagonal_relaxed")
