"""How sure it is that a weighting or a regression helps, counting rounds that move together once.

Each claim has a sum of gains, in typical losses. Rounds that were open together may share their
luck, so the covariance of their gains is summed too. The dependence is the variance with that over
the variance without: 1 for independent rounds, and 70 for 70 copies of a series.
"""

import math

from hedgerow.jit import inlined, larger, smaller
from hedgerow.rules.auto.state import CLIP
from hedgerow.schema.arrays import Record

_ROUNDING = 1e-15  # Squared gains as small as this say nothing.


@inlined
def dependence(task: Record, claim: int) -> float:
    """How many rounds say as much as one independent round."""
    return 1.0 + larger(task.overlaps[claim], 0.0) / (task.squares[claim] + _ROUNDING)


@inlined
def log_odds(
    task: Record, claim: int, per_deviation: float, per_loss: float, prior: float
) -> float:
    """A t-statistic finds small, steady gains, and a likelihood is quick with large ones."""
    rounds = dependence(task, claim)
    gain = task.gains[claim] / rounds
    return gain * (per_deviation / math.sqrt(prior + task.squares[claim] / rounds) + per_loss)


@inlined
def add_gain(
    task: Record, claim: int, gain: float, issued_total: float, keep: float, most: float
) -> None:
    """`issued_total` is the claim's total when the round was forecast."""
    gain = clip(gain)
    meanwhile = task.totals[claim] - issued_total
    task.totals[claim] += gain
    task.squares[claim] = keep * task.squares[claim] + gain * gain
    task.overlaps[claim] = keep * task.overlaps[claim] + 2.0 * gain * meanwhile
    # No claim is ever beyond doubt, so that each can come back.
    limit = most * dependence(task, claim)
    task.gains[claim] = smaller(larger(keep * task.gains[claim] + gain, -limit), limit)


@inlined
def clip(gain: float) -> float:
    return smaller(larger(gain, -CLIP), CLIP)
