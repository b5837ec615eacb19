"""Output for programs and spreadsheets: JSON and CSV."""

import csv
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import msgspec

from hedgerow.forecasts import Forecast
from hedgerow_console.text import spreadsheet_safe

if TYPE_CHECKING:
    from hedgerow.arrays import Floats
    from hedgerow.tables import TableFile


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def write_forecasts(path: Path | None, entries: Iterable[list[Forecast]]) -> None:
    """The final forecasts, flushed after each entry so that a follower sees them."""
    with _opened(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["round", "series", "horizon", "forecast"])
        for forecasts in entries:
            writer.writerows(
                (*map(spreadsheet_safe, (one.round, one.series, one.horizon)), one.value)
                for one in forecasts
                if one.final
            )
            file.flush()


def write_replay(path: Path, source: "TableFile", forecasts: "Floats") -> None:
    """A line for each row of the input, in its order."""
    table = source.table
    keys = {"round": table.rounds, "series": table.series or [], "horizon": table.horizons or []}
    columns: list[Iterable[object]] = [map(spreadsheet_safe, keys[name]) for name in source.keys]
    for numbers in (forecasts, table.outcomes):
        columns.append(number if number == number else None for number in numbers.tolist())
    with _opened(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*source.keys, "forecast", "outcome"])
        writer.writerows(zip(*columns, strict=True))


def _opened(path: Path | None) -> AbstractContextManager[TextIO]:
    return path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout)
