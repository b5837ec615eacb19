"""Output for programs and spreadsheets: JSON and CSV."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import msgspec

from hedgerow.schema.forecasts import Forecast
from hedgerow_console.terminal.text import spreadsheet_safe

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.backtest.result import Replay
    from hedgerow.tables import TableFile


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def write_forecasts(
    path: Path | None, kind: str, labels: Sequence[str], entries: Iterator[list[Forecast]]
) -> None:
    """They are flushed after each entry so that a follower sees them."""
    labelled = kind == "quantiles" or bool(labels)
    if kind == "probabilities" and not labels:  # Only a forecast can tell binary from classes.
        first = next(entries, [])
        labelled = any(isinstance(one.value, dict) for one in first)
        entries = chain([first], entries)
    label_column = ["quantile" if kind == "quantiles" else "class"] if labelled else []
    extras = ["lower", "upper", "correction"] if kind == "point" else []
    with _opened(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["round", "series", "horizon", *label_column, "forecast", *extras])
        for forecasts in entries:
            writer.writerows(
                map(_cell, (one.round, one.series, one.horizon, *line))
                for one in forecasts
                for line in (_by_label(one, labels) if labelled else _alone(one, extras))
            )
            file.flush()


def write_replay(path: Path, source: "TableFile", result: "Replay") -> None:
    """A line for each row of the input, in its order, and for each class or level."""
    import polars as pl

    from hedgerow.backtest.output import forecast_columns, in_polars
    from hedgerow.schema.schedule import final_outcomes
    from hedgerow.schema.texts import Texts

    table = source.table
    rows, made = forecast_columns(table.kind, final_outcomes(table), result)
    keys = {"round": table.rounds, "series": table.series or [], "horizon": table.horizons or []}
    columns = [Texts.of(keys[name]).column.gather(rows).alias(name) for name in source.keys]
    columns += in_polars(made)
    columns = [safe_texts(one) if one.dtype == pl.String else one for one in columns]
    with path.open("wb") as file:
        pl.DataFrame(columns).write_csv(file)


def safe_texts(texts: "pl.Series") -> "pl.Series":
    """Text that stays text, and nothing for an empty key."""
    suspects = texts.filter(texts.str.contains(r"^(\W|$)")).unique()
    return texts.replace({text: spreadsheet_safe(text) or None for text in suspects})


def _by_label(forecast: Forecast, labels: Sequence[str]) -> Iterable[tuple[object, ...]]:
    values = forecast.value if isinstance(forecast.value, dict) else dict.fromkeys(labels or [""])
    return values.items()


def _alone(forecast: Forecast, extras: list[str]) -> Iterable[tuple[object, ...]]:
    return [(forecast.value, *(getattr(forecast, name) for name in extras))]


def _cell(value: object) -> object:
    """Text that stays text, and nothing for NaN."""
    if isinstance(value, str):
        return spreadsheet_safe(value)
    return value if value == value else None


def _opened(path: Path | None) -> AbstractContextManager[TextIO]:
    return path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout)
