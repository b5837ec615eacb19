"""Parses dates and times in the common formats, by way of ISO 8601."""

import re
from datetime import UTC, date, datetime

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
ISO = r"^\d{4}-\d\d-\d\d($|T| \d\d:\d\d(:[\d.]+)? ?(Z|[-+][\d:]+)?$)"
_BY_NUMBER = r"\d{1,2}/\d{1,2}/(?:\d{4}|\d\d)|\d{1,2}[-.]\d{1,2}[-.]\d{4}"
_DATE = (
    rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_BY_NUMBER}"
    r"|\d{1,2}\.?[- ][a-z]{3,9}\.?[- ](?:\d{4}|\d\d)|[a-z]{3,9}\.? \d{1,2},? \d{4}"
)
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?))?"
_MOMENT = rf"(?i)^(?:[a-z]{{3,9}}, )?(?P<date>{_DATE})(?:(?:,? +|T)(?P<clock>{_CLOCK}))?$"
_DAY_OR_MONTH = r"^(\d{1,2})[-/](\d{1,2})[-/]\d\d"
_TIME = rf"(?:{_DATE})(?:(?:,? +|T){_CLOCK})?"
_SPAN = rf"(?i)^({_TIME})(?: \(\w+\))?(?: [-\u2013] | to |/)(?:{_TIME}|{_CLOCK})(?: \(\w+\))?$"
_TIGHT_SPAN = rf"(?i)^((?:{_DATE}) +(\d\d):(\d\d))-(\d\d):(\d\d)$"
# The ids that `ledger.round_time` takes for moments.
_EXACT = r"^\d{4}-\d\d-\d\d($|T| \d\d:\d\d($|[^-]))"
_LEADING = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[-+:.\dZ]*)?"
_QUICK_FORMATS = (
    "%Y-%m-%d",
    *(f"%Y-%m-%d{mark}%H:%M{seconds}" for seconds in (":%S%.f", "") for mark in "T "),
    "%+",
)


def are_dates(texts: pl.Series) -> pl.Series:
    return texts.str.contains(_MOMENT) | texts.str.contains(ISO)


def starts_of_spans(texts: pl.Series) -> pl.Series:
    """In a column of spans, such as `2024-01-31 18:00 - 19:00`, each becomes its start."""
    head = texts.head(20)
    if not re.search("[ /]", "".join(head.drop_nulls())):  # As in a column of numbers.
        return texts
    if head.str.contains(_SPAN).any():
        return texts.str.replace(_SPAN, "${1}")
    if not head.str.contains(_TIGHT_SPAN).any():
        return texts
    # With no spaces the end may be an offset from UTC, unless it always follows within the hour.
    hour, minute, end_hour, end_minute = (
        texts.str.extract(_TIGHT_SPAN, group).cast(pl.Int64) for group in range(2, 6)
    )
    minutes = (60 * (end_hour - hour) + end_minute - minute) % (24 * 60)
    return texts.str.replace(_TIGHT_SPAN, "${1}") if minutes.is_between(1, 60).all() else texts


def moments(texts: pl.Series) -> pl.Series:
    """Text that is the same for each spelling of a moment, or null for any other id."""
    seconds = iso_seconds(texts.str.replace(r"[.,]\d+", "")).cast(pl.Int64).cast(pl.String)
    fractions = texts.str.extract(r"[.,](\d*[1-9])").fill_null("")
    return (seconds + "." + fractions).set(~texts.str.contains(_EXACT).fill_null(False), None)


def round_seconds(rounds: pl.Series) -> pl.Series:
    """The time that each id is or begins with, as that of a match does, or null."""
    seconds = iso_seconds(rounds)
    if seconds.null_count() == rounds.null_count():
        return seconds
    return seconds.fill_null(iso_seconds(rounds.str.extract(_LEADING, 0)))


def day_or_month(texts: pl.Series) -> pl.Series:
    """The distinct dates such as 1/2/2024, whose order of day and month must be known."""
    found = texts.filter(texts.str.contains(_DAY_OR_MONTH)).unique(maintain_order=True)
    if found.is_empty():
        return found
    first, second = _leading_numbers(found)
    return found.filter(found.str.contains(_MOMENT) & (first != second))


def day_comes_first(dates: pl.Series) -> bool | None:
    """Whether the day comes first, going by dates with a day above 12. None if unclear."""
    first, second = ((numbers > 12).any() for numbers in _leading_numbers(dates))
    return None if first == second else first


def in_iso(texts: pl.Series, day_first: bool | None) -> pl.Series:
    """Dates respelt as 2024-01-31 or 2024-01-31 18:00:00. ISO 8601 and other text stay as is."""
    others = texts.filter(~texts.str.contains(ISO))
    others = others.filter(others.str.contains(_MOMENT)).unique()
    if others.is_empty():
        return texts
    dates, clocks = others.str.extract_groups(_MOMENT).struct.unnest().fill_null("")
    days = {text: _iso_date(text, day_first) for text in dates.unique()}
    hours = {text: _iso_clock(text) for text in clocks.unique()}
    respelt = dates.replace_strict(days, return_dtype=pl.String) + clocks.replace_strict(hours)
    return texts.replace(others, respelt.fill_null(others))


def iso_seconds(texts: pl.Series) -> pl.Series:
    """Seconds since 1970, in UTC unless the text says otherwise, or null."""
    seconds = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True).alias(texts.name)
    left = texts.str.contains(r"^\d{4}-").arg_true()
    for spelling in _QUICK_FORMATS:
        if len(left) and _parse_format(texts.gather(left[:1]), spelling).count():
            found = _parse_format(texts.gather(left), spelling)
            seconds, left = seconds.scatter(left, found), left.filter(found.is_null())
    if len(left):
        rest = texts.gather(left)
        slow = {text: _seconds(text) for text in rest.unique()}
        seconds = seconds.scatter(left, rest.replace_strict(slow, return_dtype=pl.Float64))
    return seconds


def _parse_format(texts: pl.Series, spelling: str) -> pl.Series:
    parsed = texts.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return pl.Series(parsed.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)


def _seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text + "-01" * (len(text) == len("2024-01")))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _leading_numbers(dates: pl.Series) -> tuple[pl.Series, pl.Series]:
    first, second = (dates.str.extract(_DAY_OR_MONTH, n).cast(int, strict=False) for n in (1, 2))
    return first, second


def _iso_date(text: str, day_first: bool | None) -> str | None:
    first, second, year = re.findall(r"\w+", text.lower())
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, year
    elif first.isalpha():
        month, day = first, second
    elif second.isalpha() or day_first or (day_first is None and "." in text):
        day, month = first, second
    else:
        month, day = first, second
    try:
        whole_year = datetime.strptime(year, "%y").year if len(year) == 2 else int(year)
        return date(whole_year, _MONTH_OF.get(month) or int(month), int(day)).isoformat()
    except ValueError:
        return None


def _iso_clock(text: str) -> str:
    match = re.fullmatch(r"(\d+)(:\d\d)(:[\d.]+)?\s?([AP]M)? ?(.*)", text.upper())
    if not match:
        return ""
    hour = int(match[1]) % 12 + 12 * (match[4] == "PM") if match[4] else int(match[1])
    zone = "Z" if match[5] in ("UTC", "GMT") else match[5]
    return f" {hour:02}{match[2]}{match[3] or ':00'}{zone}"
