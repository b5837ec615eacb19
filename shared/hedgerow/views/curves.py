"""A task's timeline as curves: gains, regret and weights, by the count of settled rounds."""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from hedgerow.learning.learners import Learners, rule_of
from hedgerow.learning.metrics.bound import changes
from hedgerow.learning.metrics.estimates import estimate_losses
from hedgerow.learning.metrics.scores import OVERALL, ExpertSums, period_sums
from hedgerow.schema.arrays import Floats, Ints, Records, as_records
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow.storage.row_table import RowTable

NAMED_EXPERTS = 8  # More colours than this cannot be told apart.


class Curves(msgspec.Struct):
    """At most 256 points. Like the verdict, they leave out rounds with a suspect outcome."""

    rounds: list[int] = []  # Settled by the end of each point.
    loss: list[float] = []  # Summed from the start, as are the next four.
    over_mean: list[float] = []  # The plain mean's loss minus ours.
    over_best: list[float] = []  # The same for the expert who is the best now, on its rounds.
    regret: list[float] = []
    bound: list[float] | None = None
    weights: dict[str, list[float]] = {}  # As issued, on average, for the heaviest experts.
    other_weights: list[float] | None = None  # The rest of the experts together.


class Points(NamedTuple):
    """A learner's timeline, which this does not copy: use it before more is learnt."""

    settings: Settings
    sums: Records
    regrets: Floats
    weights: Floats
    periods: Ints  # The verdict's period that each point is in.
    scores: RowTable  # The periods' own sums.

    @classmethod
    def of(cls, learners: Learners) -> Self:
        timeline, experts = learners.learning.timeline, len(learners.experts)
        count = int(timeline.clock["points"])
        return cls(
            learners.settings,
            timeline.points[:count],
            timeline.regrets[:count, :experts],
            timeline.weights[:count, :experts],
            np.arange(count) << timeline.clock["halvings"] >> learners.clock["merges"],
            learners.scores,
        )


def curves_of(points: Points, summary: Summary) -> Curves:
    kept = points.sums["rounds"] > 0
    if not kept.any():
        return Curves()
    sums, names = points.sums[kept], list(summary.experts)
    amounts = np.column_stack([sums["loss"], sums["mean_loss"], points.regrets[kept]])
    _agree_with_periods(amounts, sums["rounds"], points.periods[kept], points)
    totals = amounts.cumsum(axis=0)
    loss, regrets = totals[:, 0], totals[:, 2:]
    # A regret of zero may mean that an expert has not yet joined, or that we said just what it did.
    rounds = np.array([each.rounds for each in summary.experts.values()])
    started = np.logical_or.accumulate(regrets != 0) | (rounds == summary.rounds)
    started[-1:] = True
    started &= rounds > 0
    if summary.estimated:
        started[:] = [name == summary.best_expert for name in names]
    regret = np.where(started.any(axis=1), regrets.max(axis=1, where=started, initial=-np.inf), 0)
    weights, others = _heaviest(points.weights[kept], sums["weighed"], names)
    over_mean = totals[:, 1] - loss
    bounded = np.maximum(regret, -over_mean) if rule_of(points.settings).rivals_mean else regret
    return Curves(
        rounds=sums["rounds"].cumsum().astype(np.int64).tolist(),
        loss=loss.tolist(),
        over_mean=over_mean.tolist(),
        over_best=(-regrets[:, names.index(summary.best_expert or names[0])]).tolist(),
        regret=regret.tolist(),
        bound=_bounds(summary, sums, bounded, loss),
        weights=weights,
        other_weights=others,
    )


def _agree_with_periods(amounts: Floats, rounds: Floats, periods: Ints, points: Points) -> None:
    """Where a huge loss was added and taken back, spread the period's exact sums over its points.

    The scores keep their rounding errors for that case. Points do not, which halves their cost.
    Estimates are made only for whole periods, and so are spread in the same way.
    """
    starts = np.flatnonzero(np.diff(periods, prepend=-1))
    overall, by_expert = period_sums(points.scores, points.regrets.shape[1])
    if points.settings.is_bandit:
        estimate_losses(overall, by_expert)
    experts = ExpertSums(*by_expert[periods[starts]].swapaxes(0, 1))
    ours, theirs = experts.our_loss, experts.loss
    sums = as_records(overall[periods[starts]], OVERALL)
    losses = np.column_stack([sums["loss"], sums["mean_loss"]])
    exact, scale = np.hstack([losses, ours - theirs]), np.hstack([losses, abs(ours) + abs(theirs)])
    wrong = abs(np.add.reduceat(amounts, starts) - exact) > 1e-6 * abs(scale)
    wrong |= points.settings.is_bandit
    if wrong.any():
        places = np.searchsorted(periods[starts], periods)
        shares = rounds / np.add.reduceat(rounds, starts)[places]
        np.copyto(amounts, exact[places] * shares[:, np.newaxis], where=wrong[places])


def _heaviest(
    summed: Floats, counts: Floats, names: list[str]
) -> tuple[dict[str, list[float]], list[float] | None]:
    # A point whose rounds were only scored, and not learnt from, repeats the one before.
    source = np.maximum.accumulate(np.where(counts > 0, np.arange(len(counts)), 0))
    weights = summed[source] / np.maximum(counts[source], 1)[:, np.newaxis]
    sizes = abs(weights)
    importance = sizes.mean(axis=0) + sizes[-1 - len(sizes) // 16 :].mean(axis=0)
    chosen = np.sort(np.argsort(-importance, kind="stable")[:NAMED_EXPERTS])
    named = {names[column]: weights[:, column].tolist() for column in chosen}
    if len(chosen) == len(names):
        return named, None
    return named, np.delete(weights, chosen, axis=1).sum(axis=1).tolist()


def _bounds(summary: Summary, sums: Records, regret: Floats, loss: Floats) -> list[float] | None:
    """A point that has no bound of its own, as from before a change of loss, takes the next one."""
    if summary.regret_bound is None:
        return None
    own = sums["bound"] + changes(regret, sums["learnt_regret"], loss)
    own[-1], known = summary.regret_bound, np.append(np.flatnonzero(sums["bound"]), len(own) - 1)
    filled = own[known[known.searchsorted(range(len(own)))]]
    return list(np.maximum(filled, regret).tolist())
