"""String columns backed by polars, which is imported lazily since a client may not have it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count as count_from
from typing import TYPE_CHECKING, NamedTuple, overload

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.schema.arrays import Ints
    from hedgerow.schema.codes import Codes


class Coded(NamedTuple):
    """A column as places among its distinct values, one of which may be null or unused."""

    places: "Ints"  # They may be of any width, so do sums on `codes_of`.
    distinct: "pl.Series"


class Texts(Sequence[str]):
    """A sequence of strings that stays in polars, as a million Python strings are slow to make.

    Keys repeat, so it works on the distinct ones where it can.
    """

    def __init__(self, given: "pl.Series | Coded") -> None:
        self._given = given

    @staticmethod
    def of(texts: Sequence[str]) -> "Texts":
        import polars as pl  # Kept out of a producer's start-up.

        return texts if isinstance(texts, Texts) else Texts(pl.Series(texts, dtype=pl.String))

    @staticmethod
    def counting(count: int) -> "Texts":
        import numpy as np
        import polars as pl

        return Texts(Coded(np.arange(count), pl.int_range(count, eager=True).cast(pl.String)))

    @staticmethod
    def alike(text: str | None, count: int) -> "Texts":
        import numpy as np
        import polars as pl

        return Texts(Coded(np.zeros(count, np.uint8), pl.Series([text], dtype=pl.String)))

    @property
    def column(self) -> "pl.Series":
        given = self._given
        return given.distinct.gather(given.places) if isinstance(given, Coded) else given

    @property
    def coded(self) -> Coded:
        if not isinstance(self._given, Coded):
            self._given = coded(self._given)
        return self._given

    def unique(self) -> "pl.Series":
        """In no particular order."""
        import numpy as np

        places, distinct = self.coded
        used = np.zeros(len(distinct), np.bool_)
        used[places] = True
        return distinct.filter(used)

    def null_count(self) -> int:
        given = self._given
        if not isinstance(given, Coded):
            return given.null_count()
        return sum(int((given.places == at).sum()) for at in given.distinct.is_null().arg_true())

    def map(self, function: "Callable[[pl.Series], pl.Series]") -> "pl.Series":
        """For a function that treats each cell by itself."""
        return function(self.coded.distinct).gather(self.coded.places)

    def respelt(self, function: "Callable[[pl.Series], pl.Series]") -> "Texts":
        """`map`, for a function that gives text."""
        places, before = self.coded
        if (after := function(before)).equals(before, check_dtypes=True):
            return self
        merged, distinct = coded(after)
        return Texts(Coded(places if len(distinct) == len(after) else merged[places], distinct))

    def gather(self, rows: "Ints | slice") -> "Texts":
        given = self._given
        if isinstance(given, Coded) and len(places := given.places[rows]) >= len(given.distinct):
            return Texts(Coded(places, given.distinct))
        if isinstance(given, Coded):
            return Texts(given.distinct.gather(places))
        return Texts(given[rows] if isinstance(rows, slice) else given.gather(rows))

    def __len__(self) -> int:
        return len(self._given.places if isinstance(self._given, Coded) else self._given)

    def __iter__(self) -> Iterator[str]:
        return iter(self.column)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "Texts": ...
    def __getitem__(self, index: int | slice) -> "str | Texts":
        if isinstance(index, slice):
            return self.gather(index)
        given, row = self._given, int(index)
        return str(
            given.distinct[int(given.places[row])] if isinstance(given, Coded) else given[row]
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Texts) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Texts({self.column.head(12).to_list()}, of {len(self)})"


def coded(column: "pl.Series") -> Coded:
    """Of any type but a nested one. The distinct values are in order of appearance."""
    import numpy as np
    import polars as pl

    from hedgerow.schema.codes import by_appearance, ranks_of

    if (numbers := column.to_physical()).dtype.is_numeric() and not column.has_nulls():
        places, firsts = by_appearance(ranks_of(numbers.to_numpy()))
        return Coded(places.astype(np.min_scalar_type(len(firsts))), column.gather(firsts))
    distinct = column.unique(maintain_order=True)
    if len(distinct) == 1:
        return Coded(np.zeros(len(column), np.uint8), distinct)
    if len(distinct) == len(column):
        return Coded(np.arange(len(column), dtype=np.min_scalar_type(len(column))), distinct)
    given = distinct.drop_nulls()
    if column.dtype == pl.String:
        found = pl.first().cast(pl.Enum(given)).to_physical()
    else:
        found = pl.first().to_physical()
        found = found.replace_strict(given.to_physical(), np.arange(len(given)), default=None)
    if distinct.has_nulls():
        null = distinct.is_null().arg_true()[0]
        found = (found.cast(pl.Int64) + (found >= null)).fill_null(null)
    return Coded(column.to_frame().lazy().select(found).collect().to_series().to_numpy(), distinct)


def codes_of(keys: "Sequence[str] | pl.Series") -> "Codes":
    """A list needs no polars."""
    import numpy as np

    from hedgerow.schema.codes import Codes

    if isinstance(keys, list | tuple):
        ranks = dict(zip(dict.fromkeys(keys), count_from()))
        return Codes(np.fromiter(map(ranks.__getitem__, keys), np.int64, len(keys)), len(ranks))
    places, distinct = Texts.of(keys).coded if isinstance(keys, Sequence) else coded(keys)
    return Codes(places.astype(np.int64, copy=False), len(distinct))


def grouped(*keys: "Sequence[str] | pl.Series") -> "tuple[Ints, Ints]":
    """Each line's group, numbered by first appearance, and each group's first line."""
    from hedgerow.schema.codes import by_appearance, combined

    return by_appearance(combined(map(codes_of, keys)))


def joined(first: Sequence[str], second: Sequence[str]) -> Sequence[str]:
    """The two concatenated. Two lists give a list, without importing polars."""
    if isinstance(first, Texts) or isinstance(second, Texts):
        return concatenated([Texts.of(first), Texts.of(second)])
    return [*first, *second]


def concatenated(parts: Sequence[Texts]) -> Texts:
    import numpy as np
    import polars as pl

    each = [part.coded for part in parts]
    merged, distinct = coded(pl.concat([one.distinct for one in each], rechunk=True))
    ends = np.cumsum([len(one.distinct) for one in each])
    renumberings = np.split(merged.astype(np.min_scalar_type(len(distinct))), ends[:-1])
    places = [new[one.places] for new, one in zip(renumberings, each, strict=True)]
    return Texts(Coded(np.concatenate(places), distinct))
