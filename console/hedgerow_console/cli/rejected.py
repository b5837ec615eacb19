"""`rejected`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema.phrases import counted
from hedgerow_console.cli.options import AsJson, RedisUrl, Task, connected

if TYPE_CHECKING:
    from hedgerow_producer.transport.connection import Client


def rejected(
    context: typer.Context,
    task: Task,
    after: Annotated[
        int, typer.Option(min=0, metavar="N", help="Leave out those numbered up to N.")
    ] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them to a new file, to be corrected.")
    ] = None,
    send: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Send the events of a corrected file.")
    ] = None,
    as_json: AsJson = False,
    redis: RedisUrl = None,
) -> None:
    """List rejected events and why, or correct and resend them."""
    from hedgerow_console.cli.corrections import read_corrected, write_for_correction
    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.rejections import read_rejected, show_newest
    from hedgerow_producer.admin.status import read_status

    if bool(out) + bool(send) + as_json > 1 or (send and after):
        raise InputError("give one of --out, --send and --json; --send takes no --after")
    with connected(context, redis) as client:
        trimmed = read_status(client, task).rejected_trimmed
        if send:
            _send(client, task, read_corrected(send))
        elif out:
            lines = counted(write_for_correction(out, read_rejected(client, task, after)), "line")
            print(f"Wrote {lines} to {out}. Correct or delete each, then give the file to --send.")
        elif as_json:
            print_json(list(read_rejected(client, task, after)))
        else:
            show_newest(read_rejected(client, task, after))
        if trimmed > after and not (send or as_json):
            print(f"The oldest {trimmed:,} passed rejected_bytes, and are no longer kept.")


def _send(client: "Client", task: str, events: list[bytes]) -> None:
    from hedgerow_console.cli.corrections import are_read, send_events
    from hedgerow_console.terminal.rejections import newest_number, read_rejected, show_newest

    before, sent = newest_number(client, task), counted(len(events), "event")
    entries = send_events(client, task, events)
    if not are_read(client, task, entries):
        print(f"Sent {sent}, which no worker has read yet; see `hedgerow status {task}`.")
    elif again := [one for one in read_rejected(client, task, before) if one.source in entries]:
        show_newest(again)
        raise HedgerowError(f"sent {sent}, of which {len(again):,} came back; see --after {before}")
    else:
        print(f"Sent {sent}, and none was rejected.")
