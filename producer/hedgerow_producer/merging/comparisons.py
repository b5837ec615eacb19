"""Merges comparisons. Every rule ran, and every oracle was chosen, within each partition."""

from collections.abc import Sequence

import msgspec

from hedgerow.schema.comparison import Comparison, Standing
from hedgerow_producer.merging.averages import average
from hedgerow_producer.merging.curves import summed_lines, summed_rounds
from hedgerow_producer.merging.summaries import merge_gains, merge_scale_free, with_counts_added


def merge_comparisons(parts: Sequence[Comparison]) -> Comparison:
    if len(parts) == 1:
        return parts[0]
    whole = with_counts_added(parts)
    whole.mean_loss = sum(part.mean_loss for part in parts)
    whole.rules, whole.oracles = (
        {
            name: _standing(whole, [(part, getattr(part, table)[name]) for part in parts])
            for name in getattr(whole, table)
            if all(name in getattr(part, table) for part in parts)
        }
        for table in ("rules", "oracles")
    )
    whole.curves = {}
    for name in whole.rules:
        if all(name in part.curves for part in parts):
            rounds, gains = zip(*(part.curves[name] for part in parts), strict=True)
            whole.curves[name] = summed_rounds(rounds), summed_lines(gains)
    return whole


def _standing(whole: Comparison, parts: Sequence[tuple[Comparison, Standing]]) -> Standing:
    if failed := [one for _, one in parts if one.loss is None]:
        return failed[0]
    loss = sum(one.loss or 0.0 for _, one in parts)
    ratio = loss / whole.mean_loss if whole.mean_loss > 0 else None
    merged = msgspec.structs.replace(
        parts[0][1], loss=loss, loss_per_round=loss / whole.rounds, ratio=ratio
    )
    if any(one.against_mean for _, one in parts):
        merged.against_mean = merge_gains(
            [(one.against_mean, one.loss or 0.0, part.mean_loss) for part, one in parts]
        )
        merged.scale_free = merge_scale_free(
            [(one.scale_free or one.against_mean, part.rounds) for part, one in parts]
        )
    merged.weights = _averaged([(one.weights, part.rounds) for part, one in parts])
    if any(one.shares for _, one in parts):
        merged.shares = _averaged([(one.shares or one.weights, part.rounds) for part, one in parts])
    if merged.switches is not None:
        merged.switches = sum(one.switches or 0 for _, one in parts)
    worsts = [one.worst for _, one in parts if one.worst]
    merged.worst = max(worsts, key=lambda worst: worst.loss_per_round, default=None)
    return merged


def _averaged(parts: Sequence[tuple[dict[str, float] | None, int]]) -> dict[str, float] | None:
    """From each partition's weights and rounds."""
    names = dict.fromkeys(name for own, _ in parts for name in own or ())
    return {
        name: average(((own or {}).get(name, 0.0), rounds) for own, rounds in parts) or 0.0
        for name in names
    } or None
