"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema.rule_catalog import DEFAULT_RULE, KINDS, RULES

if TYPE_CHECKING:
    from hedgerow.schema.settings import Settings
    from hedgerow_producer.transport.connection import Client

Task = Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")]
RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis",
        metavar="URL",
        help="The Redis to use. Default: $HEDGEROW_REDIS_URL, else that of `up` or `demo`.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Rule = Annotated[str | None, typer.Option(help=f"{', '.join(RULES)}. Default: {DEFAULT_RULE}.")]
Kind = Annotated[str | None, typer.Option(help=f"What is forecast: {', '.join(KINDS)}.")]
Loss = Annotated[
    str | None,
    typer.Option(help="square, absolute, percentage, pinball, brier, log. Default: by the kind."),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting, such as eta=0.5. Repeatable."),
]
MetricsPort = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="Port of /metrics. Default: 9464, or any if that is taken."
    ),
]


def settings_from(assignments: list[str] | None, **flags: Any) -> "Settings":
    from hedgerow.schema.settings import make_settings

    return make_settings(**options_from(assignments, **flags))


def options_from(
    assignments: list[str] | None, given_as: str = "--set", **flags: Any
) -> dict[str, Any]:
    """The flags that were given, and each --set."""
    options = {name: value for name, value in flags.items() if value is not None}
    for assignment in assignments or []:
        name, _, value = map(str.strip, assignment.partition("="))
        if not value:
            raise InputError(f"{given_as} takes NAME=VALUE, not {assignment!r}")
        if name in options:
            raise InputError(f"{name} is given twice")
        options[name] = value
    if options.get("loss") == "custom":
        raise InputError("a loss of your own works only in the Python library")
    return options


@contextmanager
def connected(context: typer.Context, url: str | None) -> Iterator["Client"]:
    """A client that has answered, with Redis's errors turned into one line each."""
    import redis

    from hedgerow_console.local.discovery import demo_for, explaining_restarts
    from hedgerow_console.local.environment import environment
    from hedgerow_producer.transport.connection import address, connect, explaining_outages, reason

    url = url or context.obj
    with environment(demo_for(context.command_path.partition(" ")[2], url)):
        client = connect(url)
        try:
            with explaining_restarts(client), explaining_outages(client):
                client.ping()
                yield client
        except redis.RedisError as error:
            problem = f"cannot use Redis at {address(client)}: {reason(error)}"
            raise HedgerowError(problem) from error
