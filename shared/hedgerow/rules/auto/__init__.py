"""The default rule: set outliers aside, blend five weightings, shift that by regressions, guard it.

Losses and errors are measured in the series' own typical ones, so units do not matter and every
series counts alike in what is pooled. docs/rules.md explains the whole.
"""

import math

from hedgerow.jit import copy, fill, inlined, kernel, sum_of
from hedgerow.rules.auto import guard, inputs, outliers, regressions, shifts, state, weightings
from hedgerow.rules.auto.state import Auto, part_of
from hedgerow.rules.blending import blend, highest, lowest
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, Shape, State
from hedgerow.rules.losses import Loss, can_score, expert_losses, least_loss
from hedgerow.schema.arrays import Floats

_FORGETS = 0.001  # Of the evidence, in each step.
_FURTHEST = 5.0  # Typical errors beyond the experts.
_MOST_BREADTH = 1e6


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    auto = state.by_name(setup, own, pooled, round)
    fill(auto.outliers, 0.0)
    if not setup.loss.probabilities:
        outliers.take_values(auto, round)
        outliers.mark(auto, round.presence)
    outliers.leave_out(auto, round.presence)
    auto.memo.offset = auto.key.offset
    weightings.weigh(auto, round)
    blend(round)
    for component in range(auto.components):
        part_of(auto, component).blend = round.forecast[component]
    inputs.note(setup, auto, round)
    regressions.shift(setup, auto, pooled, round)
    blend(round)
    _issue(setup, auto, round)
    guard.apply(setup.loss, auto, round)


@inlined
def _issue(setup: Setup, auto: Auto, round: Round) -> None:
    """Add what the weights cannot show, within the bounds. No quantile is below the one before."""
    loss, forecast = setup.loss, round.forecast
    floor = auto.memo.floor if math.isnan(setup.floor) else setup.floor
    round.extras.lower, round.extras.upper = min(floor, setup.ceiling), setup.ceiling
    weighted, offset = forecast[0], 0.0 if setup.convex else auto.memo.offset
    for component in range(auto.components):
        part, value = part_of(auto, component), forecast[component]
        if not setup.convex:
            value = inputs.shifted(loss, part.blend, part.shift)
            value = _near_experts(loss, auto, round.predictions[component], value) + offset
        forecast[component] = min(max(value, floor), setup.ceiling)
    if not (loss.probabilities or loss.point):
        _sort(forecast)
    for component in range(auto.components):
        part_of(auto, component).issued = forecast[component] - offset
    round.extras.correction = forecast[0] - weighted if auto.components == 1 else 0.0


@inlined
def _near_experts(loss: Loss, auto: Auto, values: Floats, value: float) -> float:
    """A regression may be far off in a round unlike any that it has seen."""
    if loss.probabilities:
        return value
    most = _FURTHEST * inputs.typical_error(loss, auto)
    return min(
        max(value, lowest(values, auto.trusted) - most), highest(values, auto.trusted) + most
    )


@kernel
def _sort(values: Floats) -> None:
    for index in range(1, len(values)):
        while index and values[index] < values[index - 1]:
            values[index], values[index - 1] = values[index - 1], values[index]
            index -= 1


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    auto, loss, outcome = state.by_name(setup, own, pooled, round), setup.loss, feedback.outcome
    key, losses = auto.key, feedback.losses
    if feedback.backfill:
        copy(round.presence, auto.trusted)
        guard.learn(loss, auto, pooled, round, feedback)
        _learn_backfill(loss, auto, feedback)
        return
    learns = True
    if not loss.probabilities:
        outliers.take_values(auto, round)
        learns = shifts.check_outcome(auto, round, outcome)
        round.extras.restarted = 1.0 if bool(key.offset) != bool(auto.memo.offset) else 0.0
        learns &= bool(outcome or auto.memo.size)  # Zeros all round teach nothing.
        if learns:
            outliers.learn(auto, round.presence, outcome - key.offset)
    outliers.leave_out(auto, round.presence)
    if not round.extras.outlying_outcome:  # The guard sees every round that is scored.
        guard.learn(loss, auto, pooled, round, feedback)
    if not learns:
        return
    if key.offset:
        outcome, losses = outcome - key.offset, auto.scratch.losses
        if not (can_score(loss, outcome) and _rescore(loss, round, outcome, losses)):
            return

    error = outcome - part_of(auto, (auto.components - 1) // 2).blend
    size = max(auto.memo.size, abs(outcome))
    if not loss.probabilities and shifts.has_other_units(key, abs(error), size):
        # Only sizes start again. What has been learnt of the experts has no units.
        key.count = key.odd = key.grain = key.fast_bias = key.slow_bias = 0.0
        if size < key.size:  # Typical losses rise quickly by themselves, but do not fall so.
            auto.series.count = 0.0
        round.extras.restarted = 1.0
    keep, left = _count(auto, setup.forget), 0.0
    if not loss.probabilities:
        inputs.learn(loss, auto, error, outcome)
    if not round.extras.restarted:
        left = regressions.learn(setup, auto, pooled, round, outcome, keep)
    weightings.learn(loss, auto, round, outcome, losses, left, keep)


@kernel
def _rescore(loss: Loss, round: Round, outcome: float, losses: Floats) -> bool:
    """Returns False if a user's function has failed."""
    expert_losses(loss, round.predictions, round.presence, 1, outcome, losses)
    return not math.isnan(sum_of(losses))


@inlined
def _count(auto: Auto, forget: float) -> float:
    """Count a round, and return how much of what is pooled to keep.

    That forgets at the same rate a step, however many keys a step has.
    """
    key, series, task = auto.key, auto.series, auto.task
    key.count += 1.0
    series.count += 1.0
    task.count += 1.0
    if key.learnt_at:  # On average, a key comes again after as many rounds as there are keys.
        gap = task.count - key.learnt_at
        task.breadth = min(task.breadth + (gap - task.breadth) / (4.0 * task.breadth), task.keys)
    else:
        series.keys += 1.0
        task.keys += 1.0
        task.breadth = min(task.breadth + 1.0, _MOST_BREADTH)
    key.learnt_at = task.count
    return 1.0 - max(_FORGETS, 1.0 - forget) / float(task.breadth)


@kernel
def _learn_backfill(loss: Loss, auto: Auto, feedback: Feedback) -> None:
    """The others have had this round already, so the issued forecast stands in for them."""
    series, least = auto.series, least_loss(loss, feedback.outcome)
    if series.scale > 0.0:
        ours = abs(feedback.own_loss - least)
        average = ours * (series.expert_scale / series.scale)
        unit = 1.0 / (max(series.expert_scale, 0.01 * average) + state.TINY)
        weightings.add_losses(auto, feedback.losses, least, average, unit, 1.0)


RULE = Rule(
    predict,
    update,
    scalars=state.KEY,
    of_task=Shape(state.TASK, state.TASK_ROWS),
    of_series=Shape(state.SERIES, state.REGRESSION_ROWS + len(state.SeriesRows._fields)),
    of_bin=Shape(state.REGRESSION, state.REGRESSION_ROWS),
    memo=state.memo_size,
    expert_memo=1,
    scratch=state.WEIGHTINGS + len(state.Scratch._fields),
    finds_outliers=True,
    corrects=True,
    why_no_bound=lambda _: None,
    rivals_mean=True,
)
