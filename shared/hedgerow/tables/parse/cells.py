"""`Cells`: a table's parsed columns, named by role, which know each line's place for errors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.texts import Texts, concatenated
from hedgerow.tables.parse.columns import as_text, text_or_numbers

# Whether an outcome is a number or a class depends on the predictions, so text is kept as both.
OUTCOME_TEXT = "\0outcome"
# A cell of context may be either too. Each of these is followed by the context's name.
CONTEXT_NUMBERS, CONTEXT_TEXTS = "\0number ", "\0category "
WRITTEN_KEY = "\0key "  # Followed by the name of a column, which is as its source had it.
_SHOWN_CHARACTERS, _KEPT_CHARACTERS = 60, 2000


class BadRow(msgspec.Struct, frozen=True):
    source: str
    place: str  # Such as "line 7".
    column: str  # Empty if the fault is the whole row's.
    problem: str
    text: str
    experts: tuple[str, ...] = ()  # If their predictions are all that is wrong.
    is_kept: bool = False  # Then the rest of the row may still count.

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        kept = "; the row's other values were kept" * self.is_kept
        return f"{self.source}: {self.place}{column}: {self.problem}{kept}"


class Origin(NamedTuple):
    """The file, sheet or frame that some lines came from."""

    name: str
    unit: str  # "line", "row" or "record", for messages.
    roles: Mapping[str, str]  # By the source's own column names.

    def column(self, role: str) -> str:
        return "+".join(name for name, its in self.roles.items() if its == role) or role

    def bad_row(self, place: int, column: str, problem: str, text: str) -> BadRow:
        return BadRow(self.name, f"{self.unit} {place}", column, problem, text[:_KEPT_CHARACTERS])


class BadRowsError(InputError):
    """An error in particular rows, which `skip_bad_rows` can leave out."""

    def __init__(self, first: BadRow, line_ids: Ints, rows: Iterable[BadRow] = ()) -> None:
        more = f" (and at least {len(line_ids) - 1:,} more)" if len(line_ids) > 1 else ""
        super().__init__(f"{first}{more}")
        self.line_ids, self.rows = line_ids, rows


@dataclass(frozen=True, slots=True)
class Cells:
    """Keys as text, and values and times as numbers, with null for an empty cell."""

    columns: dict[str, pl.Series | Texts]  # A key takes far less room as `Texts`.
    origins: tuple[Origin, ...]
    # For each line:
    origin_of: Ints
    line_numbers: Ints  # Its number in its source.
    ordinals: Ints  # How many rows came before it, in this piece and earlier ones.
    bad_rows: NDArray[Any] | None = None  # A BadRow if parsing found it bad, or else None.
    line_ids: Ints | None = None  # Its index when `interpret` began, which survives filtering.

    convention: str = ""
    guessed_keys: bool = False
    numeric_times: bool | None = None  # Plain numbers or seconds; None if no time has come.
    counted: bool = False  # Whether issued_at is made up of round numbers, for a --delay.
    whole: bool = False  # Whether these are all the lines that there are.
    open_ended: bool = False  # Whether later lines may bring more columns.
    warnings: list[str] = field(default_factory=list)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> pl.Series:
        column = self.columns[name]
        return (column.column if isinstance(column, Texts) else column).alias(name)

    def get(self, name: str) -> pl.Series | None:
        return self[name] if name in self.columns else None

    def select(self, names: Iterable[str]) -> pl.DataFrame:
        """Those of these columns that there are."""
        return pl.DataFrame([self[name] for name in names if name in self])

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def source(self) -> str:
        others = len(self.origins) - 1
        return self.origins[0].name + (f" and {others:,} more" if others else "")

    def filter(self, wanted: Flags) -> Self:
        """The lines that the mask selects. Dropping any makes it no longer `whole`."""
        if wanted.all():
            return self
        return replace(self.gather(np.flatnonzero(wanted)), whole=False)

    def keeping(self, wanted: Flags | pl.Series) -> Self:
        """`filter`, for lines that are no part of the table."""
        flags = wanted.fill_null(False).to_numpy() if isinstance(wanted, pl.Series) else wanted
        return replace(self.filter(flags), whole=self.whole)

    def gather(self, lines: Ints) -> Self:
        return replace(
            self,
            columns={name: column.gather(lines) for name, column in self.columns.items()},
            origin_of=self.origin_of[lines],
            line_numbers=self.line_numbers[lines],
            ordinals=self.ordinals[lines],
            bad_rows=None if self.bad_rows is None else self.bad_rows[lines],
            line_ids=None if self.line_ids is None else self.line_ids[lines],
        )

    @staticmethod
    def concat(pieces: Sequence["Cells"]) -> "Cells":
        """The lines of each piece in turn. A column that one lacks is null there."""
        if len(pieces) == 1:
            return pieces[0]
        timed = [piece for piece in pieces if piece.numeric_times is not None]
        for piece in timed:
            if piece.numeric_times != timed[0].numeric_times:
                piece.fail(f"its times and those of {timed[0].source} are not both dates")
        for piece in pieces:
            if (piece.convention == "hub") != (pieces[0].convention == "hub"):
                piece.fail(f"only one of it and {pieces[0].source} is a hub's model output")
        origins = {origin.name: origin for piece in pieces for origin in piece.origins}
        numbers = {name: number for number, name in enumerate(origins)}
        bad_rows = None
        if any(piece.bad_rows is not None for piece in pieces):
            bad_rows = np.concatenate(
                [
                    np.full(len(one), None) if one.bad_rows is None else one.bad_rows
                    for one in pieces
                ]
            )
        ids = [piece.line_ids for piece in pieces if piece.line_ids is not None]
        return Cells(
            _stacked(pieces),
            tuple(origins.values()),
            np.concatenate(
                [
                    np.array([numbers[o.name] for o in one.origins], np.int32)[one.origin_of]
                    for one in pieces
                ]
            ),
            np.concatenate([piece.line_numbers for piece in pieces]),
            np.concatenate([piece.ordinals for piece in pieces]),
            bad_rows,
            np.concatenate(ids) if len(ids) == len(pieces) else None,
            convention=max(piece.convention for piece in pieces),
            guessed_keys=any(piece.guessed_keys for piece in pieces),
            numeric_times=timed[0].numeric_times if timed else None,
            counted=any(piece.counted for piece in pieces),
            open_ended=pieces[-1].open_ended,
            warnings=[warning for piece in pieces for warning in piece.warnings],
        )

    def is_bad(self) -> Flags:
        """The lines that are to be left out."""
        if self.bad_rows is None:
            return np.zeros(len(self), bool)
        bad = self.bad_rows.astype(bool)
        bad[bad] = [not row.is_kept for row in self.bad_rows[bad]]
        return bad

    def with_columns(self, *columns: pl.Series, **keys: Texts) -> Self:
        return replace(self, columns=self.columns | {one.name: one for one in columns} | keys)

    def drop(self, *names: str) -> Self:
        return replace(self, columns={n: one for n, one in self.columns.items() if n not in names})

    def with_warning(self, warning: str) -> Self:
        return replace(self, warnings=[*self.warnings, warning])

    def filled(self, name: str) -> bool:
        """Whether there is such a column, with anything in it."""
        return name in self and self.columns[name].null_count() < len(self)

    def have(self, *roles: str) -> Flags:
        """Whether each line's own source has a column in any of these roles."""
        found = [not set(roles).isdisjoint(origin.roles.values()) for origin in self.origins]
        return np.array(found)[self.origin_of] if len(found) > 1 else np.full(len(self), found[0])

    def numbers(self, name: str) -> Floats:
        return self[name].cast(pl.Float64).to_numpy()

    def texts(self, name: str) -> Texts:
        """A column of text, whose distinct values are then found only once."""
        if not isinstance(column := self.columns[name], Texts):
            column = self.columns[name] = Texts(column)
        return column

    def names(self, name: str, *, optional: bool = False) -> Texts:
        if not self.columns[name].null_count():
            return self.texts(name)
        if not optional:
            self.refuse(name, self[name].is_null(), "is empty")
        return self.texts(name).respelt(lambda some: some.fill_null(""))

    def keys(self, *names: str) -> dict[str, Texts]:
        """Those of these key columns that there are."""
        return {name: self.names(name, optional=name != "round") for name in names if name in self}

    def times(self, name: str, needed: Flags | None = None) -> Floats:
        times = self.numbers(name)
        self.refuse(name, np.isnan(times) & (True if needed is None else needed), "is empty")
        return times

    def place(self, line: int) -> str:
        origin = self.origins[self.origin_of[line]]
        of = f" of {origin.name}" if len(self.origins) > 1 else ""
        return f"{origin.unit} {self.line_numbers[line]}{of}"

    def refuse(self, name: str, bad: pl.Series | Flags, problem: str) -> None:
        """Raise BadRowsError for the bad cells, if there are any."""
        if bad.any():
            lines = np.flatnonzero(np.asarray(bad))
            self.refuse_lines(name, lines, [problem] * len(lines))

    def refuse_lines(self, name: str, lines: Ints, problems: Sequence[str]) -> NoReturn:
        def bad_row(line: int, problem: str) -> BadRow:
            row = self.gather(np.array([line])).select(self.columns).row(0, named=True)
            origin = self.origins[int(self.origin_of[line])]
            if (text := row.pop(OUTCOME_TEXT, None)) is not None:
                row["outcome"] = text
            row = {
                column.lstrip("\0"): cell
                for column, cell in row.items()
                if not column.startswith(WRITTEN_KEY)
            }
            return origin.bad_row(
                int(self.line_numbers[line]),
                origin.column(name),
                f"{quoted(row[name])} {problem}",
                msgspec.json.encode(row).decode(),
            )

        line_ids = lines if self.line_ids is None else self.line_ids[lines]
        first = bad_row(int(lines[0]), problems[0])
        raise BadRowsError(first, line_ids, map(bad_row, lines.tolist(), problems))

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self.source}: {problem}")


def _stacked(pieces: Sequence[Cells]) -> dict[str, pl.Series | Texts]:
    names = dict.fromkeys(name for piece in pieces for name in piece.columns)
    keys = {n for piece in pieces for n, one in piece.columns.items() if isinstance(one, Texts)}
    return {
        name: concatenated(
            [one.texts(name) if name in one else Texts.alike(None, len(one)) for one in pieces]
        )
        if name in keys
        else _stacked_column(name, pieces)
        for name in names
    }


def _stacked_column(name: str, pieces: Sequence[Cells]) -> pl.Series:
    """A key that is a date in one file and text in another becomes text."""
    parts = [one[name] if name in one else pl.repeat(None, len(one), eager=True) for one in pieces]
    if WRITTEN_KEY not in name and all(part.dtype == pl.Float64 for part in parts):
        # numpy asks for large pages, which are several times as quick to fill.
        return pl.Series(np.concatenate([part.to_numpy() for part in parts]), nan_to_null=True)
    if WRITTEN_KEY in name and len({part.dtype for part in parts} - {pl.Null}) > 1:
        parts = [as_text(text_or_numbers(part)) for part in parts]
    frames = (part.to_frame(name) for part in parts)
    return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()


def quoted(cell: object) -> str:
    text = repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell or "")
    return repr(text[:_SHOWN_CHARACTERS])
