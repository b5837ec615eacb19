"""The weighted average, and the total, of what each partition found."""

from collections.abc import Iterable


def average(weighted: Iterable[tuple[float | None, float]]) -> float | None:
    """Of the values that are known."""
    known = [(value, weight) for value, weight in weighted if value is not None and weight]
    size = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / size if size else None


def total(amounts: Iterable[float | None]) -> float | None:
    """None if none is known."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
