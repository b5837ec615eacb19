"""A rule's kernels as pointers, so that the ledger is compiled once and not once for each rule.

They take tables and row numbers, which are far fewer words to pass than the arrays of a row.
"""

from typing import Any

from hedgerow.jit import pointer_to
from hedgerow.learning.rounds import Rounds, round_at
from hedgerow.rules.interface import Feedback, Pooled, Rule, Setup, States, state_at

_compiled: dict[Rule, tuple[Any, Any]] = {}


def rule_pointers(
    rule: Rule, setup: Setup, states: States, pooled: Pooled, rounds: Rounds
) -> tuple[Any, Any]:
    """`predict` and `update` for a `Learning`. The other arguments are only examples of types."""
    rule_predict, rule_update = rule.predict, rule.update

    def predict(
        setup: Setup, own: States, learner: int, pooled: Pooled, rounds: Rounds, row: int
    ) -> float:
        round = round_at(rounds, row)
        rule_predict(setup, state_at(own, learner), pooled, round)
        return 0.0  # Every pointer gives a float.

    def update(
        setup: Setup,
        own: States,
        learner: int,
        pooled: Pooled,
        rounds: Rounds,
        row: int,
        feedback: Feedback,
    ) -> float:
        round = round_at(rounds, row)
        rule_update(setup, state_at(own, learner), pooled, round, feedback)
        return 0.0

    if rule not in _compiled:
        examples = setup, states, 0, pooled, rounds, 0
        feedback = Feedback(setup.prior, 0.0, setup.prior, 0.0, 0.0, 0.0, False, False)
        _compiled[rule] = pointer_to(predict, *examples), pointer_to(update, *examples, feedback)
    return _compiled[rule]
