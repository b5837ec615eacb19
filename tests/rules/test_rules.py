"""Each rule against its definition, and what rules must do with point forecasts."""

import json
import math

import numpy as np
import pytest
from scipy.optimize import minimize

from hedgerow import Mixture, replay
from hedgerow.backtest.engine import replay_table
from hedgerow.jit import decay, entry, logarithm
from hedgerow.schema.settings import LOSSES, make_settings
from hedgerow.tables import read_table
from support.helpers import make_data, numpy_ewa
from support.problems import FULL_RULES

VARIANTS = [{"rule": rule} for rule in FULL_RULES] + [
    {"rule": "ewa", "eta": 0.3},
    {"rule": "ewa", "gradient": True},
    {"rule": "mlpol", "gradient": False},
]
every_rule = pytest.mark.parametrize("options", VARIANTS, ids=str)
learning_rules = pytest.mark.parametrize(
    "options", [v for v in VARIANTS if v["rule"] not in ("mean", "median")], ids=str
)


@every_rule
@pytest.mark.parametrize("loss", LOSSES["point"])
def test_convex_forecasts_stay_between_the_experts(options, loss):
    values, outcomes = make_data(300, 11, asleep=0.4)
    result = replay(values, outcomes, loss=loss, convex=True, **options)
    assert (np.nanmin(values, axis=1) <= result.forecasts).all()
    assert (result.forecasts <= np.nanmax(values, axis=1)).all()
    start = np.nanmedian if options["rule"] == "median" else np.nanmean
    assert result.forecasts[0] == pytest.approx(start(values[0]))


@every_rule
def test_the_weights_and_the_correction_make_the_forecast(options):
    values, outcomes = make_data(100, 5, asleep=0.3)
    mix = Mixture(**options)
    for row, known in zip(values, outcomes + 1, strict=True):
        forecast = mix.forecast(row)
        blend = sum(weight * row[int(name)] for name, weight in forecast.weights.items())
        assert blend + (forecast.correction or 0) == pytest.approx(forecast.value)
        mix.update(known)


@pytest.mark.parametrize(
    "options", [v for v in VARIANTS if "eta" not in v and v["rule"] != "mlprod"], ids=str
)
@pytest.mark.parametrize("scale", [1e-9, 1e9, 1e40])
def test_the_units_are_irrelevant(options, scale):
    values, outcomes = make_data(300, 5, asleep=0.2)
    scaled = replay(values * scale, outcomes * scale, **options)
    assert scaled.weights == pytest.approx(replay(values, outcomes, **options).weights, abs=1e-9)


@learning_rules
def test_a_newcomer_can_earn_most_of_the_weight(options):
    values, outcomes = make_data(4000, 3)
    values[:, 0] = np.where(np.arange(4000) < 500, np.nan, outcomes)
    mix = Mixture(**options)
    for row, known in zip(values - 10, outcomes - 10, strict=True):
        mix.predict({name: x for name, x in zip("nab", row, strict=True) if not np.isnan(x)})
        mix.update(known)
    assert mix.weights["n"] > 0.8


@every_rule
def test_a_newcomer_is_like_one_who_has_always_been_asleep(options):
    values, outcomes = make_data(60, 12)
    values[:30, 6:] = np.nan
    mix, forecasts = Mixture(forget=0.95, **options), []
    for row, known in zip(values, outcomes, strict=True):
        forecasts.append(mix.predict({e: x for e, x in enumerate(row) if not np.isnan(x)}))
        mix.update(known)
    # These rules count the experts, asleep or not.
    counts = options["rule"] in ("fixed_share", "mlprod", "mlewa", "ogd", "ridge", "ftrl")
    declared = replay(values, outcomes, forget=0.95, **options).forecasts
    np.testing.assert_allclose(forecasts, declared, rtol=0.15 if counts else 1e-12)


@learning_rules
def test_forgetting_follows_a_change_of_leader(options):
    values, outcomes = make_data(1200, 2)
    values[1000:] = values[1000:, ::-1]
    options = {"gradient": False} | options
    forgetful, steady = (
        replay(values - 10, outcomes - 10, forget=forget, **options) for forget in (0.97, 1)
    )
    assert forgetful.weights["1"] > 0.6
    if not (
        options["gradient"] or options["rule"] in ("auto", "fixed_share", "ogd")
    ):  # These follow it anyway.
        assert forgetful.weights["1"] > steady.weights["1"]


@pytest.mark.parametrize("rule", ["ewa", "mlpol", "boa", "mlprod", "mlewa", "ftrl"])
def test_under_forgetting_a_sleeper_gains_nothing_by_absence(rule):
    values, outcomes = make_data(600, 3)
    values[:, 2] += 3
    values[100:, 2] = np.nan
    assert replay(values, outcomes, rule=rule, forget=0.95).weights["2"] < 0.15


@every_rule
def test_a_huge_loss_does_not_zero_the_weights(options):
    result = replay([[100, 110]] * 20, [150] * 10 + [1e45] * 10, convex=True, **options)
    assert result.forecasts[0] == 105
    assert ((result.forecasts >= 100) & (result.forecasts <= 110)).all()


@pytest.mark.parametrize("experts", [1, 3, 10, 100])
def test_fixed_ewa_is_the_textbook_one(experts):
    values, outcomes = make_data(500, experts)
    forecasts, loss, regret = numpy_ewa(values, outcomes, 0.05)
    result = replay(values, outcomes, rule="ewa", eta=0.05)
    np.testing.assert_allclose(result.forecasts, forecasts, rtol=1e-12)
    assert (result.loss, result.regret) == pytest.approx((loss, regret), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("wild", [1e9, 1e30])
def test_one_wild_prediction_does_not_blur_what_ewa_knows_of_the_others(wild):
    values, outcomes = make_data(200, 4)
    values[5, 3] = wild
    losses = (values - outcomes[:, None]) ** 2
    weights = np.exp(-0.05 * losses[:, :3].sum(axis=0))
    expected = dict(zip("0123", [*weights / weights.sum(), 0], strict=True))
    assert replay(values, outcomes, rule="ewa", eta=0.05).weights == pytest.approx(expected)


def test_self_tuned_ewa_is_adahedge():
    values, outcomes = make_data(300, 4, seed=3)
    totals, gap, expected = np.zeros(4), 0.0, []
    for row, known in zip(values, outcomes, strict=True):
        losses = (row - known) ** 2
        if gap:
            eta = math.log(4) / gap
            weights = np.exp(-eta * (totals - totals.min()))
            weights /= weights.sum()
            mix_loss = -math.log(weights @ np.exp(-eta * losses)) / eta
        else:
            weights, mix_loss = np.full(4, 0.25), losses.min()
        expected.append(weights @ row)
        gap += weights @ losses - mix_loss
        totals += losses
    result = replay(values, outcomes, rule="ewa")
    np.testing.assert_allclose(result.forecasts, expected, rtol=1e-10)
    assert result.summary.regret_bound == pytest.approx(2 * gap)


@pytest.mark.parametrize(
    ("options", "known", "loss"),
    [
        ({"loss": "square"}, 5, 9),
        ({"loss": "absolute"}, 5, 3),
        ({"loss": "percentage"}, 5, 0.6),
        ({"loss": "percentage"}, -2, 2),
        ({"loss": "pinball", "level": 0.9}, 5, 2.7),
        ({"loss": "pinball", "level": 0.9}, 0, 0.2),
    ],
)
def test_losses(options, known, loss):
    assert replay([[1, 3]], [known], **options).loss == pytest.approx(loss)


def test_there_is_no_percentage_of_zero():
    summary = replay([[1, 3], [1, 3]], [0, 2], loss="percentage").summary
    assert (summary.rounds, summary.unscored, summary.loss) == (1, 1, 0)


def test_median_is_numpys():
    values, outcomes = make_data(200, 40, asleep=0.5)
    values[::2] = values[::2].round()
    values[::7] = 10.0 ** (5 * values[::7] - 50)
    forecasts = replay(values, outcomes, rule="median").forecasts
    np.testing.assert_array_equal(forecasts, np.nanmedian(values, axis=1))
    assert replay([[1, 2, 3]], [0], rule="median", prior=[1, 1, 3]).forecasts[0] == 3


@pytest.mark.parametrize("seed", range(10))
def test_ftrl_minimises_past_loss_plus_entropy_within_its_limits(seed):
    rng = np.random.default_rng(seed)
    values, outcomes = make_data(30, 5, seed)
    prior, lower, upper = rng.uniform(0.5, 2, 5), rng.uniform(0, 0.18, 5), rng.uniform(0.22, 0.6, 5)
    options = {"prior": prior, "lower": lower, "upper": upper, "gradient": False, "eta": 0.03}
    weights = list(replay(values, outcomes, rule="ftrl", **options).weights.values())
    losses = ((values - outcomes[:, None]) ** 2).sum(axis=0)
    best = minimize(
        lambda w: 0.03 * w @ losses + w @ np.log(w / prior),
        np.full(5, 0.2),
        bounds=list(zip(lower, upper, strict=True)),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    assert weights == pytest.approx(best.x, abs=1e-5)


def test_ftrl_keeps_its_limits_when_weights_underflow_or_experts_sleep():
    mix = Mixture("ftrl", eta=1e6, gradient=False, upper=0.4, lower={"d": 0.05})
    mix.predict({"a": 0, "b": 1, "c": 2, "d": 3})
    mix.update(0)
    assert list(mix.weights.values()) == pytest.approx([0.4, 0.4, 0.15, 0.05])
    assert mix.forecast({"a": 0, "d": 3}).weights == {"a": 0.5, "d": 0.5}


def test_self_tuned_fixed_share_is_near_the_best_of_a_grid():
    values, outcomes = make_data(3000, 6)
    for start in range(0, 3000, 150):
        values[start:] = np.roll(values[start:], 1, axis=1)
    grid = [
        replay(values, outcomes, rule="fixed_share", eta=eta, alpha=alpha).loss
        for eta in (0.03, 0.1, 0.3, 1)
        for alpha in (0.001, 0.01, 0.1)
    ]
    loss = replay(values, outcomes, rule="fixed_share").loss
    assert loss < min(1.1 * min(grid), 0.5 * replay(values, outcomes, rule="ewa").loss)


def test_ridge_solves_its_equations_with_sleepers_a_prior_and_forgetting():
    values, outcomes = make_data(80, 4, asleep=0.3)
    prior = np.array([0.4, 0.3, 0.2, 0.1])
    means = np.nansum(values * prior, axis=1) / (~np.isnan(values) @ prior)
    filled = np.where(np.isnan(values), means[:, None], values)
    past = filled[:-1].T * 0.9 ** np.arange(79)[::-1]
    weights = np.linalg.solve(5 * np.eye(4) + past @ filled[:-1], 5 * prior + past @ outcomes[:-1])
    result = replay(values, outcomes, rule="ridge", penalty=5, prior=prior, forget=0.9)
    assert result.forecasts[-1] == pytest.approx(weights @ filled[-1], rel=1e-10)


def test_self_tuned_ridge_finds_weights_that_no_blend_has():
    values, _ = make_data(500, 3)
    outcomes = values @ [1.5, -0.7, 0.3] + np.random.default_rng(1).normal(0, 0.1, 500)
    weights = replay(values, outcomes, rule="ridge").weights
    assert list(weights.values()) == pytest.approx([1.5, -0.7, 0.3], abs=0.03)


def _logarithm(number):
    return logarithm(number)


def _decay(exponent):
    return decay(exponent)


def test_logarithm_is_the_logarithm():
    numbers = np.concatenate([np.geomspace(1e-300, 1e300, 3000), np.linspace(0.5, 2, 3001)])
    compiled = entry(_logarithm)
    np.testing.assert_allclose(list(map(compiled, numbers)), np.log(numbers), rtol=1e-15)


def test_decay_is_the_exponential():
    exponents = -np.concatenate([[0], np.geomspace(1e-20, 699, 5000)])
    compiled = entry(_decay)
    np.testing.assert_allclose(list(map(compiled, exponents)), np.exp(exponents), rtol=5e-16)
    assert [compiled(exponent) for exponent in (0.0, -701.0, -math.inf)] == [1, 0, 0]


@pytest.mark.parametrize("name", ["electric", "sleeping"])
def test_operas_numbers(shared, name):
    folder = shared / "reference"
    table = read_table(folder / f"{name}.csv").table
    expected = np.genfromtxt(folder / f"{name}.expected.csv", delimiter=",", names=True)
    columns = json.loads((folder / "index.json").read_text())[name]["columns"]
    assert len(columns) >= 18
    for column, listed in columns.items():
        settings = make_settings(rule=listed["rule"], loss=listed["loss"], **listed["settings"])
        forecasts = replay_table(table, settings).forecasts
        np.testing.assert_allclose(forecasts, expected[column], rtol=1e-9, err_msg=column)
