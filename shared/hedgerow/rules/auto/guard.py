"""The last stage, which gives `auto` its regret bound: regret matching, after an allowance.

The rivals are the trusted experts and the plain mean. Until one of them leads by more than chance
allows, the forecast is left as it is. Then it shares the weight with them, by their leads.

`scatter` is the root of the summed squares of each round's largest regret. `squares` and `drift`
are in units of its square, since a loss squared may be too small for a float. Together they are at
least the sum of the rivals' squared leads. docs/rules.md has the argument.
"""

import math

from hedgerow.jit import across, inlined, kernel, larger, sum_of
from hedgerow.rules.auto.state import TINY, Auto, part_of, within
from hedgerow.rules.blending import highest, lowest
from hedgerow.rules.interface import Feedback, Pooled, Round, bound_of
from hedgerow.rules.losses import Loss, loss_of, make_probabilities
from hedgerow.schema.arrays import Record

_ALLOWANCE = 3.0  # Scatters.
_LARGEST = 1e100  # Of a regret in scatters, so that it can be squared.


@inlined
def apply(loss: Loss, auto: Auto, round: Round) -> None:
    series, auto.memo.guarded = auto.series, 0.0
    allowance = _ALLOWANCE * series.scatter
    if max(highest(auto.series_rows.regret, auto.trusted), series.over_mean) > allowance:
        _follow(loss, auto, round, allowance)


@kernel
def _follow(loss: Loss, auto: Auto, round: Round, allowance: float) -> None:
    series, shares, extras, awake = auto.series, auto.scratch.work, round.extras, 0
    for expert in range(len(shares)):
        awake += round.presence[expert] > 0.0
    of_mean = max(series.over_mean - allowance, 0.0) if _has_mean(auto) else 0.0
    for expert in range(len(shares)):
        lead = max(auto.series_rows.regret[expert] - allowance, 0.0)
        shares[expert] = lead + of_mean / awake if auto.trusted[expert] > 0.0 else 0.0
    if not sum_of(shares):
        return
    total = _own_lead(series) + sum_of(shares)
    kept, auto.memo.guarded = _own_lead(series) / total, 1.0
    for expert in range(len(shares)):
        shares[expert] /= total
        round.weights[expert] = kept * round.weights[expert] + shares[expert]
    if loss.probabilities:
        make_probabilities(loss, round.forecast)
    for component in range(auto.components):
        part_of(auto, component).unguarded = round.forecast[component]
        value = kept * round.forecast[component]
        for expert in range(len(shares)):
            if shares[expert]:
                value += shares[expert] * round.predictions[component, expert]
        round.forecast[component] = bounded = min(max(value, extras.lower), extras.upper)
        if auto.components == 1:
            extras.correction = kept * extras.correction + (bounded - value)


@inlined
def learn(loss: Loss, auto: Auto, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    series, regret, (terms, learnt) = auto.series, auto.series_rows.regret, bound_of(pooled)
    ours, whole = feedback.own_loss, not feedback.backfill
    to_mean = ours - feedback.mean_loss if whole and _has_mean(auto) else 0.0
    to_own = _regret_to_own(loss, auto, feedback) if whole and auto.memo.guarded else 0.0
    _count(series, terms, -1.0)

    before, own_lead = series.scatter, _own_lead(series)
    largest = max(ours - lowest(feedback.losses, auto.trusted), to_mean, to_own, 0.0)
    series.scatter = math.hypot(before, largest)
    unit = 1.0 / (series.scatter + TINY)
    old, new = _ALLOWANCE * before, _ALLOWANCE * series.scatter
    squares, drift = _growth(series.over_mean, to_mean, old, new, unit)
    of_own = 2.0 * (own_lead * unit) * within(to_own * unit, _LARGEST)
    for expert in across(regret):
        added = ours - feedback.losses[expert]
        added = added if auto.trusted[expert] > 0.0 else 0.0
        more_squares, more_drift = _growth(regret[expert], added, old, new, unit)
        squares += more_squares
        drift += more_drift
        regret[expert] += added
        learnt[expert] += added
    series.over_mean += to_mean
    series.over_own = max(series.over_own + to_own, -_ALLOWANCE * series.scatter)
    series.squares = series.squares * (before * unit) ** 2 + squares - of_own
    series.drift = series.drift * (before * unit) ** 2 + drift + of_own

    _count(series, terms, 1.0)
    terms.factor = _ALLOWANCE
    terms.over_mean += to_mean


@inlined
def _growth(
    regret: float, added: float, old: float, new: float, unit: float
) -> tuple[float, float]:
    """Two parts of what a rival's squared lead can gain, as the allowance goes from old to new."""
    lead = larger(regret - old, 0.0) * unit
    step = (
        within(added * unit, _LARGEST) if lead > 0.0 else larger(regret + added - new, 0.0) * unit
    )
    return step * step, 2.0 * lead * step


@inlined
def _count(series: Record, terms: Record, sign: float) -> None:
    """Add the series' terms to the task's, or take them out."""
    terms.scale += sign * series.scatter
    squares, drift = max(series.squares, 0.0), max(series.drift, 0.0)
    if squares or drift:
        terms.learning += sign * series.scatter * math.sqrt(squares)
        terms.drift += sign * series.scatter * (math.sqrt(squares + drift) - math.sqrt(squares))


@inlined
def _own_lead(series: Record) -> float:
    """The unguarded forecast starts an allowance ahead, so a small lead takes a small weight."""
    return float(series.over_own + _ALLOWANCE * series.scatter)


@inlined
def _has_mean(auto: Auto) -> bool:
    """A mean with a wild prediction in it is no rival."""
    return not sum_of(auto.outliers)


@kernel
def _regret_to_own(loss: Loss, auto: Auto, feedback: Feedback) -> float:
    """To the forecast that the guard changed, so that a false alarm soon ends."""
    regret = feedback.own_loss
    for component in range(auto.components):
        regret -= loss_of(loss, component, part_of(auto, component).unguarded, feedback.outcome)
    return 0.0 if math.isnan(regret) else regret  # A user's function has failed.
