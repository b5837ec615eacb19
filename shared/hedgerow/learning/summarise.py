"""Turns a task's sums into its summary."""

import numpy as np

from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.scores import (
    ALL_OURS,
    ALL_ROUNDS,
    COVERED,
    FIELD,
    INTERVALS,
    MEAN,
    OURS,
    PERIODS,
    ROUNDS,
    THEIRS,
)
from hedgerow.learning.metrics.verdict import judge
from hedgerow.learning.validation import FAULTS
from hedgerow.rules.interface import Evidence
from hedgerow.schema.arrays import Floats
from hedgerow.schema.summary import ExpertSummary, Summary

# An expert with less than this share of the busiest one's rounds may just have been lucky.
_REGULAR = 0.25


def summarise(learners: Learners, *, restated: bool = False) -> Summary:
    """The scores so far. `restated` says that an outcome was revised or withdrawn."""
    totals, columns = learners.totals, learners.scores.columns
    overall = columns["overall"].sum(axis=1)
    by_expert = columns["by_expert"][..., : len(learners.experts)].sum(axis=2)
    by_expert[:, :THEIRS] += overall[:, :THEIRS, np.newaxis]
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

    sums, steps = overall.sum(axis=0).tolist(), int(learners.clock["step"])
    summary.rounds, summary.loss, summary.mean_loss = (
        int(sums[ALL_ROUNDS]),
        sums[ALL_OURS],
        sums[MEAN],
    )
    summary.steps = steps
    summary.coverage = sums[COVERED] / sums[INTERVALS] if sums[INTERVALS] else None
    summary.correction = float(totals["corrections"] / max(1, totals["learnt"]))
    periods = overall[:PERIODS].T.tolist()
    summary.against_mean = judge(periods[ALL_OURS], periods[MEAN], periods[ALL_ROUNDS], steps)
    for column, (name, record) in enumerate(records.items()):
        if record.rank == 1:
            periods = by_expert[:PERIODS, :, column].T.tolist()
            summary.best_expert = name
            summary.against_best = judge(periods[OURS], periods[THEIRS], periods[ROUNDS], steps)

    scored = [record for record in records.values() if record.rounds]
    summary.regret = max(record.regret for record in scored)
    bound = _regret_bound(learners, scored, restated)
    summary.regret_bound = None if isinstance(bound, str) else bound
    summary.no_bound_because = bound if isinstance(bound, str) else None
    return summary


def _records(learners: Learners, by_expert: Floats) -> dict[str, ExpertSummary]:
    tame = by_expert[:PERIODS].sum(axis=0)
    sums = tame + by_expert[PERIODS]
    rounds = sums[ROUNDS]
    sums *= rounds > 0  # What a withdrawn outcome leaves is only rounding.
    relative, ranks = _ranking(tame)
    late, unusable, faults, wild, last_seen_ms, _ = learners.tallies.tolist()
    records = map(
        ExpertSummary,
        rounds.astype(np.int64).tolist(),
        sums[THEIRS].tolist(),
        (sums[OURS] - sums[THEIRS]).tolist(),
        (rounds / max(1, learners.totals["rounds"])).tolist(),
        relative,
        ranks,
        late,
        unusable,
        map(FAULTS.__getitem__, faults),
        wild,
        last_seen_ms,
        (learners.clock["step"] - learners.last_steps()).tolist(),
    )
    return dict(zip(learners.experts, records, strict=True))


def _ranking(sums: Floats) -> tuple[list[float | None], list[int | None]]:
    """Each expert's loss beside that of the others on its own rounds, and its rank by that.

    Comparing every pair on the rounds that they share would cost the square of the experts.
    """
    rounds, field = sums[ROUNDS], np.abs(sums[FIELD])
    relative = 1 + (sums[THEIRS] - sums[FIELD]) / np.where(field > 0, field, 1)
    order = np.lexsort((relative, rounds < max(1, _REGULAR * rounds.max(initial=0)), rounds < 1))
    ranks = np.argsort(order) + 1
    nothing = np.array(None)
    return np.where(rounds, relative, nothing).tolist(), np.where(rounds, ranks, nothing).tolist()


def _regret_bound(learners: Learners, scored: list[ExpertSummary], restated: bool) -> float | str:
    if learners.rule.regret_bound is None:
        return f"rule {learners.settings.rule} does not compute one"
    totals = learners.totals
    evidence = Evidence(
        best_loss=min(record.loss for record in scored),
        smallest_loss=float(totals["smallest_loss"]),
        largest_loss=float(totals["largest_loss"]),
        experts=len(scored),
        learners=int(totals["learners"]),
        slack=float(totals["slack"]),
    )
    bound = learners.rule.regret_bound(learners.settings, evidence)
    if isinstance(bound, str):
        return bound
    if restated:
        return "an outcome was revised or withdrawn after it had been learnt"
    if min(record.rounds for record in scored) < totals["rounds"]:
        return "an expert was asleep in some rounds"
    if totals["delayed"]:
        return "an outcome came after the next forecast"
    return bound
