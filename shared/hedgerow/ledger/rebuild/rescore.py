"""Scores the forecasts that were issued under another loss, which a rebuild may bring."""

import math

from hedgerow.jit.decorators import entry, kernel
from hedgerow.jit.structs import pinned
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics import scores, timeline
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import score
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.shadow_rounds import score_in_its_step
from hedgerow.ledger.store import Store


def rescore(scorer: Learners, store: Store, start: int, since: int) -> None:
    """`scorer` has the scores of the history from `start` to `since`. Add the rest."""
    scorer.reserve(0, store.names.experts)
    _advance(scorer.pinned, int(store.learners.clock["step"]))
    _rescore(scorer.pinned, pinned(store.history.history), start, since)


def take_scores(learners: Learners, scorer: Learners) -> None:
    """Replace the sums of losses. The timeline keeps the weights that were used."""
    _advance(learners.pinned, int(learners.clock["step"]))
    for name, column in scorer.scores.columns.items():
        learners.scores.columns[name][...] = column
    ours, theirs = learners.timeline.columns, scorer.timeline.columns
    ours["sums"][:, : timeline.WEIGHED] = theirs["sums"][:, : timeline.WEIGHED]
    ours["regrets"][...] = theirs["regrets"]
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
            scores._merge_periods(learning.scores)
        timeline.point_of(learning.timeline, step)


@entry
def _rescore(learning: Learning, history: History, start: int, since: int) -> None:
    base = history.log.base
    record = since - base
    while record < history.log.head - base:
        if not log.is_mark(history, record):
            previous = log.previous_version(history, record)
            if previous < start:
                _score_record(learning, history, record, True)
            elif previous >= history.log.tail:  # Or else it can no longer be taken back.
                _score_record(learning, history, previous - base, False)
                _score_record(learning, history, record, True)
        record = log.end_of(history, record)


@kernel
def _score_record(learning: Learning, history: History, record: int, adding: bool) -> None:
    outcome, round = log.outcome_of(history, record), learning.spare
    for number in range(0 if math.isnan(outcome) else log.part_count(history, record)):
        log.read_part(history, record, log.part_at(history, record, number), round)
        if adding:
            score_in_its_step(learning, round, outcome)
        else:
            score(learning, round, outcome, -1)
