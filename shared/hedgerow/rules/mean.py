"""The average of the experts who are awake, weighted by their priors."""

from hedgerow.jit import copy, inlined, kernel
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    copy(round.presence, round.weights)
    blend(round)


@kernel
def learn_nothing(
    setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback
) -> None:
    pass


RULE = Rule(predict, learn_nothing)
