"""The flags that say how to read a table."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from hedgerow.tables import ReadOptions

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON Lines, Parquet, Arrow or xlsx, gzipped or not; a folder of them or a"
        " hub; or - for standard input.",
    ),
]
Baselines = Annotated[
    bool, typer.Option("--baselines", help="Add simple experts, made from the outcomes so far.")
]
Seasons = Annotated[
    list[int] | None,
    typer.Option(metavar="ROUNDS", help="A season of the baselines. Default: from the dates."),
]
Outcomes = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A table of round and outcome, if FILE has no outcomes."),
]


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _read_options(
    column: Annotated[
        list[str] | None,
        _text(
            "ROLE=NAME",
            "Which column is the outcome, round, series, horizon, issued_at, known_at, expert,"
            " value, quantile or class. Repeatable.",
        ),
    ] = None,
    experts: Annotated[list[str] | None, _text("A,B", "The only columns that are experts.")] = None,
    ignore: Annotated[list[str] | None, _text("A,B", "Columns to leave out.")] = None,
    context_columns: Annotated[  # Commands have a `context` of typer's.
        list[str] | None,
        typer.Option(
            "--context",
            metavar="A,B",
            help="Columns that describe each round, such as the weather.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None, _text("TEXT", "Marks a missing value, such as -999. Repeatable.")
    ] = None,
    delay: Annotated[
        str | None,
        _text("TIME", "How long an outcome takes to be known: a time such as 2d, or rounds."),
    ] = None,
    timezone: Annotated[
        str | None, _text("ZONE", "Of the times that have no offset, such as Europe/Paris.")
    ] = None,
    odds: Annotated[bool, typer.Option("--odds", help="The values are decimal odds.")] = False,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="How to read 01/02/2024.", show_default=False
        ),
    ] = None,
    decimal: Annotated[str | None, _text("MARK", "The decimal mark: . or ,")] = None,
    separator: Annotated[str | None, _text("MARK", "What parts the columns, or tab.")] = None,
    encoding: Annotated[str, _text("NAME", "Such as cp1252 or utf-16.")] = "utf-8",
    sheet: Annotated[str | None, _text("NAME", "Which sheet of a workbook.")] = None,
    target: Annotated[str | None, _text("NAME", "Which target of a hub.")] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="List bad rows and go on without them.")
    ] = False,
) -> "ReadOptions":
    from hedgerow.tables import ReadOptions

    pairs = (one.partition("=") for one in column or ())
    return ReadOptions(
        columns=tuple((role.strip().lower(), name.strip()) for role, _, name in pairs),
        experts=_names(experts),
        ignore=_names(ignore),
        context=_names(context_columns),
        missing=tuple(marker.strip() for marker in missing or ()),
        encoding=encoding,
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        day_first=day_first,
        sheet=sheet,
        target=target,
        delay=delay,
        timezone=timezone,
        odds=odds,
        skip_bad_rows=skip_bad_rows,
    )


def with_format_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Only those reading flags that are about the file, and not about its columns."""
    return with_table_flags(command, ("decimal", "separator", "encoding", "sheet"))


def with_table_flags(command: Callable[..., None], only: Sequence[str] = ()) -> Callable[..., None]:
    """Gives a command the reading flags, in place of its parameter `read_options`."""
    every = inspect.signature(_read_options).parameters
    flags = {name: every[name] for name in only or every}
    own = [
        one for one in inspect.signature(command).parameters.values() if one.name != "read_options"
    ]
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *flags.values())]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        read_options = _read_options(**{name: given.pop(name) for name in flags})
        command(**given, read_options=read_options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def for_baselines(
    read_options: "ReadOptions", baselines: bool, seasons: list[int] | None
) -> tuple["ReadOptions", list[int] | None]:
    """How to read the table, and the seasons of its baselines if it is to have any."""
    if not (baselines or seasons):
        return read_options, None
    return replace(read_options, bare=True), seasons or []


def _names(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for one in lists or () for name in one.split(",") if name.strip())
