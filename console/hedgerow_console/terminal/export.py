"""Output for programs and spreadsheets: JSON, CSV and Parquet."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO, TextIO

import msgspec

from hedgerow.schema.forecasts import WEIGHT, Forecast
from hedgerow.schema.spreadsheets import spreadsheet_safe

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.backtest.result import Replay
    from hedgerow.tables import TableFile

_LINES_AT_ONCE = 2**16


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def write_forecasts(
    path: Path | None,
    kind: str,
    labels: Sequence[str],
    entries: Iterator[list[Forecast]],
    experts: Sequence[str] = (),
) -> None:
    """With the weights of these experts. CSV is flushed after each entry, for a follower."""
    labelled = kind == "quantiles" or bool(labels)
    if kind == "probabilities" and not labels:  # Only a forecast can tell binary from classes.
        first = next(entries, [])
        labelled = any(isinstance(one.value, dict) for one in first)
        entries = chain([first], entries)
    label_column = ["quantile" if kind == "quantiles" else "class"] if labelled else []
    extras = ["lower", "upper", "correction"] if kind == "point" else []
    header = ["round", "series", "horizon", *label_column, "forecast", *extras]
    header += [WEIGHT + name for name in experts]

    def lines(forecasts: list[Forecast]) -> Iterator[tuple[object, ...]]:
        for one in forecasts:
            weights = list(map((one.weights or {}).get, experts))
            for line in _by_label(one, labels) if labelled else _alone(one, extras):
                yield one.round, one.series, one.horizon, *line, *weights

    if path and is_parquet(path):
        texts = {"round", "series", "horizon", "class", *["forecast"] * (kind == "actions")}
        write_parquet(path, _as_frames(header, texts, chain.from_iterable(map(lines, entries))))
        return
    with _opened(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        for forecasts in entries:
            writer.writerows(map(_cell, line) for line in lines(forecasts))
            file.flush()


def write_replay(path: Path, source: "TableFile", result: "Replay") -> None:
    """A line for each row of the input, in its order, and for each class or level."""
    import polars as pl

    from hedgerow.schema.schedule import final_outcomes
    from hedgerow.tables.output import key_frame, output_frame
    from hedgerow.tables.parse.columns import text_or_numbers

    keys, table = key_frame(source), source.table
    if not is_parquet(path):
        keys = pl.DataFrame([text_or_numbers(column).alias(column.name) for column in keys])
    frame = output_frame(keys, table.kind, final_outcomes(table), result)
    if is_parquet(path):
        frame.write_parquet(path)
        return
    frame = pl.DataFrame([safe_texts(one) if one.dtype == pl.String else one for one in frame])
    with path.open("wb") as file:
        frame.rename(spreadsheet_safe).write_csv(file)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def write_parquet(target: Path | BinaryIO, frames: "Iterable[pl.DataFrame]") -> None:
    """One or more frames with the same columns, which together may not fit in memory."""
    import polars as pl

    with TemporaryDirectory() as folder:
        pieces = []
        for number, frame in enumerate(frames):
            pieces.append(Path(folder, f"{number}.parquet"))
            frame.write_parquet(pieces[-1], compression="lz4")
        pl.scan_parquet(pieces, glob=False).sink_parquet(target)


def _as_frames(
    header: list[str], texts: set[str], lines: Iterator[tuple[object, ...]]
) -> "Iterator[pl.DataFrame]":
    import polars as pl

    types = {name: pl.String if name in (*texts, "quantile") else pl.Float64 for name in header}
    while True:
        frame = pl.DataFrame(list(islice(lines, _LINES_AT_ONCE)), types, orient="row")
        yield frame.with_columns(
            pl.selectors.by_name("quantile", require_all=False).cast(float, strict=False)
        )
        if len(frame) < _LINES_AT_ONCE:
            return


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
