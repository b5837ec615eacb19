"""Checks a caller's arrays and packs them as blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow import limits
from hedgerow.arrays import as_floats, check_outcomes
from hedgerow.blocks import pack
from hedgerow.errors import InputError
from hedgerow.events import check_name, key_text
from hedgerow.order import Table, in_blocks


def as_table(
    rounds: Iterable[object],
    experts: Iterable[object],
    predictions: ArrayLike,
    outcomes: ArrayLike | None,
    series: object,
    horizon: object,
) -> Table:
    """Raises InputError for arrays that the worker would reject."""
    ids, names = _texts("round", rounds), _texts("an expert's name", experts)
    values = as_floats(predictions, "predictions", 2)
    known = np.full(len(ids), np.nan) if outcomes is None else as_floats(outcomes, "outcomes", 1)
    if values.shape != (len(ids), len(names)) or len(known) != len(ids):
        raise InputError(
            f"{len(ids)} rounds and {len(names)} experts do not fit predictions of shape"
            f" {values.shape} and {len(known)} outcomes"
        )
    if len(set(names)) < len(names):
        raise InputError("experts names the same expert twice")
    check_outcomes(known)
    keys = _key_column("series", series, len(ids)), _key_column("horizon", horizon, len(ids))
    return Table(names, ids, values, known, *keys)


def packed_blocks(table: Table) -> Iterator[bytes]:
    return (pack(block) for block, _ in in_blocks(table))


def _key_column(what: str, keys: object, rows: int) -> list[str] | None:
    if keys is None:
        return None
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        return _texts(what, [keys], optional=True) * rows
    texts = _texts(what, keys, optional=True)
    if len(texts) != rows:
        raise InputError(f"there are {rows} rounds but {len(texts)} values of {what}")
    return texts


def _texts(what: str, items: Any, *, optional: bool = False) -> list[str]:
    if isinstance(items, np.ndarray) and items.dtype.kind != "M":  # Times would turn into integers.
        items = items.tolist()
    texts = list(items)
    try:
        joined = "".join(texts)
    except TypeError:
        texts = list(map(str if set(map(type, texts)) == {int} else key_text, texts))
        joined = "".join(texts)
    too_long = max(map(len, texts), default=0) > limits.NAME_CHARACTERS
    if too_long or "\0" in joined or not (optional or all(texts)):
        for text in texts:
            check_name(what, text, optional=optional)
    return texts
