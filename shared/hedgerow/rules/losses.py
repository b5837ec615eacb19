"""The losses and their slopes. A vector forecast's loss is a sum over its components."""

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Struct, across, inlined, kernel, larger, logarithm
from hedgerow.rules.custom_loss import NO_CALLBACKS, CustomLoss, Function
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats
from hedgerow.schema.settings import CUSTOM_LOSS, Settings

_SQUARE, _LINEAR, _LOG, _CUSTOM = range(4)
_SHAPES = {"square": _SQUARE, "brier": _SQUARE, "log": _LOG, CUSTOM_LOSS: _CUSTOM}
_NEAR_ZERO = 1 / limits.MAGNITUDE
_LEAST_PROBABILITY = 1e-15


class Loss(Struct):
    """What a task forecasts, and how that is scored."""

    shape: int
    over: Floats  # A linear loss's slope for each component, above the outcome,
    under: Floats  # below it,
    tie: Floats  # and at it.
    linear: bool
    custom: bool
    custom_value: Function  # A user's functions, if `custom`.
    custom_slope: Function
    relative: bool  # Whether it is divided by the outcome.
    gradient: bool  # Whether rules learn from its tangent at the forecast.
    point: bool
    probabilities: bool
    classes: bool  # Whether the outcome is the number of a component.
    given: bool  # Whether the values are themselves the losses, as for actions.
    bandit: bool  # Whether only the drawn action's is given. See `learning.bandit`.


def make_loss(
    settings: Settings, labels: tuple[str, ...], custom: CustomLoss | None = None
) -> Loss:
    """`labels` are the classes or levels; a forecast with none has one component."""
    if settings.loss == CUSTOM_LOSS and not custom:
        raise InputError("a loss of your own works in the library, as loss=(function, gradient)")
    slopes = np.tile([[1.0], [-1.0], [0.0]], max(1, len(labels)))
    if settings.loss == "pinball":
        levels = np.array(labels or [settings.level or 0.5], np.float64)
        slopes = np.array([1 - levels, -levels, -levels]) / len(levels)
    elif settings.kind == "actions":
        slopes = np.ones((3, 1))
    (over, under, tie), (value, slope) = slopes, custom.callbacks if custom else NO_CALLBACKS
    return Loss(
        shape=_SHAPES.get(settings.loss, _LINEAR),
        over=over,
        under=under,
        tie=tie,
        linear=settings.loss not in _SHAPES,
        custom=bool(custom),
        custom_value=value,
        custom_slope=slope,
        relative=settings.loss == "percentage",
        gradient=settings.gradient,
        point=settings.kind == "point",
        probabilities=settings.kind == "probabilities",
        classes=settings.kind == "probabilities" and bool(labels),
        given=settings.kind == "actions",
        bandit=settings.is_bandit,
    )


@inlined
def is_square_error(loss: Loss) -> bool:
    """Whether it is the default: the squared error of a single number."""
    other = loss.relative | loss.probabilities | loss.classes | loss.given | loss.custom
    other |= loss.bandit
    return loss.point and loss.shape == _SQUARE and not other


@inlined
def can_score(loss: Loss, outcome: float) -> bool:
    """There is no percentage of zero."""
    return not loss.relative or abs(outcome) >= _NEAR_ZERO


@kernel
def make_probabilities(loss: Loss, values: Floats) -> None:
    """Clip to between 0 and 1, and scale classes to sum to 1."""
    total = 0.0
    for component in range(len(values)):
        values[component] = min(max(values[component], 0.0), 1.0)
        total += values[component]
    for component in range(len(values) if loss.classes else 0):
        values[component] = values[component] / total if total else 1.0 / len(values)


@inlined
def target_of(loss: Loss, component: int, outcome: float) -> float:
    """The value that would have been perfect."""
    if loss.classes:
        return 1.0 if outcome == component else 0.0
    return 0.0 if loss.given else outcome


@inlined
def loss_of(loss: Loss, component: int, value: float, outcome: float) -> float:
    return _loss(loss.shape, loss, _aim(loss, component, outcome), value)


@inlined
def least_loss(loss: Loss, outcome: float) -> float:
    """That of a perfect forecast, which only a user's own loss can make other than 0."""
    return loss.custom_value(outcome, outcome) if loss.custom else 0.0


@inlined
def forecast_loss(loss: Loss, forecast: Floats, outcome: float) -> float:
    total = 0.0
    for component in range(len(forecast)):
        total += loss_of(loss, component, forecast[component], outcome)
    return total


@inlined
def slope_of(loss: Loss, component: int, value: float, outcome: float) -> float:
    target = target_of(loss, component, outcome)
    if loss.shape == _SQUARE:
        return 2.0 * (value - target)
    if loss.shape == _LINEAR:
        slopes = loss.over if value > target else loss.under if value < target else loss.tie
        slope = slopes[component]
        return slope / abs(outcome) if loss.relative else slope
    if loss.shape == _CUSTOM:
        return loss.custom_slope(value, outcome)
    against = 0.0 if loss.classes else (1.0 - target) / max(1.0 - value, _LEAST_PROBABILITY)
    return against - target / max(value, _LEAST_PROBABILITY)


@inlined
def expert_losses(
    loss: Loss, predictions: Floats, presence: Floats, count: int, outcome: float, losses: Floats
) -> float:
    """Write each expert's loss, 0 if asleep. Returns the loss of the mean of the `count` awake."""
    of_mean = 0.0
    for component in range(len(predictions)):
        aim, values = _aim(loss, component, outcome), predictions[component]
        # With the shape a constant, each loop is compiled for that shape alone.
        if loss.shape == _SQUARE:
            summed = _add_losses(_SQUARE, loss, aim, values, presence, losses, component)
        elif loss.shape == _LINEAR:
            summed = _add_losses(_LINEAR, loss, aim, values, presence, losses, component)
        elif loss.shape == _LOG:
            summed = _add_losses(_LOG, loss, aim, values, presence, losses, component)
        else:
            summed = _add_custom_losses(loss, outcome, values, presence, losses)
        of_mean += _loss(loss.shape, loss, aim, summed / count)
    return of_mean


@inlined
def tangent_losses(
    loss: Loss,
    predictions: Floats,
    presence: Floats,
    forecast: Floats,
    outcome: float,
    costs: Floats,
) -> None:
    """Write each expert's loss on the tangent at the forecast, where the forecast's own is 0."""
    for component in range(len(forecast)):
        ours, values = forecast[component], predictions[component]
        slope = slope_of(loss, component, ours, outcome)
        for expert in across(costs):
            cost, earlier = slope * (values[expert] - ours), costs[expert]
            cost = cost if presence[expert] > 0.0 else 0.0
            costs[expert] = earlier + cost if component else cost


@inlined
def _aim(loss: Loss, component: int, outcome: float) -> tuple[float, float, float]:
    """The target, and a linear loss's slopes above and below it."""
    scale = 1.0 / abs(outcome) if loss.relative else 1.0
    over, under = loss.over[component], loss.under[component]
    return target_of(loss, component, outcome), scale * over, scale * under


@inlined
def _loss(shape: int, loss: Loss, aim: tuple[float, float, float], value: float) -> float:
    target, over, under = aim
    error = value - target
    if shape == _SQUARE:
        return error * error
    if shape == _LINEAR:
        return error * (over if error > 0.0 else under)
    if shape == _CUSTOM:
        return loss.custom_value(value, target)
    total = -target * logarithm(larger(value, _LEAST_PROBABILITY)) if target else 0.0
    if target < 1.0 and not loss.classes:
        total -= (1.0 - target) * logarithm(larger(1.0 - value, _LEAST_PROBABILITY))
    return total


@inlined
def _add_losses(
    shape: int,
    loss: Loss,
    aim: tuple[float, float, float],
    values: Floats,
    presence: Floats,
    losses: Floats,
    component: int,
) -> float:
    """Returns the sum of the values."""
    summed = 0.0
    for expert in across(losses):
        value, earlier, awake = values[expert], losses[expert], presence[expert] > 0.0
        own = _loss(shape, loss, aim, value)
        own = own if awake else 0.0
        losses[expert] = earlier + own if component else own
        summed += value if awake else 0.0
    return summed


@kernel
def _add_custom_losses(
    loss: Loss, outcome: float, values: Floats, presence: Floats, losses: Floats
) -> float:
    summed = 0.0
    for expert in range(len(losses)):
        awake = presence[expert] > 0.0
        losses[expert] = loss.custom_value(values[expert], outcome) if awake else 0.0
        summed += values[expert] if awake else 0.0
    return summed
