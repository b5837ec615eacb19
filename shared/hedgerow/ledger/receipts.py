"""Puts together a round's receipt. This only reads, and costs the same however large the task."""

import math

import numpy as np

from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.notes import notes_of_round, shown_outcome, shown_values
from hedgerow.ledger.open_rounds import CLOSED, NO_ROW
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.reading import find_round, read_rounds
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats
from hedgerow.schema.context import shown_context
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.receipts import NOTES_SHOWN, Blend, Receipt, Share


def receipt_of(ledger: Ledger, series: str, round: str) -> Receipt | None:
    """None if the ledger, which must be drained, has no trace of the round."""
    store = ledger.store
    notes = notes_of_round(store, series, round, NOTES_SHOWN)
    receipt = Receipt(round, series, False, None, [], notes, int(store.counts["unnoted"]))
    if (number := store.symbols.series_numbers.get(series)) is not None:
        items, outcome = find_round(store, number, round)
        receipt.settled, receipt.outcome = not math.isnan(outcome), shown_outcome(store, outcome)
        found = read_rounds(store, items, predictions=True, weights=True)
        for index, (row, key) in enumerate(items[["row", "key"]].tolist()):
            final = row == NO_ROW or bool(store.state.open.rows["state"][row] == CLOSED)
            outputs, keys = found.outputs[index : index + 1], [store.symbols.keys[key]]
            [forecast] = as_forecasts(store.learners, outputs, [round], keys, final=final)
            settled = receipt.settled and row == NO_ROW
            blend = _blend(
                store, forecast, found.split().values[index], found.predictions[index], settled
            )
            blend.context = shown_context(store.symbols.context, found.context[index].tolist())
            receipt.horizons.append(blend)
    return receipt if receipt.settled or receipt.horizons or receipt.notes else None


def _blend(
    store: Store, forecast: Forecast, issued: Floats, predictions: Floats, settled: bool
) -> Blend:
    actions, shares = store.settings.kind == "actions", {}
    weighted = np.zeros(store.learners.components)
    for expert, numbers in zip(store.learners.experts, predictions, strict=True):
        if math.isnan(numbers[0]):
            continue
        value = shown_values(store, numbers) if settled or not actions else None
        share = Share("used", value, (forecast.weights or {}).get(expert), None)
        if expert in (forecast.wild or ()):
            share.status = "wild"
        elif value is None and not actions:
            share.status = "unusable"
        elif forecast.weights and share.weight is None:
            share.status = "backfilled"
        elif value is not None and share.weight is not None:
            share.contribution = shown_values(store, share.weight * numbers)
            weighted += share.weight * numbers
        shares[expert] = share
    if store.learners.rule.corrects and forecast.weights and store.settings.kind != "point":
        forecast.correction = shown_values(store, issued - weighted)
    return Blend(forecast, shares)
