"""Online ridge regression on the predictions, shrunk towards the priors.

Weights may be negative and need not sum to one. A sleeper counts as the mean of those awake.
Without `penalty`, several multiples of that mean's squared error run side by side, and the one
with the least loss so far gives the forecast.
"""

import math

from hedgerow.jit.decorators import any_order, inlined, kernel
from hedgerow.jit.rowops import sum_of
from hedgerow.jit.simd import across
from hedgerow.rules.blending import highest, lowest, weighted_mean
from hedgerow.rules.interface import CORRECTION, Lesson, Round, Rule, Setup, State
from hedgerow.rules.losses import forecast_loss, target_of
from hedgerow.schema.arrays import Floats

_MULTIPLES = (1000.0, 100.0, 10.0, 1.0)
_MEMBERS = len(_MULTIPLES)

# `by_expert` has a row for each member, of its weights less the priors, and then this one.
_MOMENTS = _MEMBERS
# `shared` has each member's loss, and then these two. `memo` has each member's forecast.
_SQUARED_ERRORS, _COUNT = _MEMBERS, _MEMBERS + 1
_FILLED, _FACTOR = 0, 1
_PRECISION = 1e-14  # A smaller penalty than this, beside the products, is lost in rounding.


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    chosen, filled, presence, size = 0, setup.scratch[_FILLED], round.presence, len(round.forecast)
    for member in range(_members(setup)):
        if own.shared[member] < (1.0 - 1e-9) * own.shared[chosen]:
            chosen = member
    for component in range(size):
        values = round.predictions[component]
        mean = _fill_in(values, presence, filled)
        for member in range(_members(setup)):
            round.memo[member * size + component] = mean + _dot(own.by_expert[member], filled)
        value = round.forecast[component] = round.memo[chosen * size + component]
        if setup.convex:
            within = min(max(value, lowest(values, presence)), highest(values, presence))
            round.forecast[component] = within
            round.notes[CORRECTION] = within - value if setup.loss.point else 0.0

    shifts, of_sleepers = own.by_expert[chosen], 0.0
    for expert in across(shifts):
        of_sleepers += 0.0 if presence[expert] > 0.0 else shifts[expert]
    by_prior = (1.0 + of_sleepers) / sum_of(presence)
    for expert in across(shifts):
        weight = shifts[expert] + by_prior * presence[expert]
        round.weights[expert] = weight if presence[expert] > 0.0 else 0.0
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    shared, moments, filled = own.shared, own.by_expert[_MOMENTS], setup.scratch[_FILLED]
    size = len(round.forecast)
    for component in range(size):
        keep = 1.0 if component else setup.forget
        mean = _fill_in(round.predictions[component], round.presence, filled)
        error = target_of(setup.loss, component, lesson.outcome) - mean
        shared[_SQUARED_ERRORS] = keep * shared[_SQUARED_ERRORS] + error * error
        shared[_COUNT] = keep * shared[_COUNT] + 1.0
        for row in range(len(filled)):
            value, products = filled[row], own.by_pair[row]
            moments[row] = keep * moments[row] + error * value
            for column in across(filled):
                products[column] = keep * products[column] + value * filled[column]

    variance, largest = shared[_SQUARED_ERRORS] / shared[_COUNT], 0.0
    for expert in range(setup.experts):
        largest = max(largest, own.by_pair[expert, expert])
    for member in range(_members(setup)):
        loss = forecast_loss(
            setup.loss, round.memo[member * size : (member + 1) * size], lesson.outcome
        )
        shared[member] = setup.forget * shared[member] + (0.0 if math.isnan(loss) else loss)
        penalty = _MULTIPLES[member] * variance if math.isnan(setup.penalty) else setup.penalty
        penalty = max(penalty, _PRECISION * setup.experts * largest)
        if penalty > 0.0:
            _solve(setup, own.by_pair, penalty, moments, own.by_expert[member])
    return 0.0


@inlined
def _members(setup: Setup) -> int:
    return _MEMBERS if math.isnan(setup.penalty) else 1


@inlined
def _fill_in(values: Floats, presence: Floats, filled: Floats) -> float:
    mean = weighted_mean(values, presence)
    for expert in across(values):
        value = values[expert]
        filled[expert] = value if presence[expert] > 0.0 else mean
    return mean


@any_order
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@kernel
def _solve(setup: Setup, products: Floats, penalty: float, right: Floats, result: Floats) -> None:
    """Solve (products + penalty I) result = right by Cholesky; LAPACK's wrappers would allocate."""
    factor, size = setup.scratch[_FACTOR:], setup.experts
    for row in range(size):
        line = factor[row]
        for column in range(row):
            rest = products[row, column] - _dot(line[:column], factor[column])
            line[column] = rest * factor[column, column]
        rest = products[row, row] - _dot(line[:row], line)
        line[row] = 1.0 / math.sqrt(penalty + max(rest, 0.0))  # The diagonal is kept inverted.
        result[row] = (right[row] - _dot(line[:row], result)) * line[row]
    for row in range(size - 1, -1, -1):
        result[row] = value = result[row] * factor[row, row]
        for column in range(row):
            result[column] -= factor[row, column] * value


RULE = Rule(
    predict,
    update,
    shared=_COUNT + 1,
    by_expert=_MEMBERS + 1,
    by_pair=True,
    memo_by_component=_MEMBERS,
    scratch=_FACTOR,
    corrects=True,
)
