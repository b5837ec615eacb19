"""Finds the keys and names that are spelt in two ways, and either joins or refuses them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import partial

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Ints
from hedgerow.schema.texts import Texts, grouped
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.dates import moments
from hedgerow.tables.parse.header import LABELS, PREDICTIONS


def align_keys(cells: Cells, outcomes: Cells | None) -> tuple[Cells, Cells | None]:
    """Rewrites equal keys as the predictions first spell them: one moment, or 6.0 as 6.

    06 and 6 stay different, since a leading zero may be part of a code.
    """
    for name in ("round", "series"):
        if name not in cells:
            continue
        if len(cells.origins) > 1 or (name == "round" and _has_varied_times(cells.texts(name))):
            texts = cells.texts(name)
            cells = cells.with_columns(**{name: texts.respelt(partial(_respelt, _in_use(texts)))})
        if outcomes is not None and name in outcomes:
            usual, given = _in_use(cells.texts(name)), outcomes.texts(name)
            respelt = given.respelt(partial(_as_among, usual, _in_use(given)))
            outcomes = outcomes.with_columns(**{name: respelt})
    return cells, outcomes


def check_series(cells: Cells, outcomes: Cells | None) -> None:
    """Refuse a series that seems to be another, misspelt: in the table, or in its outcomes."""
    if "series" not in cells or "round" not in cells or not _has_lookalikes(cells, outcomes):
        return
    for own in filter(None, (cells, outcomes)):
        if "series" in own and "round" in own:
            predicts = own.have(PREDICTIONS, "value")
            # Two real series have lines for the same round and expert, where a slip has none.
            others = own.select(["round", "horizon", "expert", *LABELS])
            rounds = 2 * grouped(*others)[0] + predicts
            refuse_misspellings(own, "series", *grouped(own.texts("series")), rounds)
    if outcomes is not None and "series" in outcomes:
        names, given = cells["series"].drop_nulls().unique(), outcomes["series"]
        usual = dict(zip(_folded(names), names, strict=True))
        for stray in given.filter(~given.is_in(names.implode())).unique(maintain_order=True):
            if other := usual.get(_folded(pl.Series([stray]))[0]):
                problem = (
                    f"is spelt {other!r} in {cells.source}; spell them alike, or further apart"
                )
                outcomes.refuse("series", (given == stray).fill_null(False), problem)


def check_new_names(source: str, what: str, given: Collection[str], known: Iterable[str]) -> None:
    """Refuse a new name that is a known one, which is not given, in another case or spacing."""
    if new := set(given).difference(known := set(known)):
        absent = {_letters(name): name for name in known.difference(given)}
        for name in sorted(new):
            if other := absent.get(_letters(name)):
                raise InputError(
                    f"{source}: {what} {name!r} was spelt {other!r} before;"
                    " spell them alike, or further apart"
                )


def check_columns(cells: Cells) -> None:
    """Refuse an expert whose column is spelt one way in one file, and otherwise in another."""
    known: set[str] = set()
    for origin in cells.origins:
        names = [name for name, role in origin.roles.items() if role == PREDICTIONS]
        check_new_names(origin.name, "column", names, known)
        known.update(names)


def _letters(name: str) -> str:
    """A mark between two digits stays, so that 1.5 is not 15."""
    return re.sub(
        r"(?<!\d)[\s_.-]+|[\s_.-]+(?!\d)", "", unicodedata.normalize("NFKC", name).casefold()
    )


def refuse_misspellings(cells: Cells, name: str, codes: Ints, firsts: Ints, rows: Ints) -> None:
    """Refuse two names that differ only in case, spacing or a full stop, and never share a row."""
    names = cells.texts(name).gather(firsts).column
    folded = _folded(names)
    if folded.n_unique() == len(names):
        return
    usual: dict[str, int] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        other = usual.setdefault(folded[code], code)
        if other != code and not np.isin(rows[codes == code], rows[codes == other]).any():
            problem = f"is spelt {names[other]!r} on {cells.place(firsts[other])}"
            cells.refuse(name, codes == code, f"{problem}; spell them alike, or further apart")


def _has_lookalikes(cells: Cells, outcomes: Cells | None) -> bool:
    columns = (own.texts("series") for own in filter(None, (cells, outcomes)) if "series" in own)
    names = pl.concat(column.unique() for column in columns).unique()
    return _folded(names).n_unique() < len(names)


def _folded(names: pl.Series) -> pl.Series:
    lower = names.str.normalize("NFKC").str.to_lowercase()
    return lower.str.replace_all(r"\s+", " ").str.strip_chars_end(".")


def _has_varied_times(texts: Texts) -> bool:
    """A quick test: times of one length, one separator and one offset are all distinct moments."""
    sizes = (rounds := texts.coded.distinct).str.len_bytes()
    if not (sizes > 10).any() or not rounds.head(100).str.contains(r"^\d{4}-\d\d-").any():
        return False
    parts = [sizes, rounds.str.slice(10, 1)]
    if (sizes > len("2024-01-31T18:00:00")).any():
        parts.append(rounds.str.slice(16).str.strip_chars_start(":.0123456789"))
    return any((part != part.drop_nulls()[0]).any() for part in parts)


def _in_use(texts: Texts) -> pl.Series:
    """The distinct ones, in order of appearance."""
    return texts.coded.distinct.gather(pl.Series(texts.coded.places).unique(maintain_order=True))


def _as_among(usual: pl.Series, own: pl.Series, texts: pl.Series) -> pl.Series:
    found = texts.is_in(usual.implode()).fill_null(True)
    return texts if found.all() else texts.zip_with(found, _respelt(pl.concat([usual, own]), texts))


def _respelt(examples: pl.Series, texts: pl.Series) -> pl.Series:
    examples = examples.drop_nulls().unique(maintain_order=True)
    whole = examples.str.replace(r"^(-?(0|[1-9]\d*))\.0$", "$1")
    pairs = pl.DataFrame({"text": examples, "meaning": ("\0" + moments(examples)).fill_null(whole)})
    pairs = pairs.with_columns(first=pl.col("text").first().over("meaning"))
    pairs = pairs.filter(pl.col("text") != pl.col("first"))
    return texts.replace(pairs["text"], pairs["first"])
