"""What the regressions see of a round: a few general inputs, and each expert's gap from the mean.

Probabilities are seen as log-odds. All else is in the outcome's units, so that a coefficient means
the same in every series.
"""

from hedgerow.jit import across, decay, fill, inlined, larger, logarithm, smaller
from hedgerow.rules.auto import state
from hedgerow.rules.auto.state import MEAN, TINY, Auto, capped, learning_rate, part_of
from hedgerow.rules.blending import highest, lowest
from hedgerow.rules.interface import Round, Setup
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Floats

_SURE = 0.002  # No probability is taken to be nearer to 0 or 1 than this.
_LARGEST_BIAS = 5.0  # What one round adds, in typical errors.


@inlined
def note(setup: Setup, auto: Auto, round: Round) -> None:
    """Keep in the memo the inputs that depend on the key's past."""
    key, memo, inputs, last = auto.key, auto.memo, auto.memo.inputs, auto.components - 1
    low = lowest(round.predictions[0], auto.trusted)
    memo.size = max(-low, highest(round.predictions[last], auto.trusted))
    fill(inputs, 0.0)
    if setup.loss.probabilities:
        inputs[state.UNIT] = 0.0 if setup.convex else 1.0
        return
    if last:
        memo.spread = part_of(auto, last).blend - part_of(auto, 0).blend
    if key.count and not setup.convex:
        # What was learnt at a high level fades as the predictions near zero.
        fades = low >= 0.0 and not auto.series.negative and key.size > 0.1 * key.error
        share = min(1.0, auto.t.fade * memo.size / (key.size + TINY)) if fades else 1.0
        unit, middle = share * typical_error(setup.loss, auto), part_of(auto, last // 2).blend
        inputs[state.UNIT] = unit
        inputs[state.FAST_BIAS], inputs[state.SLOW_BIAS] = (
            unit * key.fast_bias,
            unit * key.slow_bias,
        )
        inputs[state.TO_LAST] = share * _within(key.latest - middle, auto.t.lgap * key.error)
        inputs[state.TO_LEVEL] = share * _within(key.level - middle, auto.t.lgap * key.error)
        inputs[state.SPREAD] = 0.0 if last else memo.spread
        if last:
            inputs[state.TO_LAST] *= auto.t.qlast
            inputs[state.TO_LEVEL] *= auto.t.qlast


@inlined
def typical_error(loss: Loss, auto: Auto) -> float:
    """Quantiles say by their width how large this round's error will be."""
    key, part = auto.key, auto.t.qhet if auto.components > 1 else auto.t.het
    if loss.probabilities:
        return 1.0
    wider = auto.memo.spread / key.spread if key.spread > 0.0 else 1.0
    return float(key.error * (1.0 - part + part * min(wider, 1e3)))


@inlined
def lay_out(setup: Setup, auto: Auto, values: Floats, component: int) -> None:
    """Write one component's general inputs in `inputs`, and its experts' in `gaps`."""
    loss, part, inputs, gaps = (
        setup.loss,
        part_of(auto, component),
        auto.scratch.inputs,
        auto.scratch.gaps,
    )
    blend, mean = part.blend, part.forecasts[MEAN]
    for index in across(auto.memo.inputs):
        inputs[index] = auto.memo.inputs[index]
    if loss.probabilities:
        blend = log_odds(blend)
        stretch = blend - (log_odds(1.0 / auto.components) if loss.classes else 0.0)
        mean = log_odds(mean)
        for expert in across(gaps):
            awake = auto.trusted[expert] > 0.0
            gaps[expert] = log_odds(values[expert] if awake else 0.5) - (mean if awake else 0.0)
    else:
        last = auto.components - 1
        stretch = blend - 0.5 * (
            part_of(auto, last // 2).blend + part_of(auto, last - last // 2).blend
        )
        for expert in across(gaps):
            gap = values[expert] - mean
            gaps[expert] = gap if auto.trusted[expert] > 0.0 else 0.0
    inputs[state.TO_MEAN], inputs[state.STRETCH] = mean - blend, 0.0 if setup.convex else stretch


@inlined
def shifted(loss: Loss, blend: float, shift: float) -> float:
    if not (loss.probabilities and shift):
        return blend + shift
    before = not_sure(blend)
    odds = decay(-abs(shift))
    yes, no = (before, odds * (1.0 - before)) if shift > 0.0 else (odds * before, 1.0 - before)
    return blend + (yes / (yes + no) - before)


@inlined
def log_odds(probability: float) -> float:
    probability = not_sure(probability)
    return logarithm(probability / (1.0 - probability))


@inlined
def not_sure(probability: float) -> float:
    return smaller(larger(probability, _SURE), 1.0 - _SURE)


@inlined
def learn_sizes(auto: Auto, error: float) -> None:
    """`error` is the blend's."""
    key, t = auto.key, auto.t
    rate = learning_rate(key.count, t.rerr)
    key.error += rate * (capped(abs(error), key.error, 10.0, key.count) - key.error)
    key.spread += rate * (capped(auto.memo.spread, key.spread, 1e3, key.count) - key.spread)
    size = capped(auto.memo.size, key.size, 1e3, key.count)
    key.size += learning_rate(key.count, t.rsize) * (size - key.size)


@inlined
def learn_biases(auto: Auto, error: float, unit: float, outcome: float) -> None:
    """`unit` is the typical error. Early on a bias is shrunk towards zero."""
    key, t, most = auto.key, auto.t, auto.t.lbias * unit
    counted = _within(error, most)
    bias = counted / (unit + TINY)
    key.fast_bias += learning_rate(key.count + 1.0, t.rfast) * (bias - key.fast_bias)
    key.slow_bias += learning_rate(key.count + 1.0, t.rslow) * (bias - key.slow_bias)
    key.latest = outcome - error + counted
    key.level += learning_rate(key.count, t.rlevel) * (key.latest - key.level)


@inlined
def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)
