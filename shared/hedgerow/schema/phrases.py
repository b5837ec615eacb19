"""Counts, lists and numbers as they stand in a message."""

from collections.abc import Sequence

UNTIMED = "With no delay given, each outcome counts as known before the next round is forecast."


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_few(items: Sequence[str], most: int = 12) -> str:
    return ", ".join([*items[:most]] + ["..."] * (len(items) > most))


def duration(milliseconds: float) -> str:
    for unit, length in (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000)):
        if milliseconds >= 2 * length:
            return counted(round(milliseconds / length), unit)
    return counted(round(milliseconds / 1000), "second")


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"
