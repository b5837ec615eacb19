"""The weighted average of what each partition found."""

from collections.abc import Iterable


def average(weighted: Iterable[tuple[float | None, float]]) -> float | None:
    """Of the values that are known."""
    known = [(value, weight) for value, weight in weighted if value is not None and weight]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None
