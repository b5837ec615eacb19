"""The bounds of `ewa` and `auto`, against an opponent who also picks delays and absences."""

import math
from collections import Counter
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np
import pytest

from hedgerow import Mixture, replay
from hedgerow.schema.summary import BoundTerms, Summary
from support.helpers import make_data

RULES = {
    "self-tuned": {"rule": "ewa"},
    "fixed": {"rule": "ewa", "eta": 0.3},
    "hasty": {"rule": "ewa", "eta": 20.0},
    "gradient": {"rule": "ewa", "gradient": True},
    "auto": {},
    "convex": {"convex": True},
}
SEEDS = range(36)


class Game(NamedTuple):
    regret: float  # As worked out here, from the forecasts.
    over_mean: float
    summaries: list[Summary]  # Every few rounds, and at the end.
    revised: bool


def contrary(forecast, values, last):
    return float(forecast < 0.5)


def for_the_first(forecast, values, last):
    """Gives the first expert what lead it can, but leaves its record no better than chance."""
    first = values.get("0", 0.5)
    return first if abs(forecast - first) > 0.4 else 1 - first


def in_spells(forecast, values, last):
    """Keeps the outcome until the forecast has caught up with it."""
    return last if abs(forecast - last) > 0.2 else 1 - last


@cache
def play(rule, seed):
    rng, options = np.random.default_rng(seed), dict(RULES[rule])
    names = [str(number) for number in range(rng.choice([2, 2, 3, 8]))]
    if seed % 5 == 4:
        options["prior"] = {name: 10 ** rng.uniform(-3, 3) for name in names}
    mix = Mixture(loss="absolute", pool=seed % 7 == 6, **options)
    opponent, revises = (contrary, for_the_first, in_spells)[seed % 3], seed % 4 == 3
    delay, series, absent = (
        rng.choice([0, 0, 5, 60]),
        rng.choice([1, 1, 3]),
        rng.choice([0, 0, 0.3]),
    )
    joins = {name: rng.choice([0, 0, 0, 90]) * (name != "0") for name in names}
    rounds, waiting, last, summaries = {}, [], 0.0, []

    def settle(number, **how):
        mix.update(rounds[number][2], round=number, series=number % series, **how)

    for number in range(400):
        present = (name for name in names if joins[name] <= number and rng.random() >= absent)
        if values := {name: float(int(name) % 2) for name in present}:
            forecast = mix.predict(values, round=number, series=number % series)
            rounds[number] = [values, forecast, last := opponent(forecast, values, last)]
            waiting.append(number)
        if len(waiting) > delay:  # They come all at once, and in any order.
            while waiting:
                settle(waiting.pop(rng.integers(len(waiting))))
        if number % 20 == 0 and (summary := mix.summary()).rounds:
            summaries.append(summary)
    for number in waiting:
        settle(number)
    for number in list(rounds)[:: 2 if seed % 8 == 3 else 40] if revises else ():
        rounds[number][2] = 0.0
        settle(number, revise=True)

    regrets, over_mean = Counter(), 0.0
    for values, forecast, outcome in rounds.values():
        ours = abs(forecast - outcome)
        over_mean += ours - abs(np.mean(list(values.values())) - outcome)
        regrets.update({name: ours - abs(value - outcome) for name, value in values.items()})
    return Game(max(regrets.values()), over_mean, [*summaries, mix.summary()], revises)


@pytest.mark.parametrize("rule", RULES)
def test_the_regret_never_passes_the_bound(rule):
    for seed in SEEDS:
        regret, over_mean, (*earlier, summary), revised = play(rule, seed)
        for then in earlier:
            assert then.regret <= then.regret_bound + 1e-9
            assert then.bound_terms.changes == 0
        assert summary.regret == pytest.approx(regret, abs=1e-9)
        assert regret <= summary.regret_bound + 1e-9
        assert revised or summary.bound_terms.changes == 0  # So the proven terms suffice.
        assert "rule" in RULES[rule] or over_mean <= summary.regret_bound + 1e-9


@pytest.mark.parametrize("term", BoundTerms.__struct_fields__)
@pytest.mark.parametrize("rules", [("self-tuned", "fixed", "hasty"), ("auto", "convex")], ids=str)
def test_no_term_can_be_left_out(rules, term):
    summaries = [one for rule in rules for seed in SEEDS for one in play(rule, seed).summaries]
    without = [one.regret_bound - getattr(one.bound_terms, term) for one in summaries]
    assert any(one.regret > rest + 0.01 for one, rest in zip(summaries, without, strict=True))


@pytest.mark.parametrize("opponent", [contrary, for_the_first, in_spells])
@pytest.mark.parametrize("rule", ["self-tuned", "auto"])
def test_the_bound_grows_as_the_root_of_the_rounds(rule, opponent):
    """docs/rules.md gives these limits for losses from 0 to 1, and outcomes that are not late."""
    mix, last, rounds = Mixture(loss="absolute", **RULES[rule]), 0.0, 10_000
    for _ in range(rounds):
        values = {"0": 0.0, "1": 1.0}
        mix.update(last := opponent(mix.predict(values), values, last))
    summary = mix.summary()
    most = (8 + math.sqrt(4)) * math.sqrt(rounds) if rule == "auto" else math.sqrt(rounds * 0.7) + 3
    assert summary.bound_terms.drift == summary.bound_terms.changes == 0
    assert summary.regret <= summary.regret_bound <= most


def test_the_guard_ends_a_correction_that_rounds_of_zeros_would_leave_standing():
    outcomes = np.repeat([1.0, 0.0], [20, 1000])
    result = replay(np.zeros((1020, 1)), outcomes, loss="absolute")
    assert result.summary.bound_terms.changes == 0
    assert result.forecasts[19] > 0.5
    assert result.regret < 30


def test_the_guard_leaves_a_good_forecast_alone():
    values, outcomes = make_data(2000, 5)
    terms = replay(values, outcomes).summary.bound_terms
    assert terms.allowance > 0 == terms.learning == terms.drift == terms.changes


@pytest.mark.parametrize("scale", [1e-45, 1e45])
@pytest.mark.parametrize("rule", ["self-tuned", "auto"])
def test_units_do_not_matter(rule, scale):
    def terms(unit):
        mix, last, values = Mixture(loss="absolute", **RULES[rule]), 0.0, {"0": 0.0, "1": 1.0}
        for _ in range(300):
            forecast = mix.predict({"0": 0.0, "1": unit}) / unit
            mix.update(unit * (last := for_the_first(forecast, values, last)))
        return np.array(msgspec.structs.astuple(mix.summary().bound_terms)) / unit

    assert terms(scale) == pytest.approx(terms(1.0), rel=1e-4)


def test_a_backfilled_expert_is_within_the_proven_terms():
    mix = Mixture(rule="ewa", loss="absolute", backfill=True)
    for number in range(50):
        mix.predict({"a": 1.0, "b": 3.0}, round=number)
        mix.update(0.0, round=number)
        mix.predict({"late": 0.0}, round=number)
    summary = mix.summary()
    assert summary.bound_terms.changes == 0
    assert 50 <= summary.regret <= summary.regret_bound


def test_a_loss_that_is_not_convex_has_a_bound_too():
    root = (lambda z, y: abs(z - y) ** 0.5, lambda z, y: 0.0)
    outcomes = np.random.default_rng(0).integers(2, size=2000) * 1.0
    summary = replay(np.tile([0.0, 1.0], (2000, 1)), outcomes, rule="ewa", loss=root).summary
    terms = summary.bound_terms
    assert terms.allowance + terms.learning < summary.regret <= summary.regret_bound
    assert terms.changes == 0
