"""The columns in which a table's forecasts go out, to a file or to a data frame."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Floats, Ints, as_slice
from hedgerow.schema.forecasts import WEIGHT
from hedgerow.schema.issued import Issued
from hedgerow.schema.texts import Texts
from hedgerow.tables.parse.cells import Origin
from hedgerow.tables.parse.header import KEYS
from hedgerow.tables.reshape import TableFile

Frame: TypeAlias = Any  # Of pandas or polars.
Column: TypeAlias = Floats | list[str | None]  # NaN and None are empty cells.
_SHOWN = (*KEYS, "issued_at")


def output_frame(keys: Frame, kind: str, outcomes: Floats | None, issued: Issued) -> Frame:
    """A line for each row, and for each class or level, in a frame of the keys' library."""
    rows, columns = _forecast_columns(kind, outcomes, issued)
    columns |= {WEIGHT + name: own[rows] for name, own in (issued.row_weights or {}).items()}
    if not isinstance(keys, pl.DataFrame):
        return take_rows(keys, rows).assign(**columns)
    made = [
        pl.Series(name, cells, pl.String if isinstance(cells, list) else None, nan_to_null=True)
        for name, cells in columns.items()
    ]
    return take_rows(keys, rows).with_columns(made) if keys.width else pl.DataFrame(made)


def key_frame(source: TableFile) -> pl.DataFrame:
    """Each row's keys as its file had them. Without those, they are as the table has them."""
    written = pl.DataFrame() if source.written_keys is None else source.written_keys
    places = key_places(source.origins, written.columns)
    keys = pl.DataFrame([written.to_series(place) for _, place in places])
    made: pl.DataFrame = with_made_keys(keys, source, [role for role, _ in places])
    return made


def key_places(origins: Sequence[Origin], names: Sequence[str]) -> list[tuple[str, int]]:
    """The role and place of each of these columns that is a key, in the order of output."""
    roles = {name: role for origin in origins for name, role in origin.roles.items()}
    return [
        (role, at) for role in _SHOWN for at, name in enumerate(names) if roles.get(name) == role
    ]


def with_made_keys(keys: Frame, source: TableFile, roles: list[str]) -> Frame:
    """Adds the keys that no column holds, such as the horizons of Nixtla's windows."""
    table, names = source.table, list(keys.columns)
    for role, texts in zip(KEYS, (table.rounds, table.series, table.horizons), strict=True):
        if role in source.keys and role not in roles and texts:
            name, column = source.origins[0].column(role), Texts.of(texts).column
            if isinstance(keys, pl.DataFrame):
                keys = pl.DataFrame([*keys, column.alias(name)])
            else:
                keys = keys.assign(**{name: column.to_numpy()})
            place = sum(_SHOWN.index(other) < _SHOWN.index(role) for other in roles)
            names.insert(place, name)
            roles = [*roles, role]
    return keys[names] if names else keys


def take_rows(frame: Frame, rows: Ints) -> Frame:
    chosen = as_slice(rows)
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame([column[chosen] for column in frame])
    return frame.iloc[chosen].reset_index(drop=True)


def _forecast_columns(
    kind: str, outcomes: Floats | None, issued: Issued
) -> tuple[Ints, dict[str, Column]]:
    """The row that each line of output is for, and the columns that follow its keys."""
    count, labels = len(issued.forecasts), issued.labels
    if issued.actions is not None and issued.expected_losses is not None:
        return np.arange(count), {
            "forecast": issued.actions,
            "expected_loss": issued.expected_losses,
        }

    rows = np.arange(count).repeat(len(labels)) if labels else np.arange(count)
    columns: dict[str, Column] = {}
    if kind == "quantiles":
        columns["quantile"] = np.tile(np.array(labels, np.float64), count)
    elif labels:
        columns["class"] = [*labels] * count
    columns["forecast"] = issued.forecasts.ravel()
    if kind == "point":
        columns |= {"lower": issued.lower, "upper": issued.upper, "correction": issued.corrections}
    if outcomes is not None:
        named = "class" in columns
        columns["outcome"] = _class_names(outcomes[rows], labels) if named else outcomes[rows]
    return rows, columns


def _class_names(indexes: Floats, classes: tuple[str, ...]) -> list[str | None]:
    return [classes[int(index)] if index == index else None for index in indexes.tolist()]
