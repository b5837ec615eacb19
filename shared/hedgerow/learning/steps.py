"""The steps of a round: issue a forecast, score it, learn from it."""

import math

from hedgerow.jit import across, copy, fill, inlined, kernel, sum_of
from hedgerow.learning import bandit, bins, intervals, roles
from hedgerow.learning.metrics.scores import SET_ASIDE, RoundSums, next_step
from hedgerow.learning.metrics.timeline import add_weights_used
from hedgerow.learning.recording import record_bound, record_losses, record_offer, record_presence
from hedgerow.learning.roles import PAUSED, PINNED, has_roles
from hedgerow.learning.rounds import Rounds, round_at
from hedgerow.learning.state import (
    BACKFILL,
    ONLY_SCORED,
    Learning,
    learner_of,
)
from hedgerow.learning.validation import usable
from hedgerow.rules.interface import OUTLIERS, Feedback, Predict, Round, Setup, Update, state_at
from hedgerow.rules.losses import (
    can_score,
    expert_losses,
    forecast_loss,
    make_probabilities,
    tangent_losses,
)
from hedgerow.schema.arrays import Floats


@inlined
def issue(learning: Learning, key: int, rounds: Rounds, row: int) -> None:
    """Fill in a round's weights, forecast and extras. With nobody awake the forecast is NaN.

    The round must have been given its roles.
    """
    issue_with(None, learning, key, rounds, row)


@kernel
def settle(
    learning: Learning,
    key: int,
    rounds: Rounds,
    row: int,
    outcome: float,
    sign: int,
    issued_at: int,
) -> None:
    """Score a round and learn from it.

    A `sign` of -1 takes the round back out of the scores, and 0 leaves them alone. `issued_at` is
    `totals.learnt` when the forecast was made, or ONLY_SCORED.
    """
    round = round_at(rounds, row)
    extras, presence, loss = round.extras, round.presence, learning.setup.loss
    if loss.bandit and sign > 0:
        bandit.reveal_drawn(round, outcome)
    elif loss.given and sign > 0:
        reveal(round, learning.revealed)
    count, learns = find_in_use(learning.setup, round), issued_at != ONLY_SCORED
    was_unscored = not learns and math.isnan(extras.step)
    sums = score(learning, round, 0 if was_unscored else count, outcome, learns)
    if not sums.rounds:
        learning.totals.unscored += sign
        extras.step = math.nan
        return

    theirs = learning.their_losses
    average = sum_of(theirs) / count
    if learns:
        learn_with(None, learning, key, rounds, row, sums, outcome, issued_at)
    if has_roles(round):
        count = _score_everyone(learning, round, outcome)
    if learns:
        taking_part = round.weights if loss.bandit else presence
        record_presence(learning, key, learning.scores.clock.step, taking_part, count)
        if loss.given:
            record_offer(learning, key, round)
    step = int(extras.step) if sign else SET_ASIDE
    if sign and loss.bandit:
        bandit.record_draw(learning, key, round, sign, outcome)
    elif sign:
        record_losses(learning, key, step, sign, sums, average, theirs, presence, count)
    if sign and learns:
        add_weights_used(learning.timeline, step, round.weights)
        record_bound(learning, step)


@inlined
def score_in_step(
    learning: Learning, key: int, rounds: Rounds, row: int, outcome: float, sign: int
) -> None:
    """Add a round to the scores, or take it back. One that was left out or unscored stays so."""
    settle(learning, key, rounds, row, outcome, sign, ONLY_SCORED)


@inlined
def score_revised(learning: Learning, key: int, rounds: Rounds, row: int, outcome: float) -> None:
    """Add a round with a new outcome, which is believed. If it had no step, it gets this one."""
    extras = rounds.extras[row]
    if not extras.step > SET_ASIDE:
        extras.step = max(1, learning.scores.clock.step)
    score_in_step(learning, key, rounds, row, outcome, 1)


@inlined
def find_awake(setup: Setup, round: Round) -> int:
    """Fill in the round's presence, and return how many experts are awake."""
    values, presence, prior, count = round.predictions[0], round.presence, setup.prior, 0.0
    for expert in across(presence):
        awake = 1.0 if usable(values[expert]) else 0.0
        presence[expert] = prior[expert] * awake
        count += awake
    return int(count)


@inlined
def find_in_use(setup: Setup, round: Round) -> int:
    """`find_awake`, of those who may have weight."""
    return roles.find_below(setup, round, PAUSED) if has_roles(round) else find_awake(setup, round)


@inlined
def issue_with(
    predict: Predict | None, learning: Learning, key: int, rounds: Rounds, row: int
) -> int:
    """`issue`, returning how many are awake. Without `predict` it calls the rule by its pointer."""
    setup, round, learner = learning.setup, round_at(rounds, row), learner_of(learning, key)
    extras = round.extras
    extras.correction = extras.outlying_outcome = extras.restarted = 0.0
    extras.lower = extras.upper = extras.step = math.nan
    count = find_in_use(setup, round)
    if not count:
        roles.clear_rule(round)
        fill(round.forecast, math.nan)
        return 0
    binned = _take_in_hand(learning, key, round, False)
    extras.lower, extras.upper = -math.inf, math.inf
    if has_roles(round) and roles.has_pinned(round):
        _predict_with_pins(learning, learner, rounds, row)
    elif predict is None:
        learning.predict(setup, learning.own, learner, learning.pooled, rounds, row)
    else:
        predict(setup, state_at(learning.own, learner), learning.pooled, round)
    if setup.loss.probabilities:
        make_probabilities(setup.loss, round.forecast)
    intervals.add_interval(learning.intervals, key, round, binned)
    return count


@kernel
def _predict_with_pins(learning: Learning, learner: int, rounds: Rounds, row: int) -> None:
    setup, round, pins = learning.setup, round_at(rounds, row), learning.costs
    copy(round.weights, pins)
    with_rule = roles.find_below(setup, round, PINNED) > 0
    if with_rule:
        learning.predict(setup, learning.own, learner, learning.pooled, rounds, row)
        if setup.loss.probabilities:
            make_probabilities(setup.loss, round.forecast)
    else:
        roles.clear_rule(round)
    roles.apply_pins(setup, round, pins, with_rule)
    roles.find_below(setup, round, PAUSED)


@inlined
def score(
    learning: Learning, round: Round, count: int, outcome: float, to_learn: bool
) -> RoundSums:
    """Write the experts' losses and costs. The sums are of no rounds if it cannot be scored."""
    loss, theirs, costs = learning.setup.loss, learning.their_losses, learning.costs
    if not (count and math.isfinite(round.forecast[0]) and can_score(loss, outcome)):
        return RoundSums(0, 0.0, 0.0, 0, 0, 0.0)
    of_mean = expert_losses(loss, round.predictions, round.presence, count, outcome, theirs)
    ours, tangent = forecast_loss(loss, round.forecast, outcome), to_learn and loss.gradient
    if tangent:
        tangent_losses(loss, round.predictions, round.presence, round.forecast, outcome, costs)
    failed = loss.custom and math.isnan(
        ours + of_mean + sum_of(theirs) + (sum_of(costs) if tangent else 0.0)
    )
    has_interval, covered = not math.isnan(round.extras.lower), _covers(round, outcome)
    forecast = round.forecast
    if len(forecast) > 1 and not loss.classes:  # The outermost quantiles are an interval.
        has_interval, covered = True, forecast[0] <= outcome <= forecast[len(forecast) - 1]
    bias = forecast[learning.middle if len(forecast) > 1 else 0] - outcome
    return RoundSums(int(not failed), ours, of_mean, int(has_interval), int(covered), bias)


@kernel
def _score_everyone(learning: Learning, round: Round, outcome: float) -> int:
    """Write the losses and presence of all who are awake, whatever their roles, and count them."""
    count, theirs = find_awake(learning.setup, round), learning.their_losses
    expert_losses(learning.setup.loss, round.predictions, round.presence, count, outcome, theirs)
    for expert in range(len(theirs)):
        if math.isnan(theirs[expert]):  # A user's function has failed.
            theirs[expert] = round.presence[expert] = 0.0
            count -= 1
    return count


@inlined
def learn_with(
    update: Update | None,
    learning: Learning,
    key: int,
    rounds: Rounds,
    row: int,
    sums: RoundSums,
    outcome: float,
    issued_at: int,
) -> None:
    """Learn from a round that has just been scored, and give it its step."""
    totals, round, backfill = learning.totals, round_at(rounds, row), issued_at == BACKFILL
    learner, binned = learner_of(learning, key), _take_in_hand(learning, key, round, not backfill)
    # A draw must be weighed by its true probability, pins and all.
    if has_roles(round) and roles.has_pinned(round) and not learning.setup.loss.bandit:
        _update_without_pins(learning, learner, rounds, row, outcome, issued_at)
    else:
        _update(update, learning, learner, rounds, row, sums, outcome, issued_at)
    outlying = learning.finds_outliers and _count_outliers(learning, round)
    if not backfill:
        step = next_step(learning.scores, learning.keys[key])
        round.extras.step = SET_ASIDE if outlying else step
        totals.corrections += 0.0 if outlying else round.extras.correction
        if learning.intervals.coverage and not outlying:
            lag = totals.learnt - issued_at
            intervals.learn(learning.intervals, key, round, outcome, lag, binned)
        learning.changed_keys[key] = True
    _count_update(learning, learner)


@inlined
def _update(
    update: Update | None,
    learning: Learning,
    learner: int,
    rounds: Rounds,
    row: int,
    sums: RoundSums,
    outcome: float,
    issued_at: int,
) -> None:
    setup, own, pooled, theirs = (
        learning.setup,
        learning.own,
        learning.pooled,
        learning.their_losses,
    )
    costs, own_cost = (learning.costs, 0.0) if setup.loss.gradient else (theirs, sums.loss)
    prompt, backfill = learning.learnt_at[learner] <= issued_at, issued_at == BACKFILL
    ours, of_mean = sums.loss, sums.mean_loss
    feedback = Feedback(costs, own_cost, theirs, ours, of_mean, outcome, prompt, backfill)
    if update is None:
        learning.update(setup, own, learner, pooled, rounds, row, feedback)
    else:
        update(setup, state_at(own, learner), pooled, round_at(rounds, row), feedback)


@kernel
def _update_without_pins(
    learning: Learning, learner: int, rounds: Rounds, row: int, outcome: float, issued_at: int
) -> None:
    """The rule learns from its own forecast, which it made of those who are active."""
    setup, round = learning.setup, round_at(rounds, row)
    roles.swap_own(round)
    if setup.loss.given:
        reveal(round, round.predictions[0])
    sums = score(learning, round, roles.find_below(setup, round, PINNED), outcome, True)
    if sums.rounds:
        _update(None, learning, learner, rounds, row, sums, outcome, issued_at)
    roles.swap_own(round)
    roles.find_below(setup, round, PAUSED)


@kernel
def reveal(round: Round, losses: Floats) -> None:
    """Give the available actions their losses, and make the expected loss the forecast."""
    values, total, expected = round.predictions[0], 0.0, 0.0
    for action in range(len(values)):
        if not math.isnan(values[action]):
            values[action] = losses[action] if usable(losses[action]) else math.inf
        if usable(values[action]):
            total += round.weights[action]
            expected += round.weights[action] * values[action]
    round.forecast[0] = expected / total


@inlined
def _covers(round: Round, outcome: float) -> bool:
    return (round.extras.lower <= outcome) & (outcome <= round.extras.upper)


@inlined
def _take_in_hand(learning: Learning, key: int, round: Round, learns: bool) -> bool:
    """Point the pooled states at the round's series and bins. Returns whether it has any bin."""
    learning.pooled.series_in_hand[0] = learning.series_of_keys[learner_of(learning, key)]
    return bins.may_have_any(learning.bins, round.context) and bins.find(
        learning.bins, round.context, learns
    )


@kernel
def _count_outliers(learning: Learning, round: Round) -> bool:
    """Returns whether the outcome is one. A wild prediction leaves its round an ordinary one."""
    flags, outcomes = round.expert_memo[OUTLIERS], int(round.extras.outlying_outcome)
    predictions = int(sum_of(flags))
    for expert in range(len(flags) if predictions else 0):
        learning.expert_counts.outliers[expert] += int(flags[expert])
    learning.totals.wild_predictions += predictions
    learning.totals.wild_outcomes += outcomes
    return outcomes > 0


@inlined
def _count_update(learning: Learning, learner: int) -> None:
    """Also marks the states to be saved."""
    totals = learning.totals
    totals.learnt += 1
    totals.learners += learning.learnt_at[learner] == 0
    learning.learnt_at[learner] = totals.learnt
    learning.own.changed[learner] = True
    pooled = learning.pooled
    pooled.bound.changed[0] |= learning.has_bound
    if pooled.task.scalars.size:
        pooled.task.changed[0] = pooled.series.changed[pooled.series_in_hand[0]] = True
