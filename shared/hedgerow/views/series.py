"""One series' forecasts beside its outcomes, and what went into each of them."""

from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.learning.array_losses import Scorer
from hedgerow.learning.outputs import OUTLIER_WEIGHT
from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger.history.stretch import RoundArrays
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats

_DIGITS, _LOSS_DIGITS = 7, 4


class Breakdown(msgspec.Struct):
    """The experts who took part in a round. As JSON, a number that is not known is null."""

    experts: list[int]  # Indexes in the track's list.
    predictions: list[list[float]]  # For actions there are none, only losses.
    weights: list[float] | None  # As issued; None if format 1 did not keep them.
    losses: list[float]
    loss: float  # The forecast's own.
    action: str | None = None  # The one that was drawn.


class Track(msgspec.Struct):
    """The latest rounds of a series and horizon, in the order in which they were forecast."""

    series: str
    horizon: str
    rounds: list[str]
    states: list[str]  # filed (in the history), waiting (for the outcome) or provisional
    forecasts: list[list[float]]  # A list for each class or level. For actions, the expected loss.
    lower: list[float]  # The interval, or for actions the range of their losses.
    upper: list[float]
    outcomes: list[float]  # A class is its index among the labels.
    marks: list[tuple[int, str]] = []  # Each change, with the first round to be issued after it.
    found: str | None = None  # The round that was looked for.
    experts: list[str] = []
    breakdowns: list[Breakdown] | None = None


class Shown(NamedTuple):
    """The rounds of one track."""

    key: tuple[str, str]
    ids: list[str]
    states: list[str]
    outcomes: Floats
    arrays: RoundArrays
    marks: list[tuple[int, str]]


def track_of(store: Store, rounds: Shown) -> Track:
    (lower, upper, _, forecasts, _), outcomes = rounds.arrays.split(), rounds.outcomes
    if store.settings.kind == "actions":
        losses = _action_losses(rounds)
        lower, upper = (end.reduce(losses, axis=1, initial=np.nan) for end in (np.fmin, np.fmax))
        forecasts = np.where(np.isnan(lower[:, np.newaxis]), np.nan, forecasts)
        outcomes = np.full(len(outcomes), np.nan)
    lines, *columns = (each.tolist() for each in (forecasts.T, lower, upper, outcomes))
    track = Track(*rounds.key, rounds.ids, rounds.states, lines, *columns)
    track.marks = rounds.marks
    return track


def explained_track(store: Store, rounds: Shown) -> Track:
    arrays, given = rounds.arrays, store.settings.kind == "actions"
    (*_, forecasts, weights), values, outcomes = arrays.split(), arrays.predictions, rounds.outcomes
    weights = np.where(weights == OUTLIER_WEIGHT, 0.0, weights)
    awake = ~np.isnan(values[:, :, 0]) if given else abs(values[:, :, 0]) <= limits.MAGNITUDE
    actions: list[str | None] = [None] * len(values)
    if given:
        losses = _action_losses(rounds)
        ours = np.where(np.isnan(losses).all(axis=1), np.nan, forecasts[:, 0])
        names = [(rounds.key[0], name) for name in rounds.ids]
        actions = draw_actions(
            store.settings.seed or 0, names, arrays.experts, weights, store.sealed.renames
        )
        values = values[:, :, :0]
    else:
        scorer = Scorer(store.settings, store.custom_loss, store.learners.labels)
        losses = scorer.losses(np.where(awake[:, :, np.newaxis], values, np.nan), outcomes)
        ours = scorer.losses(forecasts[:, np.newaxis], outcomes)[:, 0]
    present, track = np.flatnonzero(awake.any(axis=0)), track_of(store, rounds)
    values, weights = _rounded(values[:, present]), _rounded(weights[:, present])
    losses, awake = _rounded(losses[:, present], _LOSS_DIGITS), awake[:, present]
    is_open = np.array(rounds.states, np.str_) != "filed"
    weighed = np.isfinite(weights).any(axis=1) | is_open & bool(len(present))
    track.experts = [arrays.experts[column] for column in present.tolist()]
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


def _action_losses(rounds: Shown) -> Floats:
    """Before its losses come, a round holds placeholders."""
    losses = rounds.arrays.predictions[:, :, 0]
    settled = ~np.isnan(rounds.outcomes[:, np.newaxis])
    return np.where(settled & (abs(losses) <= limits.MAGNITUDE), losses, np.nan)


def _rounded(numbers: Floats, digits: int = _DIGITS) -> Floats:
    """Few enough digits to halve the JSON, and as many as the page shows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.clip(np.nan_to_num(digits - 1 - np.floor(np.log10(abs(numbers)))), 2, 300)
        rounded: Floats = np.round(numbers * 10.0**places) / 10.0**places
    return rounded
