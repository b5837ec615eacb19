"""The average of the experts who are awake, weighted by their priors."""

from hedgerow.jit import inlined, kernel
from hedgerow.jit.rowops import copy
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import Feedback, Round, Rule, Setup, State


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    copy(round.presence, round.weights)
    blend(round)
    return 0.0


@kernel
def learn_nothing(
    setup: Setup, own: State, pooled: State, round: Round, feedback: Feedback
) -> float:
    return 0.0


RULE = Rule(predict, learn_nothing)
