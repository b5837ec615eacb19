"""The files that commands write."""

from pathlib import Path
from typing import Annotated

import typer

from hedgerow.errors import InputError

_NOT_WRITTEN = (".xlsx", ".xls", ".gz", ".zip", ".arrow", ".feather")


def _csv_or_parquet(path: Path | None) -> Path | None:
    if path and path.suffix.lower() in _NOT_WRITTEN:
        raise typer.BadParameter(f"name the file .csv or .parquet, not {path.suffix}")
    return path


Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", callback=_csv_or_parquet, help="Write the forecasts here: .csv or .parquet."
    ),
]
Weights = Annotated[bool, typer.Option("--weights", help="With the weights that each row used.")]
ReportFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE.html", help="Write the charts here, as a page that opens offline."),
]


def check_targets(files: list[Path], outcomes: list[Path] | None, **targets: Path | None) -> None:
    """Refuse, before the work, to write over an input or into a folder that is not there."""
    from hedgerow.tables.sources.folders import table_files, target_data

    given = {flag: target for flag, target in targets.items() if target}
    if len({target.resolve() for target in given.values()}) < len(given):
        raise InputError(f"{' and '.join(f'--{flag}' for flag in given)} name the same file")
    for flag, target in given.items():
        if not target.parent.is_dir():
            raise InputError(f"--{flag}: there is no folder {target.parent}")
        for path in table_files([*files, *(outcomes or target_data(files))]):
            if target.exists() and path.exists() and target.samefile(path):
                raise InputError(f"--{flag} would overwrite {path}")


def title_of(files: list[Path]) -> str:
    """Without the folder, since a report gets passed on."""
    first = "standard input" if files[0] == Path("-") else files[0].absolute().name
    first = first.encode(errors="replace").decode()
    return first + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
