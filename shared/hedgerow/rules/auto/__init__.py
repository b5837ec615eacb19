"""The default rule: set outliers aside, blend five weightings, then blend three corrections.

Regrets are measured in the series' own typical loss, so units do not matter and every series
counts alike in what is pooled. docs/rules.md explains the whole.
"""

import math

from hedgerow.jit import copy, inlined
from hedgerow.rules.auto import corrections, gates, outliers, state, weightings
from hedgerow.rules.auto.state import LONG, MEAN, MEDIUM, MEMBERS, TINY, WEIGHTINGS
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import Feedback, Round, Rule, Setup, State


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> None:
    auto = state.by_name(setup, own, pooled, round)
    outliers.mark(setup, auto, round)
    outliers.leave_out(auto, round.presence)
    gates.weigh(auto)
    weightings.weigh(auto, round)
    blend(round)
    auto.memo.blend = auto.memo.issued = round.forecast[len(round.forecast) // 2]
    copy(round.forecast, auto.forecasts[state.forecast_index(auto, state.BLEND, 0) :])
    if _corrects(setup):
        corrections.correct(auto, round)


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, feedback: Feedback) -> float:
    auto, outcome = state.by_name(setup, own, pooled, round), feedback.outcome
    series, losses, gains = auto.series, auto.scratch.losses, auto.scratch.gains
    outliers.leave_out(auto, round.presence)
    if feedback.backfill:
        weightings.learn_backfill(auto, feedback)
        return 0.0
    weightings.score(setup.loss, auto, feedback)
    if _corrects(setup):
        corrections.score(setup.loss, auto.memo, outcome, losses, gains)
    if setup.loss.custom and math.isnan(losses[MEMBERS - 1] + gains[WEIGHTINGS - 1]):
        return 0.0  # A user's function has failed.
    learnable = outliers.check_outcome(setup, own, auto, round, outcome)
    if learnable != outliers.NOTHING:
        auto.pooled.series += 1.0 - series.started
        series.started = 1.0
    if learnable == outliers.WEIGHTS:
        weightings.learn(setup.loss, auto, round, feedback, 1.0 / (losses[MEAN] + TINY), 1.0)
    if learnable != outliers.EVERYTHING:
        return 0.0

    series.count += 1.0
    # The pooled state forgets at the same rate a round, however many series there are.
    keep = 1.0 - max(LONG, 1.0 - setup.forget) / auto.pooled.series
    rate = max(1.0 / series.count, MEDIUM)
    series.scale += rate * (losses[MEAN] - series.scale)
    series.error += rate * (abs(auto.memo.blend - outcome) - series.error)
    unit = 1.0 / (series.scale + TINY)

    # A series' first round had no corrections to compare.
    gates.learn(
        auto, MEMBERS if _corrects(setup) and series.count > 1.0 else WEIGHTINGS, unit, keep
    )
    weightings.learn(setup.loss, auto, round, feedback, unit, keep)
    if _corrects(setup):
        corrections.learn_debiased(setup.loss, auto, round.predictions[0], outcome, unit, keep)
        corrections.learn_fitted(setup.loss, series, auto.pooled, auto.memo, outcome, rate, keep)
    series.last = outcome
    return 0.0


@inlined
def _corrects(setup: Setup) -> bool:
    return setup.loss.point and not setup.convex


RULE = Rule(
    predict,
    update,
    scalars=state.SERIES,
    rows=len(state.SeriesRows._fields),
    pooled_scalars=state.POOLED,
    pooled_rows=state.POOLED_ROWS,
    memo=state.MEMO,
    memo_by_component=WEIGHTINGS + 1,
    expert_memo=len(state.ExpertMemo._fields),
    scratch=WEIGHTINGS + len(state.Scratch._fields),
    finds_outliers=True,
    corrects=True,
)
