"""Verdicts and notes, in words."""

from hedgerow.ledger import annotations
from hedgerow.ledger import batch as verdict
from hedgerow.schema import limits

_REASONS = {
    verdict.LATE: "the round had closed, or its outcome was known",
    verdict.UNMATCHED: "no prediction has this series and round",
    verdict.SAW_WILD_PREDICTION: "a prediction for this round was far out, and was set aside",
    verdict.SAW_WILD_OUTCOME: "this outcome was far from every prediction, and was not learnt from",
    verdict.CONFLICT: "the round already has a different outcome; set revise to replace it",
    verdict.NOTHING_TO_VOID: "the round has no outcome to withdraw",
    verdict.BAD_OUTCOME: f"an outcome must be a finite number within ±{limits.MAGNITUDE:g}",
    annotations.REPLACED: "the expert sent a newer prediction before the round closed",
    annotations.REVISED: "a revision took the place of the outcome",
    annotations.VOIDED: "the outcome was withdrawn",
}
_BAD_OUTCOMES = {
    "probabilities": "an outcome must be one of the classes, or from 0 to 1 if there are none",
    "actions": "the losses must include a finite number",
}


def reason_for(given: int, kind: str) -> str:
    """What a verdict or a note's code means, in a task of this kind."""
    by_kind = _BAD_OUTCOMES.get(kind)
    return by_kind if by_kind and given == verdict.BAD_OUTCOME else _REASONS[given]
