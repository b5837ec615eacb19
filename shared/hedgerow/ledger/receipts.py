"""Puts together a round's receipt. This only reads, and costs the same however large the task."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.learning.roles import ROLES
from hedgerow.ledger.archive.sealed import Matches
from hedgerow.ledger.history.note_reading import shown_outcome, shown_values
from hedgerow.ledger.history.records import NOWHERE
from hedgerow.ledger.history.stretch import RoundArrays, Stretch
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.notes import notes_of_round
from hedgerow.ledger.open_rounds import CLOSED
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.reading import find_round, find_sealed, open_stretch
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints
from hedgerow.schema.context import shown_context
from hedgerow.schema.receipts import NOTES_SHOWN, Blend, Note, Receipt, Share


class _Found(NamedTuple):
    id: str
    rounds: RoundArrays
    horizons: list[str]


def receipt_of(ledger: Ledger, series: str, round: str) -> Receipt | None:
    """None if the ledger, which must be drained, has no trace of the round."""
    store, outcome, filed, older = ledger.store, math.nan, None, list[Note]()
    record, rows = find_round(store, series, round)
    if matches := find_sealed(store, [series], [round]):
        outcome, filed, older = _from_sealed(store, matches, series, round)
    if record != NOWHERE:
        recent, records = store.recent, np.array([record])
        outcome, filed = float(recent.outcomes(records)[0]), _read(recent, records)
    stretch = open_stretch(store, rows) if len(rows) else None
    waiting = stretch and _read(stretch, stretch.records)
    notes = (older + notes_of_round(store, series, round, NOTES_SHOWN))[-NOTES_SHOWN:]

    spelt = next((found.id for found in (filed, waiting) if found and found.horizons), round)
    settled, shown = not math.isnan(outcome), shown_outcome(store.symbols.names, outcome)
    receipt = Receipt(spelt, series, settled, shown, [], notes, int(store.counts["unnoted"]))
    if filed:
        receipt.horizons += _blends(store, receipt, filed, [True] * len(filed.horizons), settled)
    if waiting:
        closed = store.state.open.rows["state"][rows] == CLOSED
        receipt.horizons += _blends(store, receipt, waiting, closed.tolist(), False)
    return receipt if receipt.settled or receipt.horizons or receipt.notes else None


def _read(stretch: Stretch, records: Ints) -> _Found:
    rounds = stretch.arrays(headers := stretch.headers(records), stretch.parts(headers))
    horizons = [stretch.names.keys[key][1] for key in rounds.heads["key"].tolist()]
    return _Found(stretch.ids(headers)[0], rounds, horizons)


def _from_sealed(
    store: Store, matches: Matches, series: str, round: str
) -> tuple[float, _Found | None, list[Note]]:
    import polars as pl

    from hedgerow.ledger.archive.parquet import read_matches
    from hedgerow.ledger.archive.rows import arrays_of, experts_in, newest, of_rounds
    from hedgerow.ledger.archive.sealed_notes import notes_in

    wanted = pl.DataFrame({"series": [series], "round": [round]})
    rounds, notes = (
        [own for frame in frames if len(own := of_rounds(frame, wanted))]
        for frames in read_matches(store.sealed, matches)
    )
    older = [note for frame in notes for note in notes_in(frame)]
    if not rounds:
        return math.nan, None, older
    outcome, rows = rounds[-1]["outcome"].to_numpy()[-1], newest(pl.concat(rounds)).sort("part")
    arrays = arrays_of(rows, store.symbols.names, store.symbols.in_order(experts_in(rows)))
    return float(outcome), _Found(rounds[-1]["round"][-1], arrays, rows["horizon"].to_list()), older


def _blends(
    store: Store, receipt: Receipt, found: _Found, finals: list[bool], settled: bool
) -> Iterator[Blend]:
    (_, rounds, horizons), names = found, store.symbols.names
    if not horizons:
        return
    keys, ids = [(receipt.series, horizon) for horizon in horizons], [receipt.round] * len(horizons)
    forecasts = as_forecasts(
        store.learners, rounds.outputs, ids, keys, final=True, experts=rounds.experts
    )
    actions, issued = names.kind == "actions", rounds.split().values
    for row, forecast in enumerate(forecasts):
        forecast.final, shares, weighted = finals[row], {}, np.zeros(store.learners.components)
        for column in np.flatnonzero(~np.isnan(rounds.predictions[row, :, 0])).tolist():
            expert, numbers = rounds.experts[column], rounds.predictions[row, column]
            value = shown_values(names, numbers) if settled or not actions else None
            share = shares[expert] = Share(
                "used", value, (forecast.weights or {}).get(expert), None
            )
            if expert in (forecast.wild or ()):
                share.status = "wild"
            elif value is None and not actions:
                share.status = "unusable"
            elif role := int(rounds.roles[row, column]):
                share.status = ROLES[role]
            elif forecast.weights and share.weight is None:
                share.status = "backfilled"
            if share.status != "wild" and value is not None and share.weight is not None:
                share.contribution = shown_values(names, share.weight * numbers)
                weighted += share.weight * numbers
        if store.learners.rule.corrects and forecast.weights and names.kind != "point":
            forecast.correction = shown_values(names, issued[row] - weighted)
        yield Blend(forecast, shares, shown_context(names.context, rounds.context[row].tolist()))
