"""A rule built from others: EWA over two MLpols, one for the series and one pooled."""

from hedgerow.kernels import kernel, vector_kernel
from hedgerow.learning.vectors import decay
from hedgerow.rules import mlpol
from hedgerow.rules.interface import Round, Rule, State

# The memo holds the two members' forecasts; `shared` holds MLpol's number, then our lead.


@kernel
def member_round(round, member):
    forecast = round.memo[member : member + 1]
    return Round(round.predictions, round.awake, round.weights, forecast, round.memo)


@vector_kernel
def predict(settings, own, pooled, round):
    mlpol.predict(settings, own, pooled, member_round(round, 0))
    mlpol.predict(settings, pooled, pooled, member_round(round, 1))
    lead = own.shared[1]
    odds = decay(-abs(lead))
    share = (1.0 if lead >= 0 else odds) / (1.0 + odds)
    round.forecast[0] = share * round.memo[0] + (1 - share) * round.memo[1]
    return 0.0


@kernel
def teach(settings, state, round, lesson, member):
    forecast = round.memo[member]
    for expert in range(len(lesson.regrets)):
        regret = 2 * (forecast - lesson.outcome) * (forecast - round.predictions[0, expert])
        lesson.regrets[expert] = regret if round.awake[expert] else 0.0
    mlpol.update(settings, State(state.shared[:1], state.by_expert[:2]), state, round, lesson)


@vector_kernel
def update(settings, own, pooled, round, lesson):
    own.shared[1] += (round.memo[1] - lesson.outcome) ** 2 - (round.memo[0] - lesson.outcome) ** 2
    teach(settings, own, round, lesson, 0)
    teach(settings, pooled, round, lesson, 1)
    return 0.0


RULE = Rule(predict, update, shared=2, by_expert=2, memo=2, updates_pooled=True)
