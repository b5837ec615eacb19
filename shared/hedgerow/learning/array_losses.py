"""The kernels' losses and checks, for whole arrays."""

import math

import numpy as np

from hedgerow.jit import entry, fill
from hedgerow.learning.validation import VALID, validate
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.rules.losses import Loss, can_score, forecast_loss, make_loss, slope_of
from hedgerow.schema.arrays import Floats
from hedgerow.schema.settings import Settings


class Scorer:
    """Values are [rounds, experts, components]. Give any labels that the settings lack."""

    def __init__(
        self,
        settings: Settings,
        custom_loss: CustomLoss | None = None,
        labels: tuple[str, ...] = (),
    ) -> None:
        self._custom_loss = custom_loss
        self._loss = make_loss(settings, labels or settings.labels, custom_loss)

    def usable(self, predictions: Floats) -> Floats:
        """A copy, with NaN for what cannot be used, and probabilities that sum to 1."""
        copy = np.array(predictions, np.float64, order="C")
        _validate_all(self._loss, copy)
        return copy

    def losses(self, values: Floats, outcomes: Floats) -> Floats:
        """[rounds, experts]; NaN where asleep, or where the outcome cannot be scored."""
        losses = np.empty(values.shape[:2])
        _score_all(self._loss, _plain(values), _plain(outcomes), losses)
        return self._checked(losses)

    def slopes(self, forecasts: Floats, outcomes: Floats) -> Floats:
        """The gradient of each round's loss at [rounds, components]."""
        slopes = np.empty(forecasts.shape)
        _differentiate_all(self._loss, _plain(forecasts), _plain(outcomes), slopes)
        return self._checked(slopes)

    def _checked(self, result: Floats) -> Floats:
        if self._custom_loss:
            self._custom_loss.check()
        return result


def _plain(array: Floats) -> Floats:
    return np.require(array, np.float64, ["C", "A", "W"])


@entry
def _validate_all(loss: Loss, values: Floats) -> None:
    for row in range(values.shape[0]):
        for expert in range(values.shape[1]):
            if validate(loss, values[row, expert]) != VALID:
                fill(values[row, expert], math.nan)


@entry
def _score_all(loss: Loss, values: Floats, outcomes: Floats, losses: Floats) -> None:
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        for expert in range(values.shape[1]):
            given = values[row, expert]
            known = not math.isnan(given[0] + outcome) and can_score(loss, outcome)
            losses[row, expert] = forecast_loss(loss, given, outcome) if known else math.nan


@entry
def _differentiate_all(loss: Loss, forecasts: Floats, outcomes: Floats, slopes: Floats) -> None:
    for row in range(len(outcomes)):
        outcome = outcomes[row]
        for component in range(forecasts.shape[1]):
            value = forecasts[row, component]
            known = not math.isnan(value + outcome) and can_score(loss, outcome)
            slopes[row, component] = (
                slope_of(loss, component, value, outcome) if known else math.nan
            )
