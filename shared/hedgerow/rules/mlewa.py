"""MLewa: exponential weights, with each expert's rate from its own summed squared regret."""

import math

from hedgerow.jit import across, inlined, named_rows
from hedgerow.rules import mlpol
from hedgerow.rules.blending import blend, exponential_weights, log_experts
from hedgerow.rules.interface import Pooled, Round, Setup, State


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    (regret, squares), scores = named_rows(mlpol.Rows, own.rows), setup.scratch[0]
    for expert in across(scores):
        score = regret[expert] / math.sqrt(squares[expert])
        scores[expert] = score if squares[expert] > 0.0 else 0.0
    exponential_weights(math.sqrt(log_experts(setup)), scores, round.presence, round.weights)
    blend(round)


RULE = mlpol.RULE._replace(predict=predict, scratch=1)
