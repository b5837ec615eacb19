"""Finds a round of any age by its id or date, with the rounds on either side of it."""

import math
import re
from bisect import bisect_right
from functools import cache, partial

import numpy as np
import polars as pl

from hedgerow.ledger.archive.life import IS_OPEN, as_filed, open_rows, versions_of
from hedgerow.ledger.archive.rows import newest
from hedgerow.ledger.reading import find_round
from hedgerow.ledger.round_time import times_of
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats
from hedgerow.schema.ids import join_ids
from hedgerow.views.sections import ISSUE, MOST_FILES, Section, open_rows_of, sections_of

_MOST_OPEN = 20_000
_DAY_MS = 86_400_000


def row_named(store: Store, key: tuple[str, str], name: str) -> pl.DataFrame:
    """One row, as it was last corrected, or none."""
    series, horizon = key
    filed = versions_of(store, pl.DataFrame({"series": [series], "round": [name]}))
    waiting = open_rows(store, find_round(store, series, name)[1])
    return pl.concat([as_filed(newest(filed)), waiting]).filter(horizon=horizon).tail(1)


class Around:
    """For one question, since it keeps what it has read."""

    def __init__(self, store: Store, key: tuple[str, str]) -> None:
        self._store, self._key = store, key
        head = int(store.history.log["head"])
        waiting = partial(open_rows_of, store, [key], _MOST_OPEN)
        self._sections = [*sections_of(store, [key]), Section(head, waiting)]
        # Each round is in the section that first held it.
        self._read = cache(
            lambda at: self._sections[at].read().filter(IS_OPEN | ~pl.col("revision"))
        )

    def find(self, text: str) -> pl.DataFrame:
        """The round with this id. Or else, for a time, the first from then on, or the last."""
        if len(row := row_named(self._store, self._key, text)):
            return row
        [wanted] = times_of(join_ids([re.sub(r"^(\d{4})$", r"\1-01", text)]), 1)
        if math.isnan(wanted):
            return row
        places, found = list(range(len(self._sections))), row
        while places:  # A search by halves, since time runs through the sections.
            middle = len(places) // 2
            if not len(rows := self._read(places[middle])):
                del places[middle]
                continue
            days = _days(rows)
            is_past = bool(days.max() >= wanted)
            if is_past or not len(found) or _days(found)[0] < wanted:
                ahead = np.where(days >= wanted, days, np.inf)
                found = rows[int(ahead.argmin() if is_past else days.argmax())]
            places = places[:middle] if is_past else places[middle + 1 :]
        # A bare number is likelier to be a missing id than the year of a task that counts rounds.
        is_meant = not text.isdigit() or (len(found) and math.isfinite(_id_days(found)[0]))
        return found if is_meant else row

    def rows(self, row: pl.DataFrame, count: int) -> pl.DataFrame:
        """About `count` rounds in the order of issue, with this one in the middle if it can be."""
        [(name, issued, settled, written)] = row.select(
            "round", "issued_position", "settled_position", "position"
        ).rows()
        starts = [section.start for section in self._sections]
        first = last = max(0, bisect_right(starts, min(written, settled or written)) - 1)
        for _ in range(MOST_FILES // 2):
            positions = pl.concat(
                self._read(at)["issued_position"] for at in range(first, last + 1)
            )
            lacks_earlier = first > 0 and (positions < issued).sum() < count
            lacks_later = last < len(starts) - 1 and (positions > issued).sum() < count
            if not (lacks_earlier or lacks_later):
                break
            first, last = first - lacks_earlier, last + lacks_later
        read = pl.concat([*map(self._read, range(first, last + 1)), row])
        rows = read.unique("round", keep="first").sort(*ISSUE, "position")
        place = rows["round"].index_of(name) or 0
        return self._corrected(
            rows.slice(max(0, min(place - count // 2, len(rows) - count)), count)
        )

    def _corrected(self, rows: pl.DataFrame) -> pl.DataFrame:
        filed = rows.filter(~IS_OPEN)
        versions = as_filed(newest(versions_of(self._store, filed).filter(horizon=self._key[1])))
        latest = pl.concat([versions, rows.filter(IS_OPEN)]).unique("round", keep="last")
        return rows.select("round").join(latest, "round", maintain_order="left")


def _id_days(rows: pl.DataFrame) -> Floats:
    return times_of(join_ids(rows["round"].to_list()), len(rows))


def _days(rows: pl.DataFrame) -> Floats:
    """Since 1970: the time that each id names, or else when it was forecast."""
    issued = rows["issued_at"].dt.epoch("ms").fill_null(0).to_numpy() / _DAY_MS
    return np.where(np.isnan(named := _id_days(rows)), issued, named)
