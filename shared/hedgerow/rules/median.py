"""The median of the experts who are awake, weighted by their priors, for each component."""

from hedgerow.jit import FAR, across, fill, inlined, kernel, larger, smaller, sum_of
from hedgerow.rules.blending import highest, lowest
from hedgerow.rules.interface import Pooled, Round, Rule, Setup, State
from hedgerow.rules.mean import learn_nothing
from hedgerow.schema.arrays import Floats


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    median_into(round.predictions, round.presence, round.weights, round.forecast)


@inlined
def median_into(predictions: Floats, presence: Floats, weights: Floats, forecast: Floats) -> None:
    """The weights go to the experts in the middle, averaged over the components."""
    fill(weights, 0.0)
    for component in range(len(forecast)):
        values = predictions[component]
        low, high = middle_pair(values, presence)
        forecast[component] = 0.5 * (low + high)
        at_low = at_high = 0.0
        for expert in across(weights):
            prior = presence[expert]
            at_low += prior if values[expert] == low else 0.0
            at_high += prior if values[expert] == high else 0.0
        to_low, to_high = 0.5 / (len(forecast) * at_low), 0.5 / (len(forecast) * at_high)
        for expert in across(weights):
            value = values[expert]
            share = (to_low if value == low else 0.0) + (to_high if value == high else 0.0)
            weights[expert] += share * presence[expert]


@kernel
def middle_pair(values: Floats, presence: Floats) -> tuple[float, float]:
    """The values on either side of the middle, which are equal unless the weight splits evenly.

    Halving the range needs no copy to sort, and each pass is vectorised.
    """
    half = 0.5 * sum_of(presence)
    low, high = lowest(values, presence), highest(values, presence)
    while low < high:
        cut = 0.5 * (low + high)
        weight, below, above = _split(values, presence, cut if cut < high else low)
        if abs(weight - half) <= 1e-12 * half:
            return below, above
        low, high = (low, below) if weight > half else (above, high)
    return low, low


@inlined
def _split(values: Floats, presence: Floats, cut: float) -> tuple[float, float, float]:
    """The weight up to the cut, and the nearest values on either side of it."""
    weight, below, above = 0.0, -FAR, FAR
    for expert in across(values):
        value, prior = values[expert], presence[expert]
        weight += prior if value <= cut else 0.0
        below = larger(below, value if (prior > 0.0) & (value <= cut) else -FAR)
        above = smaller(above, value if (prior > 0.0) & (value > cut) else FAR)
    return weight, below, above


RULE = Rule(predict, learn_nothing)
