"""One battery for every rule, then each rule against its definition."""

import json
import math

import numba
import numpy as np
import pytest

from hedgerow import Mixture, replay
from hedgerow.backtest import replay_table
from hedgerow.learning.vectors import decay
from hedgerow.rules import RULES
from hedgerow.settings import LOSSES, make_settings
from hedgerow.tables import read_table
from helpers import make_data, numpy_ewa

VARIANTS = [{"rule": rule} for rule in RULES] + [
    {"rule": "ewa", "eta": 0.3},
    {"rule": "ewa", "gradient": True},
    {"rule": "mlpol", "gradient": False},
]
every_rule = pytest.mark.parametrize("options", VARIANTS, ids=str)
learning_rules = pytest.mark.parametrize(
    "options", [v for v in VARIANTS if v["rule"] != "mean"], ids=str
)


@every_rule
@pytest.mark.parametrize("loss", LOSSES)
def test_forecasts_stay_between_the_experts_and_weights_sum_to_one(options, loss):
    values, outcomes = make_data(300, 11, asleep=0.4)
    result = replay(values, outcomes, loss=loss, **options)
    assert (np.nanmin(values, axis=1) <= result.forecasts).all()
    assert (result.forecasts <= np.nanmax(values, axis=1)).all()
    assert result.forecasts[0] == pytest.approx(np.nanmean(values[0]))
    assert sum(result.weights.values()) == pytest.approx(1)


@every_rule
def test_the_order_of_the_experts_is_irrelevant(options):
    values, outcomes = make_data(300, 9, asleep=0.3)
    forwards, backwards = (replay(v, outcomes, **options) for v in (values, values[:, ::-1]))
    np.testing.assert_allclose(forwards.forecasts, backwards.forecasts, rtol=1e-12)


@every_rule
def test_a_future_outcome_changes_no_earlier_forecast(options):
    values, outcomes = make_data(100, 4)
    changed = np.where(np.arange(100) >= 50, -outcomes, outcomes)
    first, second = (replay(values, known, **options).forecasts for known in (outcomes, changed))
    assert first[:51].tolist() == second[:51].tolist()


@every_rule
def test_mixture_and_replay_agree(options):
    values, outcomes = make_data(200, 10, asleep=0.3)
    mix, forecasts = Mixture(**options), []
    for row, known in zip(values, outcomes, strict=True):
        forecasts.append(mix.predict({str(e): x for e, x in enumerate(row) if not np.isnan(x)}))
        mix.update(known)
    result = replay(values, outcomes, **options)
    np.testing.assert_allclose(forecasts, result.forecasts, rtol=1e-12)
    assert mix.weights == pytest.approx(result.weights)
    assert (mix.loss, mix.regret) == pytest.approx((result.loss, result.regret))


@pytest.mark.parametrize("options", [v for v in VARIANTS if "eta" not in v], ids=str)
@pytest.mark.parametrize("scale", [1e-9, 1e9, 1e40])
def test_the_units_are_irrelevant(options, scale):
    values, outcomes = make_data(300, 5, asleep=0.2)
    scaled = replay(values * scale, outcomes * scale, **options)
    assert scaled.weights == pytest.approx(replay(values, outcomes, **options).weights, abs=1e-9)


@learning_rules
def test_a_newcomer_can_earn_most_of_the_weight(options):
    values, outcomes = make_data(1000, 3)
    values[:, 0] = np.where(np.arange(1000) < 500, np.nan, outcomes)
    assert replay(values, outcomes, **options).weights["0"] > 0.8


@every_rule
def test_a_huge_loss_does_not_zero_the_weights(options):
    result = replay([[100, 110]] * 20, [150] * 10 + [1e45] * 10, **options)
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


def test_decay_is_the_exponential():
    exponents = -np.concatenate([[0], np.geomspace(1e-20, 699, 5000)])
    compiled = numba.njit(lambda exponent: decay(exponent))
    np.testing.assert_allclose(list(map(compiled, exponents)), np.exp(exponents), rtol=5e-16)
    assert [compiled(exponent) for exponent in (0.0, -701.0, -math.inf)] == [1, 0, 0]


@pytest.mark.parametrize("name", ["electric", "sleeping"])
def test_operas_numbers(shared, name):
    folder = shared / "reference"
    table = read_table(folder / f"{name}.csv").table
    expected = np.genfromtxt(folder / f"{name}.expected.csv", delimiter=",", names=True)
    columns = json.loads((folder / "index.json").read_text())[name]["columns"]
    ours = {column: entry for column, entry in columns.items() if entry["rule"] in RULES}
    assert len(ours) >= 4
    for column, entry in ours.items():
        settings = make_settings(rule=entry["rule"], loss=entry["loss"], **entry["settings"])
        forecasts = replay_table(table, settings).forecasts
        np.testing.assert_allclose(forecasts, expected[column], rtol=1e-9, err_msg=column)
