"""The kernels' losses and checks, for whole arrays."""

import math

import numpy as np

from hedgerow.jit.decorators import entry
from hedgerow.jit.structs import pinned
from hedgerow.learning.validation import SOUND, vet
from hedgerow.rules.custom_loss import OwnLoss
from hedgerow.rules.losses import Loss, can_score, forecast_loss, make_loss, slope_of
from hedgerow.schema.arrays import Floats
from hedgerow.schema.settings import Settings


class Scorer:
    """Values are [rounds, experts, components]. Give any labels that the settings lack."""

    def __init__(
        self, settings: Settings, own_loss: OwnLoss | None = None, labels: tuple[str, ...] = ()
    ) -> None:
        self._own = own_loss
        addresses = own_loss.addresses if own_loss else (0, 0)
        self._loss = pinned(make_loss(settings, labels or settings.labels, addresses))

    def usable(self, predictions: Floats) -> Floats:
        """A copy, with NaN for what cannot be used, and probabilities that sum to 1."""
        copy = np.array(predictions, np.float64, order="C")
        _vet_all(self._loss, copy)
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
        if self._own:
            self._own.check()
        return result


def _plain(array: Floats) -> Floats:
    return np.require(array, np.float64, ["C", "A", "W"])


@entry
def _vet_all(loss: Loss, values: Floats) -> None:
    for row in range(values.shape[0]):
        for expert in range(values.shape[1]):
            if vet(loss, values[row, expert]) != SOUND:
                for component in range(values.shape[2]):
                    values[row, expert, component] = math.nan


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
