"""Turns the rows of some sealed rounds back into what the kernels can copy."""

import numpy as np
import polars as pl

from hedgerow.ledger.archive.parquet import read_matches
from hedgerow.ledger.archive.rows import ROUND, arrays_of, experts_in, filled, identified
from hedgerow.ledger.archive.sealed import Matches
from hedgerow.ledger.history.records import ANNOTATION
from hedgerow.ledger.history.stretch import part_words
from hedgerow.ledger.round_time import MOMENT_WORDS
from hedgerow.ledger.state import FORGOTTEN, KEPT, Recalled
from hedgerow.ledger.store import Store
from hedgerow.ledger.symbols import KEY_SHIFT
from hedgerow.schema.arrays import Ints, Records


def fill_in(
    store: Store,
    matches: Matches,
    hashes: Ints,
    rounds: Records,
    series: list[str],
    ids: list[str],
    in_hand: int,
) -> Recalled:
    """There is an item of `rounds` for each hash, series and id. It has what was forgotten.

    The experts of the round in hand come back if they were dropped. Any other round with such an
    expert is left out, to be looked up in its turn: no result may depend on how far ahead this saw.
    """
    # Of a round that was learnt and forgotten, what is still held may be only a part.
    whole = (rounds["found"] != FORGOTTEN) | np.isnan(rounds["outcome"])
    wanted = pl.DataFrame({"series": series, "round": ids}).with_row_index("place").filter(whole)
    rows, notes = (
        identified(pl.concat(frames)).join(identified(wanted), ROUND).sort("place", "position")
        if frames
        else None
        for frames in read_matches(store.sealed, matches)
    )
    parts, markers, ready = *np.zeros((2, 0, 0), np.int64), np.ones(len(rounds), np.bool_)
    spellings = np.zeros(len(rounds), f"S{8 * MOMENT_WORDS}")
    if notes is not None:
        notes = notes.filter(pl.col("fingerprint") != ANNOTATION)
        rounds["first_marker"], rounds["markers"] = _spans(notes, len(rounds))
        markers = np.column_stack([filled(notes["fingerprint"]), filled(notes["recorded_at"])])
    if rows is not None:
        last = rows.unique("place", keep="last")
        places = last["place"].to_numpy()
        rounds["found"][places], rounds["outcome"][places] = KEPT, last["outcome"].to_numpy()
        rounds["time_ms"][places] = filled(last["recorded_at"])
        rows = rows.drop_nulls("horizon").unique(["place", "horizon"], keep="last")
        spellings[rows["place"].to_numpy()] = rows["round"].cast(pl.Binary).to_numpy()
        rows = _with_keys(store, rows.sort("place", "part"), in_hand)
        ready[rows["place"].to_numpy()[rows["key"].to_numpy() == 0]] = False
        rows = rows.filter(ready[rows["place"].to_numpy()])
        arrays = arrays_of(rows, store.symbols.names, store.symbols.experts)
        arrays.heads["key"] = rows["key"].to_numpy()
        rounds["first_part"], rounds["parts"] = _spans(rows, len(rounds))
        parts = part_words(arrays)
    words = spellings[ready].view(np.int64).reshape(-1, MOMENT_WORDS)
    return Recalled(hashes[ready], rounds[ready], parts, markers, words)


def _with_keys(store: Store, rows: pl.DataFrame, in_hand: int) -> pl.DataFrame:
    """A row's key is 0 if the task lacks that, or one of its experts."""
    own = rows.filter(pl.col("place") == in_hand)
    with store.changing_names() as symbols:
        symbols.add_experts(experts_in(own))
    store.add_keys(own.select("series", "horizon").rows())
    codes = symbols.codes
    named = zip(rows["series"].to_list(), rows["horizon"].to_list(), strict=True)
    keys = np.array(
        [codes[horizon].get(series, 0) >> KEY_SHIFT for series, horizon in named], np.int64
    )
    if dropped := [name for name in experts_in(rows) if name not in symbols.columns]:
        is_dropped = pl.element().struct.field("name").is_in(dropped)
        keys[rows["experts"].list.eval(is_dropped).list.any().to_numpy()] = 0
    return rows.with_columns(key=keys)


def _spans(rows: pl.DataFrame, places: int) -> tuple[Ints, Ints]:
    counts = np.bincount(rows["place"].to_numpy(), minlength=places)
    return np.cumsum(counts) - counts, counts
