"""Finds the stored series that a PromQL query reads, and writes queries about their samples."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

_STRING = r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `[^`]*` """
_LABELS = rf"\{{ (?: {_STRING} | [^}}\"'`] )* \}}"
_NAME = r"[a-z_:][\w:]*+"
_KEYWORDS = "and|or|unless|atan2|bool|offset|group_left|group_right|inf|nan"
_PIECE = re.compile(
    rf"""
    {_STRING} | \[ [^]]* \] | \d[\w.]*
    | (?:by|without|on|ignoring|group_left|group_right) \s* \( (?: {_STRING} | [^)\"'`] )* \)
    | (?:{_KEYWORDS}) (?![\w:])
    | {_NAME} (?= \s* (?: \( | (?:by|without) \s* \( ) )
    | (?P<series> {_NAME} (?: \s* {_LABELS} )? | {_LABELS} )
      (?: \s* \[ [^]]* \] )?
      (?P<offset> \s* offset \s+ -?\s*[\w.]+ )?
      (?P<pinned> \s* @ )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_COMMENT = re.compile(rf"({_STRING}) | \#.*", re.VERBOSE)


class Selector(NamedTuple):
    series: str
    offset: str

    def new_samples(self, labels: Iterable[str], step: int) -> str:
        """A query for how many series, by these labels, had a sample since the step before.

        It gives 0 where the lookback finds only older samples, and nothing where it finds none.
        """
        count = f"count by ({','.join(map(_label, sorted(labels)))})"
        window = f"[{1000 * step - 1}ms]"  # Before version 3, a range includes its start.
        recent = f"last_over_time({self.series}{window}{self.offset})"
        return f"{count} ({recent}) or 0 * {count} ({self.series}{self.offset})"


def selectors_in(query: str) -> list[Selector]:
    """Each once, without those that `@` holds at one time."""
    pieces = _PIECE.finditer(_COMMENT.sub(lambda found: found[1] or "", query))
    moving = (piece for piece in pieces if piece["series"] and not piece["pinned"])
    return list(dict.fromkeys(Selector(one["series"], one["offset"] or "") for one in moving))


def _label(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)
