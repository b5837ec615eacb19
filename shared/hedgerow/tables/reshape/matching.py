"""Makes the keys of several files agree where they differ only in spelling."""

import polars as pl

from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.dates import iso_seconds


def spelt_alike(cells: Cells, outcomes: Cells | None) -> tuple[Cells, Cells | None]:
    """A moment, or 6 and 6.0, as the predictions first spell it. 06 is never 6."""
    for name in ("round", "series"):
        if name not in cells:
            continue
        if len(cells.origins) > 1:
            cells = cells.adding(_respelt(cells.frame[name], cells.frame[name]))
        if outcomes is not None and name in outcomes:
            given = outcomes.frame[name]
            found = given.is_in(cells.frame[name].implode()).fill_null(True)
            if not found.all():
                outcomes = outcomes.adding(
                    given.zip_with(found, _respelt(given, cells.frame[name]))
                )
    return cells, outcomes


def _respelt(texts: pl.Series, models: pl.Series) -> pl.Series:
    models, spellings = (some.drop_nulls().unique(maintain_order=True) for some in (models, texts))
    first = pl.DataFrame({"meaning": _meanings(models), "model": models})
    first = first.unique("meaning", keep="first")
    pairs = pl.DataFrame({"meaning": _meanings(spellings), "text": spellings})
    pairs = pairs.join(first, on="meaning").filter(pl.col("text") != pl.col("model"))
    return texts.replace(pairs["text"], pairs["model"])


def _meanings(texts: pl.Series) -> pl.Series:
    moments = "\0" + iso_seconds(texts).cast(pl.String)
    return moments.fill_null(texts.str.replace(r"^(-?(0|[1-9]\d*))\.0$", "$1"))
