"""Small cases of learning that are easy to get wrong. Those about events are in test_ledger."""

import math

import numpy as np
import pytest

from hedgerow import InputError, Mixture, replay
from support.helpers import Bench, make_data, outcome, predictions
from support.problems import FULL_RULES

every_rule = pytest.mark.parametrize("rule", FULL_RULES)


def test_losses_too_large_for_raw_weights():
    forecasts = replay([[100, 110]] * 5, [150] * 5, rule="ewa", eta=0.5).forecasts
    assert forecasts.tolist() == [105, 110, 110, 110, 110]


@every_rule
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_value_that_is_not_finite_is_asleep_and_counted(rule, bad):
    mix = Mixture(rule)
    assert mix.predict({"a": 1, "b": bad, "c": 3}) == 2
    mix.update(1)
    assert math.isfinite(mix.predict({"a": 1, "b": 2, "c": 3}))
    record = mix.summary().experts["b"]
    assert (record.unusable, record.rounds, record.regret) == (1, 0, 0)


@pytest.mark.parametrize("rule", sorted(FULL_RULES.keys() - {"median"}))
def test_a_prior_weighs_the_first_forecast(rule):
    assert Mixture(rule, prior={"a": 3, "b": 1}).predict({"a": 10, "b": 20}) == pytest.approx(12.5)


def test_a_prior_may_name_only_declared_experts():
    with pytest.raises(InputError, match="prior names 'c'"):
        Mixture(prior={"a": 3, "c": 1}, experts=["a", "b"])
    with pytest.raises(InputError, match="prior names 'c'"):
        replay([[1, 2]], [1], experts=["a", "b"], prior={"c": 1})


@pytest.mark.parametrize(("prior", "share"), [({"a": 3}, 1 / 4), ({"a": 0.8, "b": 0.2}, 0.5 / 1.3)])
def test_an_expert_that_the_prior_leaves_out_gets_an_ordinary_one(prior, share):
    assert Mixture(prior=prior).predict({"a": 0, "other": 1}) == pytest.approx(share)


@pytest.mark.parametrize("rule", sorted(FULL_RULES.keys() - {"ridge"}))
def test_quantiles_are_averaged_level_by_level(rule):
    forecast = Mixture(rule, levels=[0.1, 0.5, 0.9]).predict({"a": (1, 2, 3), "b": (3, 4, 9)})
    assert forecast == pytest.approx({0.1: 2, 0.5: 3, 0.9: 6})


@pytest.mark.parametrize("rule", sorted(FULL_RULES.keys() - {"mean", "median"}))
def test_an_outcome_of_zero_is_learnt_and_only_once(rule):
    bench = Bench(rule=rule)
    once = bench.send(predictions("r", {"a": 0, "b": 2}), outcome("r", 0))
    assert (once.rounds, once.loss, once.weights["a"] > once.weights["b"]) == (1, 1, True)
    assert bench.send(outcome("r", 0)).weights == once.weights


def test_experts_are_ranked_on_the_rounds_they_share():
    errors = np.sqrt([[1, 2], [100, np.nan]])
    experts = replay(errors, [0, 0], experts=["a", "b"]).summary.experts
    assert [(record.rank, record.coverage) for record in experts.values()] == [(1, 1), (2, 0.5)]


@pytest.mark.parametrize("rule", ["auto", "ewa", "fixed_share", "mlpol", "mlewa", "ftrl"])
def test_under_backfill_an_expert_who_always_comes_late_is_still_learnt_from(rule):
    bench, (values, outcomes) = Bench(rule=rule, backfill=True), make_data(200, 2)
    for row, known in enumerate(outcomes):
        bench.add(outcome(row, known), predictions(row, {"first": values[row, 1]}))
        bench.add(predictions(row, {"late": values[row, 0]}))
    summary = bench.send()
    assert (summary.rounds, summary.best_expert) == (200, "late")
    assert summary.weights["late"] > 0.55
