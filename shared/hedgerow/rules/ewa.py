"""The exponentially weighted average: each weight is exp(eta * regret).

Without `eta` the rate is that of AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014):
ln(experts) over the summed mixability gap. It does not depend on the data's units.
"""

import math

from hedgerow.arrays import Flags, Floats
from hedgerow.kernels import vector_kernel
from hedgerow.learning.vectors import FAR, decay, larger, smaller
from hedgerow.rules.interface import Evidence, Lesson, Round, Rule, State, blend
from hedgerow.settings import Settings

_ETA = 0
# Each expert's regret, less an amount that is the same for all. Our own loss is left out of it:
# one wild prediction would make that large enough to round away every later difference.
_REGRET = 0
_GAP = 0


@vector_kernel
def predict(settings: Floats, own: State, pooled: State, round: Round) -> float:
    regret = own.by_expert[_REGRET]
    eta = _tuned_rate(own, round.awake) if math.isnan(settings[_ETA]) else settings[_ETA]
    lead = _lead(regret, round.awake)
    for expert in range(len(regret)):
        round.weights[expert] = _weight(eta, regret[expert] - lead, round.awake[expert])
    blend(round)
    return 0.0


@vector_kernel
def update(settings: Floats, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    regret = own.by_expert[_REGRET]
    if not math.isnan(settings[_ETA]):
        _charge(regret, round, lesson)
        return 0.0

    eta = _tuned_rate(own, round.awake)
    before = _soft_lead(eta, regret, round.awake)
    expected = _charge(regret, round, lesson)
    gap: float = max(0.0, expected + _soft_lead(eta, regret, round.awake) - before)
    own.shared[_GAP] += gap
    return gap


@vector_kernel
def _charge(regret: Floats, round: Round, lesson: Lesson) -> float:
    """Take off each expert's cost beyond the round's least. Returns its mean under the weights."""
    least, expected = FAR, 0.0
    for expert in range(len(regret)):
        cost = lesson.costs[expert]
        least = smaller(least, cost if round.awake[expert] else FAR)
    for expert in range(len(regret)):
        cost = lesson.costs[expert]
        excess = (cost if round.awake[expert] else lesson.own_cost) - least
        regret[expert] -= excess
        expected += round.weights[expert] * excess
    return expected


@vector_kernel
def _tuned_rate(own: State, awake: Flags) -> float:
    """Infinite until there is a gap, which means following the leader."""
    experts = 0
    for expert in range(len(awake)):
        experts += awake[expert]
    rate: float = math.log(max(experts, 2)) / own.shared[_GAP]
    return rate


@vector_kernel
def _lead(regret: Floats, awake: Flags) -> float:
    lead = -FAR
    for expert in range(len(regret)):
        value = regret[expert]
        lead = larger(lead, value if awake[expert] else -FAR)
    return lead


@vector_kernel
def _weight(eta: float, behind: float, awake: bool) -> float:
    exponent = eta * behind if behind < 0.0 else 0.0  # An infinite eta must not meet a zero.
    return decay(exponent if awake else -math.inf)


@vector_kernel
def _soft_lead(eta: float, regret: Floats, awake: Flags) -> float:
    """ln(sum of exp(eta * regret)) / eta, which stays exact when a weight underflows."""
    lead = _lead(regret, awake)
    total = 0.0
    for expert in range(len(regret)):
        total += _weight(eta, regret[expert] - lead, awake[expert])
    return lead + math.log(total) / eta


def _regret_bound(settings: Settings, evidence: Evidence) -> float | str:
    if settings.eta is None:
        return 2 * evidence.slack
    if settings.gradient:
        return "the bound for a fixed eta assumes that gradient is off"
    # The textbook bound is for losses in [0, 1]; larger ones are scaled into that range.
    span = max(1.0, evidence.largest_loss)
    start = evidence.learners * math.log(evidence.experts)
    most = span * (settings.eta * evidence.best_loss + start) / -math.expm1(-settings.eta * span)
    return most - evidence.best_loss


RULE = Rule(predict, update, shared=1, by_expert=1, regret_bound=_regret_bound)
