"""What the regressions see of a round: a few general inputs, and each expert's gap from the mean.

Probabilities are seen as log-odds. All else is in the outcome's units, so that a coefficient means
the same in every series.
"""

import math

from hedgerow.jit import across, decay, fill, inlined, larger, logarithm, smaller
from hedgerow.rules.auto import state
from hedgerow.rules.auto.state import MEAN, TINY, Auto, follow, part_of, within
from hedgerow.rules.blending import highest, lowest
from hedgerow.rules.interface import Round, Setup
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Floats

# How much of a key's past each round replaces.
_FAST = 0.1
_SLOW = 0.02
_LASTING = 0.005

# In typical errors.
_LARGEST_BIAS = 5.0
_LARGEST_GAP = 30.0

_MOST_CALM = 4.0  # A bad spell is forgotten once errors are this many times smaller again.
_BY_WIDTH = 0.5  # The share of a quantile forecast's error that follows its width.
_SURE = 0.002  # No probability is taken to be nearer to 0 or 1 than this.


@inlined
def note(setup: Setup, auto: Auto, round: Round) -> None:
    """Keep in the memo the inputs that depend on the key's past."""
    key, memo, inputs, last = auto.key, auto.memo, auto.memo.inputs, auto.components - 1
    low = lowest(round.predictions[0], auto.trusted)
    memo.size = max(-low, highest(round.predictions[last], auto.trusted))
    memo.floor = 0.0 if low >= 0.0 and not auto.series.negative else -math.inf
    fill(inputs, 0.0)
    if setup.loss.probabilities:
        inputs[state.UNIT] = 0.0 if setup.convex else 1.0
        return
    if last:
        memo.spread = part_of(auto, last).blend - part_of(auto, 0).blend
    if key.count and not setup.convex:
        # What was learnt at a high level fades as the predictions near a floor of zero.
        fades = memo.floor == 0.0 and key.size > 0.1 * key.error
        share = min(1.0, memo.size / key.size) if fades else 1.0
        inputs[state.UNIT] = unit = share * typical_error(setup.loss, auto)
        inputs[state.FAST_BIAS] = unit * key.fast_bias
        inputs[state.SLOW_BIAS] = unit * key.slow_bias
        if not last:
            blend, most = part_of(auto, 0).blend, _LARGEST_GAP * key.error
            inputs[state.TO_LATEST] = share * within(key.latest - blend, most)
            inputs[state.TO_LEVEL] = share * within(key.level - blend, most)
            inputs[state.SPREAD] = memo.spread


@inlined
def typical_error(loss: Loss, auto: Auto) -> float:
    key = auto.key
    if loss.probabilities:
        return 1.0
    if auto.components == 1 or key.spread <= 0.0:
        return float(key.error)
    return float(key.error * (1.0 + _BY_WIDTH * (min(auto.memo.spread / key.spread, 1e3) - 1.0)))


@inlined
def lay_out(setup: Setup, auto: Auto, values: Floats, component: int) -> None:
    """Write one component's general inputs in `inputs`, and its experts' in `gaps`."""
    part, inputs, gaps = part_of(auto, component), auto.scratch.inputs, auto.scratch.gaps
    blend, mean, last = part.blend, part.forecasts[MEAN], auto.components - 1
    for index in across(auto.memo.inputs):
        inputs[index] = auto.memo.inputs[index]
    if setup.loss.probabilities:
        blend, mean = _log_odds(blend), _log_odds(mean)
        middle = _log_odds(1.0 / auto.components) if last else 0.0
        for expert in across(gaps):
            awake = auto.trusted[expert] > 0.0
            gaps[expert] = _log_odds(values[expert] if awake else 0.5) - (mean if awake else 0.0)
    else:
        middle = 0.5 * (part_of(auto, last // 2).blend + part_of(auto, last - last // 2).blend)
        for expert in across(gaps):
            gap = values[expert] - mean
            gaps[expert] = gap if auto.trusted[expert] > 0.0 else 0.0
    inputs[state.TO_MEAN] = mean - blend
    inputs[state.STRETCH] = 0.0 if setup.convex else blend - middle


@inlined
def shifted(loss: Loss, blend: float, shift: float) -> float:
    if not (loss.probabilities and shift):
        return blend + shift
    # Only a shift away from certainty needs room to start from.
    before, odds = unsure(blend) if (shift > 0.0) == (blend < 0.5) else blend, decay(-abs(shift))
    yes, no = (before, odds * (1.0 - before)) if shift > 0.0 else (odds * before, 1.0 - before)
    return blend + (yes / (yes + no + TINY) - before)


@inlined
def unsure(probability: float) -> float:
    return smaller(larger(probability, _SURE), 1.0 - _SURE)


@inlined
def learn(loss: Loss, auto: Auto, error: float, outcome: float) -> None:
    """`error` is the blend's."""
    key, count = auto.key, auto.key.count
    key.error = follow(key.error, abs(error), count, _LASTING, 10.0)
    key.recent_error += max(1.0 / count, _FAST) * (abs(error) - key.recent_error)
    if auto.memo.size > 0.5 * key.size:  # So errors are not small only for being at a low level.
        key.error = min(key.error, _MOST_CALM * key.recent_error)
    key.spread = follow(key.spread, auto.memo.spread, count, _LASTING, 1e3)
    key.size = follow(key.size, auto.memo.size, count, _SLOW, 1e3)
    unit = typical_error(loss, auto)
    counted = within(error, _LARGEST_BIAS * unit)
    # Early on a bias is shrunk towards zero.
    bias, early = counted / (unit + TINY), 1.0 / (count + 1.0)
    key.fast_bias += max(early, _FAST) * (bias - key.fast_bias)
    key.slow_bias += max(early, _SLOW) * (bias - key.slow_bias)
    key.latest = outcome - error + counted
    key.level += max(1.0 / count, _FAST) * (key.latest - key.level)


@inlined
def _log_odds(probability: float) -> float:
    probability = unsure(probability)
    return logarithm(probability / (1.0 - probability))
