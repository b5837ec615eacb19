"""Scores the forecasts that were issued under another loss, which a rebuild may bring."""

import math

from hedgerow.jit import entry, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics import scores, timeline
from hedgerow.learning.metrics.key_sums import KEY_SUMS
from hedgerow.learning.rounds import round_at
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import score_in_step
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.history.scan import scan
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Records


def rescore(scorer: Learners, store: Store, start: int, since: int) -> None:
    """`scorer` has the scores of the history from `start` to `since`. Add the rest."""
    scorer.keys.reserve(len(store.symbols.keys))  # It needs no learner for each.
    scorer.reserve((), store.symbols.experts)
    _advance(scorer.learning, int(store.learners.clock["step"]))
    for items in scan(store.state.history, since):
        _rescore(scorer.learning, store.state.history, items, start)


def take_key_sums(learners: Learners, source: Learners, keys: int) -> None:
    """Replace the sums of the first `keys`, and leave what those have learnt."""
    for name in KEY_SUMS.names or ():
        learners.learning.keys[name][:keys] = source.learning.keys[name][:keys]
    learners.keys.changed[:keys] = True
    learners.totals["scored_keys"] = source.totals["scored_keys"]


def take_scores(learners: Learners, scorer: Learners) -> None:
    """Replace the sums of losses. The timeline keeps the weights that were used."""
    _advance(learners.learning, int(learners.clock["step"]))
    for name, column in scorer.scores.columns.items():
        learners.scores.columns[name][...] = column
    ours, theirs = learners.learning.timeline, scorer.learning.timeline
    for name in ("rounds", "loss", "mean_loss"):
        ours.points[name] = theirs.points[name]
    ours.regrets[...] = theirs.regrets
    learners.scores.changed[:] = learners.timeline.changed[:] = True
    for name in ("rounds", "unscored"):
        learners.totals[name] = scorer.totals[name]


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
def _rescore(learning: Learning, history: History, items: Records, start: int) -> None:
    """Each version of a round replaces the scores of the one before, if that was scored."""
    for index in range(len(items)):
        record = items[index].record
        previous = log.previous_version(history, record)
        # A version that has been forgotten can no longer be taken back.
        if items[index].part == 0 and not start <= previous < history.log.tail:
            if previous >= start:
                _score_record(learning, history, previous - history.log.base, -1)
            _score_record(learning, history, record, 1)


@kernel
def _score_record(learning: Learning, history: History, record: int, sign: int) -> None:
    outcome, round = log.outcome_of(history, record), round_at(learning.spare, 0)
    for number in range(0 if math.isnan(outcome) else log.part_count(history, record)):
        part = log.part_at(history, record, number)
        log.read_part(history, record, part, round)
        score_in_step(learning, log.key_of(history, part), learning.spare, 0, outcome, sign)
