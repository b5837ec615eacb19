"""Merges the curves of `hedgerow.views.curves`, as plain data.

Partitions count their steps apart, so their points are lined up by the share of each one's life.
The ends are exact.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow.schema.summary import Summary

_SUMMED = ("loss", "over_mean", "over_best", "regret", "bound")
_NAMED_EXPERTS = 8  # As in `hedgerow.views.curves`, which the HTTP API must not load.


def rivals_in(whole: Summary) -> tuple[str, str] | None:
    """Whom each partition must draw `over_best` and `regret` against, for them to add up."""
    if whole.best_expert is None or whole.regret_expert is None:
        return None
    return whole.best_expert, whole.regret_expert


def merge_curves(parts: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    drawn = [part for part in parts if part["rounds"]]
    if len(drawn) < 2:
        return (drawn or parts)[0]
    points = max(len(part["rounds"]) for part in drawn)
    whole: dict[str, Any] = {"rounds": summed_rounds([part["rounds"] for part in drawn])}
    for name in _SUMMED:
        lines = [part[name] for part in drawn]
        whole[name] = None if None in lines else summed_lines(lines)
    shares = np.array([part["rounds"][-1] for part in drawn]) / whole["rounds"][-1]

    def averaged(lines: list[list[float]]) -> Any:
        return shares @ [_resampled(line, points, line[0]) for line in lines]

    # A weight that some partition has lumped with the others' is not known for the whole.
    lumping = [part["weights"] for part in drawn if part["other_weights"] is not None]
    names = dict.fromkeys(name for part in drawn for name in part["weights"])
    weights = {
        name: averaged([part["weights"].get(name, [0.0]) for part in drawn]) for name in names
    }
    known = [name for name in names if all(name in some for some in lumping)]
    named = sorted(known, key=lambda name: -abs(weights[name]).mean())[:_NAMED_EXPERTS]
    rest = [weights[name] for name in names if name not in named]
    others = averaged([part["other_weights"] or [0.0] for part in drawn]) + sum(rest)
    whole["weights"] = {name: weights[name].tolist() for name in names if name in named}
    whole["other_weights"] = others.tolist() if lumping or rest else None
    return whole


def summed_lines(lines: Sequence[Sequence[float]]) -> list[float]:
    """Of amounts that are summed from the start."""
    points = max(map(len, lines))
    return list(np.sum([_resampled(line, points, 0.0) for line in lines], axis=0).tolist())


def summed_rounds(lines: Sequence[Sequence[int]]) -> list[int]:
    return list(map(round, summed_lines(lines)))


def _resampled(line: Sequence[float], points: int, start: float) -> Any:
    known = np.linspace(0, 1, len(line) + 1)
    return np.interp(np.linspace(0, 1, points + 1)[1:], known, np.array([start, *line], float))
