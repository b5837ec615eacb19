"""Finds the table files in a folder, and what the folders' names and a hub's layout say of them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.texts import Coded, Texts, coded
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.cells import Cells

_TABLE = re.compile(r"(?i).*\.(csv|tsv|jsonl|ndjson|parquet|pq|arrow|feather|xlsx)(\.gz)?")
_NO_DATA = re.compile(r"(?i)_.*|(.*\.(md|txt|ya?ml|r|py|pdf|png|crc))|[^.]*")
_MODEL_FOLDERS = ("model-output", "data-processed", "data-forecasts")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SUBMISSION = re.compile(r"\d{4}-\d\d-\d\d-(.+?)(\.gz|\.snappy)?\.\w+(\.gz)?")


def table_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            yield path
            continue
        if not (found := _tables_in(folder := _of_models(path))):
            raise InputError(f"{folder}: it holds no CSV, JSON Lines, Parquet, Arrow or xlsx")
        yield from found


def passed_over(paths: Sequence[Path]) -> list[str]:
    """The files in these folders that may hold data, but are in no format that is read."""
    files = (file for path in paths for file in _files_in(_of_models(path)))
    return [f.name for f in files if not (_TABLE.fullmatch(f.name) or _NO_DATA.fullmatch(f.name))]


def partition_columns(path: Path) -> dict[str, str | None]:
    """Those that the folders just above a file give, as in `store=north/part-0.parquet`."""
    named = takewhile(lambda name: "=" in name[1:], (folder.name for folder in path.parents))
    pairs = [map(unquote, name.split("=", 1)) for name in named][::-1]
    return {key: None if value in ("", _NULL_PARTITION) else value for key, value in pairs}


def target_data(paths: Sequence[Path], *, of_classes: bool = False) -> list[Path]:
    """The target-data files of the hub that holds the first path, if it is in one."""
    for folder in (root / "target-data" for root in _hub_roots(paths[0])):
        if found := _tables_in(folder):
            for standard in ("time-series", "oracle-output")[:: -1 if of_classes else 1]:
                named = [f for f in found if f.relative_to(folder).parts[0].startswith(standard)]
                if named:
                    return named
            if len(found) > 1:
                raise InputError(f"{folder}: it holds several tables; choose one with --outcomes")
            return found
    return []


def time_unit(path: Path, target: str | None) -> str | None:
    """What a horizon counts, if the configuration of the hub that holds this file says so."""
    for root in _hub_roots(path):
        with suppress(OSError, ValueError, LookupError, TypeError):
            config = json.loads((root / "hub-config" / "tasks.json").read_bytes())
            tasks = (task for round in config["rounds"] for task in round["model_tasks"])
            for about in (one for task in tasks for one in task["target_metadata"]):
                if target in (None, about["target_id"], *(about["target_keys"] or {}).values()):
                    return str(about["time_unit"])
    return None


def with_models(cells: Cells, paths: Sequence[Path], options: ReadOptions) -> Cells:
    """Names the expert after the file, as a hub does. `paths` has one for each origin."""
    if cells.convention != "hub" or "expert" in cells or options.of_outcomes:
        return cells
    places, models = coded(pl.Series(list(map(_model_of, paths))))
    return cells.with_columns(expert=Texts(Coded(places[cells.origin_of], models)))


def _model_of(path: Path) -> str:
    named = _SUBMISSION.fullmatch(path.name)
    return named[1] if named else path.absolute().parent.name


def _of_models(folder: Path) -> Path:
    return next((folder / name for name in _MODEL_FOLDERS if (folder / name).is_dir()), folder)


def _hub_roots(path: Path) -> list[Path]:
    path = path.absolute()
    return [path, *(p.parent for p in (path, *path.parents[:2]) if p.name == "model-output")]


def _files_in(folder: Path) -> Iterator[Path]:
    """But for those that are hidden, and an office program's locks."""
    for path in folder.rglob("[!~]*") if folder.is_dir() else ():
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts):
            yield path


def _tables_in(folder: Path) -> list[Path]:
    """In order of name, with 2 before 10."""
    found = [path for path in _files_in(folder) if _TABLE.fullmatch(path.name)]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))
