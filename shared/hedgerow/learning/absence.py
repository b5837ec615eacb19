"""Which experts are taking no part now, and why."""

from collections.abc import Iterable

from hedgerow.learning.learners import Learners
from hedgerow.learning.state import TOO_LATE, UNUSABLE
from hedgerow.schema.summary import FEWEST_MISSED, Absence, ExpertSummary, allowed_misses

_CAUSES: dict[int, Absence] = {TOO_LATE: "late", UNUSABLE: "unusable"}


def mark_absences(learners: Learners, records: Iterable[ExpertSummary]) -> None:
    """The cause is what the expert has been sending lately, whatever it once did."""
    step, counts = int(learners.clock["step"]), learners.learning.expert_counts
    latest = None
    for column, record in enumerate(records):
        if record.missed < FEWEST_MISSED:
            continue
        latest = latest or int(counts.heard_step.max())
        heard, was_heard = int(counts.heard_step[column]), bool(counts.last_turn[column])
        record.silent_steps = min(record.missed, step - heard)
        allowed = allowed_misses(record.coverage * step / max(1, step - record.missed))
        if record.missed < allowed:
            continue
        cause = _CAUSES.get(int(counts.last_answer[column]))
        is_new = was_heard and not record.rounds
        if is_new and not (cause and getattr(record, cause) >= FEWEST_MISSED):
            continue
        # One who is sending again is only waiting for its outcomes.
        is_sending = was_heard and heard >= step - record.missed and latest - heard < allowed
        record.absence = cause if is_sending else "silent"
