"""One series' forecasts beside its outcomes, and what went into each of them."""

import msgspec
import numpy as np

from hedgerow.learning.array_losses import Scorer
from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats
from hedgerow.views import scan
from hedgerow.views.rounds import Rounds

_DIGITS, _LOSS_DIGITS = 7, 4


class Breakdown(msgspec.Struct):
    """The experts who took part in a round. As JSON, a number that is not known is null."""

    experts: list[int]  # Places in the track's list.
    predictions: list[list[float]]  # For actions there are none, only losses.
    weights: list[float] | None  # As issued; None if they are no longer held.
    losses: list[float]
    loss: float  # The forecast's own.
    action: str | None = None  # The one that was drawn.


class Track(msgspec.Struct):
    """The latest rounds of a series and horizon, in the order in which they were forecast."""

    series: str
    horizon: str
    rounds: list[str]
    states: list[str]  # filed, waiting (for the outcome) or provisional
    forecasts: list[list[float]]  # A list for each class or level. For actions, the expected loss.
    lower: list[float]  # The interval, or for actions the range of their losses.
    upper: list[float]
    outcomes: list[float]  # A class is its place among the labels.
    experts: list[str] = []
    breakdowns: list[Breakdown] | None = None


def track_of(store: Store, lane: int, rounds: Rounds) -> Track:
    facts = rounds.facts
    forecasts, outcomes = facts[:, scan.FORECAST_AT :], facts[:, scan.OUTCOME_AT]
    lower, upper = (forecasts[:, 0] + sign * facts[:, scan.RADIUS_AT] for sign in (-1, 1))
    if store.settings.kind == "actions":
        losses = _action_losses(rounds)
        lower, upper = np.fmin.reduce(losses, axis=1), np.fmax.reduce(losses, axis=1)
        forecasts = np.where(np.isnan(lower[:, np.newaxis]), np.nan, forecasts)
        outcomes = np.full(len(facts), np.nan)
    numbers = (each.tolist() for each in (forecasts.T, lower, upper, outcomes))
    return Track(*store.names.lanes[lane], rounds.ids, rounds.states, *numbers)


def explained_track(store: Store, lane: int, rounds: Rounds) -> Track:
    learners, facts, given = store.learners, rounds.facts, store.settings.kind == "actions"
    values = rounds.predictions.transpose(0, 2, 1)
    awake = ~np.isnan(values[:, :, 0]) if given else abs(values[:, :, 0]) <= limits.MAGNITUDE
    actions: list[str | None] = [None] * len(facts)
    if given:
        losses = _action_losses(rounds)
        ours = np.where(np.isnan(losses).all(axis=1), np.nan, facts[:, scan.FORECAST_AT])
        keys = [(store.names.lanes[lane][0], name) for name in rounds.ids]
        chances = rounds.weights[:, : len(learners.experts)]
        actions = draw_actions(store.settings.seed or 0, keys, learners.experts, chances)
        values = values[:, :, :0]
    else:
        scorer = Scorer(store.settings, store.own_loss, learners.labels)
        outcomes = facts[:, scan.OUTCOME_AT]
        losses = scorer.losses(np.where(awake[:, :, np.newaxis], values, np.nan), outcomes)
        ours = scorer.losses(facts[:, np.newaxis, scan.FORECAST_AT :], outcomes)[:, 0]
    present, track = np.flatnonzero(awake.any(axis=0)), track_of(store, lane, rounds)
    values, weights = _rounded(values[:, present]), _rounded(rounds.weights[:, present])
    losses, awake = _rounded(losses[:, present], _LOSS_DIGITS), awake[:, present]
    weighed = np.isfinite(weights).sum(axis=1)  # One who was backfilled has none.
    track.experts = [learners.experts[column] for column in present]
    track.breakdowns = [
        Breakdown(
            columns.tolist(),
            values[row, columns].tolist(),
            np.nan_to_num(weights[row, columns]).tolist() if weighed[row] else None,
            losses[row, columns].tolist(),
            loss,
            actions[row],
        )
        for row, (columns, loss) in enumerate(
            zip(map(np.flatnonzero, awake), ours.tolist(), strict=True)
        )
    ]
    return track


def _action_losses(rounds: Rounds) -> Floats:
    """Before its losses come, a round holds placeholders."""
    losses = rounds.predictions[:, 0]
    settled = ~np.isnan(rounds.facts[:, [scan.OUTCOME_AT]])
    return np.where(settled & (abs(losses) <= limits.MAGNITUDE), losses, np.nan)


def _rounded(numbers: Floats, digits: int = _DIGITS) -> Floats:
    """Few enough digits to halve the JSON, and as many as the page shows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.clip(np.nan_to_num(digits - 1 - np.floor(np.log10(abs(numbers)))), 2, 300)
        rounded: Floats = np.round(numbers * 10.0**places) / 10.0**places
    return rounded
