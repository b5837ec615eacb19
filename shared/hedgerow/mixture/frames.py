"""Runs a data frame or a file through a Mixture's ledger."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.statuses import LATE, UNMATCHED
from hedgerow.ledger.table_run import run_table
from hedgerow.schema.phrases import counted
from hedgerow.schema.summary import named_horizons
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts
from hedgerow.tables import Known, ReadOptions, dataframes, options_for_task
from hedgerow.tables.dataframes import TableFrame
from hedgerow.tables.inputs import read_input
from hedgerow.tables.output import output_frame
from hedgerow.tables.reshape.spellings import check_new_names


def read(
    ledger: Ledger, given: Any, how: ReadOptions, context: Any, *, has_kind: bool
) -> TableFrame:
    """As the ledger's earlier tables were: with its labels, its horizons and its context."""
    symbols = ledger.store.symbols
    known = Known(list(symbols.experts), named_horizons(symbols.horizons))
    options: Mapping[str, Any] = {"known": known}
    if has_kind:
        options = options_for_task(ledger.store.settings, symbols.labels.shown, known)
    dataframes.refuse_other_frames(given)
    if dataframes.is_frame(given):
        may_be_outcomes = known.experts and not how.of_predictions
        if may_be_outcomes and not dataframes.has_experts(given, known.experts, how):
            how = how.for_outcomes()
        elif context is None:
            context = [name for name in symbols.context if name in list(given.columns)]
    found = read_input(given, None, options, how, context)
    if series := found.source.table.series:
        names = Texts.of(series).unique().to_list()
        check_new_names(found.source.origins[0].name, "series", names, symbols.series_numbers)
    return found


def forecast(ledger: Ledger, given: TableFrame, *, weights: bool) -> Any:
    """A frame of the input's keys and the forecasts."""
    table, before = given.source.table, int(ledger.store.statuses[LATE])
    issued = run_table(ledger, table, weights=weights)
    if late := ledger.store.statuses[LATE] - before:
        warnings.warn(
            f"{counted(late, 'row')} came too late to count: a round keeps its first forecast,"
            " and gets none once it has its outcome",
            stacklevel=4,
        )
    return output_frame(given.keys, table.kind, None, issued)


def learn(ledger: Ledger, table: Table, *, revise: bool) -> None:
    before = int(ledger.store.statuses[UNMATCHED])
    known = np.count_nonzero(~np.isnan(table.outcomes))
    run_table(ledger, replace(table, revises=revise))
    if known and ledger.store.statuses[UNMATCHED] - before == known:
        series = f" of series {table.series[0]!r}" if table.series else ""
        warnings.warn(
            f"no outcome is for a round with a forecast; the first is {table.rounds[0]!r}{series}",
            stacklevel=4,
        )
