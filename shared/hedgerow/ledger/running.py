"""Runs a batch to its end, and sees to whatever the kernel stops for."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from hedgerow.ledger.archive.sieve import sift
from hedgerow.ledger.batch import EventBatch
from hedgerow.ledger.batch_loop import apply_batch
from hedgerow.ledger.open_rounds import NO_ROW
from hedgerow.ledger.round_hash import identify_ids
from hedgerow.ledger.round_id import id_texts, new_round_id, padded_ids, text_of
from hedgerow.ledger.state import FORGOTTEN, LOOKING_UP, RECALLED, SEALING, Recalled
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Bytes, Floats, Ints
from hedgerow.schema.ids import join_ids, split_ids

_MOST_ROUNDS, _MOST_NUMBERS = 8192, 2**21  # That one search may bring back.
_FEWEST_ROWS = 64


def run(store: Store, batch: EventBatch) -> None:
    """Apply every event of a batch."""
    cursor = store.cursor
    while not apply_batch(store.state, batch):
        if cursor["need"] == SEALING:
            store.seal()
        elif cursor["need"] == LOOKING_UP:
            _look_up(store, batch)
        else:
            store.history.reserve(int(cursor["words"]), int(cursor["records"]))
            store.rebind(len(batch.events))


def _look_up(store: Store, batch: EventBatch) -> None:
    """Search the sealed history for the round in hand, and for those that will be next."""
    sealed, state, cursor = store.sealed, store.state, store.cursor
    numbers = state.policy.horizons * store.learners.width * store.learners.components
    most = max(1, min(_MOST_ROUNDS, _MOST_NUMBERS // numbers))
    events = batch.events["series"][cursor["event"] :][:most]
    rows = np.fromiter(_rows_due(store, batch, len(events), most), np.int64)
    ids = join_ids(
        [text_of(state.round_id), *(id_texts(state.open.ids[rows]) if len(rows) else ())]
    )
    series = np.concatenate([[state.round_id.info["series"]], state.open.rows["series"][rows]])
    of_others, _ = _identify(store, series, padded_ids(ids))
    of_events, end = _identify(store, events, later := batch.ids[cursor["text"] :])
    hashes, ranks = np.append(of_others[0], of_events[0]), np.append(of_others[1], of_events[1])

    sift(sealed.sieve, hashes, ranks, passed := np.empty(len(hashes), np.bool_))
    wanted, firsts = np.unique(hashes[passed], return_index=True)
    firsts = np.flatnonzero(passed)[firsts]
    rounds = np.zeros(len(wanted), RECALLED)
    forgotten, rounds["outcome"] = sealed.forgotten.find(wanted)
    rounds["found"][forgotten] = FORGOTTEN
    if matches := sealed.find(wanted, ranks[firsts]):
        from hedgerow.ledger.archive.recalled import fill_in  # Loads polars.

        texts = split_ids(ids + later[:end].tobytes())
        names = [store.symbols.series[each] for each in np.append(series, events)[firsts].tolist()]
        named = names, [texts[first] for first in firsts.tolist()]
        store.recall(fill_in(store, matches, wanted, rounds, *named, int(firsts.argmin())))
        return
    if not forgotten.any():
        sealed.count_wasted(len(wanted))
    store.recall(Recalled(wanted, rounds, *np.zeros((3, 0, 0), np.int64)))


def _identify(store: Store, series: Ints, ids: Bytes) -> tuple[tuple[Ints, Floats], int]:
    hashes, ranks = store.state.series["hash"][series], np.empty(len(series))
    return (hashes, ranks), identify_ids(ids, new_round_id(), hashes, ranks)


def _rows_due(store: Store, batch: EventBatch, events: int, most: int) -> Iterator[int]:
    """Open rows that may soon expire, or reach their deadline."""
    open, policy = store.state.open, store.state.policy
    yield from batch.due[store.cursor["due"] :][:most]
    if (excess := open.queue["count"] + events - policy.max_open) > 0:
        yield from islice(_from(store, open.queue["oldest"]), min(most, excess))
    if policy.deadline_ms:
        count = min(most, max(events, _FEWEST_ROWS))
        yield from islice(_from(store, open.queue["first_provisional"]), count)


def _from(store: Store, row: int) -> Iterator[int]:
    newer = store.state.open.links["newer"]
    while row != NO_ROW:
        yield row
        row = newer[row]
