"""A long table: a line for each value that an expert gives."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.texts import grouped
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import LABELS
from hedgerow.tables.reshape.row_ids import digests, made_up_ids, salt

_MOST_VALUES = 2**29  # 4 GiB.


def made_up_rounds(cells: Cells) -> tuple[pl.Series, bool]:
    """Each expert's first line for a series, horizon and time is one round, and so on.

    Also says whether the experts have as many lines as each other, without which that is a guess.
    """
    shared = [name for name in ("series", "horizon", "issued_at") if name in cells]
    own = [*shared, "expert", *(name for name in LABELS if name in cells)]
    counts = cells.frame.select(
        *shared, turn=pl.int_range(pl.len()).over(own), turns=pl.len().over(own)
    )
    rows, firsts = grouped(counts.drop("turns"))
    turns, experts = counts["turns"].to_numpy(), cells.names("expert", optional=True)
    salts = experts.replace_strict({name: int(salt(name)) for name in experts.unique()})
    sums = np.zeros(len(firsts), np.uint64)
    np.add.at(sums, rows, digests(cells.numbers("value"), salts.to_numpy().astype(np.uint64)))
    even = bool((turns == turns[firsts][rows]).all())
    return made_up_ids(cells.ordinals[firsts], sums).gather(rows), even


def chosen_experts(cells: Cells, reading: Reading) -> Cells:
    """The lines of the experts that --experts and --ignore leave in."""
    experts = cells.frame["expert"]
    left_out = experts.is_in(reading.ignore)
    if reading.experts:
        left_out |= ~experts.is_in(reading.experts)
    return replace(cells.where(~left_out.fill_null(False).to_numpy()), whole=cells.whole)


def refuse_misspellings(cells: Cells, name: str, codes: Ints, firsts: Ints, rows: Ints) -> None:
    """Two names that differ only in case or a full stop, and never meet in a row, are one name."""
    names = cells.frame[name].gather(firsts)
    folded = names.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    if folded.n_unique() == len(names):
        return
    usual: dict[str, int] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        other = usual.setdefault(folded[code], code)
        if other != code and not np.isin(rows[codes == code], rows[codes == other]).any():
            problem = f"is spelt {names[other]!r} on {cells.place(firsts[other])}"
            cells.refuse(name, codes == code, f"{problem}; spell them alike, or further apart")


def late_lines(rows: Ints, issued_at: Floats, known_at: Floats) -> Flags:
    """Lines issued once their outcome was known, in a row that also has earlier ones."""
    after = issued_at >= known_at[rows]
    return after & (np.bincount(rows, ~after) > 0)[rows]


def latest(rows: Ints, times: Floats, count: int) -> Floats:
    """The latest of each row's times."""
    by_row = np.full(count, np.nan)
    np.fmax.at(by_row, rows, times)
    return by_row


def spread(
    cells: Cells,
    values: Floats,
    places: tuple[Ints, Ints, Ints],
    shape: tuple[int, int, int],
    issued_at: Floats | None,
) -> Floats:
    """The values by row, expert and label. One issued later replaces one issued earlier."""
    if math.prod(shape) > _MOST_VALUES:
        cells.fail(
            f"{shape[0]:,} rows of {shape[1]:,} experts make over {_MOST_VALUES:,} values;"
            " split it by series or by time"
        )
    slots = np.ravel_multi_index(places, shape)
    times = np.zeros(len(values)) if issued_at is None else issued_at
    given = np.flatnonzero(~np.isnan(values))
    predictions = np.full(math.prod(shape), np.nan)
    predictions[slots[given]] = values[given]
    # Where lines disagree on a slot, all but one of them now find another's value in it.
    disputed = np.zeros(len(predictions), bool)
    disputed[slots[given[predictions[slots[given]] != values[given]]]] = True
    rivals = given[disputed[slots[given]]]
    order = rivals[np.lexsort((times[rivals], slots[rivals]))]
    earlier, later = order[:-1], order[1:]
    same_slot = slots[earlier] == slots[later]
    clashes = same_slot & (times[earlier] == times[later]) & (values[earlier] != values[later])
    if clashes.any():
        problems = [
            f"differs from the same expert's on {cells.place(line)};"
            " tell them apart by round, series, horizon or issued_at"
            for line in earlier[clashes]
        ]
        cells.refuse_lines("value", later[clashes], problems)
    standing = np.concatenate([earlier[~same_slot], order[-1:]])
    predictions[slots[standing]] = values[standing]
    return predictions.reshape(shape)
