"""Finds the table files in a folder, including a hubverse hub's models and target data."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.cells import Cells

_TABLE = re.compile(r"(?i)[^.~].*\.(csv|tsv|jsonl|ndjson|parquet|xlsx)(\.gz)?")
_SUBMISSION = re.compile(r"\d{4}-\d\d-\d\d-(.+?)(\.gz|\.snappy)?\.\w+(\.gz)?")


def table_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            yield path
            continue
        folder = path / "model-output" if (path / "model-output").is_dir() else path
        if not (found := _tables_in(folder)):
            raise InputError(f"{folder}: this folder holds no CSV, JSON Lines, Parquet or xlsx")
        yield from found


def target_data(paths: Sequence[Path]) -> list[Path]:
    """The target-data files of the hub that holds the first path, if it is in one."""
    path = paths[0].absolute()
    roots = [path, *(p.parent for p in (path, *path.parents[:2]) if p.name == "model-output")]
    for folder in (root / "target-data" for root in roots):
        if found := _tables_in(folder):
            for standard in ("time-series", "oracle-output"):
                named = [f for f in found if f.relative_to(folder).parts[0].startswith(standard)]
                if named:
                    return named
            if len(found) > 1:
                raise InputError(f"{folder}: it holds several tables; choose one with --outcomes")
            return found
    return []


def with_models(cells: Cells, paths: Sequence[Path], options: ReadOptions) -> Cells:
    """Names the expert after the file, as a hub does. `paths` has one for each origin."""
    if cells.convention != "hub" or "expert" in cells or options.of_outcomes:
        return cells
    return cells.with_columns(
        pl.Series("expert", list(map(_model_of, paths))).gather(cells.origin_of)
    )


def _model_of(path: Path) -> str:
    named = _SUBMISSION.fullmatch(path.name)
    return named[1] if named else path.absolute().parent.name


def _tables_in(folder: Path) -> list[Path]:
    """In order of name, with 2 before 10."""
    found = [
        path
        for path in (folder.rglob("*") if folder.is_dir() else ())
        if _TABLE.fullmatch(path.name)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))
