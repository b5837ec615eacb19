"""The fixed blend whose worst series loses least."""

import numpy as np
import pytest

from hedgerow.backtest.compare import compare_table
from hedgerow.backtest.oracles import OracleData, hindsight
from hedgerow.backtest.oracles.minimax import BySeries
from hedgerow.schema.table import Table
from hedgerow.tables import settings_for
from hedgerow.views.wording import oracle_lines
from support.classic_games import highs_value

STEPS = np.linspace(1e-9, 1, 41)
GRID = [np.array([a, b, 1 - a - b + 3e-9]) for a in STEPS for b in STEPS if a + b < 1 + 2.5e-9]


def make_table(series=4, rounds=60, asleep=0.0, kind="point"):
    """Series of unequal lengths, on which the experts have different biases."""
    rng = np.random.default_rng(0)
    which = rng.choice(series, rounds, p=rng.dirichlet(np.full(series, 9)))
    outcomes = 10 + rng.normal(size=rounds)
    values = (
        outcomes[:, None] + 2 * rng.normal(size=(series, 3))[which] + rng.normal(size=(rounds, 3))
    )
    if kind == "probabilities":
        values, outcomes = 1 / (1 + np.exp(5 - values / 2)), (outcomes > 10) * 1.0
    if kind == "actions":
        values, outcomes = np.abs(values - outcomes[:, None]), 0 * outcomes
    values[:, 1:][rng.random((rounds, 2)) < asleep] = np.nan
    names, keys = list(map(str, range(rounds))), [f"s{one}" for one in which]
    return Table(["a", "b", "c"], names, values, outcomes, series=keys, kind=kind)


def solve(table, **options):
    data = OracleData(table, settings_for(table, options))
    return hindsight(data), BySeries(data)


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        ("square", {}),
        ("absolute", {}),
        ("percentage", {}),
        ("square", {"asleep": 0.2}),
        ("square", {"series": 300, "rounds": 900}),
        ("log", {"kind": "probabilities"}),
    ],
)
def test_no_blend_on_a_grid_has_a_better_worst_series(loss, shape):
    oracles, by_series = solve(make_table(**shape), loss=loss)
    worst = oracles["minimax"].worst.loss_per_round
    assert worst <= min(by_series.losses(weights).max() for weights in GRID) * (1 + 1e-5)
    assert worst < oracles["convex"].worst.loss_per_round
    assert oracles["minimax"].loss >= oracles["convex"].loss


def test_the_worst_series_is_named_with_its_own_mean_loss():
    table = make_table()
    found = solve(table)[0]["convex"]
    losses = (table.predictions @ list(found.weights.values()) - table.outcomes) ** 2
    means = {name: losses[np.array(table.series) == name].mean() for name in set(table.series)}
    assert found.worst.series == max(means, key=means.get)
    assert found.worst.loss_per_round == pytest.approx(max(means.values()))


def test_for_actions_it_is_the_value_of_a_matrix_game():
    table = make_table(kind="actions")
    means = [
        table.predictions[np.array(table.series) == one].mean(axis=0) for one in set(table.series)
    ]
    worst = solve(table)[0]["minimax"].worst
    assert worst.loss_per_round == pytest.approx(-highs_value(-np.array(means).T))


def test_a_wild_expert_and_the_units_change_nothing():
    table = make_table()
    expected = solve(table)[0]["minimax"].worst.loss_per_round
    wild = np.column_stack([table.predictions, 1e9 * np.cos(np.arange(60))]) * 1e-6
    table = Table(list("abcd"), table.rounds, wild, table.outcomes * 1e-6, series=table.series)
    assert (
        0.8 * expected
        < solve(table)[0]["minimax"].worst.loss_per_round * 1e12
        <= expected * 1.000001
    )


def test_compare_shows_it_only_for_several_series():
    lines = {line.name: line for line in oracle_lines(compare_table(make_table(), {}))}
    assert "worst series" in lines["safest convex blend"][-1]
    assert "minimax" not in solve(make_table(series=1))[0]
