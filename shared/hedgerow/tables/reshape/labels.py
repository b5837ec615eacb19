"""Reads a long table's classes or quantile levels, and each line's index among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.codes import Codes, combined
from hedgerow.schema.labels import level_text
from hedgerow.tables.parse.cells import Cells

OTHER_LEVEL = -1


def read_classes(cells: Cells, declared: Sequence[str]) -> tuple[list[str], Ints]:
    """The declared classes, or else the table's in order of appearance."""
    names = cells.names("class").column
    classes = list(declared) or names.unique(maintain_order=True).to_list()
    if len(classes) == 1:
        cells.fail(f"{classes[0]!r} is its only class; for one event's chance, drop the column")
    if len(classes) > limits.LABELS:
        cells.fail(f"it has more than {limits.LABELS:,} classes")
    places = class_places(names, classes)
    cells.refuse("class", np.isnan(places), not_a_class(classes))
    return classes, places.astype(np.int64)


def class_places(names: pl.Series, classes: list[str]) -> Floats:
    """Each name's place among the classes, or NaN. `1.0` is class `1`, unless another is 1 too."""
    known = pl.DataFrame({"name": classes, "place": np.arange(len(classes), dtype=np.float64)})
    places = names.replace_strict(*known, default=None, return_dtype=pl.Float64)
    if places.null_count() > names.null_count():
        numbered = known.with_columns(pl.col("name").cast(pl.Float64, strict=False))
        numbered = numbered.filter(pl.col("name").is_finite() & pl.col("name").is_unique())
        numbers = names.cast(pl.Float64, strict=False)
        by_number = numbers.replace_strict(*numbered, default=None, return_dtype=pl.Float64)
        places = places.fill_null(by_number)
    return places.to_numpy()


def not_a_class(classes: list[str]) -> str:
    return f"is not one of the classes ({', '.join(classes[:12])})"


class Levels(NamedTuple):
    values: Floats  # The distinct ones, in order.
    places: Ints  # Each line's among them.


def read_levels(cells: Cells) -> Levels:
    given = cells["quantile"]
    cells.refuse("quantile", ~given.is_between(0, 1).fill_null(False), "is not a level from 0 to 1")
    distinct = given.unique().sort()
    rounded = [float(level_text(level)) for level in distinct]
    values, places = np.unique(rounded, return_inverse=True)
    return Levels(values, places[np.searchsorted(distinct.to_numpy(), given.to_numpy())])


def choose_levels(
    cells: Cells, levels: Levels, sets: Codes, given: Flags, declared: Sequence[float]
) -> tuple[list[str], Ints]:
    """The declared levels, or else those that at least half of the experts' sets have."""
    found, places = levels
    lines = slice(None) if given.all() else given
    sets, own = combined([Codes(sets.numbers[lines], sets.size)]), places[lines]
    pairs = combined([sets, Codes(own, len(found))])
    level_of = np.empty(pairs.size, np.int64)
    level_of[pairs.numbers] = own
    counts = np.bincount(level_of, minlength=len(found))
    usual = (counts > 0) & (2 * counts >= sets.size)
    chosen = list(declared) or found[usual].tolist()
    if not chosen:
        cells.fail("no level is given by half of the experts; choose some with the levels setting")
    rounded = np.array(list(map(level_text, chosen)), np.float64)
    for level in np.setdiff1d(rounded, found[counts > 0]):
        cells.fail(f"no expert gives the level {level}")
    nearest = np.searchsorted(rounded, found).clip(max=len(chosen) - 1)
    label_of = np.where(rounded[nearest] == found, nearest, OTHER_LEVEL)
    return list(map(repr, chosen)), label_of[places]
