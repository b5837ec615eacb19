"""Online ridge regression on the predictions, shrunk towards the priors.

Weights may be negative and need not sum to one. A sleeper counts as the mean of those awake.
Without `penalty`, several multiples of that mean's squared error run side by side, and the one
with the least loss so far gives the forecast.
"""

import math
from typing import NamedTuple

from hedgerow.jit import across, any_order, inlined, kernel, named_fields, sum_of
from hedgerow.rules.blending import highest, lowest, weighted_mean
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.rules.losses import forecast_loss, target_of
from hedgerow.schema.arrays import Floats, float_fields

_MULTIPLES = (1000.0, 100.0, 10.0, 1.0)
_MEMBERS = len(_MULTIPLES)

# `losses` has each member's, and the other two are about the mean's errors.
_SCALARS = float_fields(("losses", _MEMBERS), "squared_errors", "count")
_PRECISION = 1e-14  # A smaller penalty than this, beside the products, is lost in rounding.


class _Rows(NamedTuple):
    shifts: Floats  # [members, columns]; each member's weights less the priors
    moments: Floats  # The summed products of each prediction and the mean's error.
    filled: Floats  # Scratch: the predictions, with the mean for sleepers.
    factor: Floats  # Scratch: [columns, columns], for the Cholesky factor.


@inlined
def _rows(setup: Setup, own: State) -> _Rows:
    return _Rows(own.rows[:_MEMBERS], own.rows[_MEMBERS], setup.scratch[0], setup.scratch[1:])


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    """The memo gets each member's forecast."""
    rows, losses = _rows(setup, own), named_fields(_SCALARS, own.scalars).losses
    chosen, filled, presence, size = 0, rows.filled, round.presence, len(round.forecast)
    for member in range(_members(setup)):
        if losses[member] < (1.0 - 1e-9) * losses[chosen]:
            chosen = member
    for component in range(size):
        values = round.predictions[component]
        mean = _fill_in(values, presence, filled)
        for member in range(_members(setup)):
            round.memo[member * size + component] = mean + _dot(rows.shifts[member], filled)
        value = round.forecast[component] = round.memo[chosen * size + component]
        if setup.convex:
            within = min(max(value, lowest(values, presence)), highest(values, presence))
            round.forecast[component] = within
            round.extras.correction = within - value if setup.loss.point else 0.0

    shifts, of_sleepers = rows.shifts[chosen], 0.0
    for expert in across(shifts):
        of_sleepers += 0.0 if presence[expert] > 0.0 else shifts[expert]
    by_prior = (1.0 + of_sleepers) / sum_of(presence)
    for expert in across(shifts):
        weight = shifts[expert] + by_prior * presence[expert]
        round.weights[expert] = weight if presence[expert] > 0.0 else 0.0


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    rows, scalars = _rows(setup, own), named_fields(_SCALARS, own.scalars)
    moments, filled, size = rows.moments, rows.filled, len(round.forecast)
    for component in range(size):
        keep = 1.0 if component else setup.forget
        mean = _fill_in(round.predictions[component], round.presence, filled)
        error = target_of(setup.loss, component, feedback.outcome) - mean
        scalars.squared_errors = keep * scalars.squared_errors + error * error
        scalars.count = keep * scalars.count + 1.0
        for row in range(len(filled)):
            value, products = filled[row], own.pairs[row]
            moments[row] = keep * moments[row] + error * value
            for column in across(filled):
                products[column] = keep * products[column] + value * filled[column]

    variance, largest = scalars.squared_errors / scalars.count, 0.0
    for expert in range(setup.experts):
        largest = max(largest, own.pairs[expert, expert])
    for member in range(_members(setup)):
        loss = forecast_loss(
            setup.loss, round.memo[member * size : (member + 1) * size], feedback.outcome
        )
        scalars.losses[member] = setup.forget * scalars.losses[member] + (
            0.0 if math.isnan(loss) else loss
        )
        penalty = _MULTIPLES[member] * variance if math.isnan(setup.penalty) else setup.penalty
        penalty = max(penalty, _PRECISION * setup.experts * largest)
        if penalty > 0.0:
            _solve(rows.factor[: setup.experts], own.pairs, penalty, moments, rows.shifts[member])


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
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@kernel
def _solve(factor: Floats, products: Floats, penalty: float, right: Floats, result: Floats) -> None:
    """Solve (products + penalty I) result = right by Cholesky; LAPACK's wrappers would allocate."""
    size = len(factor)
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
    scalars=_SCALARS,
    rows=_MEMBERS + 1,
    pairs=True,
    memo=lambda components, _bins: _MEMBERS * components,
    scratch=1,
    corrects=True,
)
