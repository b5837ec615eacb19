"""A solved game in words and tables, for the terminal and for its report."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table

from hedgerow.games.budget import Progress, share_done
from hedgerow.games.requests import COARSE, NASH, GameResult
from hedgerow.schema.phrases import counted, first_few, number
from hedgerow_console.terminal.progress import progress
from hedgerow_console.terminal.summary import bar, plain_table
from hedgerow_console.terminal.text import printable

_SHOWN = 15
LEAST_PLAYED = 1e-12  # A smaller probability is only rounding.


@contextmanager
def falling_gap(tolerance: float | None) -> Iterator[Progress]:
    shown, measure = 0.0, share_done(tolerance)
    with progress("Solving", 1) as advance:

        def update(_iterations: int, gap: float) -> None:
            nonlocal shown
            done = measure(gap)
            advance(done - shown)
            shown = done

        yield update


def labels_of(labels: list[str] | None, count: int) -> list[str]:
    return labels or [str(place) for place in range(1, count + 1)]


def headline(result: GameResult) -> str:
    if result.solved:
        return result.concept[0].upper() + result.concept[1:]
    return f"Not solved: {result.status}"


def meaning(result: GameResult) -> str:
    """What the strategies are proved to do."""
    if result.lower is not None and result.upper is not None:
        lower, upper = (_exactly(bound, result) for bound in (result.lower, result.upper))
        sure, best = f"earns at least {lower}", f"more than {upper}"
        if result.losses:
            sure, best = f"loses at most {upper}", f"less than {lower}"
        return f"The row mix {sure} whatever it meets; no mix can be sure of {best}."
    if result.concept == COARSE:
        return (
            f"No fixed action would beat this joint play by more than {result.gap:.3g}."
            " It need not be a Nash equilibrium."
        )
    return f"Neither player gains more than {result.gap:.3g} by deviating alone."


def facts(result: GameResult) -> dict[str, str]:
    found = {}
    if result.payoffs and result.gains:
        found["losses" if result.losses else "payoffs"] = "row {}, column {}".format(
            *map(number, result.payoffs)
        )
        found["gains"] = "row {:.3g}, column {:.3g}".format(*result.gains)
    else:
        found["value"] = _exactly(result.value, result)
        found["gap"] = f"{result.gap:.3g} (tolerance {result.tolerance:.3g})"
    if result.bound is not None:
        found["bound"] = f"{result.bound:.3g}"
    steps = f", {counted(result.iterations, 'iteration')}" if result.iterations else ""
    return found | {"method": result.method + steps}


def mix_words(strategy: Sequence[float], labels: list[str] | None) -> str:
    played = _played(strategy, labels)
    if len(played) == 1:
        return played[0][0]
    return first_few([f"{name} {share:.4g}" for name, share in played], _SHOWN)


def answer_view(result: GameResult) -> RenderableType:
    if result.equilibria:
        return _equilibria(result)
    grid = Table.grid(padding=(0, 2))
    for name, text in facts(result).items():
        grid.add_row(name, text)
    parts: list[RenderableType] = [headline(result), grid]
    parts += ["", _mix("row", result.row, result.row_labels)]
    parts += ["", _mix("column", result.column, result.column_labels)]
    if result.joint:
        parts += ["", _joint(result)]
    parts += ["", meaning(result)]
    return Group(*parts, *filter(None, [others_remark(result)]))


def others_remark(result: GameResult) -> str | None:
    """A general-sum game's equilibria may pay differently, so one is not the whole answer."""
    if result.concept != NASH or result.equilibria:
        return None
    pure = result.pure_equilibria or []
    is_another = any(result.row[row] * result.column[column] < 1 - 1e-9 for row, column in pure)
    verb = "are" if is_another else "may be"
    return f"There {verb} other equilibria; --all lists those of a small game."


def joint_play(result: GameResult, most: int) -> list[tuple[str, str, float]]:
    """The likeliest pairs of actions, each with its probability."""
    joint = np.array(result.joint)
    rows = labels_of(result.row_labels, len(result.row))
    columns = labels_of(result.column_labels, len(result.column))
    cells = (divmod(int(cell), len(columns)) for cell in np.argsort(-joint, axis=None)[:most])
    return [(rows[row], columns[column], float(joint[row, column])) for row, column in cells]


def _exactly(value: float, result: GameResult) -> str:
    """Without the rounding error that would make 0 look like a number."""
    return f"{0 if abs(value) < 1e-8 * (result.tolerance or 0) else value:z,.7g}"


def _played(strategy: Sequence[float], labels: list[str] | None) -> list[tuple[str, float]]:
    pairs = zip(labels_of(labels, len(strategy)), strategy, strict=True)
    least = min(LEAST_PLAYED, max(strategy))
    played = [(name, share) for name, share in pairs if share >= least]
    return sorted(played, key=lambda pair: -round(pair[1], 9))


def _mix(heading: str, strategy: Sequence[float], labels: list[str] | None) -> Table:
    table = plain_table(heading, right=("probability",))
    played = _played(strategy, labels)
    for name, share in played[:_SHOWN]:
        table.add_row(printable(name), _probability(share), bar(share))
    if rest := played[_SHOWN:]:
        table.add_row(f"{len(rest):,} more", f"{sum(share for _, share in rest):.6f}")
    if unplayed := len(strategy) - len(played):
        table.add_row(f"{unplayed:,} unplayed", style="dim")
    return table


def _joint(result: GameResult) -> Table:
    table = plain_table("row", "column", right=("played together",))
    for row, column, share in joint_play(result, _SHOWN):
        table.add_row(printable(row), printable(column), _probability(share))
    return table


def _probability(share: float) -> str:
    return f"{share:.6f}" if share >= 1e-5 or not share else f"{share:.1e}"


def equilibria_table(result: GameResult) -> tuple[str, tuple[str, ...], list[list[str]], str]:
    """Its heading, its columns' headings, its lines and a closing remark."""
    lines = [
        [
            mix_words(one.row, result.row_labels),
            mix_words(one.column, result.column_labels),
            *map(number, one.payoffs or ()),
        ]
        for one in result.equilibria or ()
    ]
    verb = "loses" if result.losses else "earns"
    return (
        f"{len(lines):,} Nash {'equilibrium' if len(lines) == 1 else 'equilibria'}",
        ("row plays", "column plays", f"row {verb}", f"column {verb}"),
        lines,
        "The game is degenerate: these are the extreme ones, and mixes of them may be too."
        if result.degenerate
        else "These are all of them.",
    )


def _equilibria(result: GameResult) -> RenderableType:
    heading, columns, lines, remark = equilibria_table(result)
    table = plain_table(*columns[:2], right=columns[2:])
    for line in lines:
        table.add_row(*map(printable, line))
    return Group(heading, table, "", remark)
