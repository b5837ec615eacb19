"""The exponentially weighted average: each weight is exp(eta * regret).

Without `eta` the rate is that of AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014):
ln(experts) over the summed mixability gap. It does not depend on the data's units.
"""

import math
from typing import NamedTuple

from hedgerow.jit import across, inlined, named_fields, named_rows
from hedgerow.rules.blending import blend, exponential_weights, falling, highest, lowest
from hedgerow.rules.interface import BoundInputs, Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats, float_fields
from hedgerow.schema.settings import CUSTOM_LOSS, Settings

_SCALARS = float_fields("gap")  # The summed mixability gap.


class Rows(NamedTuple):
    # Each expert's regret, less an amount that is the same for all. Our own loss is left out:
    # one outlier would make that large enough to round away every later difference.
    regret: Floats


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    eta = setup.eta
    if math.isnan(eta):
        eta = tuned_rate(named_fields(_SCALARS, own.scalars).gap, round.presence)
    exponential_weights(eta, named_rows(Rows, own.rows).regret, round.presence, round.weights)
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> float:
    regret, presence = named_rows(Rows, own.rows).regret, round.presence
    discount(setup.forget, regret, presence)
    if not math.isnan(setup.eta):
        charge(regret, presence, round.weights, feedback.costs, feedback.own_cost)
        return 0.0
    scalars = named_fields(_SCALARS, own.scalars)
    scalars.gap *= setup.forget
    eta = tuned_rate(scalars.gap, presence)
    gap = charge_for_gap(eta, regret, presence, round.weights, feedback.costs, feedback.own_cost)
    scalars.gap += gap
    return gap


@inlined
def discount(forget: float, regret: Floats, presence: Floats) -> None:
    """Shrink the regrets of those who are awake. The spare column holds the common amount."""
    if forget < 1.0:
        shift = (1.0 - forget) * regret[len(regret) - 1]
        for expert in across(regret):
            value = regret[expert]
            regret[expert] = forget * value if presence[expert] > 0.0 else value - shift


@inlined
def charge(
    regret: Floats, presence: Floats, weights: Floats, costs: Floats, own_cost: float
) -> float:
    """Take off each expert's cost beyond the round's least. Returns its mean under the weights."""
    least, expected = lowest(costs, presence), 0.0
    for expert in across(regret):
        cost = costs[expert]
        excess = (cost if presence[expert] > 0.0 else own_cost) - least
        regret[expert] -= excess
        expected += weights[expert] * excess
    return expected


@inlined
def charge_for_gap(
    eta: float, regret: Floats, presence: Floats, weights: Floats, costs: Floats, own_cost: float
) -> float:
    """Charge the experts, and return the round's mixability gap."""
    before = _soft_lead(eta, regret, presence)
    expected = charge(regret, presence, weights, costs, own_cost)
    return max(0.0, expected + _soft_lead(eta, regret, presence) - before)


@inlined
def tuned_rate(gap: float, presence: Floats) -> float:
    """Infinite until there is a gap, which means following the leader."""
    experts = 0
    for expert in across(presence):
        experts += presence[expert] > 0.0
    return math.log(max(experts, 2)) / gap


@inlined
def _soft_lead(eta: float, regret: Floats, presence: Floats) -> float:
    """ln(sum of prior * exp(eta * regret)) / eta, which stays exact when a weight underflows."""
    lead, total = highest(regret, presence), 0.0
    for expert in across(regret):
        total += presence[expert] * falling(eta, regret[expert] - lead)
    return lead + math.log(total) / eta


def _regret_bound(settings: Settings, inputs: BoundInputs) -> float | str:
    if settings.prior or settings.forget < 1:
        return "the bound assumes no prior and no forgetting"
    if settings.loss == CUSTOM_LOSS:
        return "the bound assumes a convex loss, which yours may not be"
    if settings.eta is None:
        return 2 * inputs.slack
    if settings.gradient:
        return "the bound for a fixed eta assumes that gradient is off"
    if inputs.smallest_loss < 0:
        return "the bound for a fixed eta assumes that no loss is negative"
    # The textbook bound is for losses in [0, 1]; larger ones are scaled into that range.
    span = max(1.0, inputs.largest_loss)
    start = inputs.learners * math.log(inputs.experts)
    most = span * (settings.eta * inputs.best_loss + start) / -math.expm1(-settings.eta * span)
    return most - inputs.best_loss


RULE = Rule(predict, update, _SCALARS, len(Rows._fields), light=True, regret_bound=_regret_bound)
