"""Puts clock times in a time zone, where an hour may come twice or not at all."""

import polars as pl

from hedgerow.tables.parse.dates import iso_seconds

_LOCAL = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?)?$"


def in_zone(texts: pl.Series, zone: str) -> tuple[pl.Series, pl.Series]:
    """Each ISO time with its offset: the earlier reading, and the later.

    A time that the clocks skipped is null. Other text stays, as does a column of dates alone.
    """
    local = texts.filter(texts.str.contains(_LOCAL)).unique()
    if not local.str.contains(":", literal=True).any():
        return texts, texts
    clock = (iso_seconds(local) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    earlier, later = (
        clock.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.to_string(
            "%Y-%m-%d %H:%M:%S%.f%:z"
        )
        for which in ("earliest", "latest")
    )
    return texts.replace(local, earlier), texts.replace(local, later)


def by_turns(
    earlier: pl.Series, later: pl.Series, keys: pl.DataFrame, begun: list[str]
) -> pl.Series:
    """Of two lines with the same keys in the repeated hour, the second has the later reading.

    `begun` has those that have come once, and is kept up to date for the next piece.
    """
    lines = (earlier != later).arg_true()
    if lines.is_empty():
        return earlier
    ends = iso_seconds(earlier.drop_nulls().gather([0, -1])).fill_null(0)
    first, second = (later, earlier) if ends[0] > ends[1] else (earlier, later)
    waiting, seconds = dict.fromkeys(begun, True), []
    for line, row in zip(lines, keys[lines].rows(), strict=True):
        if waiting.pop(key := repr(row), False):
            seconds.append(line)
        else:
            waiting[key] = True
    begun[:] = waiting
    return first.clone().scatter(seconds, second.gather(seconds)) if seconds else first
