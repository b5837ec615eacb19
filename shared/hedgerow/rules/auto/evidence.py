"""How sure it is that a weighting or a regression helps, counting rounds that move together once.

Each such claim has a sum of gains, in typical losses. Rounds that were open together may share
their luck, so the covariance of their gains is summed too. The dependence is the variance with that
over the variance without: 1 for independent rounds, and 70 for 70 copies of a series.
"""

import math

from hedgerow.jit import inlined, larger
from hedgerow.rules.auto.state import within
from hedgerow.schema.arrays import Record

_MOST_GAIN = 25.0  # In one round.
_PRIOR_VARIANCE = 0.3
_ROUNDING = 1e-15  # Squared gains as small as this say nothing.


@inlined
def dependence(task: Record, claim: int) -> float:
    """How many rounds say as much as one independent round."""
    return 1.0 + larger(task.overlaps[claim], 0.0) / (task.squares[claim] + _ROUNDING)


@inlined
def net_gain(task: Record, claim: int) -> float:
    """What independent rounds would have gained."""
    return float(task.gains[claim] / dependence(task, claim))


@inlined
def t_statistic(task: Record, claim: int) -> float:
    rounds = dependence(task, claim)
    return float(
        task.gains[claim] / math.sqrt(rounds * (rounds * _PRIOR_VARIANCE + task.squares[claim]))
    )


@inlined
def add_gain(
    task: Record, claim: int, gain: float, issued_total: float, keep: float, most: float
) -> None:
    """`issued_total` is the claim's total when the round was forecast.

    The net gain stays within `most` either way, so that every claim can come back.
    """
    gain = clip(gain)
    meanwhile = task.totals[claim] - issued_total
    task.totals[claim] += gain
    task.squares[claim] = keep * task.squares[claim] + gain * gain
    task.overlaps[claim] = keep * task.overlaps[claim] + 2.0 * gain * meanwhile
    task.gains[claim] = within(keep * task.gains[claim] + gain, most * dependence(task, claim))


@inlined
def clip(gain: float) -> float:
    return within(gain, _MOST_GAIN)
