"""Scores the forecasts that were issued under another loss, which a rebuild may bring."""

import numpy as np
import polars as pl

from hedgerow.jit import copy, entry
from hedgerow.learning.bandit import load_chances
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics import scores, timeline
from hedgerow.learning.metrics.key_sums import KEY_SUMS
from hedgerow.learning.outputs import read_forecast
from hedgerow.learning.roles import load_roles
from hedgerow.learning.rounds import load_predictions, round_at
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import score_in_step
from hedgerow.ledger.archive.life import versions_of
from hedgerow.ledger.archive.rows import FORECAST, arrays_of, experts_in, newest
from hedgerow.ledger.rebuild.roster import Roster
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats, Records


def rescore(roster: Roster, store: Store, rows: pl.DataFrame, since: int) -> None:
    """Add rows that were written from `since` on, in place of what they were before it."""
    if not roster.scorer:
        return
    _advance(roster.scorer.learning, int(store.learners.clock["step"]))
    if since and len(changed := rows.filter(pl.col("settled_position") < since)):
        earlier = newest(versions_of(store, changed).filter(pl.col("position") < since))
        _score(roster, roster.scorer, store, earlier.join(changed, FORECAST, "semi"), -1)
    _score(roster, roster.scorer, store, rows, 1)


def take_key_sums(learners: Learners, roster: Roster, scorer: Learners, store: Store) -> None:
    """Replace the sums of the task's keys, and leave what those have learnt."""
    (ours, theirs), keys = roster.key_pairs(store), learners.learning.keys
    for name in KEY_SUMS.names or ():
        keys[name] = 0.0
        keys[name][theirs] = scorer.learning.keys[name][ours]
    learners.keys.changed[: len(store.symbols.keys)] = True
    learners.totals["scored_keys"] = scorer.totals["scored_keys"]


def take_scores(learners: Learners, roster: Roster, scorer: Learners, store: Store) -> None:
    """Replace the sums of losses. The timeline keeps the weights that were used."""
    for each in (learners, scorer):
        _advance(each.learning, int(learners.clock["step"]))
    scores.split_shared(scorer.scores, len(scorer.experts))  # The task may have other experts.
    ids, periods, points = (
        roster.ids_in(store),
        *(np.arange(len(t)) for t in (scorer.scores, scorer.timeline)),
    )
    learners.scores.put(periods, scorer.scores.columns, ids)
    learners.timeline.put(points, {"regrets": scorer.timeline.columns["regrets"]}, ids)
    for name in ("rounds", "loss", "mean_loss", "bound", "learnt_regret"):
        learners.learning.timeline.points[name] = scorer.learning.timeline.points[name]
    learners.scores.changed[:] = learners.timeline.changed[:] = True
    for name in ("rounds", "unscored"):
        learners.totals[name] = scorer.totals[name]


def _score(roster: Roster, scorer: Learners, store: Store, rows: pl.DataFrame, sign: int) -> None:
    rows = rows.drop_nulls("outcome").sort("position", "part")
    keys, joined = roster.keys_of(rows), roster.symbols.joined
    roster.symbols.add_experts(experts_in(rows))
    if roster.symbols.joined > joined:
        roster.fit()
    found = arrays_of(rows, store.symbols.names, roster.symbols.experts)
    found.heads["key"], outcomes = keys, rows["outcome"].to_numpy().copy()
    _score_rows(
        scorer.learning, found.heads, found.outputs, found.predictions, found.roles, outcomes, sign
    )


@entry
def _advance(learning: Learning, step: int) -> None:
    """Merge periods and points as reaching this step would have."""
    clock = learning.scores.clock
    clock.step = step
    if step:
        while (step - 1) >> clock.merges >= scores.PERIODS:
            scores.merge_periods(learning.scores)
        timeline.point_of(learning.timeline, step)


@entry
def _score_rows(
    learning: Learning,
    heads: Records,
    outputs: Floats,
    predictions: Floats,
    roles: Floats,
    outcomes: Floats,
    sign: int,
) -> None:
    round = round_at(learning.spare, 0)
    for row in range(len(heads)):
        read_forecast(outputs[row], round)
        load_predictions(predictions[row], round.predictions)
        round.extras.step = heads[row].step
        weights = outputs[row, outputs.shape[1] - predictions.shape[1] :]
        load_roles(roles[row], weights, round, False)
        if learning.setup.loss.given:
            copy(round.predictions[0], learning.revealed)
            load_chances(weights, round)
        score_in_step(
            learning, int(np.int64(heads[row].key)), learning.spare, 0, outcomes[row], sign
        )
