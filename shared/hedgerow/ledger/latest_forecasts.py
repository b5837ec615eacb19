"""Reads a series' latest forecasts, from where `latest` says that they are."""

from collections.abc import Iterator, Mapping

import numpy as np

from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.latest import at_position, at_row
from hedgerow.ledger.open_rounds import CLOSED
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.reading import open_stretch
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints
from hedgerow.schema.forecasts import Forecast


def latest_forecasts(store: Store, series: str) -> list[Forecast]:
    """One for each horizon, in the order that the task met those. The store must be drained."""
    places, recent, found = _places(store, series), store.recent, []
    if rows := [at_row(place) for place in places.values() if place < 0]:  # It is its own reverse.
        waiting = open_stretch(store, np.array(rows))
        found = [forecast for _, forecast in _read(store, waiting, waiting.records)]
        for forecast, state in zip(found, store.state.open.rows["state"][rows], strict=True):
            forecast.final = bool(state == CLOSED)
    positions = np.unique([place - at_position(0) for place in places.values() if place > 0])
    filed: list[tuple[int, Forecast]] = []
    if len(new := positions[positions >= recent.start]):
        filed += _read(store, recent, new - recent.start)
    if len(old := positions[positions < recent.start]):
        filed += _read_sealed(store, old)
    found += (one for position, one in filed if places.get(one.horizon) == at_position(position))
    return sorted(found, key=lambda one: store.symbols.horizons[one.horizon])


def _places(store: Store, series: str) -> Mapping[str, int]:
    """By horizon."""
    symbols, table = store.symbols, store.learners.keys
    if series in symbols.series_numbers:
        keys = {horizon: symbols.key_of(series, horizon) for horizon in symbols.horizons}
        latest = table.columns["lanes"]["latest"]
    else:
        lots = (store.parked.lot(number) for number, _ in store.parked.find([series]))
        if not (lot := next((lot for lot in lots if series in lot.series), None)):
            return {}
        keys = {horizon: at for at, (name, horizon) in enumerate(lot.keys) if name == series}
        latest = table.unpack(lot.of_keys["lanes"])[1]["lanes"]["latest"]
    return {horizon: int(latest[key]) for horizon, key in keys.items()}


def _read(store: Store, stretch: Stretch, records: Ints) -> Iterator[tuple[int, Forecast]]:
    """Each with its record's position."""
    parts = stretch.parts(headers := stretch.headers(records))
    ids, keys = (
        stretch.ids(headers),
        [stretch.names.keys[key] for key in parts.heads["key"].tolist()],
    )
    outputs, rounds = stretch.arrays(headers, parts).outputs, [ids[at] for at in parts.owners]
    forecasts = as_forecasts(store.learners, outputs, rounds, keys, final=True)
    return zip((stretch.start + records[parts.owners]).tolist(), forecasts, strict=True)


def _read_sealed(store: Store, positions: Ints) -> Iterator[tuple[int, Forecast]]:
    import polars as pl

    from hedgerow.ledger.archive.manifest import ROUNDS
    from hedgerow.ledger.archive.parquet import read_file, read_stretch
    from hedgerow.ledger.archive.past_forecasts import forecasts_in

    sealed, frames = store.sealed, []
    for file in sealed.files:
        if own := [at for at in positions.tolist() if file.start <= at < file.stop]:
            between = pl.col("position").is_between(own[0], own[-1])  # This skips row groups.
            frames.append(read_file(sealed, file, ROUNDS, between & pl.col("position").is_in(own)))
    for piece in sealed.pieces:
        if len(some := positions[(piece.span.start <= positions) & (positions < piece.span.stop)]):
            frames.append(read_stretch(sealed, piece.stretch, some - piece.span.start))
    for rows in frames:
        yield from zip(rows["position"], forecasts_in(store, rows), strict=True)
