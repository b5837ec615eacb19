"""Fractions in a payoff matrix: `1/2`, `-2 / 3`, `1 1/2` and `½`."""

from collections.abc import Callable

import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.parse import numbers
from hedgerow.tables.parse.columns import any_has

_SIGN = "[¼-¾⅐-⅞]"  # A fraction in one character.
_PART = r"(?:\d[\d.,]*|\.\d+)(?:[eE][-+]?\d+)?"
_FRACTION = (
    rf"^(?<sign>[-+]?)\s*(?:(?<whole>\d+)\s+)?(?<above>{_PART})\s*/\s*(?<below>[-+]?{_PART})$"
)
_YEAR_OR_PADDED = r"^(?:0\d+|(?:19|20)\d\d)$"


def parts_of(texts: pl.Series) -> pl.DataFrame | None:
    """Each cell's sign, whole, above and below, null unless it is a fraction. None if none is."""
    if not any_has(texts, f"[/\u2044\u2215]|{_SIGN}"):
        return None
    spelt = texts.str.replace(_SIGN, " ${0}").str.normalize("NFKC").str.strip_chars()
    spelt = spelt.str.replace_many(["\u2044", "\u2215", "\u2212"], ["/", "/", "-"])
    parts = spelt.str.extract_groups(_FRACTION).struct.unnest()
    return parts if parts["below"].count() else None


def is_fraction(texts: pl.Series) -> pl.Series:
    parts = parts_of(texts)
    return (
        pl.repeat(False, len(texts), eager=True) if parts is None else parts["below"].is_not_null()
    )


def read_payoff_numbers(texts: pl.Series, decimal: str = ".", *, typed: bool = False) -> pl.Series:
    """Null where a cell is neither a number nor a fraction. Division by zero is not finite."""
    values = numbers.read_numbers(texts, decimal, typed=typed)
    if not values.has_nulls() or (parts := parts_of(texts)) is None:
        return values
    whole, above, below = (
        numbers.read_numbers(parts[name], decimal) for name in ("whole", "above", "below")
    )
    sizes = whole.fill_null(0) + above / below
    return values.fill_null((-sizes).zip_with(parts["sign"] == "-", sizes))


def finite_payoffs(
    texts: pl.Series, describe: Callable[[int], str], decimal: str = ".", *, typed: bool = False
) -> pl.Series:
    """Refuses the first cell that is no payoff, which `describe` names from its place."""
    values = read_payoff_numbers(texts, decimal, typed=typed)
    if len(bad := (~values.is_finite().fill_null(False)).arg_true()):
        place = bad[0]
        raise InputError(f"{describe(place)} {_problem_with(texts[place], values[place])}")
    return values


def _problem_with(text: str, value: float | None) -> str:
    """Why this cell, which was read as this value, is not a payoff."""
    if not text:
        return "is empty, and needs a number"
    if value is None:
        return "is not a number"
    parts = parts_of(pl.Series([text]))
    by_zero = parts is not None and numbers.with_either_mark(parts["below"])[0] == 0
    return "has a denominator of zero" if by_zero else "is not a finite number"


def may_be_names(texts: pl.Series) -> bool:
    """Whether all are fractions, and some look like a date (01/02, 2023/24) or a split (60/40)."""
    parts = parts_of(texts)
    if parts is None or parts["below"].has_nulls():
        return False
    above, below = parts["above"], parts["below"]
    split = above.cast(pl.Float64, strict=False) + below.cast(pl.Float64, strict=False) == 100
    return bool(
        split.all(ignore_nulls=False) or above.append(below).str.contains(_YEAR_OR_PADDED).any()
    )
