"""Exponential weights over the members: one gate for the weightings, and one for the corrections.

A member's log-odds has a prior, a pooled term and the series' own. The pooled term is a
t-statistic, which stays near 1 on noise, so the prior holds. The own term is a likelihood with
unknown variance: mild for close members, and decisive at once for distant ones.
"""

import math

from hedgerow.jit import FAR, across, copy, decay, inlined, larger, logarithm, smaller
from hedgerow.rules.auto.state import CLIP, MEAN, MEDIUM, NONE, SHORT, TINY, WEIGHTINGS, Auto
from hedgerow.schema.arrays import Record

_FOR_THE_MEAN, _FOR_NO_CORRECTION = math.log(20), math.log(10)  # The prior odds.
_WEIGHTING_RATE, _CORRECTION_RATE = 1.0, 3.0  # Log-odds for each standard deviation.
_SHORT_TRUST, _MEDIUM_TRUST = 0.25, 0.1  # What a round of the series counts for.
_PRIOR_VARIANCE = 10.0  # In typical losses squared.
_FLOOR = 5.0  # No member falls more deviations behind than this, so each can come back.


@inlined
def weigh(auto: Auto) -> None:
    """Write each member's share of its gate."""
    series, pooled, shares = auto.series, auto.pooled, auto.scratch.shares
    # How many rounds each average of losses counts for, halved as in a normal likelihood.
    short = 0.5 * _SHORT_TRUST * min(series.count, 1 / SHORT)
    medium = 0.5 * _MEDIUM_TRUST * min(series.count, 1 / MEDIUM)
    # A series with few rounds makes up the medium count with the losses pooled over all series.
    borrowed = max(0.5 * _MEDIUM_TRUST * min(pooled.count, 1 / MEDIUM) - medium, 0.0)
    # Losses are taken relative to the favourite's, so that rounding does not depend on units.
    of_mean, of_none = series.short_losses[MEAN] + TINY, series.short_losses[NONE] + TINY
    medium_of_mean, pooled_of_mean = series.medium_losses[MEAN] + TINY, pooled.losses[MEAN] + TINY
    for member in across(pooled.losses):
        weighs = member < WEIGHTINGS
        evidence = pooled.regrets[member] / _deviation(pooled, member)
        recent = _log_ratio(series.short_losses[member], of_mean if weighs else of_none)
        lasting = _log_ratio(series.medium_losses[member], medium_of_mean)
        common = _log_ratio(pooled.losses[member], pooled_of_mean)
        rate = _WEIGHTING_RATE if weighs else _CORRECTION_RATE
        past = medium * lasting + borrowed * common
        shares[member] = rate * evidence - short * recent - (past if weighs else 0.0)
    shares[MEAN] += _FOR_THE_MEAN
    shares[NONE] += _FOR_NO_CORRECTION

    first = second = -FAR
    for member in across(pooled.losses):
        first = larger(first, shares[member] if member < WEIGHTINGS else -FAR)
        second = larger(second, -FAR if member < WEIGHTINGS else shares[member])
    for member in across(pooled.losses):
        shares[member] = decay(shares[member] - (first if member < WEIGHTINGS else second))
    for member in range(0 if pooled.series else WEIGHTINGS):
        shares[member] = 1.0 if member == MEAN else 0.0  # Until anything is known.
    copy(pooled.totals, auto.memo.issued_totals)


@inlined
def learn(auto: Auto, members: int, unit: float, keep: float) -> None:
    """Add a round's losses, and each member's gain over its gate's blend, for the first few."""
    series, pooled, scratch = auto.series, auto.pooled, auto.scratch
    pooled.count += 1.0
    for member in across(pooled.losses):
        loss, gain = scratch.losses[member], clip(scratch.gains[member] * unit)
        loss, gain, kept = (loss, gain, keep) if member < members else (0.0, 0.0, 1.0)
        series.short_losses[member] = (1.0 - SHORT) * series.short_losses[member] + loss
        series.medium_losses[member] = (1.0 - MEDIUM) * series.medium_losses[member] + loss
        pooled.losses[member] = keep * pooled.losses[member] + clip(loss * unit)
        # Rounds that are open together are not independent evidence, so their covariance counts.
        meanwhile = pooled.totals[member] - auto.memo.issued_totals[member]
        pooled.totals[member] += gain
        pooled.squares[member] = kept * pooled.squares[member] + gain * gain
        pooled.overlaps[member] = kept * pooled.overlaps[member] + 2 * gain * meanwhile
        regret = kept * pooled.regrets[member] + gain
        pooled.regrets[member] = larger(regret, -_FLOOR * _deviation(pooled, member))


@inlined
def clip(regret: float) -> float:
    return smaller(larger(regret, -CLIP), CLIP)


@inlined
def _deviation(pooled: Record, member: int) -> float:
    overlap = larger(pooled.overlaps[member], 0.0)
    return math.sqrt(_PRIOR_VARIANCE + pooled.squares[member] + overlap)


@inlined
def _log_ratio(loss: float, favourite: float) -> float:
    return logarithm(smaller((loss + TINY) / favourite, 1e9) + 1e-9)
