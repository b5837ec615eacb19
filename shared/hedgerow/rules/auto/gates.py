"""Exponential weights over the members: one gate for the weightings, and one for the corrections.

A member's log-odds has a prior, a pooled term and the series' own. The pooled term is a
t-statistic, which stays near 1 on noise, so the prior holds. The own term is a likelihood with
unknown variance: mild for close members, and decisive at once for distant ones.
"""

import math

from hedgerow.jit.decorators import inlined
from hedgerow.jit.scalars import FAR, decay, larger, logarithm, smaller
from hedgerow.rules.auto import state as at
from hedgerow.schema.arrays import Floats

_FOR_THE_MEAN, _FOR_NO_CORRECTION = math.log(20), math.log(10)  # The prior odds.
_WEIGHTING_RATE, _CORRECTION_RATE = 1.0, 3.0  # Log-odds for each standard deviation.
_SHORT_TRUST, _MEDIUM_TRUST = 0.25, 0.1  # What a round of the series counts for.
_CAUTION = 10.0  # The variance before any evidence, in typical losses squared.
_FLOOR = 5.0  # No member falls more deviations behind than this, so each can come back.


@inlined
def open_gates(own: Floats, pooled: Floats, memo: Floats, shares: Floats) -> None:
    """Write each member's share of its gate."""
    short = 0.5 * _SHORT_TRUST * min(own[at.COUNT], 1 / at.SHORT)
    medium = 0.5 * _MEDIUM_TRUST * min(own[at.COUNT], 1 / at.MEDIUM)
    # What a young series lacks of that longer record, it borrows from the others.
    borrowed = max(0.5 * _MEDIUM_TRUST * min(pooled[at.LESSONS], 1 / at.MEDIUM) - medium, 0.0)
    short_losses, medium_losses = own[at.SHORT_LOSSES :], own[at.MEDIUM_LOSSES :]
    # Losses are taken relative to the favourite's, so that the data's units round alike.
    of_mean, of_none = short_losses[at.MEAN] + at.TINY, short_losses[at.NONE] + at.TINY
    long_of_mean = medium_losses[at.MEAN] + at.TINY
    pooled_of_mean = pooled[at.POOLED_LOSSES + at.MEAN] + at.TINY
    for member in range(_members(pooled)):
        weighs = member < at.WEIGHTINGS
        evidence = pooled[at.REGRETS + member] / _deviation(pooled, member)
        recent = _log_ratio(short_losses[member], of_mean if weighs else of_none)
        lasting = _log_ratio(medium_losses[member], long_of_mean)
        common = _log_ratio(pooled[at.POOLED_LOSSES + member], pooled_of_mean)
        rate, past = (
            (_WEIGHTING_RATE, medium * lasting + borrowed * common)
            if weighs
            else (_CORRECTION_RATE, 0.0)
        )
        shares[member] = rate * evidence - short * recent - past
    shares[at.MEAN] += _FOR_THE_MEAN
    shares[at.NONE] += _FOR_NO_CORRECTION

    first = second = -FAR
    for member in range(at.MEMBERS):
        first = larger(first, shares[member] if member < at.WEIGHTINGS else -FAR)
        second = larger(second, -FAR if member < at.WEIGHTINGS else shares[member])
    for member in range(_members(pooled)):
        shares[member] = decay(shares[member] - (first if member < at.WEIGHTINGS else second))
    for member in range(0 if pooled[at.SERIES] else at.WEIGHTINGS):
        shares[member] = 1.0 if member == at.MEAN else 0.0  # Until anything is known.
    for member in range(at.MEMBERS):
        memo[at.ISSUED_TOTALS + member] = pooled[at.TOTALS + member]


@inlined
def credit(
    own: Floats,
    pooled: Floats,
    memo: Floats,
    losses: Floats,
    gains: Floats,
    members: int,
    unit: float,
    keep: float,
) -> None:
    """Add a round's losses, and each member's gain over its gate's blend, for the first few."""
    for member in range(_members(pooled)):
        loss = losses[member] if member < members else 0.0
        short, medium = at.SHORT_LOSSES + member, at.MEDIUM_LOSSES + member
        own[short] = (1.0 - at.SHORT) * own[short] + loss
        own[medium] = (1.0 - at.MEDIUM) * own[medium] + loss
        common = at.POOLED_LOSSES + member
        pooled[common] = keep * pooled[common] + clip(loss * unit)
    pooled[at.LESSONS] += 1.0
    for member in range(_members(pooled)):
        gain, kept = (clip(gains[member] * unit), keep) if member < members else (0.0, 1.0)
        # Rounds in flight together are not independent evidence, so their covariance counts.
        meanwhile = pooled[at.TOTALS + member] - memo[at.ISSUED_TOTALS + member]
        pooled[at.TOTALS + member] += gain
        pooled[at.SQUARES + member] = kept * pooled[at.SQUARES + member] + gain * gain
        pooled[at.OVERLAPS + member] = kept * pooled[at.OVERLAPS + member] + 2 * gain * meanwhile
        regret = kept * pooled[at.REGRETS + member] + gain
        pooled[at.REGRETS + member] = larger(regret, -_FLOOR * _deviation(pooled, member))


@inlined
def clip(regret: float) -> float:
    return smaller(larger(regret, -at.CLIP), at.CLIP)


@inlined
def _members(pooled: Floats) -> int:
    """MEMBERS. LLVM would unroll a loop of a constant length, and then not vectorise it."""
    return len(pooled) - at.TOTALS


@inlined
def _deviation(pooled: Floats, member: int) -> float:
    overlap = larger(pooled[at.OVERLAPS + member], 0.0)
    return math.sqrt(_CAUTION + pooled[at.SQUARES + member] + overlap)


@inlined
def _log_ratio(loss: float, favourite: float) -> float:
    return logarithm(smaller((loss + at.TINY) / favourite, 1e9) + 1e-9)
