"""Checks a caller's arrays and packs them as blocks."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.schema.blocks import pack
from hedgerow.schema.events import check_name, key_text
from hedgerow.schema.ids import count_ids, join_ids
from hedgerow.schema.matrices import read_matrices
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table

_CHECKED_AT_ONCE = 8192  # Small enough to stay in the processor's cache.


def as_table(
    rounds: Iterable[object],
    experts: Iterable[object],
    predictions: ArrayLike,
    outcomes: ArrayLike | None,
    series: object,
    horizon: object,
    options: dict[str, Any],
    context: Any = None,
) -> Table:
    """Raises InputError for arrays that the worker would reject."""
    ids, names = _round_ids(rounds), _texts("an expert's name", experts)
    if outcomes is None and options["kind"] != "actions":
        outcomes = np.full(len(ids), np.nan)
    most = {"max_experts": max(1, len(names))}  # The task's own limit is the worker's to apply.
    given = read_matrices(predictions, outcomes, names, options | most, context)
    settings, values = given.settings, given.values
    if len(values) != len(ids):
        raise InputError(f"there are {len(ids)} rounds but {len(values)} rows of predictions")
    keys = _key_column("series", series, len(ids)), _key_column("horizon", horizon, len(ids))
    values = values if settings.labels else values[..., 0]
    return Table(
        names,
        ids,
        values,
        given.outcomes,
        *keys,
        kind=settings.kind,
        labels=settings.labels,
        context=given.context,
    )


def packed_blocks(table: Table) -> Iterator[bytes]:
    return (pack(block) for block, _ in in_blocks(table))


def content_id(payload: bytes) -> str:
    """A producer id made from the entry itself, so that it is applied once whoever sends it."""
    return blake2b(payload, digest_size=16).hexdigest()


def _key_column(what: str, keys: object, rows: int) -> list[str] | None:
    if keys is None:
        return None
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        return _texts(what, [keys], optional=True) * rows
    texts = _texts(what, keys, optional=True)
    if len(texts) != rows:
        raise InputError(f"there are {rows} rounds but {len(texts)} values of {what}")
    return texts


def _round_ids(rounds: Iterable[object]) -> list[str]:
    ids = _as_list(rounds)
    for start in range(0, len(ids), _CHECKED_AT_ONCE):
        some = ids[start : start + _CHECKED_AT_ONCE]
        try:
            text = join_ids(some)
        except TypeError:
            return _round_ids(_as_texts(ids))
        if count_ids(text) != len(some):
            _texts("round", some)  # One of them holds a NUL.
    return ids


def _texts(what: str, items: Iterable[object], *, optional: bool = False) -> list[str]:
    texts = _as_texts(_as_list(items))
    for text in set(texts):
        check_name(what, text, optional=optional)
    return texts


def _as_texts(items: list[Any]) -> list[str]:
    return list(map(str if set(map(type, items)) <= {int, str} else key_text, items))


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, np.ndarray) and items.dtype.kind != "M":  # Times would turn into integers.
        items = items.tolist()
    return items if isinstance(items, list) else list(items)
