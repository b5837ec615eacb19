"""Turns a task's sums into its summary."""

import numpy as np

from hedgerow.learning.absence import mark_absences
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.bound import bound_terms
from hedgerow.learning.metrics.estimates import estimate_losses, margins_of
from hedgerow.learning.metrics.scores import OVERALL, PERIODS, SCALED, ExpertSums, period_sums
from hedgerow.learning.metrics.verdict import compare_losses, judge
from hedgerow.learning.validation import FAULTS
from hedgerow.schema.arrays import Floats
from hedgerow.schema.changes import Changed
from hedgerow.schema.summary import (
    ExpertSummary,
    Gain,
    SinceChange,
    Summary,
    rank_estimates,
    set_regret,
)

# An expert with less than this share of the busiest one's rounds may just have been lucky.
_REGULAR = 0.25


def summarise(learners: Learners) -> Summary:
    """The scores so far."""
    totals, (overall, by_expert) = (
        learners.totals,
        period_sums(learners.scores, len(learners.experts)),
    )
    margins: list[float | None] = []
    if estimated := learners.settings.is_bandit:
        margins = margins_of(by_expert)
        estimate_losses(overall, by_expert)
    periods = dict(zip(OVERALL.names or (), overall[:PERIODS].T.tolist(), strict=True))
    sums = {name: sum(amounts) for name, amounts in periods.items()}
    rounds = int(sums["rounds"])
    records = _records(learners, by_expert[:PERIODS].sum(axis=0), rounds)
    for record, margin in zip(records.values(), margins, strict=False):
        record.loss_margin = None if margin is None else margin * record.rounds
    if estimated:
        rank_estimates(records.values())
    summary = Summary(
        estimated=estimated,
        rounds=rounds,
        left_out=int(totals["rounds"]) - rounds,
        weights=learners.weights(),
        experts=records,
        labels=learners.labels,
        coverage_asked=coverage_asked(learners),
        unusable=sum(record.unusable for record in records.values()),
        unscored=int(totals["unscored"]),
        wild_predictions=int(totals["wild_predictions"]),
        wild_outcomes=int(totals["wild_outcomes"]),
    )
    if not rounds:
        return summary

    summary.steps = int(learners.clock["step"])
    mark_absences(learners, records.values())
    absent = [column for column, record in enumerate(records.values()) if record.absence]
    if 0 < len(absent) < len(records):
        summary.present_weights = learners.weights(absent=absent)
    summary.loss, summary.mean_loss = sums["loss"], sums["mean_loss"]
    summary.coverage = sums["covered"] / sums["intervals"] if sums["intervals"] else None
    summary.correction = float(totals["corrections"] / max(1, totals["learnt"]))
    summary.against_mean = compare_losses(
        summary.steps, periods["loss"], periods["mean_loss"], periods["rounds"]
    )
    if totals["scored_keys"] > 1 and summary.against_mean:
        summary.scale_free = _scale_free(summary.steps, periods)
    for column, (name, record) in enumerate(records.items()):
        if record.rank == 1:
            best, summary.best_expert = ExpertSums(*by_expert[:PERIODS, :, column].T.tolist()), name
            summary.against_best = compare_losses(
                summary.steps, best.our_loss, best.loss, best.rounds
            )

    set_regret(summary)
    summary.no_bound_because = learners.rule.why_no_bound(learners.settings)
    if not summary.no_bound_because:
        over_mean = summary.loss - summary.mean_loss if learners.rule.rivals_mean else 0.0
        terms = bound_terms(learners.learning.pooled, max(summary.regret, over_mean), summary.loss)
        summary.regret_bound, summary.bound_terms = terms.total, terms
    return summary


def since_change(learners: Learners, changed: Changed) -> SinceChange | None:
    """None if the change came before any round, so that the whole life is since."""
    if not (changed_at := int(learners.clock["changed_at"])):
        return None
    loss, mean_loss, rounds = learners.learning.scores.since.sum(axis=1).T.tolist()
    if learners.settings.is_bandit:  # The mean's loss is estimated only for the task's periods.
        return SinceChange(changed, int(sum(rounds)), sum(loss), None, None)
    gain = compare_losses(int(learners.clock["step"]) - changed_at, loss, mean_loss, rounds)
    return SinceChange(changed, int(sum(rounds)), sum(loss), sum(mean_loss), gain)


def coverage_asked(learners: Learners) -> float | None:
    """Of an interval, or of the band between the outermost quantiles."""
    if learners.settings.kind == "quantiles" and len(learners.labels) > 1:
        return round(float(learners.labels[-1]) - float(learners.labels[0]), 12)
    return learners.coverage or None


def _scale_free(steps: int, periods: dict[str, list[float]]) -> Gain | None:
    parts = zip(*(periods[name] for name in SCALED), strict=True)
    signed = min(*periods["loss"], *periods["mean_loss"]) < 0
    return judge(steps, [part for part in parts if any(part)], signed=signed)


def _records(learners: Learners, whole: Floats, rounds: int) -> dict[str, ExpertSummary]:
    sums, counts = ExpertSums(*whole), learners.learning.expert_counts
    whole *= sums.rounds > 0  # What a withdrawn outcome leaves is only rounding.
    relative, ranks = _ranking(sums, wild=bool(learners.totals["wild_predictions"]))
    records = map(
        ExpertSummary,
        sums.rounds.astype(np.int64).tolist(),
        sums.loss.tolist(),
        (sums.our_loss - sums.loss).tolist(),
        (sums.rounds / max(1, rounds)).tolist(),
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


def _ranking(sums: ExpertSums, *, wild: bool) -> tuple[list[float | None], list[int | None]]:
    """Each expert's loss beside that of the others on its own rounds, and its rank by that.

    Comparing every pair on the rounds that they share would cost the square of the experts.
    """
    rounds, usual = sums.rounds, sums.average_loss
    regular = rounds >= max(1, _REGULAR * rounds.max(initial=0))
    if wild and regular.any() and (sums.our_loss[rounds > 0] > 0).all():
        # A wild value swamps the average, which flatters whoever else was in that round. Our loss
        # tells how hard the rounds were instead, scaled to the middle expert's.
        ratios = np.sort(sums.loss[regular] / sums.our_loss[regular])
        usual = sums.our_loss * (ratios[(len(ratios) - 1) // 2] or 1.0)
    # One plus the difference over its size, in a form that keeps tiny ratios apart.
    relative = sums.loss / np.where(usual, np.abs(usual), 1) + (1 - np.sign(usual))
    order = np.lexsort((relative, ~regular, rounds < 1))
    ranks = np.argsort(order) + 1
    nothing = np.array(None)
    return np.where(rounds, relative, nothing).tolist(), np.where(rounds, ranks, nothing).tolist()
