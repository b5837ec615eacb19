"""Reads outcomes, from a column or a separate table, and matches their keys to the predictions."""

import numpy as np
import polars as pl

from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats
from hedgerow.schema.table import Reports
from hedgerow.schema.texts import Texts, grouped
from hedgerow.tables.parse.cells import OUTCOME_TEXT, Cells
from hedgerow.tables.parse.dates import iso_seconds
from hedgerow.tables.parse.numbers import without_markers
from hedgerow.tables.reshape.labels import class_places, not_a_class


def require_outcome_column(cells: Cells, hint: str = "") -> None:
    if "outcome" not in cells:
        names = ", ".join(list(cells.origins[0].roles)[:12])
        cells.fail(
            f"no column is named outcome, among {names}; name it with --column outcome=NAME{hint}"
        )


def check_pair(cells: Cells, outcomes: Cells) -> None:
    """Refuse a table of outcomes that cannot be joined to the predictions."""
    require_outcome_column(outcomes)
    for name in ("outcome", "known_at"):
        if cells.filled(name):
            cells.fail(f"its {name} column belongs in {outcomes.source}, with the other outcomes")
    for one, other in ((cells, outcomes), (outcomes, cells)):
        if "round" not in one:
            one.fail(f"it needs a round column, to be matched with {other.source}")
        if "series" in other and "series" not in one:
            one.fail(f"it needs a series column, as {other.source} has one")


def read_outcomes(cells: Cells, kind: str, labels: list[str]) -> Floats:
    """The outcome column, with NaN for not known and a class as its place among the labels."""
    if "outcome" not in cells:
        return np.full(len(cells), np.nan)
    outcomes = cells.numbers("outcome")
    classes = kind == "probabilities" and bool(labels)
    texts = cells.frame.get_column(OUTCOME_TEXT, default=None)
    if classes:
        numbered = cells.frame["outcome"].cast(pl.String).str.strip_suffix(".0")
        texts = numbered if texts is None else texts.fill_null(numbered)
    if texts is not None:
        outcomes = class_places(texts, labels) if classes else outcomes
        unread = without_markers(texts.set(pl.Series(~np.isnan(outcomes)), None), ())
        problem = not_a_class(labels) if classes else "is not a number"
        cells.refuse("outcome", unread.is_not_null(), problem)
    if kind == "probabilities" and not classes:
        problem = "is not from 0 to 1, as it must be in a table with no class column"
        cells.refuse("outcome", (outcomes < 0) | (outcomes > 1), problem)
    cells.refuse("outcome", np.abs(outcomes) > limits.MAGNITUDE, "is out of range")
    return outcomes


def read_reports(cells: Cells, kind: str, labels: list[str], *, timed: bool) -> Reports:
    """Each distinct outcome once. Two that disagree need different known_at times."""
    outcomes = read_outcomes(cells, kind, labels)
    cells, outcomes = cells.filter(~np.isnan(outcomes)), outcomes[~np.isnan(outcomes)]
    keys = cells.keys("round", "series")
    if timed:
        keys = keys.with_columns(known_at=cells.times("known_at") if len(cells) else np.empty(0))
    reports, firsts = grouped(keys)
    if len(lines := np.flatnonzero(outcomes != outcomes[firsts][reports])):
        problems = [
            f"differs from the same round's on {cells.place(line)};"
            " a revision needs a later known_at"
            for line in firsts[reports[lines]]
        ]
        cells.refuse_lines("outcome", lines, problems)
    keys = keys[firsts]
    known_at = keys["known_at"].to_numpy() if timed else None
    return Reports(Texts(keys["round"]), outcomes[firsts], key_column(keys, "series"), known_at)


def key_column(keys: pl.DataFrame, name: str) -> Texts | None:
    return Texts(keys[name]) if name in keys else None


def first_known(keys: pl.DataFrame, reports: Reports) -> Floats:
    """When the outcome of each of these rounds was first known, or NaN."""
    on = [name for name in ("round", "series") if name in keys]
    given = {"round": reports.rounds, "series": reports.series or []}
    known = pl.DataFrame({name: Texts.of(given[name]).column for name in on})
    known = known.with_columns(known_at=pl.Series(reports.known_at, dtype=pl.Float64))
    earliest = known.group_by(on).agg(pl.col("known_at").min())
    return keys.join(earliest, on=on, how="left", maintain_order="left")["known_at"].to_numpy()


def align_keys(cells: Cells, outcomes: Cells | None) -> tuple[Cells, Cells | None]:
    """Rewrites equal keys as the predictions first spell them: one instant, or 6.0 as 6.

    06 and 6 stay different, since a leading zero may be part of a code.
    """
    for name in ("round", "series"):
        if name not in cells:
            continue
        if len(cells.origins) > 1:
            cells = cells.with_columns(_respelt(cells.frame[name], cells.frame[name]))
        if outcomes is not None and name in outcomes:
            given = outcomes.frame[name]
            found = given.is_in(cells.frame[name].implode()).fill_null(True)
            if not found.all():
                respelt = _respelt(given, cells.frame[name])
                outcomes = outcomes.with_columns(given.zip_with(found, respelt))
    return cells, outcomes


def _respelt(texts: pl.Series, examples: pl.Series) -> pl.Series:
    examples, spellings = (
        some.drop_nulls().unique(maintain_order=True) for some in (examples, texts)
    )
    first = pl.DataFrame({"meaning": _meanings(examples), "model": examples})
    first = first.unique("meaning", keep="first")
    pairs = pl.DataFrame({"meaning": _meanings(spellings), "text": spellings})
    pairs = pairs.join(first, on="meaning").filter(pl.col("text") != pl.col("model"))
    return texts.replace(pairs["text"], pairs["model"])


def _meanings(texts: pl.Series) -> pl.Series:
    moments = "\0" + iso_seconds(texts).cast(pl.String)
    return moments.fill_null(texts.str.replace(r"^(-?(0|[1-9]\d*))\.0$", "$1"))
