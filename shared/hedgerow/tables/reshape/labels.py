"""Reads a long table's classes or quantile levels, and each line's index among them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags, Floats, Ints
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


def read_levels(cells: Cells) -> Floats:
    given = cells.frame["quantile"]
    cells.refuse("quantile", ~given.is_between(0, 1).fill_null(False), "is not a level from 0 to 1")
    levels = {level: float(level_text(level)) for level in given.unique()}
    return given.replace_strict(levels).to_numpy()


def choose_levels(
    cells: Cells, levels: Floats, sets: Ints, given: Flags, declared: Sequence[float]
) -> tuple[list[str], Ints]:
    """The declared levels, or else those that at least half of the experts' sets have."""
    found = np.unique(levels)
    places = np.searchsorted(found, levels)
    # Sorting is far quicker than hashing, for integers that are nearly all distinct.
    pairs = np.sort((sets * len(found) + places)[given])
    set_of, level_of = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(found))
    counts = np.bincount(level_of, minlength=len(found))
    usual = (counts > 0) & (2 * counts >= np.count_nonzero(np.diff(set_of, prepend=-1)))
    chosen = list(declared) or found[usual].tolist()
    if not chosen:
        cells.fail("no level is given by half of the experts; choose some with the levels setting")
    rounded = np.array(list(map(level_text, chosen)), np.float64)
    for level in np.setdiff1d(rounded, found[counts > 0]):
        cells.fail(f"no expert gives the level {level}")
    nearest = np.searchsorted(rounded, found).clip(max=len(chosen) - 1)
    label_of = np.where(rounded[nearest] == found, nearest, OTHER_LEVEL)
    return list(map(repr, chosen)), label_of[places]
