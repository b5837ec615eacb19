"""Gives the rounds that are waiting a probability of zero for classes that have just joined."""

import numpy as np

from hedgerow.jit import entry
from hedgerow.learning.learners import Learners
from hedgerow.learning.rounds import Rounds, rounds_in
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import issue
from hedgerow.schema.arrays import Ints
from hedgerow.storage.row_table import RowTable


def add_components(learners: Learners, table: RowTable) -> None:
    """What was not a number stays so."""
    before = table.columns["forecast"].shape[1]
    for name in ("predictions", "forecast"):
        table.widen(learners.components, name)
        first = table.columns[name][:, :1]
        table.columns[name][:, before:] = np.where(np.isfinite(first), 0.0, first)
    learners.fit_rounds(table)


def renew_memos(learners: Learners, table: RowTable, rows: Ints, keys: Ints) -> None:
    """A memo's layout follows the classes, so today's stands in for it. The forecasts stay."""
    issued = {name: one[rows] for name, one in table.columns.items() if name != "memo"}
    _issue_again(learners.learning, rounds_in(table), rows.astype(np.int64), keys.astype(np.int64))
    for name, values in issued.items():
        table.columns[name][rows] = values
    table.changed[rows] = True


@entry
def _issue_again(learning: Learning, rounds: Rounds, rows: Ints, keys: Ints) -> None:
    for index in range(len(rows)):
        issue(learning, keys[index], rounds, rows[index])
