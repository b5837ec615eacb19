"""Turns a task's sums into its summary."""

import numpy as np

from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.scores import OVERALL, PERIODS, ExpertSums, period_sums
from hedgerow.learning.metrics.verdict import compare_losses
from hedgerow.learning.validation import FAULTS
from hedgerow.rules.interface import BoundInputs
from hedgerow.schema.arrays import Floats
from hedgerow.schema.summary import ExpertSummary, Summary

# An expert with less than this share of the busiest one's rounds may just have been lucky.
_REGULAR = 0.25


def summarise(learners: Learners, *, restated: bool = False) -> Summary:
    """The scores so far. `restated` says that an outcome was revised or withdrawn."""
    totals, (overall, by_expert) = (
        learners.totals,
        period_sums(learners.scores, len(learners.experts)),
    )
    records = _records(learners, by_expert)
    summary = Summary(
        weights=learners.weights(),
        experts=records,
        labels=learners.labels,
        coverage_asked=learners.coverage or None,
        unusable=sum(record.unusable for record in records.values()),
        unscored=int(totals["unscored"]),
        wild_predictions=int(totals["wild_predictions"]),
        wild_outcomes=int(totals["wild_outcomes"]),
    )
    if not totals["rounds"]:
        return summary

    names, summary.steps = OVERALL.names or (), int(learners.clock["step"])
    sums = dict(zip(names, overall.sum(axis=0).tolist(), strict=True))
    summary.rounds, summary.loss, summary.mean_loss = (
        int(sums["rounds"]),
        sums["loss"],
        sums["mean_loss"],
    )
    summary.coverage = sums["covered"] / sums["intervals"] if sums["intervals"] else None
    summary.correction = float(totals["corrections"] / max(1, totals["learnt"]))
    periods = dict(zip(names, overall[:PERIODS].T.tolist(), strict=True))
    summary.against_mean = compare_losses(
        summary.steps, periods["loss"], periods["mean_loss"], periods["rounds"]
    )
    for column, (name, record) in enumerate(records.items()):
        if record.rank == 1:
            best, summary.best_expert = ExpertSums(*by_expert[:PERIODS, :, column].T.tolist()), name
            summary.against_best = compare_losses(
                summary.steps, best.our_loss, best.loss, best.rounds
            )

    scored = [record for record in records.values() if record.rounds]
    summary.regret = max(record.regret for record in scored)
    bound = _regret_bound(learners, scored, restated)
    summary.regret_bound = None if isinstance(bound, str) else bound
    summary.no_bound_because = bound if isinstance(bound, str) else None
    return summary


def _records(learners: Learners, periods: Floats) -> dict[str, ExpertSummary]:
    without_outliers = periods[:PERIODS].sum(axis=0)
    whole = without_outliers + periods[PERIODS]
    sums, counts = ExpertSums(*whole), learners.learning.expert_counts
    whole *= sums.rounds > 0  # What a withdrawn outcome leaves is only rounding.
    relative, ranks = _ranking(ExpertSums(*without_outliers))
    records = map(
        ExpertSummary,
        sums.rounds.astype(np.int64).tolist(),
        sums.loss.tolist(),
        (sums.our_loss - sums.loss).tolist(),
        (sums.rounds / max(1, learners.totals["rounds"])).tolist(),
        relative,
        ranks,
        counts.late.tolist(),
        counts.unusable.tolist(),
        map(FAULTS.__getitem__, counts.last_fault.tolist()),
        counts.outliers.tolist(),
        counts.last_seen_ms.tolist(),
        (learners.clock["step"] - learners.last_steps()).tolist(),
    )
    return dict(zip(learners.experts, records, strict=True))


def _ranking(sums: ExpertSums) -> tuple[list[float | None], list[int | None]]:
    """Each expert's loss beside that of the others on its own rounds, and its rank by that.

    Comparing every pair on the rounds that they share would cost the square of the experts.
    """
    rounds, average = sums.rounds, np.abs(sums.average_loss)
    relative = 1 + (sums.loss - sums.average_loss) / np.where(average > 0, average, 1)
    order = np.lexsort((relative, rounds < max(1, _REGULAR * rounds.max(initial=0)), rounds < 1))
    ranks = np.argsort(order) + 1
    nothing = np.array(None)
    return np.where(rounds, relative, nothing).tolist(), np.where(rounds, ranks, nothing).tolist()


def _regret_bound(learners: Learners, scored: list[ExpertSummary], restated: bool) -> float | str:
    if learners.rule.regret_bound is None:
        return f"rule {learners.settings.rule} does not compute one"
    totals = learners.totals
    inputs = BoundInputs(
        best_loss=min(record.loss for record in scored),
        smallest_loss=float(totals["smallest_loss"]),
        largest_loss=float(totals["largest_loss"]),
        experts=len(scored),
        learners=int(totals["learners"]),
        slack=float(totals["slack"]),
    )
    bound = learners.rule.regret_bound(learners.settings, inputs)
    if isinstance(bound, str):
        return bound
    if restated:
        return "an outcome was revised or withdrawn after it had been learnt"
    if min(record.rounds for record in scored) < totals["rounds"]:
        return "an expert was asleep in some rounds"
    if totals["delayed"]:
        return "an outcome came after the next forecast"
    return bound
