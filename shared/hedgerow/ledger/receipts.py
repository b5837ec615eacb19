"""Puts together a round's receipt. This only reads, and costs the same however large the task."""

import math
from collections.abc import Iterator

import numpy as np

from hedgerow.jit.structs import pinned
from hedgerow.ledger.history import records as log
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.lookups import find_in_history, next_open_row, read_filed, read_open
from hedgerow.ledger.open_rounds import CLOSED, NO_ROW
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats
from hedgerow.schema.receipts import NOTES_SHOWN, Blend, Receipt, Share


def receipt_of(ledger: Ledger, series: str, round: str) -> Receipt | None:
    """None if the ledger, which must be drained, has no trace of the round."""
    store, notebook = ledger.store, ledger.notebook
    noted = notebook.of_round(series, round, NOTES_SHOWN)
    receipt = Receipt(round, series, False, None, [], noted, int(store.counts["unnoted"]))
    if (number := store.names.series_numbers.get(series)) is not None:
        record = find_in_history(notebook.history, notebook.key(number, round), log.ROUND)
        outcome = float(log.outcome_of(store.history.history, record))
        receipt.settled, receipt.outcome = not math.isnan(outcome), notebook.shown_outcome(outcome)
        receipt.horizons = [*_filed(ledger, record, receipt), *_open(ledger, number, round)]
    return receipt if receipt.settled or receipt.horizons or receipt.notes else None


def _filed(ledger: Ledger, record: int, receipt: Receipt) -> Iterator[Blend]:
    learners, history = ledger.store.learners, ledger.notebook.history
    copy = Round(*map(np.zeros_like, learners.learning.spare))
    answer, pinned_copy = np.empty(learners.answer_size(weights=True)), pinned(copy)
    for number in range(log.part_count(ledger.store.history.history, record)):
        lane = read_filed(learners.pinned, history, record, number, pinned_copy, answer)
        yield _blend(ledger, receipt.round, lane, answer, copy.predictions, True, receipt.settled)


def _open(ledger: Ledger, series: int, round: str) -> Iterator[Blend]:
    learners, open = ledger.store.learners, ledger.store.open.open
    answer = np.empty(learners.answer_size(weights=True))
    pinned_open, key, row = pinned(open), ledger.notebook.key(series, round), NO_ROW
    while (row := next_open_row(pinned_open, key, row)) != NO_ROW:
        read_open(learners.pinned, pinned_open, row, answer)
        lane, final = int(open.rows["lane"][row]), bool(open.rows["state"][row] == CLOSED)
        yield _blend(ledger, round, lane, answer, open.predictions[row], final, False)


def _blend(
    ledger: Ledger,
    round: str,
    lane: int,
    answer: Floats,
    predictions: Floats,
    final: bool,
    settled: bool,
) -> Blend:
    learners, lanes = ledger.store.learners, [ledger.store.names.lanes[lane]]
    [forecast] = as_forecasts(learners, answer[np.newaxis], [round], lanes, final=final)
    actions, shares = learners.settings.kind == "actions", {}
    for expert, numbers in zip(learners.experts, predictions.T, strict=False):
        if math.isnan(numbers[0]):
            continue
        value = ledger.notebook.shown_values(numbers) if settled or not actions else None
        share = Share("used", value, (forecast.weights or {}).get(expert), None)
        if expert in (forecast.wild or ()):
            share.status = "wild"
        elif value is None and not actions:
            share.status = "unusable"
        elif forecast.weights and share.weight is None:
            share.status = "backfilled"
        elif value is not None and share.weight is not None:
            share.contribution = ledger.notebook.shown_values(share.weight * numbers)
        shares[expert] = share
    return Blend(forecast, shares)
