"""The default rule: a guard, a blend of five weightings, and then a blend of three corrections.

Regrets are measured in the series' own typical loss, so units do not matter and every series
counts alike in what is pooled. docs/rules.md explains the whole.
"""

import math

from hedgerow.jit.decorators import inlined
from hedgerow.rules.auto import corrections, gates, outliers, weightings
from hedgerow.rules.auto import state as at
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import WILD_PREDICTIONS, Lesson, Round, Rule, Setup, State


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    outliers.screen(setup, own.shared, round)
    outliers.trust(round.presence, round.marks[WILD_PREDICTIONS], setup.scratch[at.TRUSTED])
    gates.open_gates(own.shared, pooled.shared, round.memo, setup.scratch[at.SHARES])
    weightings.weigh(setup, own, pooled, round)
    blend(round)
    round.memo[at.BLEND] = round.memo[at.ISSUED] = round.forecast[len(round.forecast) // 2]
    for component in range(len(round.forecast)):
        round.memo[at.value(round, at.WEIGHTINGS, component)] = round.forecast[component]
    if _corrects(setup):
        corrections.correct(setup, own, pooled, round)
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    mine, all_series = own.shared, pooled.shared
    outliers.trust(round.presence, round.marks[WILD_PREDICTIONS], setup.scratch[at.TRUSTED])
    if lesson.addendum:
        weightings.learn_of_latecomers(setup, own, pooled, lesson)
        return 0.0
    losses, gains = setup.scratch[at.LOSSES], setup.scratch[at.GAINS]
    weightings.assess(setup, round, lesson, losses, gains)
    if _corrects(setup):
        corrections.assess(setup.loss, round.memo, lesson.outcome, losses, gains)
    if setup.loss.own_value and math.isnan(losses[at.MEMBERS - 1] + gains[at.WEIGHTINGS - 1]):
        return 0.0  # A user's function has failed.
    admitted = outliers.admit(setup, own, round, lesson.outcome)
    if admitted != outliers.NOTHING:
        all_series[at.SERIES] += 1.0 - mine[at.STARTED]
        mine[at.STARTED] = 1.0
    if admitted == outliers.WEIGHTS:
        weightings.learn(setup, own, pooled, round, lesson, 1.0 / (losses[at.MEAN] + at.TINY), 1.0)
    if admitted != outliers.EVERYTHING:
        return 0.0

    mine[at.COUNT] += 1.0
    # The pool forgets by the round, however many series there are.
    keep = 1.0 - max(at.LONG, 1.0 - setup.forget) / all_series[at.SERIES]
    rate = max(1.0 / mine[at.COUNT], at.MEDIUM)
    mine[at.SCALE] += rate * (losses[at.MEAN] - mine[at.SCALE])
    mine[at.ERROR] += rate * (abs(round.memo[at.BLEND] - lesson.outcome) - mine[at.ERROR])
    unit = 1.0 / (mine[at.SCALE] + at.TINY)

    # A series' first round had no corrections to compare.
    compared = at.MEMBERS if _corrects(setup) and mine[at.COUNT] > 1.0 else at.WEIGHTINGS
    gates.credit(mine, all_series, round.memo, losses, gains, compared, unit, keep)
    weightings.learn(setup, own, pooled, round, lesson, unit, keep)
    if _corrects(setup):
        corrections.learn_debiased(setup, own, pooled, round, lesson.outcome, unit, keep)
        corrections.learn_fitted(
            setup.loss, mine, all_series, round.memo, lesson.outcome, rate, keep
        )
    mine[at.LAST] = lesson.outcome
    return 0.0


@inlined
def _corrects(setup: Setup) -> bool:
    return setup.loss.point and not setup.convex


RULE = Rule(
    predict,
    update,
    shared=at.OWN_SIZE,
    by_expert=at.OWN_ROWS,
    pooled=at.POOLED_SIZE,
    pooled_by_expert=at.POOLED_ROWS,
    memo=at.VALUES,
    memo_by_component=at.WEIGHTINGS + 1,
    marks=at.MARKS,
    scratch=at.SCRATCH_ROWS,
    guards=True,
    corrects=True,
)
