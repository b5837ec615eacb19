"""Reads outcomes, from a column or a separate table, and matches their keys to the predictions."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags, Floats
from hedgerow.schema.codes import by_appearance, combined, greatest, ranks_of
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Reports, Table
from hedgerow.schema.texts import Texts, codes_of, joined
from hedgerow.tables.parse.cells import OUTCOME_TEXT, Cells
from hedgerow.tables.parse.dates import iso_seconds
from hedgerow.tables.parse.numbers import without_markers
from hedgerow.tables.reshape import TableFile
from hedgerow.tables.reshape.labels import class_places, not_a_class


def require_outcome_column(cells: Cells, hint: str = "") -> None:
    if "outcome" not in cells:
        names = ", ".join(list(cells.origins[0].roles)[:12])
        cells.fail(
            f"no column is named outcome, among {names}; name it with --column outcome=NAME{hint}"
        )


def has_outcome(cells: Cells) -> Flags:
    """Whether each line states one, as a number or as a class."""
    stated = np.zeros(len(cells), bool)
    if "outcome" in cells:
        stated |= cells["outcome"].is_not_null().to_numpy()
    if OUTCOME_TEXT in cells and not stated.all():
        stated |= without_markers(cells[OUTCOME_TEXT], ()).is_not_null().to_numpy()
    return stated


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
    texts = cells.get(OUTCOME_TEXT)
    if classes:
        numbered = cells["outcome"].cast(pl.String).str.strip_suffix(".0")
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
    times = (cells.times("known_at") if len(cells) else np.empty(0)) if timed else None
    parts = [*map(codes_of, keys.values()), *([] if times is None else [ranks_of(times)])]
    reports, firsts = by_appearance(combined(parts))
    if len(lines := np.flatnonzero(outcomes != outcomes[firsts][reports])):
        horizons = ", or if they are by horizon, make that part of the series" * (
            "horizon" in cells
        )
        problems = [
            f"differs from the same round's on {cells.place(line)};"
            f" a revision needs a later known_at{clock_change(cells, line) or horizons}"
            for line in firsts[reports[lines]]
        ]
        cells.refuse_lines("outcome", lines, problems)
    keys = {name: texts.gather(firsts) for name, texts in keys.items()}
    known_at = None if times is None else times[firsts]
    return Reports(keys["round"], outcomes[firsts], keys.get("series"), known_at)


def first_known(keys: Mapping[str, Texts], reports: Reports) -> Floats:
    """When the outcome of each of these rounds was first known, or NaN."""
    given = {"round": reports.rounds, "series": reports.series or []}
    rounds = combined(codes_of(joined(given[name], keys[name])) for name in given if name in keys)
    earliest = -greatest(rounds, -np.asarray(reports.known_at))
    return earliest[rounds.numbers[len(reports.rounds) :]]


def by_horizon(cells: Cells, outcomes: Cells) -> tuple[Cells, Cells]:
    """An outcome settles every horizon of its round. Where they differ, each is a series.

    Classes that are given by horizon always are, since those are changes since the origin.
    """
    if "horizon" not in cells or not outcomes.filled("horizon"):
        return cells, outcomes.drop("horizon")
    keys = [name for name in ("round", "series", "known_at") if name in outcomes]
    stated = outcomes.select([*keys, "horizon", "outcome"]).drop_nulls("outcome")
    spread = stated.group_by(keys).agg(pl.col("horizon", "outcome").n_unique())
    if (
        "class" not in cells
        and spread.filter(pl.min_horizontal("horizon", "outcome") > 1).is_empty()
    ):
        return cells, outcomes.drop("horizon")

    def split(own: Cells) -> Cells:
        parts = pl.DataFrame({n: keys.column for n, keys in own.keys("series", "horizon").items()})
        return own.with_columns(
            parts.select(series=pl.concat_str(pl.all(), separator="/"))["series"]
        )

    warning = "The outcomes are by horizon, so each horizon is a series of its own, as in US/1."
    return split(cells).with_warning(warning), split(outcomes).drop("horizon")


def only_outcomes(cells: Cells, declared: Settings, *, timed: bool) -> TableFile:
    """The table for lines that give outcomes but no predictions, in order of time."""
    require_outcome_column(cells)
    if "round" not in cells:
        cells.fail("outcomes alone need a round column, to be matched with their forecasts")
    labels, keys = list(declared.labels), tuple(key for key in ("round", "series") if key in cells)
    rounds = cells["round"]
    times = cells.texts("round").map(iso_seconds).fill_null(rounds.cast(pl.Float64, strict=False))
    if not times.has_nulls():
        cells = cells.gather(np.argsort(times.to_numpy(), kind="stable"))
    reports = read_reports(cells, declared.kind, labels, timed=timed)
    count = len(reports.rounds)
    table = Table(
        [],
        reports.rounds,
        np.empty((count, 0, len(labels)) if labels else (count, 0)),
        reports.outcomes,
        reports.series,
        issued_at=reports.known_at,
        known_at=reports.known_at,
        kind=declared.kind,
        labels=labels,
        reports=reports,
    )
    return TableFile(table, keys, cells.line_numbers[:count], [])


def clock_change(cells: Cells, line: int) -> str:
    """More advice about a line that repeats a round, if that is an hour that can come twice."""
    at_night = re.search(r"[T ](23|0[0-3]):\d\d(:\d\d)?$", cells.texts("round")[line])
    return ", or if the clocks went back, give --timezone" if at_night else ""
