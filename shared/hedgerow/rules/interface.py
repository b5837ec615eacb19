"""What a rule is: two kernels over plain arrays, and the sizes of those arrays."""

from collections.abc import Callable
from typing import NamedTuple

from hedgerow.arrays import Flags, Floats
from hedgerow.kernels import vector_kernel
from hedgerow.learning.losses import Loss
from hedgerow.learning.vectors import FAR, larger, smaller
from hedgerow.references import by_reference
from hedgerow.settings import Settings


@by_reference
class State(NamedTuple):
    """What a learner knows. It starts as zeros.

    There is always a spare column whose expert is asleep, and a newcomer starts as a copy of it.
    A rule built from other rules hands each of them a slice.
    """

    shared: Floats  # [Rule.shared]
    by_expert: Floats  # [Rule.by_expert, experts]


@by_reference
class Round(NamedTuple):
    """One forecast. What `predict` writes here is kept for `update`, however late that comes."""

    predictions: Floats  # [components, experts]; not finite where asleep
    awake: Flags  # [experts]; at least one is set
    weights: Floats  # [experts]
    forecast: Floats  # [components]
    memo: Floats  # [Rule.memo]


@by_reference
class Lesson(NamedTuple):
    """What an outcome says about a round."""

    regrets: Floats  # [experts]; against the forecast that was issued, and 0 where asleep
    costs: Floats  # The regrets are `own_cost` minus these, which one huge loss cannot blur.
    own_cost: float
    outcome: float
    loss: Loss  # For a rule that scores forecasts of its own.


class Evidence(NamedTuple):
    """The totals from which a regret bound is worked out."""

    best_loss: float
    largest_loss: float
    experts: int
    learners: int
    slack: float  # The sum of what `update` returned.


def _no_bound(settings: Settings, _evidence: Evidence) -> float | str:
    return f"rule {settings.rule} does not compute one"


class Rule(NamedTuple):
    """A rule's module exports one of these as RULE.

    Both kernels get the rule's settings, the state of the round's own series and horizon, and the
    state pooled over the task. Under the `pool` setting those two are the same arrays.
    `predict` fills in the round, leaves the states alone, and returns 0.
    """

    predict: Callable[[Floats, State, State, Round], float]
    update: Callable[[Floats, State, State, Round, Lesson], float]
    shared: int = 0
    by_expert: int = 0
    memo: int = 0
    updates_pooled: bool = False
    regret_bound: Callable[[Settings, Evidence], float | str] = _no_bound  # Or why there is none.


@vector_kernel
def blend(round: Round) -> None:
    """Scale the round's weights to sum to one, and forecast the weighted mean.

    If every weight is zero, the experts who are awake share equally.
    """
    weights = round.weights
    total = _weighted_means(round)
    if total == 0.0:
        for expert in range(len(weights)):
            weights[expert] = 1.0 if round.awake[expert] else 0.0
        total = _weighted_means(round)
    for expert in range(len(weights)):
        weights[expert] /= total


@vector_kernel
def _weighted_means(round: Round) -> float:
    """Write the forecast, and return the sum of the weights."""
    weights, awake, total = round.weights, round.awake, 0.0
    for component in range(len(round.forecast)):
        values = round.predictions[component]
        total, summed, lowest, highest = 0.0, 0.0, FAR, -FAR
        for expert in range(len(weights)):
            value = values[expert]
            total += weights[expert]
            summed += weights[expert] * (value if awake[expert] else 0.0)
            lowest = smaller(lowest, value if awake[expert] else FAR)
            highest = larger(highest, value if awake[expert] else -FAR)
        if total > 0.0:
            # Rounding must not invent regret when the experts agree.
            round.forecast[component] = smaller(larger(summed / total, lowest), highest)
    return total
