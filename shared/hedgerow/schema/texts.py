"""String columns backed by polars, which is imported lazily since a client may not have it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, overload

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.schema.arrays import Ints


class Texts(Sequence[str]):
    """A sequence of strings that stays in polars, as a million Python strings are slow to make."""

    def __init__(self, column: "pl.Series") -> None:
        self.column = column

    @staticmethod
    def of(texts: Sequence[str]) -> "Texts":
        import polars as pl  # Kept out of a producer's start-up.

        return texts if isinstance(texts, Texts) else Texts(pl.Series(texts, dtype=pl.String))

    @staticmethod
    def counting(count: int) -> "Texts":
        import polars as pl

        return Texts(pl.int_range(count, eager=True).cast(pl.String))

    def __len__(self) -> int:
        return len(self.column)

    def __iter__(self) -> Iterator[str]:
        return iter(self.column)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "Texts": ...
    def __getitem__(self, index: int | slice) -> "str | Texts":
        if isinstance(index, slice):
            return Texts(self.column[index])
        return str(self.column[int(index)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Texts) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Texts({self.column.head(12).to_list()}, of {len(self)})"


def joined(first: Sequence[str], second: Sequence[str]) -> Sequence[str]:
    """The two concatenated. Two lists give a list, without importing polars."""
    if isinstance(first, Texts) or isinstance(second, Texts):
        return Texts(Texts.of(first).column.clone().append(Texts.of(second).column).rechunk())
    return [*first, *second]


def count_distinct(keys: "pl.DataFrame") -> int:
    """Of the lines' hashes, which are quicker to sort than the lines are to group."""
    import numpy as np

    hashes = np.sort(keys.hash_rows().to_numpy())
    return len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def grouped(keys: "pl.DataFrame") -> "tuple[Ints, Ints]":
    """Each line's group, numbered by first appearance, and each group's first line."""
    import numpy as np
    import polars as pl

    changes = keys.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()
    # Lines with equal keys tend to be neighbours, so only the first of each run is looked up.
    starts = np.flatnonzero(changes.to_numpy() | (np.arange(len(keys)) == 0))
    runs = (keys if len(starts) == len(keys) else keys[starts]).lazy().with_row_index("\0run")
    earliest = runs.select(pl.col("\0run").min().over(keys.columns)).collect(engine="streaming")
    first = earliest.to_series().to_numpy()
    opens = first == np.arange(len(first))
    groups = (np.cumsum(opens) - 1)[first]
    return np.repeat(groups, np.diff(starts, append=len(keys))), starts[opens]
