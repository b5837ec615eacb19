"""From scores to weights to a forecast."""

import math

from hedgerow.jit import FAR, across, copy, decay, inlined, larger, quotient, smaller
from hedgerow.rules.interface import Round, Setup
from hedgerow.schema.arrays import Floats

_LEAST_TOTAL = 1e-300  # Of weights. Below it they count as zero, since its inverse would overflow.


@inlined
def blend(round: Round) -> None:
    blend_into(round.predictions, round.presence, round.weights, round.forecast)


@inlined
def blend_into(predictions: Floats, presence: Floats, weights: Floats, forecast: Floats) -> None:
    """Scale the weights to sum to one, and forecast the weighted mean.

    If every weight is zero, the experts who are awake share by their priors.
    """
    total = _weighted_means(predictions, presence, weights, forecast)
    if total < _LEAST_TOTAL:
        copy(presence, weights)
        total = _weighted_means(predictions, presence, weights, forecast)
    inverse = 1.0 / total
    for expert in across(weights):
        weights[expert] = quotient(weights[expert], total, inverse)


@inlined
def _weighted_means(
    predictions: Floats, presence: Floats, weights: Floats, forecast: Floats
) -> float:
    """Write the forecast, and return the sum of the weights."""
    total = 0.0
    for component in range(len(forecast)):
        values = predictions[component]
        total, summed, lowest, highest = 0.0, 0.0, FAR, -FAR
        for expert in across(weights):
            value, awake = values[expert], presence[expert] > 0.0
            total += weights[expert]
            summed += weights[expert] * (value if awake else 0.0)
            lowest = smaller(lowest, value if awake else FAR)
            highest = larger(highest, value if awake else -FAR)
        if total > 0.0:
            # Rounding must not invent regret when the experts agree.
            forecast[component] = smaller(larger(summed / total, lowest), highest)
    return total


@inlined
def exponential_weights(rate: float, scores: Floats, presence: Floats, weights: Floats) -> float:
    """Write prior * exp(rate * score), over a common factor, and return their sum.

    An infinite rate leaves only the leaders.
    """
    lead, total = highest(scores, presence), 0.0
    for expert in across(weights):
        weight = presence[expert] * falling(rate, scores[expert] - lead)
        weights[expert] = weight
        total += weight
    return total


@inlined
def falling(rate: float, behind: float) -> float:
    return decay(rate * behind if behind < 0.0 else 0.0)  # An infinite rate must not meet a zero.


@inlined
def highest(values: Floats, presence: Floats) -> float:
    most = -FAR
    for expert in across(values):
        value = values[expert]
        most = larger(most, value if presence[expert] > 0.0 else -FAR)
    return most


@inlined
def lowest(values: Floats, presence: Floats) -> float:
    least = FAR
    for expert in across(values):
        value = values[expert]
        least = smaller(least, value if presence[expert] > 0.0 else FAR)
    return least


@inlined
def weighted_mean(values: Floats, presence: Floats) -> float:
    total = summed = 0.0
    for expert in across(values):
        value = values[expert]
        total += presence[expert]
        summed += presence[expert] * (value if presence[expert] > 0.0 else 0.0)
    return summed / total


@inlined
def regret_of(own_cost: float, cost: float, presence: float) -> float:
    """An expert's regret for one round, which is 0 if it was asleep."""
    return (own_cost if presence > 0.0 else 0.0) - cost


@inlined
def kept(forget: float, presence: float) -> float:
    """How much of its past an expert keeps. A sleeper keeps all, or it would gain by absence."""
    return forget if presence > 0.0 else 1.0


@inlined
def log_experts(setup: Setup) -> float:
    return math.log(max(setup.experts, 2))
