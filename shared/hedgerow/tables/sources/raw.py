"""`RawRows`: what every source gives, before roles and types are decided."""

import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Ints
from hedgerow.schema.events import check_name
from hedgerow.tables.parse.cells import BadRowsError


@dataclass(frozen=True, slots=True)
class RawRows:
    """Some rows of a source, under its own header."""

    source: str
    unit: str
    header: Sequence[str]
    columns: Sequence[pl.Series]
    line_numbers: Ints
    unreadable: dict[int, str] = field(default_factory=dict)  # The problem, by row.
    text: Callable[[int], str] | None = None  # A row as it was written.
    typed: bool = False  # Whether numbers were stored as numbers, though given here as text.
    keep_blank: bool = False  # Whether a row with no round keeps its place when it is blank.
    # For rows stacked from several files: the other files' names, and each row's file.
    more_sources: Sequence[str] = ()
    source_of: Ints | None = None


def stacked(raws: Sequence[RawRows]) -> RawRows:
    """The rows of each in turn. They have the same header, and columns of the same types."""
    counts = [len(raw.line_numbers) for raw in raws]
    starts = [0, *accumulate(counts)]
    columns = zip(*(raw.columns for raw in raws), strict=True)

    def text(row: int) -> str:
        number = bisect_right(starts, row) - 1
        written = raws[number].text
        return written(row - starts[number]) if written else ""

    return replace(
        raws[0],
        columns=[pl.concat(parts, rechunk=True) for parts in columns],
        line_numbers=np.concatenate([raw.line_numbers for raw in raws]),
        unreadable={
            start + row: problem
            for start, raw in zip(starts, raws, strict=False)
            for row, problem in raw.unreadable.items()
        },
        text=text if raws[0].text else None,
        more_sources=[raw.source for raw in raws[1:]],
        source_of=np.repeat(np.arange(len(raws)), counts),
    )


@contextmanager
def errors_from(source: str) -> Iterator[None]:
    """Puts the source's name before any error."""
    try:
        yield
    except BadRowsError:
        raise
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def column_names(header: Sequence[str]) -> list[str]:
    """The names without padding. Those that are blank are made to differ, by their spaces."""
    names = [unicodedata.normalize("NFC", name).strip() for name in header]
    for name, count in Counter(filter(None, names)).items():
        check_name("a column's name", name)
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}")
    return [name or " " * place for place, name in enumerate(names)]
