"""Tsallis-INF (Zimmert and Seldin, 2021), which learns from the drawn action's loss alone.

A loss is estimated as the action's own mean plus, if it was drawn, the surprise over its
probability. The rate comes from the sizes of those estimates, so neither units nor range matter.
The learner starts again when an action's losses change, while its regret can afford that.

In `update`, `round.presence` marks only the drawn action, and the weights are those of the draw.
"""

import math
from typing import NamedTuple

from hedgerow.jit import across, copy, fill, inlined, kernel, larger, named_fields, named_rows
from hedgerow.rules.blending import blend, highest, kept
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats, Record, float_fields

_RATE = 0.85
_EXPLORATION = 0.5  # No chance is below this over the root of actions times rounds,
_FIRST_DRAWS = 4.0  # or this over the rounds.
_LARGEST_STEP = 2.0  # A surprise counts for at most this many times the largest so far.

# The test for a change works in standard deviations.
_MOST_SURPRISE, _LEAST_CHANGE, _EVIDENCE = 2.5, 0.12, 5.0
_BUDGET = 3.0  # Of regret, in roots of actions times the summed squares of the surprises.

_SCALARS = float_fields(
    # Since the last start. Sums of squares are kept as roots, which neither overflow nor vanish.
    *("rounds", "mean", "scatter", "largest"),
    "temperature",  # One over the rate.
    "lifetime_scatter",
)


class Rows(NamedTuple):
    """All but the last are since the last start."""

    regret: Floats  # As estimated.
    draws: Floats
    means: Floats
    scatters: Floats
    rises: Floats  # Page's cumulative sums, in log odds.
    falls: Floats
    lifetime_regret: Floats


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    scalars, presence, weights = named_fields(_SCALARS, own.scalars), round.presence, round.weights
    copy(presence, weights)
    if scalars.temperature:
        _solve(named_rows(Rows, own.rows).regret, scalars.temperature, presence, weights)
        least = _least_chance(scalars.rounds, _count(presence))
        for action in across(weights):
            weights[action] = larger(weights[action], least) if presence[action] > 0.0 else 0.0
    blend(round)


@inlined
def _solve(regret: Floats, temperature: float, presence: Floats, weights: Floats) -> None:
    """Write prior / (level + distance behind the leader)², at the level where they sum to one.

    Newton's method runs on the sum to the power -1/2, which is nearly straight, and from below.
    """
    lead, rate, level = highest(regret, presence), 1.0 / temperature, 0.0
    for action in across(weights):
        start = math.sqrt(presence[action]) - rate * (lead - regret[action])
        level = larger(level, start if presence[action] > 0.0 else 0.0)
    for _ in range(50):
        total = slope = 0.0
        for action in across(weights):
            inverse = 1.0 / (level + rate * abs(lead - regret[action]))
            weights[action] = weight = presence[action] * inverse * inverse
            total += weight
            slope += weight * inverse
        if total < 1.000001:
            break
        level += total * (math.sqrt(total) - 1.0) / slope


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    scalars, rows, chances = (
        named_fields(_SCALARS, own.scalars),
        named_rows(Rows, own.rows),
        round.weights,
    )
    drawn, actions = 0, _count(chances)
    for action in range(len(chances)):
        drawn = action if round.presence[action] > 0.0 else drawn
    if not scalars.rounds:
        scalars.mean = feedback.own_loss
    if setup.forget < 1.0:
        _forget(setup.forget, scalars, rows, chances)

    surprise = feedback.own_loss - _baseline(scalars, rows, drawn)
    if scalars.largest:
        most = _LARGEST_STEP * scalars.largest
        surprise = min(max(surprise, -most), most)
    # Only a round from before a restart can have had so small a chance.
    chance = max(chances[drawn], 0.5 * _least_chance(scalars.rounds, actions))
    present = chances
    if scalars.temperature and not feedback.prompt:
        offered, present = setup.scratch[0], setup.scratch[1]
        for action in across(chances):
            offered[action] = setup.prior[action] if chances[action] > 0.0 else 0.0
        _solve(rows.regret, scalars.temperature, offered, present)
    _charge(scalars, rows, chances, present, drawn, surprise / chance)

    loss = _baseline(scalars, rows, drawn) + surprise
    scalars.largest = max(scalars.largest, abs(surprise))
    scalars.lifetime_scatter = math.hypot(scalars.lifetime_scatter, surprise)
    if _has_changed(scalars, rows, drawn, loss):
        budget = _BUDGET * math.sqrt(actions) * scalars.lifetime_scatter
        if highest(rows.lifetime_regret, chances) <= budget:
            _restart(scalars, own.rows)


@inlined
def _charge(
    scalars: Record, rows: Rows, chances: Floats, present: Floats, drawn: int, excess: float
) -> None:
    """Add the estimated regrets, and their spread to the temperature.

    A late loss that was drawn at a small chance is a large step for an action that has a large
    `present` one, so the larger of the two counts.
    """
    expected, unit = chances[drawn] * excess, 1.0 / (scalars.temperature or abs(excess) or 1.0)
    squares = 0.0
    for action in across(chances):
        expected += chances[action] * (_baseline(scalars, rows, action) - scalars.mean)
    for action in across(chances):
        chance, loss = chances[action], _baseline(scalars, rows, action) - scalars.mean
        regret = expected - loss - (excess if action == drawn else 0.0) if chance > 0.0 else 0.0
        rows.regret[action] += regret
        rows.lifetime_regret[action] += regret
        chance = larger(chance, present[action])
        squares += chance * math.sqrt(chance) * (regret * unit) ** 2
    added = math.sqrt(squares / math.sqrt(_count(chances))) / (_RATE * unit)
    scalars.temperature = math.hypot(scalars.temperature, added)


@inlined
def _has_changed(scalars: Record, rows: Rows, drawn: int, loss: float) -> bool:
    """Add the loss to the means, and test whether the action's losses have risen or fallen."""
    draws, error = rows.draws[drawn], loss - rows.means[drawn]
    if draws:
        usual = scalars.scatter * math.sqrt(2.0 / scalars.rounds)  # It counts for two draws.
        deviation = math.hypot(rows.scatters[drawn], usual) / math.sqrt(draws + 2.0)
        size = min(max(error / deviation, -_MOST_SURPRISE), _MOST_SURPRISE) if deviation else 0.0
        change = _LEAST_CHANGE + 1.0 / math.sqrt(draws)
        rows.rises[drawn] = max(0.0, rows.rises[drawn] + 2.0 * change * (size - change))
        rows.falls[drawn] = max(0.0, rows.falls[drawn] - 2.0 * change * (size + change))
        rows.scatters[drawn] = math.hypot(rows.scatters[drawn], error)
        scalars.scatter = math.hypot(scalars.scatter, error)
    rows.draws[drawn] += 1.0
    rows.means[drawn] += error / rows.draws[drawn]
    scalars.rounds += 1.0
    scalars.mean += (loss - scalars.mean) / scalars.rounds
    beyond = max(rows.rises[drawn], rows.falls[drawn]) - _EVIDENCE
    return bool(beyond > 0.0 and beyond > math.log(scalars.rounds))


@inlined
def _baseline(scalars: Record, rows: Rows, action: int) -> float:
    """The action's mean loss, with one more draw at the mean of all."""
    draws = rows.draws[action]
    return float(scalars.mean + (rows.means[action] - scalars.mean) * draws / (draws + 1.0))


@inlined
def _least_chance(rounds: float, actions: float) -> float:
    """So that an action that has improved is noticed, and every loss can be estimated."""
    rounds = max(rounds, 1.0)
    least = max(_EXPLORATION / math.sqrt(actions * rounds), _FIRST_DRAWS / rounds)
    return min(least, 1.0 / actions)


@inlined
def _count(chances: Floats) -> float:
    count = 0.0
    for action in across(chances):
        count += 1.0 if chances[action] > 0.0 else 0.0
    return count


@kernel
def _forget(forget: float, scalars: Record, rows: Rows, chances: Floats) -> None:
    scalars.rounds *= forget
    scalars.scatter *= math.sqrt(forget)
    scalars.temperature *= math.sqrt(forget)
    for action in range(len(chances)):
        keep = kept(forget, chances[action])
        rows.regret[action] *= keep
        rows.draws[action] *= keep
        rows.scatters[action] *= math.sqrt(keep)


@kernel
def _restart(scalars: Record, rows: Floats) -> None:
    scalars.rounds = scalars.scatter = scalars.largest = scalars.temperature = 0.0
    for row in range(len(rows) - 1):
        fill(rows[row], 0.0)


RULE = Rule(
    predict,
    update,
    _SCALARS,
    len(Rows._fields),
    scratch=2,
    why_no_bound=lambda _: "only the drawn action's loss is known",
)
