"""Reads Gambit's strategic games (.nfg), which list either payoffs or numbered outcomes."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.games.fractions import finite_payoffs
from hedgerow.schema.arrays import Floats
from hedgerow.schema.phrases import counted
from hedgerow.tables.parse.cells import quoted

GAMBIT = re.compile(r'\s*(NFG|EFG)\s+\d+\s+[A-Z]\s*"')
_TOKEN = r'(?s)"(?:\\.|[^"\\])*"|[{}"]|[^\s{}",]+'


class Strategic(NamedTuple):
    """Both matrices have the first player's strategies as rows."""

    first: Floats
    second: Floats
    rows: list[str] | None
    columns: list[str] | None


class _Tokens:
    """The file's tokens. Patterns match their kinds: a brace, t for quoted text, or n."""

    def __init__(self, text: str) -> None:
        self._tokens: pl.Series = pl.Series([text]).str.extract_all(_TOKEN)[0]
        if (self._tokens == '"').any():
            raise InputError("its quotes do not match")
        kinds = self._tokens.str.head(1).replace_strict({'"': "t", "{": "{", "}": "}"}, default="n")
        self._kinds, self._place = kinds.str.join("").item(), 0

    def take(self, pattern: str) -> pl.Series | None:
        """The next tokens without their braces, if they fit the pattern."""
        if not (match := re.compile(pattern).match(self._kinds, self._place)):
            return None
        taken, self._place = self._tokens[self._place : match.end()], match.end()
        return taken.filter(~taken.is_in(["{", "}"]))

    def need(self, pattern: str, what: str) -> pl.Series:
        if (taken := self.take(pattern)) is None:
            found = " ".join(self._tokens[self._place : self._place + 8])
            raise InputError(f"it needs {what}, but {f'has {quoted(found)}' if found else 'ends'}")
        return taken


def read_nfg(text: str) -> Strategic:
    tokens = _Tokens(text)
    form, version, *_ = tokens.need("nnnt", "NFG 1 R and a title")
    if form == "EFG":
        raise InputError(
            "it is a game tree (Gambit's .efg), not a matrix; export it from Gambit as .nfg"
        )
    if version != "1":
        raise InputError(f"it is version {version} of .nfg, and only version 1 can be read")
    if (players := len(tokens.need("{t*}", "the players' names in braces"))) != 2:
        raise InputError(f"it has {counted(players, 'player')}; only games of two can be solved")
    (height, rows), (width, columns) = _strategies(tokens)
    tokens.take("t")  # The comment.
    outcomes = _outcomes(tokens)
    listed, noun = tokens.need("n*+", "numbers"), "payoff" if outcomes is None else "outcome number"
    tokens.need("$", f"only {noun}s at its end")
    # Nothing is allocated by the declared size, which may be anything.
    if len(listed) != (needed := height * width * (2 if outcomes is None else 1)):
        raise InputError(
            f"its {height:,} x {width:,} strategies need {counted(needed, noun)},"
            f" but it has {len(listed):,}"
        )
    pairs = _payoffs(listed) if outcomes is None else _chosen(outcomes, listed)
    first, second = pairs.reshape(width, height, 2).T  # The first player's strategy varies fastest.
    return Strategic(first, second, rows, columns)


def _strategies(tokens: _Tokens) -> list[tuple[int, list[str] | None]]:
    """How many each player has, and any names."""
    if (given := tokens.take("{nn}")) is not None:
        counts = given.cast(pl.Int64, strict=False).fill_null(0)
        if (counts < 1).any():
            raise InputError(f"{quoted(' '.join(given))} cannot be its numbers of strategies")
        return [(count, None) for count in counts]
    what = "each player's number of strategies, or their names, in braces"
    return [(len(one), _labels(one)) for one in (tokens.need(p, what) for p in ("{{t+}", "{t+}}"))]


def _labels(texts: pl.Series) -> list[str]:
    """Gambit lets names be blank or the same, so such a one gets its number."""
    names = [" ".join(re.sub(r'\\(["\\])', r"\1", text[1:-1]).split()) for text in texts]
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} #{place}".lstrip()
        for place, name in enumerate(names, 1)
    ]


def _outcomes(tokens: _Tokens) -> Floats | None:
    """Both payoffs of each outcome, after outcome 0, which pays nothing."""
    if tokens.take("{") is None:
        return None
    listed = tokens.need("(?:{tnn})*+", "outcomes")
    tokens.need("}", "a name and two payoffs in each outcome")
    return np.vstack([[0, 0], _payoffs(listed.filter(~listed.str.starts_with('"')))])


def _chosen(outcomes: Floats, texts: pl.Series) -> Floats:
    places = texts.cast(pl.Int64, strict=False).fill_null(-1)
    if len(bad := (~places.is_between(0, len(outcomes) - 1)).arg_true()):
        known = counted(len(outcomes) - 1, "outcome")
        raise InputError(f"it has no outcome {quoted(texts[bad[0]])}, among its {known}")
    return outcomes.take(places.to_numpy(), axis=0)


def _payoffs(texts: pl.Series) -> Floats:
    values = finite_payoffs(texts, lambda place: f"payoff {place + 1}: {quoted(texts[place])}")
    return values.to_numpy().reshape(-1, 2)
