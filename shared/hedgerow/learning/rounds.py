"""Tables of rounds that have been forecast. The open rounds are one; a rebuild keeps another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Struct, expanded, fill, kernel, unsigned
from hedgerow.rules.interface import EXTRAS, Round, Rule
from hedgerow.schema.arrays import Flags, Floats, Records, aligned_zeros, as_records, size_of
from hedgerow.schema.context import FIRST_NAMED
from hedgerow.storage.row_table import RowTable


class Rounds(Struct):
    """A `Round` for each row. They share `presence`, which each step works out afresh."""

    predictions: Floats
    presence: Floats
    context: Floats
    weights: Floats
    forecast: Floats
    extras: Records
    memo: Floats
    expert_memo: Floats
    control: Floats
    own_forecast: Floats


def round_columns(
    rule: Rule, components: int, width: int, rows: int, context_size: int = FIRST_NAMED
) -> dict[str, NDArray[Any]]:
    """Columns for a `RowTable`, under their stored names."""
    shapes = {
        "predictions": (components, width),
        "weights": (width,),
        "forecast": (components,),
        "notes": (size_of(EXTRAS),),
        "memo": (rule.memo_size(components, context_size),),
        "marks": (rule.expert_memo, width),
        "control": (0, width),
        "own_forecast": (0,),
    }
    columns = {name: aligned_zeros((rows, *shape)) for name, shape in shapes.items()}
    return columns | {"context": np.full((rows, context_size), np.nan)}


def round_table(
    columns: dict[str, NDArray[Any]], vacant: Callable[[Any], Flags] | None = None
) -> RowTable:
    """A table that has `round_columns` among its columns."""
    by_expert = dict.fromkeys(("predictions", "weights", "marks", "control"), 1)
    return RowTable(columns, by_expert, {"context": np.nan}, vacant)


def rounds_in(table: RowTable) -> Rounds:
    columns = table.columns
    return Rounds(
        predictions=columns["predictions"],
        presence=aligned_zeros(columns["weights"].shape[1:]),
        context=columns["context"],
        weights=columns["weights"],
        forecast=columns["forecast"],
        extras=as_records(columns["notes"], EXTRAS),
        memo=columns["memo"],
        expert_memo=columns["marks"],
        control=columns["control"],
        own_forecast=columns["own_forecast"],
    )


@expanded
def round_at(rounds: Rounds, row: int) -> Round:
    row = unsigned(row)
    return Round(
        rounds.predictions[row],
        rounds.presence,
        rounds.context[row],
        rounds.weights[row],
        rounds.forecast[row],
        rounds.extras[row],
        rounds.memo[row],
        rounds.expert_memo[row],
        rounds.control[row],
        rounds.own_forecast[row],
    )


@kernel
def clear_predictions(predictions: Floats) -> None:
    for component in range(len(predictions)):
        fill(predictions[component], np.nan)


@kernel
def load_predictions(given: Floats, predictions: Floats) -> None:
    """From [experts, components], which may have more or fewer experts."""
    for component in range(len(predictions)):
        for expert in range(predictions.shape[1]):
            value = given[expert, component] if expert < len(given) else np.nan
            predictions[component, expert] = value
