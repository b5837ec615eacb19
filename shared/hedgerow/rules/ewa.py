"""The exponentially weighted average: each weight is exp(eta * regret).

Without `eta` the rate is that of AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014):
ln(experts) over the summed mixability gap. It does not depend on the data's units. A gap is that of
the weights that were issued, so late outcomes slow the rate as far as they did harm.
"""

import math
from typing import NamedTuple

from hedgerow.jit import FAR, across, inlined, larger, named_fields, named_rows, smaller
from hedgerow.rules.blending import blend, exponential_weights, falling, regret_of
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
    gaps = learn(setup, own, round, costs, own_cost, feedback.prompt)
    gap = max(gaps.issued, gaps.own)  # A backfilled round's forecast was not of these experts.
    terms.scale += scalars.temperature - before
    terms.factor = max(terms.factor, setup.log_odds)
    terms.learning += min(gap, gaps.present)
    terms.drift += max(gap - gaps.present, 0.0)
    for expert in across(learnt):
        learnt[expert] += regret_of(own_cost, costs[expert], round.presence[expert])


@inlined
def learn(
    setup: Setup, own: State, round: Round, costs: Floats, own_cost: float, prompt: bool
) -> Gaps:
    """`update`, without the bound."""
    regret, presence = named_rows(Rows, own.rows).regret, round.presence
    scalars = named_fields(_SCALARS, own.scalars)
    discount(setup.forget, regret, presence)
    before = setup.forget * scalars.temperature
    # An action may have had weight, and then no loss.
    eta, current = _rate(setup, before), prompt and setup.forget == 1.0 and not setup.loss.given
    gaps = charge_for_gaps(eta, regret, presence, round.weights, current, costs, own_cost)
    if math.isnan(setup.eta):
        scalars.temperature = before + gaps.issued / log_awake(presence)
    else:
        scalars.temperature = 1.0 / setup.eta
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
def charge(regret: Floats, presence: Floats, costs: Floats, own_cost: float, least: float) -> float:
    """Take off each expert's cost beyond the round's least. Returns the new lead."""
    lead = -FAR
    for expert in across(regret):
        cost, awake = costs[expert], presence[expert] > 0.0
        regret[expert] = value = regret[expert] - ((cost if awake else own_cost) - least)
        lead = larger(lead, value if awake else -FAR)
    return lead


@inlined
def charge_for_gaps(
    eta: float,
    regret: Floats,
    presence: Floats,
    weights: Floats,
    current: bool,
    costs: Floats,
    own_cost: float,
) -> Gaps:
    """Charge the experts. The weights are `current` if they are still the learner's.

    The mix loss is the fall in ln(Σ prior * exp(eta * regret)) / eta. Each sum is taken from its
    own lead, so that it stays exact when a weight underflows.
    """
    least, lead = FAR, -FAR
    for expert in across(regret):
        cost, value, awake = costs[expert], regret[expert], presence[expert] > 0.0
        least, lead = smaller(least, cost if awake else FAR), larger(lead, value if awake else -FAR)
    issued = leading_prior = leading_weight = after = 0.0
    for expert in across(regret):
        cost, weight, prior = costs[expert], weights[expert], presence[expert]
        issued += weight * ((cost if prior > 0.0 else own_cost) - least)
        leading_prior += prior if regret[expert] == lead else 0.0
        leading_weight += weight if regret[expert] == lead else 0.0
    before, present = leading_prior / leading_weight, issued  # A leader's exponential is 1.
    if not current:
        before = present = 0.0
        for expert in across(regret):
            weight = presence[expert] * falling(eta, regret[expert] - lead)
            before += weight
            present += weight * (costs[expert] - least)
        present /= before
    new_lead = charge(regret, presence, costs, own_cost, least)
    for expert in across(regret):
        after += presence[expert] * falling(eta, regret[expert] - new_lead)
    mix = lead - new_lead + math.log(before / after) / eta
    return Gaps(max(issued - mix, 0.0), max(present - mix, 0.0), own_cost - least - mix)


@inlined
def log_awake(presence: Floats) -> float:
    experts = 0
    for expert in across(presence):
        experts += presence[expert] > 0.0
    return math.log(max(experts, 2))


def _why_no_bound(settings: Settings) -> str | None:
    if settings.forget < 1:
        return "the bound assumes no forgetting"
    if settings.loss == CUSTOM_LOSS and settings.gradient:
        return "with gradient on, the bound assumes a convex loss, which yours may not be"
    return None


RULE = Rule(predict, update, _SCALARS, len(Rows._fields), light=True, why_no_bound=_why_no_bound)
