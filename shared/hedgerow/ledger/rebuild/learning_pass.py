"""One pass of a rebuild over some of a task's life.

Each round is forecast when it really was, and learnt when its first outcome really came.
"""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from hedgerow.jit import copy, entry
from hedgerow.learning.bandit import load_chances
from hedgerow.learning.roles import load_roles
from hedgerow.learning.rounds import load_predictions, round_at
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import issue, settle
from hedgerow.ledger.archive.life import IS_OPEN, IS_SETTLED, Settled, life
from hedgerow.ledger.archive.rows import arrays_of, experts_in, in_narrow_pieces
from hedgerow.ledger.history.records import NEVER
from hedgerow.ledger.rebuild.rescore import rescore
from hedgerow.ledger.rebuild.roster import Roster
from hedgerow.ledger.round_hash import identify
from hedgerow.ledger.round_time import times_of
from hedgerow.ledger.shadow_rounds import Shadows, new_shadow_table, shadows_in
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Flags, Floats, Ints, Records
from hedgerow.schema.ids import join_ids

_ROWS_AT_ONCE = 2**14
_NO_SLOT = -1

# What is done to a round. One that an earlier pass issued still needs its losses, if it has any.
_ISSUE, _ISSUED_BEFORE, _SETTLE = range(3)
_STEP = np.dtype(
    [(name, "<i8") for name in ("time", "action", "joined", "part", "row", "slot", "key")]
    + [("outcome", "<f8")]
)


class LearningPass:
    """From the position `since`. An earlier round that has no shadow is issued then."""

    def __init__(self, roster: Roster, store: Store, since: int) -> None:
        self._roster, self._store, self._since = roster, store, since
        self._tags = roster.shadows.columns["tags"].copy()  # Of the last pass.
        self._by_tag = np.argsort(self._tags)
        self._free, self._pending = np.zeros(0, np.int64), np.zeros(0, _STEP)
        self._waiting = [np.zeros((2, 0), np.int64)]  # Open rows, and their slots.
        self.settled = Settled()

    def run(self, *, last: bool, progress: Callable[[float], None]) -> Ints:
        """Returns the open rows that have shadows, which are then in that order."""
        roster, store = self._roster, self._store
        roster.fit(store.learners)
        leaving = self._last_positions()
        # Before the last pass, the newest could get a prediction and still seem of this time.
        waits = IS_OPEN & (pl.col("issued_position") < store.history.log["head"] + last)
        settles = IS_SETTLED & (pl.col("settled_position") >= self._since)
        for window in life(store, self._since, progress):
            for rows in in_narrow_pieces(window, _ROWS_AT_ONCE):
                self.settled = self.settled.adding(rows.filter(settles))
                until = max(int(rows["issued_position"][-1]), self._since)
                self._learn(rows.filter(settles | waits), until)
                rescore(roster, store, rows.filter(~IS_OPEN), self._since)
                leaving = self._release(leaving, until)
        self._learn(window.clear(), NEVER)
        symbols, known = roster.symbols, store.symbols
        roster.release(
            {name for name in symbols.experts if name not in known.columns},
            [name for name in symbols.series_numbers if name not in known.series_numbers],
        )
        rows, slots = np.concatenate(self._waiting, axis=1)
        kept, roster.shadows = roster.shadows.take(slots), new_shadow_table(roster.learners)
        roster.shadows.put(np.arange(len(slots)), kept)
        return np.asarray(rows)

    def _last_positions(self) -> pl.DataFrame:
        """When each expert and series that the task no longer has was last needed."""
        store, found = (
            self._store,
            [pl.DataFrame(schema={"name": pl.String, "at": pl.Int64, "is_expert": pl.Boolean})],
        )
        if store.counts["dropped_experts"] or store.counts["parked_series"]:
            for window in life(store, self._since):
                of_experts = window.select("position", name=pl.col("experts")).explode(
                    "name", empty_as_null=False
                )
                for is_expert, names, known in (
                    (
                        True,
                        of_experts.with_columns(pl.col("name").struct.field("name")),
                        store.symbols.columns,
                    ),
                    (False, window.select("position", name="series"), store.symbols.series_numbers),
                ):
                    last = names.group_by("name").agg(at=pl.col("position").max())
                    gone = np.array([name not in known for name in last["name"]], np.bool_)
                    found.append(last.filter(gone).with_columns(is_expert=is_expert))
        return pl.concat(found).group_by("name", "is_expert").agg(pl.col("at").max()).sort("at")

    def _release(self, leaving: pl.DataFrame, until: int) -> pl.DataFrame:
        gone = leaving.head(int(np.searchsorted(leaving["at"].to_numpy(), until)))
        experts, series = (gone.filter(is_expert=which)["name"] for which in (True, False))
        self._roster.release(set(experts), series.to_list())
        return leaving.slice(len(gone))

    def _learn(self, rows: pl.DataFrame, until: int) -> None:
        """Issue these rounds, and learn all that were settled before a position."""
        roster, symbols = self._roster, self._roster.symbols
        steps = self._steps(rows, until)
        newcomers, joining = self._newcomers(rows, steps)
        found = arrays_of(rows, self._store.symbols.names, [*symbols.experts, *newcomers])
        ids = rows["round"].to_list()
        context = np.column_stack([times_of(join_ids(ids), len(ids)), found.context])
        start, weights = 0, np.ascontiguousarray(found.split().weights)
        for stop in [*np.unique(joining).tolist(), len(steps)]:
            shadows, some = shadows_in(roster.shadows), steps[start:stop]
            _relearn(
                roster.learners.learning,
                shadows,
                some,
                found.predictions,
                context,
                found.roles,
                weights,
            )
            if stop < len(steps):
                symbols.add_experts(newcomers[at] for at in np.flatnonzero(joining == stop))
                roster.fit()
            start = stop
        self._free = np.append(self._free, steps["slot"][steps["action"] == _SETTLE])

    def _steps(self, rows: pl.DataFrame, until: int) -> Records:
        issues, issued = np.zeros(len(rows), _STEP), rows["issued_position"].to_numpy()
        issues["time"], issues["joined"] = np.maximum(issued, self._since), rows["experts_at_issue"]
        issues["key"], issues["row"] = self._roster.keys_of(rows), np.arange(len(rows))
        self._give_slots(rows, issues, issued < self._since)
        is_open = rows["row"].is_not_null().to_numpy()
        self._waiting.append(
            np.stack([rows["row"].drop_nulls().to_numpy(), issues["slot"][is_open]])
        )

        settlings, settled = issues[~is_open], rows.filter(~is_open)
        settlings["action"], settlings["time"] = _SETTLE, settled["settled_position"]
        settlings["joined"], settlings["part"] = settled["experts_at_outcome"], settled["part"]
        settlings["outcome"] = settled["outcome"]
        pending = np.concatenate([self._pending, settlings])
        self._pending = pending[pending["time"] >= until]
        steps = np.concatenate([issues, pending[pending["time"] < until]])
        order = steps["part"], steps["joined"], steps["action"] == _SETTLE, steps["time"]
        return steps[np.lexsort(order)]

    def _give_slots(self, rows: pl.DataFrame, issues: Records, old: Flags) -> None:
        """An earlier pass's shadow still stands, if its round has had no prediction since."""
        shadows, slots = self._roster.shadows, np.full(len(rows), _NO_SLOT)
        tagged = np.flatnonzero(old | rows["row"].is_not_null().to_numpy())
        named = rows[tagged].select(pl.concat_str("series", "horizon", separator="\0"), "round")
        tags = np.zeros(len(rows), np.int64)
        tags[tagged] = identify(*(column.to_list() for column in named))[0]
        if len(self._tags):
            found = self._by_tag[
                np.searchsorted(self._tags, tags, sorter=self._by_tag) % len(self._tags)
            ]
            slots = np.where(old & (self._tags[found] == tags), found, _NO_SLOT)
        issues["action"] = np.where(fresh := slots == _NO_SLOT, _ISSUE, _ISSUED_BEFORE)
        if (lacking := int(fresh.sum()) - len(self._free)) > 0:
            shadows.reserve((before := len(shadows)) + lacking)
            self._free = np.append(self._free, np.arange(before, len(shadows)))
        slots[fresh], self._free = np.split(self._free, [np.count_nonzero(fresh)])
        issues["slot"], shadows.columns["tags"][slots] = slots, tags

    def _newcomers(self, rows: pl.DataFrame, steps: Records) -> tuple[list[str], Ints]:
        """In order, each with the step before which it joins. Some rules depend on their count."""
        ours, known = self._roster.symbols.columns, self._store.symbols
        joined = np.maximum.accumulate(steps["joined"])
        absent = (
            (name, id)
            for name, id in zip(known.experts, known.ids, strict=True)
            if name not in ours
        )
        firsts = {name: int(joined.searchsorted(id, "right")) for name, id in absent}
        if new := [name for name in experts_in(rows) if name not in ours]:
            places = np.flatnonzero(steps["action"] != _SETTLE)
            named = (
                rows[steps["row"][places]]
                .select("experts", step=places)
                .explode("experts", empty_as_null=False)
            )
            first = named.group_by(pl.col("experts").struct.field("name")).agg(pl.col("step").min())
            first_steps = dict(first.rows())
            firsts |= {name: min(first_steps[name], firsts.get(name, len(steps))) for name in new}
        names = sorted(
            (name for name in firsts if firsts[name] < len(steps)), key=firsts.__getitem__
        )
        return names, np.array([firsts[name] for name in names], np.int64)


@entry
def _relearn(
    learning: Learning,
    shadows: Shadows,
    steps: Records,
    predictions: Floats,
    context: Floats,
    roles: Floats,
    weights: Floats,
) -> None:
    for index in range(len(steps)):
        step = steps[index]
        round = round_at(shadows.rounds, step.slot)
        if step.action == _SETTLE:
            if learning.setup.loss.given:
                copy(round.predictions[0], learning.revealed)
            issued_at = shadows.issued_learnt[step.slot]
            settle(learning, step.key, shadows.rounds, step.slot, step.outcome, 1, issued_at)
            continue
        if step.action == _ISSUE:
            load_predictions(predictions[step.row], round.predictions)
            copy(context[step.row], round.context)
            for action in range(len(round.weights) if learning.setup.loss.given else 0):
                if not math.isnan(round.predictions[0, action]):  # Only that it was available.
                    round.predictions[0, action] = 0.0
            load_roles(roles[step.row], weights[step.row], round, True)
            issue(learning, step.key, shadows.rounds, step.slot)
            shadows.issued_learnt[step.slot] = learning.totals.learnt
        if learning.setup.loss.given:  # The losses wait here.
            load_predictions(predictions[step.row], round.predictions)
        if learning.setup.loss.bandit:  # No other action's loss can be had, so the draw stands.
            load_chances(weights[step.row], round)
