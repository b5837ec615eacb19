"""The exponentially weighted average: each weight is exp(eta * regret).

Without `eta` the rate is that of AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014):
ln(experts) over the summed mixability gap. It does not depend on the data's units. A gap is that of
the weights that were issued, so late outcomes slow the rate as far as they did harm.
"""

import math
from typing import NamedTuple

from hedgerow.jit import across, inlined, named_fields, named_rows
from hedgerow.rules.blending import blend, exponential_weights, falling, highest, lowest, regret_of
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State, bound_of
from hedgerow.schema.arrays import Floats, float_fields
from hedgerow.schema.settings import CUSTOM_LOSS, Settings

_SCALARS = float_fields("temperature")  # One over the rate. The bound needs it never to fall.


class Rows(NamedTuple):
    # Each expert's regret, less an amount that is the same for all. Our own loss is left out:
    # one outlier would make that large enough to round away every later difference.
    regret: Floats


class Gaps(NamedTuple):
    """By how much each of these cost more than the mix loss of the learner's present weights."""

    issued: float  # The weights that were issued,
    present: float  # the present ones,
    own: float  # and the forecast.


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    eta = _rate(setup, named_fields(_SCALARS, own.scalars).temperature)
    exponential_weights(eta, named_rows(Rows, own.rows).regret, round.presence, round.weights)
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    (terms, learnt), scalars = bound_of(pooled), named_fields(_SCALARS, own.scalars)
    before, costs, own_cost = scalars.temperature, feedback.costs, feedback.own_cost
    gaps = learn(setup, own, round, costs, own_cost)
    gap = max(gaps.issued, gaps.own)  # A backfilled round's forecast was not of these experts.
    terms.scale += scalars.temperature - before
    terms.factor = max(terms.factor, setup.log_odds)
    terms.learning += min(gap, gaps.present)
    terms.drift += max(gap - gaps.present, 0.0)
    for expert in across(learnt):
        learnt[expert] += regret_of(own_cost, costs[expert], round.presence[expert])


@inlined
def learn(setup: Setup, own: State, round: Round, costs: Floats, own_cost: float) -> Gaps:
    """`update`, without the bound."""
    regret, presence = named_rows(Rows, own.rows).regret, round.presence
    scalars = named_fields(_SCALARS, own.scalars)
    discount(setup.forget, regret, presence)
    before = setup.forget * scalars.temperature
    gaps = charge_for_gaps(_rate(setup, before), regret, presence, round.weights, costs, own_cost)
    tuned = before + gaps.issued / log_awake(presence)
    scalars.temperature = tuned if math.isnan(setup.eta) else 1.0 / setup.eta
    return gaps


@inlined
def _rate(setup: Setup, temperature: float) -> float:
    """Infinite until there is a gap, which means following the leader."""
    return 1.0 / temperature if math.isnan(setup.eta) else setup.eta


@inlined
def discount(forget: float, regret: Floats, presence: Floats) -> None:
    """Shrink the regrets of those who are awake. The spare column holds the common amount."""
    if forget < 1.0:
        shift = (1.0 - forget) * regret[len(regret) - 1]
        for expert in across(regret):
            value = regret[expert]
            regret[expert] = forget * value if presence[expert] > 0.0 else value - shift


@inlined
def charge(regret: Floats, presence: Floats, costs: Floats, own_cost: float, least: float) -> None:
    """Take off each expert's cost beyond the round's least."""
    for expert in across(regret):
        cost = costs[expert]
        regret[expert] -= (cost if presence[expert] > 0.0 else own_cost) - least


@inlined
def charge_for_gaps(
    eta: float, regret: Floats, presence: Floats, weights: Floats, costs: Floats, own_cost: float
) -> Gaps:
    """Charge the experts. The mix loss is the fall in ln(Σ prior * exp(eta * regret)) / eta."""
    least, lead = lowest(costs, presence), highest(regret, presence)
    before = present = issued = after = 0.0
    for expert in across(regret):
        weight, excess = _weight(eta, regret, presence, expert, lead), costs[expert] - least
        before += weight
        present += weight * excess
        issued += weights[expert] * (excess if presence[expert] > 0.0 else own_cost - least)
    charge(regret, presence, costs, own_cost, least)
    new_lead = highest(regret, presence)  # So that it stays exact when a weight underflows.
    for expert in across(regret):
        after += _weight(eta, regret, presence, expert, new_lead)
    mix = lead - new_lead + math.log(before / after) / eta
    return Gaps(max(issued - mix, 0.0), max(present / before - mix, 0.0), own_cost - least - mix)


@inlined
def log_awake(presence: Floats) -> float:
    experts = 0
    for expert in across(presence):
        experts += presence[expert] > 0.0
    return math.log(max(experts, 2))


@inlined
def _weight(eta: float, regret: Floats, presence: Floats, expert: int, lead: float) -> float:
    return float(presence[expert] * falling(eta, regret[expert] - lead))


def _why_no_bound(settings: Settings) -> str | None:
    if settings.forget < 1:
        return "the bound assumes no forgetting"
    if settings.loss == CUSTOM_LOSS and settings.gradient:
        return "with gradient on, the bound assumes a convex loss, which yours may not be"
    return None


RULE = Rule(predict, update, _SCALARS, len(Rows._fields), light=True, why_no_bound=_why_no_bound)
