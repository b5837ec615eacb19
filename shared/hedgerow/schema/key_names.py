"""How a search reads the name that a page shows for a series and horizon."""

from collections.abc import Callable

UNNAMED, BETWEEN, HORIZON = "(unnamed)", " · ", "horizon "


def named_key(text: str) -> tuple[str, str | None]:
    """The series of which this could be the whole name, and its horizon if it gives one."""
    series, between, horizon = text.rpartition(BETWEEN + HORIZON)
    return (series, horizon) if between else (text, None)


def matcher(text: str) -> Callable[[tuple[str, str]], bool]:
    """The text must be in the name, in any case. A space may stand for all before the horizon."""
    wanted = text.strip().casefold()

    def matches(key: tuple[str, str]) -> bool:
        series, horizon = key
        if not horizon:
            return wanted in (series or UNNAMED).casefold()
        spellings = f"{series}{BETWEEN}{HORIZON}{horizon}\n{series} {horizon}"
        return wanted in spellings.casefold()

    return matches
