"""The column names that have a meaning, and how to find the header row below any title."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

KEYS = ("round", "series", "horizon")
TIMES = ("issued_at", "known_at")
LABELS = ("quantile", "class")
RESERVED = ("outcome", *KEYS, *TIMES)
LONG = ("expert", "value", *LABELS)
ROLES = RESERVED + LONG
HUB = ("target", "output_type", "output_type_id")
# The roles of columns that keep their own names.
PREDICTIONS, CONTEXT, IGNORED = "predictions", "context", "ignored"
NUMERIC = (PREDICTIONS, "outcome", "value", "quantile")  # The roles that hold numbers.

# Each role's aliases, likeliest first. They apply only if no column has the role's own name.
ALIASES = {
    role: names.split()
    for role, names in {
        "outcome": "actual actuals observed observation oracle_value truth ground_truth y_true y"
        " obs target",
        "round": "round_id target_end_date target_date target_time valid_time ds datetime"
        " date_time timestamp date time ts",
        "series": "series_id unique_id item_id location location_id station station_id store"
        " store_id site site_id sku region",
        "horizon": "lead_time lead",
        "issued_at": "issued issue_date issue_time cutoff reference_date origin_date forecast_date",
        "known_at": "as_of",
        "expert": "model_id model model_name forecaster bookmaker",
        "value": "prediction forecast predicted yhat y_hat y_pred probability odds",
        "quantile": "quantile_level level",
    }.items()
}
# Date parts, which are joined into a round id if there is no better column.
CALENDAR = ("year", "quarter", "month", "week", "day", "hour", "minute", "period")
# With its date, these name a match.
TEAMS = ("home_team", "away_team", "hometeam", "awayteam", "home", "away")
COUNTERS = ("id", "step", "t", "index", "idx", "row")
SEARCHED_ROWS = 50
_ROWS_OF_DATA = 10  # Enough, under a likely header, to look no further.

_KNOWN = {*ROLES, *CALENDAR, *COUNTERS, *(name for names in ALIASES.values() for name in names)}
_FIGURES = re.compile(r"[-+.]?\d[-+\d.,:/ eETZ%]*")


@lru_cache(4096)
def plain(name: str) -> str:
    """The name in snake case: `Issued At` and `issuedAt` are both `issued_at`."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|ID$)", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_.-]+", "_", words.strip().casefold())


def is_long(names: Container[str]) -> bool:
    """Whether a table with these columns is a long one."""
    return "expert" in names and "value" in names


@lru_cache(maxsize=1024)  # A hub's files begin alike.
def _word(cell: str) -> str | None:
    return plain(cell) if cell.strip() and not _FIGURES.fullmatch(cell.strip()) else None


def header_rank(row: Sequence[str], named: Iterable[str] = ()) -> tuple[bool, int]:
    """How much a row looks like the header: whether it has a known name, and how many words."""
    words = [word for word in map(_word, row) if word is not None]
    flagged = set(map(plain, named))
    known = sum(word in _KNOWN or word in flagged for word in words)
    return known > 0, len(words) + known


def find_header(rows: Sequence[Sequence[str]], named: Sequence[str] = ()) -> int | None:
    """The index of the row that looks most like a header and is not below the data."""
    best, best_rank, data = None, (False, 0), 0
    for place, row in enumerate(rows[:SEARCHED_ROWS]):
        if best_rank[0] and data >= _ROWS_OF_DATA and len(rows[best or 0]) > 2:
            break
        filled = sum(bool(cell.strip()) for cell in row)
        rank = header_rank(row, named)
        if best is not None and data and filled <= len(rows[best]) and not rank[0]:
            continue
        if rank > best_rank:
            best, best_rank, data = place, rank, 0
        elif any(_FIGURES.fullmatch(cell.strip()) for cell in row):
            data += 1
    return best
