"""How a search reads the name that a page shows for a series and horizon."""

from collections.abc import Callable

UNNAMED, BETWEEN, HORIZON = "(unnamed)", " · ", "horizon "


def named_key(text: str) -> tuple[str, str | None]:
    """The series of which this could be the whole name, and its horizon if it gives one."""
    series, between, horizon = text.rpartition(BETWEEN + HORIZON)
    return (series, horizon) if between else (text, None)


def matcher(text: str) -> Callable[[tuple[str, str]], bool]:
    """Each word of the text must be in the name, in any case, and after the one before."""
    words = text.casefold().split()

    def matches(key: tuple[str, str]) -> bool:
        series, horizon = key
        name = f"{series}{BETWEEN}{HORIZON}{horizon}" if horizon else series or UNNAMED
        name, place = name.casefold(), 0
        for word in words:
            if (place := name.find(word, place)) < 0:
                return False
            place += len(word)
        return True

    return matches
