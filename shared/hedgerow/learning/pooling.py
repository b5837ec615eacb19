"""The tables of what a task's keys learn together: the rule's pooled states, and the intervals."""

from collections.abc import Sequence

import numpy as np

from hedgerow.learning import intervals
from hedgerow.learning.bins import BIN, PAGE, SLOT, Bins
from hedgerow.learning.intervals import Intervals
from hedgerow.rules.interface import BOUND, MOST_BINS, NO_BIN, Pooled, Rule, Shape, States, bins_for
from hedgerow.schema.arrays import Records, aligned_zeros, size_of
from hedgerow.storage.row_table import RowTable, enlarged


class PooledTables:
    """`tables` has them under their stored names."""

    def __init__(self, rule: Rule, coverage: float, width: int) -> None:
        self._rule, self._coverage = rule, coverage
        self.series_of_keys, self._known = np.zeros(0, np.int64), 0
        self._series = 1
        self.tables = {
            "pooled": _state_table(rule.of_task, width, 1),
            "bound": _state_table(Shape(BOUND, 1), width, 1),
            "series": _state_table(rule.of_series, width, 1),
            "bins": _state_table(rule.of_bin, width, PAGE, bins=np.zeros(PAGE, BIN)),
            "slots": RowTable({"slots": np.zeros(1, SLOT)}),
            "errors": RowTable({"errors": np.zeros(1, intervals.ERRORS)}),
            "sides": RowTable({"sides": intervals.first_sides(coverage)}),
        }

    def has_room_for(self, series_of_keys: Sequence[int]) -> bool:
        """Take note of the keys that are new, and say whether their series fit."""
        new = series_of_keys[self._known :]
        self._series = max(self._series, 1 + max(new, default=0))
        if len(series_of_keys) > len(self.series_of_keys):
            return False
        self.series_of_keys[self._known : self._known + len(new)] = new
        self._known += len(new)
        return self._series <= len(self.tables["series"])

    def reassign(self, keys: Sequence[int], series_of_keys: Sequence[int]) -> None:
        """Take note of keys that may have been freed and given out again."""
        for key in keys:
            if key < self._known:
                self.series_of_keys[key] = series_of_keys[key]
                self._series = max(self._series, 1 + series_of_keys[key])

    def reserve(self, series_of_keys: Sequence[int], keys: int, slots: int) -> None:
        tables = self.tables
        self.series_of_keys = enlarged(self.series_of_keys, (keys,))
        self.has_room_for(series_of_keys)
        for name, rows in {
            "series": self._series,
            "bins": PAGE * slots,
            "slots": slots,
            "errors": keys,
        }.items():
            tables[name].reserve(rows)

    def bind(self, slots: int) -> tuple[Pooled, Bins, Intervals]:
        tables, places = self.tables, np.full(bins_for(slots), NO_BIN)
        task, bound, series, of_bins = (
            _states(tables[name]) for name in ("pooled", "bound", "series", "bins")
        )
        bins, slot_table = tables["bins"].columns["bins"], tables["slots"]
        errors, sides = tables["errors"], tables["sides"]
        return (
            Pooled(
                task,
                bound,
                series,
                of_bins,
                np.zeros(1, np.int64),
                places,
                np.zeros((3, 2 + MOST_BINS)),
            ),
            Bins(slot_table.columns["slots"], slot_table.changed, bins, of_bins, places),
            Intervals(
                coverage=self._coverage,
                pace=intervals.pace_for(self._coverage),
                finds_outliers=self._rule.finds_outliers,
                errors=errors.columns["errors"],
                changed_errors=errors.changed,
                sides=sides.columns["sides"][0],
                changed_sides=sides.changed,
                bins=bins,
                places=places,
            ),
        )


def _state_table(shape: Shape, width: int, rows: int, **more: Records) -> RowTable:
    columns = {
        "shared": np.zeros((rows, size_of(shape.scalars))),
        "by_expert": aligned_zeros((rows, shape.rows, width)),
    }
    return RowTable(columns | more, {"by_expert": 1})


def _states(table: RowTable) -> States:
    columns = table.columns
    return States(
        columns["shared"], columns["by_expert"], np.zeros((len(table), 0, 0)), table.changed
    )
