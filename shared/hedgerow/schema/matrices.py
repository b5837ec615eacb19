"""Validates a caller's arrays of predictions and outcomes, and infers the settings they imply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Floats, as_floats, check_outcomes
from hedgerow.schema.context_columns import ContextColumns, read_columns, split_frame
from hedgerow.schema.events import key_text
from hedgerow.schema.labels import Labels
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts


class Matrices(NamedTuple):
    """Validated arrays, with settings that name the experts and any classes or levels."""

    settings: Settings
    values: Floats  # [rounds, experts, components]
    outcomes: Floats  # A class is its index among the classes.
    context: ContextColumns
    rounds: Sequence[str] | None  # Their ids, if they have any that may be times.


def read_matrices(
    predictions: ArrayLike,
    outcomes: ArrayLike | None,
    experts: Sequence[object] | None,
    options: dict[str, Any],
    context: Any = None,
) -> Matrices:
    """`context` has a column for each name, or lists those of a data frame of predictions."""
    predictions, context = split_frame(predictions, context)
    values = as_floats(predictions, "predictions", 2, 3)
    rounds, width = values.shape[:2]
    if experts is None:
        experts = list(getattr(predictions, "columns", range(width)))
    settings = make_settings(experts=experts, **options)
    if width != len(settings.experts) or not width:
        count = len(settings.experts)
        raise InputError(f"there are {width} columns of predictions and {count} experts")
    if values.ndim == 3 and settings.kind == "probabilities" and not settings.classes:
        classes = list(range(values.shape[2]))
        settings = make_settings(experts=experts, **options | {"classes": classes})
    _check_labels(settings, values)
    if settings.levels and tuple(_as_given(options["levels"])) != settings.levels:
        values = np.ascontiguousarray(values[..., np.argsort(_as_given(options["levels"]))])

    known = np.zeros(rounds) if outcomes is None else _outcomes(settings, outcomes)
    if (outcomes is None) != (settings.kind == "actions"):
        raise InputError("give outcomes, unless kind is actions: then give only the losses")
    if rounds != len(known):
        raise InputError(f"there are {rounds} rows of predictions but {len(known)} outcomes")
    values = values.reshape(rounds, width, max(1, len(settings.labels)))
    return Matrices(settings, values, known, read_columns(context, rounds), _rounds_of(predictions))


def as_table(given: Matrices) -> Table:
    """Rows with no ids are numbered from 0."""
    settings, values, outcomes, context, rounds = given
    return Table(
        list(settings.experts),
        rounds or Texts.counting(len(values)),
        values if settings.labels else values[..., 0],
        outcomes,
        kind=settings.kind,
        labels=settings.labels,
        context=context,
    )


def _rounds_of(predictions: Any) -> list[str] | None:
    """A pandas index that has a time or some text for each row, and none twice."""
    index: Any = getattr(predictions, "index", None)
    if not getattr(index, "is_unique", False) or index.dtype.kind not in "MO":
        return None
    if index.dtype.kind == "O":
        return list(map(key_text, index))
    return list(np.datetime_as_string(index.tz_localize(None).to_numpy()).tolist())


def _as_given(levels: Any) -> list[float]:
    return list(map(float, levels.split(",") if isinstance(levels, str) else levels))


def _check_labels(settings: Settings, values: Floats) -> None:
    if settings.kind == "quantiles" and not settings.levels:
        raise InputError("arrays of quantiles need their levels, as in levels=[0.1, 0.5, 0.9]")
    if values.ndim == 3 and not settings.labels:
        raise InputError("predictions with a third axis need classes= or levels=")
    if settings.labels and values.shape[2:] != (len(settings.labels),):
        raise InputError(
            f"predictions must have shape (rounds, experts, {len(settings.labels)}), with one"
            f" value for each class or level, not {values.shape}"
        )


def _outcomes(settings: Settings, outcomes: Any) -> Floats:
    if settings.classes:
        labels, given = Labels(settings), np.asarray(outcomes, object).ravel().tolist()
        places = {each: labels.outcome(each) for each in set(given) if each == each is not None}
        return np.array([places.get(each, np.nan) for each in given], np.float64)
    known = as_floats(outcomes, "outcomes", 1)
    check_outcomes(known)
    if settings.kind == "probabilities" and len(bad := np.flatnonzero((known < 0) | (known > 1))):
        raise InputError(f"outcome {bad[0]} is not between 0 and 1")
    return known
