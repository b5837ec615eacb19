"""Sums over the whole life of each series and horizon, and its part in the scale-free verdict.

That verdict divides a key's losses by their own size, which every round changes. So a period is
given whatever its round changed in the key's part. The periods then always add up to the parts as
they now stand, revisions included, and a summary need not visit the keys.
"""

from typing import Any

from hedgerow.jit import inlined
from hedgerow.learning.metrics.scores import RoundSums, two_sum
from hedgerow.schema.arrays import Record, float_fields

KEY_SUMS = float_fields(
    *("rounds", "left_out", "intervals", "covered"),
    *("loss", "mean_loss", "bias"),
    *("loss_rounding", "mean_loss_rounding", "bias_rounding"),  # As in `scores`.
)


@inlined
def add_to_key(key: Record, period: Record, sign: int, new: RoundSums, average: float) -> None:
    """`average` is the average expert's loss."""
    saved_before, size_before = _scaled(key)
    of_mean = new.mean_loss if average else 0.0  # The mean of perfect experts loses only rounding.
    key.rounds += sign * new.rounds
    key.intervals += sign * new.intervals
    key.covered += sign * new.covered
    key.loss, key.loss_rounding = two_sum(key.loss, key.loss_rounding, sign * new.loss)
    key.bias, key.bias_rounding = two_sum(key.bias, key.bias_rounding, sign * new.bias)
    key.mean_loss, key.mean_loss_rounding = two_sum(
        key.mean_loss, key.mean_loss_rounding, sign * of_mean
    )
    saved, size = _scaled(key)
    period.scaled_saving += saved - saved_before
    period.scaled_mean_loss += size - size_before


@inlined
def _scaled(key: Record) -> tuple[Any, Any]:
    """The loss that was avoided and the mean's, in units of both losses' sum a round.

    With ours in the unit too, no key can count for more than its rounds.
    """
    ours, theirs = key.loss + key.loss_rounding, key.mean_loss + key.mean_loss_rounding
    if not theirs:
        return 0.0, 0.0
    both = abs(ours) + abs(theirs)
    return key.rounds * ((theirs - ours) / both), key.rounds * (abs(theirs) / both)
