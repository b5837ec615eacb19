"""Rounds and notes as rows that name everything, and so mean the same at any age.

docs/archive.md describes each column. A row stands for a part that is new or has changed, or with a
null horizon for an outcome that had no forecast.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from hedgerow.learning.outputs import OUTLIER_WEIGHT
from hedgerow.learning.roles import ROLES
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.note_reading import read_notes
from hedgerow.ledger.history.stretch import NO_SERIES, Names, RoundArrays, Stretch, empty_rounds
from hedgerow.ledger.round_hash import identify_ids
from hedgerow.ledger.round_id import new_round_id, padded_ids
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.changes import Renamed
from hedgerow.schema.context import CATEGORY_UNIT
from hedgerow.schema.ids import join_ids
from hedgerow.schema.texts import Texts

FORECAST = "series", "horizon", "round"  # The columns that name one.
ROUND = "series", "id"  # Those of `identified`.
_TIME = pl.Datetime("ms", "UTC")
_NOTES: dict[str, Any] = {
    **dict.fromkeys(("series", "round", "kind", "note"), pl.String),
    "recorded_at": _TIME,
    **dict.fromkeys(("position", "fingerprint"), pl.Int64),
}
_SPARE_CELLS = 2**19
_ROLE = pl.Enum(ROLES)


def round_rows(stretch: Stretch, records: Ints, keys: Sequence[int] | None = None) -> pl.DataFrame:
    """The rows of these records, in order. With `keys`, only theirs."""
    records = records[stretch.words[records] & log.MARKER == 0]
    headers, names = stretch.headers(records), stretch.names
    parts = stretch.parts(headers)
    wanted = parts.heads["change"] != log.CARRIED
    parts = parts.some(wanted if keys is None else wanted & np.isin(parts.heads["key"], keys))
    frame = pl.concat(
        [
            _of_records(stretch, records[parts.owners]),
            _of_parts(stretch.arrays(headers, parts), names).with_columns(
                part=pl.Series(parts.numbers, dtype=pl.Int16)
            ),
        ],
        how="horizontal",
    )
    if keys is None and len(bare := records[headers.ends == headers.bodies]):
        frame = pl.concat([frame, _of_records(stretch, bare)], how="diagonal")
        frame = frame.sort("position", "part")
    first = pl.col(*FORECAST, "forecast", "lower", "upper", "correction", "outcome")
    return frame.select(first, ~first.meta.as_selector())


def note_rows(stretch: Stretch, records: Ints) -> pl.DataFrame:
    """The markers among these records. Those that are annotations have a note, as JSON."""
    records = records[stretch.words[records] & log.MARKER != 0]
    headers, fingerprints = stretch.headers(records), stretch.words[records + log.OUTCOME]
    found = iter(read_notes(stretch, records[fingerprints == log.ANNOTATION]))
    rows: list[tuple[str | None, ...]] = []
    for round, series, fingerprint in zip(
        stretch.ids(headers), headers.series.tolist(), fingerprints.tolist(), strict=True
    ):
        if fingerprint == log.ANNOTATION or series == NO_SERIES:
            note = next(found)
            rows.append((note.series, note.round, note.kind, msgspec.json.encode(note).decode()))
        else:
            rows.append((stretch.names.series[series], round, None, None))
    texts = list(zip(*rows, strict=True)) or [()] * 4
    return pl.DataFrame(
        [*texts, headers.times_ms, stretch.start + records, fingerprints], _NOTES, orient="col"
    )


def identified(rows: pl.DataFrame) -> pl.DataFrame:
    """With an `id` to join by, which is the same for each spelling of a round."""
    rounds = rows["round"]
    dated = rounds.filter(rounds.str.contains(r"^\d{4}-\d\d-\d\d[^\x00]{0,40}$")).unique()
    if dated.is_empty():
        return rows.with_columns(id=rounds)
    hashes = np.zeros(len(dated), np.int64)
    identify_ids(padded_ids(join_ids(Texts(dated))), new_round_id(), hashes, np.empty(len(dated)))
    return rows.with_columns(id=rounds.replace(dated, "\0" + pl.Series(hashes).cast(pl.String)))


def of_rounds(rows: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    """The rows that are about any of some series and rounds."""
    return (
        identified(rows).join(identified(wanted), ROUND, "semi", maintain_order="left").drop("id")
    )


def newest(rows: pl.DataFrame) -> pl.DataFrame:
    """Each forecast as it was last corrected."""
    rows = rows.filter(pl.col("horizon").is_not_null())
    if not rows["revision"].any():
        return rows
    return rows.sort("position", "part").unique(FORECAST, keep="last", maintain_order=True)


def renamed(rows: pl.DataFrame, renames: Sequence[Renamed]) -> pl.DataFrame:
    """With today's names."""
    for position, old, new in renames:
        if (rows["position"] < position).any():
            name = pl.field("name").replace(old, new)
            experts = pl.col("experts").list.eval(pl.element().struct.with_fields(name))
            rows = rows.with_columns(
                pl.when(pl.col("position") < position).then(experts).otherwise("experts")
            )
    return rows


def experts_in(rows: pl.DataFrame) -> list[str]:
    """In order of first appearance."""
    return _items(rows["experts"]).struct["name"].unique(maintain_order=True).to_list()


def in_narrow_pieces(rows: pl.DataFrame, most: int) -> Iterator[pl.DataFrame]:
    """At most this many rows at a time, and fewer if `arrays_of` would be mostly empty."""
    for piece in rows.iter_slices(most):
        given = piece["experts"].list.len().sum()
        if len(piece) * len(experts_in(piece)) <= 2 * given + _SPARE_CELLS:
            yield piece
        else:
            yield from in_narrow_pieces(piece, (len(piece) + 1) // 2)


def arrays_of(rows: pl.DataFrame, names: Names, experts: Sequence[str]) -> RoundArrays:
    """Rows that have forecasts, with columns for these experts. The heads have no keys."""
    components = max(1, len(names.labels))
    found = empty_rounds(len(rows), components, experts, len(names.context))
    lower, upper, correction, values, weights = found.split()
    for target, name in ((lower, "lower"), (upper, "upper"), (correction, "correction")):
        target[:] = rows[name].to_numpy()
    values[:] = numbers_of(rows["forecast"], components)

    owners, columns, given = _spread(rows["experts"], experts)
    found.predictions[owners, columns] = numbers_of(given["prediction"], components)
    wild = given["wild"].to_numpy()
    weights[owners, columns] = np.where(wild, OUTLIER_WEIGHT, given["weight"].to_numpy())
    found.roles[owners, columns] = given["role"].to_physical().to_numpy()
    if names.context:
        owners, columns, given = _spread(rows["context"], names.context)
        category = CATEGORY_UNIT * (given["category"].cast(pl.Float64).to_numpy() + 1)
        found.context[owners, columns] = np.fmax(given["number"].to_numpy(), category)

    heads = found.heads
    heads["change"], heads["step"] = log.CARRIED, rows["step"].to_numpy()
    heads["issued"] = rows["issued_position"].to_numpy()
    heads["settled"] = filled(rows["settled_position"], log.NEVER)
    for name in ("issued", "settled"):
        heads[f"{name}_ms"] = filled(rows[f"{name}_at"])
    for name in ("experts_at_issue", "experts_at_outcome"):
        heads[name] = rows[name].to_numpy()
    return found


def _of_records(stretch: Stretch, records: Ints) -> pl.DataFrame:
    headers = stretch.headers(records)
    used, places = np.unique(headers.series, return_inverse=True)
    return pl.DataFrame(
        {
            "series": _texts([stretch.names.series[each] for each in used.tolist()], places),
            "round": pl.Series(stretch.ids(headers), dtype=pl.String),
            "outcome": pl.Series(stretch.outcomes(records), nan_to_null=True),
            "recorded_at": _times(headers.times_ms),
            "position": stretch.start + records,
        }
    )


def _of_parts(rounds: RoundArrays, names: Names) -> pl.DataFrame:
    heads, (lower, upper, correction, values, weights) = rounds.heads, rounds.split()
    used, places = np.unique(heads["key"], return_inverse=True)
    labelled, count = names.kind in ("probabilities", "quantiles"), len(heads)

    rows, columns = np.nonzero(~np.isnan(rounds.predictions[:, :, 0]))
    wild = (weights := weights[rows, columns]) == OUTLIER_WEIGHT
    experts = {
        "name": _texts(names.experts, columns),
        "prediction": _values(rounds.predictions[rows, columns], labelled),
        "weight": _nulled(np.where(wild, 0.0, weights)),
        "wild": pl.Series(wild),
        "role": pl.Series(ROLES, dtype=_ROLE)[rounds.roles[rows, columns].astype(np.uint32)],
    }
    owners, slots = np.nonzero(~np.isnan(rounds.context))
    is_category = (stored := rounds.context[owners, slots]) >= CATEGORY_UNIT
    context = {
        "name": _texts(names.context, slots),
        "number": _nulled(stored, is_category),
        "category": _nulled(stored / CATEGORY_UNIT - 1, ~is_category).cast(pl.Int64),
    }
    frame = pl.DataFrame(
        {
            "horizon": _texts([names.keys[key][1] for key in used.tolist()], places),
            "forecast": _values(values, labelled),
            "lower": _nulled(lower),
            "upper": _nulled(upper),
            "correction": _nulled(correction),
            "experts": _lists(rows, count, experts),
            "context": _lists(owners, count, context),
            "issued_at": _times(heads["issued_ms"]),
            "settled_at": _times(heads["settled_ms"]),
            "revision": heads["change"] == log.CHANGED,
            "issued_position": heads["issued"].copy(),
            "settled_position": _null_for(heads["settled"], log.NEVER),
            "step": _nulled(heads["step"]),
            "experts_at_issue": heads["experts_at_issue"].copy(),
            "experts_at_outcome": heads["experts_at_outcome"].copy(),
        }
    )
    if not labelled:
        return frame
    return frame.with_columns(labels=pl.lit(list(names.labels), pl.List(pl.String)))


def _texts(texts: Sequence[str], places: Ints) -> pl.Series:
    return pl.Series(list(texts), dtype=pl.String)[places]


def _nulled(numbers: Floats, missing: Flags | bool = False) -> pl.Series:
    return pl.Series(np.where(missing, np.nan, numbers), nan_to_null=True)


def _times(milliseconds: Ints) -> pl.Series:
    """Zero is a time that is not known."""
    return _null_for(milliseconds, 0).cast(_TIME)


def _null_for(numbers: Ints, unknown: int) -> pl.Series:
    column, is_unknown = pl.Series(numbers.copy()), numbers == unknown
    return column.set(pl.Series(is_unknown), None) if is_unknown.any() else column


def filled(column: pl.Series, unknown: int = 0) -> Ints:
    """Whole numbers, or times in milliseconds."""
    numbers = column.cast(pl.Int64)
    return (numbers.fill_null(unknown) if numbers.has_nulls() else numbers).to_numpy()


def _values(values: Floats, labelled: bool) -> pl.Series:
    if labelled:
        return pl.Series(np.ascontiguousarray(values)).arr.to_list()
    return _nulled(values[:, 0])


def numbers_of(values: pl.Series, components: int) -> Floats:
    """A class that has joined since has no probability."""
    flat = (_items(values) if values.dtype == pl.List else values).to_numpy()
    if len(flat) == len(values) * components:
        return flat.reshape(-1, components)
    given = np.arange(components) < values.list.len().to_numpy()[:, np.newaxis]
    numbers = np.zeros(given.shape)
    numbers[given] = flat
    return np.where(given | np.isfinite(first := numbers[:, :1]), numbers, first)


def _lists(owners: Ints, count: int, fields: dict[str, pl.Series]) -> pl.Series:
    """For each of `count` rows, a list of the items that it owns."""
    items = pl.DataFrame(fields).to_struct("item")
    if not len(items):
        return items.implode().new_from_index(0, count)
    owned = pl.DataFrame([items, pl.Series("owner", owners)]).set_sorted("owner")
    lists = owned.group_by("owner", maintain_order=True).agg("item")
    if len(lists) == count:
        return lists["item"]
    places = np.full(count, len(lists))
    places[lists["owner"].to_numpy()] = np.arange(len(lists))
    return lists["item"].append(items.clear().implode())[places]


def _items(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def _spread(lists: pl.Series, names: Sequence[str]) -> tuple[Ints, Ints, pl.DataFrame]:
    """The row, the place among the names, and the fields of each item in some lists."""
    items = _items(lists).struct.unnest()
    owners = np.repeat(np.arange(len(lists)), lists.list.len().to_numpy())
    columns = items["name"].cast(pl.Enum(list(names))).to_physical().cast(pl.Int64)
    return owners, columns.to_numpy(), items
