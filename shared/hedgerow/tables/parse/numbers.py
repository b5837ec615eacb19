"""Parses numbers with decimal commas, thousands separators, currency or percent signs."""

from collections.abc import Iterable, Sequence

import polars as pl

from hedgerow.tables.parse.columns import null_where

MISSING = ("", "na", "n/a", "#n/a", "#na", "#nv", "<na>", "nan", "nat", "null", "none", "\\n")
_FORMULA_ERROR = r"^#(¡|¿)?[\pL/0]+[!?]$"  # Such as #DIV/0! or #NAME?, in any language.
AMBIGUOUS = "may have decimals or thousands; give the decimal mark, as --decimal . or --decimal ,"
_CONVINCING = 100
_SPACE = "[ \u00a0\u202f'\u2019]"  # Between thousands, whichever the decimal mark.
_AMBIGUOUS_NUMBER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def without_markers(texts: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Replaces missing-value markers, such as NA, with null."""
    missing = texts.str.to_lowercase().is_in([*MISSING, *map(str.lower, markers)])
    return null_where(texts, missing | texts.str.contains(_FORMULA_ERROR))


def read_numbers(texts: pl.Series, decimal: str, *, typed: bool = False) -> pl.Series:
    """Null where a cell is not a number. A `typed` source writes its real numbers with a point."""
    if decimal == ".":
        numbers = texts.cast(pl.Float64, strict=False)
    else:
        numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        pointed = texts.str.contains(_AMBIGUOUS_NUMBER) if typed else True
        pointed = texts.str.contains(".", literal=True) & pointed
        numbers = null_where(numbers, pointed)
    if numbers.null_count() == texts.null_count():
        return numbers
    rest = (numbers.is_null() & texts.str.contains(r"\d")).arg_true()
    return (
        numbers.scatter(rest, _read_formatted(texts.gather(rest), decimal))
        if len(rest)
        else numbers
    )


def with_either_mark(texts: pl.Series) -> pl.Series:
    return read_numbers(texts, ".").fill_null(read_numbers(texts, ","))


def unambiguous_text(numbers: pl.Series) -> pl.Series:
    """Numbers as text, for a mixed column. 1.234 becomes 1.2340, so as not to read as 1234."""
    texts = numbers.cast(pl.String).str.strip_suffix(".0")
    return (texts + "0").zip_with(texts.str.contains(_AMBIGUOUS_NUMBER).fill_null(False), texts)


def decimal_mark(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark under which more of the cells parse, or None if it is a tie."""
    lead = 0
    for texts in columns:
        marked = texts.filter(texts.str.contains("[.,]")).head(1000)
        if len(marked):
            lead += read_numbers(marked, ".").count() - read_numbers(marked, ",").count()
        if abs(lead) >= _CONVINCING:
            break
    return None if lead == 0 else "." if lead > 0 else ","


def is_ambiguous(texts: pl.Series, mark: str) -> pl.Series:
    """Which cells are like 1,234, where the mark may separate decimals or thousands."""
    marked = texts.str.contains(mark, literal=True)
    return (marked & _strip_symbols(texts).str.contains(_AMBIGUOUS_NUMBER)).fill_null(False)


def _strip_symbols(texts: pl.Series) -> pl.Series:
    return texts.str.replace("\u2212", "-").str.replace(r"\s*[$€£¥%]\s*", "")


def _read_formatted(texts: pl.Series, decimal: str) -> pl.Series:
    """Numbers with marks between thousands, a currency or a percent sign."""
    thousands = "," if decimal == "." else r"\."
    groups = rf"[1-9]\d{{0,2}}((({thousands}|{_SPACE})\d{{2,3}})*({thousands}|{_SPACE})\d{{3}})"
    bare = _strip_symbols(texts)
    valid = bare.str.contains(rf"^[-+]?({groups}|\d*)([{decimal}]\d*)?([eE][-+]?\d+)?$")
    digits = bare.str.replace_all(f"{thousands}|{_SPACE}", "").str.replace(",", ".", literal=True)
    scaled = (digits + "e-2").zip_with(texts.str.contains("%", literal=True), digits)
    return scaled.cast(pl.Float64, strict=False).set(~valid, None)
