"""One series' forecasts beside its outcomes, and what went into each of them."""

from itertools import repeat

import msgspec
import numpy as np

from hedgerow.learning.array_losses import Scorer
from hedgerow.learning.outputs import OUTLIER_WEIGHT
from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger.open_rounds import CLOSED, NO_ROW
from hedgerow.ledger.reading import RoundArrays
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats

_DIGITS, _LOSS_DIGITS = 7, 4


class Breakdown(msgspec.Struct):
    """The experts who took part in a round. As JSON, a number that is not known is null."""

    experts: list[int]  # Indexes in the track's list.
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
    states: list[str]  # filed (in the history), waiting (for the outcome) or provisional
    forecasts: list[list[float]]  # A list for each class or level. For actions, the expected loss.
    lower: list[float]  # The interval, or for actions the range of their losses.
    upper: list[float]
    outcomes: list[float]  # A class is its index among the labels.
    experts: list[str] = []
    breakdowns: list[Breakdown] | None = None


def track_of(store: Store, key: int, rounds: RoundArrays) -> Track:
    (lower, upper, _, forecasts, _), outcomes = rounds.split(), rounds.items["outcome"]
    if store.settings.kind == "actions":
        losses = _action_losses(rounds)
        lower, upper = (end.reduce(losses, axis=1, initial=np.nan) for end in (np.fmin, np.fmax))
        forecasts = np.where(np.isnan(lower[:, np.newaxis]), np.nan, forecasts)
        outcomes = np.full(len(outcomes), np.nan)
    rows = rounds.items["row"]
    of_open = np.where(store.state.open.rows["state"][rows] == CLOSED, "waiting", "provisional")
    columns = np.where(rows == NO_ROW, "filed", of_open), forecasts.T, lower, upper, outcomes
    return Track(*store.symbols.keys[key], rounds.ids, *(each.tolist() for each in columns))


def explained_track(store: Store, key: int, rounds: RoundArrays) -> Track:
    learners, values, given = store.learners, rounds.predictions, store.settings.kind == "actions"
    (*_, forecasts, weights), outcomes = rounds.split(), rounds.items["outcome"]
    weights = np.where(weights == OUTLIER_WEIGHT, 0.0, weights)
    awake = ~np.isnan(values[:, :, 0]) if given else abs(values[:, :, 0]) <= limits.MAGNITUDE
    actions: list[str | None] = [None] * len(values)
    if given:
        losses = _action_losses(rounds)
        ours = np.where(np.isnan(losses).all(axis=1), np.nan, forecasts[:, 0])
        names = [(store.symbols.keys[key][0], name) for name in rounds.ids]
        actions = draw_actions(store.settings.seed or 0, names, learners.experts, weights)
        values = values[:, :, :0]
    else:
        scorer = Scorer(store.settings, store.custom_loss, learners.labels)
        losses = scorer.losses(np.where(awake[:, :, np.newaxis], values, np.nan), outcomes)
        ours = scorer.losses(forecasts[:, np.newaxis], outcomes)[:, 0]
    present, track = np.flatnonzero(awake.any(axis=0)), track_of(store, key, rounds)
    values, weights = _rounded(values[:, present]), _rounded(weights[:, present])
    losses, awake = _rounded(losses[:, present], _LOSS_DIGITS), awake[:, present]
    weighed = np.isfinite(weights).any(axis=1) | (rounds.items["row"] != NO_ROW) & bool(
        len(present)
    )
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


def recall_weights(store: Store, by_key: dict[int, RoundArrays]) -> None:
    """Fill in the weights that the history lacks, where the learners still remember them."""
    ring, experts = store.learners.recent, len(store.learners.experts)
    tags = ring.tags[: ring.cursor[1]]
    steps = np.concatenate([rounds.items["step"] for rounds in by_key.values()])
    rows = np.flatnonzero(np.isin(tags["step"], np.unique(steps)))
    rows = rows[np.isin(tags["key"][rows], list(by_key))]
    held = dict(zip(tags[rows].tolist(), rows.tolist(), strict=True))
    for key, rounds in by_key.items():
        *_, forecasts, weights = rounds.split()
        for row, tag in enumerate(
            zip(repeat(key), rounds.items["step"].tolist(), forecasts[:, 0].tolist())
        ):
            if tag in held and np.isnan(weights[row]).all():
                weights[row] = ring.weights[held[tag], :experts]


def _action_losses(rounds: RoundArrays) -> Floats:
    """Before its losses come, a round holds placeholders."""
    losses = rounds.predictions[:, :, 0]
    settled = ~np.isnan(rounds.items["outcome"][:, np.newaxis])
    return np.where(settled & (abs(losses) <= limits.MAGNITUDE), losses, np.nan)


def _rounded(numbers: Floats, digits: int = _DIGITS) -> Floats:
    """Few enough digits to halve the JSON, and as many as the page shows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.clip(np.nan_to_num(digits - 1 - np.floor(np.log10(abs(numbers)))), 2, 300)
        rounded: Floats = np.round(numbers * 10.0**places) / 10.0**places
    return rounded
